"""A resumable training loop, on Accelerate."""

from __future__ import annotations

import os
import time
from collections import defaultdict
from contextlib import nullcontext
from pathlib import Path
from typing import Protocol

import torch
from accelerate import Accelerator
from rich.progress import MofNCompleteColumn, Progress
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer
from torch.utils.tensorboard import SummaryWriter
from torchvision.utils import save_image

from unposed3d.model.migration import migrated_painter
from unposed3d.runtime.devices import CPU, current_device
from unposed3d.runtime.errors import InputError, ModelError, brief_reason
from unposed3d.runtime.files import atomic_file
from unposed3d.runtime.seeding import seeded
from unposed3d.training.config import Schedule
from unposed3d.training.muon import Muon
from unposed3d.training.painter.objective import PainterInTraining

WARMUP_SHARE, DECAY_SHARE = 0.02, 0.6
LOG_STEPS = 50
CHECKPOINT_SECONDS = 90
SMALLEST_MUON_SIDE = 32
QUICK_PARTS, QUICK_PACE = {"blender", "critic"}, 5.0  # small parts, and how much higher their learning rate is


class Objective(Protocol):
    def losses(self, module: nn.Module, batch: int, progress: float) -> dict[str, Tensor]:
        """Weighted terms to minimise, on a fresh random batch. `progress` runs from 0 to 1."""

    def report(self, module: nn.Module) -> tuple[dict[str, float], Tensor]:
        """Scores, and a picture [3, H, W], on cars that are not trained on."""


def make_accelerator() -> Accelerator:
    """For training on the current device. Unless told of the CPU, each process of torchrun would train alone."""
    device = current_device()
    if device != CPU:
        # NCCL refuses to share a card, and on Apple's GPU each process would silently train alone.
        if (processes := int(os.environ.get("LOCAL_WORLD_SIZE", 1))) > (cards := torch.accelerator.device_count()):
            raise InputError(f"{processes} processes need a GPU each, not {cards}; start fewer, or use --device cpu")
        os.environ["ACCELERATE_TORCH_DEVICE"] = str(device)
        torch.accelerator.set_device_index(device)
    return Accelerator(cpu=device == CPU)


def _optimizers(module: nn.Module, schedule: Schedule) -> list[Optimizer]:
    """Muon for the hidden layers' matrices, which it trains in far fewer steps, and AdamW for the rest."""
    groups: defaultdict[bool, defaultdict[float, list[Tensor]]] = defaultdict(lambda: defaultdict(list))
    for name, parameter in module.named_parameters():
        pace = QUICK_PACE if QUICK_PARTS.intersection(name.split(".")) else 1.0
        groups[parameter.ndim == 2 and min(parameter.shape) >= SMALLEST_MUON_SIDE][pace].append(parameter)
    matrices, rest = ([{"params": own, "pace": pace} for pace, own in groups[key].items()] for key in (True, False))
    return [Muon(matrices, schedule.weight_decay), AdamW(rest, betas=(0.9, 0.98), weight_decay=0.0, fused=True)]


@torch.no_grad()
def held_out_scores(objective: Objective, module: nn.Module) -> tuple[dict[str, float], Tensor]:
    with seeded("report"):
        return objective.report(module.eval())


class _Losses(nn.Module):
    """A whole step as one forward pass, which is how DistributedDataParallel needs it."""

    def __init__(self, module: nn.Module, objective: Objective) -> None:
        super().__init__()
        self.module, self.objective = module, objective

    def forward(self, batch: int, progress: float) -> dict[str, Tensor]:
        return self.objective.losses(self.module, batch, progress)


