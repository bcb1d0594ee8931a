"""A local page for building, judging and exporting cars."""

from unposed3d.studio.app import open_studio

__all__ = ["open_studio"]
