"""A vehicle as a textured mesh, with wheels that can turn."""

from __future__ import annotations

from dataclasses import dataclass

from PIL import Image

from unposed3d.asset import Vehicle
from unposed3d.asset.viewing import to_image
from unposed3d.body.chassis import Wheel
from unposed3d.meshing.baking import bake_texture
from unposed3d.meshing.solids import FINE, body_solid, loose_wheels
from unposed3d.meshing.triangles import Triangles


@dataclass(frozen=True, eq=False)
class CarMesh:
    """Five closed solids that share one texture, with the vehicle frame's axes."""

    body: Triangles
    wheels: dict[Wheel, Triangles]  # each about its own centre
    texture: Image.Image

    @property
    def whole(self) -> Triangles:
        return Triangles.joined([self.body, *(mesh.moved(wheel.pose()) for wheel, mesh in self.wheels.items())])


def build_mesh(vehicle: Vehicle) -> CarMesh:
    shape = vehicle.body_for("a mesh").shape
    return CarMesh(body_solid(shape, FINE), loose_wheels(shape, FINE), to_image(bake_texture(vehicle, shape)))
