"""A photo made ready for reconstruction."""

from __future__ import annotations

from dataclasses import dataclass, replace

import roma
import torch
from torch import Tensor

from unposed3d.geometry import Cameras, intrinsic_matrix
from unposed3d.geometry.cameras import guessed_camera, turned
from unposed3d.geometry.lens import Distortion, pixels_of, rays_of
from unposed3d.geometry.views import DETAIL_HEIGHT, STRAIGHT_MARGIN, View, close_up, windowed
from unposed3d.photos import Photo, Sighting
from unposed3d.photos.observation import rigid_pose
from unposed3d.photos.photo import check_focal
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.notices import Notice, NoticeKind
from unposed3d.runtime.reading import reading

# Standard deviations of the log focal length.
GIVEN_STD, EXIF_STD, PREDICTED_STD = 0.0, 0.03, 0.15
CAR_MIDDLE = torch.tensor([[0, 0, 0.7]])  # metres, in the vehicle frame
MOST_MISS = 4.0  # metres between it and the ray through the middle of the mask, which may show just one end
MOST_SPAN = 30.0  # metres across the mask, at the distance of that middle


@dataclass(frozen=True)
class Shot:
    name: str
    view: View  # the car's part of the photo
    photo_size: tuple[int, int]
    view_to_photo: Tensor  # [3, 3], on pixels
    focal_std: float
    warnings: tuple[str, ...]
    distortion: Distortion | None  # of the photo; the view has none
    turn: Tensor  # [3, 3], from the axes of the photo's camera to the view's
    hidden_share: float = 0.0  # of the car, behind something or beyond the frame
    misfit: float = 0.0  # metres between the fitted car's rim and the mask's outline
    labelled_pose: Tensor | None = None  # [4, 4], from the frame of the car's label to the photo's camera
    left_out: str = ""  # why its colours aren't used

    @staticmethod
    def of(
        sighting: Sighting, intrinsics: Tensor | None, distortion: Distortion | None = None, pose: Tensor | None = None
    ) -> Shot:
        photo = sighting.photo
        camera, std = (
            guessed_camera(photo.width, photo.height, photo.focal),
            EXIF_STD if photo.focal else PREDICTED_STD,
        )
        if intrinsics is not None:
            camera, std = replace(camera, intrinsics=_checked_intrinsics(intrinsics, photo)), GIVEN_STD
        elif distortion or pose is not None:
            given = "distortion" if distortion else "pose"
            raise InputError(f"the {given} of {photo.name} means nothing without its intrinsics")
        view = close_up(photo.pixels, sighting.mask, camera, DETAIL_HEIGHT, sighting.hidden)
        if distortion and (view.mask > 0.5).any():
            view = view.straightened(distortion)
        if not (view.mask > 0.5).any():
            raise InputError(f"the mask of {photo.name} is too thin to be a car's")
        to_photo = camera.intrinsics @ view.camera.intrinsics.inverse()
        size, turn = (photo.width, photo.height), view.camera.rotation
        shot = Shot(photo.name, view, size, to_photo, std, sighting.warnings, distortion, turn)
        if pose is not None:
            with reading(f"the pose of {photo.name}"):
                shot = replace(shot, labelled_pose=rigid_pose(pose.float()))
            check_sees_car(shot.at_label().view, photo.name)
        return shot.seen_by(replace(view.camera, world_to_camera=torch.eye(4)))

    @staticmethod
    def of_view(view: View, focal_known: bool) -> Shot:
        """A close-up, taken to be a whole photo."""
        size, std = (view.camera.width, view.camera.height), EXIF_STD if focal_known else PREDICTED_STD
        shot = Shot("", view, size, torch.eye(3), std, (), None, torch.eye(3))
        return shot.seen_by(replace(view.camera, world_to_camera=torch.eye(4)))

    @property
    def focal_known(self) -> bool:
        return self.focal_std < PREDICTED_STD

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

    def without_lens(self) -> Shot:
        """As if the photo had no EXIF."""
        return replace(self.with_focal(float(guessed_camera(*self.photo_size).focal[1])), focal_std=PREDICTED_STD)

    def with_pixel_aspect(self, aspect: float) -> Shot:
        """Of a photo that shows everything `aspect` times too wide."""
        camera = self.view.camera
        focal = camera.focal * torch.tensor([aspect, 1 / aspect]).sqrt()
        return self.seen_by(replace(camera, intrinsics=intrinsic_matrix(focal, camera.principal_point)))

    def rolled(self, angle: float) -> Shot:
        """With the picture turned `angle` radians clockwise. The photo's camera stays as it is."""
        old, roll = self.view.camera, roma.rotvec_to_rotmat(torch.tensor([0, 0, angle]))
        rays = rays_of((self.view.mask > 0.5).nonzero().flip(1) + 0.5, old.intrinsics, None)
        low, high = pixels_of(rays @ roll.T, old.intrinsics, None).aminmax(dim=0)
        margin = STRAIGHT_MARGIN * (high - low)[1] + 4
        box = torch.cat([low - margin, high + margin]).round()
        camera = windowed(turned(old, roll), box, *(box[2:] - box[:2]).int().tolist())
        to_photo = self.view_to_photo @ old.intrinsics @ camera.intrinsics.inverse()
        shot = replace(self, view=self.view.reframed(camera), view_to_photo=to_photo, turn=roll @ self.turn)
        return shot.seen_by(replace(camera, world_to_camera=old.world_to_camera))

    def at_label(self) -> Shot:
        """With its camera where the label has it, if it has one."""
        if self.labelled_pose is None:
            return self
        return self.seen_by(turned(replace(self.view.camera, world_to_camera=self.labelled_pose), self.turn))

    def warned(self, kind: NoticeKind, sentence: str) -> Shot:
        return replace(self, warnings=(*self.warnings, Notice(f"{self.name}: {sentence}", kind)))


def check_sees_car(view: View, photo: object) -> None:
    """Refuse a camera that doesn't see the car near its mask, as when a matrix is inverted or has other axes."""
    middle, corners = view.camera.to_camera_frame(CAR_MIDDLE)[0], view.box.view(2, 2)
    ray = rays_of(corners.mean(0), view.camera.intrinsics, None)
    if middle[2] * (corners.diff(dim=0) / view.camera.focal).max() > MOST_SPAN:
        distance = float(middle.norm())
        raise InputError(f"the pose of {photo} puts the car {distance:.0f} m away; give metres, not millimetres")
    if middle @ ray <= 0 or torch.linalg.cross(middle, ray).norm() > MOST_MISS:
        raise InputError(f"the pose of {photo} puts the car away from its mask; check its direction, axes and units")


def _checked_intrinsics(matrix: Tensor, photo: Photo) -> Tensor:
    matrix = matrix.float()
    focal = matrix.diagonal()[:2]
    pinhole = intrinsic_matrix(focal, matrix[:2, 2])
    if focal.min() <= 0 or not torch.allclose(matrix, pinhole, atol=0.5):
        raise InputError(f"the intrinsics of {photo.name} must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], in pixels")
    check_focal(pinhole, (photo.width, photo.height), f"the intrinsics of {photo.name}")
    return pinhole
