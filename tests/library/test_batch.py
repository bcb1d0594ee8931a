"""The bookkeeping of a batch, with a stand-in for reconstruction."""

import gc
import json
import os
import shutil
import socket
import threading
import unicodedata
import weakref
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.toys import toy_vehicle
from unposed3d import InputError, ModelError, Vehicle
from unposed3d.asset.collection import INDEX_FILE, Status, asset_folders, read_entry, read_index
from unposed3d.cli import main
from unposed3d.exporters.naming import file_stem
from unposed3d.library import Library, batch, build_library, building, workers
from unposed3d.library.naming import assign_folders, plain_name
from unposed3d.reconstruction import Reconstruction

FAULTS = {b"bad": InputError("no good"), b"bug": ZeroDivisionError("oops"), b"offline": ModelError("no model")}
FAULTS[b"huge"] = RuntimeError("MPS backend out of memory")


@pytest.fixture(scope="module")
def small_vehicle():
    vehicle = toy_vehicle()
    return replace(vehicle, splats=vehicle.splats[::500], body=None, confidence=0.5)


@pytest.fixture(autouse=True)
def calls(small_vehicle, monkeypatch, tmp_path):
    def reconstruct(observations, **options):
        if fault := FAULTS.get(observations[0].photo.read_bytes()):
            raise fault
        vehicle = replace(small_vehicle)
        made.append({"photos": observations, "vehicle": weakref.ref(vehicle), **options})
        return Reconstruction(vehicle, ())

    made = []
    monkeypatch.setattr(building, "reconstruct_observations", reconstruct)
    monkeypatch.setattr(building, "_load_models", lambda settings: None)
    monkeypatch.chdir(tmp_path)
    return made


@pytest.fixture
def two_cores():
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(threads)


def write_source(**photos):
    Path("source").mkdir(exist_ok=True)
    for name, content in photos.items():
        Path("source", f"{name}.jpg").write_bytes(content)


def statuses():
    return {folder: entry.status for folder, entry in read_index("cars").items()}


def test_a_bad_photo_fails_its_car_alone_and_is_listed(capsys):
    write_source(a=b"bad", b=b"fine", c=b"bug")
    with pytest.raises(SystemExit, match="2 of 3 cars failed"):
        main(["batch", "source", "--out", "cars"])
    printed = capsys.readouterr()
    assert "1 built, 0 already there, 2 failed" in printed.out
    assert "2/3: " in printed.err
    assert printed.err.endswith("failed: a: no good\nfailed: c: ZeroDivisionError: oops\n")
    assert statuses() == {"a": Status.FAILED, "b": Status.UNREVIEWED, "c": Status.FAILED}

    write_source(a=b"mended")
    Path("source/c.jpg").unlink()
    main(["batch", "source", "--out", "cars"])
    assert "1 built, 1 already there, 0 failed" in capsys.readouterr().out
    assert statuses() == {"a": Status.UNREVIEWED, "b": Status.UNREVIEWED}


@pytest.mark.parametrize(("fault", "cause"), [(b"offline", "no model"), (b"huge", "ran out of memory")])
def test_a_model_that_cannot_load_stops_the_batch(fault, cause):
    write_source(a=b"fine", b=fault)
    with pytest.raises(ModelError, match=cause):
        build_library("source", "cars")
    assert Status.FAILED not in statuses().values()


def test_decisions_outlast_reruns_and_a_moved_source(calls):
    write_source(a=b"1", b=b"2")
    build_library("source", "cars")
    Library("cars").set_status("a", Status.REJECTED)
    Library("cars").flip("b")
    shutil.move("source", "moved")
    assert build_library("moved", "cars", overwrite=True).kept == ["a", "b"]
    assert len(calls) == 2
    assert asset_folders("cars") == [Path("cars/b")]
    assert read_index("cars")["b"].flipped


def test_decisions_made_during_a_batch_are_kept():
    write_source(a=b"1", b=b"2", c=b"3")

    def review(report):
        for name in report.built[-1:]:
            Library("cars").set_status(name, Status.ACCEPTED)

    build_library("source", "cars", on_progress=review)
    assert statuses() == dict.fromkeys("abc", Status.ACCEPTED)


def test_a_car_with_new_photos_is_replaced_only_on_request_and_on_success():
    write_source(a=b"1", b=b"2")
    build_library("source", "cars")
    for name in "ab":
        Library("cars").set_status(name, Status.ACCEPTED)
    assert len(build_library("source", "cars", refine=False).failed) == 2
    write_source(a=b"3", b=b"bad")
    assert "--overwrite" in build_library("source", "cars").failed["a"]
    assert statuses() == {"a": Status.ACCEPTED, "b": Status.ACCEPTED}

    report = build_library("source", "cars", overwrite=True)
    assert (report.built, report.failed) == (["a"], {"b": "no good"})
    assert statuses() == {"a": Status.UNREVIEWED, "b": Status.ACCEPTED}
    assert len(asset_folders("cars")) == 2


