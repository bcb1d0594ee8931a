"""Makes a good view of a car look as if it was caught in passing, for training and for scoring confidence."""

from __future__ import annotations

import io
import math
import random
from dataclasses import replace

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor
from torchvision.transforms.functional import pil_to_tensor, to_pil_image

from unposed3d.geometry.images import blur, pixel_centres, ramp, sample
from unposed3d.geometry.views import View, windowed

# Shares of degraded views.
HIDDEN, CUT_OFF, SMALL, BLURRED, BADLY_LIT = 0.28, 0.17, 0.7, 0.25, 0.6
SMALL_HEIGHTS = (24, 110)  # pixels
LEAST_LEFT = 0.45  # of the car's pixels, once it is hidden and cut off


def log_uniform(low: float, high: float) -> float:
    return math.exp(random.uniform(math.log(low), math.log(high)))


def _clouds(like: Tensor, cells: int) -> Tensor:
    """Smooth noise [H, W] of about unit spread, with `cells` bumps down the image."""
    height, width = like.shape[-2:]
    noise = torch.randn(1, 1, cells, max(2, cells * width // height))
    return F.interpolate(noise, (height, width), mode="bicubic")[0, 0]


def _obstacle(view: View) -> tuple[Tensor, Tensor]:
    """The cover [H, W] and colours [3, H, W] of a car, a post, a person or a hedge in front of the view's car."""
    low, high = view.box.view(2, 2)
    pixels = pixel_centres(view.camera.width, view.camera.height)
    x, y = ((pixels - low) / (high - low)).unbind(-1)
    kind = random.choices(("car", "post", "person", "hedge"), (5, 1.5, 1.5, 1.5))[0]
    if kind == "car":
        shift = torch.tensor([random.choice((-1, 1)) * random.uniform(0.45, 0.95), random.uniform(0.1, 0.55)])
        scale = torch.tensor([random.choice((-1, 1)), 1]) * random.uniform(1, 1.4)
        middle = (low + high) / 2
        other = sample(view.layers, middle + (pixels - middle - shift * (high - low)) / scale, "zeros")
        return other[3], other[:3].roll(1, 0) * log_uniform(0.4, 1)
    across = (x - random.uniform(0.1, 0.9)).abs() * (high - low)[0] / (high - low)[1]  # in heights of the car
    if kind == "post":
        inside = across < random.uniform(0.02, 0.1)
    elif kind == "person":
        inside = (across + 0.04 * _clouds(x, 5) < 0.16) & (y > random.uniform(-0.3, 0.3))
    else:
        inside = y + random.gauss(0, 0.2) * (x - 0.5) + random.uniform(0, 0.05) * _clouds(x, 8) > random.uniform(
            0.6, 0.9
        )
    return inside.float(), (0.6 * torch.rand(3, 1, 1) + 0.08 * _clouds(x, 20)).clamp(0, 1)


def partly_hidden(view: View) -> View:
    cover, colors = _obstacle(view)
    return View(view.image.lerp(colors, cover), view.mask * (1 - cover), view.camera, view.hidden.maximum(cover))


def cut_off(view: View) -> View:
    """With one end of the car, its wheels, or both, beyond the frame."""
    x0, y0, x1, y1 = view.box.tolist()
    left, right, bottom = 0, view.camera.width, view.camera.height
    sides = random.choices(("l", "r", "b", "lb", "rb"), (3, 3, 1, 1, 1))[0]
    lost = random.uniform(0.03, 0.4) * (x1 - x0)
    left, right = round(x0 + lost) if "l" in sides else left, round(x1 - lost) if "r" in sides else right
    bottom = round(y1 - random.uniform(0.03, 0.25) * (y1 - y0)) if "b" in sides else bottom
    camera = windowed(view.camera, torch.tensor([left, 0.0, right, bottom]), right - left, bottom)
    return View.of_layers(view.layers[:, :bottom, left:right], camera)


def badly_lit(view: View) -> View:
    """Dark, against the light, or in harsh sun with patches of shade."""
    image = view.image
    down = torch.linspace(-1, 1, image.shape[1])[:, None]
    image = image * (1 - random.uniform(0, 0.5) * ramp(down, -0.3, 0.9))  # streets light a car from above
    kind = random.choice(("dark", "backlit", "harsh", "harsh"))
    if kind == "dark":
        image = image ** random.uniform(1, 1.5) * log_uniform(0.2, 0.7)
    elif kind == "backlit":
        image = image.lerp(torch.ones(()), 1 - view.mask).lerp(0.3 * image, view.mask * random.uniform(0.5, 1))
        image = image.lerp(blur(image, 0.04 * image.shape[1]).maximum(image), 0.5) + random.uniform(0, 0.15)
    else:
        sunlit = ramp(_clouds(image, random.randint(2, 7)) - random.gauss(0, 1.5) - down, -0.2, 0.2)
        image = image ** random.uniform(1, 1.8) * (random.uniform(0.4, 0.9) + random.uniform(0.3, 1.1) * sunlit)
    warmth = random.gauss(-0.02, 0.06)
    return replace(view, image=(image * torch.tensor([1 + warmth, 1, 1 - warmth]).view(3, 1, 1)).clamp(0, 1))


def shrunk(view: View, car_height: float) -> View:
    """With the car at most `car_height` pixels tall, and its mask as rough as a segmenter's is then."""
    small = view.shrunk(car_height)
    level = (0.5 + random.gauss(0, 0.08) + 0.1 * _clouds(small.mask, 6)).clamp(0.15, 0.85)
    return replace(small, mask=(blur(small.mask, random.uniform(0.6, 1.3)) > level).float())


def blurred(view: View) -> View:
    """Out of focus, or smeared sideways by movement."""
    height = view.car_height
    smear = 2 * round(random.uniform(0, 0.05) * height) + 1
    image = blur(view.image, random.uniform(0.003, 0.02) * height)
    return replace(view, image=F.avg_pool2d(image, (1, smear), 1, (0, smear // 2), count_include_pad=False))


def compressed(view: View) -> View:
    noisy = view.image + random.uniform(0, 0.15) ** 2 * torch.randn_like(view.image)
    file = io.BytesIO()
    to_pil_image(noisy.clamp(0, 1)).save(file, "JPEG", quality=random.randint(45, 95))
    return replace(view, image=pil_to_tensor(Image.open(file)) / 255)


def degraded(view: View) -> View:
    """With a random few of the faults above. The camera still matches the image."""
    area = float(view.mask.sum())
    height = view.car_height
    view = replace(view, image=(view.image * log_uniform(0.15, 1)).lerp(view.image, view.mask))
    for share, obstruct in ((HIDDEN, partly_hidden), (CUT_OFF, cut_off)):
        if random.random() < share and (obstructed := obstruct(view)).mask.sum() > LEAST_LEFT * area:
            view = obstructed
    if random.random() < SMALL:
        small = shrunk(view, log_uniform(*SMALL_HEIGHTS) * view.car_height / height)
        view = small if small.mask.sum() > 50 else view
    for share, spoil in ((BADLY_LIT, badly_lit), (BLURRED, blurred)):
        if random.random() < share:
            view = spoil(view)
    return compressed(view)
