"""Model-labelled parts for the fitted cars.

Rules mark the texels that are beyond doubt, such as a dark patch on a white door. A small classifier on
DINOv2 features learns from those and labels the rest.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unposed3d.body import Shape, Surface
from unposed3d.body.parts import Part
from unposed3d.body.surface import ATLAS_HEIGHT, FLOOR, SHELL, SHELL_WIDTH, WHEELS, WING_MIRROR
from unposed3d.geometry.images import blur, luma, pixel_centres, resize, sample
from unposed3d.model.encoder import PATCH, encode_images
from unposed3d.training.cache import Record

UNKNOWN = -1
TOKENS = (15, 47)  # rows and columns of patches over the shell
SEEDS_PER_PART = 250
CLASSIFIER_STEPS = 1200


@dataclass(frozen=True)
class FittedCar:
    surface: Surface
    colors: Tensor  # [3, H, W], the left side of the shell
    quality: Tensor  # [H, W]

    @staticmethod
    def of(fit: Record) -> FittedCar:
        colors, quality = (fit[name][0][SHELL].float() for name in ("colors", "quality"))
        return FittedCar(Surface.of(Shape(fit["shape"])), colors, quality[0])

    @property
    def geometry(self) -> Tensor:
        """[6, H, W]: x as a share of the length, y, height over the windows' sill, and the normal."""
        shape = self.surface.shape
        x, y, z = self.surface.points[:, :SHELL_WIDTH].unbind(-1)
        places = torch.stack([x / shape.size[0], y, z - shape.mirror[0, 2] + 0.08])
        return torch.cat([places, self.surface.normals[:, :SHELL_WIDTH].movedim(-1, 0)])

    @property
    def doors(self) -> Tensor:
        x, y, over_sill = self.geometry[:3]
        return (x.abs() < 0.15) & (y > 0.5) & (over_sill < -0.1) & (over_sill > -0.45)

    @property
    def paint(self) -> Tensor:
        return self.colors[:, self.doors].median(1).values


def seed_labels(car: FittedCar) -> Tensor:
    """A part for the texels that rules can tell, and UNKNOWN elsewhere [H, W]."""
    shape, colors, paint = car.surface.shape, car.colors, car.paint
    x, y, over_sill, nx, ny, nz = car.geometry
    length, _, height = shape.size
    under_roof = height - car.surface.points[:, :SHELL_WIDTH, 2]
    behind_mirror = shape.mirror[0, 0] - x * length
    bright, paint_bright = luma(colors)[0], float(luma(paint.view(3, 1, 1)))
    chroma, paint_chroma = colors - colors.mean(0), paint - paint.mean()
    along = torch.einsum("chw,c->hw", chroma, paint_chroma) / paint_chroma.square().sum().clamp_min(1e-6)
    vivid, white, dark = float(paint_chroma.norm()) > 0.11, paint_bright > 0.72, paint_bright < 0.25
    if vivid:
        like, unlike = along > 0.4, along < 0.12
    elif white:
        like, unlike = bright > 0.9 * paint_bright, bright < 0.68 * paint_bright
    else:
        like, unlike = (bright - paint_bright).abs() < 0.05, torch.zeros_like(car.doors)
    cabin, low = (over_sill > 0.08) & (under_roof > 0.13) & (behind_mirror > -0.5), over_sill < -0.1
    corner = (y > 0.48) & (over_sill > -0.42)
    red = (colors[0] - colors[1:].amax(0) > 0.2) & (x < -0.3)
    tail, head = (x < -0.33) & (over_sill > -0.4), (x > 0.34) & corner & low & (nz < 0.8)

    rules = [
        (Part.PAINT, like & (x.abs() < 0.33) & low & (over_sill > -0.55)),
        (Part.PAINT, like & ~tail & ~head & (vivid or white)),
        (Part.PAINT, like & tail & ((vivid and paint_chroma.argmax() > 0) or white)),
        (Part.PAINT, like & (x < -0.33) & (over_sill > -0.55) & (over_sill < 0.05) & (dark | (y < 0.25))),
        (Part.PAINT, (nz > 0.93) & (x < -0.15) & (under_roof > 0.27)),
        (Part.PAINT, (nz > 0.9) & (behind_mirror < -0.75) & (x < 0.42)),
        (Part.PAINT, (nz > 0.8) & (under_roof < 0.08)),
        (Part.GLASS, cabin & unlike & (bright > 0.13) & (nz < 0.9) & (car.quality > 0.3)),
        (Part.GLASS, cabin & (over_sill > 0.13) & (y < 0.42) & (nx > 0.3)),
        (Part.GLASS, cabin & (over_sill > 0.2) & (under_roof > 0.16) & (y < 0.35) & (nx < -0.25) & (nz > 0.4)),
        (Part.GLASS, cabin & (behind_mirror > 0.35) & (behind_mirror < 0.65) & (under_roof > 0.2) & (ny > 0.7)),
        (Part.TRIM, low & (bright < 0.16) & ((vivid and paint_bright > 0.17) or paint_bright > 0.35) & ~like),
        (Part.TRIM, (x > 0.4) & (y < 0.35) & (nz < 0.6) & (unlike | (dark & (bright > 0.5)))),
        (Part.LAMP, head & (bright > 0.55) & (unlike if vivid else dark) & (nz < 0.65)),
        (Part.LAMP, head & white & (bright > 0.3) & (bright < 0.82 * paint_bright) & (over_sill > -0.35)),
        (Part.LAMP, red & (not (vivid and paint_chroma.argmax() == 0))),
    ]
    labels = torch.full(x.shape, UNKNOWN)
    for part, where in rules:
        labels[where & (car.quality > 0.05)] = part
    return labels


