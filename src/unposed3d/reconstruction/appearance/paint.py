"""Paints a surface from its shots."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch.nn.functional as F
from torch import Tensor

from unposed3d.body import Shape, Surface, to_splats
from unposed3d.body.parts import Part
from unposed3d.body.splatting import splat_parts, texel_values
from unposed3d.body.surface import SHELL, WHEELS
from unposed3d.body.wheels import rim_light, share_wheels
from unposed3d.geometry import Cameras, Splats
from unposed3d.geometry.images import blur, ramp
from unposed3d.geometry.views import View
from unposed3d.model.crops import crop_camera
from unposed3d.model.lifting import lift_features
from unposed3d.model.painter import describe_surface
from unposed3d.model.weights import Model
from unposed3d.reconstruction.appearance.evidence import fuse, stack, unproject
from unposed3d.reconstruction.appearance.exposure import exposure_gains
from unposed3d.reconstruction.appearance.lettering import without_mirrored_lettering
from unposed3d.reconstruction.appearance.plates import redraw_plates
from unposed3d.reconstruction.appearance.sharpening import sharpen
from unposed3d.reconstruction.appearance.wheels import paint_wheels
from unposed3d.reconstruction.encoding import Encoded
from unposed3d.reconstruction.shape.camera_corrections import metres_per_pixel
from unposed3d.runtime.precision import autocast

UNSEEN_QUALITY = (0.04, 0.25)  # from where an archetype takes over, to where the photos do
ARCHETYPE_SHARE = 0.85
CLEAR_PIXEL = 0.016  # metres; in coarser photos, an archetype supplies the edges
DETAIL_SIGMA = 0.9  # texels, for such a pixel
BRIGHT_HIGHLIGHTS, DIMMEST = 0.8, 0.4


@dataclass(frozen=True)
class Paintwork:
    texture: Tensor  # [2, 3, H, W]
    parts: Tensor  # [H, W]
    copied: Tensor  # [2, 1, H, W]: how well photos saw each texel, or 0 where it must not show them
    views: list[View]  # at their common exposure


def paint_splats(
    model: Model, shape: Shape, views: Sequence[View], encoded: Encoded, keep_plates: bool, refine: bool
) -> tuple[Splats, Tensor]:
    """The car's splats, and the part of each."""
    surface = Surface.of(shape)
    paintwork = paint(model, surface, views, encoded.features, keep_plates)
    splats = to_splats(surface, paintwork.texture)
    if refine:
        freedom = texel_values(surface, ramp(paintwork.copied, 0.3, 0.7))[:, 0]
        splats = sharpen(splats, paintwork.views, F.pad(freedom, (0, len(splats) - len(freedom))))
    return splats, splat_parts(surface, paintwork.parts, len(splats))


def paint(model: Model, surface: Surface, views: Sequence[View], features: Tensor, keep_plates: bool) -> Paintwork:
    each = stack([unproject(surface, view) for view in views])
    if len(views) > 1:
        gains = exposure_gains(each)[..., None, None]
        each.colors.mul_(gains[:, None]).clamp_(0, 1)
        views = [replace(view, image=(view.image * gain).clamp(0, 1)) for view, gain in zip(views, gains, strict=True)]
    seen = fuse(each)
    light, clarity = _light(views), min(1.0, CLEAR_PIXEL / min(metres_per_pixel(view.camera) for view in views))
    colors, quality, _ = share_wheels(seen.colors, seen.quality)
    crops = Cameras.stack([crop_camera(view, model.config.crop_width, model.config.crop_height) for view in views])
    inputs = (colors, quality, describe_surface(surface), lift_features(surface, features, crops))
    with autocast():
        painting = model.painter(*(tensor[None] for tensor in inputs))

    odds = F.interpolate(painting.part_logits, scale_factor=2.0, mode="bilinear")[0].softmax(0)
    texture = without_mirrored_lettering(surface, painting.texture[0], odds, seen.quality)
    texture, parts = _dress_unseen(model, surface, texture, odds, painting.paint[0], seen.quality, clarity, light)
    texture, parts, wiped = redraw_plates(surface, texture, parts, odds[Part.PLATE], seen, light, keep_plates)
    texture[WHEELS] = paint_wheels(surface.shape, views, rim_light(seen.colors, seen.quality, light))
    copied = clarity * seen.quality * ~wiped
    copied[WHEELS] = 0
    return Paintwork(texture.clamp(0, 1), parts.max(0).indices, copied, list(views))


def _light(views: Sequence[View]) -> float:
    """How dim the photos are, from 1 down. In good light even a black car has highlights."""
    highlights = max(float(view.image.amax(0)[view.mask > 0.5].quantile(0.99)) for view in views)
    return min(1.0, max(DIMMEST, highlights / BRIGHT_HIGHLIGHTS))


def _dress_unseen(
    model: Model,
    surface: Surface,
    texture: Tensor,
    parts: Tensor,
    paint: Tensor,
    quality: Tensor,
    clarity: float,
    light: float,
) -> tuple[Tensor, Tensor]:
    """Put an archetype wherever neither side was seen, and borrow from it the detail that the photos lack."""
    seen = ramp(clarity**0.5 * blur(quality.amax(0)[SHELL], 3.0), *UNSEEN_QUALITY)
    colors, own_parts = model.archetypes.dress(surface.shape, texture.mean(0)[SHELL], parts[SHELL], paint, seen, light)
    texture, parts = texture.clone(), parts.clone()
    # Flanks look much alike from car to car, but a borrowed grille would fight with the photo's.
    agreed = (parts[SHELL] * own_parts).sum(0) * ramp(surface.normals[..., 0].abs()[SHELL], 0.6, 0.3)
    texture[SHELL].add_((colors - blur(colors, DETAIL_SIGMA / clarity)) * agreed * min(1.0, 2 - 2 * clarity))
    texture[SHELL].lerp_(colors, ARCHETYPE_SHARE * (1 - seen))
    parts[SHELL].lerp_(own_parts, 1 - seen)
    return texture, parts
