from dataclasses import replace

import pytest
import torch
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tests.specimens import needles, red_car
from unposed3d import InputError, Vehicle
from unposed3d.asset.collection import Entry, Status, write_index
from unposed3d.cli import main
from unposed3d.cli.exports import export as export_command
from unposed3d.exporters import FORMATS, export
from unposed3d.exporters.naming import Listing, file_stem
from unposed3d.runtime.errors import IncompleteError, Unposed3dWarning
from unposed3d.runtime.outputs import LIST_FILE
from unposed3d.splatfiles import read_splats

CAR = needles(20, 0)


@pytest.fixture(autouse=True)
def library(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "abc":
        CAR.save(f"cars/{name}")
    write_index("cars", [Entry("a", "a"), Entry("b", "b", Status.REJECTED), Entry("c", "c")])


def files(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("[!.]*") if path.is_file())


@pytest.mark.parametrize(
    ("format", "expected"),
    [
        ("spz", ["a.spz", "c.spz"]),
        ("hugsim", [f"{car}/{file}" for car in "ac" for file in ("TERMS.txt", "gs.pth", "wlh.json")]),
        ("nurec", ["automobile/a/gaussians.ply", "automobile/c/gaussians.ply", "metadata.yaml"]),
    ],
)
def test_a_library_is_exported_without_its_rejected_cars(tmp_path, capsys, format, expected):
    main(["export", "cars", "--to", format, "--out", "out"])
    assert files(tmp_path / "out") == expected
    assert "2 cars" in capsys.readouterr().out


def test_assets_of_one_name_are_all_kept(tmp_path):
    CAR.save("more/A")
    main(["export", "cars/a", "more/A", "cars/a/", "--to", "nurec", "--out", "out"])
    assert set(yaml.safe_load((tmp_path / "out/metadata.yaml").read_text())["assets"]) == {"a", "A-2", "a-3"}


@given(st.lists(st.text(max_size=80) | st.sampled_from(["../a", "a b", "a_b", "$a", "a", ""]), min_size=1, unique=True))
def test_any_names_give_distinct_plain_files(names):
    stems = [file_stem(name).casefold() for name in Listing.of(dict.fromkeys(names, CAR)).cars]
    assert len(set(stems)) == len(names)
    assert all(stem and not set(stem) & set("./\\ $") for stem in stems)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("cars/a --to fbx --out car.glb", "choose from supersplat"),
        ("cars/a --to gltf --out car.gltf", r"as a \.glb file"),
        ("cars/a --to mesh --out car.stl", r"as a \.glb file"),
        ("cars/a --to nurec --out car.ply", "as a folder"),
        ("cars --to spz --out car.spz", "2 cars need a folder"),
        ("cars/a --to mesh --out car.glb", "exporting a as mesh needs the car's surface"),
        ("cars/a --to spz --out car.spz --steer 10", "turning the wheels needs"),
        ("cars/a absent --to spz --out out", "absent"),
        ("cars/a --to hugsim --out cars/c", "not empty"),
        ("cars/a --to hugsim --out cars --overwrite", "would delete the input"),
        ("cars/a --to hugsim --out cars/b --overwrite", "is not an export"),
        ("cars --to spz --out cars/b --overwrite", "is not an export"),
        ("cars/a --to supersplat --out cars/a/vehicle.ply --overwrite", "asset's own file"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(tmp_path, arguments, reason):
    before = files(tmp_path)
    with pytest.raises(SystemExit, match=reason):
        main(["export", *arguments.split()])
    assert files(tmp_path) == before


def test_a_failure_halfway_keeps_the_earlier_export(tmp_path):
    export("cars", "spz", "out")
    broken = replace(CAR, splats=replace(CAR.splats, means=CAR.splats.means * torch.nan))
    with pytest.raises(InputError, match=r"vehicle-2 .* not finite"):
        export([CAR, broken], "spz", "out", overwrite=True)
    assert files(tmp_path / "out") == ["a.spz", "c.spz"]


def test_a_file_is_replaced_only_on_request():
    export(CAR, "spz", "car.spz")
    with pytest.raises(InputError, match="exists"):
        export(needles(7), "spz", "car.spz")
    assert len(read_splats("car.spz")) == 20
    export(needles(7), "spz", "car.spz", overwrite=True)
    assert len(read_splats("car.spz")) == 7


def test_one_car_goes_into_a_folder_beside_what_it_holds(tmp_path):
    export("cars/c", "spz", "models")
    export("cars/a", "spz", "models")
    export("cars/a", "spz", "models", overwrite=True)
    assert files(tmp_path / "models") == ["a.spz", "c.spz"]
    export("cars/a", "spz", ".")
    assert len(read_splats("a.spz")) == 20


def test_a_named_folder_is_an_input_too():
    with pytest.raises(InputError, match="would delete the input"):
        export({"taxi": "cars/a"}, "nurec", "cars", overwrite=True)


def test_the_help_lists_every_format():
    assert all(name in export_command.__doc__ for name in FORMATS)


def test_edit_then_export_with_turned_wheels(tmp_path):
    red_car().save("red")
    main(["edit", "red", "--out", "blue", "--color", "navy", "--size", "4.2", "1.7", "1.6"])
    blue = Vehicle.load("blue")
    assert (blue.length, blue.width, blue.height) == (4.2, 1.7, 1.6)
    red, _, blueness = blue.preview.getpixel((250, 125))  # on the rear door
    assert blueness > 100 > red

    main(["export", "blue", "--to", "supersplat", "--out", "blue.ply", "--spin", "180"])
    members, heights = blue.wheel_splats[0], -read_splats("blue.ply").means[:, 1]
    torch.testing.assert_close(heights[members], 2 * blue.wheels[0].radius - blue.splats.means[members, 2])
    with pytest.raises(SystemExit, match="would delete the input"):
        main(["edit", "red", "--out", "red", "--color", "navy", "--overwrite"])


@pytest.mark.parametrize("is_listed", [True, False])  # version 0.2 kept no list
@pytest.mark.parametrize("format", ["spz", "nurec"])
def test_exporting_again_drops_a_rejected_car_and_no_file_of_the_users(tmp_path, format, is_listed):
    export("cars", format, "out")
    if not is_listed:
        (tmp_path / "out" / LIST_FILE).unlink()
    write_index("cars", [Entry(name, name, Status.REJECTED) for name in "bc"])
    (tmp_path / "out/tree.spz").write_text("mine")
    with pytest.raises(InputError, match=r"tree\.spz, which is no part"):
        export("cars", format, "out", overwrite=True)
    (tmp_path / "out/tree.spz").unlink()
    export("cars", format, "out", overwrite=True)
    assert files(tmp_path / "out") in (["a.spz"], ["automobile/a/gaussians.ply", "metadata.yaml"])


def test_doubtful_cars_are_left_out_and_counted_unless_accepted_or_named():
    for name, confidence in {"a": 0.39, "c": 0.1, "d": 0.4}.items():
        replace(CAR, confidence=confidence).save(f"cars/{name}", overwrite=True)
    write_index("cars", [Entry("c", "c", Status.ACCEPTED)])
    with pytest.warns(Unposed3dWarning, match="left out 1 of the 4 cars"):
        assert export("cars", "spz", "out") == ["b", "c", "d"]  # b's confidence is unknown
    assert export("cars", "spz", "all", min_confidence=0) == ["a", "b", "c", "d"]
    assert export("cars/a", "spz", "one") == ["a"]


@pytest.mark.parametrize("damaged", ["vehicle.ply", "vehicle.json"])
def test_a_damaged_asset_fails_alone_by_name(tmp_path, capsys, damaged):
    (tmp_path / "cars/a" / damaged).write_text("{")
    with pytest.raises(SystemExit, match="without 1 of its 2 cars"):
        main(["export", "cars", "--to", "nurec", "--out", "out"])
    assert capsys.readouterr().err.startswith("failed: a: ")
    assert list(yaml.safe_load((tmp_path / "out/metadata.yaml").read_text())["assets"]) == ["c"]
    (tmp_path / "cars/c" / damaged).write_text("{")
    with pytest.raises(InputError, match="c can't be exported") as failure:
        export("cars", "nurec", "out", overwrite=True)
    assert not isinstance(failure.value, IncompleteError)
    assert "automobile/c/gaussians.ply" in files(tmp_path / "out")
