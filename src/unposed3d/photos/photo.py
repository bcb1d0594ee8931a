"""A photo as upright sRGB pixels, whatever it was stored as."""

import io
import math
import warnings
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import torch
from PIL import ExifTags, Image, ImageCms
from torch import Tensor

from unposed3d.photos.colorspace import in_ordinary_colors
from unposed3d.photos.images import ImageSource, file_name, open_image
from unposed3d.runtime.errors import InputError

FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
PLAUSIBLE_FOCAL_MM = (10, 1200)
ASPECT_TOLERANCE = 0.02
SHORTEST_FOCAL = 1 / 8  # of a picture's longer side: 152° through a pinhole, and more than any fisheye sees


@dataclass(frozen=True, eq=False)
class Photo:
    name: str  # a file name, never a path
    pixels: Tensor = field(repr=False)  # [3, H, W], uint8, upright, sRGB
    focal: float | None = None  # pixels, when EXIF gives it

    @property
    def width(self) -> int:
        return self.pixels.shape[2]

    @property
    def height(self) -> int:
        return self.pixels.shape[1]


def load_photo(source: ImageSource, name: str | None = None) -> Photo:
    """Read a file, a PIL image or an RGB array [H, W, 3]. `name` defaults to the file's."""
    name = name or file_name(source) or "photo"
    image = open_image(source, name)
    pixels = torch.from_numpy(np.asarray(_to_srgb(image)).transpose(2, 0, 1).copy())
    return Photo(name, pixels, _exif_focal(image))


def check_focal(intrinsics: Tensor, size: tuple[int, int], name: str) -> None:
    """Raise InputError if a 3×3 matrix's focal lengths can't be in pixels of a picture of this width and height."""
    if not (focal := float(intrinsics.diagonal()[:2].min())) >= SHORTEST_FOCAL * max(size):
        raise InputError(
            f"{name}: the focal lengths must be in pixels, and {focal:g} is too short for {size[0]}×{size[1]}; "
            f"if it is in millimetres, multiply it by {size[0]} and divide by the sensor's width"
        )


def _to_srgb(image: Image.Image) -> Image.Image:
    """Apply the embedded colour profile, and put transparent parts on white."""
    profile, nclx = image.info.get("icc_profile"), image.info.get("nclx_profile")
    alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
    if image.mode not in ("RGB", "L", "CMYK"):
        image = image.convert("L" if image.mode == "LA" else "RGB")
    if profile:
        with suppress(ImageCms.PyCMSError):  # like a browser, ignore a profile that doesn't fit
            srgb = ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
    image = image.convert("RGB")
    if nclx and not profile:
        image = in_ordinary_colors(image, nclx["color_primaries"], nclx["transfer_characteristics"])
    return image if alpha is None else Image.composite(image, Image.new("RGB", image.size, "white"), alpha)


def _exif_focal(image: Image.Image) -> float | None:
    """The 35 mm equivalent focal length in pixels, unless the photo was plainly cropped since."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tags = image.getexif().get_ifd(ExifTags.IFD.Exif)
    except Exception:  # Pillow reports damage with many types, and the pixels are sound
        return None
    millimetres = tags.get(ExifTags.Base.FocalLengthIn35mmFilm)
    shortest, longest = PLAUSIBLE_FOCAL_MM
    if not isinstance(millimetres, int) or not shortest <= millimetres <= longest:
        return None
    recorded = [tags.get(tag, 0) for tag in (ExifTags.Base.ExifImageWidth, ExifTags.Base.ExifImageHeight)]
    size_is_recorded = all(isinstance(side, int) and side > 0 for side in recorded)
    if size_is_recorded and abs(_aspect(*recorded) / _aspect(*image.size) - 1) > ASPECT_TOLERANCE:
        return None
    return millimetres * math.hypot(*image.size) / FULL_FRAME_DIAGONAL_MM


def _aspect(*size: int) -> float:
    return max(size) / min(size)
