"""Fitting a camera to a masked photo with the asset frozen, by Gauss-Newton on the rendered image."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.geometry import Cameras, Splats
from unposed3d.geometry.images import blur, pixel_centres, resize
from unposed3d.geometry.views import View
from unposed3d.reconstruction.shape.camera_corrections import corrected, sensitivity
from unposed3d.reconstruction.shape.equations import NormalEquations, cauchy_weight
from unposed3d.render import render

STAGES = ((48, 1.5, 4), (64, 1.0, 4), (128, 0.8, 4))  # the image's width, its blur in pixels, and the steps
DOUBT = torch.tensor([0.1, 0.1, 0.05, 0.5, 0.5, 0.2, 0.25])  # of the start; see fitting.poses.CORRECTIONS
CHANNEL_WEIGHTS = torch.tensor([0.3, 0.3, 0.3, 1.0]).view(4, 1)  # red, green, blue, silhouette
NOISE = 0.15
INDEPENDENT_PIXELS = 2000  # how many an image counts as


def fit_camera(splats: Splats, view: View) -> Cameras:
    """The camera near the view's own from which the splats look most like it."""
    unknowns, truth = torch.zeros_like(DOUBT), torch.cat([view.on_white(), view.mask[None]])
    for width, sigma, steps in STAGES:
        height = round(width * view.camera.height / view.camera.width)
        wanted, start = blur(resize(truth, width, height), sigma), view.camera.resized(width, height)
        for _ in range(steps):
            equations = _linearize(splats, corrected(start, unknowns * DOUBT), wanted, sigma)
            unknowns = equations.solve(unknowns, DOUBT)
    return corrected(view.camera, unknowns * DOUBT)


def _linearize(splats: Splats, camera: Cameras, wanted: Tensor, sigma: float) -> NormalEquations:
    # Drawn larger and shrunk, because the renderer fattens splats that are smaller than a pixel.
    drawn = render(splats, camera.resized(2 * camera.width, 2 * camera.height), background=1.0)
    layers = torch.cat([drawn.color.clamp(0, 1), drawn.alpha[None], (drawn.depth * drawn.alpha)[None]])
    layers = blur(F.avg_pool2d(layers, 2), sigma)
    near = layers[3] > 0.01
    rays = F.pad(pixel_centres(camera.width, camera.height)[near], (0, 1), value=1) @ camera.intrinsics.inverse().T
    points = (rays * (layers[4] / layers[3])[near, None] - camera.translation) @ camera.rotation

    slopes = torch.stack(torch.gradient((layers[:4] + wanted) / 2, dim=(2, 1)), -1)[:, near]
    by_camera = sensitivity(camera, points.repeat(4, 1), -slopes.flatten(0, 1)).to_camera
    residual = (layers[:4] - wanted)[:, near]
    weight = CHANNEL_WEIGHTS * cauchy_weight(residual, NOISE) * INDEPENDENT_PIXELS / near.numel()
    equations = NormalEquations(modes=0, views=1)
    equations.add(0, by_camera[:, :0], by_camera, residual.flatten(), weight.flatten())
    return equations
