"""The paper's stage 2: learning from photos that have no cameras, by rendering through the predicted ones.

Images alone can't tell a long car from a turned one, or a wide lens from a tapered body. So each car's shape, size
and lens are also held, loosely, near what the model made of them before this stage.
"""

from __future__ import annotations

import math
import random
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torchvision.utils import make_grid

from unposed3d.geometry import Cameras
from unposed3d.geometry.cameras import turned
from unposed3d.losses import Lpips, psnr
from unposed3d.model.camera_head import CameraCode, describe_lens, heading_of
from unposed3d.model.network import Network, Prediction
from unposed3d.render import render
from unposed3d.runtime.precision import autocast
from unposed3d.runtime.seeding import seeded
from unposed3d.training.cache import Record
from unposed3d.training.config import TrainConfig
from unposed3d.training.stage1 import Stage1
from unposed3d.training.terms import WEIGHTS, camera_terms, draw_view_count, image_terms, perceptual_term, regularizer
from unposed3d.training.unposed import UnposedCars

DEGRADED_SHARE = 0.55  # of input views
HOLD_WEIGHTS = {"held_shape": 4.0, "held_size": 1.0, "held_fov": 0.1}
WRONG_WAY = math.cos(math.radians(45))


def inliers(losses: Tensor, sigmas: float) -> Tensor:
    """Which samples [B] lie within `sigmas` deviations of the others' mean.

    Each is left out of its own mean and deviation, or in a batch of ten none could ever be three deviations out.
    """
    count = len(losses)
    if not sigmas or count < 4:
        return torch.ones(count, dtype=torch.bool)
    others = losses.expand(count, count)[~torch.eye(count, dtype=torch.bool)].view(count, -1)
    return (losses - others.mean(1)).abs() <= sigmas * others.std(1) + 1e-6


def _sample(car: Record, views: int, degraded_share: float) -> Record:
    """`views` inputs, then a clean target. The target is no input's photo, unless the car has only one."""
    count = len(car["targets"])
    target, *others = random.sample(range(count), count)
    photos = [(others or [target])[index % max(1, len(others))] for index in range(views)]
    crops = [*(photo + count * (random.random() < degraded_share) for photo in photos), target]
    return {
        **{name: car[name][crops] for name in ("features", "world_to_camera", "intrinsics")},
        **{name: car[name][target] for name in ("targets", "first_fov")},
        **{name: car[name] for name in ("size", "size_known", "first_points")},
        "focal_known": car["focal_known"][[*photos, target]],
        "own_target": torch.tensor(not others),
    }


@dataclass(frozen=True)
class Attempt:
    """The network's cars for a batch, drawn from where it thinks their targets were photographed."""

    batch: Record
    crops: Cameras  # [B, V + 1], the targets' last
    prediction: Prediction
    target_code: CameraCode  # [B, 1]
    target_heading: Tensor
    drawn: Tensor  # [B, 4, H, W]; equal to the targets where those are hidden
    targets: Tensor