class Trainer:
    """Trains one module in `folder`, continuing from the checkpoint there if there is one."""

    def __init__(self, accelerator: Accelerator, module: nn.Module, schedule: Schedule, folder: Path) -> None:
        self.accelerator, self.module, self.schedule, self.folder = accelerator, module, schedule, folder
        self.optimizers = _optimizers(module.to(accelerator.device), schedule)
        self.step = 0
        self.checkpoint = folder / "checkpoint.pt"
        if self.checkpoint.exists():
            self._resume()

    def _resume(self) -> None:
        try:
            state = torch.load(self.checkpoint, CPU, weights_only=True)
            self.step = state["step"]
            if isinstance(self.module, PainterInTraining) and "places" in state["module"]:
                # Version 0.2's painter, whose optimizers start afresh.
                self.module.painter.load_state_dict(migrated_painter(state["module"], self.module.painter))
                return
            self.module.load_state_dict(state["module"])
            for optimizer, saved in zip(self.optimizers, state["optimizers"], strict=True):
                optimizer.load_state_dict(saved)
        except Exception as error:  # the unpickler reports damage with many types
            problem = f"can't resume from {self.checkpoint} ({brief_reason(error)})"
            raise InputError(f"{problem}; delete it to train that part again") from error

    def run(self, objective: Objective, seed: int) -> None:
        prepared, *optimizers = self.accelerator.prepare(_Losses(self.module, objective), *self.optimizers)
        leader, steps = self.accelerator.is_main_process, self.schedule.steps
        totals: defaultdict[str, list[float]] = defaultdict(list)
        saved_at = time.monotonic()
        with (
            SummaryWriter(self.folder, purge_step=self.step + 1) if leader else nullcontext() as log,
            Progress(*Progress.get_default_columns(), MofNCompleteColumn(), disable=not leader) as progress,
        ):
            task = progress.add_task(f"Training the {self.folder.name}", total=steps, completed=self.step)
            while self.step < steps:
                # Seeding each step makes a resumed run the same as an unbroken one.
                with seeded(seed, self.step, self.accelerator.process_index):
                    losses = self._train_step(prepared, optimizers)
                if log is None:  # the leader alone reports and saves
                    continue
                for name, value in losses.items():
                    totals[name].append(value.item())
                progress.advance(task)
                last = self.step == steps
                if last or self.step % LOG_STEPS == 0:
                    for name, values in totals.items():
                        log.add_scalar(f"loss/{name}", sum(values) / len(values), self.step)
                    totals.clear()
                if last or time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                    self._save()
                    progress.console.print(f"step {self.step}: {self._report(objective, log)}", soft_wrap=True)
                    saved_at = time.monotonic()
        self.module.eval()

    def _train_step(self, module: nn.Module, optimizers: list[Optimizer]) -> dict[str, Tensor]:
        done = (self.step + 0.5) / self.schedule.steps
        losses = module.train()(self.schedule.batch, done)
        total = torch.stack(list(losses.values())).sum()
        if not total.isfinite():
            raise ModelError(f"training diverged at step {self.step}; lower the learning rate")
        self.accelerator.backward(total)
        self.accelerator.clip_grad_norm_(module.parameters(), 1.0)
        rate = self.schedule.learning_rate * min(done / WARMUP_SHARE, 1, (1 - done) / DECAY_SHARE)
        for optimizer in optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rate * group.get("pace", 1.0)
            optimizer.step()
            optimizer.zero_grad()
        self.step += 1
        return losses

    def _save(self) -> None:
        optimizers = [optimizer.state_dict() for optimizer in self.optimizers]
        with atomic_file(self.checkpoint) as path:
            torch.save({"step": self.step, "module": self.module.state_dict(), "optimizers": optimizers}, path)

    def _report(self, objective: Objective, log: SummaryWriter) -> str:
        scores, picture = held_out_scores(objective, self.module)
        for name, score in scores.items():
            log.add_scalar(f"held_out/{name}", score, self.step)
        log.add_image("held_out", picture.clamp(0, 1), self.step)
        log.flush()
        with atomic_file(self.folder / "latest.png") as path:
            save_image(picture, path)
        return ", ".join(f"{name} {score:.4g}" for name, score in scores.items())
