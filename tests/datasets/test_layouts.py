import json
import os

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image

from tests.datasets.writers import save, write, write_3drealcar, write_nuscenes
from tests.toys import camera_at
from unposed3d import InputError
from unposed3d.datasets import Observation, cfv, nurec, read_cars, read_posed_cars, recognise_layout
from unposed3d.geometry import Cameras
from unposed3d.geometry.images import pixel_centres
from unposed3d.geometry.lens import Distortion, rays_of
from unposed3d.geometry.views import View
from unposed3d.photos import load_mask, load_photo

CAMERA = camera_at(40, width=64, height=36)
OPENGL_POSE = (CAMERA.world_to_camera.inverse() * torch.tensor([1, -1, -1, 1])).tolist()
SIZE = {"length": 4, "width": 2, "height": 1.5}


def photos_by_car(source):
    return {car.name: [frame.photo.name for frame in car.frames] for car in read_cars(source)}


def write_nerfstudio(folder, frame=(), **settings):
    entry = {"file_path": "images\\a.png", "transform_matrix": OPENGL_POSE, **dict(frame)}
    lens = {"w": 64, "h": 36, "fl_x": 60, "fl_y": 61, "cx": 32, "cy": 18}
    return write(folder / "transforms.json", {**lens, **settings, "frames": [entry]}).parent


def test_plain_folders_hold_photos_videos_and_masks(tmp_path):
    names = "a.jpg a.mask.png b.MOV c.jpg c/10.png c/2.png c/2.mask.png c/walk.mp4 c/._2.png d/notes.txt models.csv"
    for name in [*names.split(), ".cache/x.jpg"]:
        write(tmp_path / name, "")
    expected = {"a": ["a.jpg"], "b": ["b.MOV"], "c": ["2.png", "10.png", "walk.mp4"], "c.jpg": ["c.jpg"]}
    assert photos_by_car(tmp_path) == expected
    masks = [frame.mask.name for car in read_cars(tmp_path) for frame in car.frames if frame.mask]
    assert masks == ["a.mask.png", "2.mask.png"]
    assert photos_by_car(tmp_path / "a.jpg") == {"a": ["a.jpg"]}


def test_a_live_photo_is_its_still(tmp_path):
    for name in ("IMG_1.HEIC", "IMG_1.MOV", "IMG_2.MOV", "IMG_2.mask.png", "c/IMG_3.jpg", "c/IMG_3.mov"):
        write(tmp_path / name, "")
    assert photos_by_car(tmp_path) == {"c": ["IMG_3.jpg"], "IMG_1": ["IMG_1.HEIC"], "IMG_2": ["IMG_2.MOV"]}


@pytest.mark.parametrize(
    ("name", "cause"), [("absent", "doesn't exist"), ("", "holds no cars.*subfolder"), ("log.json", "give the folder")]
)
def test_a_source_without_cars_is_refused_at_the_call(tmp_path, name, cause):
    write(tmp_path / "log.json", [])
    with pytest.raises(InputError, match=cause):
        read_cars(tmp_path / name)


def test_nerfstudio_gives_poses_only_in_the_vehicle_frame(tmp_path):
    write_nerfstudio(tmp_path / "any", k1=0.1, frame={"p2": 0.01})
    write_nerfstudio(tmp_path / "ours", camera_model="OPENCV_FISHEYE", vehicle={})
    save(tmp_path / "plain/1.jpg")
    anywhere, ours, plain = (car.frames[0] for car in read_cars(tmp_path))
    assert anywhere.photo == tmp_path / "any/images/a.png"
    assert anywhere.pose is None
    assert anywhere.distortion == Distortion("opencv", (0.1, 0, 0, 0.01, 0, 0, 0, 0))
    assert ours.distortion == Distortion("fisheye", (0, 0, 0, 0))
    for pose in (anywhere.scan_pose, ours.pose):
        assert torch.allclose(pose, CAMERA.world_to_camera, atol=1e-5)
    assert plain.intrinsics is None
    with pytest.raises(InputError, match="ours has no size"):
        read_posed_cars(tmp_path)


def test_a_calibration_follows_a_resized_photo_and_leaves_a_cropped_one(tmp_path):
    write_nerfstudio(tmp_path, {"mask_path": "m.png"}, vehicle=SIZE)
    photo = save(tmp_path / "images/a.png", size=(32, 18))
    assert next(read_cars(tmp_path)).frames[0].intrinsics.tolist() == [[30, 0, 16], [0, 30.5, 9], [0, 0, 1]]
    save(photo, size=(36, 36))
    assert next(read_cars(tmp_path)).frames[0].intrinsics is None
    with pytest.raises(InputError, match="cropped"):
        read_posed_cars(tmp_path)


