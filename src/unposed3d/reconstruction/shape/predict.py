"""The network's forward pass, from shots to a coarse car and a camera for each shot."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from unposed3d.body import Shape
from unposed3d.geometry import Cameras, Splats
from unposed3d.geometry.cameras import turned
from unposed3d.model.camera_head import CameraCode
from unposed3d.model.config import ModelConfig
from unposed3d.model.crops import crop_camera
from unposed3d.model.network import Prediction
from unposed3d.model.regressor import SHAPE_CODES, summarize
from unposed3d.model.weights import Model
from unposed3d.reconstruction.encoding import Encoded
from unposed3d.reconstruction.shape.camera_corrections import pivot_in
from unposed3d.reconstruction.shots import Shot
from unposed3d.runtime.precision import autocast

GROUP_VIEWS = 4  # the network is trained on this many at most; more are split into groups
NETWORK_SHARE = 0.25
WIDEST_FOCAL = 0.3  # in lengths of the photo's longer side
MOST_RESTRETCH = 0.12
LENS_LIKENESS = 0.35  # between log focal lengths
# Metres by which masks, and so the training cars' fits, overstate a tyre. They take in some of its shadow.
TYRE_MARGIN = 0.014


@dataclass(frozen=True)
class CoarseCar:
    size: Tensor  # [3]
    splats: Splats  # the network's Gaussians
    shape: Shape | None  # None from a model without the shared surface
    shots: list[Shot]  # with their cameras in the vehicle frame
    heading_strength: Tensor  # [V], about 1 where the network is sure which way the car faces
    size_dispute: float  # how far the opinions on the size are apart, as a share of it


def run_network(model: Model, encoded: Encoded, groups: Tensor) -> Prediction:
    """One prediction for each row of view numbers in `groups` [B, V]."""
    with autocast():
        return model.network(encoded.features[groups], encoded.lenses[groups])


def predict(model: Model, shots: Sequence[Shot], encoded: Encoded, known_size: Tensor | None = None) -> CoarseCar:
    # Interleaved, so that each group of a walk-around sees the car from all round.
    count, rows = len(shots), math.ceil(len(shots) / GROUP_VIEWS)
    groups = torch.arange(rows * math.ceil(count / rows)).view(-1, rows).T % count
    prediction = run_network(model, encoded, groups)
    size, code, dispute = prediction.size.mean(0), None, 0.0
    if model.config.surface:
        size, code, dispute = _second_opinion(model, prediction, encoded)

    codes = [prediction.cameras[number % rows, number // rows] for number in range(count)]
    shots = _sharing_lenses([_zoomed(shot, codes[n], encoded.crops[n]) for n, shot in enumerate(shots)])
    labelled = [number for number, shot in enumerate(shots) if shot.labelled_pose is not None]
    if known_size is not None:
        size, dispute = known_size, 0.0
    elif labelled:  # a known distance gives the scale
        ratios = [
            pivot_in(shots[n].at_label().view.camera).norm()
            / pivot_in(_placed(shots[n], codes[n], model.config, size[2]).view.camera).norm()
            for n in labelled
        ]
        size = size * torch.stack(ratios).quantile(0.5)

    placed = [_placed(shot, code, model.config, size[2]).at_label() for shot, code in zip(shots, codes, strict=True)]
    strength = prediction.heading.norm(dim=-1).T.flatten()[:count]
    strength[labelled] = 1
    shape = None if code is None else model.shape_space.shape(code, size).with_smaller_wheels(TYRE_MARGIN)
    return CoarseCar(size, prediction.splats(size.expand(rows, 3))[0], shape, placed, strength, dispute)


def _second_opinion(model: Model, prediction: Prediction, encoded: Encoded) -> tuple[Tensor, Tensor, float]:
    """The size and shape code that the regressor and the network agree on, and how far their sizes were apart."""
    sizes, codes = model.regressor(summarize(model.config, encoded.features, encoded.lenses))
    regressed, predicted = sizes.mean(0), prediction.size.mean(0)
    left_side = prediction.splats(predicted.expand_as(prediction.size)).means.mean(0).chunk(2)[0]
    code = model.shape_space.code(left_side)
    code[:SHAPE_CODES] = torch.lerp(codes.mean(0), code[:SHAPE_CODES], NETWORK_SHARE)
    size = model.regressor.reconsidered(torch.lerp(regressed, predicted, NETWORK_SHARE), encoded.familiarity)
    return size, code, float((regressed / predicted).log().abs().mean())


def _zoomed(shot: Shot, code: CameraCode, cropped: Cameras) -> Shot:
    """Give a shot with an unknown lens the focal length at which its crop has the predicted field of view.

    Far off the axis, another focal length also stretches the car. The prediction is for the crop that the network
    saw, so the zoom stops short of changing that much.
    """
    if shot.focal_known:
        return shot
    wanted, zoomed, recropped = cropped.height / (2 * float(code.log_fov.exp())), shot, cropped
    for _ in range(3):  # off the axis, the crop doesn't zoom quite as the photo does
        focal = zoomed.focal * wanted / float(recropped.focal[1])
        zoomed = shot.with_focal(max(focal, WIDEST_FOCAL * max(shot.photo_size)))
        recropped = crop_camera(zoomed.view, cropped.width, cropped.height)
    restretch = float((recropped.focal / cropped.focal).log().diff().abs())
    if restretch <= MOST_RESTRETCH:
        return zoomed
    share = MOST_RESTRETCH / restretch  # stretch grows as the inverse square of the focal length
    return shot.with_focal(((1 - share) * shot.focal**-2 + share * zoomed.focal**-2) ** -0.5)


def _sharing_lenses(shots: list[Shot]) -> list[Shot]:
    """Photos of one size whose lenses look alike were taken through the same one."""
    shared = list(shots)
    unknown = {number: shot for number, shot in enumerate(shots) if not shot.focal_known}
    for size in {shot.photo_size for shot in unknown.values()}:
        guesses = {number: shot.focal for number, shot in unknown.items() if shot.photo_size == size}
        usual = statistics.median(guesses.values())
        for number, focal in guesses.items():
            if abs(math.log(focal / usual)) < LENS_LIKENESS:
                shared[number] = shots[number].with_focal(usual)
    return shared


def _placed(shot: Shot, code: CameraCode, config: ModelConfig, car_height: Tensor) -> Shot:
    """Give the shot the pose at which the car fills its crop as predicted."""
    cropped = crop_camera(shot.view, config.crop_width, config.crop_height)
    posed = replace(code, log_fov=CameraCode.encode(cropped, car_height).log_fov).decode(cropped, car_height)
    pose = turned(posed, cropped.rotation.T).world_to_camera
    return shot.seen_by(replace(shot.view.camera, world_to_camera=pose))
