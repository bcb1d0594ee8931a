"""Decides which photos no car can be built from."""

from __future__ import annotations

from collections.abc import Sequence

from torch import Tensor

from unposed3d.photos import Sighting
from unposed3d.runtime.errors import NoVehicleError

NOT_A_CAR = "this doesn't look like a whole car; it may be a close-up, a bus, a lorry or a motorcycle"


def find_flaws(sightings: Sequence[Sighting], unlike_a_car: Tensor) -> dict[int, str]:
    """The reason for each unusable photo, by its number. Raises NoVehicleError if that is all of them."""
    reasons = (sighting.flaw or NOT_A_CAR * odd for sighting, odd in zip(sightings, unlike_a_car.tolist(), strict=True))
    flaws = {number: reason for number, reason in enumerate(reasons) if reason}
    if len(flaws) == len(sightings):
        raise NoVehicleError(f"{sightings[0].photo.name}: {flaws[0]}")
    return flaws
