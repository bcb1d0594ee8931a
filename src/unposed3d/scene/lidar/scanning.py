"""A lidar sweep as it would have been with the cars there."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from scipy.spatial import KDTree
from torch import Tensor

from unposed3d.asset import Vehicle
from unposed3d.asset.caching import per_vehicle
from unposed3d.body.parts import Part
from unposed3d.body.splatting import INSET
from unposed3d.geometry.images import LUMA
from unposed3d.meshing import closed_surface
from unposed3d.scene.cars.placed import PlacedCar
from unposed3d.scene.lidar.beams import Beams
from unposed3d.scene.lidar.raycasting import cast_rays
from unposed3d.scene.world.frames import RealObject, Sweep

RANGE_NOISE, INTENSITY_NOISE = 0.01, 0.03  # σ, in metres and of the full scale
COLOR_STRIDE = 10
# Intensity, of the sweep's full scale, of a black and a white patch that faces the sensor.
INTENSITIES = {
    Part.PAINT: (0.06, 0.45),
    Part.GLASS: (0.0, 0.0),
    Part.LAMP: (0.3, 0.7),
    Part.PLATE: (0.95, 1.0),
    Part.TRIM: (0.05, 0.35),
    Part.WHEEL: (0.04, 0.35),
}
GRAZING = 0.3  # the share of that which a surface keeps when seen edge-on
WEAKEST = 0.015  # an echo of this intensity is lost half the time
SIGNAL_RANGE = 40.0  # metres at which it takes twice that


@dataclass(frozen=True, eq=False)
class _Target:
    vertices: Tensor
    faces: Tensor
    normals: Tensor  # [F, 3]
    intensities: Tensor  # [F]; 0 gives no return


@per_vehicle
def _target(vehicle: Vehicle) -> _Target:
    surface, half = closed_surface(vehicle), torch.tensor([vehicle.length / 2, vehicle.width / 2, vehicle.height])
    a, b, c = corners = surface.vertices[surface.faces].unbind(1)
    splats = vehicle.splats[::COLOR_STRIDE]
    nearest = KDTree(splats.means, balanced_tree=False).query(sum(corners) / 3)[1]
    black, white = torch.tensor([INTENSITIES[part] for part in Part])[surface.parts.long()].T
    intensities = torch.lerp(black, white, (splats.colors[nearest] @ torch.tensor(LUMA)).clamp(0, 1))
    is_mirror = surface.vertices[surface.faces, 1].abs().amax(1) > half[1] + INSET / 2  # outside any label's box
    vertices = surface.vertices * (1 - INSET / half)  # where the splats are
    return _Target(vertices, surface.faces, F.normalize(torch.linalg.cross(b - a, c - a)), intensities * ~is_mirror)


def scan(
    sweep: Sweep, cars: Sequence[PlacedCar], objects: Sequence[RealObject], generator: torch.Generator
) -> tuple[Sweep, Tensor]:
    """The new sweep, and the number of the car that each of its points is on, or 0."""
    if not (cars and len(sweep.rows)):
        return sweep, torch.zeros(len(sweep.rows), dtype=torch.long)
    beams = Beams.of(sweep.rows[:, :3])
    rays = beams.directions @ sweep.to_world[:3, :3].T
    reach, owners, echoes = beams.free.clone(), torch.zeros_like(beams.rows), torch.zeros_like(beams.free)
    for car in cars:
        centre = car.pose[:3, 3] - sweep.origin
        clear = centre @ centre - (car.vehicle.length / 2 + car.vehicle.height) ** 2  # of a ball around the car
        near = (rays @ centre > (clear.sqrt() if clear > 0 else -torch.inf)).nonzero()[:, 0]
        target, turn = _target(car.vehicle), car.pose[:3, :3]
        distances, faces = cast_rays(-centre @ turn, rays[near] @ turn, target.vertices, target.faces)
        hit = distances < reach[near]
        near, distances, faces = near[hit], distances[hit], faces[hit]
        facing = -(rays[near] @ turn * target.normals[faces]).sum(-1)
        reach[near], owners[near] = distances, car.number
        echoes[near] = target.intensities[faces] * (GRAZING + (1 - GRAZING) * facing)

    guessed = ((owners > 0) & ~beams.returned).nonzero()[:, 0]
    for thing in objects:  # black paint swallows rays too
        enters, leaves = thing.box.crossing(sweep.origin, rays[guessed])
        echoes[guessed[(enters < leaves) & (enters < reach[guessed])]] = 0

    hits = owners.nonzero()[:, 0]
    range_noise, intensity_noise = torch.randn(2, len(hits), generator=generator).clamp(-2.5, 2.5)
    needed = 2 * WEAKEST * torch.rand(len(hits), generator=generator) * (1 + (reach[hits] / SIGNAL_RANGE) ** 2)
    rows, kept = sweep.rows[beams.rows], beams.returned.clone()
    kept[hits] = echoes[hits] > needed
    rows[hits, :3] = beams.directions[hits] * (reach[hits] + RANGE_NOISE * range_noise)[:, None]
    full_scale = sweep.rows[:, 3].nan_to_num(0, 0, 0).max()
    rows[hits, 3] = full_scale * (echoes[hits] + INTENSITY_NOISE * intensity_noise).clamp(0, 1)
    return replace(sweep, rows=rows[kept]), owners[kept]
