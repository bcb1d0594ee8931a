import os
from dataclasses import make_dataclass

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from unposed3d.runtime import digests
from unposed3d.runtime.digests import digest


def test_a_file_is_its_content_to_the_last_byte(tmp_path, monkeypatch):
    mask = np.zeros((400, 400), bool)
    np.save(tmp_path / "a.npy", mask)
    np.save(tmp_path / "copy.npy", mask)
    mask[-1, -1] = True
    np.save(tmp_path / "b.npy", mask)
    a, copy, b, missing = (tmp_path / f"{name}.npy" for name in ("a", "copy", "b", "missing"))
    assert digest(a) == digest(copy)
    assert len({digest(a), digest(b), digest(missing), digest(str(a))}) == 4

    monkeypatch.setattr(digests, "SETTLED", -1)  # so that hashes are remembered
    before, times = digest(a), a.stat()
    os.utime(b, ns=(times.st_atime_ns, times.st_mtime_ns))
    b.replace(a)
    assert digest(a) != before


def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert digest(tmp_path / "pipe") == digest(tmp_path / "missing")


@given(st.lists(st.floats(-1e3, 1e3, width=32), min_size=1), st.data())
def test_the_least_change_of_any_number_shows(numbers, data):
    tensor, place = torch.tensor(numbers), data.draw(st.integers(0, len(numbers) - 1))
    nudged = tensor.clone()
    nudged[place] = tensor[place].nextafter(torch.tensor(2e3))
    assert digest(tensor) == digest(tensor.numpy()) != digest(nudged)
    assert digest(tensor) != digest(tensor[None])


def test_a_record_may_be_renamed_and_gain_an_optional_field():
    old, new = make_dataclass("Old", ["a"]), make_dataclass("New", ["a", ("b", object, None)])
    assert digest(old(1)) == digest(new(1)) != digest(new(1, torch.zeros(2)))


def test_stored_digests_stay_valid(tmp_path):
    (tmp_path / "a").write_bytes(b"photo")
    assert digest(tmp_path / "a", {"b": torch.eye(2), "a": ("caf\udce9", 1.5, None)}) == "b803a31b3a2c51d6"
