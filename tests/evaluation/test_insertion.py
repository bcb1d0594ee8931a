from dataclasses import replace

import pytest
import torch

from tests.scene.street import PAVEMENTS, Street, red_car
from unposed3d import InputError
from unposed3d.evaluation import insertion
from unposed3d.evaluation.results import Job
from unposed3d.photos.images import open_image
from unposed3d.scene import Box
from unposed3d.scene.world import kitti


def test_a_floating_wheel_is_measured_and_one_without_points_is_not():
    road = torch.nn.functional.pad(torch.cartesian_prod(*[torch.arange(0, 5, 0.2)] * 2), (0, 1))
    heights = insertion.wheel_heights(torch.tensor([[2, 2, 0.3], [20, 2, 0]]), road)
    assert heights == (pytest.approx(0.3), None)


def test_the_geometry_of_a_known_street_is_scored(tmp_path, monkeypatch):
    class Blind:
        def finds(self, image, labels):
            return [[] if insertion.is_clear(label) else None for label in labels]

    monkeypatch.setattr(insertion, "Detector", Blind)
    Street(PAVEMENTS, (Box((9, 3.5, 0), (4.2, 1.8, 1.5), 180),)).write_kitti(tmp_path / "kitti", "000000")
    red_car().save(tmp_path / "library/red")
    with pytest.raises(InputError, match="--library"):
        insertion.run(Job(tmp_path / "kitti"), None)
    summary = insertion.run(Job(tmp_path / "kitti"), tmp_path / "library", seeds=[1]).summary
    assert summary["real"] == {"clear": 1, "cars": 1, "found": 0, "found_or_truck": 0, "frames": 1}
    assert summary["inserted"]["cars"] >= 2
    assert summary["inserted"]["points_inside"] > 0.98
    assert summary["inserted"]["worst_wheel"] < 0.05
    assert summary["inserted"]["overlaps"] == 0


@torch.no_grad()
def test_detr_finds_a_real_car_only_where_it_is(shared_data):
    (files,), ([car, *_],) = kitti.find_frames(shared_data / "kitti/object/image_2/000003.jpg")
    elsewhere = replace(car, box=(100, 180, 210, 285))
    assert insertion.Detector().finds(open_image(files.image, "frame"), [car, elsewhere]) == [["car"], []]
