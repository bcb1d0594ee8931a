"""Commands that put cars into scenes."""

import pkgutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from tyro.conf import UseAppendAction, arg

from unposed3d.cli.printing import say, warn
from unposed3d.runtime.errors import IncompleteError, InputError, brief_reason

if TYPE_CHECKING:
    from unposed3d.scene.harmonizing import Teacher

Cars = UseAppendAction[tuple[tuple[Path, float, float, float], ...]]
TeacherName = Annotated[str | None, arg(metavar="FILE|MODULE:FUNCTION")]


def insert(
    scene: Annotated[Path, arg(metavar="SCENE")],
    /,
    out: Annotated[Path, arg(metavar="DIR")],
    car: Annotated[Cars, arg(metavar="ASSET X Y HEADING")] = (),
    intrinsics: Annotated[tuple[float, float, float, float] | None, arg(metavar="FX FY CX CY")] = None,
    camera_height: Annotated[float | None, arg(metavar="METRES")] = None,
    pitch: Annotated[float | None, arg(metavar="DEGREES")] = None,
    sun: Annotated[tuple[float, float] | None, arg(metavar="AZIMUTH ELEVATION")] = None,
    harmonize: bool = True,
    teacher: TeacherName = None,
    gloss: bool = True,
    segment: bool = True,
    save_assets: bool = False,
    seed: int = 0,
    overwrite: bool = False,
) -> None:
    """Put cars into a photo, a sequence of frames or a splat scene, with shadows, labels and lidar.

    Args:
        scene: A scene's .json file, a KITTI image or sequence folder, or a photo with --intrinsics and --camera-height.
        out: The folder to write to.
        car: An asset, its metres ahead and to the left, and its degrees turned to the left.
        intrinsics: A photo's focal lengths and principal point, in pixels.
        camera_height: Its camera's height over the road.
        pitch: How far its camera looks down.
        sun: Degrees to the left of ahead, and above the horizon. By default, estimated.
        harmonize: Leave the assets' colours as they are.
        teacher: Another teacher for harmonizing: trained weights, or an image-to-image function to import.
        gloss: Leave out the sun's side light, reflections, clear windows and made-up registrations.
        segment: Outline the labelled objects in front of a car by their boxes and lidar, not by SAM 2.
        save_assets: Also write each car as an asset, in the scene's light.
        seed: Of the camera's and the lidar's noise.
        overwrite: Replace an earlier output of this command.
    """
    is_described, is_photo = scene.suffix.lower() == ".json", (intrinsics, camera_height, pitch) != (None, None, None)
    if not scene.exists():
        raise InputError(f"{scene} doesn't exist")
    if is_described and is_photo:
        raise InputError("--intrinsics, --camera-height and --pitch are for a photo; a scene file has its own cameras")
    is_kitti = not is_photo and any(part in ("image_2", "image_02") for part in scene.absolute().parts)
    if not (is_described or is_kitti or (intrinsics and camera_height is not None)):
        raise InputError("a photo needs --intrinsics and --camera-height; describe any other scene in a .json file")

    from unposed3d import scene as scenes
    from unposed3d.scene.saving import INSERTION

    cars, light = [scenes.Placement(asset, (x, y), heading) for asset, x, y, heading in car], sun and scenes.Sun(*sun)
    if intrinsics and camera_height is not None:
        stage = scenes.Scene.from_photo(scene, intrinsics, camera_height, pitch or 0.0)
    elif is_kitti and not is_described:
        stage = scenes.Scene.from_kitti(scene)
    else:
        described = scenes.read_description(scene)
        stage, cars, light = described.scene, described.cars + cars, light or described.sun
    if not cars:
        raise InputError("no car was given: use --car ASSET X Y HEADING, or `cars` in a scene file")
    INSERTION.check(out, overwrite, [scene, *stage.files, *(str(each.vehicle) for each in cars)])
    result = scenes.insert(
        stage, cars, harmonize=harmonize, teacher=_teacher(teacher), gloss=gloss, sun=light, segment=segment, seed=seed
    )
    result.save(out, overwrite, save_assets, progress=sys.stdout.isatty())
    warn(result.warnings)
    say(f"Wrote {out}: {_counted(len(cars), 'car')} in {_counted(len(result), 'frame')}")


def augment(
    source: Annotated[Path, arg(metavar="KITTI_DIR")],
    /,
    library: Annotated[Path, arg(metavar="ASSETS_DIR")],
    out: Annotated[Path, arg(metavar="DIR")],
    seed: int = 0,
    cars: int = 3,
    splits: Annotated[Path | None, arg(metavar="DIR")] = None,
    traffic: Literal["right", "left"] = "right",
    harmonize: bool = True,
    teacher: TeacherName = None,
    gloss: bool = True,
    segment: bool = True,
    min_confidence: float = 0.4,
    overwrite: bool = False,
) -> None:
    """Copy a KITTI data set, with cars on the free road of its training frames. Run the same command again to resume.

    Args:
        source: KITTI's object data set, which is only read.
        library: A library, or a folder with an asset for each car.
        out: A new folder, or one that this command made.
        seed: Chooses the cars and their places.
        cars: The most to put into one frame.
        splits: A folder with train.txt and val.txt. By default, the source's ImageSets.
        traffic: The side of the road that it keeps to.
        harmonize: Leave the assets' colours as they are.
        teacher: Another teacher for harmonizing: trained weights, or an image-to-image function to import.
        gloss: Leave out the sun's side light, reflections, clear windows and made-up registrations.
        segment: Outline the labelled objects in front of a car by their boxes and lidar, not by SAM 2.
        min_confidence: Leave out the library's unreviewed cars whose confidence is under this.
        overwrite: Redo the frames that a new run would make differently.
    """
    from unposed3d import scene as scenes

    done = scenes.augment(
        source,
        library,
        out,
        seed,
        cars=cars,
        traffic=traffic,
        harmonize=harmonize,
        teacher=_teacher(teacher),
        gloss=gloss,
        segment=segment,
        splits=splits,
        min_confidence=min_confidence,
        overwrite=overwrite,
        progress=sys.stdout.isatty(),
    )
    warn(done.warnings)
    resumed = f", of which {done.resumed:,} were done already" if done.resumed else ""
    say(f"Wrote {out}: {_counted(done.cars, 'car')} in {_counted(done.frames, 'training frame')}{resumed}")
    if done.failed:
        raise IncompleteError(f"left out {_counted(len(done.failed), 'damaged asset')}", done.failed)


def _teacher(name: str | None) -> "Teacher | None":
    if name is None:
        return None
    if Path(name).exists() or ":" not in name:
        from unposed3d.scene.harmonizing import load_teacher

        return load_teacher(name)
    sys.path.append(str(Path.cwd()))  # where a user's own module most likely is
    try:
        function = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"can't import the teacher {name}: {brief_reason(error)}") from error
    if not callable(function):
        raise InputError(f"the teacher {name} is not a function")
    return function


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
