import weakref
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from unposed3d.photos import CarFinder, gather_sightings, load_photo, video, walkaround
from unposed3d.photos.detector import Detection
from unposed3d.photos.keyframes import MAX_KEYFRAMES, pick_keyframes
from unposed3d.photos.tracking import TrackCandidate, describe, follow_main_vehicle
from unposed3d.photos.video import VideoFrame, read_frames, write_video
from unposed3d.runtime.errors import InputError, NoVehicleError

COLOURS = [(200, 30, 30), (30, 200, 30), (30, 30, 200)]
FLAT_FRAMES = [np.full((33, 47, 3), colour, np.uint8) for colour in COLOURS]


def write_phone_clip(path: Path, frames: list[np.ndarray]) -> None:
    """HEVC, stored on its side with a note to turn it clockwise."""
    with av.open(path, "w") as container:
        options = {"preset": "ultrafast", "crf": "18", "x265-params": "log-level=none"}
        stream = container.add_stream("libx265", 30, options)
        stream.codec_context.width, stream.codec_context.height = frames[0].shape[:2]
        stream.set_display_rotation(-90)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.rot90(frame).copy(), format="rgb24")))
        container.mux(stream.encode())


def panning(positions: Iterable[int]) -> Iterator[VideoFrame]:
    """Views of a long wall. Only every third frame is sharp."""
    wall = np.random.default_rng(0).integers(0, 255, (8, 200), np.uint8).repeat(8, 0).repeat(8, 1)
    for index, x in enumerate(positions):
        grey = ndimage.gaussian_filter(wall[:, x : x + 64], 2 if index % 3 else 0)
        yield VideoFrame(index, av.VideoFrame.from_ndarray(grey, format="gray"), 1)


def car(colour: tuple, x: int, prominence: float) -> TrackCandidate:
    photo = load_photo(np.full((20, 400, 3), colour, np.uint8))
    return describe(photo, Detection((x, 0, x + 100, 20), prominence))


def test_mp4_keeps_colours_and_pads_odd_sizes(tmp_path: Path) -> None:
    write_video(tmp_path / "out.mp4", iter(FLAT_FRAMES), 29.97)
    frames = np.stack([frame.upright_rgb() for frame in read_frames(tmp_path / "out.mp4")])
    assert frames.shape == (3, 34, 48, 3)
    np.testing.assert_allclose(frames.mean((1, 2)), COLOURS, atol=4)


def test_an_hdr_clip_gets_ordinary_colours(tmp_path: Path) -> None:
    hlg_white, hlg_red = (0.75, 0.75, 0.75), (0.71, 0.27, 0.13)  # BT.2408's white, and BT.709's red at its level
    tags = {"color_trc": "arib-std-b67", "color_primaries": "bt2020"}
    with av.open(tmp_path / "hdr.mov", "w") as container:
        stream = container.add_stream("libx264", 30, tags)
        stream.codec_context.width, stream.codec_context.height, stream.codec_context.pix_fmt = 64, 48, "yuv420p10le"
        for colour in (hlg_white, hlg_red):
            pixels = np.full((48, 64, 3), np.multiply(colour, 65535), np.uint16)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb48le")))
        container.mux(stream.encode())
    white, red = (frame.upright_rgb().mean((0, 1)) for frame in read_frames(tmp_path / "hdr.mov"))
    assert white.min() > 245
    assert red[0] > 235
    assert red[1] < 50


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_a_clip_is_turned_and_mirrored_as_it_is_flagged(tmp_path, turns, mirrored):
    stored = np.uint8([[0, 80], [160, 240]]).repeat(16, 0).repeat(32, 1)
    with av.open(tmp_path / "selfie.mov", "w") as container:
        stream = container.add_stream("libx264", 30)
        stream.codec_context.height, stream.codec_context.width = stored.shape
        stream.set_display_rotation(90 * turns, hflip=mirrored)
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(np.dstack([stored] * 3), "rgb24")), *stream.encode()])
    (frame,) = read_frames(tmp_path / "selfie.mov")
    shown = np.rot90(stored, turns)[:, :: -1 if mirrored else 1]
    assert np.abs(frame.upright_rgb().mean(2) - shown).mean() < 5


def test_gif_loops_at_the_rate(tmp_path: Path) -> None:
    write_video(tmp_path / "out.GIF", iter(FLAT_FRAMES), 20)
    with Image.open(tmp_path / "out.GIF") as gif:
        assert (gif.n_frames, gif.info["duration"], gif.info["loop"]) == (3, 50, 0)


@pytest.mark.parametrize(
    ("name", "frames", "fps"),
    [
        ("a.txt", FLAT_FRAMES, 9),
        ("a.mp4", [], 9),
        ("a.gif", FLAT_FRAMES, 0),
        ("a.mp4", [*FLAT_FRAMES, FLAT_FRAMES[0][1:]], 9),
    ],
)
def test_a_refused_video_leaves_no_file(tmp_path: Path, name: str, frames: list, fps: int) -> None:
    with pytest.raises(InputError):
        write_video(tmp_path / name, frames, fps)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("share", [None, 0, 0.5], ids=["missing", "empty", "cut off"])
