"""Boxes and masks: checking the ones users give, and converting between them."""

import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from unposed3d.geometry.images import mask_box
from unposed3d.photos.images import ImageSource, file_name, open_image
from unposed3d.photos.photo import Photo
from unposed3d.runtime.errors import InputError, brief_reason
from unposed3d.runtime.files import PathLike

Box = tuple[int, int, int, int]  # x0, y0, x1, y1; x1 and y1 are past the last pixel

MIN_SIDE = 8  # pixels


def tight_box(mask: Tensor) -> Box:
    """The tight box of a bool mask [H, W] that isn't empty."""
    x0, y0, x1, y1 = mask_box(mask).int().tolist()
    return x0, y0, x1, y1


def is_large_enough(mask: Tensor) -> bool:
    return bool(mask.numpy().any()) and _shorter_side(tight_box(mask)) >= MIN_SIDE


def clip_box(box: Sequence[float], width: int, height: int) -> Box:
    """The whole pixels of an image that `box` covers."""
    x0, y0, x1, y1 = box
    return (max(math.floor(x0), 0), max(math.floor(y0), 0), min(math.ceil(x1), width), min(math.ceil(y1), height))


def checked_box(box: Sequence[float], photo: Photo) -> Box:
    """`box` cut to the photo. Raises InputError if it can't hold a car."""
    subject = f"the box for {photo.name}"
    try:
        x0, y0, x1, y1 = (float(value) for value in box)
        clipped = clip_box((x0, y0, x1, y1), photo.width, photo.height)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{subject} must be four finite numbers: x0, y0, x1, y1") from error
    if x1 <= x0 or y1 <= y0:
        raise InputError(f"{subject} must be x0, y0, x1, y1 with x0 < x1 and y0 < y1")
    if _shorter_side(clipped) < MIN_SIDE:
        raise InputError(f"{subject} must cover {MIN_SIDE}x{MIN_SIDE} pixels of the {photo.width}x{photo.height} photo")
    return clipped


def load_mask(source: ImageSource, photo: Photo) -> Tensor:
    """A bool mask [H, W] for `photo`: the opaque part of a cut-out, else the bright part of the image."""
    label = f"the mask {file_name(source)}".rstrip() + f" for {photo.name}"
    if isinstance(source, str | os.PathLike) and file_name(source).lower().endswith(".npy"):
        source = _read_npy(source, label)
    if isinstance(source, np.ndarray) and source.dtype == np.uint16 and source.size:
        source = source > source.max() / 2  # so that labels of 0 and 1 survive the cut to 8 bits
    image = open_image(source, label)
    if image.size != (photo.width, photo.height):
        raise InputError(f"{label} is {image.width}x{image.height}, not {photo.width}x{photo.height}")
    grey, alpha = (np.asarray(channel) for channel in image.convert("LA").split())
    values = alpha if alpha.min() < alpha.max() else grey
    mask = torch.from_numpy(values > values.max() // 2)
    if not is_large_enough(mask):
        raise InputError(f"{label} is empty, or under {MIN_SIDE} pixels across")
    return mask


def _read_npy(path: PathLike, label: str) -> NDArray[Any]:
    try:
        return np.lib.format.open_memmap(path, mode="r").squeeze()  # which refuses pickled objects
    except Exception as error:  # the header's parser reports damage with many types
        raise InputError(f"can't read {label}: {brief_reason(error)}") from error


def _shorter_side(box: Box) -> int:
    x0, y0, x1, y1 = box
    return min(x1 - x0, y1 - y0)
