"""Checks that an optional part of the install is there before a command needs it."""

from importlib.util import find_spec

from unposed3d.runtime.errors import ModelError

PACKAGES = {"train": ("accelerate", "lpips", "tensorboard"), "cluster": ("distributed",), "studio": ("viser",)}


def require_extra(extra: str) -> None:
    if not all(find_spec(package) for package in PACKAGES[extra]):
        raise ModelError(f"this command needs the `{extra}` extra: in a checkout, pip install '.[{extra}]'")
