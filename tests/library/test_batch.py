"""The bookkeeping of a batch, with a stand-in for reconstruction."""

import gc
import json
import shutil
import socket
import threading
import weakref
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.toys import toy_vehicle
from unposed3d import InputError, ModelError
from unposed3d.asset.collection import INDEX_FILE, Status, asset_folders, read_index
from unposed3d.cli import main
from unposed3d.library import Library, build_library, building, workers
from unposed3d.library.naming import assign_folders
from unposed3d.reconstruction import Reconstruction

FAULTS = {b"bad": InputError("no good"), b"bug": ZeroDivisionError("oops"), b"offline": ModelError("no model")}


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
    monkeypatch.setattr(building, "_load_models", lambda car, settings: None)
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


def test_a_model_that_cannot_load_stops_the_batch():
    write_source(a=b"fine", b=b"offline")
    with pytest.raises(ModelError, match="no model"):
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
    assert all(folder.replace("-", "_").replace("_", "x").isalnum() for folder in folders.values())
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


def test_the_index_may_be_edited_by_hand():
    write_source(a=b"1", b=b"2")
    build_library("source", "cars")
    record = json.loads(Path("cars", INDEX_FILE).read_text())
    record["cars"][0]["status"] = "rejected"
    Path("cars", INDEX_FILE).write_text(json.dumps(record, indent=2), encoding="utf-8-sig", newline="\r\n")
    build_library("source", "cars")
    assert asset_folders("cars") == [Path("cars/b")]
