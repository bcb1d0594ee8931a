"""Choosing and masking the car in a photo, and hiding what would identify it or anyone near it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torchvision.ops import box_iou

from unposed3d.photos.detector import (
    LOOKALIKES,
    OTHER_TRAFFIC,
    ROAD_TRAFFIC,
    Detection,
    detect_around,
    detect_objects,
    detect_people,
    shows_occupants,
    why_unavailable,
)
from unposed3d.photos.images import ImageSource
from unposed3d.photos.people import without_people
from unposed3d.photos.photo import Photo
from unposed3d.photos.pixels import boxes_meet
from unposed3d.photos.plate_network import BUNDLED, load_plate_network
from unposed3d.photos.plates import blank_plates
from unposed3d.photos.regions import Box, checked_box, clip_box, is_large_enough, load_mask, tight_box
from unposed3d.photos.segmenter import load_segmenter, segment_vehicle
from unposed3d.photos.sighting import Sighting
from unposed3d.runtime.devices import current_device
from unposed3d.runtime.errors import ModelError, NoVehicleError
from unposed3d.runtime.files import PathLike
from unposed3d.runtime.notices import Notice, NoticeKind

RIVAL_PROMINENCE = 0.6  # of the chosen vehicle's
CUT_OFF_CONTACT = 0.1  # see Sighting.frame_contact
SMALL_CAR_PIXELS, TOO_SMALL_PIXELS = 96, 32  # along the longer side of its box
CLOSE_UP_CONTACT = 0.3  # along three edges of the photo
BACKGROUND_PROMINENCE = 0.25  # of other traffic's; a car with less is not what the photo is of
LOOKALIKE_PROMINENCE = 0.02  # with less, it isn't what the photo is of
SAME_OBJECT_IOU = 0.6
MOST_IN_FRONT = 4


@dataclass(frozen=True)
class CarFinder:
    """Finds cars with two models, each a Hugging Face name or a folder.

    A model is loaded when first needed, and then shared by all finders.
    """

    detector: PathLike = "facebook/detr-resnet-50"
    segmenter: PathLike = "facebook/sam2.1-hiera-tiny"
    keep_plates: bool = False
    keep_people: bool = False  # which spares given masks both models

    def load(self) -> None:
        """Load the models now, as threads must not. One that can't be had is reported when it is needed."""
        load_plate_network(BUNDLED, current_device())
        if not why_unavailable(str(self.detector)):
            with suppress(ModelError):
                load_segmenter(str(self.segmenter), current_device())

    def detect(self, photo: Photo) -> list[Detection]:
        """Every car in the photo, the most prominent first."""
        return [found for found in detect_objects(photo, str(self.detector)) if found.kind == "car"]

    def find(
        self,
        photo: Photo,
        box: Sequence[float] | None = None,
        mask: ImageSource | None = None,
        obstacles: Sequence[Sequence[float]] = (),
    ) -> Sighting:
        """The car under `mask`, else the one in `box`, else the most prominent one.

        `obstacles` are the boxes of things known to be nearer than the car. The sighting's photo is a copy in which
        plates are blank and people are painted out.
        """
        region = None if box is None else checked_box(box, photo)
        nearer = [clip_box(obstacle, photo.width, photo.height) for obstacle in obstacles]
        if mask is None:
            sighting, people = self._search(photo, region, nearer)
        else:
            sighting, people = _as_given(photo, load_mask(mask, photo), nearer), None
        if not self.keep_people:
            sighting = self._without_people(sighting, people)
        if not self.keep_plates:
            pixels = blank_plates(sighting.photo.pixels, sighting.box)
            sighting = replace(sighting, photo=replace(photo, pixels=pixels))
        return _reviewed(sighting)

    def _search(self, photo: Photo, region: Box | None, nearer: list[Box]) -> tuple[Sighting, list[Detection] | None]:
        """The car, and the people, unless it was too small in the detector's input to show them."""
        by_box, warnings = region is not None, list[str]()
        if region is None:
            objects = detect_objects(photo, str(self.detector))
            region, warnings = _choose(objects, photo.name)
        else:
            objects = detect_around(photo, region, str(self.detector))
        people = [found for found in objects if found.kind == "person"]
        objects = [found for found in objects if found.is_sure]
        overlaps = box_iou(torch.tensor([found.box for found in objects]).view(-1, 4), torch.tensor([region]))[:, 0]
        itself = objects[overlaps.argmax()] if objects and overlaps.max() >= SAME_OBJECT_IOU else Detection(region, 0)
        if itself.kind in ROAD_TRAFFIC:
            raise NoVehicleError(f"{photo.name}: the vehicle at {region} is {_a(itself.kind)}, not a car")
        nearby = [found for found, iou in zip(objects, overlaps, strict=True) if 0 < iou < SAME_OBJECT_IOU]
        in_front = [found.box for found in nearby if found.stands_before(region)][:MOST_IN_FRONT]
        in_front += [obstacle for obstacle in nearer if boxes_meet(obstacle, region)]
        car, hidden = segment_vehicle(photo, region, in_front, str(self.segmenter))
        if not is_large_enough(car):
            raise NoVehicleError(f"no vehicle found in {photo.name} at {region}")
        sighting = Sighting(photo, car, tight_box(car), tuple(warnings), hidden if in_front else None)
        sighting = replace(sighting, surely_car=itself.surely_car)
        return sighting, people if shows_occupants(photo, region, by_box) else None

    def _without_people(self, sighting: Sighting, people: list[Detection] | None) -> Sighting:
        if people is None:
            if reason := why_unavailable(str(self.detector)):  # given masks work without it
                return replace(sighting, warnings=(f"people weren't looked for, so check the preview: {reason}",))
            people = detect_people(sighting.photo, sighting.surroundings, str(self.detector))
        return without_people(sighting, people, str(self.segmenter))


