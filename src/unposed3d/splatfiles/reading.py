"""Reading a splat file of any supported format."""

from pathlib import Path

from unposed3d.geometry import Splats
from unposed3d.runtime.files import PathLike
from unposed3d.splatfiles.checks import finite_splats, opened
from unposed3d.splatfiles.dotsplat import decode_dotsplat
from unposed3d.splatfiles.ply import decode_ply
from unposed3d.splatfiles.spz import decode_spz

DECODERS = {".ply": decode_ply, ".splat": decode_dotsplat, ".spz": decode_spz}


def read_splats(path: PathLike) -> Splats:
    """The splats of a .ply (plain or compressed), .splat or .spz file, in the file's own axes and units.

    Splats with values that aren't finite, which trainers leave behind, are dropped.

    Raises:
        InputError: if the file is cut off, or holds something else.
    """
    with opened(path) as file:
        decode = DECODERS.get(Path(path).suffix.lower())
        if decode is None:
            raise ValueError(f"a splat file's name ends in one of {', '.join(DECODERS)}")
        splats = decode(file)
        finite = finite_splats(splats)
        if not finite.any():
            raise ValueError("it holds no splats")
    return splats if finite.all() else splats[finite]
