"""Chooses between the two compositors: Triton's for tensors on a GPU that it works on, and else Numba's."""

from __future__ import annotations

import functools
import math
import warnings
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from unposed3d.render import cpu, gpu
from unposed3d.render.conventions import CHANNELS, FOOTPRINT_SIZE, LAYERS, MAX_SIDE
from unposed3d.runtime.devices import CPU, current_device
from unposed3d.runtime.errors import brief_reason

Order = cpu.DrawOrder | gpu.TileOrder

TRITON_DEVICE = "cuda"  # as PyTorch also calls AMD's cards
TRIAL_SPLATS, TRIAL_SIZE = 48, (13, 10)
TRIAL_TOLERANCE = 0.02  # of the largest value; a splat on the edge of MIN_ALPHA may fall either way


def drawing_device(tensor: Tensor) -> torch.device:
    """Where to draw: the tensor's device, or the current one for a CPU tensor, if it has a compositor."""
    device = current_device() if tensor.is_cpu else tensor.device
    return device if device.type == TRITON_DEVICE and triton_works(device) else CPU


def sort_splats(footprints: Tensor, width: int, height: int) -> Order:
    """Cull, bin and depth-sort footprints [..., 7, N]."""
    if not (0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE):
        raise ValueError(f"An image's sides must be from 1 to {MAX_SIDE} pixels, not {width} x {height}.")
    device, views = drawing_device(footprints), math.prod(footprints.shape[:-2])
    planes = footprints.detach().to(device, torch.float32).reshape(views, *footprints.shape[-2:])
    if device != CPU:
        with suppress(torch.OutOfMemoryError):  # huge splats fill far more tiles than they do the CPU's bands
            return gpu.sort_splats(planes, width, height)
    return cpu.sort_splats(planes.cpu(), width, height)


def device_of(order: Order) -> torch.device:
    return order.records.device if isinstance(order, gpu.TileOrder) else CPU


def blend(footprints: Tensor, colors: Tensor, order: Order) -> Tensor:
    """Layers [..., 5, H, W] from footprints and colours [..., N, 3] on the order's device."""
    if (math.prod(footprints.shape[:-2]), footprints.shape[-1]) != order.records.shape[:2]:
        raise ValueError("These footprints are not the ones that were sorted.")
    if isinstance(order, gpu.TileOrder):
        return gpu.blend(footprints, colors, order)
    return cpu.blend(footprints, colors, order)


@functools.cache
def triton_works(device: torch.device) -> bool:
    """Whether a small scene and its gradients come out as on the CPU. Triton needs a C compiler and a recent card."""
    expected = _trial(cpu, CPU)
    try:
        for found, right in zip(_trial(gpu, device), expected, strict=True):
            if not (found - right).abs().max() <= TRIAL_TOLERANCE * right.abs().max():
                raise ArithmeticError("a trial scene came out wrong")
    except Exception as error:  # Triton, its compilers and the driver share no base class
        warnings.warn(f"Triton can't draw on {device} ({brief_reason(error)}); drawing on the CPU", stacklevel=1)
        return False
    return True


@torch.inference_mode(False)
@torch.enable_grad()
def _trial(compositor: Any, device: torch.device) -> list[Tensor]:
    (width, height), generator = TRIAL_SIZE, torch.Generator().manual_seed(0)
    shapes = (2, FOOTPRINT_SIZE, TRIAL_SPLATS), (2, TRIAL_SPLATS, CHANNELS), (2, LAYERS, height, width)
    footprints, colors, upstream = (
        torch.rand(shape, generator=generator, dtype=torch.float32, device=CPU).to(device) for shape in shapes
    )
    footprints = (footprints + 0.5) * footprints.new_tensor([8, 6, 0.3, 0.05, 0.3, 0.6, 4])[:, None]
    order = compositor.sort_splats(footprints, width, height)
    layers = compositor.blend(footprints.requires_grad_(), colors.requires_grad_(), order)
    return [result.detach().cpu() for result in (layers, *torch.autograd.grad(layers, [footprints, colors], upstream))]
