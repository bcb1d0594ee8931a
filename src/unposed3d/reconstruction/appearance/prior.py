"""What a car looks like where its photos don't tell: the closest archetype, in the car's own tones."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.body import Surface
from unposed3d.body.parts import Part
from unposed3d.body.surface import ATLAS_HEIGHT, SHELL, SHELL_WIDTH, WHEEL_TEXELS, WHEELS
from unposed3d.body.warping import GUIDE_SIZE
from unposed3d.geometry.images import blur, luma, ramp, resize
from unposed3d.model.archetypes import Archetypes
from unposed3d.model.blender import AppearancePrior, Draft

TONE_SIGMA = 4.0  # in cells of a guide
UNSEEN_TRUST = 0.005  # in the painter's tones, where a photo's count for 1
TONED_PARTS, SEAMED_PARTS = [Part.PAINT, Part.GLASS], [Part.LAMP, Part.GLASS]
# The blend that the blender starts from. It learns how far to depart from each.
UNSEEN_QUALITY = (0.04, 0.25)  # from where an archetype takes over, to where the photos do
SHARES = (0.002, 0.85)  # of the archetype, in seen and unseen places
CLEAR_PIXEL = 0.016  # metres; in coarser photos, an archetype supplies the edges
DETAIL_SIGMA, SHARPENING_SIGMA, SEAM_DEPTH = 0.9, 1.5, 0.5


def _toned(colors: Tensor, own_parts: Tensor, texture: Tensor, parts: Tensor, trust: Tensor) -> Tensor:
    """`colors` with the broad tones that `texture` has on the same parts, where `trust` [1, H, W] is high."""
    for part in TONED_PARTS:
        agreed = (parts[part] * own_parts[part]).square() * trust
        sums = blur(resize(torch.cat([(texture - colors) * agreed, agreed]), *GUIDE_SIZE), TONE_SIGMA)
        sums = sums + 0.05 * sums.mean((1, 2), keepdim=True)
        colors = colors + own_parts[part] * resize(sums[:3] / (sums[3:] + 1e-8), SHELL_WIDTH, ATLAS_HEIGHT)
    return colors


def _seams(parts: Tensor) -> Tensor:
    """Thin lines [H, W] around the given parts [C, H, W]."""
    smooth = blur(parts, 1.0)
    slope = torch.hypot(*torch.gradient(smooth, dim=(1, 2)))
    return ((-((smooth - 0.55) / (0.9 * slope + 1e-3)).square()).exp() * ramp(slope, 0.04, 0.1)).sum(0).clamp_max(1)


@torch.no_grad()
def choose_prior(
    archetypes: Archetypes, surface: Surface, draft: Draft, quality: Tensor, wheels: Tensor, pixel: float, light: float
) -> AppearancePrior:
    """`wheels` is their part of the atlases, `pixel` the sharpest photo's in metres, and `light` dims bare parts."""
    clarity = min(1.0, CLEAR_PIXEL / pixel)
    seen = ramp(clarity**0.5 * blur(quality.amax(0)[SHELL], 3.0), *UNSEEN_QUALITY)
    texture, parts = draft.texture, draft.part_logits[SHELL].softmax(0)
    layers, own_parts = archetypes.closest(surface.shape, parts, seen)
    base, cover = layers.split([3, 1])
    colors = (base * (1 - (1 - light) * (1 - own_parts[Part.PAINT])) + cover * draft.paint.view(3, 1, 1)).clamp_min(0)
    trust = quality[SHELL].square() + UNSEEN_TRUST
    colors = _toned(colors, own_parts, (texture[SHELL] * trust).sum(0) / trust.sum(0), parts, trust.amax(0))

    wanted = SHARES[1] + (SHARES[0] - SHARES[1]) * seen
    # Flanks look much alike from car to car, but a borrowed grille would fight with the photo's.
    agreed = (parts * own_parts).sum(0) * ramp(surface.normals[..., 0].abs()[SHELL], 0.6, 0.3)
    accents = [
        (colors - blur(colors, DETAIL_SIGMA / clarity)) * agreed * min(1.0, 2 - 2 * clarity) * (1 - wanted),
        (luma(colors) - blur(luma(colors), SHARPENING_SIGMA)).expand_as(colors) * wanted,
        -SEAM_DEPTH * colors * _seams(own_parts[SEAMED_PARTS]) * wanted,
    ]
    texture[SHELL], texture[WHEELS] = colors, wheels
    return AppearancePrior(
        texture, *(F.pad(layer, (0, WHEEL_TEXELS)) for layer in (own_parts, wanted, torch.stack(accents)))
    )
