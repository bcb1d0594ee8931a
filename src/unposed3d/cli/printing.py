"""Lines for the terminal. Commands print through these, since a file's name may hold escape codes."""

import sys
from collections.abc import Iterable

from unposed3d.runtime.errors import printable


def say(line: str) -> None:
    """A result, on standard output."""
    print(printable(line), flush=True)


def tell(line: str) -> None:
    """Progress or trouble, on standard error."""
    print(printable(line), file=sys.stderr, flush=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        tell(f"warning: {warning}")
