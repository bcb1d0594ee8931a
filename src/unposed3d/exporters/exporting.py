"""Exporting one vehicle or many, whole or not at all."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing
from pathlib import Path

from rich.progress import track

from unposed3d.asset import Vehicle
from unposed3d.asset.vehicle import RECORD_FILE, SPLATS_FILE
from unposed3d.exporters.formats import FORMATS
from unposed3d.exporters.naming import Sources, file_stem, name_sources
from unposed3d.exporters.request import ExportRequest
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
        path: for one car in a one-file format, that file or a folder to put it in. Otherwise a folder to fill.
        shadow: add the car's contact shadow, on the ground under it.
        spin: radians that the wheels have rolled forwards.
        steer: radians that the front wheels point to the left.
        overwrite: replace that file, or the folder to fill with everything in it, if it exists.
        progress: show a bar while several cars are written.

    Raises:
        InputError: with one line that names the cause. Nothing has been written.
    """
    if format not in FORMATS:
        raise InputError(f"there is no format {format!r}; choose from {', '.join(FORMATS)}")
    target, out, sources = FORMATS[format], Path(path), name_sources(vehicles)

    def load_in_turn() -> Generator[ExportRequest, None, None]:
        quiet = not progress or len(sources) == 1
        for name, source in track(sources.items(), "Exporting", transient=True, disable=quiet):
            vehicle = source if isinstance(source, Vehicle) else Vehicle.load(source)
            if not (len(vehicle.splats) and finite_splats(vehicle.splats).all()):
                raise InputError(f"{name} has no splats, or some whose values are not finite")
            if target.needs_body:
                vehicle.body_for(f"exporting {name} as {format}")
            yield ExportRequest(name, vehicle, shadow, spin, steer)

    if file := _single_file(out, format, list(sources)):
        _check_replaceable(file, overwrite)
        assert target.write_car
        with atomic_file(file) as draft:
            target.write_car(next(load_in_turn()), draft)
        return list(sources)

    check_destination(out, overwrite, inputs=[source for source in sources.values() if isinstance(source, Path)])
    with atomic_directory(out, overwrite) as draft, closing(load_in_turn()) as cargoes:
        if target.write_catalog:
            target.write_catalog(cargoes, draft)
        elif target.write_car:
            is_whole_folder = len(sources) == 1 and not target.suffixes
            for request in cargoes:
                target.write_car(
                    request, draft if is_whole_folder else draft / (request.stem + "".join(target.suffixes[:1]))
                )
    return list(sources)


def _single_file(out: Path, format: str, names: list[str]) -> Path | None:
    """The file for one car in a one-file format, or None if the export is a whole folder."""
    suffixes, suffix = FORMATS[format].suffixes, "" if out.is_dir() else out.suffix.lower()
    if not suffixes or len(names) > 1:
        if suffix in FILE_SUFFIXES:
            subject = f"{len(names)} cars need" if suffixes else f"{format} is written as"
            raise InputError(f"{subject} a folder, not a file such as {out.name}")
        return None
    if suffix in suffixes:
        return out
    if suffix[1:].isalpha():
        raise InputError(f"{format} is written as a {' or '.join(suffixes)} file, not as {out.name}")
    return out / (file_stem(names[0]) + suffixes[0])


def _check_replaceable(file: Path, overwrite: bool) -> None:
    if file.resolve().name == SPLATS_FILE and file.resolve().with_name(RECORD_FILE).exists():
        raise InputError(f"{file} is an asset's own file; choose another name")
    if file.exists() and not overwrite:
        raise InputError(f"{file} exists; choose another name or use --overwrite")
