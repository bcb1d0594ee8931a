"""Hand tensors to the kernels, and their results to autograd."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from unposed3d.render.conventions import CHANNELS, FOOTPRINT_SIZE, LAYERS, MIN_ALPHA, OPACITY
from unposed3d.render.cpu import blending, sorting
from unposed3d.render.cpu.lanes import BLOCK
from unposed3d.render.cpu.layout import BAND, RECORD_SIZE, Array, DrawOrder
from unposed3d.render.cpu.threads import share_out

FEW_SPLATS = 1 << 15  # up to here, sorting takes about as long as waking another thread


def _as_array(tensor: Tensor, trailing: int) -> Array:
    """A contiguous array with one axis of views before the last `trailing` axes."""
    views = math.prod(tensor.shape[:-trailing])
    return tensor.detach().reshape(views, *tensor.shape[-trailing:]).contiguous().numpy()


def _empty(*shape: int) -> Tensor:
    """Unlike NumPy's, PyTorch's memory starts on a cache line."""
    return torch.empty(shape, dtype=torch.float32, device="cpu")


def sort_splats(footprints: Tensor, width: int, height: int) -> DrawOrder:
    """From float32 footprints [V, 7, N]."""
    planes = footprints.contiguous().numpy()
    views, _, count = planes.shape
    # The squared Mahalanobis distance at which alpha falls to MIN_ALPHA.
    levels = 2 * np.log(np.maximum(planes[:, OPACITY] / MIN_ALPHA, 1))
    records, boxes = _empty(views, count, RECORD_SIZE).numpy(), np.empty((views, count, 4), np.uint16)
    shared = views * count > FEW_SPLATS
    chunks = math.ceil(count / sorting.CHUNK) if shared else 1
    share_out(sorting.find_boxes, chunks, planes, levels, width, height, records, boxes)
    starts, entries = sorting.bin_splats(boxes, math.ceil(height / BAND))
    share_out(sorting.sort_bands, len(starts) - 1 if shared else 1, planes, starts, entries)
    return DrawOrder(width, height, records, boxes, starts, entries)


def blend(footprints: Tensor, colors: Tensor, order: DrawOrder) -> Tensor:
    """Layers [..., 5, H, W]."""
    return _CpuBlend.apply(footprints, colors, order)[..., : order.height, : order.width]


class _CpuBlend(torch.autograd.Function):
    """The kernels read footprints from `order`; the tensor is here to take their gradient."""

    @staticmethod
    def forward(ctx: Any, footprints: Tensor, colors: Tensor, order: DrawOrder) -> Tensor:
        padded_size = (math.ceil(side / BLOCK) * BLOCK for side in (order.height, order.width))
        layers = _empty(*footprints.shape[:-2], LAYERS, *padded_size)
        share_out(blending.blend_forward, len(order.starts) - 1, order, _as_array(colors, 2), _as_array(layers, 3))
        ctx.save_for_backward(colors, layers)
        ctx.order = order
        return layers

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, Tensor, None]:
        (colors, layers), order, needs_footprints = ctx.saved_tensors, ctx.order, ctx.needs_input_grad[0]
        fields = FOOTPRINT_SIZE if needs_footprints else 0
        gradients = _empty(len(order.entries), CHANNELS + fields).numpy()
        inputs = _as_array(colors, 2), _as_array(layers, 3), _as_array(upstream, 3)
        share_out(blending.blend_backward, len(order.starts) - 1, order, *inputs, gradients)
        d_colors, d_footprints = _empty(*colors.shape), _empty(*colors.shape[:-2], fields, colors.shape[-2])
        sums = _as_array(d_colors, 2), _as_array(d_footprints, 2)
        share_out(blending.sum_entries, len(order.records), order, gradients, *sums)
        return d_footprints if needs_footprints else None, d_colors, None
