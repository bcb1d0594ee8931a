"""A car found in a photo."""

from dataclasses import dataclass, field

from torch import Tensor

from unposed3d.photos.photo import Photo
from unposed3d.photos.regions import Box, clip_box

MARGIN = 0.1  # of the longer side of the car's box


@dataclass(frozen=True, eq=False)
class Sighting:
    photo: Photo
    mask: Tensor = field(repr=False)  # [H, W], bool
    box: Box  # tight around the mask
    warnings: tuple[str, ...] = ()
    hidden: Tensor | None = field(default=None, repr=False)  # [H, W], bool: things that stand in front of the car
    flaw: str = ""  # why no car can be built from this, if none can
    surely_car: bool = False  # by the detector

    @property
    def surroundings(self) -> Box:
        """As much of the photo as any picture of the car shows."""
        x0, y0, x1, y1 = self.box
        margin = round(MARGIN * max(x1 - x0, y1 - y0))
        return clip_box((x0 - margin, y0 - margin, x1 + margin, y1 + margin), self.photo.width, self.photo.height)

    @property
    def edge_contacts(self) -> list[float]:
        """The shares of the car's height or width that run along the photo's left, right, top and bottom edge."""
        x0, y0, x1, y1 = self.box
        along_sides, along_ends = self.mask[:, [0, -1]].sum(0) / (y1 - y0), self.mask[[0, -1]].sum(1) / (x1 - x0)
        return [*along_sides.tolist(), *along_ends.tolist()]

    @property
    def frame_contact(self) -> float:
        return max(self.edge_contacts)
