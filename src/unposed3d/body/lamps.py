"""A car's lamps: which part of each cluster does which job, and how it shines."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum

import torch
from torch import Tensor

from unposed3d.body.materials import Materials
from unposed3d.body.skin import Skin, smoothed
from unposed3d.geometry.patches import largest_patch
from unposed3d.runtime.errors import InputError


class Lamp(IntEnum):
    NONE = 0
    HEAD = 1
    TAIL = 2  # which brakes too
    LEFT_INDICATOR = 3
    RIGHT_INDICATOR = 4
    REVERSE = 5


WHITE, RED, AMBER = (1.0, 0.96, 0.88), (1.0, 0.012, 0.008), (1.0, 0.25, 0.005)
COLORS = {
    Lamp.HEAD: WHITE,
    Lamp.TAIL: RED,
    Lamp.LEFT_INDICATOR: AMBER,
    Lamp.RIGHT_INDICATOR: AMBER,
    Lamp.REVERSE: WHITE,
}
# Each switch's lamp, and its brightness in a picture whose white is 1.
SWITCHES = {
    "head": (Lamp.HEAD, 9.0),
    "tail": (Lamp.TAIL, 1.0),
    "brake": (Lamp.TAIL, 5.0),
    "left": (Lamp.LEFT_INDICATOR, 4.0),
    "right": (Lamp.RIGHT_INDICATOR, 4.0),
    "reverse": (Lamp.REVERSE, 4.0),
}
SMALLEST_CLUSTER = 40  # texels
LOWEST = 0.3  # in car heights; under it are fog lamps and reflectors
USUAL_HEIGHTS = {1: 0.5, -1: 0.6}  # at the front and the rear, in car heights
USUAL_SIZE = (0.18, 0.05)  # half a cluster's width and height, in metres
# Shares of the way outwards along a cluster. At the rear these two lie in its lower half.
INDICATOR_FROM, REVERSE_FROM = {1: 0.72, -1: 0.45}, 0.2
DIMMEST = 0.2  # of a lit lamp's brightest part


def find_lamps(skin: Skin, lenses: Tensor) -> Tensor:
    """The Lamp [N] of each splat, given which [N] are lenses. An end without any gets lamps in the usual place."""
    labelled = smoothed(skin.image(lenses[:, None].float())[0].mean(0), 1.0) > 0.3
    (x, y, z), lamps = skin.points.unbind(-1), torch.zeros(len(lenses), dtype=torch.uint8)
    indicator = torch.where(skin.to_left[:, 1] > 0, Lamp.LEFT_INDICATOR, Lamp.RIGHT_INDICATOR)
    for end, main in ((1, Lamp.HEAD), (-1, Lamp.TAIL)):
        cluster = labelled & (end * x > 0) & (z > LOWEST * z.max())
        is_labelled = cluster.sum() >= SMALLEST_CLUSTER
        if not is_labelled:
            across, up = (y - 0.68 * y.max()) / USUAL_SIZE[0], (z - USUAL_HEIGHTS[end] * z.max()) / USUAL_SIZE[1]
            cluster = (across**4 + up**4 < 1) & (end * x > 0.6 * x.max())
        if not cluster.any():
            continue
        outwards, largest = y - 0.5 * end * x, largest_patch(cluster)
        low, high = outwards[largest].aminmax()
        fields = torch.stack([smoothed(cluster.float(), 1.0), (outwards - low) / (high - low + 1e-6), z])
        cover, along, height = skin.at_splats(fields).T
        inside = skin.holds & ((cover > 0.1) & lenses if is_labelled else cover > 0.5)
        lamps[inside] = main
        if end < 0:
            inside &= height < z[largest].median()
            lamps[inside & (along > REVERSE_FROM)] = Lamp.REVERSE
        lamps = torch.where(inside & (along > INDICATOR_FROM[end]), indicator, lamps).byte()
    return lamps


def brightnesses(switches: Iterable[str]) -> dict[Lamp, float]:
    """How brightly each lamp shines with these of SWITCHES on."""
    levels = dict.fromkeys(COLORS, 0.0)
    for switch in [switches] if isinstance(switches, str) else switches:
        if switch not in SWITCHES:
            raise InputError(f"there is no lamp {switch!r}; choose from {', '.join(SWITCHES)}")
        lamp, brightness = SWITCHES[switch]
        levels[lamp] = max(levels[lamp], brightness)
    return levels


def glow(materials: Materials) -> Tensor:
    """The share [N] of its lamp's brightness that each splat has. What is pale in a lamp is its reflector."""
    shares = torch.zeros(len(materials.lamps))
    for lamp in COLORS:
        members = (materials.lamps == lamp).nonzero()[:, 0]
        if len(members):
            tone = materials.base_color[members].amax(1)
            shares[members] = DIMMEST + (1 - DIMMEST) * (tone / tone.quantile(0.85).clamp_min(1e-4)).clamp_max(1) ** 2
    return shares


def emission(materials: Materials, switches: Iterable[str]) -> Tensor:
    """Linear RGB [N, 3] that each splat gives off."""
    levels = brightnesses(switches)
    if not any(levels.values()):
        return torch.zeros_like(materials.base_color)
    table = torch.zeros(256, 3)
    for lamp, level in levels.items():
        table[lamp] = level * torch.tensor(COLORS[lamp])
    return table[materials.lamps.long()] * glow(materials)[:, None]
