"""Learns the archetypes: each is the average of similar cars, lined up so that their edges stay sharp."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.body import Shape, grid
from unposed3d.body.parts import Part
from unposed3d.body.surface import SHELL
from unposed3d.body.warping import find_flow, guide, warp
from unposed3d.geometry.images import blur, ramp
from unposed3d.geometry.patches import beyond_outline, largest_patch
from unposed3d.model.archetypes import Archetypes
from unposed3d.training.cache import Record
from unposed3d.training.painter.textures import SKY_SHEEN

MEMBERS = 12
CANDIDATES = 30
LEADER_SHARE = 0.35
LEADER_WEIGHT = 2.0  # of the car that the others are lined up with
BADGE_REACH = 0.13  # metres from the centre line
COVER_RIDGE = 0.03
SCREEN_EDGE, SCREEN_DEPTH = 0.006, 0.15  # metres: the blur of a screen's outline, and how far it may curve


def _medoids(distances: Tensor, count: int) -> list[int]:
    """Greedily, the rows of `distances` [candidates, cars] that bring every car nearest to a chosen one."""
    nearest, chosen = distances.amax(0), []
    for _ in range(count):
        chosen.append(int(torch.minimum(distances, nearest).sum(1).argmin()))
        nearest = torch.minimum(nearest, distances[chosen[-1]])
    return chosen


def _average(members: Sequence[Record], flows: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Layers [4, H, W] such that colour = base + cover × paint fits the members best, and their parts."""
    aligned = [
        warp(torch.cat([car["texture"].float().mean(0), car["parts"].float()])[SHELL], flow)
        for car, flow in zip(members, flows, strict=True)
    ]
    colors, parts = torch.stack(aligned).split([3, len(Part)], 1)
    paints = torch.stack([car["paint"] for car in members])[..., None, None]
    weight = (-6 * blur((parts - parts[0]).abs().sum(1, True), 1.0)).exp() + 0.003
    weight = weight * (1 - 0.8 * ramp(paints.std(1, keepdim=True), 0.02, 0.1))  # vivid paint tints what it is near
    weight[0] = LEADER_WEIGHT
    weight = weight / weight.sum(0)

    mean_color, mean_paint, mean_parts = ((weight * values).sum(0) for values in (colors, paints, parts))
    covariance = (weight * (colors - mean_color) * (paints - mean_paint)).sum((0, 1))
    variance = (weight * (paints - mean_paint).square()).sum((0, 1))
    cover = ((covariance + COVER_RIDGE * 0.85 * mean_parts[Part.PAINT]) / (variance + COVER_RIDGE)).clamp(0, 1.2)
    cover = cover * (0.15 + 0.85 * mean_parts[Part.PAINT])
    base = mean_color - cover * mean_paint
    base = torch.lerp(base, base.mean(0), ramp(mean_parts[Part.PAINT], 0.6, 0.9) * (base[0] - base[1] < 0.1))
    return torch.cat([base, cover[None]]), mean_parts


def _with_plain_roof(shape: Shape, layers: Tensor, parts: Tensor) -> tuple[Tensor, Tensor]:
    """Photos barely show roofs, so what the fits hold there is mostly noise."""
    points = grid.resample(shape.shell, *layers.shape[1:])
    roof = ramp(grid.normals(points)[..., 2], 0.7, 0.85) * ramp(points[..., 2] - shape.size[2], -0.16, -0.12)
    roof = roof * (1 - parts[Part.GLASS])
    plain = torch.tensor([SKY_SHEEN] * 3 + [1 - SKY_SHEEN]).view(4, 1, 1)
    return layers.lerp(plain, roof), parts.lerp(torch.eye(len(Part))[Part.PAINT].view(-1, 1, 1), roof)


