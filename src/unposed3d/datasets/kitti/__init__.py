"""KITTI's layouts."""

from unposed3d.datasets.kitti.cars import read, recognises

__all__ = ["read", "recognises"]
