"""A vehicle in any light: drawn pixel by pixel from its materials, or with that light baked into its splats."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.asset.caching import per_vehicle
from unposed3d.asset.vehicle import Vehicle
from unposed3d.body.cabin import Cabin
from unposed3d.body.delighting import derive_materials
from unposed3d.body.lamps import emission
from unposed3d.body.materials import Materials
from unposed3d.body.splatting import normals_of
from unposed3d.geometry import Cameras, Splats, colors_to_sh
from unposed3d.geometry.color import to_linear
from unposed3d.geometry.lens import Distortion
from unposed3d.geometry.splats import SH_DC
from unposed3d.render import Rendering
from unposed3d.render.deferred import rasterize
from unposed3d.render.distorted import render_distorted
from unposed3d.render.harmonics import directional_basis
from unposed3d.render.light import Light
from unposed3d.render.shading import Surfels, developed, shade
from unposed3d.render.skies import load_light
from unposed3d.runtime.files import PathLike

SHARES = ("roughness", "metal", "coat", "occlusion", "transmission")
AVERTED = -0.3  # the cosine past which a splat faces away, and is hidden by the near side
INDOORS, LINING = 0.6, 0.015  # the share of the light that gets into the cabin, and the base colour of its walls
GLASS_TINT = (0.82, 1.0, 0.96)
BAKED_DEGREE, BAKED_VIEWS = 2, 12
USUAL_ELEVATION = math.radians(15)
USUAL_FACING, LEAST_BAKED_FACING = 0.8, 0.45  # cosines; a glare that shows from one view would be haze from the rest


@dataclass(frozen=True)
class LitRendering(Rendering):
    """`color` is on black. Over a picture, add that picture times `1 - opacity`."""

    opacity: Tensor  # [H, W], alpha less what shows through the windows


@per_vehicle
def materials_of(vehicle: Vehicle) -> Materials:
    """Those stored with the asset, or else ones derived from its splats."""
    body = vehicle.body_for("lighting")
    return body.materials or derive_materials(vehicle.splats, body.shape, body.parts)


def with_materials(vehicle: Vehicle) -> Vehicle:
    """The vehicle with its materials in its body, where they are saved, and outlast changes to its splats' colours."""
    return (
        vehicle
        if vehicle.body is None
        else replace(vehicle, body=replace(vehicle.body, materials=materials_of(vehicle)))
    )


@per_vehicle
def cabin_of(vehicle: Vehicle) -> Cabin | None:
    """None if the vehicle has no glass."""
    return Cabin.behind(vehicle.splats[materials_of(vehicle).transmission > 0], vehicle.width, vehicle.height)


def surfels_of(materials: Materials, lamps: Iterable[str] = ()) -> Surfels:
    shares = {name: getattr(materials, name)[:, None] for name in SHARES}
    return Surfels(materials.base_color, materials.normals, **shares, emission=emission(materials, lamps))


def render_lit(
    vehicle: Vehicle,
    camera: Cameras,
    light: Light | PathLike = "studio",
    lamps: Iterable[str] = (),
    distortion: Distortion | None = None,
) -> LitRendering:
    """Draw a vehicle from its materials.

    Args:
        vehicle: one with a body.
        camera: one unbatched camera, in the vehicle frame.
        light: a preset's name, a panorama's file, or what `load_light` made of either.
        lamps: those that are on, of head, tail, brake, left, right and reverse.
        distortion: of the camera's lens.
    """
    surfels = surfels_of(materials_of(vehicle), lamps)
    return draw_surfels(vehicle.splats, surfels, furniture_of(vehicle), camera, load_light(light), distortion)


def furniture_of(vehicle: Vehicle, driver: bool = False) -> Splats:
    """The cabin's splats, whose red is their brightness in a light of 1."""
    made = _furniture(vehicle)
    if driver not in made:
        cabin = cabin_of(vehicle)
        pieces = [piece.splats() for piece in cabin.furnishings(driver)] if cabin else [vehicle.splats[:0]]
        splats = Splats.concatenate(pieces)
        lit = splats.colors[:, :1] * (0.6 + 0.55 * normals_of(splats)[:, 2:])
        if cabin:
            lit *= (1 + 2.5 * (splats.means[:, 2:] - cabin.sill)).clamp(0.15, 1)
        made[driver] = replace(splats, sh=colors_to_sh(F.pad(lit - LINING, (0, 2)).clamp_min(0)))
    return made[driver]


_furniture: Callable[[Vehicle], dict[bool, Splats]] = per_vehicle(lambda _: {})


