"""Cars whose size is known, and whose photos have masks and cameras in the vehicle frame."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from torch import Tensor

from unposed3d.datasets.calibration import upright_size
from unposed3d.datasets.cars import Car
from unposed3d.datasets.layouts import READERS, recognise_layout
from unposed3d.geometry import Cameras
from unposed3d.geometry.views import View, close_up
from unposed3d.photos import Photo, load_mask, load_photo
from unposed3d.photos.observation import Observation
from unposed3d.photos.photo import check_focal
from unposed3d.reconstruction.shots import check_sees_car
from unposed3d.runtime.errors import InputError


def is_posed(frame: Observation) -> bool:
    return frame.pose is not None and frame.intrinsics is not None and frame.mask is not None


@dataclass(frozen=True)
class PosedFrame:
    """A frame with intrinsics and a pose. One without a mask can only give its `camera` and a `view`."""

    frame: Observation

    @property
    def photo(self) -> Path:
        return self.frame.photo

    @property
    def mask(self) -> Path:
        assert self.frame.mask
        return self.frame.mask

    @property
    def pose(self) -> Tensor:
        assert self.frame.pose is not None
        return self.frame.pose

    @cached_property
    def camera(self) -> Cameras:
        """Without the distortion."""
        assert self.frame.intrinsics is not None
        if (size := upright_size(self.photo)) is None:
            raise InputError(f"can't read {self.photo}: it is missing, damaged or not a supported kind of image")
        check_focal(self.frame.intrinsics, size, str(self.photo))
        return Cameras(self.pose, self.frame.intrinsics, *size)

    def read_mask(self) -> Tensor:
        return load_mask(self.mask, self._read_photo())

    def load(self, car_height: int = 256) -> View:
        """The car's part of the photo, as a pinhole camera sees it, with the car at most `car_height` pixels tall."""
        photo = self._read_photo()
        view = self.view(photo, load_mask(self.mask, photo), car_height)
        check_sees_car(view, self.photo)
        return view

    def view(self, photo: Photo, mask: Tensor, car_height: int) -> View:
        """`load`, under a mask from elsewhere."""
        view = close_up(photo.pixels, mask, self.camera, car_height)
        return view.straightened(self.frame.distortion) if self.frame.distortion else view

    def _read_photo(self) -> Photo:
        return load_photo(self.photo, str(self.photo))


@dataclass(frozen=True)
class PosedCar:
    name: str
    size: Tensor  # length, width, height
    frames: tuple[PosedFrame, ...]

    @staticmethod
    def of(car: Car) -> PosedCar:
        if car.size is None:
            raise InputError(f"the posed car {car.name} has no size")
        for frame in car.frames:
            if not is_posed(frame):
                lack = "mask; `prepare` makes one" if frame.mask is None else "camera that fits; was it cropped?"
                raise InputError(f"{frame.photo} has no {lack}")
        return PosedCar(car.name, car.size, tuple(map(PosedFrame, car.frames)))


def read_posed_cars(root: Path) -> list[PosedCar]:
    """Every car that has poses, in any layout. Each must also have masks and a size."""
    cars = READERS[recognise_layout(root)].read(Path(root))
    posed = [PosedCar.of(car) for car in cars if any(frame.pose is not None for frame in car.frames)]
    if not posed:
        raise InputError(
            f"{root} has no posed cars: each needs masks, a size and cameras in the vehicle frame, "
            "as in a transforms.json with a `vehicle` entry. To train on other photos, run `prepare` on them first"
        )
    return posed
