"""The shell's splats laid out on the atlas, where they can be filtered as an image."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from scipy import ndimage
from scipy.spatial import KDTree
from torch import Tensor

from unposed3d.body import Shape, Surface, grid
from unposed3d.body.splatting import INSET, normals_of
from unposed3d.body.surface import SHELL
from unposed3d.geometry import Splats

REACH, ALIGNMENT = 0.04, 0.8  # a splat of the shell is within these metres of its texel, and faces its way


@dataclass(frozen=True, eq=False)
class Skin:
    """Images are [2 sides, H, W], with a texel for about every 1.5 cm."""

    points: Tensor  # [H, W, 3], of the left side
    normals: Tensor  # [H, W, 3]
    members: Tensor  # [N], the indices of the shell's splats
    texels: Tensor  # [N], where each of them lies in a flattened image
    shown: Tensor  # [2, H, W], the index of each texel's splat, or of the nearest texel's

    @staticmethod
    def of(shape: Shape, splats: Splats) -> Skin:
        surface = Surface.of(shape)
        points, normals = (values.movedim(-1, 0)[SHELL].movedim(0, -1) for values in (surface.points, surface.normals))
        on_right = splats.means[:, 1] < 0
        to_left = torch.where(on_right[:, None], grid.MIRROR, 1)
        tree = KDTree((points - INSET * normals).flatten(0, 1), balanced_tree=False, compact_nodes=False)
        distances, nearest = map(torch.from_numpy, tree.query(splats.means * to_left))
        facing = (normals.flatten(0, 1)[nearest] * normals_of(splats) * to_left).sum(1)
        members = ((distances < REACH) & (facing > ALIGNMENT)).nonzero()[:, 0]
        texels = (nearest + on_right * tree.n)[members]

        shown = torch.full((2 * tree.n,), -1).scatter_reduce(0, texels, members, "amax").view(2, *points.shape[:2])
        filled = ndimage.distance_transform_edt(shown < 0, (tree.n, 1, 1), return_distances=False, return_indices=True)
        return Skin(points, normals, members, texels, shown[tuple(filled)])

    def to_splats(self, image: Tensor, elsewhere: Tensor) -> Tensor:
        """A value for every splat: the image's on the shell, and otherwise that in `elsewhere`."""
        return elsewhere.index_put((self.members,), image.expand_as(self.shown).flatten()[self.texels])
