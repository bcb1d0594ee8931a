import math
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.datasets.writers import save, write, write_kitti_calibration
from unposed3d import InputError
from unposed3d.datasets import read_cars
from unposed3d.datasets.kitti.calibration import format_calibration, read_calibration
from unposed3d.datasets.kitti.frames import lidar_bytes, object_frames, read_lidar
from unposed3d.datasets.kitti.labels import Label, format_label, format_labels, parse_label, read_labels

ROW = "Car 0.20 1 -1.57 10.00 20.00 110.00 90.00 1.50 1.60 3.90 0.00 1.65 10.00 -1.57"


def test_both_spellings_give_one_calibration(tmp_path):
    plain, tracking = (
        read_calibration(write_kitti_calibration(tmp_path / f"{kind}.txt", tracking=kind)) for kind in (False, True)
    )
    assert plain.rows == tracking.rows
    assert plain.intrinsics[:2, 2].tolist() == [320, 180]
    assert plain.lidar_to_camera @ torch.tensor([5.0, 1, 0, 1]) == pytest.approx([-0.94, -0.1, 4.7, 1], abs=1e-5)
    lines = format_calibration(tracking).splitlines()
    assert [line.split()[0] for line in lines[2:6]] == ["P2:", "P3:", "R0_rect:", "Tr_velo_to_cam:"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("P2", "P9", "has no 'P2'"),
        ("700", "x", "line 1"),
        ("700", "nan", "P2"),
        ("1 0 0 0 1", "0 0 0 0 0", "rotations"),
    ],
)
def test_a_bad_calibration_is_named(tmp_path, old, new, cause):
    path = write_kitti_calibration(tmp_path / "000007.txt")
    with pytest.raises(InputError, match=f"000007.txt.*{cause}"):
        read_calibration(write(path, path.read_text().replace(old, new, 1)))


@given(st.floats(-3.14, 3.14), st.floats(-20, 20), st.floats(2, 60))
def test_labels_survive_poses_and_text(rotation, x, z):
    label = replace(parse_label(ROW), rotation=rotation, location=(x, 1.65, z))
    again = parse_label(format_label(Label.at_pose(label.pose, label.size, label.box)))
    assert torch.allclose(again.pose, label.pose, atol=0.006)
    assert label.pose[:3, :3].det() == pytest.approx(1, abs=1e-5)
    assert math.remainder(again.alpha + math.atan2(x, z) - rotation, math.tau) == pytest.approx(0, abs=0.006)


def test_rows_are_written_as_read_with_dont_care_last():
    ignored = ROW.replace("Car", "DontCare")
    assert format_labels(map(parse_label, [ignored, f"{ROW} 0.9"])) == f"{ROW} 0.9\n{ignored}\n"


@pytest.mark.parametrize("kind", ["Car", "Van", "DontCare"])
def test_a_class_is_known_in_any_case(kind):
    assert {parse_label(ROW.replace("Car", word)).kind for word in (kind.lower(), kind.upper())} == {kind}
    assert parse_label(ROW.replace("Car", "traffic_cone")).kind == "traffic_cone"


def test_the_official_layout_reads_as_windows_saves_it(tmp_path):
    for name in ("000000", "000005"):
        save(tmp_path / f"training/image_02/0003/{name}.png")
    write_kitti_calibration(tmp_path / "training/calib/0003.txt", tracking=True)
    rows = [f"{frame} {track} {ROW.replace('0.20', '1')}" for frame, track in ((0, 4), (5, 4), (5, 2), (9, 7))]
    labels = write(tmp_path / "training/label_02/0003.txt", "")
    labels.write_bytes("\r\n\r\n".join(rows).encode("utf-8-sig"))
    cars = list(read_cars(tmp_path))
    assert [(car.name, len(car.frames)) for car in cars] == [("tracking/0003-2", 1), ("tracking/0003-4", 2)]
    assert cars[0].size.tolist() == pytest.approx([3.9, 1.6, 1.5])
    assert cars[0].frames[0].visible < 0.6
    nose = cars[0].frames[0].pose @ torch.tensor([2.0, 0, 1, 1])
    assert nose[:3].tolist() == pytest.approx([0.06, 0.65, 12], abs=0.01)
    with pytest.raises(InputError, match=r"0003\.txt, line 2"):
        read_labels(write(labels, f"{ROW}\nCar 0 0"))
    write(labels, f"0 1 {ROW.replace('3.90', '-1')}")
    with pytest.raises(InputError, match=r"0003\.txt.*size"):
        read_cars(tmp_path)


def test_lidar_survives_its_file_unless_cut_off(tmp_path):
    points, path = torch.arange(12.0).view(3, 4), tmp_path / "sweep.bin"
    path.write_bytes(lidar_bytes(points))
    assert torch.equal(read_lidar(path), points)
    path.write_bytes(lidar_bytes(points)[:-4])
    with pytest.raises(InputError, match=r"sweep\.bin.*cut off"):
        read_lidar(path)


def test_real_labels_fit_their_boxes_and_their_lidar(shared_data):
    frame = object_frames(shared_data / "kitti/object")[3]
    (car,) = (car for car in read_cars(shared_data / "kitti/object") if car.frames[0].photo == frame.image)
    view, unit = car.frames[0], torch.cartesian_prod(*torch.tensor([[-0.5, 0.5], [-0.5, 0.5], [0, 1]]))
    pixels = ((unit * car.size) @ view.pose[:3, :3].T + view.pose[:3, 3]) @ view.intrinsics.T
    assert torch.cat((pixels[:, :2] / pixels[:, 2:]).aminmax(dim=0)).tolist() == pytest.approx(view.box, abs=3)
    to_car = view.pose.inverse() @ read_calibration(frame.calibration).lidar_to_camera
    points = (read_lidar(frame.lidar)[:, :3] @ to_car[:3, :3].T + to_car[:3, 3]) / car.size - torch.tensor([0, 0, 0.6])
    assert (points.abs() < 0.5).all(1).sum() > 400
