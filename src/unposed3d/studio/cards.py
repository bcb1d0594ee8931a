"""The page's HTML. Every text goes through `escape`; page.html holds the styles."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Sequence
from html import escape
from typing import Literal

from unposed3d.asset import Vehicle
from unposed3d.asset.collection import Entry
from unposed3d.runtime.notices import Notice, NoticeKind

DROP_ZONE = (
    '<div class="studio"><label><input id="photos" type="file" multiple accept="image/*,video/*,.heic,.heif">'
    "<b>Drop photos of a car here</b><small>or a walk-around video, or click to choose</small></label></div>"
)
BOX_HINT = "This page takes no boxes: crop the photo to the car instead."


def notice(text: str, kind: Literal["progress", "error"]) -> str:
    role = "alert" if kind == "error" else "status"
    return f'<div class="studio"><p class="{kind}" role="{role}">{escape(text)}</p></div>'


def aside(text: str) -> str:
    return f'<div class="studio"><small>{escape(text)}</small></div>'


def car(name: str, vehicle: Vehicle) -> str:
    facts = {
        "Length": f"{vehicle.length:.2f} m",
        "Width": f"{vehicle.width:.2f} m",
        "Height": f"{vehicle.height:.2f} m",
        "Confidence": "unknown" if vehicle.confidence is None else f"{vehicle.confidence:.0%}",
    }
    rows = "".join(f"<dt>{label}</dt><dd>{value}</dd>" for label, value in facts.items())
    warnings = "".join(f'<p class="warning">{escape(warning)}</p>' for warning in vehicle.warnings)
    if any(Notice.of(warning).kind == NoticeKind.SEVERAL_VEHICLES for warning in vehicle.warnings):
        warnings += f'<p class="warning">{BOX_HINT}</p>'
    hint = "<small>Drag to turn, scroll to zoom. Squares are 1 m.</small>"
    return f'<div class="studio"><h2>{escape(name)}</h2><dl>{rows}</dl>{warnings}{hint}</div>'


def verdict(entry: Entry, reviewed: int, total: int) -> str:
    status = f"{entry.status}{', flipped' * entry.flipped}"
    progress = f"{reviewed} of {total}" if reviewed < total else f'<span class="accepted">all {total}, and saved</span>'
    return (
        f'<div class="studio"><dl><dt>Reviewed</dt><dd>{progress}</dd>'
        f'<dt>This car</dt><dd class="{entry.status}">{status}</dd></dl></div>'
    )


def gallery(photos: Sequence[bytes]) -> str:
    """JPEG pictures, numbered like their cameras."""
    figures = "".join(
        f'<figure><img alt="Photo {number}" src="data:image/jpeg;base64,{b64encode(photo).decode()}">'
        f"<figcaption>{number}</figcaption></figure>"
        for number, photo in enumerate(photos, 1)
    )
    return (
        f'<div class="studio">{figures}</div>' if photos else aside("The photos that a car is built from appear here.")
    )
