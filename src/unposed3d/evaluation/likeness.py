"""The benchmark on KITTI's tracks: how much a car built from one view looks like the real one from near by."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path

import torch
from PIL import Image
from rich.progress import track
from scipy.stats import spearmanr
from torch import Tensor
from torchvision.transforms.functional import pil_to_tensor

from unposed3d.asset.viewing import to_image
from unposed3d.datasets import Car, Observation, PosedFrame, kitti
from unposed3d.datasets.kitti.labels import Label
from unposed3d.evaluation.results import REFUSALS, Job, Results, Scores, Sheet, means
from unposed3d.geometry import Splats
from unposed3d.model.encoder import encode_images
from unposed3d.photos import load_photo
from unposed3d.reconstruction import reconstruct
from unposed3d.render import render
from unposed3d.runtime.errors import InputError

JUDGE = "facebook/dinov2-base"  # never in a loss
CROP_SIZE = (224, 140)
LEAST_HEIGHT = 40  # pixels
LEAST_APPROACH = 1.5  # the near view's height over the far one's
# A drawing that lets the real car show through scores 1.
SOLID, FAINT, SOLID_OF_BOX, SOLID_OF_DRAWN = 0.9, 0.1, 0.4, 0.8
SOURCES = ("far", "half", "near")
FIGURES = {
    "likeness": ("Distance from the near view", ".3f"),
    "confidence": ("Confidence", ".2f"),
    "correlation": ("Rank correlation of confidence with a low distance", ".2f"),
    "refused": ("Refused, which scores 1", ".0%"),
    "views": ("Views", "d"),
}


def _height(frame: Observation) -> float:
    assert frame.box
    return frame.box[3] - frame.box[1]


def _boxed(picture: Tensor, frame: Observation) -> Tensor:
    assert frame.box
    x0, y0, x1, y1 = map(round, frame.box)
    return picture[..., y0:y1, x0:x1]


def _crop(picture: Tensor, frame: Observation) -> Tensor:
    return pil_to_tensor(to_image(_boxed(picture, frame)).resize(CROP_SIZE, Image.Resampling.BICUBIC)) / 255


def _class_token(crop: Tensor) -> Tensor:
    return encode_images(JUDGE, crop[None])[0, 0]


@dataclass(frozen=True)
class Approach:
    """Three views of a tracked car that comes nearer."""

    car: Car
    far: Observation
    half: Observation
    near: Observation

    @cached_property
    def _frame(self) -> Tensor:
        return load_photo(self.near.photo).pixels / 255

    @cached_property
    def real(self) -> Tensor:
        return _crop(self._frame, self.near)

    @cached_property
    def _real_token(self) -> Tensor:
        return _class_token(self.real)

    def score(self, splats: Splats) -> tuple[float, Tensor]:
        """One less the cosine between the real car's class token and the drawn one's; and that drawing."""
        drawn = render(splats, PosedFrame(self.near).camera, background=self._frame)
        crop, alpha = _crop(drawn.color, self.near), _boxed(drawn.alpha, self.near)
        solid = (alpha > SOLID).sum()
        if solid < SOLID_OF_BOX * alpha.numel() or solid < SOLID_OF_DRAWN * (alpha > FAINT).sum():
            return 1.0, crop
        return 1 - float(torch.cosine_similarity(_class_token(crop), self._real_token, 0)), crop


def _is_view(label: Label) -> bool:
    clear = label.truncation == 0 and label.occlusion in (0, 1) and label.box[3] - label.box[1] >= LEAST_HEIGHT
    return label.kind in ("Car", "Van") and label.track is not None and clear


def approaches(data: Path) -> Iterator[Approach]:
    for car in kitti.read(data, _is_view):
        far = min(car.frames, key=_height)
        near = max((frame for frame in car.frames if frame.visible == 1), key=_height, default=far)
        if _height(near) >= LEAST_APPROACH * _height(far):
            half = min(car.frames, key=lambda frame: abs(_height(frame) - _height(near) / 2))
            yield Approach(car, far, half, near)


def _trials(job: Job, approach: Approach, sheet: Sheet) -> Iterator[Scores]:
    tiles = []
    for frame in (getattr(approach, source) for source in SOURCES):
        try:
            vehicle = reconstruct(
                [replace(frame, pose=None, obstacles=())], refine=job.refine, model=job.model, size=approach.car.size
            )
        except REFUSALS:
            yield {"likeness": 1.0, "confidence": 0.0, "refused": 1.0}
            continue
        distance, drawn = approach.score(vehicle.splats)
        tiles += [_crop(load_photo(frame.photo).pixels / 255, frame), drawn]
        yield {"likeness": distance, "confidence": vehicle.confidence or 0.0, "refused": 0.0}
    sheet.add(*tiles, approach.real)


def run(job: Job) -> Results:
    chosen, sheet = list(islice(approaches(job.data), 0, None, job.every)), job.sheet()
    if not chosen:
        raise InputError(f"{job.data} has no KITTI track whose car comes {LEAST_APPROACH} times as near")
    rows = [list(_trials(job, approach, sheet)) for approach in track(chosen, "Evaluating")]
    columns = dict(zip(SOURCES, map(list, zip(*rows, strict=True)), strict=True))
    everything = [scores for row in rows for scores in row]
    summary: dict[str, Scores] = {source: means(column) | {"views": len(column)} for source, column in columns.items()}
    ranks = spearmanr([[scores["confidence"], -scores["likeness"]] for scores in everything]).statistic
    summary["all"] = {**means(everything), "views": len(everything), "correlation": float(ranks)}
    records = [
        {"car": approach.car.name, "source": source, **scores}
        for approach, row in zip(chosen, rows, strict=True)
        for source, scores in zip(SOURCES, row, strict=True)
    ]
    return Results("Built from", FIGURES, summary, records, {"tracks": sheet})
