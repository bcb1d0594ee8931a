"""Batches with the real models, in processes that are really killed."""

import hashlib
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest
import torch

from unposed3d import Vehicle
from unposed3d.asset.collection import Status, asset_folders, read_index
from unposed3d.library import Library, build_library, workers

PATIENCE = 600  # seconds, only so that a fault can't hang the tests


def contents(folder):
    """Every file and folder, hidden ones included, but for the locks."""
    paths = (path for path in folder.rglob("*") if path.suffix != ".lock")
    return {path.relative_to(folder): path.is_file() and hashlib.sha256(path.read_bytes()).digest() for path in paths}


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def start(stack, *arguments):
    process = stack.enter_context(subprocess.Popen([sys.executable, "-m", *map(str, arguments)]))
    stack.callback(process.kill)
    return process


def test_a_library_holds_an_asset_and_a_row_for_each_car(unbroken):
    index = read_index(unbroken)
    assert [folder.name for folder in asset_folders(unbroken)] == ["a", "b", "c", "d"]
    assert index["broken"].status == Status.FAILED
    assert index["broken"].error.startswith("can't read broken.jpg")
    vehicle, entry = Vehicle.load(unbroken / "d"), index["d"]
    assert (entry.length, entry.width, entry.height) == (vehicle.length, vehicle.width, vehicle.height)
    assert (entry.confidence, entry.status) == (vehicle.confidence, Status.UNREVIEWED)
    assert len(vehicle.cameras) == len(Library(unbroken).open("d").photos) == 2
    (red, green, blue), swapped = (bytes.fromhex(index[name].color[1:]) for name in "ac")
    assert max(red, green, blue) - min(red, green, blue) > 50
    assert list(swapped) == pytest.approx([blue, green, red], abs=25)


def test_after_a_kill_a_rerun_gives_the_same_library(fleet, unbroken, tmp_path):
    with ExitStack() as stack:
        start(stack, "unposed3d", "batch", fleet, "--out", tmp_path, "--no-refine")
        wait_until(lambda: (tmp_path / "a").exists() and any(tmp_path.glob(".*.partial/draft")))
    finished = {folder.name: (folder / "vehicle.ply").stat().st_mtime_ns for folder in asset_folders(tmp_path)}
    assert 1 <= len(finished) < 4

    report = build_library(fleet, tmp_path, refine=False)
    assert report.kept == list(finished)
    assert all((tmp_path / name / "vehicle.ply").stat().st_mtime_ns == written for name, written in finished.items())
    assert contents(tmp_path) == contents(unbroken)


def test_a_cluster_that_loses_a_worker_gives_the_same_library(fleet, unbroken, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    with workers.this_process(cars=5):  # the last digits depend on how many threads a car gets
        for library in ("OMP", "MKL"):
            monkeypatch.setenv(f"{library}_NUM_THREADS", str(torch.get_num_threads()))
    with ExitStack() as stack:
        cluster = stack.enter_context(
            distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0")
        )
        client = stack.enter_context(distributed.Client(cluster))
        command = ("dask", "worker", cluster.scheduler_address, "--host", "127.0.0.1", "--no-dashboard", "--no-nanny")
        command += ("--dashboard-address", "127.0.0.1:0")
        processes = {name: start(stack, *command, "--nthreads", 1, "--name", name) for name in ("one", "two")}
        client.wait_for_workers(2, PATIENCE)
        killed = []

        def kill_a_busy_worker(report):
            if report.built and not killed:
                busy = max(cluster.scheduler.workers.values(), key=lambda worker: len(worker.processing))
                killed.append(len(busy.processing))
                processes[busy.name].kill()

        address = cluster.scheduler_address
        report = build_library(fleet, tmp_path, refine=False, scheduler=address, on_progress=kill_a_busy_worker)

        def times_loaded():
            from unposed3d.model import encoder, weights

            return weights._read.cache_info().misses, encoder._dinov2.cache_info().misses

        assert list(client.run(times_loaded).values()) == [(1, 1)]
    assert killed[0] > 0
    assert list(report.failed) == ["broken"]
    assert contents(tmp_path) == contents(unbroken)