class Stage2:
    """Takes a share of each batch from `posed`, if there are posed cars."""

    def __init__(self, config: TrainConfig, cars: UnposedCars, posed: Stage1 | None) -> None:
        self.config, self.cars, self.posed = config, cars, posed
        self.lpips = posed.lpips if posed else Lpips()

    def _predict(self, network: nn.Module, samples: list[Record]) -> tuple[Prediction, Record, Cameras]:
        batch = {name: torch.stack([sample[name] for sample in samples]) for name in samples[0]}
        model = self.config.model
        crops = Cameras(batch["world_to_camera"], batch["intrinsics"], model.crop_width, model.crop_height)
        batch["lenses"] = describe_lens(crops, batch["focal_known"])
        with autocast():
            return network(batch["features"][:, :-1].float(), batch["lenses"][:, :-1]), batch, crops

    def _attempt(self, network: nn.Module, samples: list[Record]) -> Attempt:
        assert isinstance(network, Network)
        prediction, batch, crops = self._predict(network, samples)
        with autocast():
            code, heading = network.locate(batch["features"][:, -1:].float(), batch["lenses"][:, -1:])
        height = prediction.size[:, 2:]
        given = CameraCode.encode(crops[:, -1:], height).log_fov
        used = replace(code, log_fov=given.where(batch["focal_known"][:, -1:, None], code.log_fov))
        targets, hidden = (batch["targets"] / 255).split([4, 1], 1)
        cameras = used.decode(crops[:, -1:], height).resized(targets.shape[-1], targets.shape[-2])
        drawn = render(prediction.splats(prediction.size), cameras, background=1.0)
        rgba = torch.cat([drawn.color[:, 0], drawn.alpha], 1).lerp(targets, hidden)
        return Attempt(batch, crops, prediction, code, heading, rgba, targets)

    def losses(self, module: nn.Module, batch: int, progress: float) -> dict[str, Tensor]:
        posed_count = round(batch * self.config.posed_share) if self.posed else 0
        posed = self.posed.losses(module, posed_count, 1.0) if self.posed and posed_count else {}
        views = draw_view_count(self.config) if self.cars.with_several_photos else 1
        count = max(1, round((batch - posed_count) / math.sqrt(views)))
        samples = [_sample(self.cars.draw(views), views, DEGRADED_SHARE) for _ in range(count)]
        if not self.config.stage2:
            prediction, truth, _ = self._predict(module, samples)
            return posed | {
                "unposed/size": WEIGHTS["size"] * (_size_error(prediction, truth) * truth["size_known"]).mean()
            }
        return posed | {f"unposed/{name}": term for name, term in self._terms(self._attempt(module, samples)).items()}

    def _terms(self, attempt: Attempt) -> dict[str, Tensor]:
        prediction, batch = attempt.prediction, attempt.batch
        terms = image_terms(attempt.drawn, attempt.targets)
        image_losses = torch.stack([WEIGHTS[name] * term.detach() for name, term in terms.items()]).sum(0)
        kept = inliers(image_losses, self.config.outlier_sigmas)
        size_error = _size_error(prediction, batch)
        moved = (prediction.gaussians.means - batch["first_points"]) * batch["size"][:, None]
        terms |= _agreement(attempt) | {
            "regularizer": regularizer(prediction.gaussians),
            "size": size_error * batch["size_known"],
            "held_size": size_error * ~batch["size_known"],
            "held_shape": moved.abs().mean((1, 2)),
            "held_fov": (attempt.target_code.log_fov[:, 0] - batch["first_fov"]).abs().mean(1),
        }
        terms = {name: term[kept] for name, term in terms.items()}
        terms["lpips"] = perceptual_term(self.lpips, attempt.drawn[kept], attempt.targets[kept])
        return {name: (WEIGHTS | HOLD_WEIGHTS)[name] * term.mean() for name, term in terms.items()}

    def _held_out_attempt(self, network: nn.Module, cars: list[Record], degraded_share: float) -> Attempt:
        with seeded("report"):  # the same photos, degraded or not
            return self._attempt(network, [_sample(car, 1, degraded_share) for car in cars])

    def report(self, module: nn.Module) -> tuple[dict[str, float], Tensor]:
        cars = self.cars.held_out()
        clean, rough = (self._held_out_attempt(module, cars, degraded_share) for degraded_share in (0, 1))
        covered, car = clean.drawn[:, 3], clean.targets[:, 3]
        scores = {
            "psnr": psnr(clean.drawn[:, :3], clean.targets[:, :3]).mean(),
            "iou": (covered.minimum(car).sum((1, 2)) / covered.maximum(car).sum((1, 2))).mean(),
            "psnr_degraded": psnr(rough.drawn[:, :3], rough.targets[:, :3]).mean(),
        }
        if (alone := rough.batch["own_target"]).any():
            cosines = torch.cosine_similarity(rough.prediction.heading[:, 0], rough.target_heading[:, 0])
            scores["turned_by_degrading"] = (cosines[alone] < WRONG_WAY).float().mean()
        if (known := clean.batch["size_known"]).any():
            scores["size_error"] = _size_error(clean.prediction, clean.batch)[known].mean()
        posed = self.posed.report(module)[0] if self.posed else {}
        shown = torch.cat([clean.targets[:, :3], clean.drawn[:, :3]], -2)
        figures = {name: float(score) for name, score in scores.items()}
        return figures | {f"posed_{name}": score for name, score in posed.items()}, make_grid(shown, nrow=16)


def _size_error(prediction: Prediction, batch: Record) -> Tensor:
    return (prediction.size / batch["size"]).log().abs().mean(1)


def _agreement(attempt: Attempt) -> dict[str, Tensor]:
    """A degraded crop of a photo must get the camera that the clean crop of it gets."""
    prediction, clean, rough = attempt.prediction, attempt.crops[:, -1:], attempt.crops[:, :1]
    with torch.no_grad():
        height = prediction.size[:, 2:]
        guessed_fov = CameraCode.encode(clean, height).log_fov
        placed = replace(attempt.target_code, log_fov=guessed_fov).decode(clean, height)
        goal = replace(turned(placed, rough.rotation @ clean.rotation.mT), intrinsics=rough.intrinsics)
        code = CameraCode.encode(goal, height)
        code = replace(code, log_fov=code.log_fov + attempt.target_code.log_fov - guessed_fov)
        heading = heading_of(goal) * attempt.target_heading.norm(dim=-1, keepdim=True).clamp_max(1)
    first = prediction.cameras[:, :1]
    terms = camera_terms(first, prediction.heading[:, :1], code, heading)
    return {name: term * attempt.batch["own_target"] for name, term in terms.items()}
