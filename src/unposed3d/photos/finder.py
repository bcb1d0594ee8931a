"""Choosing and masking the car in a photo."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torchvision.ops import box_iou

from unposed3d.photos.detector import OTHER_TRAFFIC, Detection, detect_around, detect_objects
from unposed3d.photos.images import ImageSource
from unposed3d.photos.photo import Photo
from unposed3d.photos.regions import Box, checked_box, is_large_enough, load_mask, tight_box
from unposed3d.photos.segmenter import segment_vehicle
from unposed3d.photos.sighting import Sighting
from unposed3d.runtime.errors import NoVehicleError
from unposed3d.runtime.files import PathLike

RIVAL_PROMINENCE = 0.6  # of the chosen vehicle's
CUT_OFF_CONTACT = 0.1  # see Sighting.frame_contact
SMALL_CAR_PIXELS, TOO_SMALL_PIXELS = 96, 32  # along the longer side of its box
CLOSE_UP_CONTACT = 0.3  # along three edges of the photo
BACKGROUND_PROMINENCE = 0.25  # of other traffic's; a car with less is not what the photo is of
SAME_OBJECT_IOU = 0.6
# How far above the car's lowest point the foot of something in front of it may be, in heights of the car.
CAR_FOOT_SLACK, FOOT_SLACK = -0.03, 0.2
MOST_IN_FRONT = 4


@dataclass(frozen=True)
class CarFinder:
    """Finds cars with two models, each a Hugging Face name or a folder.

    A model is loaded when first needed, and then shared by all finders.
    """

    detector: PathLike = "facebook/detr-resnet-50"
    segmenter: PathLike = "facebook/sam2.1-hiera-tiny"

    def detect(self, photo: Photo) -> list[Detection]:
        """Every car in the photo, the most prominent first."""
        return [found for found in detect_objects(photo, str(self.detector)) if found.kind == "car"]

    def find(self, photo: Photo, box: Sequence[float] | None = None, mask: ImageSource | None = None) -> Sighting:
        """The car under `mask`, else the one in `box`, else the most prominent one."""
        region = None if box is None else checked_box(box, photo)
        if mask is not None:
            given = load_mask(mask, photo)
            return _reviewed(Sighting(photo, given, tight_box(given)))
        warnings: tuple[str, ...] = ()
        if region is None:
            objects = detect_objects(photo, str(self.detector))
            region, warnings = _choose(objects, photo.name)
        else:
            objects = detect_around(photo, region, str(self.detector))
        overlaps = box_iou(torch.tensor([found.box for found in objects]).view(-1, 4), torch.tensor([region]))[:, 0]
        itself = objects[overlaps.argmax()] if objects and overlaps.max() >= SAME_OBJECT_IOU else Detection(region, 0)
        if itself.kind in OTHER_TRAFFIC:
            raise NoVehicleError(f"{photo.name}: the vehicle at {region} is {_a(itself.kind)}, not a car")
        nearby = [found for found, overlap in zip(objects, overlaps, strict=True) if 0 < overlap < SAME_OBJECT_IOU]
        in_front = [found.box for found in nearby if _stands_in_front(found, region)][:MOST_IN_FRONT]
        car, hidden = segment_vehicle(photo, region, in_front, str(self.segmenter))
        if not is_large_enough(car):
            raise NoVehicleError(f"no vehicle found in {photo.name} at {region}")
        sighting = Sighting(photo, car, tight_box(car), warnings, hidden if in_front else None)
        return _reviewed(replace(sighting, surely_car=itself.surely_car))


def _a(kind: str) -> str:
    return f"an {kind}" if kind[0] in "aeiou" else f"a {kind}"


def _choose(objects: list[Detection], name: str) -> tuple[Box, tuple[str, ...]]:
    """The most prominent car's box, and a warning if the choice was close."""
    cars = [found for found in objects if found.kind == "car"]
    other = next((found for found in objects if found.kind in OTHER_TRAFFIC), None)
    if other and not (cars and cars[0].prominence >= BACKGROUND_PROMINENCE * other.prominence):
        raise NoVehicleError(f"{name} shows {_a(other.kind)}, not a car; if there is a car too, give its box")
    if not cars:
        raise NoVehicleError(f"no vehicle found in {name}; if there is a whole car, give its box")
    chosen, *rivals = cars + ([other] if other else [])
    if any(rival.prominence >= RIVAL_PROMINENCE * chosen.prominence for rival in rivals):
        return chosen.box, (f"several vehicles stand out; took the one at {chosen.box}; give a box to choose",)
    return chosen.box, ()


def _stands_in_front(found: Detection, car: Box) -> bool:
    """Nearer things meet the ground lower in the picture. A driver, seen through the glass, doesn't."""
    _, top, _, bottom = car
    return found.box[3] > bottom - (CAR_FOOT_SLACK if found.kind == "car" else FOOT_SLACK) * (bottom - top)


def _reviewed(sighting: Sighting) -> Sighting:
    """With what the mask alone says against it."""
    x0, y0, x1, y1 = sighting.box
    extent, warnings, flaw = max(x1 - x0, y1 - y0), list(sighting.warnings), ""
    if sighting.frame_contact > CUT_OFF_CONTACT:
        warnings.append("the car is cut off by the frame")
    if extent < SMALL_CAR_PIXELS:
        warnings.append(f"the car is only {extent} pixels across, so it shows little detail")
    if sorted(sighting.edge_contacts)[1] > CLOSE_UP_CONTACT:
        flaw = "this is a close-up of part of a car; stand back until the whole car is in the frame"
    if extent < TOO_SMALL_PIXELS:
        flaw = f"the car is {extent} pixels across, too small to read; it needs {TOO_SMALL_PIXELS}"
    return replace(sighting, warnings=tuple(f"{sighting.photo.name}: {warning}" for warning in warnings), flaw=flaw)
