"""`--overwrite` means the same in every command."""

import inspect
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

from tests.datasets.writers import write_kitti_calibration
from tests.specimens import needles, red_car
from tests.toys import camera_at
from unposed3d import InputError
from unposed3d.asset import PhotoCamera
from unposed3d.cli import main
from unposed3d.cli.main import COMMANDS
from unposed3d.evaluation.results import REPORT, Results, Sheet
from unposed3d.runtime.outputs import LIST_FILE
from unposed3d.scene.saving import INSERTION

CAR = replace(needles(20, 0), cameras=(PhotoCamera.of("a.png", camera_at(40, width=32, height=18)),))
LINES = {
    "demo": "",
    "reconstruct": "photos",
    "render": "car",
    "export": "car --to hugsim",
    "edit": "car --length 4",
    "insert": "photos/a.png --intrinsics 60 60 32 18 --camera-height 1.6 --car car 9 0 0",
    "augment": "kitti --library car",
    "batch": "photos",
    "evaluate": "photos",
}


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    CAR.save("car")
    Path("photos").mkdir()
    Image.new("RGB", (64, 36)).save("photos/a.png")


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def write(folder, *names, text="mine"):
    for name in names:
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)


@pytest.mark.parametrize(
    "command", [each.__name__ for each in COMMANDS if "overwrite" in inspect.signature(each).parameters]
)
def test_no_command_deletes_a_folder_of_documents(command):
    write("documents", "preview.png", "scores.json", "images/a.png", "0000.png")
    write("kitti", "image_2/000000.png", "label_2/000000.txt", "velodyne/000000.bin", text="")
    write_kitti_calibration(Path("kitti/calib/000000.txt"))
    before = contents("documents")
    with pytest.raises(SystemExit, match="documents is not empty") as refusal:
        main([command, *LINES[command].split(), "--out", "documents", "--overwrite"])
    assert "--overwrite" not in refusal.value.code
    assert contents("documents") == before


def test_nor_does_python():
    with pytest.raises(InputError, match="photos is not empty"):
        CAR.save("photos", overwrite=True)


def test_a_photo_that_is_linked_to_is_an_input():
    shutil.copy("photos/a.png", "car/preview.png")
    Path("photos/b.png").symlink_to("../car/preview.png")
    with pytest.raises(SystemExit, match="would delete the input"):
        main(["reconstruct", "photos", "--out", "car", "--overwrite"])


def test_scores_are_not_written_into_the_data_that_they_are_of():
    with pytest.raises(SystemExit, match="one inside the other"):
        main(["evaluate", "photos", "--out", "photos/scores"])


def test_stills_without_a_list_are_replaced():
    main(["render", "car", "--out", "stills"])
    Path("stills", LIST_FILE).unlink()
    write("stills", "0001.png", "0001.depth.npy")
    main(["render", "car", "--out", "stills", "--overwrite"])
    assert {path.name for path in contents("stills")} == {"0000.png", "0000.depth.npy", LIST_FILE}


def test_reports_and_insertions_of_version_0_2_are_recognised_but_not_a_file_added_to_them():
    Path("report").mkdir()
    Results("", {}, {}, [], {"a": Sheet(rows=[Image.new("RGB", (2, 2))])}).write(Path("report"))
    write("frames", "labels/a.json", text='{"format_version": 1}')
    write("frames", "images/a.png", "masks/a.png", "depth/a.npy", "lidar/a.bin", "label_2/a.txt", "scene.ply")
    CAR.save("frames/assets/car-1")
    for kind, folder in ((REPORT, "report"), (INSERTION, "frames")):
        kind.check(folder, overwrite=True)
        write(folder, "images/b.png")
        with pytest.raises(InputError, match=r"holds images/b\.png"):
            kind.check(folder, overwrite=True)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
def test_a_latin_1_name_works_or_gets_one_line(capsys):
    name = "caf\udce9\x1b[2J"
    red_car().save(f"cars/{name}")
    main(["export", "cars", "--to", "spz", "--out", name])
    assert capsys.readouterr().out == "Wrote caf\\xe9\\x1b[2J\n"
    assert [path.suffix for path in Path(name).iterdir()] == [".spz"]
    pytest.importorskip("pxr")
    with pytest.raises(SystemExit, match="isn't UTF-8"):
        main(["export", "car", "--to", "usd", "--out", name])
