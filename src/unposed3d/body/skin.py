"""The shell's splats laid out as an image, where they can be filtered. They may be of any sizes, in any order."""

from __future__ import annotations

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from scipy import ndimage
from scipy.spatial import KDTree
from torch import Tensor

from unposed3d.body import grid
from unposed3d.body.parts import Part
from unposed3d.body.shape import Shape
from unposed3d.body.splatting import INSET, normals_of
from unposed3d.geometry import Splats

ROWS, COLUMNS = 144, 448  # a texel for about every 1.3 cm
REACH, ALIGNMENT = 0.04, 0.6  # a splat of the shell is within these metres of its texel, and faces its way


def areas_of(splats: Splats) -> Tensor:
    """Each flat splat's share of the surface [N], up to a factor."""
    return splats.scales[:, 0] * splats.scales[:, 1]


def weighted_median(values: Tensor, weights: Tensor, share: float = 0.5) -> Tensor:
    """Of `values` [N, ...] along the first axis: the one with `share` of the `weights` [N] under it."""
    ordered, order = values.sort(0)
    below = weights[order].cumsum(0)
    return ordered.gather(0, (below < share * below[-1]).sum(0, keepdim=True))[0]


@dataclass(frozen=True, eq=False)
class Skin:
    """Images are [C, 2 sides, H, W], roof to floor and nose to tail. The right side is mirrored onto the left."""

    points: Tensor  # [H, W, 3], of the left side
    normals: Tensor  # [H, W, 3]
    holds: Tensor  # [N], whether each splat is the shell's
    to_left: Tensor  # [N, 3], the factors that mirror each splat onto the left side
    places: Tensor  # [N, 2], its x and y on an image, from -1 to 1
    texels: Tensor  # [N], its index in a flattened image
    shares: Tensor  # [N], its share of that texel; 0 off the shell
    nearest: Tensor  # [2 * H * W], the nearest texel that has splats

    @staticmethod
    def of(shape: Shape, splats: Splats, parts: Tensor) -> Skin:
        points = grid.resample(shape.shell, ROWS, COLUMNS)
        normals, on_right = grid.normals(points), splats.means[:, 1] < 0
        sunk, to_left = (points - INSET * normals).flatten(0, 1), torch.where(on_right[:, None], grid.MIRROR, 1)
        tree = KDTree(sunk, balanced_tree=False, compact_nodes=False)
        distances, texels = map(torch.from_numpy, tree.query(splats.means * to_left, eps=0.2))
        facing = (normals.flatten(0, 1)[texels] * normals_of(splats) * to_left).sum(1)
        holds = (distances < REACH) & (facing > ALIGNMENT) & (parts != Part.WHEEL)

        steps = torch.stack(grid.tangents(points), -2).flatten(0, 1)[texels]
        offsets = (steps * (splats.means * to_left - sunk[texels])[:, None]).sum(-1) / (steps.square().sum(-1) + 1e-9)
        pixels = torch.stack([texels % COLUMNS, texels // COLUMNS], 1) + 0.5 + offsets.clamp(-0.5, 0.5)
        texels, areas = texels + on_right * tree.n, areas_of(splats) * holds
        covered = torch.zeros(2 * tree.n).index_add_(0, texels, areas)
        is_bare = (covered == 0).view(2, ROWS, COLUMNS)
        found = ndimage.distance_transform_edt(is_bare, (tree.n, 1, 1), return_distances=False, return_indices=True)
        nearest = torch.arange(2 * tree.n).view_as(is_bare)[tuple(found)].flatten()
        places = 2 * pixels / torch.tensor([COLUMNS, ROWS]) - 1
        return Skin(points, normals, holds, to_left, places, texels, areas / covered[texels].clamp_min(1e-12), nearest)

    def image(self, values: Tensor) -> Tensor:
        """An image of the splats' `values` [N, C]."""
        means = torch.zeros(len(self.nearest), values.shape[1]).index_add_(
            0, self.texels, values * self.shares[:, None]
        )
        return means[self.nearest].T.reshape(-1, 2, ROWS, COLUMNS)

    def at_splats(self, image: Tensor) -> Tensor:
        """The values [N, C] of an image, or of one [C, H, W] for both sides. Off the shell they are the nearest."""
        sides = image.transpose(0, 1) if image.ndim == 4 else image[None]
        places = self.places.expand(len(sides), 1, -1, -1)
        values = F.grid_sample(sides.float(), places, padding_mode="border", align_corners=False)[:, :, 0]
        return torch.where(self.to_left[:, 1] > 0, values[0], values[-1]).T.contiguous()


def depth_in(region: Tensor) -> Tensor:
    """How many texels inside the region [H, W] each one is; negative outside."""
    if region.all() or not region.any():
        return torch.where(region, 1.0, -1.0) * COLUMNS
    inside, outside = (torch.from_numpy(ndimage.distance_transform_edt(side)).float() for side in (region, ~region))
    return torch.where(region, inside - 0.5, 0.5 - outside)


def local_mean(image: Tensor, weights: Tensor, sigma: float | tuple[float, float]) -> Tensor:
    """The mean of what has `weights` around each texel."""
    total, weight = (smoothed(values, sigma) for values in (image * weights, weights.float()))
    return total / weight.clamp_min(1e-9)


def smoothed(image: Tensor, sigma: float | tuple[float, float]) -> Tensor:
    """Blurred by `sigma` texels down and along the car. Past each edge lies the mirror image."""
    return torch.from_numpy(ndimage.gaussian_filter(image.numpy(), sigma, truncate=2.5, axes=(-2, -1)))
