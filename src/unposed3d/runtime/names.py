"""From any text to a name that every file system accepts."""

import unicodedata
from itertools import groupby


def plain_text(name: str, filler: str, also: str = "_") -> str:
    """`name` with `filler` for each run of what is no letter, mark or digit. Hindi and Thai write vowels as marks."""
    runs = groupby(name, lambda letter: letter in also or unicodedata.category(letter)[0] in "LMN")
    return "".join("".join(run) if is_kept else filler for is_kept, run in runs)


def folded(name: str) -> str:
    """The same for any two names that macOS or Windows takes for one file."""
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", name).casefold())
