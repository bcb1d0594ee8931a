"""Stage 2 for the painter: it is shown one photo's pixels on the surface, and scored on pixels that it wasn't shown.

Those come from another photo of the car, carried onto the surface through its predicted camera. A car with one photo
has an end withheld instead, and the rest is scored with copying switched off, as a copied pixel always matches.
Where no photo can judge, and on plates, the painter is held to what it did before this stage.
"""

from __future__ import annotations

import random
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unposed3d.body import Surface
from unposed3d.body.parts import Part
from unposed3d.body.surface import WHEELS
from unposed3d.body.wheels import share_wheels
from unposed3d.datasets.prepared import PreparedCar
from unposed3d.geometry import Cameras
from unposed3d.geometry.images import blur, ramp
from unposed3d.losses import Lpips
from unposed3d.model.crops import crop_camera
from unposed3d.model.lifting import lift_features
from unposed3d.model.painter import COARSEST, describe_surface
from unposed3d.model.weights import Model
from unposed3d.reconstruction.appearance.evidence import fuse, stack, unproject
from unposed3d.reconstruction.encoding import encode
from unposed3d.reconstruction.shape.predict import predict
from unposed3d.reconstruction.shape.refine import refine_geometry
from unposed3d.reconstruction.shots import Shot
from unposed3d.runtime.precision import autocast
from unposed3d.training.cache import CarCache, Record
from unposed3d.training.config import TrainConfig
from unposed3d.training.painting import PaintingObjective, paint_samples, painting_terms, picture_of
from unposed3d.training.unposed import UnposedCars

MOST_PHOTOS = 8
UNJUDGED_WEIGHT = 0.2
SHOWN_SHARES = (0.35, 0.8)  # of a lone photo's evidence


@torch.no_grad()
def lay_out_car(car: PreparedCar, start: Model) -> Record:
    """Each photo's evidence and features on the predicted surface, and the starting painter's answer to them all."""
    frames, config = random.sample(car.frames, min(len(car.frames), MOST_PHOTOS)), start.config
    shots = [Shot.of_view(frame.load(), frame.focal_known) for frame in frames]
    encoded = encode(start, shots)
    coarse = predict(start, shots, encoded)
    assert coarse.shape
    shape, shots = coarse.shape, coarse.shots
    if len(shots) > 1:
        shape, shots = refine_geometry(shape, shots, start.shape_space.modes, size_known=False)
    surface = Surface.of(shape)
    crops = Cameras.stack([crop_camera(shot.view, config.crop_width, config.crop_height) for shot in shots])
    each, geometry = stack([unproject(surface, shot.view) for shot in shots]), describe_surface(surface)
    seen = fuse(each)
    inputs = (*share_wheels(seen.colors, seen.quality)[:2], geometry, lift_features(surface, encoded.features, crops))
    with autocast():
        first = start.painter(*(tensor[None] for tensor in inputs))
    parts = first.part_logits[0].softmax(0)
    plate = F.interpolate(ramp(F.max_pool2d(parts[None, Part.PLATE, None], 7, 1, 3), 0.05, 0.2), scale_factor=2.0)[0]
    features = [lift_features(surface, encoded.features[[view]], crops[[view]]) for view in range(len(shots))]
    return {
        "evidence": _as_bytes(torch.cat([each.colors, each.quality], 2)),
        "features": torch.stack(features).half(),
        "class_tokens": encoded.features[:, 0, : config.encoder_width].half(),
        "geometry": geometry.half(),
        "exists": surface.exists,
        "texture": _as_bytes(first.texture[0].lerp(first.invented[0], plate)),
        "plate": _as_bytes(plate),
        "parts": parts.half(),
        "paint": first.paint[0],
    }


def _as_bytes(values: Tensor) -> Tensor:
    return (255 * values.clamp(0, 1)).round().byte()


def _one_end(geometry: Tensor, quality: Tensor) -> Tensor:
    """A soft choice [H, W] of the texels towards the front or the rear that hold a share of the evidence."""
    along = F.interpolate(geometry[None, :1], scale_factor=2.0)[0, 0] * random.choice((-1, 1))
    places, order = along.flatten().sort()
    mass = quality.sum((0, 1)).flatten()[order].cumsum(0)
    end = float(places[torch.searchsorted(mass, random.uniform(*SHOWN_SHARES) * mass[-1])])
    return ramp(along, end + 0.05, end - 0.15)


def _sample(car: Record) -> Record:
    evidence, geometry = car["evidence"], car["geometry"].float()
    shown, *others = random.sample(range(len(evidence)), len(evidence))
    colors, quality = (evidence[shown] / 255).split([3, 1], 1)
    features = car["features"][shown].float()
    judging = evidence[others or [shown]] / 255
    truth, trust = judging.gather(0, judging[:, :, 3:].argmax(0).expand(1, -1, 4, -1, -1))[0].split([3, 1], 1)
    trust = ramp(torch.minimum(trust, blur(trust, 1.5)), 0.2, 0.45) * (1 - car["plate"] / 255)
    trust[WHEELS] = 0  # spokes are turned differently in every photo
    own = torch.zeros(())  # where the target is a pixel that the painter is shown
    if not others:
        kept = _one_end(geometry, quality)
        quality, own = quality * kept, trust * (kept > 0)
        features = car["class_tokens"][shown].float().lerp(features, F.avg_pool2d(kept[None], COARSEST).view(-1, 1))
    colors, quality, _ = share_wheels(colors, quality)
    texture = (car["texture"] / 255).lerp(truth, trust)
    texture[WHEELS] = colors[WHEELS]
    weight = car["exists"] * (UNJUDGED_WEIGHT + (1 - UNJUDGED_WEIGHT) * trust.maximum(car["plate"] / 255))
    return {
        "colors": colors,
        "quality": quality,
        "geometry": geometry,
        "features": features,
        "texture": texture,
        "parts": car["parts"].float(),
        "paint": car["paint"],
        "weight": weight,
        "copying_allowed": (own == 0).expand_as(weight),
        "trust": trust - own,
    }


class Completing:
    """Takes a share of each batch from `posed`, if there are posed cars."""

    def __init__(
        self, config: TrainConfig, cars: UnposedCars, start: Model, cache: Path, posed: PaintingObjective | None
    ) -> None:
        self.config, self.posed = config, posed
        self.cars = replace(cars, records=CarCache(cache / "laid_out", partial(lay_out_car, start=start), config.seed))
        self.lpips = posed.lpips if posed else Lpips(stages=4)

    def losses(self, module: nn.Module, batch: int, progress: float) -> dict[str, Tensor]:
        posed_count = int(batch * self.config.posed_share) if self.posed else 0
        terms = self.posed.losses(module, max(1, posed_count), progress) if self.posed else {}
        if self.config.stage2 or not terms:
            samples = [_sample(self.cars.draw(views=1)) for _ in range(max(1, batch - posed_count))]
            unposed = painting_terms(self.lpips, *paint_samples(module, samples))
            terms |= {f"unposed/{name}": term * self.config.stage2 for name, term in unposed.items()}
        return terms

    def report(self, module: nn.Module) -> tuple[dict[str, float], Tensor]:
        cars = self.cars.held_out()
        painting, truth = paint_samples(module, [_sample(car) for car in cars])
        errors = (painting.texture - truth["texture"]).square().mean(2, True) * truth["trust"]
        scores = {"unseen_psnr": float(-10 * (errors.sum() / truth["trust"].sum()).log10())}
        posed = self.posed.report(module)[0] if self.posed else {}
        return scores | {f"posed_{name}": score for name, score in posed.items()}, picture_of(painting, truth)
