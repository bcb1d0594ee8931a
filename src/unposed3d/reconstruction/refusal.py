"""Decides which photos no car can be built from."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from unposed3d.photos import Sighting
from unposed3d.photos.finder import CUT_OFF_CONTACT
from unposed3d.runtime.errors import NoVehicleError

LENIENCE, CLEAR_PIXELS = 0.6, 160
NOT_A_CAR = "this doesn't look like a whole car; it may be a close-up, a bus, a lorry or a motorcycle"


def _strictness(sighting: Sighting) -> float:
    """A real car that is small, hidden or cut off looks unfamiliar too, so there the detector's word counts."""
    x0, y0, x1, y1 = sighting.box
    obstructed = sighting.hidden is not None or sighting.frame_contact > CUT_OFF_CONTACT
    if not obstructed and max(x1 - x0, y1 - y0) >= CLEAR_PIXELS:
        return 1.0
    return 0.0 if sighting.surely_car and sighting.frame_contact <= CUT_OFF_CONTACT else LENIENCE


def find_flaws(sightings: Sequence[Sighting], familiarity: Tensor, least_familiarity: float) -> dict[int, str]:
    """The reason for each unusable photo, by its number. Raises NoVehicleError if that is all of them."""
    odd = familiarity < least_familiarity * torch.tensor([_strictness(sighting) for sighting in sightings])
    reasons = (sighting.flaw or NOT_A_CAR * bool(is_odd) for sighting, is_odd in zip(sightings, odd, strict=True))
    flaws = {number: reason for number, reason in enumerate(reasons) if reason}
    if len(flaws) == len(sightings):
        raise NoVehicleError(f"{sightings[0].photo.name}: {flaws[0]}")
    return flaws
