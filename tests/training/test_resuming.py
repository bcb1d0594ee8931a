"""Training and `prepare` go by their inputs' content."""

import json
import os
from dataclasses import replace

import pytest
import torch
from safetensors.torch import save_file

from unposed3d import InputError
from unposed3d.datasets import Car, Observation
from unposed3d.datasets import prepare as preparing
from unposed3d.datasets.prepared import MaskedPhoto, shard_path
from unposed3d.geometry.cameras import guessed_camera
from unposed3d.geometry.views import View
from unposed3d.training.cache import CarCache
from unposed3d.training.config import TrainConfig
from unposed3d.training.record import claim_run


def car_in(folder, name, content):
    folder.mkdir(exist_ok=True)
    (folder / "a.jpg").write_bytes(content)
    return Car(name, (Observation(folder / "a.jpg"),))


@pytest.mark.parametrize("name", ["a", "caf\udce9", "गाड़ी" * 9])
def test_a_cached_record_is_made_again_when_its_car_changes(tmp_path, name):
    made = []

    def compute(car):
        made.append(car)
        return {"count": torch.tensor(len(made))}

    def count(car):
        return int(CarCache(tmp_path / "cache", compute, 0)[car]["count"])

    assert count(car_in(tmp_path / "here", name, b"1")) == count(car_in(tmp_path / "moved", name, b"1")) == 1
    assert count(changed := car_in(tmp_path / "here", name, b"2")) == 2
    assert count(replace(changed, size=torch.ones(3))) == 3
    (stored,) = (tmp_path / "cache").iterdir()
    save_file({"count": torch.tensor(9)}, stored)  # as version 0.2 left it
    assert count(changed) == 9
    assert count(car_in(tmp_path / "here", name, b"3")) == 4


def test_an_older_run_resumes_and_is_tied_to_its_contents_from_then_on(tmp_path):
    claim_run(tmp_path, TrainConfig(), {"cars": ["a"]})
    claim_run(tmp_path, TrainConfig(), {"cars": ["a"], "contents": "1"})
    with pytest.raises(InputError, match=r"other data or settings \(contents\)"):
        claim_run(tmp_path, TrainConfig(), {"cars": ["a"], "contents": "2"})


def test_prepare_goes_by_content_and_stores_no_path(tmp_path, monkeypatch):
    masked = []

    def mask(frame, finder):
        masked.append(frame.photo.read_bytes())
        if masked[-1] == b"x":
            raise InputError(f"can't read {frame.photo} in {frame.photo.parent}")
        yield MaskedPhoto(View(torch.zeros(3, 8, 8), torch.ones(8, 8), guessed_camera(8, 8, None)), False, False)

    monkeypatch.setattr(preparing, "_masked", mask)
    monkeypatch.setattr(preparing, "SHARD_PHOTOS", 1)
    cars, out = [car_in(tmp_path / name, name, name.encode()) for name in "axb"], tmp_path / "out"
    preparing.prepare(cars, out)
    assert (out / "skipped.tsv").read_text().splitlines()[1] == "x\ta.jpg\tcan't read a.jpg in x"
    assert not any(tmp_path.name.encode() in path.read_bytes() for path in out.iterdir())

    times = cars[0].frames[0].photo.stat()
    car_in(tmp_path / "a", "a", b"c")  # of the same size and, next, the same time
    os.utime(cars[0].frames[0].photo, ns=(times.st_atime_ns, times.st_mtime_ns))
    os.utime(cars[1].frames[0].photo, (0, 0))
    preparing.prepare(cars[:2], out)
    assert masked == [b"a", b"x", b"b", b"c"]
    assert len(json.loads((out / "prepared.json").read_text())["shards"]) == 2
    assert not shard_path(out, 2).exists()