def test_what_a_kill_leaves_is_recovered_without_rebuilding(calls):
    write_source(a=b"1", b=b"2")
    build_library("source", "cars")
    whole = Path("cars", INDEX_FILE).read_text()
    Path("cars", INDEX_FILE).write_text('{"format_version": 1, "cars": []}')  # not yet listed
    Path("cars/b").rename("cars/.unposed3d-x.previous")  # about to be replaced
    Path("cars/.unposed3d-y.partial/draft").mkdir(parents=True)  # half written
    assert build_library("source", "cars").kept == ["a", "b"]
    assert Path("cars", INDEX_FILE).read_text() == whole
    assert not list(Path("cars").glob(".unposed3d-*"))


def test_two_cars_are_built_at_once_on_a_core_each_even_when_one_is_left(monkeypatch, small_vehicle, two_cores):
    together, threads = threading.Barrier(2, timeout=60), []

    def reconstruct(photos, **options):
        threads.append(torch.get_num_threads())
        if len(threads) <= 4:
            together.wait()
        return Reconstruction(small_vehicle, ())

    monkeypatch.setattr(building, "reconstruct_observations", reconstruct)
    write_source(**dict.fromkeys("abcd", b"1"))
    assert build_library("source", "cars").built == list("abcd")
    shutil.rmtree("cars/c")
    assert build_library("source", "cars").built == ["c"]
    assert threads == [1] * 5
    assert torch.get_num_threads() == 2


def test_a_folder_without_photos_is_not_passed_over_in_silence(capsys):
    write_source(a=b"1")
    Path("source/nested/outside").mkdir(parents=True)
    Path("source/nested/outside/1.jpg").write_bytes(b"2")
    main(["batch", "source", "--out", "source/cars"])
    skipped = [line for line in capsys.readouterr().err.splitlines() if line.startswith("skipped")]
    assert skipped == ["skipped: nested: there is no photo or video directly in this folder"]


def test_only_a_few_cars_are_in_memory_at_once(calls, two_cores):
    write_source(**{f"car{number}": b"1" for number in range(12)})
    alive = []
    gc.disable()  # they must go at once, not at some later collection
    try:
        build_library("source", "cars", on_progress=lambda _: alive.append(sum(bool(c["vehicle"]()) for c in calls)))
    finally:
        gc.enable()
    assert len(calls) == 12
    assert max(alive) <= workers.CARS_AT_ONCE + 2  # one waiting, and one that its thread is letting go


def test_a_tracked_car_is_built_from_its_best_views_at_its_labelled_size(calls, shared_data):
    report = build_library(shared_data / "kitti" / "tracking", "cars", views=2)
    assert len(report.built) == report.total > 5
    assert all(folder.name.startswith("tracking-0001-") for folder in asset_folders("cars"))
    assert max(len(call["photos"]) for call in calls) == 2
    for call in calls:
        assert all(seen.box and seen.intrinsics is not None and seen.pose is not None for seen in call["photos"])
        assert 2.5 < call["size"][0] < 6
    assert {call["category"] for call in calls} <= {"car", "van"}
    assert any(seen.obstacles for call in calls for seen in call["photos"])


def test_names_stay_text_and_other_folders_stay_untouched(small_vehicle):
    write_source(a=b"1")
    build_library("source", "cars")
    small_vehicle.save("cars/mine")
    write_source(**{"mine": b"2", '<b>"x"\n': b"3"})
    assert len(build_library("source", "cars", overwrite=True).built) == 2
    assert sorted(entry.name for entry in read_index("cars").values()) == ['<b>"x"\n', "a", "mine", "mine"]
    assert not Path("cars/mine/entry.json").exists()


@given(st.lists(st.text() | st.sampled_from(["a", "A", "a/", "..", "CON", "a" * 300]), unique=True), st.data())
def test_any_names_get_safe_distinct_folders_however_a_run_is_broken(names, data):
    folders = assign_folders(names, {}, [])
    assert len({folder.casefold() for folder in folders.values()} - {"con"}) == len(names)
    assert all(c in "-_" or unicodedata.category(c)[0] in "LMN" for folder in folders.values() for c in folder)
    assert all(len(folder.encode()) < 255 for folder in folders.values())
    finished = {name: folder for name, folder in folders.items() if data.draw(st.booleans())}
    assert assign_folders(names, finished, finished.values()) == folders


