from pathlib import Path

import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.toys import camera_at
from unposed3d.datasets import Observation
from unposed3d.library.views import best_views


def seen(azimuth, side=200, visible=1.0):
    pose = camera_at(azimuth).world_to_camera
    return Observation(Path(f"{azimuth}.jpg"), (0, 0, side, side), pose=pose, visible=visible)


def names(frames):
    return [frame.photo.stem for frame in frames]


def test_new_directions_come_first_and_then_neighbours_that_are_as_detailed():
    waiting = [seen(180 + number / 100, side=210 + number) for number in range(50)]
    frames = [*waiting, seen(135), seen(90), seen(85, side=150)]
    assert names(best_views(frames, 3)) == ["180.49", "135", "90"]
    assert names(best_views(frames, 5)) == ["180.47", "180.48", "180.49", "135", "90"]
    assert "85" not in names(best_views(frames, 64))


def test_small_and_hidden_views_are_left_out_unless_there_is_no_other():
    poor = [seen(0, side=30), seen(90, visible=0.4)]
    assert names(best_views([*poor, seen(200)], 8)) == ["200"]
    assert names(best_views(poor, 8)) == ["0", "90"]


def test_a_car_that_is_mostly_outside_the_photo_is_left_out_whatever_its_label_says():
    def boxed(azimuth, box):
        camera = camera_at(azimuth)
        return Observation(Path(f"{azimuth}.jpg"), box, intrinsics=camera.intrinsics, pose=camera.world_to_camera)

    frames = [boxed(90, (75, 100, 565, 265)), boxed(270, (75, 100, 250, 265))]
    assert names(best_views(frames, 8)) == ["90", "270"]
    assert names(best_views(frames, 8, torch.tensor([4.5, 1.8, 1.5]))) == ["90"]


def test_few_views_are_far_apart():
    chosen = [int(name) for name in names(best_views([seen(azimuth) for azimuth in range(0, 360, 15)], 4))]
    assert min((after - before) % 360 for before, after in zip(chosen, chosen[1:] + chosen[:1], strict=True)) >= 60


def test_plain_photos_are_taken_evenly():
    frames = [Observation(Path(f"{number}.jpg")) for number in range(16)]
    assert best_views(frames, 8) == frames[::2]
    assert best_views(frames[:5], 8) == frames[:5]


def test_a_clip_is_passed_on_whole():
    walk = Observation(Path("walk.mp4"))
    assert best_views([walk], 8) == [walk]


@given(
    st.lists(st.tuples(st.integers(0, 359), st.integers(0, 900), st.floats(0, 1)), min_size=1, max_size=30),
    st.integers(1, 10),
)
def test_some_views_are_always_chosen_once_each_and_in_order(sightings, most):
    frames = [seen(*sighting) for sighting in sightings]
    places = [[frame is view for frame in frames].index(True) for view in best_views(frames, most)]
    assert 1 <= len(places) <= most
    assert places == sorted(set(places))
