"""Fitting a shape to many views whose cameras are known."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from unposed3d.body import Shape, template
from unposed3d.body.space import bending_modes, denting_modes, piece_modes
from unposed3d.geometry.views import View
from unposed3d.reconstruction.shape.solver import FitLevel, Fitter, Prior

ROUGH = (FitLevel(4, 0.12), FitLevel(3, 0.05), FitLevel(3, 0.02))
FINE = (FitLevel(2, 0.02, 0.025), FitLevel(4, 0.008, 0.012))


def fit_posed_views(views: Sequence[View], size: Tensor) -> Shape:
    """The shape of a car of about `size`: the template, bent onto the outlines and then dented into place."""
    fitter = Fitter(views)
    shape = template().stretched(size / template().size)
    modes = [bending_modes(shape, 0.08), piece_modes(0.12)]
    shape = fitter.fit(shape, Prior(torch.cat(modes)), ROUGH)
    return fitter.fit(shape, Prior(torch.cat([denting_modes(shape, 0.025, 0.27), piece_modes(0.04)])), FINE)
