"""The whole job."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from unposed3d.asset import Body, ModelIdentity, PhotoCamera, Vehicle
from unposed3d.body import Shape
from unposed3d.geometry import Splats
from unposed3d.geometry.lens import Distortion
from unposed3d.model.weights import Model, load_model
from unposed3d.photos import CarFinder, ImageSource, gather_sightings
from unposed3d.photos.gather import one_each
from unposed3d.reconstruction.appearance.paint import paint_splats
from unposed3d.reconstruction.confidence import judge
from unposed3d.reconstruction.encoding import Encoded
from unposed3d.reconstruction.preview import draw_preview
from unposed3d.reconstruction.refusal import find_flaws
from unposed3d.reconstruction.same_car import check_same_car
from unposed3d.reconstruction.second_look import encode_carefully
from unposed3d.reconstruction.shape.occlusion import with_hidden_parts
from unposed3d.reconstruction.shape.predict import predict
from unposed3d.reconstruction.shape.refine import centred, refine_geometry
from unposed3d.reconstruction.shots import Shot
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.files import PathLike

SIZE_RANGES = {"length": (1.5, 12.0), "width": (0.9, 3.0), "height": (0.8, 4.0)}  # metres
POOR_FIT = 0.06  # metres between the car's rim and a photo's outline


@torch.no_grad()
def reconstruct(
    photos: ImageSource | Sequence[ImageSource],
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
) -> Vehicle:
    """Build a 3D car from 1 to 64 photos of it, a folder of them, or a walk-around video.

    Args:
        photos: paths, PIL images or RGB arrays.
        boxes: (x0, y0, x1, y1) of the car in each upright photo. By default, the most prominent vehicle.
        masks: the car's pixels in each photo. With masks, no detector or segmenter runs.
        intrinsics: a 3×3 matrix for each photo. By default, from EXIF or estimated.
        length: the true length in metres, to which the car is scaled.
        refine: fit the cameras, shape and colours to the photos.
        model: other weights, as a file or a training run's folder.
        keep_plates: keep number plates as photographed instead of blanking them.
        finder: another detector or segmenter.
        encoder: where to find the DINOv2 that the weights were trained with, as a name or a folder.
        distortion: each photo's lens distortion, which needs its intrinsics.
        size: the true length, width and height in metres, which the car is given.

    Raises:
        Unposed3dError: with one line that names the cause.
    """
    known_size = _checked_size(length, size)
    weights = load_model(model)
    sightings = gather_sightings(photos, finder or CarFinder(), boxes, masks)
    lenses = one_each(intrinsics, len(sightings), "3×3 matrix of intrinsics")
    distortions = one_each(distortion, len(sightings), "distortion")
    shots = [Shot.of(*inputs) for inputs in zip(sightings, lenses, distortions, strict=True)]
    encoded = encode_carefully(weights, shots, None if encoder is None else str(encoder))
    flaws = find_flaws(sightings, encoded.familiarity, weights.config.least_familiarity)
    sound = [number for number in range(len(shots)) if number not in flaws]
    vehicle = build_vehicle(weights, [shots[n] for n in sound], encoded[sound], refine, keep_plates, known_size)
    cameras, warnings = list(vehicle.cameras), list(vehicle.warnings)
    for number, flaw in flaws.items():
        cameras.insert(number, _photo_camera(predict(weights, [shots[number]], encoded[[number]]).shots[0]))
        warnings.append(f"{shots[number].name}: {flaw}; it was left out, and its camera is a guess")
    vehicle = replace(vehicle, cameras=tuple(cameras), warnings=tuple(warnings))
    return vehicle if length is None else vehicle.with_length(length)


def _checked_size(length: float | None, size: ArrayLike | None) -> Tensor | None:
    if length is not None and size is not None:
        raise InputError("give the length or the whole size, not both")
    try:
        sides = [] if size is None else np.asarray(size, float).reshape(3).tolist()
    except (TypeError, ValueError) as error:
        raise InputError("the size must be three numbers: length, width and height") from error
    for (name, (low, high)), metres in zip(SIZE_RANGES.items(), sides or [length], strict=False):
        if metres is not None and not low <= metres <= high:
            raise InputError(f"the {name} must be in metres, from {low} to {high}, not {metres}")
    if sides and sides[0] <= sides[1]:
        raise InputError("the size must be length, width and height, in that order")
    return torch.tensor(sides) if sides else None


def _photo_camera(shot: Shot) -> PhotoCamera:
    return PhotoCamera.of(shot.name, shot.photo_camera, shot.distortion)


def build_vehicle(
    model: Model, shots: Sequence[Shot], encoded: Encoded, refine: bool, keep_plates: bool, known_size: Tensor | None
) -> Vehicle:
    check_same_car(model, encoded, [shot.name for shot in shots])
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
        tuple(map(_photo_camera, placed)),
        (*(warning for shot in placed for warning in shot.warnings), *verdict.reasons),
        body,
        confidence=verdict.confidence,
    )
    return replace(vehicle, preview=draw_preview(vehicle, [shot.view for shot in placed]))


def _on_surface(
    model: Model, shape: Shape, shots: list[Shot], encoded: Encoded, refine: bool, keep_plates: bool
) -> tuple[Splats, Body, list[Shot]]:
    shape, shots = centred(shape.with_wheels_covered(), shots)
    misfits = torch.tensor([shot.misfit for shot in shots])
    usable = ((misfits <= POOR_FIT) | (misfits <= 2 * misfits.min())).nonzero()[:, 0].tolist()
    for number in (misfits > POOR_FIT).nonzero()[:, 0].tolist():
        shot, outcome = shots[number], "check the preview" if number in usable else "its colours were left out"
        warning = f"{shot.name}: the car's outline fits poorly, perhaps with a door open; {outcome}"
        shots[number] = replace(shot, warnings=(*shot.warnings, warning))

    views = [shots[number].view for number in usable]
    splats, parts = paint_splats(model, shape, views, encoded[usable], keep_plates, refine)
    return splats, Body(shape, parts), shots
