"""Readers of data sets, one file per layout."""

from unposed3d.datasets.cars import Car, Frame
from unposed3d.datasets.layouts import Layout, read_cars, recognise_layout
from unposed3d.datasets.posed import PosedCar, PosedFrame, read_posed_cars

__all__ = ["Car", "Frame", "Layout", "PosedCar", "PosedFrame", "read_cars", "read_posed_cars", "recognise_layout"]
