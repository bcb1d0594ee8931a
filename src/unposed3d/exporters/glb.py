"""The binary glTF container, which the splat and mesh formats share."""

from __future__ import annotations

import json
import struct
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from unposed3d.geometry.transform import Similarity

LEFT_UP_FORWARD = Similarity.to_axes("y", "z", "x")
FLOAT, UNSIGNED_INT = 5126, 5125
ATTRIBUTES, INDICES = 34962, 34963


class Glb:
    """A file under construction. Each method returns the index of what it added."""

    def __init__(self, terms: str) -> None:
        self.document: dict[str, Any] = {"asset": {"version": "2.0", "generator": "unposed3d", "copyright": terms}}
        self.binary = bytearray()

    def add(self, collection: str, entry: Any) -> int:
        self.document.setdefault(collection, []).append(entry)
        return len(self.document[collection]) - 1

    def attribute(self, values: Tensor) -> int:
        """Floats [N] or [N, 2 to 4]."""
        planes = values.reshape(len(values), -1).T.contiguous()
        kind = "SCALAR" if len(planes) == 1 else f"VEC{len(planes)}"
        view = self._view(np.ascontiguousarray(values, "<f4").tobytes(), target=ATTRIBUTES)
        bounds = {"min": planes.amin(1).tolist(), "max": planes.amax(1).tolist()}
        return self._accessor(view, FLOAT, len(values), kind, **bounds)

    def indices(self, faces: Tensor) -> int:
        view = self._view(faces.numpy().astype("<u4").tobytes(), target=INDICES)
        return self._accessor(view, UNSIGNED_INT, faces.numel(), "SCALAR")

    def texture(self, image: Image.Image) -> int:
        image.save(encoded := BytesIO(), "png", compress_level=3)
        source = self.add("images", {"bufferView": self._view(encoded.getvalue()), "mimeType": "image/png"})
        return self.add("textures", {"source": source})

    def node(self, name: str, *primitives: dict[str, Any]) -> int:
        mesh = self.add("meshes", {"name": name, "primitives": primitives})
        return self.add("nodes", {"name": name, "mesh": mesh})

    def save(self, root: int, path: Path, others: dict[str, int] | None = None) -> None:
        """Write a default scene that holds the node `root`, and a named scene for each of the `others`."""
        scenes = [{"nodes": [root]}, *({"name": name, "nodes": [node]} for name, node in (others or {}).items())]
        scene = {"scene": 0, "scenes": scenes, "buffers": [{"byteLength": len(self.binary)}]}
        text = json.dumps(self.document | scene, allow_nan=False).encode()
        text += b" " * (-len(text) % 4)
        chunks = [struct.pack("<I4s", len(text), b"JSON"), text, struct.pack("<I4s", len(self.binary), b"BIN")]
        length = 12 + sum(map(len, chunks)) + len(self.binary)
        path.write_bytes(b"".join([struct.pack("<4sII", b"glTF", 2, length), *chunks, self.binary]))

    def _view(self, data: bytes, **more: Any) -> int:
        view = self.add("bufferViews", {"buffer": 0, "byteOffset": len(self.binary), "byteLength": len(data), **more})
        self.binary += data + bytes(-len(data) % 4)
        return view

    def _accessor(self, view: int, component: int, count: int, kind: str, **more: Any) -> int:
        entry = {"bufferView": view, "componentType": component, "count": count, "type": kind}
        return self.add("accessors", entry | more)
