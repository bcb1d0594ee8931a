"""How closely an asset matches photos of its car that it was not made from."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from unposed3d.datasets import PosedFrame
from unposed3d.geometry import Splats
from unposed3d.geometry.views import window_on_car
from unposed3d.losses import Lpips, psnr, ssim
from unposed3d.render import render
from unposed3d.runtime.precision import autocast

WINDOW_PIXELS = 256
WINDOW_MARGIN = 0.05  # on each side: the window is 1.1 times the longer side of the true mask's box
FULL_DETAIL = 4096  # a car's height in pixels that no photo is shrunk to


class Judge:
    """Scores assets against one car's photos. What depends on the photos alone is computed once."""

    def __init__(self, frames: Sequence[PosedFrame], lpips: Lpips) -> None:
        views = (frame.load(FULL_DETAIL) for frame in frames)
        self.targets = [
            view.reframed(window_on_car(view, WINDOW_PIXELS, WINDOW_PIXELS, WINDOW_MARGIN)) for view in views
        ]
        self.lpips = lpips
        self.features: dict[int, list[torch.Tensor]] = {}

    def score(self, splats: Splats, frames: Sequence[int]) -> dict[str, float]:
        """Means over the numbered frames."""
        scores = torch.stack([self._score_frame(splats, frame) for frame in frames]).mean(0)
        return dict(zip(("psnr", "ssim", "lpips", "iou"), scores.tolist(), strict=True))

    def _score_frame(self, splats: Splats, frame: int) -> torch.Tensor:
        target = self.targets[frame]
        drawn = render(splats, target.camera, background=1.0)
        color, truth = drawn.color.clamp(0, 1)[None], target.on_white()[None]
        with autocast():
            if frame not in self.features:
                self.features[frame] = self.lpips.features(truth)
            lpips = self.lpips.distance(self.lpips.features(color), self.features[frame])
        covered, car = drawn.alpha > 0.5, target.mask > 0.5
        iou = (covered & car).sum() / (covered | car).sum()
        return torch.cat([psnr(color, truth), ssim(color, truth), lpips, iou[None]])
