"""An OpenSCENARIO catalog whose visuals are Wavefront OBJ meshes."""

from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

import numpy as np

from unposed3d.asset.contact import contact_shadow, opacity_of
from unposed3d.exporters.cargo import Cargo, shadow_decal
from unposed3d.exporters.catalog import to_rear_axle, write_catalog
from unposed3d.meshing import Triangles, build_mesh

MATERIAL = "newmtl {name}\nKa 1 1 1\nKd 1 1 1\nKs 0 0 0\nmap_Kd {texture}\n"


def write(cargoes: Iterable[Cargo], folder: Path) -> None:
    write_catalog(cargoes, folder, _write_obj)


def _write_obj(cargo: Cargo, folder: Path) -> Path:
    car, stem = build_mesh(cargo.vehicle), cargo.stem
    car.texture.save(folder / f"{stem}.png", compress_level=3)
    materials = MATERIAL.format(name="car", texture=f"{stem}.png")
    pieces = {"body": car.body} | {f"wheel_{wheel.name}": mesh for wheel, mesh in car.placed_wheels.items()}
    if cargo.shadow:
        shadow = contact_shadow(cargo.vehicle)
        pieces["shadow"], image = shadow_decal(shadow, opacity_of(shadow.values))
        image.save(folder / f"{stem}.shadow.png")
        materials += MATERIAL.format(name="shadow", texture=f"{stem}.shadow.png") + f"map_d {stem}.shadow.png\n"
    (folder / f"{stem}.mtl").write_text(materials, "utf-8")

    with (path := folder / f"{stem}.obj").open("w", encoding="utf-8") as file:
        file.write(f"mtllib {stem}.mtl\n")
        first = 1
        for name, mesh in pieces.items():
            file.write(f"o {name}\nusemtl {'shadow' if name == 'shadow' else 'car'}\n")
            _write_triangles(file, mesh.moved(to_rear_axle(cargo.vehicle)), first)
            first += len(mesh.vertices)
    return path


def _write_triangles(file: TextIO, mesh: Triangles, first: int) -> None:
    np.savetxt(file, mesh.vertices, "v %.6f %.6f %.6f")
    np.savetxt(file, mesh.normals, "vn %.4f %.4f %.4f")
    np.savetxt(file, np.c_[mesh.uv[:, 0], 1 - mesh.uv[:, 1]], "vt %.6f %.6f")
    np.savetxt(file, (mesh.faces + first).repeat_interleave(3, 1), "f" + 3 * " %d/%d/%d")
