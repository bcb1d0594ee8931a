"""Exporting one vehicle or many, whole or not at all."""

from __future__ import annotations

import re
import warnings
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from rich.progress import track

from unposed3d.asset import Vehicle
from unposed3d.asset.collection import MIN_CONFIDENCE, sound_vehicle
from unposed3d.exporters.formats import FORMATS
from unposed3d.exporters.naming import Listing, Sources, file_stem
from unposed3d.exporters.request import ExportRequest
from unposed3d.runtime.errors import IncompleteError, InputError, Unposed3dWarning
from unposed3d.runtime.files import PathLike, atomic_file
from unposed3d.runtime.outputs import OutputKind, check_file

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
    light: PathLike | None = None,
    lamps: Sequence[str] = (),
    min_confidence: float = MIN_CONFIDENCE,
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
        light: a preset's name or a panorama's file, baked in instead of the photos' light.
        lamps: those that are on, of head, tail, brake, left, right and reverse.
        min_confidence: leave out, with a warning, a library's unreviewed cars whose confidence is under this.
        overwrite: replace that file, or an earlier export in the folder to fill.
        progress: show a bar while several cars are written.

    Raises:
        IncompleteError: if some assets' folders are damaged. The other cars have been written.
        InputError: otherwise, with one line that names the cause. Nothing has been written.
    """
    if format not in FORMATS:
        raise InputError(f"there is no format {format!r}; choose from {', '.join(FORMATS)}")
    target, out, listing = FORMATS[format], Path(path), Listing.of(vehicles, min_confidence)
    sky = target.checked_light(light, lamps)
    sources, failed = listing.cars, dict[str, str]()
    inputs = [source for source in sources.values() if isinstance(source, Path)]
    is_alone = len(sources) + len(listing.left_out) == 1  # so that no review changes a library's layout

    def load_in_turn() -> Generator[ExportRequest, None, None]:
        for name, source in track(sources.items(), "Exporting", transient=True, disable=not progress or is_alone):
            try:
                vehicle = sound_vehicle(source)
                if target.needs_body or sky or lamps:
                    vehicle.body_for(f"exporting {name} as {format}" if target.needs_body else "lighting")
            except InputError as error:
                failed[name] = str(error)
                if isinstance(source, Vehicle) or len(failed) == len(sources):
                    raise InputError(f"{name} can't be exported: {error}") from error
            else:
                yield target.lit(ExportRequest(name, vehicle, shadow, spin, steer), sky, lamps)

    if file := _single_file(out, format, list(sources), is_alone):
        check_file(file, overwrite, inputs)
        assert target.write_car
        with atomic_file(file) as draft:
            target.write_car(next(load_in_turn()), draft)
    else:
        kind = OutputKind("an export", partial(_unlisted_files, format, [*sources, *listing.left_out]))
        with kind.writing(out, overwrite, inputs) as draft, closing(load_in_turn()) as requests:
            if target.write_catalog:
                target.write_catalog(requests, draft)
            elif target.write_car:
                for request in requests:
                    own = request.stem + "".join(target.suffixes[:1])
                    target.write_car(request, draft if is_alone else draft / own)
    for warning in listing.warnings:
        warnings.warn(warning, Unposed3dWarning, stacklevel=2)
    if failed:
        raise IncompleteError(f"wrote {out} without {len(failed)} of its {len(sources)} cars, which failed", failed)
    return list(sources)


def _single_file(out: Path, format: str, names: list[str], is_alone: bool) -> Path | None:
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
    return out / (file_stem(names[0]) + suffixes[0]) if is_alone else None


def _unlisted_files(format: str, names: Iterable[str], folder: Path) -> Iterator[str]:
    """What version 0.2, which kept no list, called the files of these cars in this format."""
    catalog = ("VehicleCatalog.xosc", "{}.png", "{}.shadow.png")
    patterns = {
        "hugsim": ("gs.pth", "wlh.json", "{}/gs.pth", "{}/wlh.json"),
        "nurec": ("metadata.yaml", "automobile/{}/gaussians.ply"),
        "openscenario": (*catalog, "{}.obj", "{}.mtl"),
        "esmini": (*catalog, "{}.osgt"),
    }.get(format, ["{}" + suffix for suffix in FORMATS[format].suffixes[:1]])
    stems = [re.sub(r"[^\w-]+", "_", name) for name in names]
    if not FORMATS[format].write_catalog or any(folder.glob(patterns[0])):
        yield from (pattern.format(stem) for pattern in patterns for stem in stems)