def test_broken_clips_are_named(tmp_path: Path, share: float | None) -> None:
    write_video(tmp_path / "whole.mp4", [frame.upright_rgb() for frame in panning(range(0, 900, 30))], 30)
    whole = (tmp_path / "whole.mp4").read_bytes()
    if share is not None:
        (tmp_path / "clip.mp4").write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(InputError, match=r"can't read clip\.mp4"):
        gather_sightings(tmp_path / "clip.mp4", CarFinder())


def write_counting_clip(path: Path, codec: str, options: dict, count: int, fps: Fraction | int = 30) -> Path:
    """Each frame is as bright as its number."""
    with av.open(path, "w", container_options={"live": "1"} if path.suffix == ".mkv" else {}) as container:
        stream = container.add_stream(codec, fps, options)
        stream.codec_context.width, stream.codec_context.height = 64, 48
        stream.set_display_rotation(-90)
        for index in range(count):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((48, 64, 3), index, np.uint8), "rgb24")))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize(
    ("codec", "options", "step"),
    [
        ("libx264", {"x264-params": "keyint=10:scenecut=0"}, 10),
        ("libx265", {"x265-params": "keyint=10:scenecut=0:open-gop=1:log-level=none"}, 10),
        ("libx264", {"x264-params": "keyint=1"}, 8),
        ("libx264", {"x264-params": "keyint=100:scenecut=0"}, 1),
    ],
    ids=["key frames", "open groups", "all key frames", "too few key frames"],
)
def test_a_long_clip_is_sampled(tmp_path, monkeypatch, codec, options, step):
    for name, value in {"LONG_CLIP_FRAMES": 100, "FEWEST_SAMPLES": 10, "MOST_SAMPLES": 30}.items():
        monkeypatch.setattr(video, name, value)
    frames = list(read_frames(write_counting_clip(tmp_path / "long.mp4", codec, options, 240)))
    assert frames[-1].upright_rgb().shape == (64, 48, 3)
    np.testing.assert_allclose([frame.upright_rgb().mean() for frame in frames], range(0, 240, step), atol=5)
    np.testing.assert_allclose([frame.index for frame in frames], range(0, 240, step), atol=4)


@pytest.mark.parametrize("name", ["stated.mp4", "unstated.mkv"])
def test_a_clip_past_a_limit_is_refused_before_its_first_frame(tmp_path, monkeypatch, name):
    clip = write_counting_clip(tmp_path / name, "libx264", {}, 62, Fraction(1, 60))
    with pytest.raises(InputError, match="over 60 minutes"):
        next(read_frames(clip))
    monkeypatch.setattr(video, "MAX_FRAME_MEGAPIXELS", 0.003)
    with pytest.raises(InputError, match="megapixels"):
        next(read_frames(clip))


def test_a_clip_without_a_vehicle(tmp_path: Path) -> None:
    write_video(tmp_path / "wall.mp4", FLAT_FRAMES, 30)
    with pytest.raises(NoVehicleError, match=r"wall\.mp4"):
        gather_sightings(tmp_path / "wall.mp4", CarFinder())


def test_keyframes_are_sharp_and_spread_by_motion_in_bounded_memory() -> None:
    positions = [*range(0, 400, 4), *[400] * 200, *range(400, 800, 4)]
    alive = weakref.WeakValueDictionary()

    def watched() -> Iterator[VideoFrame]:
        for frame in panning(positions):
            alive[frame.index] = frame
            assert len(alive) <= MAX_KEYFRAMES + 3
            yield frame

    picked = [keyframe.frame.index for keyframe in pick_keyframes(watched())]
    assert all(index % 3 == 0 for index in picked)
    assert sum(positions[index] == 400 for index in picked) <= 2
    assert np.diff([0, *(positions[index] for index in picked), 800]).max() < 70


def test_tracking_ignores_a_larger_passer_by_and_a_twin() -> None:
    ours, twin, passer_by = car(COLOURS[0], 100, 0.3), car(COLOURS[0], 290, 0.1), car(COLOURS[2], 110, 0.5)
    frames = [[passer_by, ours], [ours, twin], [twin], [passer_by], [ours, twin], [ours], [], [ours]]
    assert follow_main_vehicle(frames) == dict.fromkeys([0, 1, 4, 5, 7], ours.detection)


def test_a_portrait_hevc_walk_around(studio: Callable, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(walkaround, "VIEW_COUNT", 3)
    parked = np.pad(studio(1, 4)[::2, ::2], ((0, 160), (0, 360), (0, 0)), "edge")
    views = [studio(0, view) for view in range(0, 16, 2)]
    views[3] = np.full_like(views[3], 128)
    sharp = [np.vstack([parked, view])[::2, ::2] for view in views]
    blurred = [ndimage.uniform_filter1d(frame, 5, axis=1) for frame in sharp]
    write_phone_clip(tmp_path / "walk.mov", [frame for pair in zip(blurred, sharp, strict=True) for frame in pair])

    sightings = gather_sightings(tmp_path / "walk.mov", CarFinder())
    indices = [int(sighting.photo.name.removeprefix("walk.mov#")) for sighting in sightings]
    assert len(indices) == 3
    assert indices == sorted(indices)
    assert set(indices) <= {1, 3, 5, 9, 11, 13, 15}
    for index, sighting in zip(indices, sightings, strict=True):
        assert np.abs(sighting.photo.pixels.permute(1, 2, 0).numpy() - sharp[index // 2].astype(int)).mean() < 5
        assert sighting.box[1] > len(parked) / 2
