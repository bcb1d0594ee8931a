"""The generic car that every fit starts from."""

from __future__ import annotations

from functools import cache

import numpy as np
import torch

from unposed3d.body import grid
from unposed3d.body.shape import SHELL_COLUMNS, SHELL_ROWS, Shape

# Curves from the top centre line, down the left side, to the middle of the floor, keyed by how far
# along the grid's columns they lie. Points are (x, y, z) in centimetres.
# fmt: off
MERIDIANS = {
    0.000: [(205, 0, 89), (215, 0, 85), (224, 0, 78), (230, 0, 62), (232, 0, 42), (222, 0, 22), (190, 0, 22)],
    0.075: [(192, 0, 93), (203, 30, 87), (216, 45, 78), (223, 46, 62), (226, 46, 42), (215, 45, 22), (180, 0, 22)],
    0.155: [(172, 0, 97), (183, 50, 91), (192, 76, 80), (199, 81, 62), (202, 82, 42), (192, 78, 22), (165, 0, 21)],
    0.245: [(142, 0, 103), (140, 55, 100), (140, 83, 94), (140, 92, 72), (140, 92, 42), (140, 87, 20), (135, 0, 20)],
    0.325: [(110, 0, 107), (97, 60, 106), (88, 83, 100), (88, 91, 76), (88, 91, 42), (88, 86, 20), (90, 0, 20)],
    0.455: [(28, 0, 151), (15, 60, 145), (20, 83, 102), (20, 91, 78), (20, 91, 42), (20, 86, 20), (20, 0, 20)],
    0.570: [(-50, 0, 155), (-50, 58, 150), (-50, 83, 104), (-50, 91, 80), (-50, 91, 42), (-50, 86, 20), (-50, 0, 20)],
    0.710: [(-135, 0, 148), (-125, 56, 143), (-135, 82, 108), (-135, 92, 78), (-135, 92, 44), (-135, 87, 22), (-130, 0, 22)],
    0.835: [(-185, 0, 125), (-178, 52, 120), (-193, 73, 105), (-202, 81, 75), (-203, 83, 48), (-195, 78, 30), (-165, 0, 28)],
    0.920: [(-200, 0, 117), (-205, 30, 113), (-217, 44, 102), (-222, 47, 75), (-227, 47, 50), (-217, 45, 31), (-180, 0, 30)],
    1.000: [(-210, 0, 114), (-217, 0, 111), (-223, 0, 102), (-227, 0, 75), (-232, 0, 50), (-223, 0, 31), (-190, 0, 30)],
}
# fmt: on
FLOOR_ROWS = 3  # the rows of the grid that cover the underside
TOP_DENSITY = 0.6  # rows per metre on the roof and bonnet, relative to the sides
WHEELS = [(1.40, 0.90, 0.335, 0.23), (-1.35, 0.90, 0.335, 0.23)]
WING_MIRROR = [(0.58, 0.95, 1.09), (0.055, 0.11, 0.07)]


def _spread_rows(meridian: np.ndarray) -> np.ndarray:
    """A meridian's point for every row of the grid."""
    lengths = np.linalg.norm(np.diff(meridian[:-1], axis=0), axis=1)
    lengths[0] *= TOP_DENSITY
    knots = [0, *(np.cumsum(lengths) / lengths.sum() * (SHELL_ROWS - FLOOR_ROWS)), SHELL_ROWS]
    return np.stack([np.interp(np.arange(SHELL_ROWS) + 0.5, knots, axis) for axis in meridian.T], -1)


@cache
def template() -> Shape:
    curves = np.stack([_spread_rows(np.array(points) / 100) for points in MERIDIANS.values()], -1)
    columns = (np.arange(SHELL_COLUMNS) + 0.5) / SHELL_COLUMNS
    shell = np.apply_along_axis(lambda knots: np.interp(columns, list(MERIDIANS), knots), -1, curves)
    rounded = grid.resample(torch.from_numpy(shell).float().mT, SHELL_ROWS, SHELL_COLUMNS)
    return Shape.from_pieces(rounded, torch.tensor(WHEELS), torch.tensor(WING_MIRROR))