@pytest.mark.parametrize(("orientation", "stored"), [(3, (64, 36)), (6, (36, 64))])
def test_a_photo_that_exif_turns_keeps_only_a_camera_and_mask_of_our_own(tmp_path, orientation, stored):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.new("RGB", stored).save(tmp_path / "a.png", exif=exif)
    entry = {"file_path": "a.png", "mask_path": "m.png"}
    assert next(read_cars(write_nerfstudio(tmp_path, entry))).frames == (Observation(tmp_path / "a.png"),)
    (car,) = read_posed_cars(write_nerfstudio(tmp_path, entry, vehicle=SIZE))
    assert car.frames[0].camera.focal.tolist() == [60, 61]


def test_one_nerfstudio_mask_for_all_frames_is_not_the_cars(tmp_path):
    path = write_nerfstudio(tmp_path, {"mask_path": "masks/mask.png"}) / "transforms.json"
    record = json.loads(path.read_text())
    write(path, record | {"frames": record["frames"] * 2})
    assert [frame.mask for frame in next(read_cars(tmp_path)).frames] == [None, None]


@pytest.mark.parametrize("matrix", [CAMERA.world_to_camera, CAMERA.world_to_camera.inverse()])
def test_a_posed_frame_in_another_convention_is_refused(tmp_path, matrix):
    mask = torch.zeros(3, 36, 64)
    mask[:, 12:24, 16:48] = 1
    entry = {"file_path": save(tmp_path / "a.png", View(mask, mask[0], CAMERA)).name, "mask_path": "a.png"}
    assert read_posed_cars(write_nerfstudio(tmp_path, entry, vehicle=SIZE))[0].frames[0].load().mask.any()
    (car,) = read_posed_cars(write_nerfstudio(tmp_path, entry | {"transform_matrix": matrix.tolist()}, vehicle=SIZE))
    with pytest.raises(InputError, match="away from its mask"):
        car.frames[0].load()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"camera_model": "EQUIRECTANGULAR"}, "EQUIRECTANGULAR"),
        ({"fl_x": -1}, "intrinsics"),
        ({"frame": {"transform_matrix": [[2, 0, 0, 0]] * 4}}, "pose"),
        ({"vehicle": {"length": 4}}, "has no 'width'"),
        ({"vehicle": {"length": 450, "width": 180, "height": 140}}, "in metres"),
    ],
)
def test_a_bad_transforms_file_is_named(tmp_path, settings, cause):
    with pytest.raises(InputError, match=f"transforms.json.*{cause}"):
        read_cars(write_nerfstudio(tmp_path, **settings))


def test_a_posed_frames_focal_length_in_millimetres_is_named(tmp_path):
    save(tmp_path / "images/a.png")
    (car,) = read_posed_cars(write_nerfstudio(tmp_path, {"mask_path": "images/a.png"}, vehicle=SIZE, fl_x=4, fl_y=4))
    with pytest.raises(InputError, match=r"a\.png.*millimetres"):
        car.frames[0].load()


def test_a_distorted_posed_frame_loads_straight(tmp_path):
    camera, lens = camera_at(40, width=320, height=180), Distortion("fisheye", (-0.2, 0, 0, 0))
    ball = torch.tensor([[-1.2, 1.6, 0.9]])
    towards = torch.nn.functional.normalize(camera.to_camera_frame(ball)[0], dim=0)
    mask = (rays_of(pixel_centres(320, 180), camera.intrinsics, lens) @ towards > 0.995).float()
    for name in ("a.png", "a-mask.png"):
        save(tmp_path / name, View(mask.expand(3, -1, -1), mask, camera))
    line = {"car_id": 1, "image": "a.png", "mask": "a-mask.png", "size": [4, 2, 1.5]}
    line |= {"intrinsics": camera.intrinsics.tolist(), "pose": camera.world_to_camera.tolist()}
    line["distortion"] = {"model": "fisheye", "coefficients": lens.coefficients}
    view = read_posed_cars(write(tmp_path / "log.jsonl", line))[0].frames[0].load()
    assert view.box.view(2, 2).mean(0).tolist() == pytest.approx(view.camera.project(ball)[0][0].tolist(), abs=1)


def write_colmap(folder, camera):
    write(folder / "sparse/0/images.txt", "1 1 0 0 0 1 2 3 1 a.jpg\n\n")
    write(folder / "sparse/0/cameras.txt", "").write_bytes(f"# list\r\n\r\n1 {camera}\r\n".encode("utf-8-sig"))
    return folder


