"""The picture on a wheel, and the point about which it must spin.

A photographed rim can lie a centimetre or more off the middle of its wheel. Spun about the axle it would wobble, so its
picture spins about its own centre instead.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from scipy.spatial import KDTree
from torch import Tensor

from unposed3d.body.chassis import Wheel
from unposed3d.body.splatting import normals_of
from unposed3d.body.surface import WHEEL_TEXELS
from unposed3d.geometry import Splats
from unposed3d.geometry.images import blur, luma, pixel_centres, ramp

# Lengths are in wheel radii.
RINGS = torch.linspace(0.42, 0.84, 15)  # where a rim's lip may be
RING_POINTS = 64
SEARCH_STEPS = (0.03, 0.005)  # each tried six times either way
USUAL_OFFSET = 0.25
STILL_EDGE = (0.92, 0.98)  # beyond this lie the arch's shadow and the wing's paint, which must not spin
MIN_FACING = 0.3  # tells the outer face from the tread


@dataclass(frozen=True, eq=False)
class Rim:
    splats: Tensor  # [N], the indices of the wheel's outer face
    places: Tensor  # [N, 2], their x and z from the axle
    picture: Tensor  # [3, texels, texels], over those x and z from -1 to 1
    centre: Tensor  # [2], of the rim in the picture

    @staticmethod
    def of(wheel: Wheel, splats: Splats, members: Tensor) -> Rim:
        """`members` are the indices of all the wheel's splats."""
        face = members[normals_of(splats[members])[:, 1] * math.copysign(1, wheel.centre[1]) > MIN_FACING]
        places = (splats.means[face] - torch.tensor(wheel.centre))[:, ::2] / wheel.radius
        nearest = KDTree(places).query(2 * pixel_centres(WHEEL_TEXELS, WHEEL_TEXELS) / WHEEL_TEXELS - 1)[1]
        picture = F.pad(splats[face].colors, (0, 0, 0, 1))[nearest].movedim(-1, 0)  # a face may have no splats
        return Rim(face, places, picture, find_centre(picture))

    def spun(self, angle: float) -> Tensor:
        """The change of colour [N, 3] that keeps the rim steady once its splats have rolled `angle` radians."""
        forwards = torch.tensor([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
        rolled = self.places @ forwards
        from_centre = rolled - self.centre
        turning = _read(self.picture, self.centre + from_centre @ forwards.T)
        still = ramp(from_centre.norm(dim=-1, keepdim=True) + self.centre.norm(), *STILL_EDGE)
        return torch.lerp(turning, _read(self.picture, rolled), still) - _read(self.picture, self.places)

    def centred(self) -> Tensor:
        """Colours [N, 3] with the rim on the axle, for a wheel that others will spin."""
        reach = self.places.norm(dim=-1, keepdim=True).clamp_max(STILL_EDGE[0] - self.centre.norm())
        return _read(self.picture, self.centre + reach * F.normalize(self.places, dim=-1))


def find_centre(picture: Tensor) -> Tensor:
    """The point [2] about which a wheel's picture has the crispest rings."""
    tone = blur(luma(picture).clamp_min(0).sqrt(), 0.7)
    angle = torch.arange(RING_POINTS) * math.tau / RING_POINTS
    rings = RINGS[:, None, None] * torch.stack([angle.cos(), angle.sin()], -1)
    centre, ticks = torch.zeros(2), torch.arange(-6.0, 7)
    for step in SEARCH_STEPS:
        tried = centre + step * torch.cartesian_prod(ticks, ticks)
        edges = _read(tone, tried[:, None, None] + rings, "bilinear").mean((2, 3)).diff()
        merit = (edges.square().sum(1) + 1e-5) * (-(tried / USUAL_OFFSET).square().sum(1)).exp()
        centre = tried[merit.argmax()]
    return centre


def _read(picture: Tensor, places: Tensor, mode: str = "bicubic") -> Tensor:
    values = F.grid_sample(picture[None], places.reshape(1, 1, -1, 2), mode, "border", align_corners=False)
    return values[0, :, 0].T.reshape(*places.shape[:-1], len(picture))
