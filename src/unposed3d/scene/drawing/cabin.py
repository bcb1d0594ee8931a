"""What shows through a car: in at one window, past the seats, and out at another. An asset's own glass is opaque."""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.asset import Vehicle
from unposed3d.body.parts import Part
from unposed3d.body.splatting import normals_of
from unposed3d.geometry import Cameras, Splats, colors_to_sh
from unposed3d.geometry.images import LUMA, ramp
from unposed3d.geometry.lens import Distortion
from unposed3d.render.distorted import render_distorted
from unposed3d.scene.cars.caching import per_vehicle
from unposed3d.scene.drawing.smoothing import averaged, averaged_by_color

FEWEST_SPLATS = 100  # of glass; fewer are strays
SILL = 0.06  # metres under the lowest glass, from which more is looked for
SNAPS, GLASSY = 2, (0.3, 0.5)  # the share of a splat's like neighbours that makes it glass
FRAME_SHARE = 0.05  # of glass among its neighbours, that makes a splat part of a window's frame
TINTED = (0.05, 0.3)  # the brightness in its photos of a pillar or blacked-out glass, and of clear glass
CLEAREST = 0.65  # what one pane leaves of a picture's values
ROWS, LEGROOM = (1.35, 2.2), 0.3  # metres behind the foot of the windscreen, and ahead of the last glass
# Ellipsoids: their centres' metres behind the row and under the roof, and their half-axes.
HEADREST, BACKREST = ((0.05, 0.29), (0.07, 0.13, 0.11)), ((0.0, 0.7), (0.14, 0.29, 0.36))
SEAT_OFFSET = 0.2  # to each side, in car widths


@dataclass(frozen=True, eq=False)
class Cabin:
    glass: Tensor  # [N], how surely each of the vehicle's splats is glass
    shell: Splats  # the panes, their frames and the wing mirrors; their grey is the share that they let through
    normals: Tensor  # of those
    seats: Tensor  # [S, 2, 3], the centres and half-axes of ellipsoids

    def clearness(self, camera: Cameras, distortion: Distortion | None) -> Tensor:
        """The share of each pixel [H, W] that comes from beyond the car. The camera is in the vehicle frame."""
        eye = camera.position
        is_near = (self.shell.means - eye) * self.normals @ torch.ones(3) < 0
        far = (~is_near & (self.shell.colors[:, 0] > 0.01)).nonzero()[:, 0]
        sides = is_near.nonzero()[:, 0], far[~self._meets_seat(eye, self.shell.means[far])]
        entering, leaving = (render_distorted(self.shell[side], camera, distortion).color[0] for side in sides)
        return entering * leaving

    def _meets_seat(self, eye: Tensor, ends: Tensor) -> Tensor:
        centres, half_axes = self.seats[:, None].unbind(2)
        rays, offsets = F.normalize((ends - eye) / half_axes, dim=-1), (centres - eye) / half_axes
        return (offsets.square().sum(-1) - (rays @ offsets.mT)[..., 0].square() < 1).any(0)


@per_vehicle
def cabin_of(vehicle: Vehicle) -> Cabin | None:
    """None if the vehicle has no glass."""
    is_glass = vehicle.body_for("a cabin").parts == Part.GLASS
    if is_glass.sum() < FEWEST_SPLATS:
        return None
    (back, _, sill), (front, _, _) = vehicle.splats.means[is_glass].quantile(torch.tensor([0.01, 0.99]), 0).tolist()
    upper = (vehicle.splats.means[:, 2] > sill - SILL).nonzero()[:, 0]
    shell = vehicle.splats[upper]
    # The parts' borders are only predicted.
    glass = ramp(averaged_by_color(is_glass[upper].float(), shell.means, shell.colors, SNAPS), *GLASSY)
    clarity = CLEAREST * glass * ramp(shell.colors @ torch.tensor(LUMA), *TINTED)
    is_frame = averaged(glass[None], shell.means)[0] > FRAME_SHARE
    kept = (is_frame | (shell.means[:, 1].abs() > vehicle.width / 2)).nonzero()[:, 0]
    shell = replace(shell, sh=colors_to_sh(clarity[:, None].expand(-1, 3)))[kept]
    seats = [
        [(front - row - behind, side * SEAT_OFFSET * vehicle.width, vehicle.height - under), half_axes]
        for row in ROWS
        if row == ROWS[0] or front - row > back + LEGROOM
        for side in (1, -1)
        for (behind, under), half_axes in (HEADREST, BACKREST)
    ]
    return Cabin(
        torch.zeros(len(is_glass)).index_copy_(0, upper, glass),
        shell,
        normals_of(shell).contiguous(),
        torch.tensor(seats),
    )
