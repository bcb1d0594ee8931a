"""Reconstructing from a data set's frames."""

from __future__ import annotations

from collections.abc import Sequence

from unposed3d.asset import Vehicle
from unposed3d.datasets import Frame
from unposed3d.evaluation.results import Job
from unposed3d.reconstruction import reconstruct

WORST_AZIMUTH = 180.0  # the error that a refusal counts as


def build(job: Job, frames: Sequence[Frame]) -> Vehicle:
    """Through the public call, which gets each photo with its box and lens, and no mask, pose or size."""
    return reconstruct(
        [frame.photo for frame in frames],
        boxes=[frame.box for frame in frames],
        intrinsics=[frame.intrinsics for frame in frames],
        distortion=[frame.distortion for frame in frames],
        refine=job.refine,
        model=job.model,
    )
