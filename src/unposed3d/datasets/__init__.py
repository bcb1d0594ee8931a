"""Readers of data sets, one file per layout."""

from unposed3d.datasets.cars import Car
from unposed3d.datasets.layouts import Layout, read_cars, recognise_layout
from unposed3d.datasets.posed import PosedCar, PosedFrame, read_posed_cars
from unposed3d.photos.observation import Observation

__all__ = ["Car", "Layout", "Observation", "PosedCar", "PosedFrame", "read_cars", "read_posed_cars", "recognise_layout"]
