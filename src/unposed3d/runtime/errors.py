"""Failures that a user can act on."""

import re
from collections.abc import Mapping

# Control codes, line breaks, changes of the text's direction, and the bytes of a name that isn't UTF-8.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
NOT_UTF8 = "a file or a folder has a name that isn't UTF-8, which this needs; rename it"


class Unposed3dError(Exception):
    """A failure whose message is one clear line, shown to the user without a traceback."""

    def __str__(self) -> str:
        return printable(super().__str__())


class InputError(Unposed3dError):
    """A file or an argument can't be used."""


class IncompleteError(InputError):
    """Some cars couldn't be used. The output was written without them."""

    def __init__(self, message: str, failed: Mapping[str, str] = {}) -> None:
        super().__init__(message)
        self.failed = dict(failed)  # the reason, by the car's name


class NoVehicleError(Unposed3dError):
    """A photo or a video shows no vehicle."""


class ModelError(Unposed3dError):
    """A model can't be downloaded, read or run on its device. No input is to blame."""


class Unposed3dWarning(UserWarning):
    """One clear line on something that didn't stop the job."""


def brief_reason(error: BaseException) -> str:
    """A library's error as one line, to quote in ours."""
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return text.splitlines()[0].rstrip(".")


def printable(text: str) -> str:
    """With whatever could steer a terminal spelled out, since a file's name may hold anything."""
    return UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1].replace(r"\udc", r"\x"), text)


def is_device_full(error: BaseException) -> bool:
    """Whether a GPU ran out of memory. Apple's, and CUDA's driver and libraries, raise a plain RuntimeError."""
    signs = ("OutOfMemoryError", "out of memory", "_ALLOC_FAILED", "Invalid buffer size")
    return isinstance(error, RuntimeError) and any(sign in f"{type(error).__name__} {error}" for sign in signs)


def device_full(device: object = None) -> ModelError:
    subject = "the device" if device is None else f"the device {device}"
    return ModelError(f"{subject} ran out of memory; free some, or use the device cpu")
