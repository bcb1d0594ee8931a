import math
import random

import pytest
import torch

from tests.datasets.writers import save, write
from tests.test_damaged_files import with_odd_bytes
from unposed3d import InputError
from unposed3d.datasets import read_cars, recognise_layout
from unposed3d.datasets.kitti.frames import read_lidar
from unposed3d.datasets.kitti.raw import read_tracklets
from unposed3d.geometry.boxes import moved

DRIVE = "2011_09_26/2011_09_26_drive_0005_sync"


def tracklet(kind, size, first, *poses):
    def tags(names, values):
        return "".join(f"<{name}>{value}</{name}>" for name, value in zip(names.split(), values, strict=True))

    items = (tags("tx ty tz rx ry rz occlusion", (x, y, -1.5, 0, 0, yaw, level)) for x, y, yaw, level in poses)
    header = tags("objectType l w h first_frame", (kind, *size, first))
    return f"<item>{header}<poses>{''.join(f'<item>{item}</item>' for item in items)}</poses></item>"


@pytest.fixture
def drive(tmp_path):
    """The left camera is where the lidar is, 1.5 m up, and the right one half a metre from it."""
    drive, rows = tmp_path / DRIVE, ["calib_time: 09-Jan-2012 13:57:47", "R_rect_00: 1 0 0 0 1 0 0 0 1"]
    for camera, shift in ((2, 0), (3, -500)):
        rows += [f"S_rect_0{camera}: 1.6e+03 900", f"P_rect_0{camera}: 1000 0 799.5 {shift} 0 1000 449.5 0 0 0 1 0"]
        for frame in (4, 5):
            save(drive / f"image_0{camera}/data/{frame:010}.png")
    write(drive.parent / "calib_cam_to_cam.txt", "\n".join(rows))
    write(drive.parent / "calib_velo_to_cam.txt", "R: 0 -1 0 0 0 -1 1 0 0\nT: 0 0 0")
    tracklets = [
        tracklet("Pedestrian", (1, 1, 1.8), 5, (5.5, 0, 0, 0)),
        tracklet("Van", (4, 2, 2), 3, (9, 9, 0, 0), (11, 0, math.pi / 2, 0), (11, 0, math.pi / 2, 1)),
        tracklet("car", (4, 2, 1.5), 4, (20, -8, 0, -1), (-20, 0, 0, 0)),
    ]
    text = f"<boost_serialization><tracklets><count>3</count>{''.join(tracklets)}</tracklets></boost_serialization>"
    return write(drive / "tracklet_labels.xml", text).parent


def test_each_tracklet_is_a_car_in_both_cameras(drive):
    van, car = read_cars(drive)
    assert (van.name, van.category, van.size.tolist()) == ("raw/2011_09_26_drive_0005-1", "van", [4, 2, 2])
    photos = [f"image_0{camera}/data/{frame:010}.png" for frame in (4, 5) for camera in (2, 3)]
    assert [frame.photo for frame in van.frames] == [drive / photo for photo in photos]
    left, right, later, _ = van.frames
    assert (left.box, right.box) == (pytest.approx((600, 400, 1000, 600)), pytest.approx((550, 400, 950, 600)))
    assert right.pose.inverse()[:3, 3].tolist() == pytest.approx([-0.5, 11, 1.5], abs=1e-5)  # on the van's left
    assert (left.visible, left.obstacles) == (1, ())
    assert (later.visible, later.obstacles) == (0.75, (pytest.approx((700, 390, 900, 750)),))
    assert (car.category, [frame.visible for frame in car.frames]) == ("car", [0.5, 0.5])  # and then it is behind


def test_the_source_is_a_drive_a_day_or_all_days(drive, monkeypatch):
    save(drive.with_name("2011_09_26_drive_0001_sync") / "image_02/data/0000000000.png")  # which has no labels
    monkeypatch.chdir(drive)
    for source in (".", drive.parent, drive.parent.parent):
        assert recognise_layout(source) == "kitti-raw"
        assert [car.name[-6:] for car in read_cars(source)] == ["0005-1", "0005-2"]


@pytest.mark.parametrize(
    ("name", "cause"), [("tracklet_labels.xml", "a download of its own"), ("../calib_velo_to_cam.txt", "calib_velo")]
)
def test_a_missing_download_is_named(drive, name, cause):
    (drive / name).unlink()
    with pytest.raises(InputError, match=cause):
        read_cars(drive)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_damaged_file_is_read_or_refused_in_one_line(drive):
    chance, refusals = random.Random(0), []
    for path in 50 * [drive / "tracklet_labels.xml", *sorted(drive.parent.glob("*.txt"))]:
        whole = path.read_bytes()
        path.unlink()
        path.write_bytes(with_odd_bytes(whole, chance))
        try:
            list(read_cars(drive))
        except InputError as error:
            refusals.append(str(error))
        path.unlink()
        path.write_bytes(whole)
    assert refusals
    assert not [message for message in refusals if "\n" in message]


def test_a_real_drives_boxes_hold_their_lidar_points_in_both_cameras(shared_data):
    source = shared_data / "street/raw"
    cars = {int(car.name.rpartition("-")[2]): car for car in read_cars(source)}
    assert sorted(cars) == [0, 4, 5, 6, 7, 8, 9, 10, 11, 13, 14]  # 3 has left the frame by the first photo
    tracklet = read_tracklets(source / DRIVE / "tracklet_labels.xml")[6]
    left, right = (frame for frame in cars[6].frames if int(frame.photo.stem) == 140)
    assert (right.pose @ left.pose.inverse())[:3, 3].tolist() == pytest.approx([-0.533, 0, 0], abs=0.005)
    points = read_lidar(source / DRIVE / "velodyne_points/data/0000000140.bin")[:, :3]
    step = 140 - tracklet.frames.start
    cos, sin = math.cos(yaw := tracklet.angles[step, 2]), math.sin(yaw)
    local = (points - tracklet.feet[step]) @ torch.tensor([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    own = local[((local / tracklet.size - torch.tensor([0, 0, 0.6])).abs() < torch.tensor([0.5, 0.5, 0.4])).all(1)]
    assert len(own) > 100
    for frame in (left, right):
        pixels = moved(own, frame.pose) @ frame.intrinsics.T
        low, high = (pixels[:, :2] / pixels[:, 2:]).aminmax(dim=0)
        assert (high - low).prod() > 0.4 * math.prod(b - a for a, b in zip(frame.box, frame.box[2:], strict=False))
        assert (low >= torch.tensor(frame.box[:2])).all()
        assert (high <= torch.tensor(frame.box[2:])).all()
