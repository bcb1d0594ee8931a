import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from tests.toys import write_posed_car
from unposed3d import InputError, reconstruct
from unposed3d.body.parts import Part
from unposed3d.cli.assets import DEMO_PICTURE
from unposed3d.datasets import read_cars
from unposed3d.datasets.prepare import prepare
from unposed3d.datasets.prepared import PreparedSet
from unposed3d.model.weights import load_model
from unposed3d.photos import CarFinder, load_photo
from unposed3d.runtime.seeding import seeded
from unposed3d.training.config import Schedule, TrainConfig
from unposed3d.training.label_sizes import size_factor
from unposed3d.training.loop import Trainer, make_accelerator
from unposed3d.training.muon import _orthogonalized
from unposed3d.training.painter.cars import FittedSets
from unposed3d.training.painter.objective import PainterInTraining, PainterObjective
from unposed3d.training.painter.outlines import OutlinedSet


@pytest.fixture(scope="module")
def outlined(tmp_path_factory):
    """The demo picture, with the left half of its car outlined as a lamp."""
    folder, photo = tmp_path_factory.mktemp("outlined"), Image.open(DEMO_PICTURE)
    sighting = CarFinder().find(load_photo(DEMO_PICTURE))
    photo.save(folder / "car.png")
    Image.fromarray(sighting.mask.numpy()).save(folder / "car.mask.png")
    parts = Image.new("RGB", photo.size)
    ImageDraw.Draw(parts).rectangle((0, 0, (sighting.box[0] + sighting.box[2]) / 2, photo.height), "lime")
    parts.save(folder / "car.parts.png")
    return FittedSets([OutlinedSet(folder)], load_model(), TrainConfig(), folder / "cache")


def test_outlines_replace_the_models_own_parts(outlined):
    reference = outlined.draw().reference
    known = reference["parts"][:, reference["outlined"] > 0.9].float()
    assert 0.25 < known[Part.LAMP].mean() < 0.75
    torch.testing.assert_close(known.sum(0), torch.ones(known.shape[1]), atol=0.02, rtol=0)


def test_a_folder_without_outlines_is_named(tmp_path):
    with pytest.raises(InputError, match=r"parts\.png"):
        OutlinedSet(tmp_path)


def test_the_painter_learns_from_its_drawn_splats(outlined, tmp_path):
    model, car = copy.deepcopy(load_model()).requires_grad_(True), outlined.draw()
    model.painter.blender.head.bias.data += 0.4  # spoils its colours
    objective, seen = PainterObjective(TrainConfig(), model, lambda: car, [car]), []
    losses = objective.losses

    def same_pair_by_its_picture_alone(*arguments):
        with seeded(0):
            seen.append({name: term for name, term in losses(*arguments).items() if name in ("l1", "lpips")})
        return seen[-1]

    objective.losses = same_pair_by_its_picture_alone
    Trainer(make_accelerator(), PainterInTraining(model), Schedule(6, 1, 1.5e-3, 0), tmp_path).run(objective, 0)
    assert sum(seen[-1].values()) < 0.85 * sum(seen[0].values())


def test_labels_that_are_too_small_are_seen_to_be(tmp_path, monkeypatch):
    monkeypatch.setattr("unposed3d.training.label_sizes.PRIOR_CARS", 0)
    vehicle = reconstruct(DEMO_PICTURE, refine=False)
    labelled = [0.9 * side for side in (vehicle.length, vehicle.width, vehicle.height)]
    write_posed_car(tmp_path / "cars/car", vehicle.splats, labelled, views=2)
    prepare(read_cars(tmp_path / "cars"), tmp_path / "set")
    cars = PreparedSet(tmp_path / "set")
    factor = size_factor(cars, FittedSets([cars], load_model(), TrainConfig(), tmp_path / "cache"))
    assert factor.tolist() == pytest.approx([1 / 0.9] * 3, abs=0.05)


@given(st.integers(2, 40), st.integers(2, 40))
def test_muons_updates_are_about_orthogonal(rows, columns):
    with seeded(rows, columns):
        matrix = torch.randn(rows, columns) + 20 * torch.eye(rows, columns)
    strengths = torch.linalg.svdvals(_orthogonalized(matrix).float())
    assert 0.6 < strengths.min() <= strengths.max() < 1.3
