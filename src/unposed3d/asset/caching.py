"""Remembering what was worked out about a vehicle, for as long as the vehicle lives."""

from collections.abc import Callable
from typing import TypeVar
from weakref import WeakKeyDictionary

from unposed3d.asset import Vehicle

Result = TypeVar("Result")


def per_vehicle(function: Callable[[Vehicle], Result]) -> Callable[[Vehicle], Result]:
    results: WeakKeyDictionary[Vehicle, Result] = WeakKeyDictionary()

    def remembered(vehicle: Vehicle) -> Result:
        if vehicle not in results:
            results[vehicle] = function(vehicle)
        return results[vehicle]

    return remembered
