"""A masked picture of a car with its camera, and ways to cut it down."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.geometry.cameras import Cameras, turn_towards, turned
from unposed3d.geometry.images import mask_box, pixel_centres, resize, sample
from unposed3d.geometry.lens import Distortion, pixels_of, rays_of

STRAIGHT_MARGIN = 0.1  # of the car's height
# A car's height in pixels: for fitting and for the atlas, and for the finest splats, whose pixels are about 3.5 mm.
WORKING_HEIGHT, DETAIL_HEIGHT = 256, 448


@dataclass(frozen=True)
class View:
    image: Tensor  # [3, H, W], 0 to 1
    mask: Tensor  # [H, W], the share of each pixel that is car
    camera: Cameras  # unbatched
    # [H, W] or a scalar: the share where something else, or the frame's edge, may be covering the car
    hidden: Tensor = field(default_factory=lambda: torch.zeros(()))

    @staticmethod
    def of_layers(layers: Tensor, camera: Cameras) -> View:
        return View(layers[:3], layers[3], camera, layers[4])

    @property
    def layers(self) -> Tensor:
        """The image, the mask and the hidden share [5, H, W]."""
        return torch.cat([self.image, self.mask[None], self.hidden.expand(1, *self.mask.shape)])

    @property
    def box(self) -> Tensor:
        return mask_box(self.mask > 0.5)

    @property
    def car_height(self) -> float:
        """In pixels."""
        _, top, _, bottom = self.box.tolist()
        return bottom - top

    def on_white(self) -> Tensor:
        return torch.lerp(torch.ones_like(self.image), self.image, self.mask)

    def shrunk(self, car_height: float = WORKING_HEIGHT) -> View:
        """With the car at most about `car_height` pixels tall."""
        if self.camera.height <= car_height or (scale := car_height / self.car_height) > 0.99:
            return self
        width, height = (max(8, round(side * scale)) for side in (self.camera.width, self.camera.height))
        return View.of_layers(resize(self.layers, width, height), self.camera.resized(width, height))

    def reframed(self, camera: Cameras, outside: float = 0.0) -> View:
        """What `camera`, standing at the same spot, sees of this view, and grey level `outside` beyond it."""
        old = self.camera
        homography = old.intrinsics @ old.rotation @ camera.rotation.T @ camera.intrinsics.inverse()
        rays = F.pad(pixel_centres(camera.width, camera.height), (0, 1), value=1) @ homography.T
        return self._resampled(rays[..., :2] / rays[..., 2:].clamp_min(1e-6), camera, outside)

    def straightened(self, distortion: Distortion) -> View:
        """A view through a distorting lens, as a pinhole camera turned towards the car would have seen it."""
        old = self.camera
        rays = rays_of((self.mask > 0.5).nonzero().flip(1) + 0.5, old.intrinsics, distortion)
        turn = turn_towards(rays.mean(0))
        low, high = pixels_of(rays @ turn.T, torch.eye(3), None).clamp(-2, 2).aminmax(dim=0)
        margin = STRAIGHT_MARGIN * (high - low)[1] + 4 / old.focal
        box = torch.cat([low - margin, high + margin])
        extent = box[2:] - box[:2]
        size = (extent * max(old.width, old.height) / extent.max()).round().clamp_min(1).int().tolist()
        camera = windowed(replace(turned(old, turn), intrinsics=torch.eye(3)), box, *size)
        rays = rays_of(pixel_centres(*size), camera.intrinsics, None) @ turn
        return self._resampled(pixels_of(rays, old.intrinsics, distortion), camera, 0.0, shrink=False)

    def _resampled(self, pixels: Tensor, camera: Cameras, outside: float, shrink: bool = True) -> View:
        old = self.camera
        size = torch.tensor([old.width, old.height])
        covered = ((pixels >= 0) & (pixels <= size)).all(-1)

        # Shrink first where the new pixels are larger, or sampling would alias.
        shrunk = (size * (camera.focal / old.focal).clamp_max(1)).round().clamp_min(1).int() if shrink else size
        layers = sample(resize(self.layers, *shrunk.tolist()), pixels * shrunk / size)
        return View.of_layers(layers.where(covered, torch.tensor([outside] * 3 + [0, 1]).view(5, 1, 1)), camera)

    def flipped(self) -> View:
        """The view of the car's mirror image."""
        flip_x, flip_y = torch.diag(torch.tensor([-1.0, 1, 1, 1])), torch.diag(torch.tensor([1.0, -1, 1, 1]))
        intrinsics = self.camera.intrinsics.clone()
        intrinsics[0, 2] = self.camera.width - intrinsics[0, 2]
        pose = flip_x @ self.camera.world_to_camera @ flip_y
        camera = replace(self.camera, world_to_camera=pose, intrinsics=intrinsics)
        return View.of_layers(self.layers.flip(-1), camera)


def windowed(camera: Cameras, box: Tensor, width: int, height: int) -> Cameras:
    """The camera whose whole image is the region `box` (x0, y0, x1, y1) of this one's."""
    scale = torch.tensor([width, height]) / (box[2:] - box[:2])
    intrinsics = camera.intrinsics.clone()
    intrinsics[:2, 2] -= box[:2]
    intrinsics[:2] *= scale[:, None]
    return Cameras(camera.world_to_camera, intrinsics, width, height)


def window_on_car(view: View, width: int, height: int, margin: float) -> Cameras:
    """An unstretched window, centred on the car's box, that leaves `margin` of that box free on each side."""
    low, high = view.box.view(2, 2)
    size = torch.tensor([width, height])
    half = size * ((high - low) / size).max() * (0.5 + margin)
    return windowed(view.camera, torch.cat([(low + high) / 2 - half, (low + high) / 2 + half]), width, height)


def close_up(
    pixels: Tensor, mask: Tensor, camera: Cameras, car_height: int = WORKING_HEIGHT, hidden: Tensor | None = None
) -> View:
    """The car's part of a uint8 photo, with a margin, shrunk until the car is at most `car_height` px tall."""
    box = mask_box(mask)
    height = float(box[3] - box[1])
    box = box + torch.tensor([-1, -1, 1, 1]) * (round(0.1 * height) + 4)
    box = torch.minimum(box.clamp_min(0), torch.tensor([camera.width, camera.height] * 2))
    x0, y0, x1, y1 = box.int().tolist()
    scale = min(1.0, car_height / height, 4 * car_height / (x1 - x0))
    size = max(1, round((x1 - x0) * scale)), max(1, round((y1 - y0) * scale))
    car = mask[y0:y1, x0:x1]
    regions = torch.stack([car, torch.zeros_like(car) if hidden is None else hidden[y0:y1, x0:x1]])
    layers = torch.cat([pixels[:, y0:y1, x0:x1], regions.to(torch.uint8) * 255])
    return View.of_layers(resize(layers, *size) / 255, windowed(camera, box, *size))
