"""Reading and writing Gaussian splats in other tools' formats."""

from unposed3d.splatfiles.ply import read_ply, write_ply

__all__ = ["read_ply", "write_ply"]
