"""Hand tensors to the kernels, and their results to autograd."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from unposed3d.render.conventions import FOOTPRINT_SIZE
from unposed3d.render.cpu import kernels
from unposed3d.render.cpu.kernels import Array
from unposed3d.render.cpu.threads import share_out


@dataclass(frozen=True)
class DrawOrder:
    """Which splats each band of each view draws, front to back."""

    width: int
    height: int
    boxes: Array  # [V, N, 4], the blocks that each splat covers
    starts: Array  # [V * bands + 1], each band's place in `entries`
    entries: Array  # [E], indices of splats


def _as_array(tensor: Tensor, trailing: int) -> Array:
    """A contiguous array with one axis of views before the last `trailing` axes."""
    views = math.prod(tensor.shape[:-trailing])
    return tensor.detach().reshape(views, *tensor.shape[-trailing:]).contiguous().cpu().numpy()


def sort_splats(footprints: Tensor, width: int, height: int) -> DrawOrder:
    """Cull, bin and depth-sort footprints [..., 7, N]."""
    planes = _as_array(footprints, 2)
    views, _, count = planes.shape
    boxes = np.empty((views, count, 4), np.int32)
    share_out(kernels.find_boxes, count, planes, width, height, boxes)
    starts, entries = kernels.bin_splats(boxes, math.ceil(height / kernels.BAND))
    share_out(kernels.sort_bands, len(starts) - 1, planes, starts, entries)
    return DrawOrder(width, height, boxes, starts, entries)


def blend(footprints: Tensor, colors: Tensor, order: DrawOrder) -> tuple[Tensor, Tensor, Tensor]:
    """Colour [..., 3, H, W] and depth [..., H, W], both times alpha, and transmittance [..., H, W]."""
    color, depth, transmittance = _Blend.apply(footprints, colors, order).split([3, 1, 1], -3)
    return color, depth.squeeze(-3), transmittance.squeeze(-3)


def _run(kernel: Any, footprints: Tensor, colors: Tensor, order: DrawOrder, *rest: object) -> None:
    splats = _as_array(footprints, 2), _as_array(colors, 2)
    share_out(kernel, len(order.starts) - 1, *splats, order.boxes, order.starts, order.entries, *rest)


class _Blend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, footprints: Tensor, colors: Tensor, order: DrawOrder) -> Tensor:
        shape = (*footprints.shape[:-2], kernels.LAYERS, order.height, order.width)
        layers = torch.empty(shape, dtype=torch.float32, device="cpu")
        _run(kernels.blend_forward, footprints, colors, order, _as_array(layers, 3))
        layers = layers.to(footprints.device)
        ctx.save_for_backward(footprints, colors, layers)
        ctx.order = order
        return layers

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        footprints, colors, layers = ctx.saved_tensors
        order, colors_only = ctx.order, not ctx.needs_input_grad[0]
        remainder = (gradient * layers).sum(-3, keepdim=True)
        upstream = _as_array(torch.cat([gradient[..., : kernels.REMAINDER, :, :], remainder], -3), 3)
        gradients = np.zeros((len(order.entries), kernels.ENTRY_GRADIENTS), np.float32)
        _run(kernels.blend_backward, footprints, colors, order, upstream, colors_only, gradients)
        shape = (*footprints.shape[:-2], kernels.ENTRY_GRADIENTS, footprints.shape[-1])
        sums = torch.zeros(shape, dtype=torch.float32, device="cpu")
        share_out(
            kernels.sum_entries, len(upstream), order.starts, order.entries, gradients, _as_array(sums, 2)
        )
        sums = sums.to(footprints.device)
        return sums[..., :FOOTPRINT_SIZE, :], sums[..., FOOTPRINT_SIZE:, :].mT, None
