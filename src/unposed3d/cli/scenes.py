"""Commands that put cars into scenes."""

from collections.abc import Callable

COMMANDS: tuple[Callable[..., None], ...] = ()
