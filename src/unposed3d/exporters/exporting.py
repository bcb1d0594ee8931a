"""Exporting one vehicle or many, whole or not at all."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing
from pathlib import Path

from rich.progress import track

from unposed3d.asset import Vehicle
from unposed3d.asset.vehicle import RECORD_FILE, SPLATS_FILE
from unposed3d.exporters.cargo import Cargo, Sources, name_sources
from unposed3d.exporters.formats import FORMATS
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.files import PathLike, atomic_directory, atomic_file, check_destination
from unposed3d.splatfiles.checks import finite_splats

FILE_SUFFIXES = {suffix for format in FORMATS.values() for suffix in format.suffixes}
FILE_SUFFIXES |= {".gltf", ".splat", ".obj", ".fbx", ".xosc", ".xml", ".yaml", ".json", ".pth", ".zip"}


def export(
    vehicles: Sources,
    format: str,
    path: PathLike,
    *,
    shadow: bool = False,
    spin: float = 0.0,
    steer: float = 0.0,
    overwrite: bool = False,
    progress: bool = False,
) -> list[str]:
    """Write vehicles as a simulator or viewer expects them, and return the names that they were given.

    Args:
        vehicles: a vehicle, an asset's folder or a library; a list of those; or vehicles by name.
        format: one of `FORMATS`.
        path: a file with the format's suffix, for one car in a one-file format. Otherwise a folder.
        shadow: add the car's contact shadow, on the ground under it.
        spin: radians that the wheels have rolled forwards.
        steer: radians that the front wheels point to the left.
        overwrite: replace `path`, and everything in it, if it exists.
        progress: show a bar while several cars are written.

    Raises:
        InputError: with one line that names the cause. Nothing has been written.
    """
    if format not in FORMATS:
        raise InputError(f"there is no format {format!r}; choose from {', '.join(FORMATS)}")
    target, out, sources = FORMATS[format], Path(path), name_sources(vehicles)

    def load_in_turn() -> Generator[Cargo, None, None]:
        quiet = not progress or len(sources) == 1
        for name, source in track(sources.items(), "Exporting", transient=True, disable=quiet):
            vehicle = source if isinstance(source, Vehicle) else Vehicle.load(source)
            if not (len(vehicle.splats) and finite_splats(vehicle.splats).all()):
                raise InputError(f"{name} has no splats, or some whose values are not finite")
            if target.needs_body:
                vehicle.body_for(f"exporting {name} as {format}")
            yield Cargo(name, vehicle, shadow, spin, steer)

    if out.suffix.lower() in FILE_SUFFIXES and not out.is_dir():
        _check_file(out, format, len(sources), overwrite)
        assert target.write_car
        with atomic_file(out) as draft:
            target.write_car(next(load_in_turn()), draft)
        return list(sources)

    check_destination(out, overwrite, inputs=[source for source in sources.values() if isinstance(source, Path)])
    with atomic_directory(out, overwrite) as draft, closing(load_in_turn()) as cargoes:
        if target.write_catalog:
            target.write_catalog(cargoes, draft)
        elif target.write_car:
            is_whole_folder = len(sources) == 1 and not target.suffixes
            for cargo in cargoes:
                target.write_car(
                    cargo, draft if is_whole_folder else draft / (cargo.stem + "".join(target.suffixes[:1]))
                )
    return list(sources)


def _check_file(out: Path, format: str, cars: int, overwrite: bool) -> None:
    suffixes = FORMATS[format].suffixes
    if not suffixes:
        raise InputError(f"{format} is written as a folder, not as a file such as {out.name}")
    if cars > 1:
        raise InputError(f"{cars} cars need a folder, not a file such as {out.name}")
    if out.suffix.lower() not in suffixes:
        raise InputError(f"{format} is written as a {' or '.join(suffixes)} file, not as {out.name}")
    if out.resolve().name == SPLATS_FILE and out.resolve().with_name(RECORD_FILE).exists():
        raise InputError(f"{out} is an asset's own file; choose another name")
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists; choose another name or use --overwrite")
