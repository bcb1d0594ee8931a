"""A car found in a photo."""

from dataclasses import dataclass, field

from torch import Tensor

from unposed3d.photos.photo import Photo
from unposed3d.photos.regions import Box


@dataclass(frozen=True, eq=False)
class Sighting:
    photo: Photo
    mask: Tensor = field(repr=False)  # [H, W], bool
    box: Box  # tight around the mask
    warnings: tuple[str, ...] = ()

    @property
    def frame_contact(self) -> float:
        """The largest share of the car's height or width that runs along an edge of the photo."""
        x0, y0, x1, y1 = self.box
        along_sides = int(self.mask[:, [0, -1]].sum(0).max())
        along_top_or_bottom = int(self.mask[[0, -1]].sum(1).max())
        return max(along_sides / (y1 - y0), along_top_or_bottom / (x1 - x0))
