"""A photo made ready for reconstruction."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from unposed3d.geometry import Cameras, intrinsic_matrix
from unposed3d.geometry.cameras import guessed_camera, turned
from unposed3d.geometry.lens import Distortion
from unposed3d.geometry.views import View, close_up
from unposed3d.photos import Sighting
from unposed3d.runtime.errors import InputError

# Standard deviations of the log focal length.
GIVEN_DOUBT, EXIF_DOUBT, PREDICTED_DOUBT = 0.0, 0.03, 0.15


@dataclass(frozen=True)
class Shot:
    name: str
    view: View  # the car's part of the photo
    photo_size: tuple[int, int]
    view_to_photo: Tensor  # [3, 3], on pixels
    focal_doubt: float
    warnings: tuple[str, ...]
    distortion: Distortion | None  # of the photo; the view has none
    turn: Tensor  # [3, 3], from the axes of the photo's camera to the view's
    hidden_share: float = 0.0  # of the car, behind something or beyond the frame
    misfit: float = 0.0  # metres between the fitted car's rim and the mask's outline

    @staticmethod
    def of(sighting: Sighting, intrinsics: ArrayLike | None, distortion: Distortion | None = None) -> Shot:
        photo = sighting.photo
        camera, doubt = (
            guessed_camera(photo.width, photo.height, photo.focal),
            EXIF_DOUBT if photo.focal else PREDICTED_DOUBT,
        )
        if intrinsics is not None:
            camera, doubt = replace(camera, intrinsics=_checked_intrinsics(intrinsics, photo.name)), GIVEN_DOUBT
        elif distortion:
            raise InputError(f"the distortion of {photo.name} means nothing without its intrinsics")
        view = close_up(photo.pixels, sighting.mask, camera, hidden=sighting.hidden)
        if distortion and (view.mask > 0.5).any():
            view = view.straightened(distortion)
        if not (view.mask > 0.5).any():
            raise InputError(f"the mask of {photo.name} is too thin to be a car's")
        to_photo = camera.intrinsics @ view.camera.intrinsics.inverse()
        size, turn = (photo.width, photo.height), view.camera.rotation
        shot = Shot(photo.name, view, size, to_photo, doubt, sighting.warnings, distortion, turn)
        return shot.seen_by(replace(view.camera, world_to_camera=torch.eye(4)))

    @staticmethod
    def of_view(view: View, focal_known: bool) -> Shot:
        """A close-up, taken to be a whole photo."""
        size, doubt = (view.camera.width, view.camera.height), EXIF_DOUBT if focal_known else PREDICTED_DOUBT
        shot = Shot("", view, size, torch.eye(3), doubt, (), None, torch.eye(3))
        return shot.seen_by(replace(view.camera, world_to_camera=torch.eye(4)))

    @property
    def focal_known(self) -> bool:
        return self.focal_doubt < PREDICTED_DOUBT

    @property
    def photo_camera(self) -> Cameras:
        camera = turned(self.view.camera, self.turn.T)
        return Cameras(camera.world_to_camera, self.view_to_photo @ camera.intrinsics, *self.photo_size)

    @property
    def focal(self) -> float:
        """In the photo's pixels."""
        return float(self.photo_camera.focal[1])

    def with_focal(self, focal: float) -> Shot:
        camera = self.view.camera
        intrinsics = intrinsic_matrix(camera.focal * focal / self.focal, camera.principal_point)
        return self.seen_by(replace(camera, intrinsics=intrinsics))

    def seen_by(self, camera: Cameras) -> Shot:
        return replace(self, view=replace(self.view, camera=camera))


def _checked_intrinsics(intrinsics: ArrayLike, name: str) -> Tensor:
    problem = f"the intrinsics of {name} must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], in pixels"
    try:
        matrix = torch.from_numpy(np.asarray(intrinsics, np.float32).copy())
    except (TypeError, ValueError) as error:
        raise InputError(problem) from error
    if matrix.shape != (3, 3) or not matrix.isfinite().all() or (matrix.diagonal()[:2] < 10).any():
        raise InputError(problem)
    pinhole = intrinsic_matrix(matrix.diagonal()[:2], matrix[:2, 2])
    if not torch.allclose(matrix, pinhole, atol=0.5):
        raise InputError(problem)
    return pinhole
