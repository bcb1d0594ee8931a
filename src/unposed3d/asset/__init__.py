"""A reconstructed vehicle as plain data, and its folder on disk."""

from unposed3d.asset.body import Body
from unposed3d.asset.category import Category
from unposed3d.asset.vehicle import ModelIdentity, PhotoCamera, Vehicle

__all__ = ["Body", "Category", "ModelIdentity", "PhotoCamera", "Vehicle"]
