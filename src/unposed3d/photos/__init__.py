"""From image files and videos to upright photos with the car masked."""

from unposed3d.photos.finder import CarFinder
from unposed3d.photos.gather import MAX_PHOTOS, gather_sightings
from unposed3d.photos.images import ImageSource
from unposed3d.photos.photo import Photo, load_photo
from unposed3d.photos.regions import Box, load_mask
from unposed3d.photos.sighting import Sighting

__all__ = [
    "MAX_PHOTOS",
    "Box",
    "CarFinder",
    "ImageSource",
    "Photo",
    "Sighting",
    "gather_sightings",
    "load_mask",
    "load_photo",
]
