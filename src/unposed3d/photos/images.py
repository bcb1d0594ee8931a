"""Decoding files, PIL images and arrays into upright PIL images of 8 bits a channel."""

import os
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from unposed3d.runtime.errors import InputError, brief_reason
from unposed3d.runtime.files import PathLike

pillow_heif.register_heif_opener()

ImageSource = PathLike | Image.Image | NDArray[Any]

MAX_MEGAPIXELS = 160
FORMATS = ("JPEG", "PNG", "WEBP", "HEIF", "AVIF", "TIFF", "BMP", "GIF")  # Pillow opens MPO as JPEG
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".mpo", ".png", ".webp", ".heic", ".heif", ".avif"} | {".tif", ".tiff", ".bmp", ".gif"}
)
UINT16_MAX = 65535
NCLX_BOX, HEADER_BYTES = re.compile(rb"colrnclx\0(.)\0(.)", re.DOTALL), 1 << 16
FLOAT_TOLERANCE = 0.01  # how far outside 0 to 1 a float array may stray, as after resampling


def file_name(source: ImageSource) -> str:
    """The name of the file behind `source`, without its folder, or an empty string."""
    path = source if isinstance(source, str | os.PathLike) else getattr(source, "filename", "")
    return Path(os.fsdecode(path)).name


def open_image(source: ImageSource, label: str) -> Image.Image:
    """The decoded image, turned upright. `label` names it in errors. The source is left unchanged."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Pillow's notes on large images and odd EXIF
            if isinstance(source, str | os.PathLike):
                with Image.open(source, formats=FORMATS) as image:
                    if image.format == "AVIF":
                        image.info["nclx_profile"] = _read_nclx(source)
                    return _upright(image)
            return _upright(source if isinstance(source, Image.Image) else _from_array(np.asarray(source)))
    except UnidentifiedImageError as error:
        raise InputError(f"can't read {label}: it is damaged or not a supported kind of image") from error
    except Image.DecompressionBombError as error:
        raise InputError(f"can't read {label}: it has over {MAX_MEGAPIXELS} megapixels") from error
    except Exception as error:  # decoders report damage with many types
        raise InputError(f"can't read {label}: {brief_reason(error)}") from error


def _read_nclx(path: PathLike) -> dict[str, int] | None:
    """An AVIF file's colour space, which Pillow doesn't report, as pillow-heif gives a HEIC's."""
    with open(path, "rb") as file:
        box = NCLX_BOX.search(file.read(HEADER_BYTES))
    return {"color_primaries": ord(box[1]), "transfer_characteristics": ord(box[2])} if box else None


def _upright(image: Image.Image) -> Image.Image:
    if image.width * image.height > MAX_MEGAPIXELS * 1e6:
        raise Image.DecompressionBombError
    image = ImageOps.exif_transpose(image)
    return _to_8_bits(image) if image.mode.startswith(("I", "F")) else image


def _to_8_bits(image: Image.Image) -> Image.Image:
    """Scale deep grey, which Pillow's own conversion would clip."""
    values = np.asarray(image)
    shallow = _from_array(values if image.mode == "F" else values.clip(0, UINT16_MAX).astype(np.uint16))
    shallow.info = dict(image.info)
    if (transparent := shallow.info.pop("transparency", None)) is not None:
        shallow.putalpha(Image.fromarray(values != transparent))
    return shallow


def _from_array(array: NDArray[Any]) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.size == 0 or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise ValueError(f"expected a path, a PIL image or an array [H, W] or [H, W, 3], not shape {array.shape}")
    if array.dtype == np.uint16:
        array = array >> 8
    elif array.dtype.kind in "fb":
        if not (array.min() >= -FLOAT_TOLERANCE and array.max() <= 1 + FLOAT_TOLERANCE):
            raise ValueError("float values must lie between 0 and 1")
        array = np.rint(array.clip(0, 1) * 255)
    elif array.dtype.kind not in "iu" or array.min() < 0 or array.max() > 255:
        raise ValueError(f"{array.dtype} values must be whole numbers between 0 and 255")
    return Image.fromarray(array.astype(np.uint8))
