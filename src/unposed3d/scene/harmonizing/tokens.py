"""Texture tokens of a finished asset: patches of splats that lie together, face the same way and are of one part."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.asset import Vehicle
from unposed3d.body.parts import Part
from unposed3d.body.splatting import normals_of

TOKENS = 160
FEATURES = 9 + len(Part)
CANDIDATES = 4096  # splats among which the patches' centres are chosen
PLACE_REACH, NORMAL_REACH, PART_REACH = 0.07, 0.35, 0.6  # how far a patch extends; place is in car lengths
CHUNK = 4096


def surface_normals(vehicle: Vehicle) -> Tensor:
    """Outward normals [N, 3]. Splats with no surface under them take those of a rounded box."""
    if vehicle.body is None:
        half = torch.tensor([vehicle.length, vehicle.width, vehicle.height]) / 2
        return F.normalize((vehicle.splats.means / half - torch.tensor([0, 0, 1])) ** 3 / half, dim=-1)
    return normals_of(vehicle.splats)


def _farthest_points(points: Tensor, count: int) -> Tensor:
    """The indices of `count` points that are spread over all of them."""
    chosen, nearest = [torch.tensor(0)], torch.full((len(points),), math.inf)
    planes = points.T.contiguous()
    while len(chosen) < count:
        nearest = nearest.minimum((planes - planes[:, chosen[-1], None]).square().sum(0))
        chosen.append(nearest.argmax())
    return torch.stack(chosen)


def _shares(keys: Tensor, centres: Tensor) -> Tensor:
    """A softmax of minus half the squared distances. The floor keeps slow, denormal numbers out."""
    scores = torch.addmm(-0.5 * centres.square().sum(-1), keys, centres.T)
    return scores.sub_(scores.amax(-1, keepdim=True)).clamp_min_(-20).softmax(-1)


@dataclass(frozen=True)
class TextureTokens:
    """Patches overlap softly, so that what the tokens decide leaves no seams on the car."""

    features: Tensor  # [tokens, FEATURES]: mean place, normal, colour and part
    keys: Tensor  # [splats, D], in which patches are round
    centres: Tensor  # [tokens, D]

    @staticmethod
    def of(vehicle: Vehicle) -> TextureTokens:
        splats, normals = vehicle.splats, surface_normals(vehicle)
        places = (splats.means - torch.tensor([0, 0, vehicle.height / 2])) / vehicle.length
        parts = torch.zeros(len(splats), len(Part))
        if vehicle.body:
            parts.scatter_(1, vehicle.body.parts.long()[:, None], 1.0)
        keys = torch.cat([places / PLACE_REACH, normals / NORMAL_REACH, parts / PART_REACH], -1)

        some = torch.randperm(len(splats), generator=torch.Generator().manual_seed(0))[:CANDIDATES]
        centres = keys[some][_farthest_points(keys[some], min(TOKENS, len(some)))]
        members = F.normalize(_shares(keys[some], centres), p=1, dim=0).T
        traits = torch.cat([3 * places[some], normals[some], 2 * splats.colors[some] - 1, parts[some]], -1)
        return TextureTokens(members @ traits, keys, members @ keys[some])

    def shares(self, splats: Tensor) -> Tensor:
        """How much each of the numbered splats belongs to each token [len(splats), tokens]."""
        return _shares(self.keys[splats], self.centres)

    def spread(self, values: Tensor) -> Tensor:
        """The tokens' `values` [tokens, C] at every splat [splats, C]."""
        return torch.cat([_shares(keys, self.centres) @ values for keys in self.keys.split(CHUNK)])
