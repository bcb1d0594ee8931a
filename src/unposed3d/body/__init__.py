"""The surface that all cars share: a shell, four wheels and two wing mirrors, painted by one atlas."""

from unposed3d.body.shape import Shape
from unposed3d.body.splatting import to_splats
from unposed3d.body.surface import Surface
from unposed3d.body.template import template

__all__ = ["Shape", "Surface", "template", "to_splats"]
