"""How much a textured mesh looks like the splats it was made from."""

from __future__ import annotations

import torch
from torch import Tensor

from unposed3d.asset import Vehicle
from unposed3d.asset.viewing import ALL_ROUND, cameras_around
from unposed3d.geometry import Cameras
from unposed3d.geometry.images import sample
from unposed3d.render import render

IMAGE_SIZE = (640, 400)


def compare_mesh(vehicle: Vehicle, corners: Tensor, uv: Tensor, texture: Tensor) -> tuple[Tensor, Tensor]:
    """Silhouette IoU, and PSNR where both are solid, from each of the ALL_ROUND views. See `draw_mesh`."""
    cameras, scores = cameras_around(vehicle, ALL_ROUND, *IMAGE_SIZE), []
    for view in range(len(cameras)):
        splats, (color, mask) = render(vehicle.splats, cameras[view]), draw_mesh(corners, uv, texture, cameras[view])
        outline = splats.alpha > 0.5
        error = (splats.color.clamp(0, 1) - color)[:, mask & (splats.alpha > 0.95)].square().mean()
        scores.append([(mask & outline).sum() / (mask | outline).sum(), -10 * error.log10()])
    overlaps, likenesses = torch.tensor(scores).T
    return overlaps, likenesses


def draw_mesh(corners: Tensor, uv: Tensor, texture: Tensor, camera: Cameras) -> tuple[Tensor, Tensor]:
    """Unlit colour [3, H, W] on white, and the mask [H, W], of faces' `corners` [F, 3, 3] with `uv` [F, 3, 2].

    Like an engine, it draws only the faces' fronts. All must lie in front of the camera.
    """
    pixels, depths = camera.project(corners)
    size = torch.tensor([camera.width, camera.height])
    low, high = (bound.round().long().clamp(0 * size, size) for bound in pixels.aminmax(dim=1))
    spans = high - low
    areas = spans.prod(1)
    face = torch.repeat_interleave(areas)  # a candidate for each pixel of each face's box
    rank = torch.arange(len(face)) - (areas.cumsum(0) - areas)[face]
    place = low[face] + torch.stack([rank % spans[face, 0], rank // spans[face, 0]], 1)

    x, y = (pixels[face] - (place + 0.5)[:, None]).unbind(-1)
    shares = y.roll(-1, 1) * x.roll(-2, 1) - x.roll(-1, 1) * y.roll(-2, 1)
    inside = (shares >= 0).all(1) & (shares.sum(1) > 0)
    face, index, shares = face[inside], (place[:, 1] * camera.width + place[:, 0])[inside], shares[inside]
    weights = shares / shares.sum(1, keepdim=True) / depths[face]
    nearness = weights.sum(1)
    nearest = torch.zeros(camera.height * camera.width).scatter_reduce(0, index, nearness, "amax")
    front = nearness == nearest[index]

    places = (weights[front, :, None] * uv[face[front]]).sum(1) / nearness[front, None]
    color = torch.ones(3, len(nearest))
    color[:, index[front]] = sample(texture, places * torch.tensor(texture.shape[:0:-1]))
    return color.view(3, camera.height, camera.width), nearest.view(camera.height, camera.width) > 0
