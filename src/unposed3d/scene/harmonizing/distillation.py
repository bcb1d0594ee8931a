"""Showing the car in its scene to a 2D teacher, and noting what became of each visible splat."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import torch
from numpy.typing import ArrayLike
from PIL import Image
from torch import Tensor

from unposed3d.asset import Vehicle
from unposed3d.asset.viewing import to_image
from unposed3d.geometry import Cameras
from unposed3d.geometry.images import ramp, resize, sample
from unposed3d.geometry.views import windowed
from unposed3d.render import composite, project
from unposed3d.runtime.errors import InputError

Teacher = Callable[..., Image.Image | ArrayLike]
"""Takes a PIL picture, and the car's `mask` if it has a parameter of that name. See docs/harmonizer.md."""

CONTEXT = 0.5  # of the car's width and height, shown on each side of it
LARGEST_WINDOW = 512  # pixels a side
FEWEST_PIXELS = 16  # of car that a teacher is asked about
SAMPLES = 2048


@dataclass(frozen=True, eq=False)
class Backdrop:
    """One view of the scene that a car is to stand in."""

    image: Tensor  # [3, H, W], 0 to 1, without the car
    camera: Cameras  # a pinhole, posed in the car's vehicle frame
    visible: Tensor | None = None  # [H, W], the share of each pixel where nothing hides the car

    def __post_init__(self) -> None:
        size = (self.camera.height, self.camera.width)
        if self.camera.world_to_camera.shape != (4, 4):
            raise InputError("a backdrop needs a single camera, not a batch")
        if self.image.shape != (3, *size) or not self.image.is_floating_point():
            found = f"{self.image.dtype} {list(self.image.shape)}"
            raise InputError(f"a backdrop's image must be float {[3, *size]} to match its camera, not {found}")
        if self.visible is not None and self.visible.shape != size:
            raise InputError(f"a backdrop's `visible` must be {list(size)}, not {list(self.visible.shape)}")

    def window_on(self, vehicle: Vehicle) -> Tensor | None:
        """(x0, y0, x1, y1) of the car and its surroundings, or None if the car is out of frame."""
        ends = [(-vehicle.length / 2, vehicle.length / 2), (-vehicle.width / 2, vehicle.width / 2), (0, vehicle.height)]
        pixels, depths = self.camera.project(torch.tensor(list(product(*ends))))
        frame = torch.tensor([self.camera.width, self.camera.height])
        low, high = (corner.clamp_min(0).minimum(frame) for corner in pixels.aminmax(dim=0))
        if depths.max() <= 0 or not (high - low).prod() >= FEWEST_PIXELS:
            return None
        margin = CONTEXT * (high - low)
        return torch.cat([(low - margin).floor().clamp_min(0), (high + margin).ceil().minimum(frame)])

    def around(self, vehicle: Vehicle) -> Backdrop:
        """Cut to `window_on` the car, and shrunk to the size that a teacher is shown."""
        if (box := self.window_on(vehicle)) is None:
            return self
        x0, y0, x1, y1 = box.int().tolist()
        scale = min(1.0, LARGEST_WINDOW / max(x1 - x0, y1 - y0))
        size = max(1, round((x1 - x0) * scale)), max(1, round((y1 - y0) * scale))
        image = resize(self.image[:, y0:y1, x0:x1].float(), *size)
        visible = None if self.visible is None else resize(self.visible[None, y0:y1, x0:x1].float(), *size)[0]
        return Backdrop(image, windowed(self.camera, box, *size), visible)


@dataclass(frozen=True)
class DistillationTarget:
    """Splats, drawn in proportion to how much of them shows, with the colours of their pixels."""

    splats: Tensor  # [SAMPLES], indices
    before: Tensor  # [SAMPLES, 3]
    after: Tensor  # [SAMPLES, 3], as the teacher has them


def to_pixels(picture: Image.Image) -> Tensor:
    """Values [C, H, W] between 0 and 1."""
    return torch.from_numpy(np.atleast_3d(np.array(picture))).permute(2, 0, 1) / 255


def _takes_mask(teacher: Teacher) -> bool:
    try:
        return "mask" in inspect.signature(getattr(teacher, "forward", teacher)).parameters
    except ValueError:  # written in C, with no signature
        return False


def _ask(teacher: Teacher, picture: Image.Image, mask: Image.Image) -> Tensor:
    """The teacher's version of the picture [3, H, W]."""
    with torch.no_grad():
        answer = teacher(picture.copy(), mask=mask) if _takes_mask(teacher) else teacher(picture.copy())
    if isinstance(answer, Tensor) and answer.ndim == 3 and len(answer) == 3:
        answer = answer.cpu().permute(1, 2, 0)
    values = np.array(answer.convert("RGB")) if isinstance(answer, Image.Image) else np.asarray(answer)
    is_float = values.dtype.kind == "f"
    if values.ndim != 3 or values.shape[2] != 3 or not values.size or not (is_float or values.dtype == np.uint8):
        found = f"{type(answer).__name__} of shape {list(values.shape)} and type {values.dtype}"
        raise InputError(f"a teacher must return a PIL image or an RGB array [H, W, 3] of uint8 or float, not {found}")
    if is_float and not (np.isfinite(values).all() and values.mean() <= 2):
        raise InputError("a teacher's float array must hold finite values from 0 to 1")
    pixels = torch.from_numpy(values.astype(np.float32)).permute(2, 0, 1) / (1 if is_float else 255)
    return resize(pixels.clamp(0, 1), *picture.size)


def distillation_target(vehicle: Vehicle, backdrop: Backdrop, teacher: Teacher) -> DistillationTarget | None:
    """None if too little of the car shows."""
    projected = project(vehicle.splats, backdrop.camera)
    colors = projected.colors.detach().clone().requires_grad_()
    drawn = composite(replace(projected, colors=colors))
    visible = torch.tensor(1.0) if backdrop.visible is None else backdrop.visible
    mask = drawn.alpha.detach() * visible
    if (mask > 0.8).sum() < FEWEST_PIXELS:
        return None
    picture = to_image(drawn.color.detach() * visible + backdrop.image * (1 - mask))
    before, after = to_pixels(picture), _ask(teacher, picture, to_image(mask.expand(3, -1, -1)).getchannel(0))

    # A picture's gradient in a splat's colour is the number of pixels that the splat fills.
    (filled,) = torch.autograd.grad((drawn.color[0] * ramp(mask, 0.8, 1) ** 2).sum(), colors)
    total = filled[:, 0].double().cumsum(0)
    splats = torch.searchsorted(total, (torch.arange(SAMPLES) + 0.5) / SAMPLES * total[-1])
    places = projected.footprints[:2, splats].T
    return DistillationTarget(splats, sample(before, places).T, sample(after, places).T)
