"""The paper's stage 1: learning from views whose cameras and sizes are known."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torchvision.utils import make_grid

from unposed3d.body import Shape
from unposed3d.body.cloud import grouped_points
from unposed3d.geometry import Cameras
from unposed3d.geometry.cameras import azimuth_error, camera_errors
from unposed3d.losses import Lpips, psnr
from unposed3d.model.camera_head import CameraCode, describe_lens, heading_of
from unposed3d.model.geometry_blocks import from_unit_box
from unposed3d.model.network import Prediction
from unposed3d.render import render
from unposed3d.runtime.precision import autocast
from unposed3d.training.cache import Record
from unposed3d.training.config import TrainConfig
from unposed3d.training.encoding import PHOTO_TAKES
from unposed3d.training.terms import WEIGHTS, camera_terms, draw_view_count, image_terms, perceptual_term, regularizer

PHOTO_SHARE = 0.5  # of samples that are photos rather than redrawn
FOCAL_KNOWN_SHARE = 0.35
RENDERED_SHARE = 0.5  # of a batch that is rendered, when the fits also supervise its geometry
PER_VIEW = ("features", "targets", "world_to_camera", "intrinsics")


def rarity(sizes: Tensor) -> list[float]:
    """Sampling weights that favour cars with few others of their size, such as pickups."""
    proportions = sizes.log() / 0.06
    return (-0.5 * torch.cdist(proportions, proportions).square()).exp().sum(1).pow(-0.4).tolist()


def _sample(car: Record, take: int, views: int) -> Record:
    """`views` inputs from one take, then a target."""
    candidates = (car["take"] == take).nonzero()[:, 0].tolist()
    random.shuffle(candidates)
    chosen = [candidates[index % len(candidates)] for index in range(views + 1)]
    sample = {name: car[name][chosen] for name in PER_VIEW}
    return sample | {name: car[name][take] for name in ("sizes", "shapes") if name in car}


class Stage1:
    def __init__(
        self, config: TrainConfig, cars: Sequence[Record], held_out: Sequence[Record], radial_start: bool = True
    ) -> None:
        self.radial_share = config.radial_share * radial_start
        self.config, self.cars, self.held_out = config, cars, held_out
        self.car_weights = rarity(torch.stack([car["sizes"][0] for car in cars]))
        self.lpips = Lpips()

    def _predict(
        self, network: nn.Module, samples: list[Record], focal_known: Tensor, freedom: float
    ) -> tuple[Prediction, Record, Cameras]:
        batch = {name: torch.stack([sample[name] for sample in samples]) for name in samples[0]}
        model = self.config.model
        crops = Cameras(batch["world_to_camera"], batch["intrinsics"], model.crop_width, model.crop_height)
        with autocast():
            features = batch["features"][:, :-1].float()
            return network(features, describe_lens(crops[:, :-1], focal_known), freedom), batch, crops

    def _draw(self, prediction: Prediction, batch: Record, crops: Cameras, count: int) -> tuple[Tensor, Tensor]:
        """RGBA of the first `count` cars at their true sizes, in their target views; and of those views."""
        targets = batch["targets"][:count, -1] / 255
        cameras = crops[:count, -1:].resized(targets.shape[-1], targets.shape[-2])
        drawn = render(prediction.splats(batch["sizes"])[:count], cameras, background=1.0)
        return torch.cat([drawn.color[:, 0], drawn.alpha], 1), targets

    def losses(self, module: nn.Module, batch: int, progress: float) -> dict[str, Tensor]:
        views, samples = draw_view_count(self.config), []
        for car in random.choices(self.cars, self.car_weights, k=max(1, round(batch / math.sqrt(views)))):
            redrawn = len(car["sizes"]) > PHOTO_TAKES and random.random() > PHOTO_SHARE
            take = random.randrange(PHOTO_TAKES, len(car["sizes"])) if redrawn else random.randrange(PHOTO_TAKES)
            samples.append(_sample(car, take, views))
        known = (torch.rand(len(samples), 1) < FOCAL_KNOWN_SHARE).expand(-1, views)
        freedom = progress / self.radial_share if progress < self.radial_share else 1.0
        prediction, truth, crops = self._predict(module, samples, known, freedom)

        rendered = math.ceil(len(crops) * (RENDERED_SHARE if "shapes" in truth else 1))
        drawn, targets = self._draw(prediction, truth, crops, rendered)
        true = CameraCode.encode(crops[:, :-1], truth["sizes"][:, 2:])
        terms = image_terms(drawn, targets)
        terms |= camera_terms(prediction.cameras, prediction.heading, true, heading_of(crops[:, :-1]))
        terms["lpips"] = perceptual_term(self.lpips, drawn, targets)
        terms["regularizer"] = regularizer(prediction.gaussians)
        terms["size"] = (prediction.size / truth["sizes"]).log().abs()
        if "shapes" in truth:
            terms["surface"] = _surface_offsets(prediction, truth).abs()
        return {name: WEIGHTS[name] * term.mean() for name, term in terms.items()}

    def report(self, module: nn.Module) -> tuple[dict[str, float], Tensor]:
        (prediction, truth, crops), rough = (self._held_out_take(module, take) for take in range(PHOTO_TAKES))
        drawn, targets = self._draw(prediction, truth, crops, min(len(crops), 24))
        scores = _errors(prediction, truth, crops[:, :-1]) | {"psnr": psnr(drawn[:, :3], targets[:, :3]).mean()}
        degraded = _errors(rough[0], rough[1], rough[2][:, :-1])
        scores |= {f"degraded_{name}": degraded[name] for name in ("length", "azimuth", "turned")}
        shown = make_grid(torch.cat([targets[:, :3], drawn[:, :3]], -2), nrow=12)
        return {name: float(score) for name, score in scores.items()}, shown

    def _held_out_take(self, module: nn.Module, take: int) -> tuple[Prediction, Record, Cameras]:
        repeats = 6 if self.config.model.surface else 1
        samples = [_sample(car, take, views=1) for _ in range(repeats) for car in self.held_out[:32]]
        return self._predict(module, samples, torch.zeros(len(samples), 1), 1.0)


def _surface_offsets(prediction: Prediction, truth: Record) -> Tensor:
    """Metres [B, N, 3] from the fitted surface to the Gaussians, at the car's true size."""
    means = from_unit_box(prediction.gaussians.means, truth["sizes"][:, None])
    return means - grouped_points(Shape(truth["shapes"])).flatten(1, 2)


def _errors(prediction: Prediction, truth: Record, crops: Cameras) -> dict[str, Tensor]:
    cameras = prediction.cameras.decode(crops, truth["sizes"][:, 2:])
    sizes = (prediction.size / truth["sizes"] - 1).abs().mean(0)
    azimuth = azimuth_error(cameras, crops)
    errors = dict(zip(("length", "width", "height"), sizes, strict=True))
    errors |= {"azimuth": azimuth.median(), "turned": (azimuth > 45).float().mean()}
    errors |= {name: error.median() for name, error in camera_errors(cameras, crops).items()}
    if "shapes" in truth:
        errors["surface"] = _surface_offsets(prediction, truth).norm(dim=-1).mean()
    return errors
