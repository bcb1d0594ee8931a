"""Turning a painted surface into flat Gaussians."""

from __future__ import annotations

import math
from dataclasses import replace

import roma
import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.body import grid
from unposed3d.body.parts import Part
from unposed3d.body.shape import SHOULDER, Shape
from unposed3d.body.surface import ARCH_GAP, WHEELS, Surface, onto_stalk, wheel_chart, wheel_reach
from unposed3d.geometry import Splats, colors_to_sh
from unposed3d.geometry.images import ramp

SPREAD = 0.72  # a splat's standard deviation, in steps to its neighbours
OPACITY = 0.85  # a more opaque splat hides its farther neighbours, which shifts and aliases the picture
INSET = 0.017  # metres; splats sit under the surface because their soft edges reach beyond it
MAX_ELONGATION = 3.0
THICKNESS = 0.001
SHADE = 0.03  # the colour of the underside and the wheel wells
TREAD_STEPS = (144, 14)  # around and across a tyre
GROOVES, GROOVE_TONE = [3, 6, 7, 10], 0.35  # steps across; the shoulders beyond them have a notch every third step
LINER_STEPS = (48, 8)  # around and across a wheel well
DISC_STEPS = 20
STALK_STEPS = (10, 12)  # along and around
MIRROR_WXYZ = torch.tensor([1.0, -1.0, 1.0, -1.0])


def flat_splats(points: Tensor, across: Tensor, down: Tensor, color: Tensor | float = SHADE) -> Splats:
    """Discs that tile a surface sampled at `points` [N, 3], with steps `across` and `down` between them."""
    normal, first = grid.outward(across, down), F.normalize(across, dim=-1)
    second = torch.linalg.cross(normal, first)
    shear, height = (down * first).sum(-1), (down * second).sum(-1)
    xx, xy, yy = across.square().sum(-1) + shear**2, shear * height, height**2
    turn = 0.5 * torch.atan2(2 * xy, xx - yy).unsqueeze(-1)
    middle, gap = (xx + yy) / 2, torch.hypot((xx - yy) / 2, xy)
    major = SPREAD * (middle + gap).sqrt()
    minor = torch.maximum(SPREAD * (middle - gap).clamp_min(0).sqrt(), major / MAX_ELONGATION)

    long_axis = turn.cos() * first + turn.sin() * second
    rotation = torch.stack([long_axis, torch.linalg.cross(normal, long_axis), normal], -1)
    return Splats(
        means=points,
        wxyz=roma.quat_xyzw_to_wxyz(roma.rotmat_to_unitquat(rotation)),
        scales=torch.stack([major, minor, torch.full_like(minor, THICKNESS)], -1).clamp_min(THICKNESS),
        opacities=torch.full_like(minor, OPACITY),
        sh=colors_to_sh(torch.as_tensor(color).expand_as(points)),
    )


def normals_of(splats: Splats) -> Tensor:
    """Each flat splat's outward normal [N, 3], which is its third axis."""
    return roma.unitquat_to_rotmat(roma.quat_wxyz_to_xyzw(splats.wxyz))[..., 2]


def _band(hub: Tensor, radius: Tensor, outer: Tensor, inner: Tensor, steps: tuple[int, int]) -> list[Tensor]:
    """Points and steps [around, across, 3] of a cylinder about an axle, from y = `outer` to `inner`."""
    around, across = steps
    angle = (torch.arange(around) * 2 * math.pi / around)[:, None].expand(steps)
    step = ((inner - outer) / across).expand(steps)
    y, zero = outer + step * (torch.arange(across) + 0.5), torch.zeros(steps)
    return [
        torch.stack([hub[0] + radius * angle.cos(), y, hub[2] + radius * angle.sin()], -1),
        torch.stack([angle.sin(), zero, -angle.cos()], -1) * radius * 2 * math.pi / around,
        torch.stack([zero, step, zero], -1),
    ]


def _disc(hub: Tensor, radius: Tensor, y: Tensor, facing: float) -> list[Tensor]:
    """Points and steps [N, 3] of a disc about an axle, whose normal is `facing` along y."""
    offsets = wheel_chart(DISC_STEPS) * torch.tensor([1, 0, 1])
    points = torch.stack([hub[0], y, hub[2]]) + radius * offsets[offsets.norm(dim=-1) < 0.94]
    steps = torch.tensor([[-facing, 0, 0], [0, 0, -1]]) * 2 * radius / DISC_STEPS
    return [points, *(step.expand_as(points) for step in steps)]


def _tread_tones() -> Tensor:
    """[around, across, 1]. Ribs are dustier than the tyre's wall."""
    tones = torch.full((*TREAD_STEPS, 1), 1.25)
    tones[:, GROOVES] = tones[::3, : GROOVES[0]] = tones[::3, GROOVES[-1] :] = GROOVE_TONE
    return tones


