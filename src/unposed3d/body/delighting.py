"""A car's materials, from its splats as photographed: their colours, their parts and its shape."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.body import grid
from unposed3d.body.chassis import wheels_of
from unposed3d.body.lamps import find_lamps
from unposed3d.body.materials import FINISHES, Material, Materials
from unposed3d.body.paintwork import find_paintwork, metal_of
from unposed3d.body.parts import Part
from unposed3d.body.shape import Shape
from unposed3d.body.skin import Skin, areas_of, smoothed, weighted_median
from unposed3d.body.splatting import normals_of
from unposed3d.body.windows import find_windows
from unposed3d.geometry import Splats
from unposed3d.geometry.color import to_linear
from unposed3d.geometry.images import ramp

EDGE = 0.005  # metres over which one material gives way to another
SEAL = 0.018  # metres of black border inside a window's outline
FRAME, SURROUND = 0.013, 0.05  # metres outside it, of any chrome and of plain paint
CLEAREST = 0.5  # the share of the light that a pane lets through
BLACK, RUBBER, CHROME = 0.004, 0.02, 0.55  # base colours
SHINY = (0.35, 0.55)  # values in the photos, from black trim to chrome
RECESS = (0.05, 0.25)  # values in the photos, from a hole to trim in the open
RIM_EDGES = (0.62, 0.84)  # in wheel radii, between which a rim ends
# Texels down and along the car, over which the shell's normals wave: anywhere; the flanks; the top and ends.
RIPPLES = ((3.0, 8.0), (2.5, 30.0), (8.0, 16.0))


def derive_materials(splats: Splats, shape: Shape, parts: Tensor) -> Materials:
    colors, own_normals, skin = splats.colors.clamp(0, 1), normals_of(splats), Skin.of(shape, splats, parts)
    value, image = colors.amax(1), skin.image(torch.cat([colors, (parts == Part.GLASS)[:, None]], 1)).mean(1)
    windows = find_windows(skin, image[:3], image[3])
    depth, pillar, framed = skin.at_splats(torch.stack([windows.depth, windows.pillar, windows.chrome])).T
    glass = ramp(depth, -EDGE, EDGE) * skin.holds * (parts != Part.LAMP)
    is_wheel, is_lens = parts == Part.WHEEL, parts == Part.LAMP
    is_plate = (parts == Part.PLATE) & (own_normals[:, 0].abs() > 0.5)
    is_panel = (parts == Part.PAINT) | (parts == Part.GLASS) | ((parts == Part.PLATE) & ~is_plate)
    barred = is_wheel | is_lens | is_plate | (glass == 1) | ~(skin.holds | _on_mirrors(splats, shape))
    paint = find_paintwork(skin, colors, is_panel, barred)
    frame = ramp(depth + FRAME, -EDGE, EDGE) * framed * skin.holds
    # What is left of a window or its frame outside the clean outline is painted over.
    surround = ramp(depth, -SURROUND, 0.01 - SURROUND) * skin.holds * (parts == Part.PAINT) * (1 - paint.other)
    main = paint.main.maximum(surround)

    # Each material covers those before it.
    tyre = _tyres(splats, shape, value) * is_wheel
    is_red = colors[:, 0] - colors[:, 1:].amax(1) > 0.15
    is_tail_lamp = is_red & (splats.means[:, 0] < 0.7 * splats.means[:, 0].min()) & (paint.main + paint.other < 0.5)
    photographed = to_linear(colors) / (0.8 + 0.4 * own_normals[:, 2:].clamp_min(0))
    layers = [
        (Material.TRIM, torch.ones_like(value), 0.7 * photographed),
        (Material.CHROME, ramp(colors.amin(1), *SHINY), 1.15 * photographed),
        (Material.GLASS, parts == Part.GLASS, torch.tensor(BLACK)),
        (Material.PLATE, is_plate, photographed),
        (Material.LENS, is_lens | is_tail_lamp, 0.9 * photographed * photographed.amax(1, keepdim=True) ** 0.25),
        (Material.RIM, is_wheel, 1.6 * photographed / (1 + photographed)),
        (Material.TYRE, tyre, RUBBER * _against_median(value, tyre * areas_of(splats))[:, None]),
        (Material.PAINT, paint.other / (1 - main).clamp_min(1e-6), paint.other_colors),
        (Material.PAINT, main, paint.color),
        (Material.CHROME, frame, torch.tensor(CHROME)),
        (Material.GLASS, glass, torch.tensor(BLACK)),
    ]
    shares, base_color = torch.zeros(len(Material), len(splats)), torch.zeros_like(colors)
    for material, cover, color in layers:
        shares *= 1 - cover.float()
        shares[material] += cover
        base_color.lerp_(color.clamp_max(0.9), cover.float()[:, None])
    roughness, metal, coat = torch.tensor([FINISHES[material] for material in Material]).T @ shares

    painted = shares[Material.PAINT]
    recesses = (shares[Material.TRIM] + shares[Material.RIM]) * (1 - ramp(value, *RECESS))
    # The splats' own normals may show more than the shell's do; that is kept, but not on glass.
    shell, smooth, pane = skin.at_splats(
        torch.cat([skin.normals, _calm(skin), windows.normals], -1).movedim(-1, 0)
    ).split(3, 1)
    normals = own_normals + skin.holds[:, None] * (smooth - shell) * skin.to_left
    normals[:, 2] += paint.tilt * painted * (1 - surround)
    normals = torch.lerp(normals, pane * skin.to_left, glass[:, None])
    return Materials(
        kinds=shares.T.contiguous().argmax(1).byte(),
        lamps=find_lamps(skin, shares[Material.LENS] > 0.5),
        base_color=base_color,
        normals=F.normalize(normals, dim=1),
        roughness=roughness,
        metal=metal
        + painted * metal_of(torch.where(main[:, None] >= paint.other[:, None], paint.color, paint.other_colors)),
        coat=coat,
        occlusion=(1 - 0.85 * recesses - 0.3 * shares[Material.TYRE]) * (1 - paint.grooves * painted * (1 - surround)),
        transmission=CLEAREST * glass * ramp(torch.minimum(depth - SEAL, -pillar), -EDGE, EDGE),
        paint=main * (1 - frame) * (1 - glass),
        paint_color=paint.color,
    )


def _calm(skin: Skin) -> Tensor:
    """The shell's normals [H, W, 3] without the ripples of its fit, which gloss would show as dents."""
    padding = int(2.5 * RIPPLES[1][1])
    padded = grid.mirror_pad(skin.normals, padding).movedim(-1, 0)
    calm, calmer, broad = (
        smoothed(padded, sigma)[:, padding:-padding, padding:-padding].movedim(0, -1) for sigma in RIPPLES
    )
    flank = smoothed(ramp(calm[..., 1], 0.6, 0.85) * ramp(calmer[..., 0].abs(), 0.35, 0.12), 3.0)
    return F.normalize(
        calm.lerp(broad, ramp(broad[..., ::2].abs().amax(-1, keepdim=True), 0.55, 0.85)).lerp(calmer, flank[..., None]),
        dim=-1,
    )


