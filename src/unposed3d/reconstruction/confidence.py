"""How far an asset can be trusted, and why not further.

Each doubt is a measured fault of the photos or of the fit. Their weighted sum estimates the asset's real error, which
is its LPIPS against photos that it wasn't made from. recipes/confidence.py finds the weights.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from unposed3d.geometry.images import blur, luma
from unposed3d.reconstruction.shape.camera_corrections import metres_per_pixel
from unposed3d.reconstruction.shape.predict import CoarseCar
from unposed3d.reconstruction.shots import Shot
from unposed3d.runtime.notices import Notice, NoticeKind

SHARP_PIXEL = 0.01  # metres
LEAST_ERROR, USELESS_ERROR = 0.12, 0.27  # the errors at which confidence is 1 and 0
DIRECTIONS = torch.linspace(0, math.pi, 19)  # from which a car is seen, on either side


@dataclass(frozen=True)
class Doubt:
    weight: float
    notable: float  # the value above which the user is told
    reason: str
    kind: NoticeKind


BASE_ERROR = 0.1
DOUBTS = {
    "coarse": Doubt(0.014, 1.0, "the car is small in the picture, so its details are guessed", NoticeKind.SMALL),
    "soft": Doubt(0.031, 0.55, "the car is blurred", NoticeKind.BLURRED),
    "flat": Doubt(0.043, 0.6, "the car is dark or against the light, so its colours are unsure", NoticeKind.DARK),
    "hidden": Doubt(0.026, 0.1, "part of the car is hidden or cut off, and was filled in", NoticeKind.HIDDEN),
    # Set by hand, because the recipe's trials hold too few reversed cars.
    "heading": Doubt(
        0.15, 0.15, "it is hard to tell which way the car faces; check that it isn't reversed", NoticeKind.HEADING
    ),
    "misfit": Doubt(1.18, math.inf, "", NoticeKind.POOR_FIT),  # has its own warning
    "unfamiliar": Doubt(
        0.056,
        0.45,
        "the car is unlike those the model learned from, so its shape and size are unsure",
        NoticeKind.UNFAMILIAR,
    ),
    "size": Doubt(0.38, 0.07, "the car's size and proportions are hard to judge from its looks", NoticeKind.SIZE),
    "unseen": Doubt(
        0.041, 0.62, "only one end of the car is shown, so its sides and length are guessed", NoticeKind.ONE_END
    ),
}


@dataclass(frozen=True)
class Verdict:
    doubts: dict[str, float]
    photo: str  # the name of the clearest photo

    @property
    def confidence(self) -> float:
        error = BASE_ERROR + sum(DOUBTS[name].weight * value for name, value in self.doubts.items())
        return round(min(1.0, max(0.0, (USELESS_ERROR - error) / (USELESS_ERROR - LEAST_ERROR))), 3)

    @property
    def reasons(self) -> list[Notice]:
        notable = (DOUBTS[name] for name, value in self.doubts.items() if value > DOUBTS[name].notable)
        return [Notice(f"{self.photo}: {doubt.reason}", doubt.kind) for doubt in notable]


def _picture_doubts(shot: Shot) -> dict[str, float]:
    view = shot.view.shrunk()
    brightness, inside = luma(view.image)[0], blur(view.mask, 1.5) > 0.9
    inside = inside if inside.sum() > 20 else view.mask > 0.5
    fine, broad = ((brightness - blur(brightness, sigma))[inside].abs().mean() + 1e-4 for sigma in (1.0, 3.0))
    low, high = brightness[inside].quantile(torch.tensor([0.03, 0.97]))
    return {
        "coarse": max(0.0, math.log(metres_per_pixel(view.camera) / SHARP_PIXEL)),
        "soft": max(0.0, math.log(0.45 * broad / fine)),
        "flat": max(0.0, math.log(0.5 / (high - low + 0.02))),
        "hidden": shot.hidden_share,
        "misfit": shot.misfit,
    }


def judge(coarse: CoarseCar, shots: Sequence[Shot], familiarity: Tensor) -> Verdict:
    """A fault counts as much as its photo does, and clear photos count most."""
    each = [
        _picture_doubts(shot) | {"heading": max(0.0, 1 - strength), "unfamiliar": 1 - likeness}
        for shot, strength, likeness in zip(shots, coarse.heading_strength.tolist(), familiarity.tolist(), strict=True)
    ]
    values = torch.tensor([list(doubts.values()) for doubts in each])
    shares = (-30 * values @ torch.tensor([DOUBTS[name].weight for name in each[0]])).softmax(0)
    doubts = dict(zip(each[0], (shares @ values).tolist(), strict=True))
    azimuths = torch.stack([shot.view.camera.azimuth.abs() for shot in shots])
    unseen = 1 - (DIRECTIONS - azimuths[:, None]).cos().clamp_min(0).amax(0).mean()
    return Verdict(doubts | {"size": coarse.size_dispute, "unseen": float(unseen)}, shots[int(shares.argmax())].name)
