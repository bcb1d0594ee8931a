"""A 3DGS PLY for SuperSplat and PlayCanvas, which turn it half a turn about z as they load it."""

from pathlib import Path

from unposed3d.exporters.request import ExportRequest
from unposed3d.geometry.transform import Similarity
from unposed3d.splatfiles import write_ply

RIGHT_DOWN_FORWARD = Similarity.to_axes("-y", "-z", "x")


def write(request: ExportRequest, path: Path) -> None:
    write_ply(RIGHT_DOWN_FORWARD.splats(request.splats), path, request.terms)
