"""Time harmonizing one car, warm, with the bundled teacher, in frames of KITTI's size.

python benchmarks/harmonize.py ASSET
"""

import sys
import timeit
from functools import partial

import torch

from unposed3d import Vehicle
from unposed3d.geometry import Cameras, intrinsic_matrix, orbit
from unposed3d.scene.harmonizing import Backdrop, harmonize

WIDTH, HEIGHT, FOCAL = 1242, 375, 721.0
JOBS = {"One frame, 25 m away": (25, 1), "One frame, 7 m away": (7, 1), "A track of 100 frames, 7 m away": (7, 100)}


def backdrops(distance: float, count: int) -> list[Backdrop]:
    image = 0.5 * torch.rand(3, HEIGHT, WIDTH, generator=torch.Generator().manual_seed(0))
    lens = intrinsic_matrix(torch.full((2,), FOCAL), torch.tensor([WIDTH, HEIGHT]) / 2)
    poses = orbit(torch.linspace(2.5, 1.5, count), torch.tensor(0.08), distance, torch.tensor([0, 0, 0.7]))
    return [Backdrop(image, Cameras(pose, lens, WIDTH, HEIGHT)) for pose in poses]


if __name__ == "__main__":
    vehicle = Vehicle.load(sys.argv[1])
    for name, job in JOBS.items():
        _, *seconds = timeit.repeat(partial(harmonize, vehicle, backdrops(*job)), number=1, repeat=4)
        print(f"{name}: {sorted(seconds)[1]:.2f} s")
