"""A folder of external assets for NVIDIA NuRec, laid out as its Asset Harvester leaves one."""

from collections.abc import Iterable
from pathlib import Path

import yaml

from unposed3d.exporters.cargo import Cargo
from unposed3d.geometry.transform import Similarity
from unposed3d.splatfiles import write_ply

FORWARD_UP_RIGHT = Similarity.to_axes("x", "z", "-y")
LABEL_CLASS = "automobile"


def write(cargoes: Iterable[Cargo], folder: Path) -> None:
    assets = {}
    for cargo in cargoes:
        size = [float(side) for side in (cargo.vehicle.length, cargo.vehicle.width, cargo.vehicle.height)]
        to_unit_box = Similarity(scale=1 / max(size)) @ FORWARD_UP_RIGHT @ Similarity.shift(0, 0, -size[2] / 2)
        ply_file = f"{LABEL_CLASS}/{cargo.stem}/gaussians.ply"
        write_ply(to_unit_box.splats(cargo.splats), folder / ply_file)
        assets[cargo.name] = {"ply_file": ply_file, "label_class": LABEL_CLASS, "cuboids_dims": size}
    (folder / "metadata.yaml").write_text(yaml.safe_dump({"assets": assets}))
