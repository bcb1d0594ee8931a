"""Where the sun stands, and how light and shade look on the ground."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.geometry.boxes import moved
from unposed3d.geometry.images import LUMA, ramp
from unposed3d.runtime.errors import InputError
from unposed3d.scene.measuring.ground import Ground, lowest_points
from unposed3d.scene.measuring.panorama import clear_sky, panorama_of
from unposed3d.scene.measuring.sunfinding import CELL, REACH, likeliest_sun, shadow_evidence
from unposed3d.scene.world.boxes import Box
from unposed3d.scene.world.frames import Frame

ON_GROUND = 0.12  # metres
ROAD_AHEAD = (20.0, 4.0)  # taken for ground when nothing was measured: metres ahead, and to each side
MOST_SAMPLES, FEWEST_SAMPLES = 1200, 50
GREENEST = 0.12  # ground with more green than this, for its brightness, is grass
BLACK = 0.02  # added to a value before its logarithm
SHADED_SHARE = (0.04, 0.88)  # a dark class may be small, but a small bright one is road paint
SUNNY_CONTRAST = (1.4, 1.9)  # lit ÷ shaded ground, from what two pavings may show to what only the sun does
DIMMEST_SUNLIGHT = (0.14, 0.28)  # cameras expose sunlit ground brighter than this
USUAL_SHADE = (0.4, 0.44, 0.52)  # shaded ÷ lit ground under a clear sky
UNSURE_ELEVATION = 62.0
SOFTNESS = {"sure": 0.008, "unsure": 0.15}  # metres of penumbra for each metre of height


@dataclass(frozen=True)
class Sun:
    azimuth: float  # degrees from the world's x axis towards its y axis, of where the sun is
    elevation: float  # degrees above the horizon
    cloud: float | None = 0.0  # 0 clear, 1 overcast; None to judge it from the pictures

    def __post_init__(self) -> None:
        if not (math.isfinite(self.azimuth) and -90 <= self.elevation <= 90 and 0 <= (self.cloud or 0) <= 1):
            raise InputError(
                "the sun needs an azimuth in degrees, an elevation from -90° to 90°, and cloud from 0 to 1"
            )

    @property
    def direction(self) -> Tensor:
        """A unit vector towards the sun."""
        azimuth, elevation = math.radians(self.azimuth), math.radians(self.elevation)
        level = math.cos(elevation)
        return torch.tensor([level * math.cos(azimuth), level * math.sin(azimuth), math.sin(elevation)])


@dataclass(frozen=True, eq=False)
class Daylight:
    sun: Sun
    lit: float  # the brightness of sunlit ground
    shade: Tensor  # RGB [3] of shaded ÷ lit ground, were the sky clear
    panorama: Tensor = field(repr=False)
    softness: float = SOFTNESS["sure"]

    @property
    def strength(self) -> float:
        return (1 - (self.sun.cloud or 0)) * min(max(self.sun.elevation / 5, 0), 1)

    def sunlit(self, brightness: Tensor) -> Tensor:
        """How much sun falls on ground of this brightness, from 0 to 1."""
        depth = math.log(float(self.shade @ torch.tensor(LUMA)))
        return ramp(1 - (brightness / self.lit).clamp_min(1e-3).log() / depth, 0.15, 0.9)

    def sunlit_at(self, frame: Frame, box: Box) -> float:
        """How much sun falls on the ground of a box's footprint, as far as the frame shows."""
        grid = F.pad(torch.cartesian_prod(*[torch.linspace(-0.5, 0.5, 9)] * 2), (0, 1))
        colors = frame.colors_at(frame.in_picture(moved(grid * torch.tensor(box.size), box.pose))[1])
        return float(self.sunlit(colors @ torch.tensor(LUMA)).mean()) if len(colors) else 0.5


