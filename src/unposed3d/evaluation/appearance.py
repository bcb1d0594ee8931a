"""How closely an asset matches photos of its car that it was not made from."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from torch import Tensor

from unposed3d.asset import Vehicle
from unposed3d.asset.viewing import all_round
from unposed3d.datasets import PosedFrame
from unposed3d.evaluation.results import Scores, means
from unposed3d.geometry import Cameras, Splats
from unposed3d.geometry.views import View, window_on_car
from unposed3d.losses import Lpips, psnr, ssim
from unposed3d.render import Rendering, render
from unposed3d.runtime.precision import autocast

WINDOW_PIXELS, OWN_VIEW_PIXELS = 256, 512
WINDOW_MARGIN = 0.05  # on each side: the window is 1.1 times the longer side of the true mask's box
FULL_DETAIL = 4096  # a car's height in pixels that no photo is shrunk to
SHEET_TILE = (280, 176)
APPEARANCE_FIGURES = {
    "psnr": ("PSNR", ".2f"),
    "ssim": ("SSIM", ".3f"),
    "lpips": ("LPIPS", ".3f"),
    "iou": ("IoU", ".3f"),
}


class Target:
    """The square window on a car that assets are scored in. What depends on the photo alone is computed once."""

    def __init__(self, view: View, lpips: Lpips, pixels: int = WINDOW_PIXELS) -> None:
        self.view = view.reframed(window_on_car(view, pixels, pixels, WINDOW_MARGIN))
        self.lpips = lpips

    @cached_property
    def _features(self) -> list[Tensor]:
        with autocast():
            return self.lpips.features(self.view.on_white()[None])

    def score(self, splats: Splats, camera: Cameras | None = None) -> Scores:
        """With the window's own camera, unless one was fitted to it."""
        drawn = self._draw(splats, camera)
        color, truth = drawn.color.clamp(0, 1)[None], self.view.on_white()[None]
        with autocast():
            lpips = self.lpips.distance(self.lpips.features(color), self._features)
        covered, car = drawn.alpha > 0.5, self.view.mask > 0.5
        scores = psnr(color, truth), ssim(color, truth), lpips, (covered & car).sum() / (covered | car).sum()
        return dict(zip(APPEARANCE_FIGURES, map(float, scores), strict=True))

    def pair(self, splats: Splats, camera: Cameras | None = None) -> tuple[Tensor, Tensor]:
        """The two images that `score` compares."""
        return self.view.on_white(), self._draw(splats, camera).color

    def _draw(self, splats: Splats, camera: Cameras | None) -> Rendering:
        return render(splats, self.view.camera if camera is None else camera, background=1.0)


class Judge:
    """Scores assets against one car's posed photos."""

    def __init__(self, frames: Sequence[PosedFrame], lpips: Lpips) -> None:
        self.targets = [Target(frame.load(FULL_DETAIL), lpips) for frame in frames]

    def score(self, splats: Splats, frames: Sequence[int]) -> Scores:
        """Means over the numbered frames."""
        return means(self.targets[frame].score(splats) for frame in frames)


def own_view_lpips(vehicle: Vehicle, frame: PosedFrame, lpips: Lpips) -> float:
    """Of a one-photo asset, drawn through the camera that it reports, against that photo."""
    target, found = Target(frame.load(FULL_DETAIL), lpips, OWN_VIEW_PIXELS), vehicle.cameras[0].camera
    to_window = target.view.camera.intrinsics @ frame.camera.intrinsics.inverse()
    camera = Cameras(found.world_to_camera, to_window @ found.intrinsics, OWN_VIEW_PIXELS, OWN_VIEW_PIXELS)
    return target.score(vehicle.splats, camera)["lpips"]


def beside_its_photo(photo: View, vehicle: Vehicle) -> list[Tensor]:
    """A sheet's row: the photo, and the asset from six sides."""
    window = window_on_car(photo, *SHEET_TILE, margin=WINDOW_MARGIN)
    return [photo.reframed(window, outside=1.0).image, *all_round(vehicle, *SHEET_TILE)]
