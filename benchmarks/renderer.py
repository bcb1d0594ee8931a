"""Time the renderer on the CPU: the compositor (beside a peer, if one is given), an asset, a large scene and smaller
jobs. Then, if there is a GPU, time it there beside gsplat, which needs the CUDA toolkit.

    python benchmarks/renderer.py [--asset DIR] [--peer FILE.py] [--threads 1 2] [--cpu-time]

FILE.py adapts another rasterizer. It defines one function,

    prepare(means, conics, opacities, depths, colors, color_gradient) -> step

whose float32 arguments are pixel positions [N, 2] (pixel centres at index + 0.5), inverse covariances
[N, 3] (xx, xy, yy), opacities [N], camera depths [N], RGB [N, 3] and the image's gradient [3, H, W].
`prepare` is not timed. `step()` is: it sorts the splats, composites them over black, runs the backward
pass, and returns the image [3, H, W].
"""

from __future__ import annotations

import argparse
import resource
import runpy
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.geometry import Cameras, Splats, colors_to_sh, intrinsic_matrix, orbit
from unposed3d.geometry.cameras import look_at
from unposed3d.render import Projected, composite, project, render
from unposed3d.render.backends import triton_works
from unposed3d.render.conventions import CONIC_XX, DEPTH, OPACITY, X
from unposed3d.runtime.devices import use_device
from unposed3d.splatfiles import read_splats

Step = Callable[[], object]
HALF_AXES = (2.2, 0.75, 0.9)  # metres
DISTANCE = 8.0  # metres
FOCAL_PER_WIDTH = 1.5625
AZIMUTH, ELEVATION = 0.9, 0.2  # radians: a three-quarter view
ROUNDS, CALLS_PER_ROUND = 5, 4


def ellipsoid(count: int, scales: tuple[float, float, float], opacity: float) -> Splats:
    """Splats in random order on a car-sized ellipsoid, each with its third axis along the normal."""
    directions, half_axes = F.normalize(torch.randn(count, 3), dim=-1), torch.tensor(HALF_AXES)
    x, y, z = F.normalize(directions / half_axes, dim=-1).unbind(-1)
    return Splats(
        means=directions * half_axes,
        wxyz=F.normalize(torch.stack([1 + z, -y, x, torch.zeros(count)], -1), dim=-1),
        scales=torch.tensor(scales).repeat(count, 1),
        opacities=torch.full((count,), opacity),
        sh=colors_to_sh(torch.rand(count, 3)),
    )


def street(count: int) -> tuple[Splats, Cameras]:
    """A road between two walls, in splats of mixed sizes with harmonics of degree 3; and a driver's view along it."""
    along, across, up = (torch.rand(count, 3) * torch.tensor([80, 16, 10]) - torch.tensor([0, 8, 0])).unbind(-1)
    on_road = torch.rand(count) < 0.45
    means = torch.stack([along, across.where(on_road, 8 * across.sign()), up * ~on_road], -1)
    splats = Splats(
        means=means + 0.1 * torch.randn(count, 3),
        wxyz=F.normalize(torch.randn(count, 4), dim=-1),
        scales=0.03 * (0.8 * torch.randn(count, 3)).exp(),
        opacities=torch.rand(count),
        sh=torch.empty(count, 16, 3).normal_(std=0.2),
    )
    pose = look_at(torch.tensor([-2, 0, 1.6]), torch.tensor([40, 0, 1.6]))
    return splats, Cameras(pose, intrinsic_matrix(torch.full((2,), 900.0), torch.tensor([640.0, 360])), 1280, 720)


def cameras_at(azimuth: Tensor, width: int, height: int, above: float = 0.0) -> Cameras:
    poses = orbit(azimuth, torch.tensor(ELEVATION), DISTANCE, torch.tensor([0, 0, above]))
    focal = torch.full((*azimuth.shape, 2), FOCAL_PER_WIDTH * width)
    return Cameras(poses, intrinsic_matrix(focal, torch.tensor([width, height]) / 2), width, height)


def milliseconds(steps: list[Step], clock: Callable[[], float]) -> list[float]:
    """Each step's median time. The steps take turns, so that a busy spell slows them all."""
    times: list[list[float]] = [[] for _ in steps]
    for _ in range(ROUNDS):
        for step, record in zip(steps, times, strict=True):
            step()  # warm up
            for _ in range(CALLS_PER_ROUND):
                start = clock()
                step()
                record.append(1000 * (clock() - start))
    return [statistics.median(record) for record in times]


def compare_compositors(size: int, peer: str | None, clock: Callable[[], float]) -> str:
    """Sort, forward and backward, from splats that are already projected."""
    scene = project(ellipsoid(16_384, (0.03, 0.03, 0.03), 0.8), cameras_at(torch.tensor(AZIMUTH), size, size))
    footprints, colors = (tensor.clone().requires_grad_() for tensor in (scene.footprints, scene.colors))
    gradient = torch.randn(3, size, size)

    def ours() -> Tensor:
        image = composite(Projected.from_footprints(footprints, colors, size, size)).color
        torch.autograd.grad(image, [footprints, colors], gradient)
        return image.detach()

    if peer is None:
        return f"{milliseconds([ours], clock)[0]:.2f} ms"
    planes = scene.footprints
    inputs = planes[X:CONIC_XX].T, planes[CONIC_XX:OPACITY].T, planes[OPACITY], planes[DEPTH], scene.colors
    theirs = runpy.run_path(peer)["prepare"](*(tensor.contiguous() for tensor in inputs), gradient)
    our_time, their_time = milliseconds([ours, theirs], clock)
    return (
        f"{our_time:.2f} ms, peer {their_time:.2f} ms, {their_time / our_time:.1f} times as fast; "
        f"images differ by at most {(ours() - theirs()).abs().max():.4f}"
    )