def _tyres(shape: Shape, color: Tensor) -> list[Splats]:
    """The tread and the inner face of both left wheels."""
    clouds = []
    for hub, (_, y, radius, width) in zip(shape.hubs, shape.wheels, strict=True):
        edge = SHOULDER * radius / 2
        points, around, _ = _band(hub, radius - INSET / 2, y - edge, y - width + edge, TREAD_STEPS)
        rounding = ramp(torch.linspace(-1, 1, TREAD_STEPS[1]).abs(), 0.55, 1)[:, None].square() * SHOULDER / 3
        points = points + rounding * (hub - points) * torch.tensor([1, 0, 1])
        tread = (points, around, torch.gradient(points, dim=1)[0], color * _tread_tones())
        clouds.append(flat_splats(*(part.flatten(0, 1) for part in tread)))
        clouds.append(flat_splats(*_disc(hub, radius - INSET, y - width + edge, facing=-1)))
    return clouds


def _wells(surface: Surface) -> list[Splats]:
    """The dark lining that closes the shell behind both left wheels."""
    clouds = []
    shell = grid.resample(surface.shape.shell, 48, 160).flatten(0, 1)
    for hub, (_, y, radius, width) in zip(surface.shape.hubs, surface.shape.wheels, strict=True):
        back, reach = y - width - ARCH_GAP, radius + ARCH_GAP + INSET
        nearby = shell[(shell[:, 0] - hub[0]).abs() < 1.3 * radius]
        nearby = nearby[nearby[:, 1] > nearby[:, 1].max() / 2]
        ahead = nearby[:, 0] > nearby[:, 0].median()
        floor = torch.maximum(nearby[ahead, 2].min(), nearby[~ahead, 2].min()) + 3 * ARCH_GAP
        rim = _band(hub, reach, y, y, LINER_STEPS)[0][:, 0]
        lip = nearby[torch.cdist(rim[:, ::2], nearby[:, ::2]).argmin(1), 1:2] - 1.5 * ARCH_GAP
        points, around, inwards = _band(hub, reach, lip.clamp_min(back + ARCH_GAP), back, LINER_STEPS)
        for parts in ([points, -around, inwards], _disc(hub, reach + ARCH_GAP, back, facing=1)):
            clouds.append(flat_splats(*(part[parts[0][..., 2] > floor] for part in parts)))
    return clouds


def _stalk(shape: Shape) -> Splats:
    points = onto_stalk(shape, shape.mirror_grid(*STALK_STEPS))
    centre, half_extents = shape.mirror
    shown = ((points - centre).abs() > half_extents).any(-1)
    return flat_splats(*(part[shown] for part in (points, *torch.gradient(points, dim=(1, 0)))))


def mirrored(splats: Splats) -> Splats:
    """The mirror image about y = 0 of splats whose colour doesn't depend on the direction."""
    return replace(splats, means=splats.means * grid.MIRROR, wxyz=splats.wxyz * MIRROR_WXYZ)


def texel_values(surface: Surface, atlas: Tensor) -> Tensor:
    """The values [N, C] of an atlas [2, C, H, W] at the texels that exist, in the order of their splats."""
    return atlas.flatten(2).index_select(2, surface.texels).mT.flatten(0, 1)


def to_splats(surface: Surface, texture: Tensor) -> Splats:
    """A splat for each texel of `texture` [2, 3, H, W], then what no photo paints: tyres, wells and stalks."""
    maps = (surface.points - INSET * surface.normals, surface.across, surface.down)
    left = flat_splats(*(values.flatten(0, 1).index_select(0, surface.texels) for values in maps))
    painted = Splats.concatenate([left, mirrored(left)])
    painted = replace(painted, sh=colors_to_sh(texel_values(surface, texture)))

    reach = wheel_reach().repeat(2, 1)
    sidewall = texture[WHEELS][..., (reach > 0.82) & (reach < 0.95)].movedim(1, 0).flatten(1)
    tyres = Splats.concatenate(_tyres(surface.shape, sidewall.median(1).values))
    dark = Splats.concatenate([*_wells(surface), _stalk(surface.shape)])
    return Splats.concatenate([painted, tyres, mirrored(tyres), dark, mirrored(dark)])


def splat_parts(surface: Surface, parts: Tensor, count: int) -> Tensor:
    """The part of each of the `count` splats from `to_splats`, given the part of each texel [H, W]."""
    painted = parts.flatten()[surface.texels].repeat(2)
    tyres = torch.full((2 * sum(map(len, _tyres(surface.shape, torch.zeros(3)))),), Part.WHEEL)
    labels = torch.cat([painted, tyres])
    return F.pad(labels, (0, count - len(labels)), value=Part.TRIM).byte()
