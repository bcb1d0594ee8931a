"""Drawing through a lens that bends straight lines. Each splat is bent on its own, so no image is resampled."""

from __future__ import annotations

import roma
import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.geometry import Cameras, Splats
from unposed3d.geometry.lens import Distortion, pixels_of
from unposed3d.render.compositing import Rendering, composite
from unposed3d.render.conventions import BLUR_VARIANCE, NEAR_PLANE
from unposed3d.render.projection import Projected, project

NUDGE = 1e-3  # radians: the step by which the lens's slope is measured
MARGIN = 0.5  # share of the image, past each edge, beyond which splats are left out


def render_distorted(
    splats: Splats, camera: Cameras, distortion: Distortion | None, background: float | Tensor = 0.0
) -> Rendering:
    """Like `render`, for one unbatched camera. Nothing behind the camera's plane is drawn, even by a fisheye."""
    return composite(project_distorted(splats, camera, distortion), background)


def project_distorted(splats: Splats, camera: Cameras, distortion: Distortion | None) -> Projected:
    """Like `project`, for one unbatched camera."""
    straight = project(splats, camera)
    if distortion is None:
        return straight
    points = camera.to_camera_frame(splats.means)
    turns = roma.unitquat_to_rotmat(roma.quat_wxyz_to_xyzw(F.normalize(splats.wxyz)))
    step = NUDGE * points.norm(dim=-1, keepdim=True).clamp_min(NEAR_PLANE)
    nudged = points + step * (turns.permute(2, 0, 1) @ camera.rotation.T)  # along each splat's three axes
    centres, tips = (pixels_of(rays, camera.intrinsics, distortion) for rays in (points, nudged))
    across, down = ((tips - centres) / step * splats.scales.T[..., None]).unbind(-1)

    xx, yy = (axis.square().sum(0) + BLUR_VARIANCE for axis in (across, down))
    xy = (across * down).sum(0)
    conic = torch.stack([yy, -xy, xx]) / (xx * yy - xy * xy).clamp_min(BLUR_VARIANCE**2)
    near_image = ((centres / torch.tensor([camera.width, camera.height]) - 0.5).abs() < 0.5 + MARGIN).all(-1)
    footprints = torch.stack([*centres.T, *conic, splats.opacities * near_image, points[:, 2]])
    return Projected.from_footprints(footprints, straight.colors, camera.width, camera.height)
