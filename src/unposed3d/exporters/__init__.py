"""Writing vehicles as simulators and viewers expect them. docs/exports.md has a row for each format."""

from unposed3d.exporters.exporting import export
from unposed3d.exporters.formats import FORMATS, Format

__all__ = ["FORMATS", "Format", "export"]