@pytest.mark.parametrize(
    "camera",
    [
        "SIMPLE_PINHOLE 640 360 500 320 180",
        "SIMPLE_RADIAL 640 360 500 320 180 0.1",
        "FULL_OPENCV 640 360 500 510 320 180 0.1 -0.05 0.01 0.02 0.01 0.02 0.03 0.01",
        "RADIAL_FISHEYE 640 360 500 320 180 0.1 0.05",
        "OPENCV_FISHEYE 640 360 500 510 320 180 0.1 0.05 0.02 0.01",
    ],
)
def test_colmap_lenses_bend_as_colmap_bends_them(tmp_path, camera):
    import pycolmap

    frame = next(read_cars(write_colmap(tmp_path, camera))).frames[0]
    model, width, height, *terms = camera.split()
    theirs = pycolmap.Camera(model=model, width=int(width), height=int(height), params=list(map(float, terms)))
    pixel = torch.tensor([[600.0, 40]])
    ray = rays_of(pixel, frame.intrinsics, frame.distortion)
    assert np.allclose(theirs.img_from_cam(ray.double().numpy()), pixel, atol=0.05)
    assert frame.pose is None
    assert frame.scan_pose[:3, 3].tolist() == [1, 2, 3]


@pytest.mark.parametrize("camera", ["FOV 640 360 500 500 320 180 0.9", "PINHOLE 640"])
def test_an_unusable_colmap_model_is_named(tmp_path, camera):
    with pytest.raises(InputError, match="the COLMAP model in"):
        read_cars(write_colmap(tmp_path, camera))


def test_every_camera_model_of_colmaps_is_read_or_refused_by_name(tmp_path):
    import pycolmap

    refused = set()
    for name, model in pycolmap.CameraModelId.__members__.items():
        if name != "INVALID":
            terms = pycolmap.Camera.create_from_model_id(1, model, 500, 640, 360).params
            write_colmap(tmp_path, " ".join(map(str, [name, 640, 360, *terms])))
            try:
                assert next(read_cars(tmp_path)).frames[0].intrinsics[0, 0] == 500
            except InputError as error:
                refused |= {name} & set(str(error).split(", "))
    assert refused >= {"EQUIRECTANGULAR", "FOV"}


@pytest.fixture
def scanned(tmp_path):
    views = [View(torch.zeros(3, 36, 64), torch.ones(36, 64), CAMERA)] * 2
    write_3drealcar(tmp_path / "one", views, torch.tensor([[-2.0, -1, 0], [2, 1, 1.5]]), torch.eye(4))
    return tmp_path / "one/colmap_processed/pcd_rescale"


@pytest.mark.parametrize("inside", ["", "3dscanner_origin"])
def test_3drealcar_is_read_processed_or_raw_and_claims_no_pose(tmp_path, scanned, inside):
    record = {"intrinsics": [60, 0, 31.5, 0, 60, 17.5, 0, 0, 1], "cameraPoseARFrame": np.ravel(OPENGL_POSE).tolist()}
    record["cameraPoseARFrame"][-1] = 0.99999988079071045  # as in a quarter of the scanner's frames
    for number in range(3):
        write(tmp_path / "two" / inside / f"frame_0000{number}.json", record)
    for name in ("frame_00001.jpg", "textured_output.jpg"):
        save(tmp_path / "two" / inside / name)
    assert recognise_layout(tmp_path / "two") == "3drealcar"
    assert photos_by_car(tmp_path / "two") == {"two": ["frame_00001.jpg"]}
    processed, raw = read_cars(tmp_path)
    assert (processed.name, len(processed.frames), raw.name, len(raw.frames)) == ("one", 2, "two", 1)
    assert processed.scan.box.tolist() == processed.scan.read_points().tolist() == [[-2, -1, 0], [2, 1, 1.5]]
    for frame in (processed.frames[0], raw.frames[0]):
        assert frame.pose is None
        assert frame.intrinsics[:2, 2].tolist() == [32, 18]
        assert torch.allclose(frame.scan_pose, CAMERA.world_to_camera, atol=1e-5)
    assert load_mask(processed.frames[0].mask, load_photo(processed.frames[0].photo)).all()


def test_3drealcar_frames_whose_masks_failed_its_own_check_are_left_out(tmp_path, scanned):
    write(scanned / "trainval.meta", "frame_00001.jpg\n")
    assert photos_by_car(tmp_path) == {"one": ["frame_00001.jpg"]}


