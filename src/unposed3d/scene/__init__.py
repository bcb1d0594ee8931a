"""Cars in driving scenes: on the ground, in the scene's light, with shadows, lidar and labels."""

from unposed3d.scene.augmenting import augment
from unposed3d.scene.boxes import Box
from unposed3d.scene.compositing import Composite
from unposed3d.scene.daylight import Sun
from unposed3d.scene.description import read_description
from unposed3d.scene.frames import Frame, RealObject, Sweep
from unposed3d.scene.inserting import Insertion, insert
from unposed3d.scene.placing import Placement
from unposed3d.scene.scene import Scene

__all__ = [
    "Box",
    "Composite",
    "Frame",
    "Insertion",
    "Placement",
    "RealObject",
    "Scene",
    "Sun",
    "Sweep",
    "augment",
    "insert",
    "read_description",
]
