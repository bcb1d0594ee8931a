"""The silhouette term: a shape's rim should lie on each mask's outline."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial import KDTree
from torch import Tensor

from unposed3d.geometry.images import blur, sample
from unposed3d.geometry.views import View
from unposed3d.reconstruction.shape.camera_corrections import metres_per_pixel

SPACING = 0.035  # metres between the outline's samples
THINNEST = 0.03  # metres; aerials and the like are ignored
FRAME_MARGIN = 3  # pixels; an outline this near the image's edge, or near something that hides the car, isn't the car's
MAX_STRAYS = 200


@dataclass(frozen=True)
class Matches:
    """Points of the shape paired with a mask's outline."""

    index: Tensor  # [N], into the points given
    normal: Tensor  # [N, 2], the outline's outward direction
    excess: Tensor  # [N], pixels by which the point lies outside


class Outline:
    """One mask's edge, as samples and as a signed distance field."""

    def __init__(self, view: View) -> None:
        self.pixel = metres_per_pixel(view.camera)
        solid = ndimage.binary_fill_holes((view.mask > 0.5).numpy())
        solid = ndimage.grey_opening(solid, size=2 * round(THINNEST / self.pixel / 2) + 1)
        distance = np.where(
            solid, 0.5 - ndimage.distance_transform_edt(solid), ndimage.distance_transform_edt(~solid) - 0.5
        )
        smooth = blur(torch.from_numpy(distance).float(), 1.0)
        direction = torch.stack(torch.gradient(blur(smooth, 1.5), dim=(1, 0)))
        self.field = torch.cat([smooth[None], direction])  # [3, H, W]
        self.size = torch.tensor([view.camera.width, view.camera.height])

        hidden = (view.hidden.expand_as(view.mask) > 0.5).numpy()
        self.unknown = torch.from_numpy(ndimage.maximum_filter(hidden, 2 * FRAME_MARGIN + 1)).float()[None]
        edge = torch.from_numpy(distance == -0.5).nonzero().flip(1) + 0.5
        edge = edge[self._in_view(edge)]
        cells = (edge * self.pixel / SPACING).long()
        edge = edge[np.unique((cells[:, 0] * self.size[1] * 64 + cells[:, 1]).numpy(), return_index=True)[1]]
        excess, self.normals = self._probe(edge)
        self.points = edge - excess[:, None] * self.normals

    def _in_view(self, pixels: Tensor) -> Tensor:
        in_frame = ((pixels > FRAME_MARGIN) & (pixels < self.size - FRAME_MARGIN)).all(-1)
        return in_frame & (sample(self.unknown, pixels)[0] < 0.5)

    def _probe(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        values = sample(self.field, pixels)
        return values[0], (values[1:] / torch.hypot(values[1], values[2]).clamp_min(1e-6)).T

    def match(self, pixels: Tensor, reach: float) -> Matches:
        """Pair the outline with projected points [P, 2], looking for the rim up to `reach` metres outside."""
        excess, normal = self._probe(pixels)
        # Seen from a little way outside, the nearest point is the outermost one.
        room = self._probe(self.points + self.normals * reach / self.pixel)[0].clamp(1, reach / self.pixel)
        lookouts = self.points + self.normals * room[:, None]
        near = (excess * self.pixel > -2 * reach).nonzero()[:, 0]
        near = near if len(near) else torch.arange(len(pixels))
        tree = KDTree(pixels[near].numpy(), leafsize=64, balanced_tree=False, compact_nodes=False)
        rim = near[tree.query(lookouts.numpy())[1]]
        rim_excess = ((pixels[rim] - self.points) * self.normals).sum(-1)

        strays = ((excess * self.pixel > reach / 3) & self._in_view(pixels)).nonzero()[:, 0]
        strays = strays[:: len(strays) // MAX_STRAYS + 1]
        return Matches(
            torch.cat([rim, strays]), torch.cat([self.normals, normal[strays]]), torch.cat([rim_excess, excess[strays]])
        )