def _as_given(photo: Photo, mask: Tensor, nearer: list[Box]) -> Sighting:
    box, hidden = tight_box(mask), torch.zeros_like(mask)
    in_front = [obstacle for obstacle in nearer if boxes_meet(obstacle, box)]
    for x0, y0, x1, y1 in in_front:
        hidden[y0:y1, x0:x1] = ~mask[y0:y1, x0:x1]
    return Sighting(photo, mask, box, hidden=hidden if in_front else None)


def _a(kind: str) -> str:
    return f"an {kind}" if kind[0] in "aeiou" else f"a {kind}"


def _choose(objects: list[Detection], name: str) -> tuple[Box, list[str]]:
    """The most prominent car's box, and a warning if the choice was close or doubtful."""
    cars = [found for found in objects if found.kind == "car"]
    other = next((found for found in objects if found.kind in OTHER_TRAFFIC), None)
    if not cars or (other and cars[0].prominence < BACKGROUND_PROMINENCE * other.prominence):
        main = other or next((found for found in objects if found.kind in LOOKALIKES), None)
        if main and main.kind in LOOKALIKES and main.prominence >= LOOKALIKE_PROMINENCE:  # reconstruction judges it
            warning = f"it may show {_a(main.kind)}, but was taken for a car from an odd angle; check the preview"
            return main.box, [Notice(warning, NoticeKind.UNFAMILIAR)]
        if other:
            raise NoVehicleError(f"{name} shows {_a(other.kind)}, not a car; if there is a car too, give its box")
        raise NoVehicleError(f"no vehicle found in {name}; if there is a whole car, give its box")
    chosen, *rivals = cars + ([other] if other else [])
    if any(rival.prominence >= RIVAL_PROMINENCE * chosen.prominence for rival in rivals):
        warning = f"several vehicles stand out; took the one at {chosen.box}; give a box to choose"
        return chosen.box, [Notice(warning, NoticeKind.SEVERAL_VEHICLES)]
    return chosen.box, []


def _reviewed(sighting: Sighting) -> Sighting:
    """With what the mask alone says against it."""
    x0, y0, x1, y1 = sighting.box
    extent, warnings, flaw = max(x1 - x0, y1 - y0), list(sighting.warnings), ""
    if sighting.frame_contact > CUT_OFF_CONTACT:
        warnings.append(Notice("the car is cut off by the frame", NoticeKind.CUT_OFF))
    if extent < SMALL_CAR_PIXELS:
        warnings.append(Notice(f"the car is only {extent} pixels across, so it shows little detail", NoticeKind.SMALL))
    if sorted(sighting.edge_contacts)[1] > CLOSE_UP_CONTACT:
        flaw = "this is a close-up of part of a car; stand back until the whole car is in the frame"
    if extent < TOO_SMALL_PIXELS:
        flaw = f"the car is {extent} pixels across, too small to read; it needs {TOO_SMALL_PIXELS}"
    named = (Notice(f"{sighting.photo.name}: {warning}", Notice.of(warning).kind) for warning in warnings)
    return replace(sighting, warnings=tuple(named), flaw=flaw)
