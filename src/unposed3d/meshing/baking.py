"""Painting the solids' textures: each splat is drawn at its place on its chart, at its own size."""

from __future__ import annotations

from dataclasses import dataclass, replace

import roma
import torch
import torch.nn.functional as F
from scipy import ndimage
from scipy.spatial import KDTree
from torch import Tensor

from unposed3d.asset import Vehicle
from unposed3d.body import Shape, grid
from unposed3d.body.splatting import INSET, SHADE
from unposed3d.geometry.images import pixel_centres
from unposed3d.meshing import solids
from unposed3d.render import Projected, composite
from unposed3d.render.conventions import BLUR_VARIANCE, CHANNELS

REACH, ALIGNMENT = 0.04, 0.4  # a chart's splat is within these metres of it, and faces its way; a well's lining doesn't
OPACITY = 0.2  # so low that the order of drawing hardly matters
SHRINK = 0.85  # a splat in front shows more than its share, and so looks sharper than an even blend
SHORTEST_STEP = 5e-4  # metres to a chart's next pixel, which at a pole would be none


@dataclass(frozen=True, eq=False)
class Baker:
    """Textures are `scale` times 1024×512."""

    scale: int
    members: Tensor  # [M], the indices of the splats that lie on a chart
    projected: Projected
    frames: Tensor  # [M, 3, 3], the directions of the texture's right and up at each, and the surface's normal

    @staticmethod
    def of(vehicle: Vehicle, shape: Shape, scale: int) -> Baker:
        on_body = torch.ones(len(vehicle.splats), dtype=torch.bool).index_fill_(
            0, torch.cat(vehicle.wheel_splats), False
        )
        body = {solids.SHELL_CORNER: solids.shell_chart(shape), solids.MIRROR_CORNER: solids.mirror_chart(shape)}
        pieces = [_laid_out(vehicle, on_body.nonzero()[:, 0], body, scale)]
        for axle, corner in enumerate(solids.WHEEL_CORNERS):
            pair = torch.cat(vehicle.wheel_splats[2 * axle : 2 * axle + 2])
            pieces.append(_laid_out(vehicle, pair, {corner: solids.wheel_chart(shape.wheels[axle])}, scale))
        members, footprints, frames = map(torch.cat, zip(*pieces, strict=True))
        size = scale * solids.TEXTURE_WIDTH, scale * 2 * solids.SIDE_HEIGHT
        return Baker(
            scale, members, Projected.from_footprints(footprints.T.contiguous(), torch.zeros(3), *size), frames
        )

    def bake(self, values: Tensor, in_wells: Tensor) -> Tensor:
        """A texture [C, H, W] of the splats' `values` [N, C]. Wheel wells and mirrors' stalks get `in_wells`."""
        count = values.shape[1]
        triples = F.pad(values[self.members], (0, -count % CHANNELS)).split(CHANNELS, 1)
        layers = [composite(replace(self.projected, colors=triple)) for triple in triples]
        alpha = layers[0].alpha
        texture, is_bare = torch.cat([layer.color for layer in layers])[:count].div_(alpha), alpha < OPACITY / 4
        for side in (0, solids.SIDE_HEIGHT):
            left, top, size = (
                self.scale * n for n in (solids.WELL_CORNER[0], solids.WELL_CORNER[1] + side, solids.WELL_PIXELS)
            )
            texture[:, top : top + size, left : left + size] = in_wells[:, None, None]
            is_bare[top : top + size, left : left + size] = False
        # Charts spread into the gaps between them, so that filtering never meets an unpainted pixel.
        rows, columns = ndimage.distance_transform_edt(is_bare, return_distances=False, return_indices=True)
        nearest = torch.from_numpy(rows * is_bare.shape[1] + columns).flatten()
        return texture.flatten(1).index_select(1, nearest).view_as(texture)

    def in_tangent_space(self, normals: Tensor) -> Tensor:
        """The splats' `normals` [N, 3] as a normal map holds them."""
        return normals.index_copy(0, self.members, (self.frames @ normals[self.members, :, None])[..., 0])


def centred_colors(vehicle: Vehicle) -> Tensor:
    """The splats' RGB [N, 3] with each rim on its axle."""
    colors = vehicle.splats.colors.clamp_min(0)
    for rim in vehicle.rims:
        colors[rim.splats] = rim.centred()
    return colors


def bake_texture(vehicle: Vehicle, shape: Shape) -> Tensor:
    """RGB [3, 512, 1024] as photographed, from 0 to 1."""
    return Baker.of(vehicle, shape, 1).bake(centred_colors(vehicle), torch.full((3,), SHADE)).clamp(0, 1)


def _laid_out(
    vehicle: Vehicle, indices: Tensor, charts: dict[tuple[int, int], Tensor], scale: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Of those splats that lie on the left side's `charts` or their mirror images: indices, footprints and frames."""
    splats = vehicle.splats[indices]
    on_right = splats.means[:, 1] < 0
    to_left = torch.where(on_right[:, None], grid.MIRROR, 1)
    axes = roma.unitquat_to_rotmat(roma.quat_wxyz_to_xyzw(splats.wxyz)) * to_left[..., None]
    places = splats.means * to_left + INSET * axes[..., 2]

    pieces = [
        (chart, *torch.gradient(chart, dim=(1, 0)), pixel_centres(*chart.shape[1::-1]) + torch.tensor(corner))
        for corner, chart in charts.items()
    ]
    points, across, down, pixels = (
        torch.cat([part.flatten(0, 1) for part in parts]) for parts in zip(*pieces, strict=True)
    )
    tree = KDTree(points, balanced_tree=False, compact_nodes=False)
    distances, nearest = map(torch.from_numpy, tree.query(places, eps=0.2))
    across, down = across[nearest], down[nearest]
    normals, right = grid.outward(across, down), F.normalize(across, dim=1)
    kept = (distances < REACH) & ((normals * axes[..., 2]).sum(1) > ALIGNMENT)

    steps = torch.stack([across, down], 1)
    to_pixels = torch.linalg.solve(steps @ steps.mT + SHORTEST_STEP**2 * torch.eye(2), steps)
    centres = pixels[nearest] + (to_pixels @ (places - points[nearest])[..., None])[..., 0].clamp(-1, 1)
    centres[:, 1] += on_right * solids.SIDE_HEIGHT
    spread = SHRINK * scale * to_pixels @ (axes * splats.scales[:, None])
    xx, xy, _, yy = (spread @ spread.mT + BLUR_VARIANCE * torch.eye(2)).flatten(1).T
    conic = torch.stack([yy, -xy, xx], 1) / (xx * yy - xy * xy).clamp_min(BLUR_VARIANCE**2)[:, None]
    footprints = torch.cat(
        [scale * centres, conic, torch.full((len(conic), 1), OPACITY), 2 + distances[:, None].float()], 1
    )
    frames = torch.stack([right, torch.linalg.cross(normals, right), normals], 1) * to_left[:, None]
    return indices[kept], footprints[kept], frames[kept]
