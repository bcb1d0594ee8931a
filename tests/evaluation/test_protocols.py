"""The benchmarks other than the turntable's, each on a data set drawn for it."""

import json
from dataclasses import replace

import pytest
import torch

from tests.datasets.writers import save, write, write_3drealcar, write_kitti_calibration
from tests.toys import camera_at, photograph, toy_vehicle
from unposed3d import InputError
from unposed3d.cli import main
from unposed3d.datasets import read_cars
from unposed3d.datasets.kitti.calibration import read_calibration
from unposed3d.datasets.kitti.labels import Label, format_labels
from unposed3d.evaluation import orienting, street
from unposed3d.evaluation.aligning import fit_camera
from unposed3d.evaluation.surfaces import size_of
from unposed3d.geometry import Cameras, rigid_matrix
from unposed3d.geometry.cameras import azimuth_error
from unposed3d.geometry.views import window_on_car
from unposed3d.reconstruction.shape.camera_corrections import corrected

UPSIDE_DOWN = rigid_matrix(torch.tensor([[-1.0, 0, 0], [0, 0, -1], [0, -1, 0]]), torch.tensor([0.0, 0.7, 0]))


def evaluate(data, *options):
    out = data.with_name("report")
    main(["evaluate", str(data), "--no-refine", "--out", str(out), *options])
    return json.loads((out / "scores.json").read_text()), sorted(path.name for path in out.glob("*.png"))


def test_the_street_views_are_those_of_the_protocol(shared_data):
    for folder, expected in (("kitti", (21, 91)), ("kitti/object", (12, 12)), ("kitti/tracking", (9, 79))):
        subjects = [each for each in street.subjects(shared_data / folder) if not each.group.endswith(street.VANS)]
        assert (len(subjects), sum(len(subject.cases) for subject in subjects)) == expected
    groups = [subject.group for subject in street.subjects(shared_data / "street/val/object")]
    assert (groups.count("object"), groups.count("object vans")) == (142, 10)
    pairs = [(case.inputs[0], target) for subject in subjects for case in subject.cases for target in case.targets]
    assert {int(later.photo.stem) - int(earlier.photo.stem) for earlier, later in pairs} == {5}


def test_street_vehicles_weigh_equally_and_a_refusal_is_the_wrong_way():
    subject, case = street.Subject("", "", torch.tensor([3.0, 1.6, 1.55]), []), street.Case([])
    often = [street.StreetTrial(case, [1.0], {"length": 0.1})] * 9
    once = [street.StreetTrial(case, [10.0], {"length": 0.3})]
    refused = [street.StreetTrial(case, [180.0], refusal="a bus")]
    summary = street.summarize([(subject, trials) for trials in (often, once, refused)])
    expected = {"azimuth": 10, "wrong_way": 1 / 3, "refused": 1 / 3, "length": 0.2, "constant_length": 0.3, "views": 11}
    assert {key: summary[key] for key in expected} == pytest.approx(expected)
    assert street.weighted_median([1, 2, 4, 9], [0.1] * 4) == 3


def test_street_scores_a_log(tmp_path, vehicle):
    log, labels = tmp_path / "log", []
    calibration = read_calibration(write_kitti_calibration(log / "calib/0000.txt", tracking=True))
    for frame, ahead in ((0, 10), (5, 9)):
        label = Label("Car", 0, 0, 0, (0, 0, 0, 0), size_of(vehicle), (0.5, 1.5, ahead), 2.2, frame=frame, track=1)
        camera = Cameras(calibration.rectified_to_camera @ label.pose, calibration.intrinsics, 640, 360)
        view = photograph(vehicle.splats, camera)
        save(log / f"image_02/0000/{frame:06}.png", view)
        labels.append(replace(label, box=view.box.tolist()))
    write(log / "label_02/0000.txt", format_labels([*labels, replace(label, box=(700, 0, 800, 50), track=2)]))
    record, sheets = evaluate(log)
    summary = record["summary"]["tracking"]
    assert [summary[key] for key in ("views", "targets", "refused", "wrong_way")] == [3, 1, 0.5, 0.5]
    assert max(trial["azimuth_errors"][0] for trial in record["trials"][:2]) < 8
    assert summary["lpips"] < 0.2
    assert sheets == ["sheet-cars.png", "sheet-targets.png"]


