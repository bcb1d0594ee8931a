"""A composite's labels as the rows of KITTI's label files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from unposed3d.datasets.kitti.cars import INSIDE
from unposed3d.datasets.kitti.labels import DONT_CARE, Label
from unposed3d.scene.compositing import Composite
from unposed3d.scene.world.kitti import to_world

GONE = 0.95  # hidden by this share, an object can't be asked of a detector


def dont_care(box: tuple[float, float, float, float]) -> Label:
    return Label(DONT_CARE, -1, -1, -10, box, (-1, -1, -1), (-1000, -1000, -1000), -10)


def updated_labels(labels: Sequence[Label], composite: Composite) -> list[Label]:
    """The labels that the frame was read with, in their order, after the cars have hidden what they hide."""
    objects, updated = iter(composite.objects), []
    for label in labels:
        if label.kind == DONT_CARE:
            updated.append(label)
        elif (now := next(objects)).hidden >= GONE:
            updated.append(replace(dont_care(label.box), score=label.score))
        else:
            updated.append(replace(label, occlusion=now.thing.occlusion))
    return updated


def as_object_label(label: Label) -> Label:
    """A tracking row has a level of truncation where an object row has a share."""
    if label.frame is None:
        return label
    return replace(label, truncation=1 - INSIDE.get(round(label.truncation), 1.0), frame=None, track=None)


def car_labels(composite: Composite, travelled: float = 0.0) -> dict[int, Label]:
    """By number, a label for each car that shows."""
    to_rectified = to_world(travelled).inverse()
    return {
        car.number: Label.at_pose(
            to_rectified @ car.box.pose, car.box.size, car.box_2d, car.truncation, car.occlusion, car.category
        )
        for car in composite.cars
        if car.box_2d and car.hidden < GONE
    }
