"""Painting the solids' texture from the splats that lie on them."""

from __future__ import annotations

from dataclasses import replace

import torch
import torch.nn.functional as F
from scipy import ndimage
from scipy.spatial import KDTree
from torch import Tensor

from unposed3d.asset import Vehicle
from unposed3d.body import Shape, grid
from unposed3d.body.splatting import INSET, SHADE, normals_of
from unposed3d.geometry import Splats, colors_to_sh
from unposed3d.meshing import solids

NEIGHBOURS = 5
SOFTNESS = 0.007  # metres, over which neighbouring splats blend
FACING_SHARPNESS = 6  # how strongly a splat must face the way of the surface, which keeps wells' linings off the wings


def bake_texture(vehicle: Vehicle, shape: Shape) -> Tensor:
    """RGB [3, 512, 1024], from 0 to 1."""
    texture = torch.full((2, solids.SIDE_HEIGHT, solids.TEXTURE_WIDTH, 3), torch.nan)

    def paste(colors: Tensor, side: int, corner: tuple[int, int]) -> None:
        texture[side, corner[1] :, corner[0] :][: colors.shape[0], : colors.shape[1]] = colors

    on_body = torch.ones(len(vehicle.splats), dtype=torch.bool).index_fill_(0, torch.cat(vehicle.wheel_splats), False)
    splats = replace(vehicle.splats, sh=vehicle.splats.sh[:, :1].clone())
    for rim in vehicle.rims:
        splats.sh[rim.splats] = colors_to_sh(rim.centred())
    body = _Palette(splats[on_body])
    charts = {solids.SHELL_CORNER: solids.shell_chart(shape), solids.MIRROR_CORNER: solids.mirror_chart(shape)}
    for side in (0, 1):
        for corner, chart in charts.items():
            paste(body.paint(chart, side), side, corner)
        for axle, corner in enumerate(solids.WHEEL_CORNERS):
            wheel = _Palette(splats[vehicle.wheel_splats[2 * axle + side]])
            paste(wheel.paint(solids.wheel_chart(shape.wheels[axle]), side), side, corner)
        paste(torch.full((solids.WELL_PIXELS, solids.WELL_PIXELS, 3), SHADE), side, solids.WELL_CORNER)

    # Charts spread into the gaps between them, so that filtering never meets an unpainted pixel.
    texture = texture.flatten(0, 1)
    rows, columns = ndimage.distance_transform_edt(texture[..., 0].isnan(), return_distances=False, return_indices=True)
    return texture[rows, columns].movedim(-1, 0).clamp(0, 1)


class _Palette:
    def __init__(self, splats: Splats) -> None:
        self.colors = splats.colors.clamp_min(0)
        self.normals = normals_of(splats)
        self.tree = KDTree(splats.means + INSET * self.normals, balanced_tree=False, compact_nodes=False)

    def paint(self, chart: Tensor, side: int) -> Tensor:
        """The colours [H, W, 3] of a chart of the left side [H, W, 3] (`side` 0), or of its mirror image (1)."""
        normals = grid.outward(*torch.gradient(chart, dim=(1, 0)))
        points, normals = (grid.both_sides(values)[side] for values in (chart, normals))
        distances, nearest = map(torch.from_numpy, self.tree.query(points, NEIGHBOURS, eps=0.5))
        facing = (self.normals[nearest] @ normals[..., None])[..., 0]
        weights = F.softmax(FACING_SHARPNESS * facing - (distances.float() / SOFTNESS).square() / 2, -1)
        return (weights[..., None, :] @ self.colors[nearest])[..., 0, :]
