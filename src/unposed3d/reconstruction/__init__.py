"""From sightings of a car to its asset: predict, check, refine, paint."""

from unposed3d.reconstruction.pipeline import Reconstruction, reconstruct, reconstruct_observations

__all__ = ["Reconstruction", "reconstruct", "reconstruct_observations"]