def texel_features(car: FittedCar, encoder: str) -> tuple[Tensor, Tensor]:
    """DINOv2 features [C, rows, columns] of the shell, and colour and geometry [C', H, W] at each texel."""
    image = resize(car.colors, TOKENS[1] * PATCH, TOKENS[0] * PATCH)
    tokens = encode_images(encoder, image[None])[0, 1:].T.unflatten(1, TOKENS)
    paint = car.paint.view(3, 1, 1).expand_as(car.colors)
    difference = car.colors - paint
    colors = [car.colors, paint, 2 * difference, 2 * difference.abs(), 3 * (car.colors - blur(car.colors, 3))]
    return tokens, torch.cat([*(3 * layer for layer in colors), 2 * car.geometry])


def _at_texels(tokens: Tensor, pixels: Tensor) -> Tensor:
    return sample(tokens, pixels * torch.tensor([TOKENS[1] / SHELL_WIDTH, TOKENS[0] / ATLAS_HEIGHT]))


class PartLabeller:
    def __init__(self, fits: Sequence[Record], encoder: str) -> None:
        self.encoder = encoder
        examples = [self._examples(FittedCar.of(fit)) for fit in fits]
        tokens, texels, labels = (torch.cat(column) for column in zip(*examples, strict=True))
        self.from_tokens, self.from_texels = nn.Linear(tokens.shape[1], 48), nn.Linear(texels.shape[1], 48)
        self.classify = nn.Sequential(nn.ReLU(), nn.Linear(48, 48), nn.ReLU(), nn.Linear(48, len(Part)))
        layers = nn.ModuleList([self.from_tokens, self.from_texels, self.classify])
        optimizer = torch.optim.AdamW(layers.parameters(), weight_decay=0.1)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=CLASSIFIER_STEPS)
        for batch in torch.randint(len(labels), (CLASSIFIER_STEPS, 512)):
            hidden = self.from_tokens(F.dropout(tokens[batch], 0.3)) + self.from_texels(texels[batch])
            optimizer.zero_grad()
            F.cross_entropy(self.classify(hidden), labels[batch], label_smoothing=0.02).backward()
            optimizer.step()
            schedule.step()

    def _examples(self, car: FittedCar) -> tuple[Tensor, Tensor, Tensor]:
        labels, chosen = seed_labels(car), []
        for part in Part:
            spots = (labels == part).nonzero()
            chosen.append(spots[torch.randperm(len(spots))[: SEEDS_PER_PART * (4 if part == Part.PAINT else 1)]])
        spots = torch.cat(chosen)
        rows, columns = spots.T
        tokens, texels = texel_features(car, self.encoder)
        return _at_texels(tokens, spots.flip(1) + 0.5).T, texels[:, rows, columns].T, labels[rows, columns]

    @torch.no_grad()
    def __call__(self, fit: Record) -> Tensor:
        """Each part's probability over the atlas [parts, H, W], the same for both sides."""
        car = FittedCar.of(fit)
        tokens, texels = texel_features(car, self.encoder)
        coarse = self.from_tokens(tokens.movedim(0, -1)).movedim(-1, 0)
        hidden = _at_texels(coarse, pixel_centres(SHELL_WIDTH, ATLAS_HEIGHT)).movedim(0, -1)
        logits = self.classify(hidden + self.from_texels(texels.movedim(0, -1))).movedim(-1, 0)
        parts = torch.zeros(len(Part), *car.surface.exists.shape)
        parts[SHELL] = blur(2 * logits, 0.8).softmax(0)

        one_hot = torch.eye(len(Part))[..., None]
        facing_up = car.geometry[5]
        parts[SHELL][:, (car.quality < 0.1) & (facing_up > 0.95)] = one_hot[Part.PAINT]
        parts[SHELL][:, (facing_up < -0.85) | ~car.surface.exists[SHELL]] = one_hot[Part.TRIM]
        for chart, part in ((FLOOR, Part.TRIM), (WHEELS, Part.WHEEL), (WING_MIRROR, Part.TRIM)):
            parts[chart] = one_hot[part, ..., None]
        return parts
