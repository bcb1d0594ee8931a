import pytest
import torch

from tests.toys import camera_at, toy_vehicle
from unposed3d.evaluation import harmonization
from unposed3d.evaluation.harmonization import DISTURBED, HARMONIZED, LEFT_ALONE, MATCHED, UNDISTURBED
from unposed3d.evaluation.results import Job
from unposed3d.render import render
from unposed3d.scene.harmonizing import Backdrop


def test_disturbances_are_seeded_and_go_the_way_they_say():
    car = toy_vehicle()
    warm, again, other = (harmonization.disturbed(car, seed, (1, 1)).splats.colors for seed in "aab")
    cool = harmonization.disturbed(car, "a", (-1, -1)).splats.colors
    assert torch.equal(warm, again)
    assert not torch.equal(warm, other)
    (red, _, blue), (cool_red, _, cool_blue) = (colors.mean(0) / car.splats.colors.mean(0) for colors in (warm, cool))
    assert red > blue > 1 > cool_blue > cool_red


def test_nothing_of_the_real_car_is_left_in_the_backdrop():
    image, mask = (
        torch.rand(3, 60, 90, generator=torch.Generator().manual_seed(0)),
        torch.zeros(60, 90, dtype=torch.bool),
    )
    mask[20:40, 30:60] = True
    other_car = image.clone()
    other_car[:, 18:42, 28:62] = 1  # a little beyond its mask
    assert torch.equal(harmonization.erased(image, mask), harmonization.erased(other_car, mask))
    assert torch.equal(harmonization.erased(image, mask)[:, :15], image[:, :15])


def test_the_baseline_takes_the_scenes_mean_and_spread():
    camera = camera_at(60, distance=12, width=320, height=180)
    scene = 0.3 + 0.05 * torch.randn(3, 180, 320, generator=torch.Generator().manual_seed(0))
    drawn = render(harmonization.matched(toy_vehicle(), Backdrop(scene, camera)).splats, camera)
    spread, mean = torch.std_mean(drawn.color[:, drawn.alpha > 0.99])
    assert (mean, spread) == pytest.approx((0.3, 0.05), abs=0.01)


def test_each_vehicle_weighs_the_same():
    def trials(*errors):
        versions = (UNDISTURBED, DISTURBED, MATCHED, HARMONIZED, LEFT_ALONE)
        return [(name, {"squared": error, "absolute": error}) for name, error in zip(versions, errors, strict=True)]

    summary = harmonization.summarize([trials(10, 30, 50, 10, 10), 5 * trials(10, 30, 30, 20, 10)])
    assert summary[HARMONIZED]["squared_removed"] == pytest.approx(0.75)
    assert summary[MATCHED]["absolute_removed"] == pytest.approx(-0.5)


def test_a_tracked_car_is_scored(shared_data, monkeypatch):
    monkeypatch.setattr(harmonization, "CASES", 1)
    results = harmonization.run(Job(shared_data / "kitti", refine=False, every=100, pictures=True))
    assert len(results.trials) == 2 + 3 * len(harmonization.SIGNS)
    assert results.summary[DISTURBED]["squared"] > results.summary[UNDISTURBED]["squared"]
    assert len(results.sheets["harmonization"].rows) == 2