def test_bad_arguments_write_nothing():
    write_source(a=b"1")
    with pytest.raises(InputError, match="is not empty"):
        build_library("source", "source")
    with pytest.raises(InputError, match="doesn't exist"):
        build_library("nowhere", "cars")
    with pytest.raises(InputError, match="1 to 64 views"):
        build_library("source", "cars", views=0)
    assert sorted(path.name for path in Path().rglob("*")) == ["a.jpg", "source"]


def test_a_library_is_never_rebuilt_from_its_own_previews():
    write_source(a=b"1")
    build_library("source", "cars")
    Path("cars/a/preview.png").write_bytes(b"2")
    with pytest.raises(InputError, match="cars is a library"):
        build_library("cars", "cars", overwrite=True)


def test_two_batches_never_share_a_library():
    write_source(a=b"1")
    with Library("cars").filling(), pytest.raises(InputError, match="another batch"):
        build_library("source", "cars")


def test_a_scheduler_that_does_not_answer_is_named():
    config = pytest.importorskip("distributed").dask.config
    write_source(a=b"1")
    with socket.socket() as reserved, config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(InputError, match=f"can't reach a Dask scheduler at {address}"):
            build_library("source", "cars", scheduler=address)
    assert not Path("cars").exists()


def test_a_scheduler_that_is_lost_ends_the_batch_with_its_cars_kept():
    distributed = pytest.importorskip("distributed")
    write_source(**dict.fromkeys("abcdef", b"1"))
    options = {"n_workers": 1, "processes": False, "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.dask.config.set({"distributed.comm.timeouts.connect": "2s"}),
        distributed.LocalCluster(host="127.0.0.1", **options) as cluster,
        pytest.raises(InputError, match="lost the Dask scheduler"),
    ):
        build_library(
            "source", "cars", scheduler=cluster.scheduler_address, on_progress=lambda now: now.built and cluster.close()
        )
    assert 1 <= len(build_library("source", "cars").kept) < 6


def edit_index(folder, **keys):
    record = json.loads(Path("cars", INDEX_FILE).read_bytes())
    next(row for row in record["cars"] if row["folder"] == folder).update(keys)
    Path("cars", INDEX_FILE).write_text(json.dumps(record, indent=2), encoding="utf-8-sig", newline="\r\n")


def test_the_index_may_be_edited_by_hand():
    write_source(a=b"1", b=b"2")
    build_library("source", "cars")
    edit_index("a", status="rejected")
    build_library("source", "cars")
    assert asset_folders("cars") == [Path("cars/b")]


def test_keys_that_users_add_outlast_reruns_reviews_and_rebuilds():
    write_source(a=b"1", b=b"bad")
    build_library("source", "cars")
    index = Path("cars", INDEX_FILE)
    index.write_text(json.dumps({"owner": "me", **json.loads(index.read_text())}))
    for folder in "ab":
        edit_index(folder, tags=[folder])
    build_library("source", "cars")
    Library("cars").flip("a")
    Library("cars").set_status("a", Status.ACCEPTED)
    write_source(a=b"3", b=b"mended")
    assert build_library("source", "cars", overwrite=True).built == ["a", "b"]
    record = json.loads(index.read_text())
    assert (record["owner"], [row["tags"] for row in record["cars"]]) == ("me", [["a"], ["b"]])


def swap(one, other):
    for old, new in ((one, "aside"), (other, one), ("aside", other)):
        Path(old).rename(new)


CHANGES = {
    "photo renamed": lambda: Path("source/a.jpg").rename("source/taxi.jpeg"),
    "photo put in a folder": lambda: os.renames("source/a.jpg", "source/taxi/1.jpg"),
    "photo copied": lambda: shutil.copy("source/a.jpg", "source/a copy.jpg"),
    "photos swapped": lambda: swap("source/a.jpg", "source/b.jpg"),
    "another of its stem": lambda: Path("source/a.png").write_bytes(b"bad"),
    "mask added": lambda: Path("source/a.mask.png").write_bytes(b"mask"),
    "folder renamed": lambda: Path("source/c").rename("source/van"),
    "renamed and added to": lambda: (
        Path("source/c/3.jpg").write_bytes(b"5"),
        os.rename("source/c", "source/d"),
    ),
    "photos reordered": lambda: Path("source/c/1.jpg").rename("source/c/9.jpg"),
    "asset renamed": lambda: Path("cars/a").rename("cars/taxi"),
    "assets swapped": lambda: swap("cars/a", "cars/b"),
}


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("change", CHANGES)
def test_a_rejected_car_never_comes_back(change, overwrite):
    write_source(a=b"1", b=b"2")
    Path("source/c").mkdir()
    write_source(**{"c/1": b"3", "c/2": b"4"})
    build_library("source", "cars")
    good = read_index("cars")["b"].inputs
    for folder in "ac":
        edit_index(folder, status="rejected")
    CHANGES[change]()
    assert [read_entry(folder).inputs for folder in asset_folders("cars")] == [good]
    report = build_library("source", "cars", overwrite=overwrite)
    assert [read_entry(folder).inputs for folder in asset_folders("cars")] == [good]
    is_rebuilt = overwrite and "added" in change
    assert len(report.built) == (is_rebuilt or change == "photo copied")
    assert {*report.kept, *report.built} <= {entry.name for entry in read_index("cars").values()}