def judge_daylight(views: Sequence[tuple[Frame, Ground]], given: Sun | None = None) -> Daylight:
    """One light for all these frames, in which whatever `given` leaves open is estimated."""
    spots = [_ground_spots(frame, ground) for frame, ground in views]
    colors = torch.cat([colors for _, colors in spots])
    lit, shade, contrast = _light_and_shade(colors)
    sky = max(clear_sky(frame) for frame, _ in views)
    clear = max(contrast, sky) * float(ramp(torch.tensor(lit), *DIMMEST_SUNLIGHT))
    light = Daylight(given or Sun(0, 90), lit, shade, panorama_of(views[len(views) // 2][0], lit, clear))
    if given:
        return replace(light, sun=replace(given, cloud=1 - clear)) if given.cloud is None else light

    evidence, pull = [], torch.zeros(2)
    for (frame, ground), (places, colors) in zip(views, spots, strict=True):
        if contrast and len(places):
            dark = 1 - light.sunlit(colors @ torch.tensor(LUMA))
            evidence.append(shadow_evidence(frame, ground, places, dark))
            pull += (dark - dark.mean()) @ (places - places.mean(0))
    if found := likeliest_sun(evidence):
        return replace(light, sun=Sun(*found, 1 - clear))
    # A wrong shadow is worse than a vague one. What stands beside a road shades the side that is nearer the sun.
    sun = Sun(math.degrees(math.atan2(pull[1], pull[0])), UNSURE_ELEVATION if pull.any() else 90.0, 1 - clear)
    return replace(light, sun=sun, softness=SOFTNESS["unsure"])


def _ground_spots(frame: Frame, ground: Ground) -> tuple[Tensor, Tensor]:
    """The places [N, 2] and colours [N, 3] of paved ground near the camera."""
    points = frame.points
    if len(points):
        near = (points - frame.eye)[:, :2].norm(dim=-1) < REACH
        points = points[near & ((points[:, 2] - ground.rough_height(points[:, :2])).abs() < ON_GROUND)]
        points = points[lowest_points(points, CELL)]
    else:
        ahead = F.normalize(frame.camera.rotation[2, :2], dim=0)
        far, wide = ROAD_AHEAD
        grid = torch.cartesian_prod(torch.arange(0, far, CELL), torch.arange(-wide, wide, CELL))
        places = frame.eye[:2] + grid @ torch.stack([ahead, ahead.flip(0) * torch.tensor([-1, 1])])
        points = torch.cat([places, ground.rough_height(places)[:, None]], 1)
        for thing in frame.objects:
            near, beyond = thing.box.crossing(frame.eye, points - frame.eye)
            points = points[(near > beyond) | (near > 1)]
    indices, pixels = frame.in_picture(points)
    colors = frame.colors_at(pixels)
    paved = (greenness(colors) < GREENEST).nonzero()[:, 0]
    paved = paved[:: len(paved) // MOST_SAMPLES + 1]
    return points[indices[paved], :2], colors[paved]


def greenness(colors: Tensor) -> Tensor:
    """Of RGB [..., 3]: about 0 for any grey, warm or cool, and over 0.1 for plants."""
    return (colors @ torch.tensor([-1.0, 2, -1])) / (colors.sum(-1) + 0.1)


def _light_and_shade(colors: Tensor) -> tuple[float, Tensor, float]:
    """The lit ground's brightness, the shade's colour, and how surely the ground shows both, by Otsu's split."""
    usual = torch.tensor(USUAL_SHADE)
    if len(colors) < FEWEST_SAMPLES:
        return DIMMEST_SUNLIGHT[1], usual, 0.0
    brightness, order = (colors @ torch.tensor(LUMA)).sort()
    levels = (brightness + BLACK).log()
    share = torch.arange(1, len(levels) + 1) / len(levels)
    gaps = (levels - levels.mean()).cumsum(0).square() / (share * (1 - share))
    split = int(gaps.where((share > SHADED_SHARE[0]) & (share < SHADED_SHARE[1]), -1).argmax()) + 1
    dark, bright = (colors[part].median(0).values + BLACK for part in order.tensor_split([split]))
    contrast = float(ramp(bright @ torch.tensor(LUMA) / (dark @ torch.tensor(LUMA)), *SUNNY_CONTRAST))
    if not contrast:
        return max(float(brightness.median()), BLACK), usual, 0.0
    # Shade is bluer than sunlight, and any green in it comes from a change of paving.
    ratio = (dark / bright).clamp(0.1, 0.9)
    blueness = ((ratio[2] / ratio[0]).clamp_min(1) * usual[2] / usual[0]).sqrt()
    tint = blueness ** torch.tensor([0, 0.4, 1])
    shade = (tint * (ratio @ torch.tensor(LUMA)) / (tint @ torch.tensor(LUMA))).clamp_max(0.95)
    return float(brightness[split:].median()), shade, contrast
