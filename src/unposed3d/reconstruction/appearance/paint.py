"""Paints a surface from its photos. Training and `reconstruct` share the path from photos to splats."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import torch.nn.functional as F
from torch import Tensor

from unposed3d.body import Shape, Surface
from unposed3d.body.parts import Part
from unposed3d.body.surface import WHEEL_TEXELS
from unposed3d.body.wheels import rim_light, share_wheels
from unposed3d.geometry import Cameras, Splats
from unposed3d.geometry.views import View
from unposed3d.model.blender import Draft, Painting
from unposed3d.model.crops import crop_camera
from unposed3d.model.lifting import lift_features
from unposed3d.model.painter import describe_surface
from unposed3d.model.weights import Model
from unposed3d.reconstruction.appearance.detail import MOST_SPLITS, PaintedAtlas, detailed_splats
from unposed3d.reconstruction.appearance.evidence import Evidence, fuse, stack, unproject
from unposed3d.reconstruction.appearance.exposure import exposure_gains
from unposed3d.reconstruction.appearance.lettering import without_mirrored_lettering
from unposed3d.reconstruction.appearance.plates import redraw_plates
from unposed3d.reconstruction.appearance.prior import choose_prior
from unposed3d.reconstruction.appearance.sharpening import sharpen
from unposed3d.reconstruction.appearance.wheels import paint_wheels
from unposed3d.reconstruction.shape.camera_corrections import metres_per_pixel
from unposed3d.runtime.precision import autocast

BRIGHT_HIGHLIGHTS, DIMMEST = 0.8, 0.4


def paint_splats(
    model: Model, shape: Shape, views: Sequence[View], features: Tensor, keep_plates: bool, refine: bool
) -> tuple[Splats, Tensor]:
    """The car's splats, and the part of each."""
    work = paint(model, Surface.of(shape), views, features)
    painted = detailed_splats(replace(work, painting=_without_writing(work, keep_plates)))
    return sharpen(painted.splats, work.views, painted.copied) if refine else painted.splats, painted.parts


def draft_atlas(model: Model, surface: Surface, seen: Evidence, views: Sequence[View], features: Tensor) -> Draft:
    config = model.config
    crops = Cameras.stack([crop_camera(view, config.crop_width, config.crop_height) for view in views])
    lifted, patches = lift_features(surface, features, crops), features[:, 1:, : config.encoder_width].flatten(0, 1)
    with autocast():
        return model.painter(*share_wheels(seen.colors, seen.quality)[:2], describe_surface(surface), lifted, patches)


def paint(model: Model, surface: Surface, views: Sequence[View], features: Tensor) -> PaintedAtlas:
    """`features` [V, tokens, C] are the encoder's, of each view's crop."""
    small = [view.shrunk() for view in views]
    each = stack([unproject(surface, view) for view in small])
    if len(views) > 1:
        gains = exposure_gains(each)[..., None, None]
        each.colors.mul_(gains[:, None]).clamp_(0, 1)
        views = [replace(view, image=(view.image * gain).clamp(0, 1)) for view, gain in zip(views, gains, strict=True)]
    seen, light = fuse(each), _light(small)
    pixel = min(metres_per_pixel(view.camera) for view in small)

    draft = draft_atlas(model, surface, seen, small, features)
    wheels = paint_wheels(surface.shape, views, rim_light(seen.colors, seen.quality, light), MOST_SPLITS * WHEEL_TEXELS)
    plain_wheels = F.avg_pool2d(wheels, MOST_SPLITS)
    prior = choose_prior(model.archetypes, surface, draft, seen.quality, plain_wheels, pixel, light)
    with autocast():
        painting = model.painter.blender(seen.colors, seen.quality, draft, prior, math.log(100 * pixel))
    return PaintedAtlas(surface, painting, draft, prior, seen, views, each.quality.max(0).indices, wheels, pixel, light)


def _light(views: Sequence[View]) -> float:
    """In good light even a black car has highlights."""
    highlights = max(float(view.image.amax(0)[view.mask > 0.5].quantile(0.99)) for view in views)
    return min(1.0, max(DIMMEST, highlights / BRIGHT_HIGHLIGHTS))


def _without_writing(work: PaintedAtlas, keep_plates: bool) -> Painting:
    """With plain plates, and with no lettering mirrored onto the other flank."""
    surface, painting, odds = work.surface, work.painting, work.painting.seen_parts.softmax(0)
    texture, unlettered = without_mirrored_lettering(surface, painting.texture, odds, work.seen.quality)
    texture, parts, wiped = redraw_plates(
        surface, texture, painting.parts, odds[Part.PLATE], work.seen, work.light, keep_plates
    )
    copied = painting.copied * ~wiped * (unlettered < 0.1)
    copied[:, 1] *= parts[Part.PLATE] < 0.1
    return replace(painting, texture=texture.clamp(0, 1), parts=parts, copied=copied)
