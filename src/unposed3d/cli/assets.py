"""Commands that make and show assets."""

from itertools import count
from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import arg

from unposed3d.cli.printing import say, warn
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.outputs import ASSET, STILLS, check_file

DEMO_PICTURE = Path(__file__).with_name("demo.jpg")


def reconstruct(
    photos: Annotated[list[Path], arg(metavar="PHOTO [PHOTO ...]")],
    /,
    out: Annotated[Path, arg(metavar="DIR")],
    length: Annotated[float | None, arg(metavar="METRES")] = None,
    refine: bool = True,
    model: Annotated[Path | None, arg(metavar="PATH")] = None,
    boxes: Annotated[tuple[float, ...], arg(metavar="X0 Y0 X1 Y1 ...")] = (),
    masks: Annotated[tuple[Path, ...], arg(metavar="MASK ...")] = (),
    intrinsics: Annotated[tuple[float, ...], arg(metavar="FX FY CX CY ...")] = (),
    distortion: Annotated[tuple[float, ...], arg(metavar="K1 K2 P1 P2 [K3 ...]")] = (),
    fisheye: Annotated[tuple[float, ...], arg(metavar="K1 K2 K3 K4")] = (),
    size: Annotated[tuple[float, float, float] | None, arg(metavar="LENGTH WIDTH HEIGHT")] = None,
    category: Literal["car", "van", "pickup"] | None = None,
    keep_plates: bool = False,
    overwrite: bool = False,
    detector: Annotated[str | None, arg(metavar="NAME|DIR")] = None,
    segmenter: Annotated[str | None, arg(metavar="NAME|DIR")] = None,
    encoder: Annotated[str | None, arg(metavar="NAME|DIR")] = None,
) -> None:
    """Build a 3D car from photos of it, a folder of them, or a walk-around video.

    Args:
        photos: 1 to 64 photos of one car, a folder, or one video.
        out: The folder to write the asset to.
        length: The true length, to which the car is scaled.
        refine: Skip fitting the cameras, shape and colours to the photos.
        model: Other weights: a file, or a training run's folder.
        boxes: The car's box in each photo, in pixels.
        masks: The car's mask in each photo.
        intrinsics: Each photo's focal lengths and principal point, in pixels.
        distortion: OpenCV's distortion coefficients of the lens that took all the photos. Needs --intrinsics.
        fisheye: The same for OpenCV's fisheye model.
        size: The true size in metres, which the car is given.
        category: The kind of vehicle. By default, going by its shape.
        keep_plates: Keep number plates instead of blanking them.
        overwrite: Replace an earlier asset.
        detector: Another DETR.
        segmenter: Another SAM 2.
        encoder: Where to find the DINOv2 that the weights were trained with.
    """
    ASSET.check(out, overwrite, [*photos, *masks, *([model] if model else [])])
    corners = _in_fours(boxes, "--boxes")
    matrices = [
        [[fx, 0.0, cx], [0.0, fy, cy], [0.0, 0.0, 1.0]] for fx, fy, cx, cy in _in_fours(intrinsics, "--intrinsics")
    ]

    if (distortion and fisheye) or ((distortion or fisheye) and not matrices):
        raise InputError("give either --distortion or --fisheye, together with --intrinsics")

    import unposed3d

    try:
        lens = (
            unposed3d.Distortion("fisheye" if fisheye else "opencv", fisheye or distortion)
            if fisheye or distortion
            else None
        )
    except ValueError as error:
        raise InputError(str(error)) from error
    usual = unposed3d.CarFinder()
    vehicle = unposed3d.reconstruct(
        photos,
        boxes=corners or None,
        masks=masks or None,
        intrinsics=matrices or None,
        length=length,
        refine=refine,
        model=model,
        keep_plates=keep_plates,
        finder=unposed3d.CarFinder(detector or usual.detector, segmenter or usual.segmenter),
        encoder=encoder,
        distortion=[lens] * len(matrices) if lens else None,
        size=size,
        category=category,
    )
    vehicle.save(out, overwrite)
    warn(vehicle.warnings)
    sides = f"{vehicle.length:.2f} x {vehicle.width:.2f} x {vehicle.height:.2f} m"
    say(f"Wrote {out}: {sides}, confidence {vehicle.confidence:.2f}. See {out / 'preview.png'}")


def _in_fours(numbers: tuple[float, ...], option: str) -> list[tuple[float, ...]]:
    if len(numbers) % 4:
        raise InputError(f"{option} takes four numbers for each photo, not {len(numbers)} in all")
    return [numbers[start : start + 4] for start in range(0, len(numbers), 4)]


def demo(out: Annotated[Path | None, arg(metavar="DIR")] = None, overwrite: bool = False) -> None:
    """Reconstruct a car from a bundled picture, which this project rendered itself.

    Args:
        out: The folder to write the asset to. By default demo-car, numbered if that is taken.
        overwrite: Replace an earlier asset.
    """
    names = (Path("demo-car" if number == 1 else f"demo-car-{number}") for number in count(1))
    say(f"The input, {DEMO_PICTURE}, is a picture that unposed3d rendered, not a photo.")
    say("The first run downloads three models (about 410 MB) and compiles the renderer.")
    reconstruct(
        [DEMO_PICTURE], out or next(name for name in names if overwrite or not name.exists()), overwrite=overwrite
    )


def render(
    asset: Annotated[Path, arg(metavar="ASSET")],
    /,
    out: Path,
    cameras: Annotated[Path | None, arg(metavar="JSON")] = None,
    size: Annotated[tuple[int, int], arg(metavar="WIDTH HEIGHT")] = (768, 480),
    frames: int = 120,
    elevation: float = 12.0,
    light: Annotated[str | None, arg(metavar="NAME|FILE")] = None,
    lamps: Annotated[tuple[str, ...], arg(metavar="LAMP ...")] = (),
    overwrite: bool = False,
) -> None:
    """Draw an asset: a turntable clip, or stills with alpha and depth.

    Args:
        asset: The asset's folder.
        out: A .mp4 or .gif file for a turntable, or a folder for stills.
        cameras: The stills' cameras, listed as in vehicle.json. By default, those of the asset's photos.
        size: The turntable's size in pixels.
        frames: Frames in the turntable's one turn.
        elevation: The turntable camera's degrees above level.
        light: studio, day, overcast, sunset, night, an HDR panorama, or photo for the photos' own light. By default a
            turntable is in the studio's light on white, and stills are in the photos'.
        lamps: Those that are on: head, tail, brake, left, right or reverse.
        overwrite: Replace that clip, or earlier stills.
    """
    is_clip = out.suffix.lower() in (".mp4", ".gif")
    if is_clip and cameras:
        raise InputError("--cameras gives stills: make --out a folder")
    if not is_clip and out.suffix[1:].isalpha() and not out.is_dir():
        raise InputError(f"--out must be a .mp4 or .gif file, or a folder for stills, not {out.name}")
    (check_file if is_clip else STILLS.check)(out, overwrite, [asset, cameras or asset, Path(light or asset)])

    from unposed3d.asset import Vehicle, filming

    vehicle = Vehicle.load(asset)
    if is_clip:
        filming.write_turntable(vehicle, out, size, frames, elevation, light, lamps)
    else:
        filming.write_stills(
            vehicle, filming.read_cameras(cameras) if cameras else vehicle.cameras, out, overwrite, light, lamps
        )
    say(f"Wrote {out}")
