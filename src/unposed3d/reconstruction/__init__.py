"""From sightings of a car to its asset: predict, check, refine, paint."""

from unposed3d.reconstruction.pipeline import reconstruct

__all__ = ["reconstruct"]
