"""Reading users' files, so that whatever is wrong with one becomes a line that names it."""

import csv
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

from safetensors import SafetensorError

from unposed3d.runtime.errors import InputError, brief_reason

MALFORMED = (OSError, ValueError, TypeError, IndexError, AttributeError, ArithmeticError, RuntimeError)
PATH_ADVICE = "in JSON, write a path with / or with double backslashes"


@contextmanager
def reading(subject: Path | str) -> Iterator[None]:
    """Blame `subject` for the errors that malformed contents cause."""
    try:
        yield
    except KeyError as error:
        raise InputError(f"{subject} has no {error}") from error
    except UnicodeError as error:
        raise InputError(f"{subject} can't be read: save it as UTF-8") from error
    except (*MALFORMED, csv.Error, ParseError, SafetensorError) as error:
        raise InputError(f"{subject} can't be read: {brief_reason(error)}") from error


def parse_json(text: str | bytes) -> Any:
    """Raises ValueError, also where `json` would keep just the last value of a repeated key."""
    try:
        return json.loads(text, object_pairs_hook=unrepeated)
    except json.JSONDecodeError as error:
        advice = PATH_ADVICE if "escape" in error.msg else "JSON allows no comments or trailing commas"
        raise ValueError(f"it is not valid JSON ({error}); {advice}") from error


def unrepeated(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Raises ValueError if a key has two values."""
    record: dict[str, Any] = {}
    for key, value in pairs:
        if key in record and record[key] != value:
            raise ValueError(f"it has {key!r} twice, with different values")
        record[key] = value
    return record


def read_json(path: Path) -> Any:
    with reading(path):
        return parse_json(path.read_bytes())


def read_record(path: Path, newest_version: int) -> dict[str, Any]:
    """A JSON file that we wrote, unless its `format_version` is past `newest_version`."""
    record = read_json(path)
    with reading(path):
        if record["format_version"] > newest_version:
            raise InputError(f"{path} was written by a newer unposed3d; upgrade to open it")
    return record
