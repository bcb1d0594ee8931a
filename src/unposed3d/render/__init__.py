"""Differentiable Gaussian splatting: splats and cameras to colour, alpha and depth."""

from unposed3d.render.compositing import Rendering, composite, render
from unposed3d.render.projection import Projected, project

__all__ = ["Projected", "Rendering", "composite", "project", "render"]
