"""Thinning a clip to sharp frames, evenly spread over its motion, in one pass and bounded memory."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from unposed3d.photos.video import VideoFrame

MAX_KEYFRAMES = 48  # a clip with enough motion gives between half of this and all of it
SHARPNESS_SIDE = 480  # pixels
MOTION_SIDE = 32  # pixels; so coarse that blur and sensor noise don't count as motion
MOTION_STEP = 0.1  # mean change of a frame scaled to unit contrast
RECENT_STEPS = 8


@dataclass(frozen=True)
class Keyframe:
    frame: VideoFrame
    sharpness: float
    progress: int  # steps of motion since the clip began


def pick_keyframes(frames: Iterable[VideoFrame]) -> list[Keyframe]:
    """The sharpest frame of each equal stretch of motion. Stretches double whenever there are too many."""
    stretch = 1
    kept: list[Keyframe] = []
    for keyframe in _measure(frames):
        kept = _sharpest_per_stretch([*kept, keyframe], stretch)
        if len(kept) > MAX_KEYFRAMES:
            stretch *= 2
            kept = _sharpest_per_stretch(kept, stretch)
    return kept


def _sharpest_per_stretch(keyframes: list[Keyframe], stretch: int) -> list[Keyframe]:
    best: dict[int, Keyframe] = {}
    for keyframe in keyframes:
        slot = keyframe.progress // stretch
        best[slot] = max(best.get(slot, keyframe), keyframe, key=lambda rival: rival.sharpness)
    return list(best.values())


def _measure(frames: Iterable[VideoFrame]) -> Iterator[Keyframe]:
    """A step of motion is a view unlike every recent one, so that swaying and refocusing don't add up."""
    reformatter = VideoReformatter()
    recent: deque[NDArray[np.float32]] = deque(maxlen=RECENT_STEPS)
    progress = -1
    for frame in frames:
        small = reformatter.reformat(frame.picture, SHARPNESS_SIDE, SHARPNESS_SIDE, "gray", interpolation="AREA")
        grey = small.to_ndarray().astype(np.float32)
        layout = _layout(grey)
        if all(np.abs(layout - earlier).mean() > MOTION_STEP for earlier in recent):
            recent.append(layout)
            progress += 1
        yield Keyframe(frame, _sharpness(grey), progress)


def _layout(grey: NDArray[np.float32]) -> NDArray[np.float32]:
    """A tiny copy that changes with the view, but not with exposure."""
    block = SHARPNESS_SIDE // MOTION_SIDE
    tiny = grey.reshape(MOTION_SIDE, block, MOTION_SIDE, block).mean((1, 3))
    return (tiny - tiny.mean()) / (tiny.std() + 1)


def _sharpness(grey: NDArray[np.float32]) -> float:
    """Fine detail in the weaker direction, because motion blurs along one only."""
    return min(float(np.diff(grey, 2, axis).var()) for axis in (0, 1))
