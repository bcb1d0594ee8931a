"""A folder of external assets for NVIDIA NuRec, laid out as its Asset Harvester leaves one."""

import re
from collections.abc import Iterable
from pathlib import Path

import yaml

from unposed3d.exporters.request import ExportRequest
from unposed3d.geometry.transform import Similarity
from unposed3d.splatfiles import write_ply

FORWARD_UP_RIGHT = Similarity.to_axes("x", "z", "-y")
LABEL_CLASS = "automobile"  # of every light vehicle
NOT_IN_IDS = re.compile(r"[@/\\]|^\.+$")  # NuRec cuts an id off at an @, and names a folder after it


def write(cargoes: Iterable[ExportRequest], folder: Path) -> None:
    assets = {}
    for request in cargoes:
        size = [float(side) for side in (request.vehicle.length, request.vehicle.width, request.vehicle.height)]
        to_unit_box = Similarity(scale=1 / max(size)) @ FORWARD_UP_RIGHT @ Similarity.shift(0, 0, -size[2] / 2)
        ply_file = f"{LABEL_CLASS}/{request.stem}/gaussians.ply"
        write_ply(to_unit_box.splats(request.splats_within_footprint), folder / ply_file, request.terms)
        identifier = request.stem if NOT_IN_IDS.search(request.name) else request.name
        assets[identifier] = {"ply_file": ply_file, "label_class": LABEL_CLASS, "cuboids_dims": size}
    (folder / "metadata.yaml").write_text(yaml.safe_dump({"assets": assets}))
