"""Commands that export and edit assets."""

from collections.abc import Callable

COMMANDS: tuple[Callable[..., None], ...] = ()
