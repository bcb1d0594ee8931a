"""A car's shape as closed solids, and the place on it of each pixel of their texture.

+-----------------------------+--------------+
| shell                       | front wheel  |   The left side fills the upper half of the texture,
|                             | rear wheel   |   and the right side the lower half, laid out alike.
|                             | mirror, well |
+-----------------------------+--------------+
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.body import Shape, grid
from unposed3d.body.chassis import Wheel, wheels_of
from unposed3d.body.shape import SHOULDER
from unposed3d.body.surface import ARCH_GAP, onto_stalk
from unposed3d.geometry.images import pixel_centres
from unposed3d.meshing.triangles import Triangles, grid_faces

TEXTURE_WIDTH, SIDE_HEIGHT = 1024, 256
SHELL_STEPS, MIRROR_STEPS, WHEEL_PIXELS = (240, 864), (16, 48), 104
# The (x, y) pixel at which each chart starts.
SHELL_CORNER, MIRROR_CORNER, WELL_CORNER = (8, 8), (900, 230), (980, 230)
WHEEL_CORNERS = ((900, 4), (900, 116))
WELL_PIXELS = 16
CHART_RADII = (0, 0.8, 0.85, 0.89, 0.95, 0.975, 1)  # where each ring of a wheel's profile lies in its round chart
NEAREST_TO_MIDDLE = 1e-3  # metres; keeps the two halves from crossing


@dataclass(frozen=True)
class Detail:
    shell_stride: tuple[int, int]  # pixels of the texture between vertices, down and across
    mirror_stride: int
    wheel_segments: int


FINE, COARSE, DISTANT = Detail((6, 9), 2, 40), Detail((10, 16), 4, 20), Detail((20, 32), 4, 12)


def body_solid(shape: Shape, detail: Detail) -> Triangles:
    """The shell and the wing mirrors as one solid, with a well for each wheel."""
    half = _sheet(shell_chart(shape), SHELL_CORNER, detail.shell_stride)
    halves = Triangles.joined([half, mirrored(half)])
    mirror = _sheet(mirror_chart(shape), MIRROR_CORNER, (detail.mirror_stride, 2 * detail.mirror_stride))
    wells = [_well(wheel, detail.wheel_segments) for wheel in shape.wheels]
    shell = Triangles.smooth(halves.vertices, halves.faces, halves.uv)
    fittings = [mirror, _stalk(shape)]
    return shell.carved([*wells, *map(mirrored, wells)], [*fittings, *map(mirrored, fittings)])


def wheel_solids(shape: Shape, detail: Detail) -> list[Triangles]:
    """In the order of `Vehicle.wheels`, each in its place on the car."""
    solids = []
    for wheel, corner in zip(shape.wheels, WHEEL_CORNERS, strict=True):
        offsets = torch.tensor(CHART_RADII)[:, None, None] * _circle(detail.wheel_segments)
        uv = _to_uv((1 - offsets) * (WHEEL_PIXELS / 2 - 1) + 1, corner)
        vertices = _lathe(wheel, _wheel_profile(wheel), detail.wheel_segments)
        left = Triangles.smooth(vertices.flatten(0, 1), grid_faces(*vertices.shape[:2]), uv.flatten(0, 1))
        solids += [left, mirrored(left)]
    return solids


def loose_wheels(shape: Shape, detail: Detail) -> dict[Wheel, Triangles]:
    """Each about its own centre."""
    pairs = zip(wheels_of(shape), wheel_solids(shape, detail), strict=True)
    return {wheel: solid.moved(wheel.pose().inverse()) for wheel, solid in pairs}


def mirrored(left: Triangles) -> Triangles:
    uv = left.uv + torch.tensor([0, 0.5])
    return Triangles(left.vertices * grid.MIRROR, left.faces.flip(1), left.normals * grid.MIRROR, uv)


def shell_chart(shape: Shape) -> Tensor:
    """The left half of the shell [rows + 1, columns + 1, 3], whose border lies exactly on y = 0."""
    centres = grid.resample(shape.shell, *SHELL_STEPS)
    centres[..., 1].clamp_(min=NEAREST_TO_MIDDLE)
    padded = grid.mirror_pad(centres, 1)
    between_rows = padded[1:] + padded[:-1]
    return (between_rows[:, 1:] + between_rows[:, :-1]) / 4


def mirror_chart(shape: Shape) -> Tensor:
    """The left wing mirror [rows + 1, columns + 1, 3], closed at both poles and all the way round."""
    rings = shape.mirror_grid(MIRROR_STEPS[0] - 1, MIRROR_STEPS[1])
    tip, root = (ring.mean(0).expand(1, *ring.shape) for ring in (rings[0], rings[-1]))
    capped = torch.cat([tip, rings, root])
    return torch.cat([capped, capped[:, :1]], 1)


def wheel_chart(wheel: Tensor) -> Tensor:
    """A left wheel [pixels, pixels, 3]: its face in the middle, ringed by the tread and then the inner face."""
    offsets = 1 - (pixel_centres(WHEEL_PIXELS, WHEEL_PIXELS) - 1) / (WHEEL_PIXELS / 2 - 1)
    reach, y = (
        torch.from_numpy(np.interp(offsets.norm(dim=-1), CHART_RADII, values)).float()
        for values in _wheel_profile(wheel).T
    )
    x, z = (reach[..., None] * F.normalize(offsets, dim=-1)).unbind(-1)
    return torch.stack([wheel[0] + x, y, wheel[2] + z], -1)


def _wheel_profile(wheel: Tensor) -> Tensor:
    """(distance from the axle, y) of each ring, from the hub over the tread to the middle of the inner face."""
    _, outer, radius, width = wheel.tolist()
    inner, edge = outer - width, SHOULDER * radius
    wall = [(0, outer), (radius - edge, outer), (radius - 0.4 * edge, outer - 0.36 * edge), (radius, outer - edge)]
    return torch.tensor([*wall, (radius, inner + edge), (radius - edge, inner), (0, inner)])


def _well(wheel: Tensor, segments: int) -> Triangles:
    """The cylinder that is cut out of the shell for a left wheel."""
    _, outer, radius, width = wheel.tolist()
    reach, back, outside = radius + ARCH_GAP, outer - width - ARCH_GAP, outer + radius
    corners = torch.tensor([(0, outside), (reach, outside), (reach, back), (0, back)])
    uv = _dark_uv(2 * (segments + 1))
    bands = (_lathe(wheel, ends, segments).flatten(0, 1) for ends in corners.unfold(0, 2, 1).mT)
    return Triangles.joined([Triangles.smooth(band, grid_faces(2, segments + 1), uv) for band in bands])


def _stalk(shape: Shape) -> Triangles:
    arm = _sheet(onto_stalk(shape, mirror_chart(shape)), WELL_CORNER, (2, 8))
    return replace(arm, uv=_dark_uv(len(arm.uv)))


def _dark_uv(count: int) -> Tensor:
    return _to_uv(torch.full((count, 2), WELL_PIXELS / 2), WELL_CORNER)


def _circle(segments: int) -> Tensor:
    """(x, z) [segments + 1, 2] around a unit circle, ending exactly where it starts."""
    angle = torch.arange(segments + 1) % segments * math.tau / segments
    return torch.stack([angle.sin(), angle.cos()], -1)


def _lathe(wheel: Tensor, profile: Tensor, segments: int) -> Tensor:
    """The rings [len(profile), segments + 1, 3] of a profile turned about a wheel's axle."""
    x, z = (profile[:, :1, None] * _circle(segments)).unbind(-1)
    return torch.stack([wheel[0] + x, profile[:, 1:].expand_as(x), wheel[2] + z], -1)


def _sheet(chart: Tensor, corner: tuple[int, int], stride: tuple[int, int]) -> Triangles:
    pixels = pixel_centres(chart.shape[1], chart.shape[0])
    vertices, uv = (values[:: stride[0], :: stride[1]] for values in (chart, pixels))
    return Triangles.smooth(vertices.flatten(0, 1), grid_faces(*vertices.shape[:2]), _to_uv(uv, corner).flatten(0, 1))


def _to_uv(pixels: Tensor, corner: tuple[int, int]) -> Tensor:
    return (pixels + torch.tensor(corner)) / torch.tensor([TEXTURE_WIDTH, 2 * SIDE_HEIGHT])
