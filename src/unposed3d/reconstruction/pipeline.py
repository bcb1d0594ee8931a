"""The whole job."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import roma
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from unposed3d.asset import Body, Category, ModelIdentity, PhotoCamera, Vehicle
from unposed3d.asset.category import category_of
from unposed3d.asset.lighting import with_materials
from unposed3d.body import Shape
from unposed3d.geometry import Splats, rigid_matrix
from unposed3d.geometry.lens import Distortion
from unposed3d.model.weights import Model, load_model
from unposed3d.photos import CarFinder, ImageSource, Sighting
from unposed3d.photos.gather import Sources, find_cars, gather_observations
from unposed3d.photos.observation import Observation
from unposed3d.reconstruction.appearance.paint import paint_splats
from unposed3d.reconstruction.confidence import judge
from unposed3d.reconstruction.encoding import Encoded
from unposed3d.reconstruction.preview import draw_preview
from unposed3d.reconstruction.selection import select
from unposed3d.reconstruction.shape.occlusion import with_hidden_parts
from unposed3d.reconstruction.shape.predict import predict
from unposed3d.reconstruction.shape.refine import centred, refine_geometry
from unposed3d.reconstruction.shots import Shot
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.files import PathLike
from unposed3d.runtime.notices import NoticeKind

SIZE_RANGES = {"length": (1.5, 12.0), "width": (0.9, 3.0), "height": (0.8, 4.0)}  # metres
POOR_FIT = 0.06  # metres between the car's rim and a photo's outline


@dataclass(frozen=True)
class Reconstruction:
    """A car, and what became of each photo. `vehicle.cameras[n].left_out` says why photo n wasn't used."""

    vehicle: Vehicle
    sightings: tuple[Sighting, ...]  # one for each of its cameras


def reconstruct(
    photos: Sources,
    boxes: Sequence[Sequence[float] | None] | None = None,
    masks: Sequence[ImageSource | None] | None = None,
    intrinsics: Sequence[ArrayLike | None] | None = None,
    length: float | None = None,
    refine: bool = True,
    model: PathLike | None = None,
    *,
    keep_plates: bool = False,
    finder: CarFinder | None = None,
    encoder: PathLike | None = None,
    distortion: Sequence[Distortion | None] | None = None,
    size: ArrayLike | None = None,
    poses: Sequence[ArrayLike | None] | None = None,
    category: str | None = None,
) -> Vehicle:
    """Build a 3D car from 1 to 64 photos of it, a folder of them, or a walk-around video.

    Args:
        photos: paths, PIL images, RGB arrays, or a data set's observations with all that they know.
        boxes: (x0, y0, x1, y1) of the car in each upright photo. By default, the most prominent vehicle.
        masks: the car's pixels in each photo. With masks, the detector only looks for people.
        intrinsics: a 3×3 matrix for each photo. By default, from EXIF or estimated.
        length: the true length in metres, to which the car is scaled.
        refine: fit the cameras, shape and colours to the photos.
        model: other weights, as a file or a training run's folder.
        keep_plates: keep number plates as photographed instead of blanking them.
        finder: another detector or segmenter.
        encoder: where to find the DINOv2 that the weights were trained with, as a name or a folder.
        distortion: each photo's lens distortion, which needs its intrinsics.
        size: the true length, width and height in metres, which the car is given.
        poses: a 4×4 matrix for each photo, from the vehicle frame to the camera's axes. It needs its intrinsics.
        category: "car", "van" or "pickup". By default, going by its shape.

    Raises:
        Unposed3dError: with one line that names the cause.
    """
    return reconstruct_observations(
        gather_observations(photos, boxes, masks, intrinsics, distortion, poses),
        length=length,
        size=size,
        category=category,
        refine=refine,
        keep_plates=keep_plates,
        model=model,
        finder=finder,
        encoder=encoder,
    ).vehicle


@torch.no_grad()
def reconstruct_observations(
    observations: Sequence[Observation[ImageSource]],
    *,
    length: float | None = None,
    size: ArrayLike | None = None,
    category: str | None = None,
    refine: bool = True,
    keep_plates: bool = False,
    model: PathLike | None = None,
    finder: CarFinder | None = None,
    encoder: PathLike | None = None,
    on_searched: Callable[[int], None] = lambda count: None,
) -> Reconstruction:
    """As `reconstruct`. `on_searched` hears how many photos have been searched for the car so far."""
    known_size, known_category = _checked_size(length, size), _checked_category(category)
    weights = load_model(model)
    found = find_cars(observations, replace(finder or CarFinder(), keep_plates=keep_plates), on_searched)
    selection = select(weights, found, None if encoder is None else str(encoder))
    vehicle = build_vehicle(weights, selection.shots, selection.encoded, refine, keep_plates, known_size)
    vehicle = vehicle if length is None else vehicle.with_length(length)
    vehicle = replace(
        vehicle, category=known_category or vehicle.category, to_label=_to_label(vehicle.cameras, selection.shots)
    )
    return Reconstruction(selection.with_left_out(vehicle), tuple(sighting for _, sighting in found))


