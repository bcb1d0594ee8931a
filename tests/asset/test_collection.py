import json

import pytest

from unposed3d import InputError
from unposed3d.asset.collection import INDEX_FILE, Entry, Status, asset_folders, read_index, write_index


@pytest.fixture
def assets(tmp_path):
    for name in ("a", "b", "c", ".half-written"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "vehicle.json").touch()
    (tmp_path / "notes").mkdir()
    return tmp_path


def test_a_path_is_one_asset_or_a_folder_of_them(assets):
    assert asset_folders(assets / "b") == [assets / "b"]
    assert asset_folders(assets) == [assets / name for name in "abc"]
    with pytest.raises(InputError, match="holds none"):
        asset_folders(assets / "notes")
    with pytest.raises(InputError, match="can't read assets"):
        asset_folders(assets / "missing")


def test_a_library_leaves_out_rejected_and_failed_cars(assets):
    entries = [Entry("a", "a", Status.REJECTED), Entry("b", '"ü"\n', length=4.5), Entry("d", "d", Status.FAILED)]
    write_index(assets, entries)
    assert list(read_index(assets).values()) == entries
    assert asset_folders(assets) == [assets / "b", assets / "c"]
    write_index(assets, [Entry(name, name, Status.REJECTED) for name in "abc"])
    with pytest.raises(InputError, match="rejected"):
        asset_folders(assets)


@pytest.mark.parametrize(
    ("version", "row", "cause"),
    [
        (2, {}, "newer unposed3d"),
        (1, {"folder": "a", "name": "a", "status": "rejcted"}, "must be one of"),
        (1, {"folder": "../a", "name": "a", "status": "accepted"}, "inside the library"),
        (1, {"folder": "a", "name": "a"}, "has no 'status'"),
    ],
)
def test_a_bad_index_is_refused_with_its_cause(assets, version, row, cause):
    (assets / INDEX_FILE).write_text(json.dumps({"format_version": version, "cars": [row]}))
    with pytest.raises(InputError, match=cause):
        asset_folders(assets)


def test_a_renamed_asset_that_no_batch_made_is_known_by_its_size(assets):
    for name, length in (("a", 4.1), ("b", 4.2)):
        (assets / name / "vehicle.json").write_text(json.dumps({"length": length, "width": 2, "height": 1}))
    write_index(assets, [Entry("a", "a", Status.REJECTED, 4.1, 2, 1)])
    (assets / "a").rename(assets / "taxi")
    assert asset_folders(assets) == [assets / "b", assets / "c"]


def test_a_folder_of_only_doubtful_cars_says_so(assets):
    for name in "abc":
        (assets / name / "vehicle.json").write_text('{"confidence": 0.2}')
    with pytest.raises(InputError, match=r"no car is left.*--min-confidence"):
        asset_folders(assets, min_confidence=0.4)
    with pytest.raises(InputError, match="from 0 to 1"):
        asset_folders(assets, min_confidence=40)
