"""Training patches: real cars, turned and scaled, with drawn plates added, as poor cameras would show them."""

import math
import random

import cv2
import numpy as np
import torch
import torch.nn.functional as F

from recipes.plates.synthetic import GENERATOR, draw_plate
from unposed3d.photos.plate_network import CAR_SIDE, STRIDE

SIZE = np.array([112, 80])
DRAWINGS = 1500
ON_PLATE, ON_LOOKALIKE = 0.42, 0.23  # shares of the patches, once there are labels
REDRAWN, ADDED = 0.35, 0.3  # the odds that a real plate gets a drawn one over it, and that one is added anywhere
SUBPIXEL_BITS = 4


def _log_uniform(low, high):
    return math.exp(random.uniform(math.log(low), math.log(high)))


def _fill(layer, corners):
    cv2.fillConvexPoly(layer, np.int32((corners - 0.5) * 2**SUBPIXEL_BITS), 255, cv2.LINE_8, SUBPIXEL_BITS)


def _grown(corners, factor):
    return corners.mean(0) + factor * (corners - corners.mean(0))


def _anywhere(aspect):
    """The corners of a plate that is seen from any side, somewhere in a patch."""
    height, yaw = _log_uniform(11, 30) * (2 / aspect) ** 0.35, random.uniform(-1.25, 1.25)
    across = aspect * height * np.array([math.cos(yaw), math.sin(yaw) * random.uniform(-0.1, 0.35)])
    down = height * np.array([random.gauss(0, 0.1), random.uniform(0.8, 1)])
    return SIZE * GENERATOR.uniform(0.2, 0.8, 2) + np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) @ [across, down] / 2


