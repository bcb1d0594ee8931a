"""The paper's harmonizer: self-attention over texture tokens, fitted to a teacher with the geometry frozen."""

from __future__ import annotations

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unposed3d.asset import Vehicle
from unposed3d.model.layers import head, self_block
from unposed3d.scene.harmonizing import residuals
from unposed3d.scene.harmonizing.distillation import Backdrop, DistillationTarget, Teacher, distillation_target
from unposed3d.scene.harmonizing.teacher import load_teacher
from unposed3d.scene.harmonizing.tokens import FEATURES, TextureTokens

MOST_VIEWS = 4
WIDTH, HEADS = 32, 2
STEPS = 80
BLOCK_RATE, SHARED_RATE = 0.008, 0.08
EVENNESS = 0.01  # the cost of a token's residual, which holds unseen tokens to what the whole car does
TOLERANCE = 0.03  # errors beyond it count only linearly: they are detail that a teacher redrew


class Harmonizer(nn.Module):
    """A residual that the whole car shares, and one more for each token. Both start at zero."""

    def __init__(self) -> None:
        super().__init__()
        self.shared = nn.Parameter(torch.zeros(residuals.SIZE))
        self.block = nn.Sequential(nn.Linear(FEATURES, WIDTH), self_block(WIDTH, HEADS), head(WIDTH, residuals.SIZE))

    def forward(self, features: Tensor) -> Tensor:
        return self.shared + self.block(features[None])[0]


def _fit(tokens: TextureTokens, targets: Sequence[DistillationTarget]) -> Tensor:
    """Each token's residual."""
    shares = tokens.shares(torch.cat([target.splats for target in targets]))
    before, after = torch.cat([target.before for target in targets]), torch.cat([target.after for target in targets])
    if torch.equal(before, after):
        return torch.zeros(len(tokens.features), residuals.SIZE)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        harmonizer = Harmonizer()
    optimizer = torch.optim.Adam(harmonizer.block.parameters(), BLOCK_RATE, betas=(0.8, 0.95), eps=1e-6, fused=True)
    optimizer.add_param_group({"params": [harmonizer.shared], "lr": SHARED_RATE})
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min((step + 1) / 15, 1 - step / STEPS))
    for _ in range(STEPS):
        changes = harmonizer(tokens.features)
        colors = residuals.clipped(residuals.recolored(before, shares @ changes), after)
        unevenness = (changes - harmonizer.shared).square().mean()
        optimizer.zero_grad()
        (F.smooth_l1_loss(colors, after, beta=TOLERANCE) + EVENNESS * unevenness).backward()
        optimizer.step()
        schedule.step()
    return harmonizer(tokens.features).detach()


def _lessons(vehicle: Vehicle, backdrops: Sequence[Backdrop], teacher: Teacher) -> list[DistillationTarget]:
    """One from each of MOST_VIEWS runs of the backdrops that show the car, from as near its middle as can be."""
    showing = [backdrop for backdrop in backdrops if backdrop.window_on(vehicle) is not None]
    targets = []
    for run in torch.arange(len(showing)).tensor_split(MOST_VIEWS):
        for number in run[(run - run.float().mean()).abs().argsort(stable=True)].tolist():
            if target := distillation_target(vehicle, showing[number].around(vehicle), teacher):
                targets.append(target)
                break
    return targets


@torch.inference_mode(False)
@torch.enable_grad()
def harmonize(vehicle: Vehicle, backdrops: Sequence[Backdrop], teacher: Teacher | None = None) -> Vehicle:
    """The car with its colours matched to a scene's light. One that shows in no backdrop is returned as it is.

    Args:
        vehicle: its shape is kept. Its preview is dropped, since that shows the old colours.
        backdrops: views of the scene without the car. Of a long sequence, four are used.
        teacher: any function from a PIL picture of the car in its scene to a better matched one. If it has a
            parameter `mask`, that gets the car's pixels as a grey PIL picture. By default, the bundled teacher.
    """
    targets = _lessons(vehicle, backdrops, load_teacher() if teacher is None else teacher)
    if not targets:
        return vehicle
    tokens = TextureTokens.of(vehicle)
    changes = tokens.spread(_fit(tokens, targets))
    return residuals.with_colors(vehicle, residuals.recolored(vehicle.splats.colors.clamp_min(0), changes))