def _convex_cover(points: Tensor, region: Tensor) -> Tensor:
    """Soft cover [H, W] of the convex outline of a screen's `region` [H, W], as seen square on."""
    profile = points[..., ::2] - points[region][:, ::2].mean(0)
    depth, along = (profile @ torch.linalg.eigh(profile[region].T.cov()).eigenvectors).unbind(-1)
    places = torch.stack([along, points[..., 1]], -1)
    outside = beyond_outline(places, torch.cat([places[region], places[region] * grid.MIRROR[:2]]))
    return ramp(outside, SCREEN_EDGE, -SCREEN_EDGE) * (depth.abs() < SCREEN_DEPTH)


def _with_clean_screens(shape: Shape, layers: Tensor, parts: Tensor) -> tuple[Tensor, Tensor]:
    """Fill the windscreen and the rear window out to their convex outlines. Reflections eat into them."""
    points = grid.resample(shape.shell, *layers.shape[1:])
    forwards, sideways, _ = grid.normals(points).unbind(-1)
    for end in (1, -1):
        facing = (end * forwards > 0.15) & (sideways < 0.55) & (points[..., 2] > shape.mirror[0, 2] - 0.15)
        labelled = facing & (blur(parts[Part.GLASS], 1.5) > 0.45)
        if labelled.sum() < 100:
            continue
        glass = largest_patch(labelled)
        screen = _convex_cover(points, glass)
        clear = (glass & (parts[Part.GLASS] > 0.7)).float()[None]
        sums = torch.cat([layers[:3] * clear, clear])
        sums = blur(sums, 4.0) + 0.1 * sums.mean((1, 2), keepdim=True)
        layers = layers.lerp(F.pad(sums[:3] / (sums[3] + 1e-9), (0, 0, 0, 0, 0, 1)), screen)
        parts = parts.lerp(torch.eye(len(Part))[Part.GLASS].view(-1, 1, 1), screen)
    return layers, parts


def _without_badges(shape: Shape, layers: Tensor, plate: Tensor) -> Tensor:
    """Carry the grille and the boot lid across the centre line, where the makers' badges sit."""
    points = grid.resample(shape.shell, *layers.shape[1:]).flatten(0, 1)
    x, y, _ = points.T
    at_ends, plate = x.abs() > 0.33 * shape.size[0], plate.flatten()
    middle = (at_ends & (y < BADGE_REACH)).nonzero()[:, 0]
    beside = (at_ends & (y > BADGE_REACH) & (y < BADGE_REACH + 0.03)).nonzero()[:, 0]
    weights = torch.tensor([0.3, 0, 1])  # level stripes matter more than depth
    source = beside[torch.cdist(points[middle] * weights, points[beside] * weights).argmin(1)]
    flat = layers.flatten(1).clone()
    flat[:, middle] = flat[:, middle].lerp(flat[:, source], 1 - torch.maximum(plate[middle], plate[source]))
    return flat.view_as(layers)


def learn_archetypes(archetypes: Archetypes, cars: Sequence[Record]) -> None:
    guides = torch.stack([guide(Shape(car["shape"]), car["parts"][SHELL].float()) for car in cars])
    distances = torch.cdist(guides.flatten(1), guides.flatten(1))
    # White and silver cars lead, because their lamps, glass and trim stand out from their paint.
    paints = torch.stack([car["paint"] for car in cars])
    paleness = paints.mean(1) - 4 * paints.std(1)
    pale = paleness.argsort(descending=True)[: math.ceil(LEADER_SHARE * len(cars))]
    for number, leader in enumerate(pale[_medoids(distances[pale], len(archetypes.shapes))].tolist()):
        candidates = distances[leader].argsort()[:CANDIDATES].tolist()
        matches = {index: find_flow(guides[index], guides[leader]) for index in candidates}
        members = sorted(candidates, key=lambda index: matches[index][1])[:MEMBERS]
        layers, parts = _average([cars[index] for index in members], [matches[index][0] for index in members])
        shape = Shape(cars[leader]["shape"])
        layers, parts = _with_clean_screens(shape, *_with_plain_roof(shape, layers, parts))
        archetypes.store(number, shape, _without_badges(shape, layers, parts[Part.PLATE]), parts)
