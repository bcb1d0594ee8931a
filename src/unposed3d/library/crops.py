"""Small pictures of a car in its photos, for review, in which no number plate can be read."""

from __future__ import annotations

import io
from dataclasses import dataclass

import torch
from PIL import Image, ImageDraw, ImageFilter
from scipy.spatial import ConvexHull
from torch import Tensor

from unposed3d.asset import PhotoCamera, Vehicle
from unposed3d.geometry.lens import pixels_of
from unposed3d.photos import Sighting

LARGEST, MARGIN = (480, 320), 0.1
BLUR, FEATHER = 0.015, 0.004  # standard deviations, as shares of the crop's longer side
# Where plates are fixed, as shares of the car's width and height: up the middle, and all along the bumper.
PLATE_ZONES = ((0.42, 0.7), (0.85, 0.38))
ZONE_DEPTH = 0.25  # metres inwards from each end of the car


@dataclass(frozen=True)
class Crop:
    photo: str  # its name
    window: tuple[int, int, int, int]  # in the photo's pixels
    image: Image.Image
    mask: Image.Image

    @staticmethod
    def of(sighting: Sighting) -> Crop:
        photo, (x0, y0, x1, y1) = sighting.photo, sighting.box
        margin = round(MARGIN * max(x1 - x0, y1 - y0))
        x0, y0 = max(x0 - margin, 0), max(y0 - margin, 0)
        x1, y1 = min(x1 + margin, photo.width), min(y1 + margin, photo.height)
        image = Image.merge("RGB", [Image.fromarray(channel.numpy()) for channel in photo.pixels[:, y0:y1, x0:x1]])
        image.thumbnail(LARGEST)
        mask = Image.fromarray(sighting.mask[y0:y1, x0:x1].numpy()).resize(image.size).convert("L")
        return Crop(photo.name, (x0, y0, x1, y1), image, mask)

    def without_plates(self, vehicle: Vehicle, camera: PhotoCamera) -> Image.Image:
        """Blurred around the car, where others stand, and wherever a plate could be on it.

        That takes no plate detector, which could miss, and holds for a car that came out backwards.
        """
        sharp = self.mask.copy() if _is_fitted(vehicle, camera) else Image.new("L", self.image.size)
        corner, far_corner = torch.tensor(self.window).view(2, 2)
        for zone in _plate_zones(vehicle, camera):
            points = (zone - corner) * torch.tensor(self.image.size) / (far_corner - corner)
            outline = points[ConvexHull(points, qhull_options="QJ").vertices]
            ImageDraw.Draw(sharp).polygon(outline.flatten().tolist(), fill=0)
        side = max(self.image.size)
        blurred = self.image.filter(ImageFilter.GaussianBlur(BLUR * side))
        return Image.composite(self.image, blurred, sharp.filter(ImageFilter.GaussianBlur(FEATHER * side)))


def to_jpeg(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=85)
    return file.getvalue()


def _is_fitted(vehicle: Vehicle, camera: PhotoCamera) -> bool:
    """The camera of a photo that reconstruction left out says little about where its plates are."""
    return not any(warning.startswith(f"{camera.photo}: ") and "left out" in warning for warning in vehicle.warnings)


def _plate_zones(vehicle: Vehicle, photo: PhotoCamera) -> list[Tensor]:
    """The corners [8, 2], in the photo's pixels, of each zone at the end that faces its camera, if one does."""
    camera = photo.camera
    ahead, start = camera.position[0], vehicle.length / 2 - ZONE_DEPTH
    if ahead.abs() < start:
        return []
    along = ahead.sign() * torch.tensor([start, vehicle.length / 2])
    across, up = torch.tensor([-0.5, 0.5]) * vehicle.width, torch.tensor([0.0, vehicle.height])
    boxes = (torch.cartesian_prod(along, across * width, up * height) for width, height in PLATE_ZONES)
    return [pixels_of(camera.to_camera_frame(box), camera.intrinsics, photo.distortion) for box in boxes]