def frame_rate(step: Step, clock: Callable[[], float]) -> str:
    duration = milliseconds([step], clock)[0]
    return f"{duration:.1f} ms, {1000 / duration:.1f} frames a second"


def time_asset(asset: Splats, clock: Callable[[], float]) -> str:
    """From all round."""
    middle = float(asset.means[:, 2].mean())
    views = cycle([cameras_at(azimuth, 512, 512, middle) for azimuth in torch.arange(5) * 0.4 * torch.pi])
    return frame_rate(lambda: render(asset, next(views)), clock)


def time_street(clock: Callable[[], float]) -> str:
    splats, camera = street(1_000_000)
    rate = frame_rate(lambda: render(splats, camera), clock)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return f"{rate}; the process peaked at {peak / 1e9:.2f} GB"


def training_batch(cars: int, device: torch.device | str) -> tuple[Splats, Cameras]:
    """Two small views of each car."""
    car, views = ellipsoid(5_000, (0.05, 0.05, 0.01), 0.9), cameras_at(torch.rand(cars, 2) * 2 * torch.pi, 96, 64)
    return (
        car.map(lambda attribute: torch.stack([attribute] * cars).to(device).requires_grad_()),
        replace(views, world_to_camera=views.world_to_camera.to(device), intrinsics=views.intrinsics.to(device)),
    )


def workloads(asset: Splats) -> Iterator[tuple[str, Step]]:
    """Smaller jobs, by name."""
    small = cameras_at(torch.tensor(AZIMUTH), 256, 256)
    fixed = replace(project(asset, small), colors=asset.colors.requires_grad_())
    yield (
        "The asset, 256 px, colours only, forward + backward",
        lambda: torch.autograd.grad(composite(fixed).color.mean(), fixed.colors),
    )

    cars, views = training_batch(8, "cpu")
    yield (
        "8 cars x 2 views x 5,000 splats, 96x64 px, forward + backward",
        lambda: torch.autograd.grad(render(cars, views).color.mean(), list(vars(cars).values())),
    )


def compare_with_gsplat(count: int, device: torch.device) -> str:
    """Projection, sorting, forward and backward, with the faster of gsplat's two modes."""
    from gsplat import rasterization

    cars, views = training_batch(count, device)

    def theirs(packed: bool) -> Tensor:
        splats = cars.means, cars.wxyz, cars.scales, cars.opacities, cars.colors
        cameras = views.world_to_camera, views.intrinsics, views.width, views.height
        return rasterization(*splats, *cameras, packed=packed)[0].movedim(-1, -3)

    def timed(draw: Callable[[], Tensor]) -> Step:
        return lambda: (torch.autograd.grad(draw().mean(), list(vars(cars).values())), torch.cuda.synchronize(device))

    drawings = [lambda: render(cars, views).color, lambda: theirs(False), lambda: theirs(True)]
    our_time, *their_times = milliseconds([timed(draw) for draw in drawings], time.perf_counter)
    return (
        f"{our_time:.2f} ms, gsplat {min(their_times):.2f} ms, {min(their_times) / our_time:.1f} times as fast; "
        f"images differ by at most {(drawings[0]() - drawings[1]()).abs().max():.4f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--asset", type=Path, metavar="DIR", help="an asset's folder; by default an ellipsoid stands in"
    )
    parser.add_argument("--peer", metavar="FILE.py", help="an adapter for another rasterizer")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    torch.manual_seed(0)
    asset = (
        read_splats(options.asset / "vehicle.ply") if options.asset else ellipsoid(140_000, (0.008, 0.008, 0.001), 0.98)
    )
    use_device("cpu")
    for threads in options.threads:
        torch.set_num_threads(threads)
        torch.manual_seed(0)
        print(f"Threads: {threads}")
        for size in (128, 256):
            result = compare_compositors(size, options.peer, clock)
            print(f"  Compositor, {size} px, sort + forward + backward: {result}")
        print(f"  An asset of {len(asset):,} splats, 512 px: {time_asset(asset, clock)}")
        print(f"  A million splats, 1280x720: {time_street(clock)}")
        for name, step in workloads(asset):
            print(f"  {name}: {milliseconds([step], clock)[0]:.2f} ms")

    device = use_device("auto")
    if device.type != "cuda" or not triton_works(device):
        print("No GPU that Triton can use: nothing to time beside gsplat.")
        return
    print(torch.cuda.get_device_name(device))
    for count in (8, 64):
        result = compare_with_gsplat(count, device)
        print(f"  {count} cars x 2 views x 5,000 splats, 96x64 px, forward + backward: {result}")


if __name__ == "__main__":
    main()
