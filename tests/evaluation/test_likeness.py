from dataclasses import replace

import pytest

from unposed3d import reconstruct
from unposed3d.evaluation.likeness import approaches
from unposed3d.evaluation.street import factor_and_scatter


def test_the_validation_street_has_twenty_approaches(shared_data):
    found = list(approaches(shared_data / "street/val"))
    assert len(found) == 20
    assert all(each.near.visible == 1 for each in found)


def test_a_street_car_is_like_its_near_view_and_a_see_through_one_scores_one(shared_data):
    approach = list(approaches(shared_data / "street/train"))[15]  # a track that training leaves out
    view = approach.half
    splats = reconstruct([view.photo], boxes=[view.box], intrinsics=[view.intrinsics], size=approach.car.size).splats
    assert approach.score(splats)[0] < 0.16
    assert approach.score(replace(splats, opacities=splats.opacities / 50))[0] == 1


def test_a_common_factor_is_no_scatter():
    assert factor_and_scatter([1.1, 1.1, 1.1]) == pytest.approx((1.1, 0))
    assert factor_and_scatter([0.99, 1.1, 1.21]) == pytest.approx((1.1, 0.2 / 3))
