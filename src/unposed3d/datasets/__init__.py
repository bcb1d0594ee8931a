"""Readers of data sets, one file per layout."""

from unposed3d.datasets.nerfstudio import PosedCar, PosedFrame, read_posed_cars

__all__ = ["PosedCar", "PosedFrame", "read_posed_cars"]
