"""One car as a frame's camera would have recorded it."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.asset import Vehicle
from unposed3d.asset.caching import per_vehicle
from unposed3d.geometry import Splats
from unposed3d.geometry.boxes import moved
from unposed3d.geometry.views import windowed
from unposed3d.render.conventions import BLUR_VARIANCE
from unposed3d.render.distorted import render_distorted
from unposed3d.scene.cars.placed import PlacedCar
from unposed3d.scene.drawing.lighting import draw_car
from unposed3d.scene.measuring.camera_response import CameraResponse
from unposed3d.scene.measuring.surroundings import RAISED, Surroundings
from unposed3d.scene.world.frames import Frame
from unposed3d.scene.world.windows import Window

# Splats are drawn at least a pixel wide, so a distant car would swell. It is drawn larger, and shrunk.
FINEST_NEEDED, MOST_ENLARGED = 64, 12  # pixels a metre, and times
MOST_EDGE_BLUR = 0.009  # metres; sharpening can't undo more
FAINT = 0.05  # the alpha under which a pixel's depth means little


@dataclass(frozen=True, eq=False)
class Layer:
    window: Window
    color: Tensor  # [3, h, w], times alpha
    alpha: Tensor  # [h, w], the share that the car covers
    opacity: Tensor  # [h, w], that less what shows through its windows
    distance: Tensor  # [h, w], metres from the camera
    openness: Tensor  # [h, w], the share that no real thing hides


def draw(car: PlacedCar, surroundings: Surroundings, look: CameraResponse) -> Layer | None:
    """None if the car is out of the picture."""
    frame = surroundings.frame
    pixels, ahead = frame.pixels_of(moved(car.hull_points, car.pose))
    away = float((car.pose[:3, 3] - frame.eye).norm().clamp_min(0.1))
    density = float(frame.camera.focal.mean()) / away  # pixels a metre
    if not ahead.any():
        return None
    window = Window.around(pixels[ahead], 2 + 3 * max(look.blur) + 0.12 * density) & frame.window
    if not window.area:
        return None

    times = min(math.ceil(FINEST_NEEDED / density), MOST_ENLARGED)
    camera = windowed(car.camera(frame), torch.tensor(window).float(), times * window.width, times * window.height)
    drawn = draw_car(car, camera, frame.distortion)
    layers = F.avg_pool2d(torch.cat([drawn.color, drawn.alpha[None], (drawn.alpha * drawn.depth)[None]]), times)
    solid = layers[3] > FAINT
    if not solid.any():
        return None
    distance = layers[4] / (layers[3] * frame.camera_rays(window)[..., 2]).clamp_min(1e-4)
    distance = distance.where(solid, distance[solid].mean())

    own_blur = math.sqrt((1 - times**-2) / 12 + BLUR_VARIANCE / times**2 + (_edge_blur(car.vehicle) * density) ** 2)
    layers = look.focused(layers[:4], own_blur)
    if frame.splats is None:
        openness = surroundings.openness(window, distance, car.pose)
    else:
        openness = _behind_splats(car, frame, frame.splats, window)
    opacity = layers[3] * (1 - F.avg_pool2d((drawn.alpha - drawn.opacity)[None], times)[0])
    return Layer(window, layers[:3], layers[3], opacity, distance, openness)


@per_vehicle
def _edge_blur(vehicle: Vehicle) -> float:
    """σ of an edge in the car's texture, in metres. Most splats lie on edges, where their sizes differ."""
    return min(float(vehicle.splats.scales.amax(1).median()), MOST_EDGE_BLUR)


def _behind_splats(car: PlacedCar, frame: Frame, scene: Splats, window: Window) -> Tensor:
    """What a splat scene lets through. Its mean depth would be wrong wherever it is partly clear."""
    offsets = scene.means - frame.eye
    distances = offsets.norm(dim=-1)
    away = (car.pose[:3, 3] - frame.eye).norm()
    raised = (scene.means - car.pose[:3, 3]) @ car.pose[:3, 2] > RAISED
    nearby = (raised & (distances < away + car.vehicle.length)).nonzero()[:, 0]
    near, far = car.box.crossing(frame.eye, offsets[nearby] / distances[nearby, None].clamp_min(1e-6))
    in_front = nearby[distances[nearby] < torch.minimum(near, far.maximum(away))]
    if not len(in_front):
        return torch.ones(window.height, window.width)
    camera = windowed(frame.camera, torch.tensor(window).float(), window.width, window.height)
    return 1 - render_distorted(replace(scene, sh=scene.sh[:, :1])[in_front], camera, frame.distortion).alpha
