"""Many cars at once: building a library of assets, and reviewing it."""

from unposed3d.library.batch import Report, build_library
from unposed3d.library.store import Library

__all__ = ["Library", "Report", "build_library"]
