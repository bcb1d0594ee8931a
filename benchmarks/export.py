"""Time every export, warm, and measure the meshes and the spinning wheels.

    python -m benchmarks.export ASSETS

ASSETS is an asset, or a folder of them. The first one is timed.
"""

import argparse
import math
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from tests.mesh_likeness import compare_mesh
from unposed3d.asset import Vehicle
from unposed3d.asset.collection import asset_folders
from unposed3d.body.rims import find_centre
from unposed3d.editing import repaint, resize, turn_wheels
from unposed3d.exporters import FORMATS, export
from unposed3d.geometry import Cameras, Splats, intrinsic_matrix, look_at
from unposed3d.meshing import build_mesh
from unposed3d.render import render
from unposed3d.splatfiles import read_splats, write_ply, write_spz

SPINS = [math.tau * step / 8 for step in range(8)]


def report(name: str, job: Callable[[], object]) -> None:
    job()
    times = []
    for _ in range(3):
        start = time.perf_counter(), time.process_time()
        job()
        times.append((time.perf_counter() - start[0], time.process_time() - start[1]))
    clock, processor = map(statistics.median, zip(*times, strict=True))
    print(f"{name:36} {clock:6.3f} s, {processor:6.3f} s of processor time")


def time_everything(vehicle: Vehicle, scratch: Path) -> None:
    for name in FORMATS:  # a copy of the vehicle has nothing cached
        report(f"Export to {name}", lambda name=name: export(replace(vehicle), name, scratch / name, overwrite=True))
    report("Turn the wheels", partial(turn_wheels, vehicle, 1.0, 0.3))
    report("Repaint", partial(repaint, vehicle, "navy"))
    report("Resize", partial(resize, vehicle, (vehicle.length, vehicle.width, 1.1 * vehicle.height)))
    scene = Splats(*(torch.rand(1_000_000, *shape) for shape in ((3,), (4,), (3,), (), (16, 3))))
    for write, name in ((write_ply, "scene.ply"), (write_spz, "scene.spz")):
        write(scene, scratch / name)
        report(f"Read a million splats from {name}", partial(read_splats, scratch / name))


def wobbles(vehicle: Vehicle) -> torch.Tensor:
    """How many millimetres the front left rim's centre strays in drawn frames: as we spin it, and spun rigidly."""
    wheel, members = vehicle.wheels[0], vehicle.wheel_splats[0]
    centre, distance, half = torch.tensor(wheel.centre), 50.0, torch.full((2,), 48.0)
    pose = look_at(centre + torch.tensor([0.5, distance, 0.5]), centre)  # dead on, all splats would tie in depth
    camera = Cameras(pose, intrinsic_matrix(half * distance / wheel.radius, half), 96, 96)
    found = []
    for spin in SPINS:
        ours = turn_wheels(vehicle, spin)[members]
        rigid = replace(ours, sh=vehicle.splats.sh[members])
        found.append(torch.stack([find_centre(render(splats, camera).color) for splats in (ours, rigid)]))
    centres = torch.stack(found)
    return 1000 * wheel.radius * (centres - centres.mean(0)).norm(dim=-1).amax(0)


def measure(vehicle: Vehicle) -> list[float]:
    mesh = build_mesh(vehicle)
    whole, texture = mesh.whole, torch.tensor(np.array(mesh.texture)).permute(2, 0, 1) / 255
    overlaps, likenesses = compare_mesh(vehicle, whole.vertices[whole.faces], whole.uv[whole.faces], texture)
    return [len(whole.faces), float(overlaps.min()), float(likenesses.mean()), *wobbles(vehicle).tolist()]


def main(assets: Path) -> None:
    folders = asset_folders(assets)
    with tempfile.TemporaryDirectory() as scratch:
        time_everything(Vehicle.load(folders[0]), Path(scratch))
    scores = np.array([measure(Vehicle.load(folder)) for folder in folders])
    print(f"Over {len(folders)} assets: least, mean, greatest")
    names = ("Triangles", "Silhouette IoU, worst view", "PSNR of the mesh", "Wobble, mm", "Wobble if spun rigidly, mm")
    for name, values in zip(names, scores.T, strict=True):
        print(f"{name:36} {values.min():9.3f} {values.mean():9.3f} {values.max():9.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("assets", type=Path)
    main(parser.parse_args().assets)
