"""The list of formats."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from unposed3d.exporters import esmini, gltf, hugsim, mesh, nurec, openscenario, spz, supersplat, usd
from unposed3d.exporters.request import ExportRequest


@dataclass(frozen=True)
class Format:
    """A format has a catalog of any number of cars, or else is written one car at a time."""

    summary: str
    suffixes: tuple[str, ...] = ()  # of a car's one file, the usual one first; none if the format is a folder
    write_car: Callable[[ExportRequest, Path], None] | None = None
    write_catalog: Callable[[Iterable[ExportRequest], Path], None] | None = None
    needs_body: bool = False


FORMATS = {
    "supersplat": Format("PLY splats for SuperSplat and PlayCanvas", (".ply",), supersplat.write),
    "spz": Format("Compressed splats in Niantic's SPZ", (".spz",), spz.write),
    "gltf": Format("Splats in glTF, with KHR_gaussian_splatting", (".glb",), gltf.write),
    "usd": Format("Splats in OpenUSD, for Isaac Sim", (".usdc", ".usd", ".usda", ".usdz"), usd.write),
    "nurec": Format("External assets for NVIDIA NuRec", write_catalog=nurec.write),
    "hugsim": Format("A car for HUGSIM", write_car=hugsim.write),
    "openscenario": Format(
        "An OpenSCENARIO catalog with OBJ meshes", write_catalog=openscenario.write, needs_body=True
    ),
    "esmini": Format("An OpenSCENARIO catalog with models for esmini", write_catalog=esmini.write, needs_body=True),
    "mesh": Format("A textured glTF mesh with wheels and a collision hull", (".glb",), mesh.write, needs_body=True),
}
