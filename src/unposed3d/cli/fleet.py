"""Commands that build and review many cars."""

from collections.abc import Callable

COMMANDS: tuple[Callable[..., None], ...] = ()
