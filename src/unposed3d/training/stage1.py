"""The paper's stage 1: learning from views whose cameras and sizes are known."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.utils import make_grid

from unposed3d.body import Shape
from unposed3d.body.cloud import grouped_points
from unposed3d.geometry import Cameras
from unposed3d.geometry.cameras import azimuth_error
from unposed3d.losses import Lpips, psnr, ssim
from unposed3d.model.camera_head import CameraCode, describe_lens
from unposed3d.model.geometry_blocks import from_unit_box
from unposed3d.model.network import Prediction
from unposed3d.render import Rendering, render
from unposed3d.runtime.precision import autocast
from unposed3d.training.cache import Record
from unposed3d.training.config import TrainConfig
from unposed3d.training.encoding import PHOTO_TAKES

PHOTO_SHARE = 0.5  # of samples that are photos rather than redrawn
FOCAL_KNOWN_SHARE = 0.35
RENDERED_SHARE = 0.5  # of a batch that is rendered, when the fits also supervise its geometry
LPIPS_SHARE = 0.25  # of rendered views that LPIPS looks at
WEIGHTS = {
    "l1": 2.0, "ssim": 0.4, "lpips": 0.3, "alpha": 1.0, "regularizer": 0.05, "size": 4.0, "surface": 10.0,
    "rotation": 2.0, "heading": 0.5, "translation": 2.0, "fov": 0.4,
}  # fmt: skip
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
    def __init__(self, config: TrainConfig, cars: Sequence[Record], held_out: Sequence[Record]) -> None:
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

    def _draw(self, prediction: Prediction, batch: Record, crops: Cameras, count: int) -> tuple[Rendering, Tensor]:
        """The first `count` cars at their true sizes, in their target views; and those views' RGBA."""
        targets = batch["targets"][:count, -1:] / 255
        cameras = crops[:count, -1:].resized(targets.shape[-1], targets.shape[-2])
        return render(prediction.splats(batch["sizes"])[:count], cameras, background=1.0), targets[:, 0]

    def losses(self, module: nn.Module, batch: int, progress: float) -> dict[str, Tensor]:
        config = self.config
        odds = [math.exp(-config.view_decay * extra) for extra in range(config.max_views)]
        views = 1 + random.choices(range(config.max_views), odds)[0]
        samples = []
        for car in random.choices(self.cars, self.car_weights, k=max(1, round(batch / math.sqrt(views)))):
            redrawn = len(car["sizes"]) > PHOTO_TAKES and random.random() > PHOTO_SHARE
            take = random.randrange(PHOTO_TAKES, len(car["sizes"])) if redrawn else random.randrange(PHOTO_TAKES)
            samples.append(_sample(car, take, views))
        known = (torch.rand(len(samples), 1) < FOCAL_KNOWN_SHARE).expand(-1, views)
        prediction, truth, crops = self._predict(module, samples, known, min(1, progress / config.radial_share))

        terms = self._image_terms(prediction, truth, crops) | _camera_terms(prediction, truth, crops[:, :-1])
        gaussians = prediction.gaussians
        terms["regularizer"] = (gaussians.opacities - 1).square().mean() + gaussians.scales.amax(-1).mean()
        terms["size"] = F.l1_loss(prediction.size.log(), truth["sizes"].log())
        if "shapes" in truth:
            terms["surface"] = _surface_offsets(prediction, truth).abs().mean()
        return {name: WEIGHTS[name] * term for name, term in terms.items()}

    def _image_terms(self, prediction: Prediction, truth: Record, crops: Cameras) -> dict[str, Tensor]:
        count = math.ceil(len(crops) * (RENDERED_SHARE if "shapes" in truth else 1))
        drawn, targets = self._draw(prediction, truth, crops, count)
        color, few = drawn.color[:, 0], math.ceil(count * LPIPS_SHARE)
        with autocast():
            lpips = self.lpips(color[:few], targets[:few, :3]).mean()
        return {
            "l1": F.l1_loss(color, targets[:, :3]),
            "ssim": 1 - ssim(color, targets[:, :3]).mean(),
            "lpips": lpips,
            "alpha": F.l1_loss(drawn.alpha[:, 0], targets[:, 3]),
        }

    def report(self, module: nn.Module) -> tuple[dict[str, float], Tensor]:
        repeats = 4 if self.config.model.surface else 1
        samples = [_sample(car, take=0, views=1) for _ in range(repeats) for car in self.held_out[:32]]
        prediction, truth, crops = self._predict(module, samples, torch.zeros(len(samples), 1), 1.0)
        drawn, targets = self._draw(prediction, truth, crops, min(len(samples), 24))
        cameras = prediction.cameras.decode(crops[:, :-1], truth["sizes"][:, 2:])
        size_errors = (prediction.size / truth["sizes"] - 1).abs().mean(0).tolist()
        scores = dict(zip(("length", "width", "height"), size_errors, strict=True))
        scores["azimuth"] = float(azimuth_error(cameras, crops[:, :-1]).median())
        scores["psnr"] = float(psnr(drawn.color[:, 0], targets[:, :3]).mean())
        if "shapes" in truth:
            scores["surface"] = float(_surface_offsets(prediction, truth).norm(dim=-1).mean())
        return scores, make_grid(torch.cat([targets[:, :3], drawn.color[:, 0]], -2), nrow=12)


def _surface_offsets(prediction: Prediction, truth: Record) -> Tensor:
    """Metres [B, N, 3] from the fitted surface to the Gaussians, at the car's true size."""
    means = from_unit_box(prediction.gaussians.means, truth["sizes"][:, None])
    return means - grouped_points(Shape(truth["shapes"])).flatten(1, 2)


def _camera_terms(prediction: Prediction, truth: Record, crops: Cameras) -> dict[str, Tensor]:
    code, true = prediction.cameras, CameraCode.encode(crops, truth["sizes"][:, 2:])
    either_sign = torch.stack([code.xyzw - true.xyzw, code.xyzw + true.xyzw]).abs().sum(-1)
    return {
        "rotation": (either_sign.amin(0) * prediction.heading.detach().norm(dim=-1).clamp_max(1)).mean(),
        "heading": F.l1_loss(prediction.heading, torch.stack([crops.azimuth.cos(), crops.azimuth.sin()], -1)),
        "translation": F.l1_loss(code.translation, true.translation),
        "fov": F.l1_loss(code.log_fov, true.log_fov),
    }
