"""Compares the two compositors. Run by test_triton.py, with TRITON_INTERPRET=1."""

from dataclasses import replace

import torch
from torch.testing import assert_close

from tests.render.scenes import gradients, random_cameras, random_splats, stacked, with_gradients
from unposed3d.render import backends, composite, gpu, project


def scenes():
    yield random_splats(2, 40, degree=1), random_cameras(2, 2, width=13, height=10)
    yield random_splats(60), random_cameras(width=27, height=19)
    yield random_splats(20), random_cameras(width=1, height=9)
    yield random_splats(0), random_cameras(2, width=5, height=5)
    yield random_splats(5), random_cameras(0, width=5, height=5)

    wall, camera = random_splats(70), random_cameras(width=10, height=8)
    yield replace(wall, scales=wall.scales + 2, opacities=torch.ones(70)), camera  # capped alphas, and early stops
    yield replace(wall, means=wall.means[:7].repeat(10, 1)), camera  # equal depths

    odd = random_splats(30)
    odd.means[0], odd.means[1], odd.means[2] = torch.nan, torch.inf, 2 * camera.position
    odd.scales[3], odd.opacities[4], odd.sh[0] = 1e30, 0, torch.nan
    yield odd, camera


def with_triton(projected):
    planes = projected.footprints.detach()
    planes = planes.reshape(planes.shape[:-2].numel(), *planes.shape[-2:])
    return replace(projected, order=gpu.sort_splats(planes, projected.order.width, projected.order.height))


def results(projected, inputs):
    image = stacked(composite(projected, 0.3))
    return image.detach(), gradients(image, inputs)


def compare(projected, inputs):
    (image, found), (right_image, right) = results(with_triton(projected), inputs), results(projected, inputs)
    assert_close(image, right_image, atol=2e-4, rtol=1e-4)
    assert_close(found, right, atol=2e-3, rtol=2e-3)


torch.manual_seed(0)
count = 0
for splats, cameras in scenes():
    projected = project(splats, cameras)
    leaves = {name: getattr(projected, name).clone().requires_grad_() for name in ("footprints", "colors")}
    compare(replace(projected, **leaves), leaves)
    count += 1

splats, cameras = random_splats(40), random_cameras(2, width=12, height=8)
colors = {"colors": torch.rand(40, 3, requires_grad=True)}
compare(replace(project(splats, cameras), **colors), colors)

splats, cameras, inputs = with_gradients(splats, cameras)
assert_close(
    results(with_triton(project(splats, cameras)), inputs),
    results(project(splats, cameras), inputs),
    atol=1e-2,
    rtol=1e-3,
)

with torch.inference_mode():
    assert backends.triton_works(torch.device("cpu"))
print(count, "scenes agree")
