"""Reading users' files, so that whatever is wrong with one becomes a line that names it."""

import csv
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from unposed3d.runtime.errors import InputError, brief_reason

MALFORMED = (OSError, ValueError, TypeError, IndexError, AttributeError, ArithmeticError, RuntimeError)


@contextmanager
def reading(subject: Path | str) -> Iterator[None]:
    """Blame `subject` for the errors that malformed contents cause."""
    try:
        yield
    except KeyError as error:
        raise InputError(f"{subject} has no {error}") from error
    except UnicodeError as error:
        raise InputError(f"{subject} can't be read: save it as UTF-8") from error
    except (*MALFORMED, csv.Error, SafetensorError) as error:
        raise InputError(f"{subject} can't be read: {brief_reason(error)}") from error


def read_json(path: Path) -> Any:
    with reading(path):
        return json.loads(path.read_bytes())


def read_record(path: Path, newest_version: int) -> dict[str, Any]:
    """A JSON file that we wrote, unless its `format_version` is past `newest_version`."""
    record = read_json(path)
    with reading(path):
        if record["format_version"] > newest_version:
            raise InputError(f"{path} was written by a newer unposed3d; upgrade to open it")
    return record
