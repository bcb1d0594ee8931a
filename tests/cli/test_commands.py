import json
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from tests.specimens import red_car
from tests.toys import camera_at, toy_vehicle
from unposed3d import Vehicle
from unposed3d.asset import PhotoCamera
from unposed3d.cli import main
from unposed3d.cli.assets import DEMO_PICTURE


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def failure(*arguments):
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    assert isinstance(stop.value.code, str)  # Python prints it and exits with 1
    assert "\n" not in stop.value.code
    return stop.value.code


def test_help_loads_no_heavy_library():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "unposed3d", "--help"], capture_output=True, text=True
    )
    assert result.returncode == 0
    assert "reconstruct" in result.stdout
    assert "torch" not in result.stderr


def test_the_demo_writes_an_asset_and_never_replaces_one(tmp_path, capsys):
    main(["demo"])
    assert "rendered, not a photo" in capsys.readouterr().out
    main(["demo"])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["demo-car", "demo-car-2"]
    assert 3.5 < Vehicle.load("demo-car").length < 5.5
    assert Image.open("demo-car/preview.png").width > 1000


def test_options_reach_the_reconstruction():
    options = "--out car --length 4.2 --no-refine --boxes 100 100 1000 600 --intrinsics 2000 2000 550 340"
    main(["reconstruct", str(DEMO_PICTURE), *options.split()])
    vehicle = Vehicle.load("car")
    assert vehicle.length == 4.2
    assert vehicle.body.materials.transmission.any()
    np.testing.assert_allclose(vehicle.cameras[0].intrinsics[0], [2000, 0, 550], atol=0.1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.jpg"], "missing.jpg"),
        (["broken.jpg"], "broken.jpg"),
        (["wall.png"], "no vehicle"),
        ([DEMO_PICTURE, "--boxes", 1, 2, 3], "four numbers"),
        ([DEMO_PICTURE, "--model", "broken.jpg"], "weights"),
        ([DEMO_PICTURE, "--encoder", "."], "can't load the model"),
    ],
)
def test_bad_input_gets_one_line_and_no_output(tmp_path, arguments, cause):
    (tmp_path / "broken.jpg").write_bytes(DEMO_PICTURE.read_bytes()[:3000])
    Image.new("RGB", (400, 300), "tan").save("wall.png")
    assert cause in failure("reconstruct", *arguments, "--out", "car")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["broken.jpg", "wall.png"]


def test_overwriting_never_deletes_the_photos(tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos/a.jpg").write_bytes(DEMO_PICTURE.read_bytes())
    assert "would delete" in failure("reconstruct", "photos", "--out", "photos")
    assert "would delete" in failure("reconstruct", "photos/a.jpg", "--out", "photos", "--overwrite")
    assert (tmp_path / "photos/a.jpg").exists()


@pytest.mark.parametrize("name", ["turn.mp4", "turn.gif"])
def test_render_writes_a_turntable(name):
    toy_vehicle().save("car")
    main(["render", "car", "--out", name, "--frames", "4", "--size", "160", "100"])
    with av.open(name) as clip:
        frames = [frame.to_ndarray(format="gray") for frame in clip.decode(video=0)]
    assert [frame.shape for frame in frames] == [(100, 160)] * 4
    assert np.abs(frames[0].astype(int) - frames[1]).mean() > 5
    assert "exists" in failure("render", "car", "--out", name)


def test_render_takes_a_light_and_lamps():
    red_car().save("car")
    Path("cameras.json").write_text(json.dumps([asdict(PhotoCamera.of("", camera_at(10)))], default=np.ndarray.tolist))
    for out, lamps in (("off", []), ("on", ["--lamps", "head", "left"])):
        main(["render", "car", "--cameras", "cameras.json", "--out", out, "--light", "night", *lamps])
    off, on = (np.asarray(Image.open(f"{out}/0000.png")) for out in ("off", "on"))
    assert (off[..., 1][off[..., 3] > 250] > 240).sum() < 5 < 200 < (on[..., 1] > 240).sum()


@pytest.mark.parametrize(
    ("options", "reason"),
    [("--size 16384 16384", "too large"), ("--light dusk", "studio, day"), ("--lamps fog", "no lamp 'fog'")],
)
def test_render_names_a_bad_option(options, reason):
    toy_vehicle().save("car")
    assert reason in failure("render", "car", "--out", "turn.mp4", *options.split())
    assert not Path("turn.mp4").exists()


def test_render_writes_stills_with_alpha_and_depth(tmp_path):
    toy_vehicle().save("car")
    cameras = json.loads((tmp_path / "car/vehicle.json").read_text())["cameras"]
    (tmp_path / "cameras.json").write_text(json.dumps(cameras * 2), encoding="utf-16")
    main(["render", "car", "--cameras", "cameras.json", "--out", "stills"])
    alpha, depth = np.asarray(Image.open("stills/0001.png"))[..., 3], np.load("stills/0001.depth.npy")
    assert (alpha[0, 0], depth[0, 0]) == (0, 0)
    assert alpha[180, 320] > 240
    assert 4.5 < depth[180, 320] < 7

    (tmp_path / "cameras.json").write_text('[{"width": 5}]')
    assert "intrinsics" in failure("render", "car", "--cameras", "cameras.json", "--out", "other")
