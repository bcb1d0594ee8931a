"""Hand tensors to the kernels, and their results to autograd."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from unposed3d.render.conventions import CHANNELS, FOOTPRINT_SIZE, LAYERS, TRANSMITTANCE
from unposed3d.render.gpu.binning import TileOrder

WARPS = 4  # with fewer, the backward kernel takes every register that a thread may have


def blend(footprints: Tensor, colors: Tensor, order: TileOrder) -> Tensor:
    """Layers [..., 5, H, W]."""
    return _GpuBlend.apply(footprints, colors.contiguous(), order)


def _launch(name: str, order: TileOrder, *tensors: Tensor, **constants: int) -> None:
    """One launch, with a program for every tile of every view."""
    from unposed3d.render.gpu import blending

    with torch.cuda.device_of(order.records):
        getattr(blending, name)[(len(order.starts) - 1,)](
            order.starts, order.entries, *tensors, order.width, order.height, **constants, num_warps=WARPS
        )


class _GpuBlend(torch.autograd.Function):
    """The kernels read footprints from `order`; the tensor is here to take their gradient."""

    @staticmethod
    def forward(ctx: Any, footprints: Tensor, colors: Tensor, order: TileOrder) -> Tensor:
        layers = colors.new_zeros(*footprints.shape[:-2], LAYERS, order.height, order.width)
        if len(order.entries):
            _launch("blend_forward", order, order.records, colors, layers)
        else:
            layers[..., TRANSMITTANCE, :, :] = 1
        ctx.save_for_backward(colors, layers)
        ctx.order = order
        return layers

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, Tensor, None]:
        (colors, layers), order, needs_footprints = ctx.saved_tensors, ctx.order, ctx.needs_input_grad[0]
        fields = CHANNELS + (FOOTPRINT_SIZE if needs_footprints else 0)
        if len(order.entries):
            gradients = colors.new_zeros(len(order.entries), fields)
            tensors = order.slots, order.records, colors, layers, upstream.contiguous(), gradients
            _launch("blend_backward", order, *tensors, fields=fields)
            sums = torch.segment_reduce(gradients, "sum", offsets=order.first_slots, unsafe=True)
        else:
            sums = colors.new_zeros(len(order.first_slots) - 1, fields)
        d_colors, d_footprints = sums.view(*colors.shape[:-1], fields).tensor_split([CHANNELS], -1)
        return d_footprints.mT.contiguous() if needs_footprints else None, d_colors, None
