"""Matching a car's colours to a scene's light: the paper's harmonizer, and the 2D teacher that it is fitted to."""

from unposed3d.scene.harmonizing.distillation import Backdrop, Teacher
from unposed3d.scene.harmonizing.harmonizer import harmonize
from unposed3d.scene.harmonizing.teacher import load_teacher

__all__ = ["Backdrop", "Teacher", "harmonize", "load_teacher"]
