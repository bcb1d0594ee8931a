"""SPZ, with the axes that Niantic's library assumes."""

from pathlib import Path

from unposed3d.exporters.request import ExportRequest
from unposed3d.geometry.transform import Similarity
from unposed3d.splatfiles import write_spz

RIGHT_UP_BACK = Similarity.to_axes("-y", "z", "-x")


def write(request: ExportRequest, path: Path) -> None:
    write_spz(RIGHT_UP_BACK.splats(request.splats), path, request.terms)