def test_a_camera_is_found_again_with_the_asset_frozen():
    splats = toy_vehicle().splats
    photo = photograph(splats, camera_at(130))
    view = photo.reframed(window_on_car(photo, 256, 256, 0.05))
    start = corrected(view.camera, torch.tensor([0.04, -0.08, 0.02, 0.15, -0.1, 0.06, 0.1]))
    found = fit_camera(splats, replace(view, camera=start))
    before, after = (
        (camera.project(splats.means)[0] - view.camera.project(splats.means)[0]).norm(dim=1).mean()
        for camera in (start, found)
    )
    assert after < 1 < 8 < before
    assert azimuth_error(found, view.camera) < 1


def test_wild_scores_the_chosen_listings_and_counts_what_it_skips(tmp_path, vehicle):
    listings = tmp_path / "listings"
    for name, azimuth in (("10/1.png", 40), ("10/2.png", -60), ("11/1.png", 40)):
        save(listings / name, photograph(vehicle.splats, camera_at(azimuth)))
    write(listings / "15/1.png", "not a photo")
    record, sheets = evaluate(listings)
    summary = record["summary"]["1"]
    assert [summary[key] for key in ("cars", "targets", "skipped_photos", "skipped_cars")] == [1, 1, 1, 1]
    assert summary["iou"] > 0.92
    assert len(sheets) == 2


def test_headings_scores_both_readings_of_cfv(tmp_path, vehicle):
    view = photograph(vehicle.splats, camera_at(60))
    save(tmp_path / "cfv/images/1/a.png", view)
    rows = f"images/1/a.png,300,{','.join(map(str, view.box.tolist()))}\nimages/1/blank.png,0\n"
    write(tmp_path / "cfv/test.csv", f"image_path,angle,x1,y1,x2,y2\n{rows}")
    with pytest.raises(SystemExit, match=r"blank\.png is listed but missing"):
        evaluate(tmp_path / "cfv")
    save(tmp_path / "cfv/images/1/blank.png")
    summary = evaluate(tmp_path / "cfv")[0]["summary"]
    assert [summary[side]["close"] for side in ("its right", "its left")] == [0.5, 0]
    assert summary["its right"]["refused"] == 1
    assert summary["its right"]["mean_azimuth"] == pytest.approx(90, abs=4)


@pytest.fixture
def scan(tmp_path, vehicle):
    views = [photograph(vehicle.splats, camera_at(azimuth)) for azimuth in (40, 140, 290)]
    write_3drealcar(tmp_path / "scans/car", views, vehicle.splats.means, UPSIDE_DOWN)
    return tmp_path / "scans", views


def test_a_scan_is_put_in_the_vehicle_frame(scan, vehicle):
    folder, views = scan
    car = orienting.oriented(next(read_cars(folder)))
    assert car.size.tolist() == pytest.approx(size_of(vehicle), abs=0.06)
    assert torch.allclose(car.frames[1].pose, views[1].camera.world_to_camera, atol=0.04)


def test_a_scan_whose_photos_disagree_is_refused(scan, monkeypatch):
    votes = iter([0, 1, None])
    monkeypatch.setattr(orienting, "_vote", lambda *_: next(votes))
    with pytest.raises(InputError, match="front and up"):
        orienting.oriented(next(read_cars(scan[0])))


def test_scans_are_scored_on_looks_and_against_their_points(scan):
    record, _ = evaluate(scan[0], "--photos", "1")
    summary = record["summary"]["1"]
    assert (record["benchmark"], summary["cars"], summary["skipped"]) == ("scans", 1, 0)
    assert summary["iou"] > 0.85
    assert summary["chamfer"] < 0.12


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--benchmark", "lap"], "no benchmark called lap"),
        (["--photos", "4"], "no use for --photos"),
        (["--benchmark", "street"], "no car with a size"),
        (["--benchmark", "headings"], "no test.csv"),
        (["--benchmark", "scans"], "no box"),
        ([], "--endings all"),
    ],
)
def test_a_benchmark_that_does_not_suit_the_data_says_so(tmp_path, options, cause):
    save(tmp_path / "cars/red/1.png")
    with pytest.raises(SystemExit, match=cause):
        evaluate(tmp_path / "cars", *options)
    assert not (tmp_path / "report").exists()