def test_a_scans_box_in_millimetres_is_named(tmp_path, scanned):
    write(scanned / "sparse/0/meta.json", {"bbox": [-2000, -900, 0, 2000, 900, 1500]})
    with pytest.raises(InputError, match=r"meta\.json.*in metres, not 4000 × 1800 × 1500"):
        read_cars(tmp_path)


@pytest.mark.parametrize("name", ["cameras.bin", "images.bin"])
def test_a_cut_off_colmap_file_is_named(tmp_path, scanned, name):
    path = scanned / "sparse/0" / name
    whole = path.read_bytes()
    for length in range(0, len(whole), 7):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=f"{name} is cut off"):
            read_cars(tmp_path)


def test_a_pickled_mask_is_never_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    np.save(tmp_path / "mask.npy", np.array([Trap()]))
    with pytest.raises(InputError, match=r"mask\.npy"):
        load_mask(tmp_path / "mask.npy", load_photo(save(tmp_path / "a.png")))
    assert not (tmp_path / "ran").exists()


def test_mad_cars_gives_what_was_fetched_or_what_a_table_lists(tmp_path, monkeypatch):
    table = write(tmp_path / "meta/some.csv", "car_id,view_id,url,color,brand,model\n7,2,u,c,b,m\n9,0,,,,\n7,10,,,,\n")
    for name in ("7/2.jpg", "7/3.jpg", "7/10.jpg"):
        save(tmp_path / "images" / name)
    assert photos_by_car(tmp_path) == {"7": ["2.jpg", "3.jpg", "10.jpg"]}
    assert photos_by_car(table) == {"7": ["2.jpg", "10.jpg"], "9": ["0.jpg"]}
    monkeypatch.chdir(table.parent)
    assert next(read_cars(table.name)).frames[0].photo.exists()


def test_cfv_keeps_its_test_cars_out_and_reads_as_a_spreadsheet_saves_it(tmp_path):
    photo = save(tmp_path / "images/001/a.jpg")
    rows = "image_path;angle;x1;y1;x2;y2\r\n;;\r\n./data/images/001/a.jpg;12,5;1;2;30;20\r\n002/b.jpg;3;-1;-1;-1;-1\r\n"
    (tmp_path / "train.csv").write_bytes(rows.encode("utf-8-sig"))
    test = write(tmp_path / "test.csv", "image_path,angle\nimages/003/c.jpg,7\n")
    first, second = read_cars(tmp_path)
    assert (first.frames[0].photo, first.frames[0].box, second.frames[0].box) == (photo, (1, 2, 30, 20), None)
    assert photos_by_car(test) == {"003": ["c.jpg"]}
    with pytest.raises(InputError, match=r"test\.csv, line 2"):
        read_cars(write(test, "image_path,angle\nimages/003/c.jpg,7,5\n"))


def test_cfv_reads_as_hugging_face_packs_it(tmp_path):
    for split, identity in (("train", 3), ("test", 14)):
        row = {"file_name": "a.jpg", "identity": identity, "angle": 12.5, "x1": 1, "y1": 2, "x2": 30, "y2": 20}
        table = write(tmp_path / split / "metadata.jsonl", row)
        photo = save(table.with_name("a.jpg"))
    assert photos_by_car(tmp_path) == {"3": ["a.jpg"]}
    assert photos_by_car(table) == photos_by_car(table.parent) == {"14": ["a.jpg"]}
    assert list(cfv.read_rows(table)) == [cfv.Row("14", Observation(photo, (1, 2, 30, 20)), 12.5)]


@pytest.mark.parametrize(
    ("name", "text", "layout"),
    [
        ("Train.CSV", "IMAGE_PATH;Angle;Identity\n7/2.jpg;9,5;7,0", "cfv"),
        ("CARS.CSV", "car_id,view_id\n7,2", "mad-cars"),
    ],
)
def test_a_table_is_found_whatever_the_case_of_its_name(tmp_path, name, text, layout):
    write(tmp_path / name, text)
    save(tmp_path / "7/2.jpg")
    assert (recognise_layout(tmp_path), photos_by_car(tmp_path)) == (layout, {"7": ["2.jpg"]})


@pytest.mark.parametrize("separator", ",;\t")
def test_a_table_may_name_its_separator_and_hold_ids_as_floats(tmp_path, separator):
    table = write(tmp_path / "some.csv", "sep=,\ncar_id,view_id\n7.0,2.0\n".replace(",", separator))
    assert photos_by_car(table) == {"7": ["2.jpg"]}