def _checked_size(length: float | None, size: ArrayLike | None) -> Tensor | None:
    if length is not None and size is not None:
        raise InputError("give the length or the whole size, not both")
    try:
        sides = [] if size is None else np.asarray(size, float).reshape(3).tolist()
    except (TypeError, ValueError) as error:
        raise InputError("the size must be three numbers: length, width and height") from error
    for (name, (low, high)), metres in zip(SIZE_RANGES.items(), sides or [length], strict=False):
        if metres is not None and not low <= metres <= high:
            units = {"centimetres": 100, "millimetres": 1000}
            hint = "".join(f"; is that in {unit}?" for unit, count in units.items() if low <= metres / count <= high)
            raise InputError(f"the {name} must be in metres, from {low} to {high}, not {metres}{hint}")
    if sides and sides[0] <= sides[1]:
        raise InputError("the size must be length, width and height, in that order")
    return torch.tensor(sides) if sides else None


def _checked_category(category: str | None) -> Category | None:
    try:
        return None if category is None else Category(category)
    except ValueError as error:
        raise InputError(f"the category must be one of {', '.join(Category)}, not {category!r}") from error


def _to_label(cameras: Sequence[PhotoCamera], shots: Sequence[Shot]) -> NDArray[np.float32] | None:
    """The mean, over the photos with poses, of the transform from the car's frame to its label's."""
    each = [
        shot.labelled_pose.inverse() @ fitted.camera.world_to_camera
        for fitted, shot in zip(cameras, shots, strict=True)
        if shot.labelled_pose is not None
    ]
    if not each:
        return None
    mean = torch.stack(each).mean(0)
    return rigid_matrix(roma.special_procrustes(mean[:3, :3]), mean[:3, 3]).numpy()


def build_vehicle(
    model: Model, shots: Sequence[Shot], encoded: Encoded, refine: bool, keep_plates: bool, known_size: Tensor | None
) -> Vehicle:
    coarse = predict(model, shots, encoded, known_size)
    splats, size, body, placed = coarse.splats, coarse.size, None, []
    for shot in coarse.shots:
        view, share = with_hidden_parts(shot.view, coarse.splats)
        placed.append(replace(shot, view=view, hidden_share=share))
    if shape := coarse.shape:
        if refine:
            shape, placed = refine_geometry(shape, placed, model.shape_space.modes, known_size is not None)
        splats, body, placed = _on_surface(model, shape, placed, encoded, refine, keep_plates)
        size = body.shape.size if known_size is None else known_size
    verdict = judge(coarse, placed, encoded.familiarity)
    length, width, height = (round(metres, 6) for metres in size.tolist())
    vehicle = Vehicle(
        replace(splats, sh=splats.sh[:, :1]),  # simulators turn splats without turning their harmonics
        length,
        width,
        height,
        ModelIdentity(model.name, model.sha256, model.terms),
        tuple(PhotoCamera.of(shot.name, shot.photo_camera, shot.distortion, shot.left_out) for shot in placed),
        (*(warning for shot in placed for warning in shot.warnings), *verdict.reasons),
        body,
        confidence=verdict.confidence,
        category=category_of(body.shape) if body else Category.CAR,
    )
    vehicle = with_materials(vehicle)
    return replace(vehicle, preview=draw_preview(vehicle, [shot.view for shot in placed]))


def _on_surface(
    model: Model, shape: Shape, shots: list[Shot], encoded: Encoded, refine: bool, keep_plates: bool
) -> tuple[Splats, Body, list[Shot]]:
    shape, shots = centred(shape.with_wheels_covered(), shots)
    misfits = torch.tensor([shot.misfit for shot in shots])
    usable = ((misfits <= POOR_FIT) | (misfits <= 2 * misfits.min())).nonzero()[:, 0].tolist()
    for number in (misfits > POOR_FIT).nonzero()[:, 0].tolist():
        shot, reason = shots[number], "the car's outline fits poorly, perhaps with a door open"
        if number in usable:
            shots[number] = shot.warned(NoticeKind.POOR_FIT, f"{reason}; check the preview")
        else:
            shot = replace(shot, left_out=reason)
            shots[number] = shot.warned(NoticeKind.LEFT_OUT, f"{reason}; its colours were left out")

    views = [shots[number].view for number in usable]
    splats, parts = paint_splats(model, shape, views, encoded.features[usable], keep_plates, refine)
    return splats, Body(shape, parts), shots
