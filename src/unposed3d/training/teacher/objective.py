"""What the teacher is trained to do, and how it is scored on cars and skies that it is not trained on."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from unposed3d.geometry.images import luma
from unposed3d.runtime.precision import autocast
from unposed3d.scene.harmonizing.residuals import clipped
from unposed3d.scene.harmonizing.teacher import with_field
from unposed3d.training.teacher.pairs import Pairs, from_assets, from_moved_photos, from_photos
from unposed3d.training.teacher.skies import Skies

SOFTNESS = 0.02  # errors well under it count as squares
DARK_WEIGHT = 0.3  # errors are divided by this plus the car's brightness, so that dark cars count too
COLOR_WEIGHT = 1.5  # the eye forgives a wrong exposure sooner than a wrong hue
REPORT_CARS, PICTURE_CARS = 512, 12


@dataclass(frozen=True)
class TeacherData:
    cars: Tensor  # [photos, 4, H, W]
    scenes: Tensor  # [photos, 4, h, w]
    drawings: Tensor  # [views, 10, H, W]
    skies: Skies

    def photos(self, count: int) -> tuple[Tensor, Tensor]:
        picks = torch.randint(len(self.cars), (count,))
        return self.cars[picks].float(), self.scenes[picks].float()

    def assets(self, count: int) -> Tensor:
        return self.drawings[torch.randint(len(self.drawings), (count,))].float()

    def batch(self, count: int) -> Pairs:
        eighth = max(1, count // 8)
        real = from_photos(*self.photos(3 * eighth))
        moved = from_moved_photos(self.photos(2 * eighth)[0], self.skies)
        relit = from_assets(self.assets(3 * eighth), self.skies)
        return Pairs.join([real, moved, relit]).worn()


def corrected(network: nn.Module, pairs: Pairs) -> Tensor:
    with autocast():
        field = network(torch.cat([pairs.wrong, pairs.weight], 1), pairs.scene)
    return with_field(pairs.wrong, field)


def _car_means(values: Tensor, weight: Tensor) -> Tensor:
    return (values * weight).mean((1, 2, 3)) / weight.mean((1, 2, 3)).clamp_min(1e-3)


@dataclass(frozen=True)
class Matching:
    train: TeacherData
    held_out: TeacherData

    def losses(self, module: nn.Module, batch: int, progress: float) -> dict[str, Tensor]:
        pairs = self.train.batch(batch)
        colors = clipped(corrected(module, pairs), pairs.right)
        level, true_level = (_car_means(luma(image.detach()), pairs.weight) for image in (colors, pairs.right))
        error = colors - pairs.right
        # The hue is judged at the right exposure, or doubt about that would wash colours out.
        rescaled = colors * ((true_level + 0.01) / (level.clamp_min(0) + 0.01)).view(-1, 1, 1, 1) - pairs.right
        hue_error = rescaled - rescaled.mean(1, keepdim=True)
        scale = DARK_WEIGHT + (true_level + _car_means(luma(pairs.wrong), pairs.weight)) / 2

        def cost(errors: Tensor) -> Tensor:
            return (_car_means((errors.square() + SOFTNESS**2).sqrt(), pairs.weight) / scale).mean()

        return {"pixels": cost(error), "hue": COLOR_WEIGHT * cost(hue_error)}

    def report(self, module: nn.Module) -> tuple[dict[str, float], Tensor]:
        """For each kind of pair, the share of the squared error that is left; and the change to matching photos."""
        material = self.held_out
        real = from_photos(*material.photos(REPORT_CARS))
        kinds = {
            "photos": real,
            "moved_photos": from_moved_photos(material.photos(REPORT_CARS)[0], material.skies),
            "relit_assets": from_assets(material.assets(REPORT_CARS), material.skies, inserted=0),
            "studio_assets": from_assets(material.assets(REPORT_CARS), material.skies, inserted=1),
        }
        scores, rows = {}, []
        for name, pairs in kinds.items():
            colors = corrected(module, pairs).clamp(0, 1)
            after, before = (_car_means((each - pairs.right).square(), pairs.weight) for each in (colors, pairs.wrong))
            scores[name] = float(after.sum() / before.sum())
            scene = nn.functional.interpolate(pairs.scene[:, :3], colors.shape[-2:])
            for images in (pairs.wrong, colors, pairs.right):
                rows.append(torch.cat([*torch.lerp(scene, images, pairs.weight)[:PICTURE_CARS]], -1))
        kept = corrected(module, Pairs(real.right, real.right, real.weight, real.scene)).clamp(0, 1)
        scores["change_to_matching"] = float(_car_means((kept - real.right).abs(), real.weight).mean())
        return scores, torch.cat(rows, -2)
