"""Time the renderer: the compositor alone (beside a peer, if one is given), then whole workloads.

    python benchmarks/renderer.py [--peer FILE.py] [--threads 1 2] [--cpu-time]

FILE.py adapts another rasterizer. It defines one function,

    prepare(means, conics, opacities, depths, colors, color_gradient) -> step

whose float32 arguments are pixel positions [N, 2] (pixel centres at index + 0.5), inverse covariances
[N, 3] (xx, xy, yy), opacities [N], camera depths [N], RGB [N, 3] and the image's gradient [3, H, W].
`prepare` is not timed. `step()` is: it sorts the splats, composites them over black, runs the backward
pass, and returns the image [3, H, W].
"""

from __future__ import annotations

import argparse
import runpy
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.geometry import Cameras, Splats, colors_to_sh, intrinsic_matrix, orbit
from unposed3d.render import Projected, composite, project, render
from unposed3d.render.conventions import CONIC_XX, DEPTH, OPACITY, X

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


def cameras_at(azimuth: Tensor, width: int, height: int) -> Cameras:
    poses = orbit(azimuth, torch.tensor(ELEVATION), DISTANCE, torch.zeros(3))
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


def workloads() -> Iterator[tuple[str, Step]]:
    """Whole jobs, by name."""
    asset = ellipsoid(140_000, (0.008, 0.008, 0.001), 0.98)
    small, large = (cameras_at(torch.tensor(AZIMUTH), size, size) for size in (256, 512))
    yield "140,000 splats, 256 px, forward", lambda: render(asset, small)
    yield "140,000 splats, 512 px, forward", lambda: render(asset, large)

    fixed = replace(project(asset, small), colors=asset.colors.requires_grad_())
    yield (
        "140,000 splats, 256 px, colours only, forward + backward",
        lambda: torch.autograd.grad(composite(fixed).color.mean(), fixed.colors),
    )

    car = ellipsoid(5_000, (0.05, 0.05, 0.01), 0.9)
    cars = car.map(lambda attribute: torch.stack([attribute] * 8).requires_grad_())
    views = cameras_at(torch.rand(8, 2) * 2 * torch.pi, 96, 64)
    yield (
        "8 cars x 2 views x 5,000 splats, 96x64 px, forward + backward",
        lambda: torch.autograd.grad(render(cars, views).color.mean(), list(vars(cars).values())),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peer", metavar="FILE.py", help="an adapter for another rasterizer")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    for threads in options.threads:
        torch.set_num_threads(threads)
        torch.manual_seed(0)
        print(f"Threads: {threads}")
        for size in (128, 256):
            result = compare_compositors(size, options.peer, clock)
            print(f"  Compositor, {size} px, sort + forward + backward: {result}")
        for name, step in workloads():
            print(f"  {name}: {milliseconds([step], clock)[0]:.2f} ms")


if __name__ == "__main__":
    main()
