"""The list of formats."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from unposed3d.asset.lighting import relight
from unposed3d.body.lamps import brightnesses
from unposed3d.exporters import esmini, gltf, hugsim, mesh, nurec, openscenario, spz, supersplat, usd, usd_mesh
from unposed3d.exporters.request import ExportRequest
from unposed3d.render.light import Light
from unposed3d.render.skies import load_light
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.files import PathLike


@dataclass(frozen=True)
class Format:
    """A format has a catalog of any number of cars, or else is written one car at a time."""

    summary: str
    suffixes: tuple[str, ...] = ()  # of a car's one file, the usual one first; none if the format is a folder
    write_car: Callable[[ExportRequest, Path], None] | None = None
    write_catalog: Callable[[Iterable[ExportRequest], Path], None] | None = None
    needs_body: bool = False
    turns_harmonics: bool = False  # whether its targets turn a splat's harmonics with the car
    has_materials: bool = False

    def checked_light(self, light: Light | PathLike | None, lamps: Sequence[str]) -> Light | None:
        brightnesses(lamps)
        if light is not None and self.has_materials:
            raise InputError("a mesh with materials takes its engine's light; give a light only to other formats")
        return None if light is None else load_light(light)

    def lit(self, request: ExportRequest, light: Light | None, lamps: Sequence[str]) -> ExportRequest:
        """With the light and the lamps baked into the splats, unless the format has materials."""
        if self.has_materials or not (light or lamps):
            return replace(request, lamps=lamps)
        return replace(request, vehicle=relight(request.vehicle, light, lamps, self.turns_harmonics))


FORMATS = {
    "supersplat": Format("PLY splats for SuperSplat and PlayCanvas", (".ply",), supersplat.write, turns_harmonics=True),
    "spz": Format("Compressed splats in Niantic's SPZ", (".spz",), spz.write, turns_harmonics=True),
    "gltf": Format("Splats in glTF, with KHR_gaussian_splatting", (".glb",), gltf.write, turns_harmonics=True),
    "usd": Format(
        "Splats in OpenUSD, for Isaac Sim", (".usdc", ".usd", ".usda", ".usdz"), usd.write, turns_harmonics=True
    ),
    "nurec": Format("External assets for NVIDIA NuRec", write_catalog=nurec.write),
    "hugsim": Format("A car for HUGSIM", write_car=hugsim.write),
    "openscenario": Format(
        "An OpenSCENARIO catalog with OBJ meshes", write_catalog=openscenario.write, needs_body=True
    ),
    "esmini": Format("An OpenSCENARIO catalog with models for esmini", write_catalog=esmini.write, needs_body=True),
    "mesh": Format(
        "A glTF mesh with materials, for engines", (".glb",), mesh.write, needs_body=True, has_materials=True
    ),
    "usd-mesh": Format("The same in OpenUSD", (".usdz",), usd_mesh.write, needs_body=True, has_materials=True),
}
