"""Receiving files from the page. It lists them, and then sends only the pieces that it is asked for."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from pathlib import Path

from websockets.asyncio.server import ServerConnection
from websockets.exceptions import ConnectionClosed

from unposed3d.photos import MAX_PHOTOS
from unposed3d.runtime.errors import InputError, brief_reason

MEGABYTE = 1_000_000
PIECE = 4 * MEGABYTE
NAME_BYTES = 200


async def receive(
    connection: ServerConnection, folder: Path, limit: int, on_progress: Callable[[float], None]
) -> list[Path]:
    """Save an upload of at most `limit` megabytes under `folder`, each file under its own name."""
    try:
        listing = [(str(file["name"]), max(int(file["size"]), 0)) for file in json.loads(await connection.recv())]
        total, received, paths = sum(size for _, size in listing), 0, []
        if not 1 <= len(listing) <= MAX_PHOTOS:
            raise InputError(f"give 1 to {MAX_PHOTOS} photos, not {len(listing)}")
        if total > limit * MEGABYTE:
            raise InputError(
                f"that is {total / MEGABYTE:,.1f} MB, and the limit is {limit:,} MB; "
                "send less, or start the studio with a larger --max-upload"
            )
        for number, (name, size) in enumerate(listing):
            paths.append(folder / str(number) / file_name(name))
            paths[-1].parent.mkdir()
            with paths[-1].open("wb") as file:
                for start in range(0, size, PIECE):
                    end = min(start + PIECE, size)
                    await connection.send(json.dumps({"file": number, "start": start, "end": end}))
                    if len(piece := await connection.recv(decode=False)) != end - start:
                        raise ValueError(f"{name} changed while it was sent")
                    received += file.write(piece)
                    on_progress(received / total)
        return paths
    except ConnectionClosed as error:
        raise InputError("the upload broke off; choose files, not a folder, and try again") from error
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"the upload failed: {brief_reason(error)}") from error


def file_name(name: str) -> str:
    """The name, but for what would make it a path or too long for one. Its ending tells a video from a photo."""
    plain = re.sub(r"[\x00-\x1f/\\:]", "_", name).encode(errors="replace")[-NAME_BYTES:].decode(errors="ignore")
    return plain if plain.strip(". ") else "photo"
