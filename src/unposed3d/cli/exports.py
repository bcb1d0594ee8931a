"""Commands that export and edit assets."""

import sys
from math import radians
from pathlib import Path
from typing import Annotated

from tyro.conf import arg

from unposed3d.cli.printing import say
from unposed3d.runtime.outputs import ASSET


def export(
    assets: Annotated[list[Path], arg(metavar="ASSET [ASSET ...]")],
    /,
    to: Annotated[str, arg(metavar="FORMAT")],
    out: Path,
    shadow: bool = False,
    spin: Annotated[float, arg(metavar="DEGREES")] = 0.0,
    steer: Annotated[float, arg(metavar="DEGREES")] = 0.0,
    light: Annotated[str | None, arg(metavar="NAME|FILE")] = None,
    lamps: Annotated[tuple[str, ...], arg(metavar="LAMP ...")] = (),
    min_confidence: float = 0.4,
    overwrite: bool = False,
) -> None:
    """Write assets as a simulator or viewer expects them.

    Args:
        assets: Assets' folders, or libraries of them.
        to: Splats: supersplat, spz, gltf, usd, nurec or hugsim. Meshes: mesh, usd-mesh, openscenario or esmini.
        out: For one car, a .ply, .spz, .glb or .usdc file, or a folder to put it in. Otherwise a folder to fill.
        shadow: Add the car's contact shadow, on the ground under it.
        spin: How far the wheels have rolled forwards.
        steer: How far the front wheels point to the left.
        light: A light to bake in, in place of the photos': studio, day, overcast, sunset, night or an HDR panorama.
        lamps: Those that are on: head, tail, brake, left, right or reverse.
        min_confidence: Leave out a library's unreviewed cars whose confidence is under this.
        overwrite: Replace that file, or an earlier export.
    """
    from unposed3d import exporters

    names = exporters.export(
        assets,
        to,
        out,
        shadow=shadow,
        spin=radians(spin),
        steer=radians(steer),
        light=light,
        lamps=lamps,
        min_confidence=min_confidence,
        overwrite=overwrite,
        progress=sys.stdout.isatty(),
    )
    say(f"Wrote {out}" + (f": {len(names)} cars" if len(names) > 1 else ""))


def edit(
    asset: Annotated[Path, arg(metavar="ASSET")],
    /,
    out: Annotated[Path, arg(metavar="DIR")],
    color: Annotated[str | None, arg(metavar="COLOR")] = None,
    length: Annotated[float | None, arg(metavar="METRES")] = None,
    size: Annotated[tuple[float, float, float] | None, arg(metavar="LENGTH WIDTH HEIGHT")] = None,
    overwrite: bool = False,
) -> None:
    """Repaint or resize an asset, as a new asset.

    Args:
        asset: The asset's folder.
        out: The folder to write the new asset to.
        color: The new paint: a CSS name such as navy, or hex such as b01820.
        length: The new length. The car keeps its proportions.
        size: The new length, width and height in metres.
        overwrite: Replace an earlier asset.
    """
    ASSET.check(out, overwrite, [asset])

    from unposed3d import editing
    from unposed3d.asset import Vehicle

    vehicle = editing.edit(Vehicle.load(asset), color, length, size)
    vehicle.save(out, overwrite)
    say(f"Wrote {out}: {vehicle.length:.2f} x {vehicle.width:.2f} x {vehicle.height:.2f} m. See {out / 'preview.png'}")
