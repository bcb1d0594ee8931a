"""A patch discriminator on the features that LPIPS computes anyway. It keeps the painter from hedging."""

from __future__ import annotations

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unposed3d.model.layers import Conv
from unposed3d.runtime.devices import on_own_device

STAGE_WIDTHS = (128, 256, 512)  # of VGG's second to fourth stage
WIDTH = 48


class Critic(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.heads = nn.ModuleList(
            nn.Sequential(
                Conv(width, WIDTH, 1), nn.LeakyReLU(0.2), Conv(WIDTH, WIDTH), nn.LeakyReLU(0.2), Conv(WIDTH, 1, 1)
            )
            for width in STAGE_WIDTHS
        )

    def _realism(self, features: Sequence[Tensor], frozen: bool) -> list[Tensor]:
        logits = []
        for head, maps in zip(self.heads, features[1:], strict=True):
            weights = {name: value.detach() if frozen else value for name, value in head.named_parameters()}
            maps = (maps if frozen else maps.detach()).permute(0, 3, 1, 2) * maps.shape[-1] ** 0.5
            logits.append(torch.func.functional_call(head, weights, maps).float())
        return logits

    @on_own_device
    def forward(self, drawn: Sequence[Tensor], real: Sequence[Tensor], where: Tensor) -> tuple[Tensor, Tensor]:
        """The painter's loss and the critic's own, from each image's features, over the pixels `where` [H, W]."""

        def mean(logits: list[Tensor], sign: float) -> Tensor:
            weights = [F.adaptive_avg_pool2d(where[None, None], (each.shape[2], each.shape[3])) for each in logits]
            return torch.stack([(F.softplus(sign * a) * b).mean() for a, b in zip(logits, weights, strict=True)]).mean()

        own = mean(self._realism(drawn, frozen=False), 1) + mean(self._realism(real, frozen=False), -1)
        return mean(self._realism(drawn, frozen=True), -1), own
