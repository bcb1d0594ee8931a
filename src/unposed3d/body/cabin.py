"""A plain cabin, made up to fit the windows: a dashboard, seats and perhaps a driver, as rounded boxes."""

from __future__ import annotations

import math
from dataclasses import dataclass

import roma
import torch
from torch import Tensor

from unposed3d.body.skin import areas_of, weighted_median
from unposed3d.body.splatting import flat_splats
from unposed3d.geometry import Splats

ROWS, LEGROOM = (1.42, 2.25), 0.35  # metres behind the foot of the windscreen, and ahead of the last glass
SEAT_OFFSET = 0.19  # to each side, in car widths
RECLINE = math.radians(18)
UPHOLSTERY, DASHBOARD, CLOTHES, SKIN = 0.11, 0.035, 0.07, 0.3  # base colours, all grey
SPLAT_STEP = 0.035  # metres


@dataclass(frozen=True)
class Furnishing:
    centre: tuple[float, float, float]
    half_extents: tuple[float, float, float]
    grey: float
    recline: float = 0.0  # radians that its top leans back
    squareness: float = 3.5  # 2 is an ellipsoid

    def grid(self, rows: int, columns: int) -> Tensor:
        """Points [rows + 1, columns + 1, 3], closed at the top, the bottom and all the way round."""
        latitude = torch.linspace(0, math.pi, rows + 1)[:, None]
        longitude, girth = torch.arange(columns + 1) % columns * math.tau / columns, latitude.sin().clamp_min(0)
        sphere = torch.stack(
            [girth * longitude.cos(), girth * longitude.sin(), latitude.cos().expand(-1, columns + 1)], -1
        )
        box = sphere / torch.linalg.vector_norm(sphere, self.squareness, dim=-1, keepdim=True)
        turn = roma.rotvec_to_rotmat(torch.tensor([0.0, -self.recline, 0]))
        return torch.tensor(self.centre) + box * torch.tensor(self.half_extents) @ turn.T

    def splats(self) -> Splats:
        x, y, z = self.half_extents
        rows, columns = (max(math.ceil(span / SPLAT_STEP), 8) for span in (2 * (z + max(x, y)), 6 * max(x, y)))
        points = self.grid(rows, columns)
        pieces = (points, *torch.gradient(points, dim=(1, 0)))
        places, across, down = (piece[1:-1, :-1].flatten(0, 1) for piece in pieces)
        return flat_splats(places, across, down, self.grey)


@dataclass(frozen=True)
class Cabin:
    """Its extent in metres, as the windows give it."""

    back: float
    front: float
    sill: float
    roof: float
    width: float

    @staticmethod
    def behind(panes: Splats, width: float, height: float) -> Cabin | None:
        if not len(panes):
            return None
        low, high = (weighted_median(panes.means, areas_of(panes), share).tolist() for share in (0.005, 0.995))
        return Cabin(low[0], high[0], low[2], height, width)

    def furnishings(self, driver: bool = False) -> list[Furnishing]:
        side, head = SEAT_OFFSET * self.width, self.roof - 0.29
        pieces = [
            Furnishing((self.front - 0.42, 0, self.sill - 0.1), (0.32, 0.37 * self.width, 0.11), DASHBOARD, 0, 5),
            Furnishing((self.front - 0.66, side, self.sill - 0.01), (0.1, 0.17, 0.07), DASHBOARD),
            Furnishing((self.front - 0.86, side, self.sill - 0.09), (0.025, 0.18, 0.18), DASHBOARD, -RECLINE, 2),
        ]
        for number, row in enumerate(ROWS):
            x = self.front - min(row, self.front - self.back - 0.3) if number == 0 else self.front - row
            for y in (side, -side) if number == 0 or x > self.back + LEGROOM else ():
                top = head - 0.07 * number
                pieces.append(Furnishing((x - 0.08, y, top), (0.055, 0.115, 0.095), UPHOLSTERY, RECLINE / 2))
                pieces.append(Furnishing((x + 0.04, y, top - 0.42), (0.08, 0.25, 0.33), UPHOLSTERY, RECLINE))
            if driver and number == 0:
                pieces.append(Furnishing((x + 0.1, side, head + 0.03), (0.095, 0.078, 0.115), SKIN, 0, 2))
                pieces.append(Furnishing((x + 0.18, side, head - 0.37), (0.12, 0.23, 0.29), CLOTHES, RECLINE, 2.8))
        return pieces
