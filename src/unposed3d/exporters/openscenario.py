"""An OpenSCENARIO catalog whose visuals are Wavefront OBJ meshes."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from unposed3d.exporters.catalog import Piece, write_catalog
from unposed3d.exporters.request import ExportRequest


def write(cargoes: Iterable[ExportRequest], folder: Path) -> None:
    write_catalog(cargoes, folder, ".obj", _write_obj)


def _write_obj(pieces: list[Piece], path: Path) -> None:
    library = path.with_suffix(".mtl")
    library.write_text("".join(dict.fromkeys(map(_material, pieces))), "utf-8")
    with path.open("w", encoding="utf-8") as file:
        file.write(f"mtllib {library.name}\n")
        first = 1
        for piece in pieces:
            mesh = piece.triangles.moved(piece.pose)
            file.write(f"o {piece.name}\nusemtl {piece.texture}\n")
            np.savetxt(file, mesh.vertices, "v %.6f %.6f %.6f")
            np.savetxt(file, mesh.normals, "vn %.4f %.4f %.4f")
            np.savetxt(file, mesh.uv, "vt %.6f %.6f")
            np.savetxt(file, (mesh.faces + first).repeat_interleave(3, 1), "f" + 3 * " %d/%d/%d")
            first += len(mesh.vertices)


def _material(piece: Piece) -> str:
    color, mapped = ("0 0 0", "map_d") if piece.is_shadow else ("1 1 1", "map_Kd")
    return f"newmtl {piece.texture}\nKa {color}\nKd {color}\nKs 0 0 0\n{mapped} {piece.texture}\n"