def test_a_car_takes_its_status_to_another_library():
    write_source(a=b"1", b=b"2")
    build_library("source", "cars")
    Library("cars").set_status("a", Status.REJECTED)
    for name in "ab":
        shutil.copytree(f"cars/{name}", f"merged/old-{name}")
    assert asset_folders("merged") == [Path("merged/old-b")]


def test_a_shared_banner_does_not_make_two_cars_one():
    for name, own in (("a", b"1"), ("b", b"2")):
        shutil.rmtree("source", ignore_errors=True)
        Path("source", name).mkdir(parents=True)
        write_source(**{f"{name}/1": own, f"{name}/2": b"banner"})
        assert build_library("source", "cars", overwrite=True).built == [name]
    assert list(statuses()) == ["a", "b"]


def test_a_change_deep_in_a_file_counts():
    write_source(a=bytes(100_000) + b"1")
    build_library("source", "cars")
    write_source(a=bytes(100_000) + b"2")
    assert list(build_library("source", "cars").failed) == ["a"]


def test_another_version_rebuilds_on_request_and_keeps_every_decision(monkeypatch, capsys):
    write_source(a=b"1", b=b"2")
    build_library("source", "cars")
    Library("cars").set_status("a", Status.REJECTED)
    Library("cars").set_status("b", Status.ACCEPTED)
    Library("cars").flip("b")
    facing = Vehicle.load("cars/b").cameras[0].world_to_camera
    monkeypatch.setattr(batch, "product_digest", lambda: "mended")
    main(["batch", "source", "--out", "cars"])
    assert "another version of unposed3d built 2 of these cars" in capsys.readouterr().err
    assert build_library("source", "cars", overwrite=True).built == ["a", "b"]
    assert statuses() == {"a": Status.REJECTED, "b": Status.ACCEPTED}
    assert [entry.flipped for entry in read_index("cars").values()] == [False, True]
    assert Vehicle.load("cars/b").cameras[0].world_to_camera == pytest.approx(facing)
    report = build_library("source", "cars", overwrite=True)
    assert (report.kept, report.outdated) == (["a", "b"], [])


def test_a_library_of_version_0_2_keeps_its_decisions_and_fails_only_what_changed(small_vehicle):
    # What that version made of the files b"1", b"2" and b"3", with the toy's weights.
    digests = {"a": "17993469ba081a58", "b": "a4c6eb06608a8025", "c": "d66b4af4a9ab54c0"}
    rows = [{"folder": name, "name": name, "inputs": inputs} for name, inputs in digests.items()]
    for row, status in zip(rows, ("rejected", "accepted", "accepted"), strict=True):
        small_vehicle.save(Path("cars", row["folder"]))
        Path("cars", row["folder"], "entry.json").write_text(json.dumps({"format_version": 1, **row}))
        row["status"] = status
    Path("cars", INDEX_FILE).write_text(json.dumps({"format_version": 1, "cars": rows}))
    write_source(renamed=b"1", b=b"2", c=b"changed")
    for _ in range(2):
        report = build_library("source", "cars")
        assert (report.built, report.outdated, list(report.failed)) == ([], ["b", "renamed"], ["c"])
    assert len(build_library("source", "cars", overwrite=True).built) == 3
    assert statuses() == {"a": Status.REJECTED, "b": Status.ACCEPTED, "c": Status.UNREVIEWED}


def test_rebuilding_spares_a_users_file_and_a_damaged_entry_is_mended():
    write_source(a=b"1", b=b"2")
    build_library("source", "cars")
    Library("cars").set_status("b", Status.REJECTED)
    Path("cars/a/notes.txt").write_text("mine")
    Path("cars/b/entry.json").write_text("{")
    write_source(a=b"3")
    report = build_library("source", "cars", overwrite=True)
    assert "notes.txt" in report.failed["a"]
    assert Path("cars/a/notes.txt").exists()
    assert (report.kept, read_entry(Path("cars/b")).status) == (["b"], Status.REJECTED)


@pytest.mark.parametrize("name", ["गाड़ी", "รถยนต์สีน้ำเงิน", "e\u0301te\u0301"])
def test_names_keep_their_marks(name):
    assert plain_name(name) == file_stem(name) == name


def test_names_that_macos_takes_for_one_get_two_folders():
    assert assign_folders(["\u00e9", "E\u0301"], {}, [])["E\u0301"].startswith("E\u0301-")
