"""How much of a known disturbance of a real car's light harmonizing takes back, judged in a later frame."""

from __future__ import annotations

import colorsys
import math
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import torch
import torch.nn.functional as F
from rich.progress import track
from scipy import ndimage
from torch import Tensor

from unposed3d.asset import Vehicle
from unposed3d.body.parts import Part
from unposed3d.datasets import Observation
from unposed3d.datasets.posed import PosedFrame
from unposed3d.evaluation.labelled import build
from unposed3d.evaluation.results import REFUSALS, Job, Results, Scores, Sheet, means
from unposed3d.evaluation.street import Case, Subject, subjects
from unposed3d.geometry.images import blur
from unposed3d.geometry.views import View, window_on_car
from unposed3d.photos import CarFinder, load_photo
from unposed3d.render import render
from unposed3d.runtime.choosing import evenly_spread
from unposed3d.runtime.errors import InputError
from unposed3d.scene.harmonizing import Backdrop, harmonize
from unposed3d.scene.harmonizing.residuals import with_colors
from unposed3d.scene.harmonizing.tokens import surface_normals

CASES = 2  # for each vehicle, spread along its track
SIGNS = ((1, 1), (-1, -1), (1, -1), (-1, 1))  # brighter or darker, and warmer or cooler
STOPS, WARMTH, TINT, SHADING = (0.5, 1.5), (0.1, 0.3), (-0.1, 0.1), (0.3, 0.6)
GAMMA = 2.2
ERASED_RIM = 4  # pixels beyond the real car's mask
FEWEST_PIXELS = 100
VIVID, NEUTRAL, LIGHT = 0.4, 0.25, 0.5  # two saturations and a value
SHEET_TILE = (240, 150)
UNDISTURBED, DISTURBED, MATCHED, HARMONIZED = "undisturbed", "disturbed", "mean and spread", "harmonized"
LEFT_ALONE = "undisturbed, harmonized"
FIGURES = {
    "squared": ("Mean squared error, of 255²", ".0f"),
    "squared_removed": ("Added squared error removed", ".0%"),
    "absolute": ("Mean absolute error, of 255", ".1f"),
    "absolute_removed": ("Added absolute error removed", ".0%"),
    "hue": ("Change of vivid paint's hue, °", ".1f"),
    "vivid_saturation": ("Saturation of vivid paint", ".2f"),
    "white_saturation": ("Saturation of white and silver paint", ".2f"),
    "white_value": ("Brightness of white and silver paint", ".2f"),
    "vehicles": ("Vehicles", "d"),
    "refused": ("Pairs of frames refused", "d"),
}


def disturbed(vehicle: Vehicle, seed: str, signs: tuple[int, int]) -> Vehicle:
    """With another exposure and white balance, and shaded from a random side, all in linear light."""
    chance = random.Random(f"{seed} {signs}")
    exposure, warmth = 2 ** (signs[0] * chance.uniform(*STOPS)), signs[1] * chance.uniform(*WARMTH)
    balance = torch.tensor([warmth, chance.uniform(*TINT), -warmth]).exp()
    side = F.normalize(torch.tensor([chance.gauss() for _ in range(3)]), dim=0)
    shading = 1 + chance.uniform(*SHADING) * surface_normals(vehicle) @ side
    return with_colors(vehicle, vehicle.splats.colors * (exposure * balance * shading[:, None]) ** (1 / GAMMA))


def erased(image: Tensor, mask: Tensor) -> Tensor:
    """The image with the masked car, and a rim around it, filled from the nearest pixels that are left."""
    gone = ndimage.binary_dilation(mask.numpy(), iterations=ERASED_RIM)
    rows, columns = ndimage.distance_transform_edt(gone, return_distances=False, return_indices=True)
    filled = image[:, rows, columns]
    return blur(filled, ERASED_RIM).where(torch.from_numpy(gone), image)


def matched(vehicle: Vehicle, backdrop: Backdrop) -> Vehicle:
    """The baseline: each channel's mean and spread, as drawn, are made those of the car's surroundings."""
    window = backdrop.around(vehicle)
    drawn = render(vehicle.splats, window.camera)
    (own_spread, own_mean), (spread, mean) = (
        torch.std_mean(pixels, 1) for pixels in (drawn.color[:, drawn.alpha > 0.9], window.image[:, drawn.alpha < 0.1])
    )
    return with_colors(vehicle, (vehicle.splats.colors - own_mean) * spread / own_spread.clamp_min(1e-3) + mean)


def _paint(vehicle: Vehicle) -> tuple[float, float, float]:
    """Hue in turns, saturation and value."""
    colors = vehicle.splats.colors
    painted = colors[vehicle.body.parts == Part.PAINT] if vehicle.body else colors
    return colorsys.rgb_to_hsv(*painted.median(0).values.clamp(0, 1).tolist())