def draw_surfels(
    splats: Splats,
    surfels: Surfels,
    furniture: Splats,
    camera: Cameras,
    light: Light,
    distortion: Distortion | None,
    stain: Callable[[Tensor], Tensor] | None = None,
) -> LitRendering:
    """`stain` gives factors [P, 1] on the base colour at points [P, 3], for marks finer than the splats."""
    splats, facing = replace(splats, sh=splats.sh[:, :1]), camera.facing(splats.means, surfels.normals)
    near = (facing > AVERTED).nonzero()[:, 0]
    seen = rasterize(splats.map(lambda values: values.index_select(0, near)), surfels[near], camera, distortion)
    shown = (
        seen.surfels
        if stain is None
        else replace(seen.surfels, base_color=seen.surfels.base_color * stain(seen.points))
    )
    leaving, through = shade(shown, seen.sight, seen.points[:, 2:], light)
    clear = torch.zeros_like(through)
    if through.any():
        # Behind the near panes lie the furniture, and the far panes, whose green is what they let through.
        far = ((facing < 0) & (surfels.transmission[:, 0] > 0)).nonzero()[:, 0]
        panes = replace(splats[far], sh=colors_to_sh(F.pad(surfels.transmission[far], (1, 1))))
        behind = render_distorted(Splats.concatenate([furniture, panes]), camera, distortion)
        furnished, beyond, _ = seen.gather(behind.color).split(1, 1)
        leaving = leaving + through * (furnished + LINING) * _indoor_light(light)
        clear = (through * beyond) ** 0.8  # pictures are blended by their values, not by their light
    color = developed(leaving) * (1 - 0.5 * clear)
    return LitRendering(seen.picture(color), seen.alpha, seen.depth, seen.picture(1 - clear)[0])


def _indoor_light(light: Light) -> Tensor:
    return INDOORS * light.level * torch.tensor(GLASS_TINT)


def colors_seen(surfels: Surfels, splats: Splats, sight: Tensor, light: Light) -> Tensor:
    """The light [N, 3] that each splat sends against `sight` [N, 3], with a plain dark cabin behind its glass."""
    leaving, through = shade(surfels, sight, splats.means[:, 2:], light)
    return leaving + through * 2 * LINING * _indoor_light(light)


def usual_sight(normals: Tensor) -> Tensor:
    """The rays [N, 3] along which a passer-by mostly sees surfaces with these normals."""
    level = F.normalize(normals[:, :2] + torch.tensor([0.05, 0]), dim=1) * math.cos(USUAL_ELEVATION)
    return _kept_in_front(-F.pad(level, (0, 1), value=math.sin(USUAL_ELEVATION)), normals, USUAL_FACING)


def _kept_in_front(sight: Tensor, normals: Tensor, least: float = LEAST_BAKED_FACING) -> Tensor:
    """Rays that would graze a surface, or meet its back, are bent to meet its front."""
    facing = -(sight * normals).sum(1, keepdim=True)
    return F.normalize(sight - (facing.abs().clamp_min(least) - facing) * normals, dim=1)


def relight(
    vehicle: Vehicle, light: Light | PathLike | None, lamps: Iterable[str] = (), harmonics: bool = False
) -> Vehicle:
    """The vehicle with a light baked into its splats' colours, and without its preview.

    Args:
        vehicle: one with a body.
        light: as for `render_lit`; or None to keep the photos' light, and only switch lamps on.
        lamps: those that are on, of head, tail, brake, left, right and reverse.
        harmonics: let reflections move with the view, in harmonics of degree 2, which must turn with the car.
    """
    vehicle = with_materials(vehicle)
    splats, surfels = vehicle.splats, surfels_of(materials_of(vehicle), lamps)
    if light is None:
        sh, is_on = splats.sh.clone(), surfels.emission.any(1)
        sh[is_on, :1] = colors_to_sh(developed(to_linear(splats.colors[is_on]) + surfels.emission[is_on]))
    elif harmonics:
        sh = _harmonics(surfels, splats, load_light(light))
    else:
        sh = colors_to_sh(developed(colors_seen(surfels, splats, usual_sight(surfels.normals), load_light(light))))
    return replace(vehicle, splats=replace(splats, sh=sh), preview=None)


def _harmonics(surfels: Surfels, splats: Splats, light: Light) -> Tensor:
    """Fitted to views from all round at two heights, and held small where those leave them free."""
    turns = torch.arange(BAKED_VIEWS) * math.tau / BAKED_VIEWS
    fall = torch.tensor([0.08, 0.6]).repeat(BAKED_VIEWS // 2)
    rays = torch.stack([fall.cos() * turns.cos(), fall.cos() * turns.sin(), -fall.sin()], 1)
    basis = F.pad(directional_basis(rays.T, BAKED_DEGREE).T, (1, 0), value=SH_DC)
    restraint = torch.diag(F.pad(torch.full((basis.shape[1] - 1,), 0.1), (1, 0)))
    fit = torch.linalg.solve(basis.T @ basis + restraint, basis.T)
    sh = torch.zeros(len(splats), basis.shape[1], 3)
    for ray, weights in zip(rays, fit.T, strict=True):
        colors = developed(
            colors_seen(surfels, splats, _kept_in_front(ray.expand(len(splats), 3), surfels.normals), light)
        )
        sh.addcmul_(weights[:, None], colors[:, None] - 0.5)
    return sh
