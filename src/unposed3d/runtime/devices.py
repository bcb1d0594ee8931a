"""Where the networks and the renderer run.

The product's data stay on the CPU. Each heavy part is entered through `run_on`, which carries its inputs to the
device and its outputs back, so nothing else needs to know of devices.
"""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar, cast

import torch
from torch import Tensor, nn

from unposed3d.runtime.errors import ModelError, Unposed3dWarning, brief_reason, device_full, is_device_full

Result = TypeVar("Result")
Method = TypeVar("Method", bound=Callable[..., Any])

CPU = torch.device("cpu")
VARIABLE = "UNPOSED3D_DEVICE"


def use_device(device: str | torch.device = "auto") -> torch.device:
    """Run on "cpu", "cuda", "cuda:1", "mps" or the like from now on, in every thread. "auto" takes the best."""
    found = _find(str(device))
    os.environ[VARIABLE] = str(device)
    return found


def current_device() -> torch.device:
    return _find(os.environ.get(VARIABLE) or "auto")


@functools.cache
def _find(name: str) -> torch.device:
    accelerator = torch.accelerator.current_accelerator(check_available=True) if name != "cpu" else None
    if name == "auto":
        try:
            return _find(accelerator.type) if accelerator else CPU
        except ModelError as error:
            warnings.warn(f"{error}; using the CPU", Unposed3dWarning, stacklevel=1)
            return CPU
    if name in ("cpu", "cpu:0"):
        return CPU
    present = [f"{accelerator.type}:{n}" for n in range(torch.accelerator.device_count())] if accelerator else []
    if accelerator and name == accelerator.type and present:
        name = present[int(os.environ.get("LOCAL_RANK", 0)) % len(present)]  # under torchrun, one for each process
    if name not in present:
        raise ModelError(f"there is no device {name!r} here; PyTorch finds {', '.join(['cpu', *present])}")
    try:
        torch.ones(2, device=name).sum().item()
    except RuntimeError as error:  # such as a card that is full, or older than this PyTorch supports
        raise ModelError(f"the device {name} doesn't work ({brief_reason(error)})") from error
    return torch.device(name)


def run_on(device: torch.device, function: Callable[..., Result], *arguments: Any, **options: Any) -> Result:
    """Call `function` with its tensors on `device`. Its result, and gradients, go back to where the first one was."""
    home = next(_tensors(arguments), torch.empty(0)).device
    with room_on(device):
        if home == device:
            return function(*arguments, **options)
        return _moved(function(*_moved(arguments, device), **_moved(options, device)), home)


@contextmanager
def room_on(device: torch.device) -> Iterator[None]:
    """Raise ModelError if the block overflows the device, as moving weights there may."""
    try:
        yield
    except RuntimeError as error:
        if is_device_full(error):
            raise device_full(device) from error
        raise


def on_own_device(method: Method) -> Method:
    """Make a module's method take tensors from any device, and answer there."""

    @functools.wraps(method)
    def entered(module: nn.Module, *arguments: Any, **options: Any) -> Any:
        return run_on(next(module.parameters()).device, functools.partial(method, module), *arguments, **options)

    return cast(Method, entered)


def _fields(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in fields(value)}


def _tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif is_dataclass(value) or isinstance(value, list | tuple):
        for item in _fields(value).values() if is_dataclass(value) else value:
            yield from _tensors(item)


def _moved(value: Any, device: torch.device) -> Any:
    """`value` with the tensors in its dataclasses, dictionaries, lists and tuples on `device`."""
    if isinstance(value, Tensor):
        return value.to(device)
    if isinstance(value, dict):
        return {key: _moved(item, device) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_moved(item, device) for item in value)
    if is_dataclass(type(value)):
        return replace(value, **_moved(_fields(value), device))
    return value
