"""SPZ, with the axes that Niantic's library assumes."""

from pathlib import Path

from unposed3d.exporters.cargo import Cargo
from unposed3d.geometry.transform import Similarity
from unposed3d.splatfiles import write_spz

RIGHT_UP_BACK = Similarity.to_axes("-y", "z", "-x")


def write(cargo: Cargo, path: Path) -> None:
    write_spz(RIGHT_UP_BACK.splats(cargo.splats), path)
