"""KITTI's layouts."""

from unposed3d.datasets.kitti.cars import KINDS, read, recognises

__all__ = ["KINDS", "read", "recognises"]
