"""Rectangles of whole pixels, to which the work on each car is confined."""

from __future__ import annotations

from types import EllipsisType
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image, ImageDraw
from scipy.spatial import ConvexHull
from torch import Tensor


class Window(NamedTuple):
    x0: int
    y0: int
    x1: int  # past the last pixel
    y1: int

    @staticmethod
    def around(pixels: Tensor, margin: float = 0.0) -> Window:
        """The least window that holds (x, y) `pixels` [N, 2] and a margin."""
        low, high = pixels.clamp(-1e6, 1e6).aminmax(dim=0)
        return Window(*torch.cat([(low - margin).floor(), (high + margin).ceil()]).int().tolist())

    @property
    def width(self) -> int:
        return max(self.x1 - self.x0, 0)

    @property
    def height(self) -> int:
        return max(self.y1 - self.y0, 0)

    @property
    def area(self) -> int:
        return self.width * self.height

    @property
    def slices(self) -> tuple[EllipsisType, slice, slice]:
        """Indexes an image [..., H, W]."""
        return ..., slice(self.y0, self.y0 + self.height), slice(self.x0, self.x0 + self.width)

    def __and__(self, other: Window) -> Window:
        return Window(max(self.x0, other.x0), max(self.y0, other.y0), min(self.x1, other.x1), min(self.y1, other.y1))

    def inside(self, other: Window) -> tuple[EllipsisType, slice, slice]:
        """Indexes this window's part of an image of the `other` one."""
        return Window(self.x0 - other.x0, self.y0 - other.y0, self.x1 - other.x0, self.y1 - other.y0).slices

    def hull(self, pixels: Tensor) -> Tensor:
        """A bool image of this window, true inside the convex hull of `pixels` [N, 2]."""
        points = (pixels - torch.tensor([self.x0, self.y0])).clamp(-1e5, 1e5).double().numpy()
        canvas = Image.new("1", (self.width, self.height))
        corners = points[ConvexHull(points, qhull_options="QJ").vertices]
        ImageDraw.Draw(canvas).polygon(corners.ravel().tolist(), fill=1)
        return torch.from_numpy(np.asarray(canvas.convert("L")) > 0)
