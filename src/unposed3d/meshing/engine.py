"""A vehicle for a game engine: meshes cut up by material, at three levels of detail, and their textures."""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from PIL import Image
from scipy.spatial import KDTree
from torch import Tensor

from unposed3d.asset import Vehicle
from unposed3d.asset.lighting import cabin_of, materials_of
from unposed3d.asset.viewing import to_image
from unposed3d.body import Shape
from unposed3d.body.cabin import Cabin
from unposed3d.body.chassis import Wheel
from unposed3d.body.delighting import CLEAREST
from unposed3d.body.lamps import COLORS, Lamp, glow
from unposed3d.body.materials import Materials
from unposed3d.body.skin import depth_in
from unposed3d.geometry.color import to_srgb
from unposed3d.geometry.images import sample
from unposed3d.meshing.baking import Baker, centred_colors
from unposed3d.meshing.hull import collision_hull
from unposed3d.meshing.solids import COARSE, DISTANT, FINE, body_solid, loose_wheels
from unposed3d.meshing.triangles import Triangles, grid_faces
from unposed3d.render.shading import HEAD_ON

TEXTURE_SCALE = 2
LINING_DEPTH = 0.015  # metres under the paint
FURNITURE_STEPS = (8, 12)
BASE_BONE = "Vehicle_Base"
COAT_ROUGHNESS = 0.03

# The names of materials. Each lamp has its own, so that an engine can switch it.
PAINT, WHEEL, GLASS, CABIN, SEATS = "paint", "wheel", "glass", "cabin", "seats"
LAMP_MATERIALS = {f"lamp_{lamp.name.lower()}": lamp for lamp in COLORS}
PLAIN_GREYS = {CABIN: 0.025, SEATS: 0.09}
# Blending would fade a pane's reflections with its opacity, so it is a dark mirror that makes up for that.
GLASS_OPACITY = 1 - CLEAREST
GLASS_REFLECTANCE = HEAD_ON / GLASS_OPACITY

Pieces = dict[str, Triangles]  # by material


@dataclass(frozen=True, eq=False)
class Textures:
    base_color: Image.Image  # sRGB
    finish: Image.Image  # clear coat, roughness, metal, and the gloss of what has no coat
    normals: Image.Image  # in tangent space, with green up
    glow: Image.Image  # sRGB, of the lamps


@dataclass(frozen=True, eq=False)
class Level:
    body: Pieces  # which together are one closed solid
    cabin: Pieces
    wheels: dict[Wheel, Triangles]  # each about its own centre


@dataclass(frozen=True, eq=False)
class EngineMesh:
    levels: list[Level]  # from the finest
    hull: Triangles  # around the body; an engine gives wheels their own shapes
    textures: Textures


def bone_of(wheel: Wheel) -> str:
    """Its name in CARLA's skeleton, such as Wheel_Front_Left."""
    return f"wheel_{wheel.name}".title()


def build_engine_mesh(vehicle: Vehicle) -> EngineMesh:
    shape, materials, cabin = vehicle.body_for("a mesh").shape, materials_of(vehicle), cabin_of(vehicle)
    textures, clear = _baked(vehicle, shape, materials)
    bodies = [body_solid(shape, detail) for detail in (FINE, COARSE, DISTANT)]
    inside = _cabin(cabin, _windows_apart(bodies[1], clear)[PAINT]) if cabin else {}
    levels = []
    for body, detail in zip(bodies, (FINE, COARSE, DISTANT), strict=True):
        is_see_through = cabin is not None and detail is not DISTANT
        pieces = _windows_apart(body, clear) if is_see_through else {PAINT: body}
        pieces |= _lamps_apart(pieces[PAINT], vehicle.splats.means, materials.lamps)
        pieces = {name: piece for name, piece in pieces.items() if len(piece.faces)}
        levels.append(Level(pieces, inside if is_see_through else {}, loose_wheels(shape, detail)))
    return EngineMesh(levels, collision_hull(bodies[0].vertices), textures)


def _baked(vehicle: Vehicle, shape: Shape, materials: Materials) -> tuple[Textures, Tensor]:
    """The textures, and an image [H, W] of how many pixels inside the clear glass each one is."""
    baker, lit = Baker.of(vehicle, shape, TEXTURE_SCALE), materials.occlusion
    base_color = (
        to_srgb(materials.base_color * lit[:, None]) + centred_colors(vehicle) - vehicle.splats.colors.clamp_min(0)
    )
    finish = torch.stack([materials.coat * lit, materials.roughness, materials.metal, (1 - materials.coat) * lit], 1)
    rest = torch.stack([to_srgb(glow(materials)), materials.transmission / CLEAREST], 1)
    values = torch.cat([base_color, finish, baker.in_tangent_space(materials.normals), rest], 1)
    in_wells = torch.tensor([0.04, 0.04, 0.04, 0, 1, 0, 0.1, 0, 0, 1, 0, 0])
    base_color, finish, normals, lamps, clear = baker.bake(values, in_wells).split([3, 4, 3, 1, 1])
    normals = normals / normals.square().sum(0).sqrt().clamp_min(1e-6)
    images = map(to_image, (base_color, finish, normals / 2 + 0.5, lamps.expand(3, -1, -1)))
    both_sides = F.avg_pool2d(clear, TEXTURE_SCALE)[0].unflatten(0, (2, -1)).mean(0)
    return Textures(*images), depth_in(both_sides > 0.5)


def _windows_apart(body: Triangles, clear: Tensor) -> Pieces:
    pixels = torch.stack([body.uv[:, 0], body.uv[:, 1] % 0.5 * 2], 1) * torch.tensor(clear.shape[::-1])
    glass, paint = body.split_along(sample(clear[None], pixels)[0])
    return {PAINT: paint, GLASS: glass}


def _lamps_apart(body: Triangles, means: Tensor, lamps: Tensor) -> Pieces:
    """Each face that touches a lamp goes to the nearest one. The glow's texture gives the outline."""
    if not lamps.any():
        return {PAINT: body}
    corners, members = body.vertices[body.faces], lamps.nonzero()[:, 0]
    centres = corners.mean(1)
    distances, nearest = map(torch.from_numpy, KDTree(means[members]).query(centres))
    touches = distances < (corners - centres[:, None]).norm(dim=-1).amax(1) + 2 * LINING_DEPTH
    owners = lamps[members[nearest]] * touches
    return {name: body.only(owners == lamp) for name, lamp in ({PAINT: Lamp.NONE} | LAMP_MATERIALS).items()}


def _cabin(cabin: Cabin, shell: Triangles) -> Pieces:
    """The furniture, and the shell's inside, which an engine would otherwise leave out."""
    shell = shell.only(shell.vertices[shell.faces][..., 1].abs().amax(1) < cabin.width / 2 + LINING_DEPTH)
    lining = replace(
        shell, vertices=shell.vertices - LINING_DEPTH * shell.normals, faces=shell.faces.flip(1), normals=-shell.normals
    )
    pieces: dict[str, list[Triangles]] = {CABIN: [lining], SEATS: []}
    for furnishing in cabin.furnishings():
        points = furnishing.grid(*FURNITURE_STEPS)
        solid = Triangles.smooth(points.flatten(0, 1), grid_faces(*points.shape[:2]), points.flatten(0, 1)[:, :2] * 0)
        pieces[min(PLAIN_GREYS, key=lambda name: abs(PLAIN_GREYS[name] - furnishing.grey))].append(solid)
    return {name: Triangles.joined(solids) for name, solids in pieces.items()}
