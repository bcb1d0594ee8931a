"""The light on a car's paint: the shade that darkens it, and the gloss that lies over it.

Paint shows its shade in its strongest channel, and its gloss in its weakest. So black paint hides its shade and white
paint its gloss. What is hidden is made up from the body's form and from the relief that the old paint does show.
"""

from __future__ import annotations

import torch
from scipy import ndimage
from torch import Tensor

from unposed3d.asset.contact import GAMMA
from unposed3d.body.splatting import normals_of
from unposed3d.editing.skin import Skin
from unposed3d.geometry import Splats
from unposed3d.geometry.images import blur, ramp

HIDES_SHADE = (0.35, 0.15)  # values of the old paint's strongest channel
HIDES_GLOSS = (0.3, 0.65)  # values of its weakest
LIGHTENING = (0.1, 0.6)  # rises of the strongest channel, over which old reflections would come to look like dirt
RELIEF, GAP_SHADE, UNDERSIDE_SHADE, SILL_SHADE = 0.11, 0.45, 0.35, 0.2  # shares of the paint's brightness
SKY_GLOSS, SHOULDER_GLOSS, HORIZON_GLOSS = 0.15, 0.14, 0.08  # greys, as they show on black paint
CREASE, PANEL = 1.2, 6.0  # texels: the finest and the broadest form that is kept


def refinished(splats: Splats, skin: Skin, mask: Tensor, old: Tensor, new: Tensor) -> Tensor:
    """The colours [N, 3] of the splats, of which `mask` [N] are in the `old` paint, if all were in the `new`."""
    weakest, strongest = splats.colors.clamp(0, 1).aminmax(dim=1)
    rise, tone = normals_of(splats)[:, 2], ((strongest + 0.05) / (old.max() + 0.05)).log()
    weight = mask[skin.shown] + 1e-3
    creases, panels = (
        skin.to_splats(blur(tone[skin.shown] * weight, sigma) / blur(weight, sigma), tone) for sigma in (CREASE, PANEL)
    )

    seen_shade, hidden = (strongest / old.max().clamp_min(0.05)).clamp_max(1), ramp(old.max(), *HIDES_SHADE)
    recesses = torch.maximum(ramp(seen_shade, 0.15, 0.75), hidden)
    made_shade = _form(splats, rise) * (1 + RELIEF * (1.5 * creases).tanh()) * (1 - GAP_SHADE * _gaps(skin, tone))
    made_share = torch.maximum(hidden, ramp(new.max() - old.max(), *LIGHTENING))
    shade = torch.lerp(seen_shade, made_shade * recesses, made_share)

    seen_gloss = (weakest**GAMMA - old.min() ** GAMMA).clamp_min(0)
    made_gloss = (_studio_gloss(rise, creases - panels) * seen_shade) ** GAMMA
    gloss = torch.lerp(seen_gloss, made_gloss, ramp(old.min(), *HIDES_GLOSS))
    return torch.lerp((new * shade[:, None]) ** GAMMA, torch.ones(3), gloss[:, None]) ** (1 / GAMMA)


def _form(splats: Splats, rise: Tensor) -> Tensor:
    """The shade [N] of an even sky, on what faces down and what is near the ground."""
    height = splats.means[:, 2] / splats.means[:, 2].max()
    return 1 - UNDERSIDE_SHADE * (-rise).clamp_min(0) - SILL_SHADE * ramp(height, 0.45, 0.1)


def _gaps(skin: Skin, tone: Tensor) -> Tensor:
    """Where the doors' edges are [N]: thin, dark lines that run down the sides. Reflections run along them."""
    grooves = ndimage.black_tophat(ndimage.gaussian_filter1d(tone[skin.shown], 2.0, axis=1), (1, 1, 5))
    on_sides = ramp(torch.from_numpy(grooves), 0.04, 0.3) * ramp(skin.normals[..., 1], 0.6, 0.8)
    return skin.to_splats(on_sides, torch.zeros_like(tone))


def _studio_gloss(rise: Tensor, relief: Tensor) -> Tensor:
    """The grey [N] that panels mirror under a soft sky. What was lighter than its surroundings tilts up."""
    tilt = rise + 4 * relief.clamp(-0.1, 0.1)
    shoulder = (-((tilt - 0.6) / 0.25).square()).exp()
    return HORIZON_GLOSS * ramp(tilt, -0.05, 0.1) + SKY_GLOSS * ramp(tilt, 0.1, 0.9) + SHOULDER_GLOSS * shoulder