def _on_mirrors(splats: Splats, shape: Shape) -> Tensor:
    centre, half_extents = shape.mirror
    left_side = torch.cat([splats.means[:, :1], splats.means[:, 1:2].abs(), splats.means[:, 2:]], 1)
    return ((left_side - centre).abs() < half_extents).all(1)


def _tyres(splats: Splats, shape: Shape, value: Tensor) -> Tensor:
    """The share [N] of each wheel's splat that is rubber: all beyond the rim's last bright ring, and the inner face."""
    rubber, edges = torch.ones(len(splats)), torch.linspace(*RIM_EDGES, 12)
    for wheel in wheels_of(shape):
        x, y, z = (splats.means - torch.tensor(wheel.centre)).T
        face = (wheel.holds(splats.means) & (y * wheel.centre[1] > 0)).nonzero()[:, 0]
        reach = torch.hypot(x[face], z[face]) / wheel.radius
        beyond, areas = reach - edges[:, None], areas_of(splats[face])
        inner, outer = (((beyond - offset).abs() < 0.04) * areas for offset in (-0.04, 0.04))
        drop = (inner / (inner.sum(1, True) + 1e-12) - outer / (outer.sum(1, True) + 1e-12)) @ value[face]
        rubber[face] = ramp(reach - edges[drop.argmax()], 0.01, 0.04)
    return rubber


def _against_median(value: Tensor, weights: Tensor) -> Tensor:
    """Each value [N] over the usual one, which keeps a tyre's lettering and tread but not its light."""
    return ((value + 0.05) / (weighted_median(value[::7], weights[::7]) + 0.05)).clamp(0.3, 1.6) ** 1.5
