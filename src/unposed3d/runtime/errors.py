"""Failures that a user can act on."""


class Unposed3dError(Exception):
    """A failure whose message is one clear line, shown to the user without a traceback."""


class InputError(Unposed3dError):
    """A file or an argument can't be used."""


class NoVehicleError(Unposed3dError):
    """A photo or a video shows no vehicle."""


class ModelError(Unposed3dError):
    """A model can't be downloaded, read or run on its device. No input is to blame."""


def brief_reason(error: BaseException) -> str:
    """A library's error as one line, to quote in ours."""
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return text.splitlines()[0].rstrip(".")
