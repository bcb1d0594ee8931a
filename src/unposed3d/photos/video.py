"""Reading and writing video files."""

import itertools
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import Colorspace, VideoReformatter
from numpy.typing import NDArray
from PIL import Image

from unposed3d.photos.colorspace import in_ordinary_colors
from unposed3d.runtime.errors import InputError, brief_reason
from unposed3d.runtime.files import PathLike, atomic_file

VIDEO_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".ts", ".mts", ".m2ts"})
CONTAINERS = "mov,matroska,avi,mpegts"  # no playlists, which name other files and addresses
MAX_MINUTES, MAX_FRAME_MEGAPIXELS = 60, 40  # 8K is 35
LONG_CLIP_FRAMES = 1800  # past this, only the codec's key frames are decoded, if there are enough
FEWEST_SAMPLES, MOST_SAMPLES = 48, 240
H264_OPTIONS = {"crf": "17", "colorspace": "bt709", "color_primaries": "bt709", "color_trc": "bt709"}


@dataclass(frozen=True)
class VideoFrame:
    """A decoded frame, kept in the codec's compact layout until its pixels are needed."""

    index: int
    picture: av.VideoFrame
    pixel_aspect: float

    def upright_rgb(self) -> NDArray[np.uint8]:
        """[H, W, 3], as a player shows it."""
        picture = self.picture
        rgb = VideoReformatter().reformat(picture, width=round(picture.width * self.pixel_aspect), format="rgb24")
        pixels = np.array(in_ordinary_colors(rgb.to_image(), picture.color_primaries, picture.color_trc))
        if (matrix := picture.side_data.get("DISPLAYMATRIX")) is None:
            return pixels
        a, b, _, c, d = memoryview(matrix).cast("i")[:5]  # it takes (x, y) to (ax + cy, bx + dy), and may mirror
        if abs(b) > abs(a):
            pixels, a, d = pixels.swapaxes(0, 1), c, b
        return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]


def is_video(path: PathLike) -> bool:
    return Path(path).suffix.lower() in VIDEO_SUFFIXES


def read_frames(path: Path) -> Iterator[VideoFrame]:
    """A clip's frames, one at a time. A long clip gives only evenly spread ones that can be decoded on their own."""
    samples = _choose_samples(path)
    with _opened(path) as (container, stream):
        pixel_aspect = float(stream.sample_aspect_ratio or 1)
        stream.codec_context.thread_type = "SLICE" if samples else "AUTO"
        pictures = _decode_only(samples, container, stream) if samples else enumerate(container.decode(stream))
        for index, picture in pictures:
            yield VideoFrame(index, picture, pixel_aspect)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    try:
        with av.open(path.resolve(), container_options={"format_whitelist": CONTAINERS}) as container:
            if not container.streams.video:
                raise InputError(f"can't read {path.name}: it holds no video")
            stream = container.streams.video[0]
            if stream.codec_context is None:
                raise InputError(f"can't read {path.name}: its codec is not supported")
            if stream.codec_context.width * stream.codec_context.height > MAX_FRAME_MEGAPIXELS * 1e6:
                raise InputError(f"can't read {path.name}: its frames have over {MAX_FRAME_MEGAPIXELS} megapixels")
            _check_length(path, (container.duration or 0) / av.time_base)
            yield container, stream
    except OSError as error:
        raise InputError(f"can't read {path.name}: {brief_reason(error)}") from error
    except av.FFmpegError as error:
        raise InputError(f"can't read {path.name}: it is damaged or not a supported kind of video") from error


def _check_length(path: Path, seconds: float) -> None:
    if seconds > 60 * MAX_MINUTES:
        raise InputError(f"can't read {path.name}: it is over {MAX_MINUTES} minutes long; trim it to the car")


def _choose_samples(path: Path) -> set[int]:
    """The numbers of the packets to decode, or none if all must be. It checks the whole clip without decoding it."""
    standalone, index, seconds = [], 0, 0.0
    with _opened(path) as (container, stream):
        for index, packet in enumerate(container.demux(stream)):
            if packet.is_corrupt:  # the decoder would just end the clip early
                raise InputError(f"can't read {path.name}: it is damaged or cut off")
            seconds += float((packet.duration or 0) * (stream.time_base or 0))
            _check_length(path, seconds)  # a live recording's header states no length
            if packet.is_keyframe:
                standalone.append(index)
    if index <= LONG_CLIP_FRAMES or len(standalone) < FEWEST_SAMPLES:
        return set()
    return set(standalone[:: math.ceil(len(standalone) / MOST_SAMPLES)])


def _decode_only(
    samples: set[int], container: InputContainer, stream: av.VideoStream
) -> Iterator[tuple[int, av.VideoFrame]]:
    for index, packet in enumerate(container.demux(stream)):
        if index in samples:
            pictures = [*stream.decode(packet), *stream.decode(None)]
            stream.codec_context.flush_buffers()  # as after a seek, or the decoder would reorder and drop frames
            yield from ((index, picture) for picture in pictures)


def write_video(path: PathLike, frames: Iterable[NDArray[np.uint8]], fps: float) -> None:
    """Write RGB frames [H, W, 3] as an H.264 .mp4 or a looping .gif, by the path's suffix."""
    write = {".mp4": _write_mp4, ".gif": _write_gif}.get(Path(path).suffix.lower())
    if write is None:
        raise InputError(f"can't write {path}: a video's name must end in .mp4 or .gif")
    if not 0 < fps < math.inf:
        raise InputError(f"the frame rate must be positive, not {fps}")
    with atomic_file(path) as draft:
        write(draft, _checked(iter(frames)), fps)


def _checked(frames: Iterator[NDArray[np.uint8]]) -> Iterator[NDArray[np.uint8]]:
    first = next(frames, None)
    if first is None:
        raise InputError("a video needs at least one frame")
    for frame in itertools.chain([first], frames):
        if frame.dtype != np.uint8 or frame.shape != (*first.shape[:2], 3):
            raise InputError("a video's frames must be uint8 arrays [H, W, 3] of one size")
        yield frame


def _write_mp4(path: Path, frames: Iterator[NDArray[np.uint8]], fps: float) -> None:
    first = next(frames)
    height, width, _ = first.shape
    padding = (0, height % 2), (0, width % 2), (0, 0)  # the layout that all players read needs even sides
    with av.open(path, "w", format="mp4", container_options={"movflags": "+faststart"}) as container:
        stream = container.add_stream("libx264", Fraction(fps).limit_denominator(1001), H264_OPTIONS)
        codec = stream.codec_context
        codec.height, codec.width, codec.pix_fmt = height + height % 2, width + width % 2, "yuv420p"
        for frame in itertools.chain([first], frames):
            picture = av.VideoFrame.from_ndarray(np.pad(frame, padding, "edge"), format="rgb24")
            container.mux(stream.encode(picture.reformat(format="yuv420p", dst_colorspace=Colorspace.ITU709)))
        container.mux(stream.encode())


def _write_gif(path: Path, frames: Iterator[NDArray[np.uint8]], fps: float) -> None:
    images = map(Image.fromarray, frames)
    next(images).save(path, "GIF", save_all=True, append_images=images, duration=round(1000 / fps, -1), loop=0)
