"""Fitting a shape and cameras to masked views, by Gauss-Newton under a Gaussian prior."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from unposed3d.body import Shape, grid
from unposed3d.body.surface import in_wheel_arch
from unposed3d.geometry import Cameras
from unposed3d.geometry.views import View
from unposed3d.reconstruction.shape.agreement import add_agreement, edge_image
from unposed3d.reconstruction.shape.camera_corrections import CORRECTIONS, corrected, sensitivity
from unposed3d.reconstruction.shape.equations import NormalEquations, cauchy_weight
from unposed3d.reconstruction.shape.outline import Outline
from unposed3d.reconstruction.shape.rim_term import rim_points, rim_residuals

SHELL_SAMPLES = (48, 144)
SHELL_POINTS = SHELL_SAMPLES[0] * SHELL_SAMPLES[1]
TYRE_SAMPLES = 64  # around each of the eight rings
ZOOM_DRIFT = 0.015  # of the log focal length, between views through one lens
OUTLINE_STRENGTH = 0.5  # neighbouring samples of an outline are far from independent


@dataclass(frozen=True)
class FitLevel:
    """A few steps at one level of detail."""

    steps: int
    tolerance: float  # metres between a rim and an outline that count as a fair match
    edge_scale: float | None = None  # metres; None fits the outlines alone
    rims: bool = False  # also fit the wheels' rims in those edges


@dataclass(frozen=True)
class Prior:
    """How far a fit may move from where it starts, in standard deviations."""

    modes: Tensor  # [K, shape values]
    cameras: Tensor | None = None  # [views, CORRECTIONS]; None holds the cameras still
    same_lens: Tensor | None = None  # [views, views], true for views that should zoom together


def sample_points(shape: Shape) -> Tensor:
    """Points [..., P, 3] all over the left side, the shell's first. Linear in the shape's vector."""
    shell = grid.resample(shape.shell, *SHELL_SAMPLES).flatten(-3, -2)
    return torch.cat(
        [shell, shape.tyre_rings(TYRE_SAMPLES).flatten(-4, -2), shape.mirror_grid(8, 16).flatten(-3, -2)], -2
    )


def _tie_zooms(equations: NormalEquations, same_lens: Tensor, values: Tensor) -> None:
    zooms = slice(equations.cameras.start + CORRECTIONS - 1, None, CORRECTIONS)
    stiffness = (torch.eye(len(same_lens)) - same_lens / same_lens.sum(1)) / ZOOM_DRIFT**2
    equations.hessian[zooms, zooms] += stiffness
    equations.gradient[zooms] += stiffness @ values[zooms]


class Fitter:
    """Fits to one set of views. Each call to `fit` starts from the cameras that the last one left."""

    def __init__(self, views: Sequence[View], tyre_margin: float = 0.0) -> None:
        """`tyre_margin` is how many metres the masks are expected to reach beyond the tyres."""
        self.sizes, self.tyre_margin = [(view.camera.width, view.camera.height) for view in views], tyre_margin
        self.views = [view.shrunk() for view in views]
        self.outlines = [Outline(view) for view in self.views]

    @property
    def cameras(self) -> list[Cameras]:
        """As fitted so far, for the views that were given."""
        return [view.camera.resized(*size) for view, size in zip(self.views, self.sizes, strict=True)]

    @torch.no_grad()
    def fit(self, start: Shape, prior: Prior, stages: Sequence[FitLevel]) -> Shape:
        modes, views = len(prior.modes), len(self.views)
        basis = sample_points(Shape(prior.modes)).permute(1, 2, 0).contiguous()  # [P, 3, K]
        rim_basis = rim_points(Shape(prior.modes)).movedim(0, -1).contiguous()
        camera_spread = torch.zeros(views, CORRECTIONS) if prior.cameras is None else prior.cameras
        spread = torch.cat([torch.ones(modes), camera_spread.flatten()])
        unknowns = torch.zeros_like(spread)
        shape, first_views = start, self.views

        for stage in stages:
            edges = [edge_image(view, stage.edge_scale) for view in self.views] if stage.edge_scale else []
            for _ in range(stage.steps):
                equations, points = NormalEquations(modes, views), sample_points(shape)
                self._add_outlines(equations, points, basis, stage.tolerance)
                if edges:
                    self._add_agreement(equations, shape, points[:SHELL_POINTS], basis[:SHELL_POINTS], edges)
                if stage.rims:
                    self._add_rims(equations, rim_points(shape), rim_basis, edges)
                if prior.same_lens is not None:
                    _tie_zooms(equations, prior.same_lens, unknowns * spread)
                unknowns = equations.solve(unknowns, spread)
                shape = Shape(start.vector + unknowns[:modes] @ prior.modes)
                corrections = unknowns[modes:].view(views, -1) * camera_spread
                self.views = [
                    replace(view, camera=corrected(view.camera, correction))
                    for view, correction in zip(first_views, corrections, strict=True)
                ]
        return shape

    def _add_outlines(self, equations: NormalEquations, left: Tensor, basis: Tensor, tolerance: float) -> None:
        points = grid.both_sides(left).flatten(0, 1)
        for number, (view, outline) in enumerate(zip(self.views, self.outlines, strict=True)):
            matches = outline.match(view.camera.project(points)[0], reach=0.03 + 2 * tolerance)
            derivative = sensitivity(view.camera, points[matches.index], matches.normal * outline.pixel)
            on_right = (matches.index >= len(left))[:, None]
            to_left = torch.where(on_right, derivative.to_point * grid.MIRROR, derivative.to_point)
            index = matches.index % len(left)
            on_tyre = (index >= SHELL_POINTS) & (index < SHELL_POINTS + 8 * TYRE_SAMPLES)
            excess = matches.excess * outline.pixel + self.tyre_margin * on_tyre
            by_mode = (to_left[:, None] @ basis[index])[:, 0]
            weight = OUTLINE_STRENGTH * cauchy_weight(excess, max(tolerance, outline.pixel))
            equations.add(number, by_mode, derivative.to_camera, excess, weight)

    def _add_agreement(
        self, equations: NormalEquations, shape: Shape, points: Tensor, basis: Tensor, edges: list[Tensor]
    ) -> None:
        normals = grid.normals(points.unflatten(0, SHELL_SAMPLES)).flatten(0, 1)
        shown = ((normals[:, 2] > -0.8) & ~in_wheel_arch(shape, points)).nonzero()[:, 0]
        bulges = (normals[:, None] @ basis)[shown, 0]
        add_agreement(equations, edges, [view.camera for view in self.views], points[shown], normals[shown], bulges)

    def _add_rims(self, equations: NormalEquations, points: Tensor, basis: Tensor, edges: list[Tensor]) -> None:
        for number, (view, image) in enumerate(zip(self.views, edges, strict=True)):
            if rows := rim_residuals(view.camera, image, points, basis):
                equations.add(number, *rows)

    def misfits(self, shape: Shape) -> Tensor:
        """The mean distance in metres between the shape's rim and each view's outline [views]."""
        points = grid.both_sides(sample_points(shape)).flatten(0, 1)
        return torch.stack(
            [
                outline.match(view.camera.project(points)[0], 0.1).excess.abs().nanmean() * outline.pixel
                for view, outline in zip(self.views, self.outlines, strict=True)
            ]
        ).nan_to_num()
