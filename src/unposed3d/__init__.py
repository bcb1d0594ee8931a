"""Metric 3D Gaussian cars from ordinary photos."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from unposed3d.runtime.errors import InputError, ModelError, NoVehicleError, Unposed3dError

if TYPE_CHECKING:
    from unposed3d.asset import Vehicle
    from unposed3d.geometry.lens import Distortion
    from unposed3d.photos import CarFinder
    from unposed3d.reconstruction import reconstruct

__all__ = [
    "CarFinder",
    "Distortion",
    "InputError",
    "ModelError",
    "NoVehicleError",
    "Unposed3dError",
    "Vehicle",
    "reconstruct",
]

# Imported on first use, because PyTorch takes seconds to load.
_HOMES = {"CarFinder": "photos", "Distortion": "geometry.lens", "Vehicle": "asset", "reconstruct": "reconstruction"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'unposed3d' has no attribute {name!r}")
    return getattr(import_module(f"unposed3d.{_HOMES[name]}"), name)
