"""Commands that export and edit assets."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from tyro.conf import arg


def export(
    assets: Annotated[list[Path], arg(metavar="ASSET [ASSET ...]")],
    /,
    to: Annotated[str, arg(metavar="FORMAT")],
    out: Path,
    shadow: bool = False,
    overwrite: bool = False,
) -> None:
    """Write assets as a simulator or viewer expects them.

    Args:
        assets: Assets' folders, or libraries of them.
        to: Splats: supersplat, spz, gltf, usd, nurec or hugsim. Meshes: mesh, openscenario or esmini.
        out: A .ply, .spz, .glb or .usdc file for one car in such a format. Otherwise a folder.
        shadow: Add the car's contact shadow, on the ground under it.
        overwrite: Replace the output if it exists.
    """
    from unposed3d import exporters

    names = exporters.export(assets, to, out, shadow=shadow, overwrite=overwrite)
    print(f"Wrote {out}" + (f": {len(names)} cars" if len(names) > 1 else ""))


COMMANDS: tuple[Callable[..., None], ...] = (export,)