def paint_scores(vehicle: Vehicle, original: Vehicle) -> Scores:
    (hue, saturation, value), (own_hue, own_saturation, own_value) = _paint(vehicle), _paint(original)
    if own_saturation > VIVID:
        return {"hue": 360 * abs(math.remainder(hue - own_hue, 1)), "vivid_saturation": saturation}
    is_white = own_saturation < NEUTRAL and own_value > LIGHT
    return {"white_saturation": saturation, "white_value": value} if is_white else {}


@dataclass(frozen=True)
class Setup:
    """A frame that an asset is drawn into."""

    real: View  # its mask is where both the real car and the asset show
    backdrop: Backdrop

    @staticmethod
    def of(frame: Observation, vehicle: Vehicle) -> Setup:
        sighting = CarFinder(keep_plates=True, keep_people=True).find(load_photo(frame.photo), frame.box, frame.mask)
        image, camera = sighting.photo.pixels / 255, PosedFrame(frame).camera
        clear = torch.ones(image.shape[1:]) if sighting.hidden is None else (~sighting.hidden).float()
        views = [View(image, sighting.mask.float(), camera), View(erased(image, sighting.mask), clear, camera)]
        real, empty = (view.straightened(frame.distortion) if frame.distortion else view for view in views)
        both = (real.mask > 0.5) & (render(vehicle.splats, real.camera).alpha > 0.9)
        if both.sum() < FEWEST_PIXELS:
            raise InputError(f"the asset misses the car in {frame.photo.name}")
        return Setup(replace(real, mask=both.float()), Backdrop(empty.image, empty.camera, empty.mask))

    def draw(self, vehicle: Vehicle) -> View:
        return replace(self.real, image=render(vehicle.splats, self.real.camera, self.backdrop.image).color)

    def score(self, vehicle: Vehicle) -> Scores:
        errors = 255 * (self.draw(vehicle).image - self.real.image)[:, self.real.mask > 0.5]
        return {"squared": float(errors.square().mean()), "absolute": float(errors.abs().mean())}

    def tiles(self, *vehicles: Vehicle) -> list[Tensor]:
        window = window_on_car(self.real, *SHEET_TILE, margin=0.2)
        return [view.reframed(window).image for view in (self.real, *map(self.draw, vehicles))]


def _versions(vehicle: Vehicle, stage: Setup, seed: str, sheet: Sheet) -> Iterator[tuple[str, Vehicle]]:
    yield from ((UNDISTURBED, vehicle), (LEFT_ALONE, harmonize(vehicle, [stage.backdrop])))
    for signs in SIGNS:
        wrong = disturbed(vehicle, seed, signs)
        versions = {DISTURBED: wrong, MATCHED: matched(wrong, stage.backdrop)}
        versions[HARMONIZED] = harmonize(wrong, [stage.backdrop])
        if sheet.has_room and signs in SIGNS[:2]:
            sheet.add(*stage.tiles(vehicle, *versions.values()))
        yield from versions.items()


def _cases(subject: Subject) -> list[Case]:
    return evenly_spread([case for case in subject.cases if case.targets], CASES)


def summarize(vehicles: list[list[tuple[str, Scores]]]) -> dict[str, Scores]:
    """A column for each version, from each vehicle's scored versions. Each vehicle weighs the same."""
    summary = {
        column: means(means(scores for version, scores in trials if version == column) for trials in vehicles)
        for column in (UNDISTURBED, DISTURBED, MATCHED, HARMONIZED, LEFT_ALONE)
    }
    for key in ("squared", "absolute"):
        floor, worst = summary[UNDISTURBED][key], summary[DISTURBED][key]
        for column in (MATCHED, HARMONIZED) if worst > floor else ():
            summary[column][f"{key}_removed"] = (worst - summary[column][key]) / (worst - floor)
    return summary


def run(job: Job) -> Results:
    chosen = list(islice(filter(_cases, subjects(job.data)), 0, None, job.every))
    records: list[dict[str, object]] = []
    vehicles, sheet = [], job.sheet()
    for subject in track(chosen, "Evaluating"):
        trials = []
        for number, case in enumerate(_cases(subject)):
            record = {"car": subject.name, "input": case.inputs[0].photo.name, "target": case.targets[0].photo.name}
            try:
                vehicle = build(job, case.inputs).with_length(float(subject.size[0]))
                stage = Setup.of(case.targets[0], vehicle)
            except REFUSALS as error:
                records.append({**record, "refusal": str(error)})
                continue
            seed = f"{subject.name} {record['input']}"
            for name, version in _versions(vehicle, stage, seed, Sheet(0) if number else sheet):
                trials.append((name, stage.score(version) | paint_scores(version, vehicle)))
                records.append({**record, "version": name, **trials[-1][1]})
        vehicles += [trials] if trials else []
    if not vehicles:
        raise InputError(f"{job.data} has no tracked car that can be built from one frame and drawn into a later one")
    summary = summarize(vehicles)
    summary[UNDISTURBED] |= {"vehicles": len(vehicles), "refused": sum("refusal" in record for record in records)}
    return Results("Asset", FIGURES, summary, records, {"harmonization": sheet})
