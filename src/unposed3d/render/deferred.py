"""Blending splats' materials instead of their colours, so that each pixel is shaded on its own."""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.geometry import Cameras, Splats
from unposed3d.geometry.lens import Distortion, rays_of
from unposed3d.render.compositing import composite
from unposed3d.render.conventions import CHANNELS
from unposed3d.render.distorted import project_distorted
from unposed3d.render.shading import Surfels

SOLID = 0.95  # the alpha that one layer of splats reaches; the far side, which would hide the rest, isn't drawn


@dataclass(frozen=True, eq=False)
class GeometryBuffer:
    """One view, with a row for each of the P pixels that splats reach."""

    alpha: Tensor  # [H, W]
    depth: Tensor  # [H, W]
    pixels: Tensor  # [P], indices in the flattened picture
    surfels: Surfels
    sight: Tensor  # [P, 3], unit rays from the camera
    points: Tensor  # [P, 3]

    def gather(self, image: Tensor) -> Tensor:
        """The rows [P, C] of an image [C, H, W]."""
        return image.flatten(1).index_select(1, self.pixels).T

    def picture(self, values: Tensor) -> Tensor:
        """An image [C, H, W] of `values` [P, C], times alpha."""
        image = torch.zeros(values.shape[1], self.alpha.numel()).index_copy_(1, self.pixels, values.T)
        return image.view(-1, *self.alpha.shape).mul_(self.alpha)


def rasterize(splats: Splats, surfels: Surfels, camera: Cameras, distortion: Distortion | None) -> GeometryBuffer:
    """The splats are sorted once, and blended three channels at a time."""
    projected, widths = project_distorted(splats, camera, distortion), [part.shape[1] for part in surfels.channels]
    channels = F.pad(torch.cat(surfels.channels, 1), (0, -sum(widths) % CHANNELS))
    first, *others = channels.split(CHANNELS, 1)
    drawn = composite(replace(projected, colors=first))
    pixels = drawn.alpha.flatten().nonzero()[:, 0]
    images = (composite(replace(projected, colors=part)).color if part.any() else None for part in others)
    planes = [
        torch.zeros(CHANNELS, len(pixels)) if image is None else image.flatten(1).index_select(1, pixels)
        for image in (drawn.color, *images)
    ]
    blended = (torch.cat(planes)[: sum(widths)] / drawn.alpha.flatten()[pixels]).T.split(widths, 1)
    places = torch.stack([pixels % camera.width, pixels // camera.width], 1) + 0.5
    rays = rays_of(places, camera.intrinsics, distortion)
    sight, distances = rays @ camera.rotation, drawn.depth.flatten()[pixels, None] / rays[:, 2:].clamp_min(1e-3)
    surfels = Surfels(*(channel.contiguous() for channel in blended))
    alpha = (drawn.alpha / SOLID).clamp_max(1)
    return GeometryBuffer(alpha, drawn.depth, pixels, surfels, sight, camera.position + distances * sight)
