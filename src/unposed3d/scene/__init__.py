"""Cars in driving scenes: on the ground, in the scene's light, with shadows, lidar and labels."""

from unposed3d.scene.augmenting.run import augment
from unposed3d.scene.cars.placing import Placement
from unposed3d.scene.compositing import Composite
from unposed3d.scene.description.reading import read_description
from unposed3d.scene.inserting import Insertion, insert
from unposed3d.scene.measuring.daylight import Sun
from unposed3d.scene.world.boxes import Box
from unposed3d.scene.world.frames import Frame, RealObject, Sweep
from unposed3d.scene.world.scene import Scene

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
