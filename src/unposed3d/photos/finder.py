"""Choosing and masking the car in a photo."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from torch import Tensor

from unposed3d.photos.detector import Detection, detect_vehicles
from unposed3d.photos.images import ImageSource
from unposed3d.photos.photo import Photo
from unposed3d.photos.regions import checked_box, is_large_enough, load_mask, tight_box
from unposed3d.photos.segmenter import segment_vehicle
from unposed3d.photos.sighting import Sighting
from unposed3d.runtime.errors import NoVehicleError
from unposed3d.runtime.files import PathLike

RIVAL_PROMINENCE = 0.6  # of the chosen vehicle's
CUT_OFF_CONTACT = 0.1  # see Sighting.frame_contact
SMALL_CAR_PIXELS = 96


@dataclass(frozen=True)
class CarFinder:
    """Finds cars with two models, each a Hugging Face name or a folder.

    A model is loaded when first needed, and then shared by all finders.
    """

    detector: PathLike = "facebook/detr-resnet-50"
    segmenter: PathLike = "facebook/sam2.1-hiera-tiny"

    def detect(self, photo: Photo) -> list[Detection]:
        """Every vehicle in the photo, the most prominent first."""
        return detect_vehicles(photo, str(self.detector))

    def find(self, photo: Photo, box: Sequence[float] | None = None, mask: ImageSource | None = None) -> Sighting:
        """The car under `mask`, else the one in `box`, else the most prominent one."""
        region = None if box is None else checked_box(box, photo)
        if mask is not None:
            return _sighting(photo, load_mask(mask, photo))
        warnings = []
        if region is None:
            detections = self.detect(photo)
            if not detections:
                raise NoVehicleError(f"no vehicle found in {photo.name}; if there is one, give its box")
            chosen, *others = detections
            region = chosen.box
            if others and others[0].prominence >= RIVAL_PROMINENCE * chosen.prominence:
                warnings.append(f"several vehicles stand out; took the one at {region}; give a box to choose")
        found = segment_vehicle(photo, region, str(self.segmenter))
        if not is_large_enough(found):
            raise NoVehicleError(f"no vehicle found in {photo.name} at {region}")
        return _sighting(photo, found, *warnings)


def _sighting(photo: Photo, mask: Tensor, *warnings: str) -> Sighting:
    sighting = Sighting(photo, mask, tight_box(mask))
    x0, y0, x1, y1 = sighting.box
    if sighting.frame_contact > CUT_OFF_CONTACT:
        warnings += ("the car is cut off by the frame",)
    if (extent := max(x1 - x0, y1 - y0)) < SMALL_CAR_PIXELS:
        warnings += (f"the car is only {extent} pixels across, so it shows little detail",)
    return replace(sighting, warnings=tuple(f"{photo.name}: {warning}" for warning in warnings))
