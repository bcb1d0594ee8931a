"""Triangles for engines and sensors that can't use splats."""

from unposed3d.meshing.closed import ClosedSurface, closed_surface
from unposed3d.meshing.engine import EngineMesh, build_engine_mesh
from unposed3d.meshing.hull import collision_hull
from unposed3d.meshing.textured import CarMesh, build_mesh
from unposed3d.meshing.triangles import Triangles

__all__ = [
    "CarMesh",
    "ClosedSurface",
    "EngineMesh",
    "Triangles",
    "build_engine_mesh",
    "build_mesh",
    "closed_surface",
    "collision_hull",
]
