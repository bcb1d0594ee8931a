"""One photo of a car, with whatever is known of it: the record that goes from a reader into `reconstruct`."""

from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from unposed3d.geometry.lens import Distortion


@dataclass(frozen=True)
class Observation:
    """One photo of a car. Pixels are those of the upright photo."""

    photo: Path
    box: tuple[float, float, float, float] | None = None  # x0, y0, x1, y1
    mask: Path | None = None
    intrinsics: Tensor | None = None  # [3, 3]
    distortion: Distortion | None = None
    pose: Tensor | None = None  # [4, 4], from the car's vehicle frame to the camera's axes
    visible: float = 1.0  # the share of the car that is neither hidden nor cut off, where labels tell
    scan_pose: Tensor | None = None  # like `pose`, but from a frame that isn't known to be the vehicle's
