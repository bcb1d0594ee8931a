"""Reading and writing Gaussian splats in other tools' formats."""

from unposed3d.splatfiles.ply import read_ply, write_ply
from unposed3d.splatfiles.reading import read_splats
from unposed3d.splatfiles.spz import write_spz

__all__ = ["read_ply", "read_splats", "write_ply", "write_spz"]