def _paste(patch, picture, corners):
    """Lay a picture over a parallelogram, as softly as a lens would."""
    size = np.maximum(np.linalg.norm(corners[1:3] - corners[:2], axis=1) * random.uniform(0.75, 1.4), 3).astype(int)
    layers = cv2.cvtColor(cv2.resize(picture, size, interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2RGBA)
    warp = cv2.getAffineTransform(np.float32([[0, 0], [size[0], 0], size]) - 0.5, np.float32(corners[:3]) - 0.5)
    layers = cv2.warpAffine(layers, warp, SIZE)
    cv2.add(cv2.multiply(patch, cv2.merge([255 - layers[..., 3]] * 3), scale=1 / 255), layers[..., :3].copy(), patch)


def _lit(plate, light):
    """Faded, tinted, and perhaps in the shadow of the boot's lid."""
    rows = np.linspace(0, 1, len(plate), dtype=np.float32)[:, None, None]
    shade = 1 - random.choice((0, 0.3, 0.7)) * random.random() * np.clip((random.random() - rows) * 8, 0, 1)
    faded = plate + (plate.mean() - plate) * random.uniform(0, 0.75) ** 2
    return np.uint8(np.clip(faded * shade * light * GENERATOR.uniform(0.93, 1.07, 3), 0, 255))


def _filmed(patch):
    if random.random() < 0.3:
        patch = cv2.GaussianBlur(patch, (5, 5), random.uniform(0.4, 1.1))
    gain, floor = (_log_uniform(0.4, 1.6), random.uniform(0, 0.25) ** 2 * 4) if random.random() < 0.6 else (1, 0)
    levels = np.linspace(0, 1, 256)[:, None] ** _log_uniform(0.65, 1.6) * gain * GENERATOR.uniform(0.9, 1.1, 3)
    patch = cv2.LUT(patch, np.uint8(255 * np.clip(floor + (1 - floor) * levels, 0, 1))[None])
    if random.random() < 0.12:
        patch = cv2.cvtColor(cv2.cvtColor(patch, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    if random.random() < 0.3:
        patch = cv2.add(patch, GENERATOR.integers(0, random.randint(2, 14), patch.shape, np.uint8))
    if random.random() < 0.3:
        stored = cv2.imencode(".jpg", patch, [cv2.IMWRITE_JPEG_QUALITY, random.randint(35, 90)])[1]
        patch = cv2.imdecode(stored, cv2.IMREAD_COLOR)
    return patch


class Patches:
    def __init__(self, cars):
        self.cars, self.drawings = cars, [draw_plate() for _ in range(DRAWINGS)]
        self.plates = [(car, corners) for car in cars for corners in car.plates]
        self.lookalikes = [(car, corners) for car in cars for corners in car.lookalikes]

    def batch(self, count):
        """Images [B, 3, H, W], and at the network's stride the plates' cover and where that is known."""
        layers = torch.from_numpy(np.stack([self._patch() for _ in range(count)])).permute(0, 3, 1, 2) / 255
        return layers[:, :3], *F.avg_pool2d(layers[:, 3:], STRIDE).chunk(2, 1)

    def _subject(self):
        """A car, and the point of its photo that the patch is near."""
        choice = random.random()
        if self.plates and choice < ON_PLATE + ON_LOOKALIKE:
            car, corners = random.choice(self.plates if choice < ON_PLATE else self.lookalikes)
            return car, corners.mean(0)
        car = random.choice(self.plates)[0] if self.plates and random.random() < 0.5 else random.choice(self.cars)
        x0, y0, x1, y1 = car.box
        return car, np.array([random.uniform(x0, x1), random.triangular(y0, y1, (y0 + 2 * y1) / 3)])

    def _patch(self):
        car, centre = self._subject()
        roll = random.gauss(0, 0.3 if random.random() < 0.2 else 0.06)
        turn = np.array([[math.cos(roll), -math.sin(roll)], [math.sin(roll) + random.gauss(0, 0.06), math.cos(roll)]])
        stretch = np.array([random.choice((-1, 1)) * _log_uniform(0.8, 1.2), 1])
        linear = turn * stretch * CAR_SIDE / car.side * _log_uniform(0.72, 1.4)
        shift = SIZE * GENERATOR.uniform(0.22, 0.78, 2) - linear @ centre
        warp = np.column_stack([linear, shift + linear.sum(1) / 2 - 0.5])  # OpenCV's pixel centres are whole numbers
        layers = cv2.warpAffine(car.pixels, warp, SIZE, borderMode=cv2.BORDER_REPLICATE)
        patch, cover = layers[..., :3].copy(), np.zeros(SIZE[::-1], np.uint8)
        known = layers[..., 3] * bool(car.plates)  # a car shows one plate at most
        for corners in car.lookalikes:
            _fill(known, corners @ linear.T + shift)

        plates = []
        for corners in (corners @ linear.T + shift for corners in car.plates):
            if random.random() < REDRAWN:
                aspect = np.divide(*np.linalg.norm(corners[1:3] - corners[:2], axis=1))
                options = random.sample(self.drawings, 3)
                plate = min(options, key=lambda plate: abs(0.85 * plate.shape[1] / len(plate) - aspect))
                corners = _grown(corners, 1.12)
                self._fix(patch, plate, corners)
            plates.append(corners)
        if random.random() < 0.15:  # so that a pasted edge is no sign of a plate
            other = random.choice(self.cars).pixels
            y, x = (random.randrange(max(side - 48, 1)) for side in other.shape[:2])
            if not plates:
                _paste(patch, other[y : y + 20, x : x + 48, :3], _anywhere(random.uniform(2, 4)))
        if not plates and random.random() < (ADDED if self.plates else 0.8):
            plate = random.choice(self.drawings)
            plates.append(_anywhere(plate.shape[1] / len(plate)))
            self._fix(patch, plate, plates[0])
        for corners in plates:
            _fill(cover, corners)
            _fill(known, _grown(corners, 1.6))
        return np.dstack([_filmed(patch), cover, known])

    @staticmethod
    def _fix(patch, plate, corners):
        light = random.uniform(0.35, 1.1) * (0.6 + 0.4 * patch[::4, ::4].max() / 255)
        if random.random() < 0.45:
            holder = np.full((4, 4, 3), random.choice((15, 15, 40, 170)) * light, np.uint8)
            _paste(patch, holder, _grown(corners, random.uniform(1.06, 1.25)))
        _paste(patch, _lit(plate, light), corners)
