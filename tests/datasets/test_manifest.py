import json
import tracemalloc
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.datasets.writers import write
from unposed3d import InputError
from unposed3d.datasets import manifest, read_cars
from unposed3d.datasets.parsing import grouped
from unposed3d.geometry.lens import Distortion

LINE = {"car_id": "a", "image": "frames/1.jpg", "box": [1, 2, 30, 40]}
LENS = {"intrinsics": [[500, 0, 320], [0, 500, 180], [0, 0, 1]]}


def test_interleaved_lines_become_cars_however_the_file_was_saved(tmp_path):
    lines = [
        LINE | {"car_id": "../ü <b>", "timestamp": 3, "mask": None},
        LINE | LENS | {"car_id": 7, "distortion": [0.1, 0, 0, 0], "size": [4, 2, 1.5], "visible": 0.5},
        LINE | {"car_id": "../ü <b>", "box": None},
        LINE | {"car_id": "7", "image": "frames\\2.jpg"},
        LINE | {"car_id": 7.0, "image": "frames/3.jpg"},
    ]
    text = "\r\n\r\n".join(json.dumps(line, ensure_ascii=False) for line in lines)
    (tmp_path / "manifest.jsonl").write_bytes(text.encode("utf-8-sig"))
    first, second = read_cars(tmp_path)
    assert (first.name, first.size, [frame.box for frame in first.frames]) == ("../ü <b>", None, [(1, 2, 30, 40), None])
    assert [frame.photo for frame in second.frames] == [tmp_path / f"frames/{number}.jpg" for number in (1, 2, 3)]
    assert second.size.tolist() == [4, 2, 1.5]
    assert (second.frames[0].distortion, second.frames[0].visible) == (Distortion("opencv", (0.1, 0, 0, 0)), 0.5)


def test_a_car_has_the_category_of_most_of_its_lines_and_each_view_its_obstacles(tmp_path):
    lines = [LINE | {"category": word} for word in ("car", "Van", None, "van ")]
    lines.append(LINE | {"car_id": "b", "category": "suv", "obstacles": [[-5, 0, 9, 50]]})
    van, other = read_cars(write(tmp_path / "log.jsonl", "\n".join(map(json.dumps, lines))))
    assert (van.category, van.frames[0].obstacles) == ("van", ())
    assert (other.category, other.frames[0].obstacles) == (None, ((-5, 0, 9, 50),))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ({"car_id": "a", "image": "1.jpg"}, "needs a box or a mask"),
        ({"image": "1.jpg", "box": None}, "has no 'car_id'"),
        (LINE | {"box": [30, 2, 10, 40]}, "x0 < x1"),
        (LINE | {"intrinsic": LENS["intrinsics"]}, "did you mean `intrinsics`"),
        (LINE | {"intrinsics": [500, 0, 0, 0, 500, 0, 320, 180, 1]}, "fx, 0, cx"),
        (LINE | {"distortion": [0.1, 0, 0, 0]}, "needs intrinsics"),
        (LINE | LENS | {"pose": list(range(16))}, "rotation"),
        (LINE | {"size": [4, 2]}, "3 finite numbers"),
        (LINE | {"size": [4400, 1800, 1500]}, "in metres"),
        (LINE | {"size": [1.8, 4.4, 1.5]}, "in that order"),
        (LINE | {"format_version": 2}, "newer"),
        ([LINE], "one JSON object"),
    ],
)
def test_a_bad_line_is_named_before_any_car_is_given(tmp_path, line, cause):
    with pytest.raises(InputError, match=f"log.jsonl, line 2,.*{cause}"):
        read_cars(write(tmp_path / "log.jsonl", f"{json.dumps(LINE | {'car_id': 'good'})}\n{json.dumps(line)}"))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ('"image": "a.jpg", "image": "b.jpg"', "'image' twice"),
        ('"image": "a.jpg",', "not valid JSON.*trailing commas"),
        (r'"image": "cars\1.jpg"', "double backslashes"),
        (r'"image": "cars\front.jpg"', "double backslashes"),
    ],
)
def test_json_that_would_be_misread_is_refused(tmp_path, keys, cause):
    with pytest.raises(InputError, match=f"line 1,.*{cause}"):
        read_cars(write(tmp_path / "log.jsonl", f'{{"car_id": 1, "box": null, {keys}}}'))


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(["model", "coefficients"]), inner),
    max_leaves=6,
)


@pytest.mark.parametrize("key", manifest.KEYS)
@given(value=VALUES)
def test_any_value_is_read_or_refused_in_one_line(tmp_path_factory, key, value):
    path = write(tmp_path_factory.getbasetemp() / "fuzzed.jsonl", LINE | LENS | {key: value})
    with suppress(InputError):
        assert len(list(read_cars(path))) == 1


def test_rows_wait_on_disk():
    tracemalloc.start()
    total = sum(len(rows) for _, rows in grouped((str(number % 500), "x" * 1000) for number in range(10_000)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == 10_000
    assert peak < 1_000_000
