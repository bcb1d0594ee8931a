"""Metric 3D Gaussian cars from ordinary photos."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from unposed3d.runtime.errors import InputError, ModelError, NoVehicleError, Unposed3dError

if TYPE_CHECKING:
    from unposed3d.asset import Vehicle
    from unposed3d.editing import edit
    from unposed3d.exporters import export
    from unposed3d.geometry.lens import Distortion
    from unposed3d.library import build_library
    from unposed3d.photos import CarFinder
    from unposed3d.reconstruction import reconstruct
    from unposed3d.runtime.devices import use_device
    from unposed3d.scene import Placement, Scene, Sun, augment, insert

__all__ = [
    "CarFinder", "Distortion", "InputError", "ModelError", "NoVehicleError", "Placement", "Scene", "Sun",
    "Unposed3dError", "Vehicle", "augment", "build_library", "edit", "export", "insert", "reconstruct", "use_device",
]  # fmt: skip

# Imported on first use, because PyTorch takes seconds to load.
_HOMES = {
    "CarFinder": "photos",
    "Distortion": "geometry.lens",
    "Vehicle": "asset",
    "build_library": "library",
    "edit": "editing",
    "export": "exporters",
    "reconstruct": "reconstruction",
    "use_device": "runtime.devices",
    **dict.fromkeys(("Placement", "Scene", "Sun", "augment", "insert"), "scene"),
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'unposed3d' has no attribute {name!r}")
    return getattr(import_module(f"unposed3d.{_HOMES[name]}"), name)
