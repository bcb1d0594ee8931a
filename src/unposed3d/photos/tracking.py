"""Following one vehicle through a clip's keyframes, by its box and its colours."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torchvision.ops import box_area, box_iou

from unposed3d.photos.detector import Detection
from unposed3d.photos.photo import Photo
from unposed3d.photos.pixels import resize_bytes

PAINT_SAMPLES = 32  # a side
PAINT_ROWS, PAINT_COLUMNS = slice(10, 24), slice(5, 27)  # below the windows, inside the outline
PAINT_BINS = 6  # a channel
PAINT_MEMORY = 0.7  # light changes on the way round, so the remembered colours follow it
MIN_PAINT_MATCH = 0.7
MIN_OVERLAP = 0.2  # with the box where the car was last seen
MIN_PAINT_MATCH_ELSEWHERE = 0.9  # to take the car up again in another part of the frame
MIN_AREA_RATIO = 0.25
MIN_GAP_TO_MOVE = 2  # keyframes without the car, before it may turn up elsewhere


@dataclass(frozen=True, eq=False)
class TrackCandidate:
    detection: Detection
    paint: Tensor  # [PAINT_BINS³], a colour histogram that sums to 1


def describe(photo: Photo, detection: Detection) -> TrackCandidate:
    x0, y0, x1, y1 = detection.box
    patch = resize_bytes(photo.pixels[:, y0:y1, x0:x1], PAINT_SAMPLES, PAINT_SAMPLES)[0]
    levels = patch[:, PAINT_ROWS, PAINT_COLUMNS].flatten(1) * (PAINT_BINS - 1)  # [3, N]
    weights = (1 - (levels[..., None] - torch.arange(PAINT_BINS)).abs()).clamp_min(0)  # [3, N, bins]
    histogram = torch.einsum("nr,ng,nb->rgb", *weights).flatten()
    return TrackCandidate(detection, histogram / histogram.sum())


def follow_main_vehicle(frames: Sequence[Sequence[TrackCandidate]]) -> dict[int, Detection]:
    """The vehicle that is the most prominent over the whole clip, by the frames that show it.

    Each frame's candidates come most prominent first.
    """
    tracks = [
        _follow(frames, candidates[0], reversed(range(start)))
        | {start: candidates[0].detection}
        | _follow(frames, candidates[0], range(start + 1, len(frames)))
        for start, candidates in enumerate(frames)
        if candidates
    ]
    return max(tracks, key=lambda track: sum(found.prominence for found in track.values()), default={})


def _follow(
    frames: Sequence[Sequence[TrackCandidate]], last: TrackCandidate, order: Iterable[int]
) -> dict[int, Detection]:
    track, gap = {}, 0
    for index in order:
        match = _best_match(last, frames[index], may_have_moved=gap >= MIN_GAP_TO_MOVE)
        if match is None:
            gap += 1
        else:
            track[index], gap = match.detection, 0
            last = TrackCandidate(match.detection, match.paint.lerp(last.paint, PAINT_MEMORY))
    return track


def _best_match(
    last: TrackCandidate, candidates: Sequence[TrackCandidate], may_have_moved: bool
) -> TrackCandidate | None:
    if not candidates:
        return None
    boxes = torch.tensor([candidate.detection.box for candidate in candidates])  # [N, 4]
    last_box = torch.tensor([last.detection.box])
    overlap = box_iou(boxes, last_box)[:, 0]
    paint_match = torch.stack([candidate.paint for candidate in candidates]).sqrt() @ last.paint.sqrt()
    plausible = (overlap >= MIN_OVERLAP) & (paint_match >= MIN_PAINT_MATCH)
    if may_have_moved:
        plausible |= paint_match >= MIN_PAINT_MATCH_ELSEWHERE
    plausible &= box_area(boxes) >= MIN_AREA_RATIO * box_area(last_box)
    return candidates[int(((overlap + paint_match) * plausible).argmax())] if plausible.any() else None
