"""Fits the predicted cameras, then the shape, to the photos."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from unposed3d.body import Shape
from unposed3d.body.space import denting_modes, piece_modes
from unposed3d.geometry import rigid_matrix
from unposed3d.geometry.images import ramp
from unposed3d.reconstruction.shape.camera_corrections import pivot_in
from unposed3d.reconstruction.shape.predict import TYRE_MARGIN
from unposed3d.reconstruction.shape.solver import FitLevel, Fitter, Prior
from unposed3d.reconstruction.shots import Shot

# Standard deviations: how far the network, or a label, is usually wrong.
POSE_STD = (0.03, 0.03, 0.02, 0.06, 0.06, 0.03)  # see camera_corrections.CORRECTIONS
LABEL_STD = (0.03, 0.04, 0.03, 0.12, 0.08)
LABEL_DEPTH_STD = 0.2  # metres, however far the car is
SHAPE_STD = (0.18, 0.7)  # as a share of how much cars differ, in the first mode and from the eighth on
STAGES = (
    FitLevel(3, 0.06),
    FitLevel(4, 0.025, 0.035, rims=True),
    FitLevel(4, 0.015, 0.02, rims=True),
    FitLevel(3, 0.012, 0.012, rims=True),
)
DETAIL_STAGES = (FitLevel(4, 0.01, 0.012, rims=True),)
DENTS = (0.008, 0.35)  # metres: their depth and shortest wavelength
DETAIL_VIEWS = 3  # with fewer, dents would only follow the masks' flaws


def _keeping_size(shape: Shape, modes: Tensor) -> Tensor:
    """The modes, each with the stretch added that undoes its change to the car's size."""
    step, size = 0.2, shape.size
    growth = (Shape(shape.vector + step * modes).size - Shape(shape.vector - step * modes).size) / (2 * step * size)
    stretches = torch.stack([shape.stretched(1 + axis).vector - shape.vector for axis in torch.eye(3)])
    return modes - growth @ stretches


def _pose_std(shot: Shot) -> tuple[float, ...]:
    if shot.labelled_pose is None:
        return POSE_STD
    return *LABEL_STD, LABEL_DEPTH_STD / float(pivot_in(shot.view.camera).norm())


def refine_geometry(shape: Shape, shots: Sequence[Shot], modes: Tensor, size_known: bool) -> tuple[Shape, list[Shot]]:
    """The fitted shape, and the shots with their fitted cameras and misfits."""
    fitter = Fitter([shot.view for shot in shots], TYRE_MARGIN)
    cameras = torch.tensor([(*_pose_std(shot), shot.focal_std) for shot in shots])
    lenses = torch.tensor([(*shot.photo_size, round(shot.focal, 1)) for shot in shots])
    same_lens = (lenses == lenses[:, None]).all(-1)
    least, most = torch.tensor(SHAPE_STD)
    std = torch.lerp(least, most, ramp(torch.arange(len(modes)), 0, 7))
    smooth = torch.cat([std[:, None] * modes, piece_modes(0.02)])
    size = shape.size
    shape = fitter.fit(shape, Prior(_keeping_size(shape, smooth) if size_known else smooth, cameras, same_lens), STAGES)
    if len(shots) >= DETAIL_VIEWS:
        dents = torch.cat([denting_modes(shape, *DENTS), piece_modes(0.01)])
        shape = fitter.fit(shape, Prior(dents, cameras / 4, same_lens), DETAIL_STAGES)
    if size_known:
        shape = shape.stretched(size / shape.size)
    fits = zip(shots, fitter.cameras, fitter.misfits(shape).tolist(), strict=True)
    return shape, [replace(shot.seen_by(camera), misfit=misfit) for shot, camera, misfit in fits]


def centred(shape: Shape, shots: Sequence[Shot]) -> tuple[Shape, list[Shot]]:
    """The same scene, with the origin under the middle of the car."""
    middle = float(sum(bound[0] for bound in shape.bounds)) / 2
    to_old_frame = rigid_matrix(torch.eye(3), torch.tensor([middle, 0, 0]))
    cameras = [
        replace(shot.view.camera, world_to_camera=shot.view.camera.world_to_camera @ to_old_frame) for shot in shots
    ]
    return shape.advanced(-middle), [shot.seen_by(camera) for shot, camera in zip(shots, cameras, strict=True)]