@pytest.mark.parametrize(
    ("text", "encoding", "cause"),
    [
        ("image_path;angle;x1;y1;x2;y2\n1/a.jpg;7;1;2;1.300;900", "utf-8", "line 2.*x2 is 1.300.*thousands"),
        ("image_path,angle\n1/a.jpg,7\nTotal,7", "utf-8", "line 3.*Total"),
        ("image_path,angle,angle\n1/a.jpg,7,9", "utf-8", "2 columns called angle"),
        ("My cars\nimage_path,angle\n1/a.jpg,7", "utf-8", "must start with the columns.*my cars"),
        ("image_path,angle\n1/é.jpg,7", "cp1252", "save it as UTF-8"),
    ],
)
def test_a_spreadsheet_that_would_be_misread_is_refused_with_the_cause(tmp_path, text, encoding, cause):
    (tmp_path / "cars.csv").write_text(text, encoding)
    with pytest.raises(InputError, match=cause):
        read_cars(tmp_path / "cars.csv")


def test_nuscenes_gives_each_car_that_a_camera_sees(tmp_path):
    write_nuscenes(tmp_path)
    (car,) = read_cars(tmp_path)
    (frame,) = car.frames
    assert (car.name, frame.photo, frame.visible) == ("crossing", tmp_path / "a.jpg", 0.7)
    assert car.size.tolist() == pytest.approx([4, 2, 1.6])
    assert frame.pose.inverse()[:3, 3].tolist() == pytest.approx([0, -10.1, 1.5], abs=1e-4)  # on its right
    assert frame.box == pytest.approx((800 - 2000 / 9.1, 450 - 100 / 9.1, 800 + 2000 / 9.1, 450 + 1500 / 9.1))
    (tmp_path / "v1.0-mini/ego_pose.json").unlink()
    with pytest.raises(InputError, match=r"ego_pose\.json"):
        read_cars(tmp_path)


def test_nuscenes_gives_what_stands_in_front_of_a_car_whatever_its_class(tmp_path):
    write_nuscenes(tmp_path)
    assert next(read_cars(tmp_path)).frames[0].obstacles == ()  # the pedestrian is behind it
    car, *others, person = json.loads((table := tmp_path / "v1.0-mini/sample_annotation.json").read_text())
    write(table, [person | {"translation": [500_000, 4_000_005.5, 0.9], "size": [1, 1, 1.8]}, *others, car])
    assert next(read_cars(tmp_path)).frames[0].obstacles == (pytest.approx((700, 390, 900, 750)),)


def test_nuscenes_leaves_out_the_photos_that_were_not_fetched(tmp_path):
    write_nuscenes(tmp_path)
    table = tmp_path / "v1.0-mini/sample_data.json"
    write(table, [record | {"is_key_frame": True} for record in json.loads(table.read_text())])
    save(tmp_path / "b.jpg")
    assert photos_by_car(tmp_path) == {"crossing": ["b.jpg"]}


def test_nurec_skips_pedestrians_and_keeps_reserved_views_apart(tmp_path):
    def cameras(direction):
        views = zip(nurec.VIEW_KEYS, ("f.jpeg", "m.png", direction, 10, 90), strict=True)
        return {"object_lwh": [4, 2, 1.5], **{key: [value] for key, value in views}}

    for kind in ("consumer_vehicles", "VRU_pedestrians"):
        write(tmp_path / kind / "ab/input_views/camera.json", cameras([1, 0, 0]))
        write(tmp_path / kind / "ab/reserved_views/camera.json", cameras([0, -1, 0]))
    (car,) = read_cars(tmp_path)
    (behind,), (left,) = car.frames, nurec.reserved_frames(car)
    assert behind.intrinsics[0].tolist() == pytest.approx([256, 0, 256])
    places = Cameras(torch.stack([behind.pose, left.pose]), behind.intrinsics, 512, 512).position
    assert torch.allclose(places, torch.tensor([[-10, 0, 0.75], [0, 10, 0.75]]), atol=1e-5)


@pytest.mark.parametrize(
    ("folder", "layout", "cars", "frames"),
    [
        ("unposed/studio", "folders", 99, 1584),
        ("unposed/listings", "folders", 71, 332),
        ("turntable/val", "nerfstudio", 30, 480),
        ("kitti", "kitti", 44, 276),
        ("nurec", "nurec", 1, 2),
        ("formats/colmap", "colmap", 2, 7),
        ("formats/nuscenes_schema", "nuscenes", 4, 6),
    ],
)
def test_real_files_are_recognised_and_read(shared_data, folder, layout, cars, frames):
    found = list(read_cars(shared_data / folder))
    assert recognise_layout(shared_data / folder) == layout
    assert (len({car.name for car in found}), sum(len(car.frames) for car in found)) == (cars, frames)
