"""From a car's name, which is any text, to the name of its folder."""

import hashlib
from collections.abc import Iterable, Mapping

from unposed3d.runtime.names import folded, plain_text

LONGEST = 48  # characters, of up to four bytes each
WINDOWS_DEVICES = ("con", "prn", "aux", "nul", *(f"{port}{digit}" for port in ("com", "lpt") for digit in range(10)))


def assign_folders(names: Iterable[str], assigned: Mapping[str, str], occupied: Iterable[str]) -> dict[str, str]:
    """A folder for each name: the one `assigned` to it, or else one that is free even where case is ignored."""
    taken = {folded(folder) for folder in (*WINDOWS_DEVICES, *occupied, *assigned.values())}
    folders = {}
    for name in names:
        if name in assigned:
            folders[name] = assigned[name]
            continue
        folder = stem = plain_name(name)
        while folded(folder) in taken:
            folder = f"{stem}-{hashlib.sha256(ascii((name, folder)).encode()).hexdigest()[:8]}"
        taken.add(folded(folder))
        folders[name] = folder
    return folders


def plain_name(name: str) -> str:
    """The letters, marks, digits and underscores of `name`, with hyphens for the rest."""
    return plain_text(name, "-").strip("-")[:LONGEST] or "car"
