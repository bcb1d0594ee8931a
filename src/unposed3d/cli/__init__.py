"""The `unposed3d` command. Nothing heavy is imported until a command runs."""

from unposed3d.cli.main import main

__all__ = ["main"]
