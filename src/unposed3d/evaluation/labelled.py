"""Reconstructing from a data set's frames."""

from __future__ import annotations

from collections.abc import Sequence

from unposed3d.asset import Vehicle
from unposed3d.datasets import Observation
from unposed3d.evaluation.results import Job
from unposed3d.reconstruction import reconstruct
from unposed3d.runtime.errors import Unposed3dError

WORST_AZIMUTH = 180.0  # the error that a refusal counts as


def build(job: Job, frames: Sequence[Observation]) -> Vehicle:
    """Through the public call, which gets each photo with its box and lens, and no mask, pose or size."""
    for frame in frames:
        if not frame.photo.exists():  # not one of REFUSALS, which count against the model
            raise Unposed3dError(f"{frame.photo} is listed but missing, so it can't be scored")
    return reconstruct(
        [frame.photo for frame in frames],
        boxes=[frame.box for frame in frames],
        intrinsics=[frame.intrinsics for frame in frames],
        distortion=[frame.distortion for frame in frames],
        refine=job.refine,
        model=job.model,
    )
