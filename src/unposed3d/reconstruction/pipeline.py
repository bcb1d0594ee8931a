"""The whole job."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike

from unposed3d.asset import Body, ModelIdentity, PhotoCamera, Vehicle
from unposed3d.body import Shape, Surface, to_splats
from unposed3d.body.splatting import splat_parts, texel_values
from unposed3d.fitting.sharpening import sharpen
from unposed3d.geometry import Splats
from unposed3d.geometry.images import ramp
from unposed3d.model.weights import Model, load_model
from unposed3d.photos import CarFinder, ImageSource, gather_sightings
from unposed3d.reconstruction.paint import paint
from unposed3d.reconstruction.predict import Encoded, encode, predict
from unposed3d.reconstruction.preview import draw_preview
from unposed3d.reconstruction.refine import centred, refine_geometry
from unposed3d.reconstruction.same_car import check_same_car
from unposed3d.reconstruction.shots import Shot
from unposed3d.runtime.errors import InputError
from unposed3d.runtime.files import PathLike

LENGTH_RANGE = (1.5, 12.0)  # metres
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

    Raises:
        Unposed3dError: with one line that names the cause.
    """
    if length is not None and not LENGTH_RANGE[0] <= length <= LENGTH_RANGE[1]:
        raise InputError(f"the length must be in metres, from {LENGTH_RANGE[0]} to {LENGTH_RANGE[1]}, not {length}")
    weights = load_model(model)
    sightings = gather_sightings(photos, finder or CarFinder(), boxes, masks)
    intrinsics = [None] * len(sightings) if intrinsics is None else intrinsics
    if len(intrinsics) != len(sightings):
        raise InputError(
            f"give one 3×3 matrix of intrinsics for each photo: got {len(intrinsics)} for {len(sightings)}"
        )
    shots = [Shot.of(sighting, matrix) for sighting, matrix in zip(sightings, intrinsics, strict=True)]
    encoded = encode(weights.config if encoder is None else replace(weights.config, encoder=str(encoder)), shots)
    vehicle = build_vehicle(weights, shots, encoded, refine, keep_plates)
    return vehicle if length is None else vehicle.with_length(length)


def build_vehicle(model: Model, shots: Sequence[Shot], encoded: Encoded, refine: bool, keep_plates: bool) -> Vehicle:
    check_same_car(model, encoded, [shot.name for shot in shots])
    coarse = predict(model, shots, encoded)
    splats, size, shots, body = coarse.splats, coarse.size, coarse.shots, None
    if coarse.shape:
        splats, body, shots = _on_surface(model, coarse.shape, shots, encoded, refine, keep_plates)
        size = body.shape.size
    length, width, height = size.tolist()
    vehicle = Vehicle(
        replace(splats, sh=splats.sh[:, :1]),  # simulators turn splats without turning their harmonics
        length,
        width,
        height,
        ModelIdentity(model.name, model.sha256, model.terms),
        tuple(PhotoCamera.of(shot.name, shot.photo_camera) for shot in shots),
        tuple(warning for shot in shots for warning in shot.warnings),
        body,
    )
    return replace(vehicle, preview=draw_preview(vehicle, [shot.view for shot in shots]))


def _on_surface(
    model: Model, shape: Shape, shots: list[Shot], encoded: Encoded, refine: bool, keep_plates: bool
) -> tuple[Splats, Body, list[Shot]]:
    misfits = torch.zeros(len(shots))
    if refine:
        shape, shots, misfits = refine_geometry(shape, shots, model.shape_space.modes)
    shape, shots = centred(shape.with_wheels_covered(), shots)
    usable = ((misfits <= POOR_FIT) | (misfits <= 2 * misfits.min())).nonzero()[:, 0].tolist()
    for number in (misfits > POOR_FIT).nonzero()[:, 0].tolist():
        shot, outcome = shots[number], "check the preview" if number in usable else "its colours were left out"
        warning = f"{shot.name}: the car's outline fits poorly, perhaps hidden or with a door open; {outcome}"
        shots[number] = replace(shot, warnings=(*shot.warnings, warning))

    surface = Surface.of(shape)
    views = [shots[number].view for number in usable]
    paintwork = paint(model, surface, views, encoded.features[usable], keep_plates)
    splats = to_splats(surface, paintwork.texture)
    if refine:
        freedom = texel_values(surface, ramp(paintwork.copied, 0.3, 0.7))[:, 0]
        splats = sharpen(splats, paintwork.views, F.pad(freedom, (0, len(splats) - len(freedom))))
    return splats, Body(shape, splat_parts(surface, paintwork.parts, len(splats))), shots
