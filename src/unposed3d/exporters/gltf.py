"""Splats in glTF, as the KHR_gaussian_splatting extension defines them."""

from pathlib import Path

import roma
import torch.nn.functional as F

from unposed3d.exporters.glb import LEFT_UP_FORWARD, Glb
from unposed3d.exporters.request import ExportRequest
from unposed3d.geometry.color import to_linear

EXTENSION = "KHR_gaussian_splatting"
POINTS = 0


def write(request: ExportRequest, path: Path) -> None:
    splats = LEFT_UP_FORWARD.splats(request.splats)
    own = {
        "ROTATION": roma.quat_wxyz_to_xyzw(F.normalize(splats.wxyz)),
        "SCALE": splats.scales,
        "OPACITY": splats.opacities,
    }
    for degree in range(splats.sh_degree + 1):
        own |= {f"SH_DEGREE_{degree}_COEF_{n}": splats.sh[:, degree**2 + n] for n in range(2 * degree + 1)}
    # A viewer without the extension shows coloured points.
    values = {"POSITION": splats.means, "COLOR_0": to_linear(splats.colors.clamp(0, 1))}
    values |= {f"{EXTENSION}:{name}": attribute for name, attribute in own.items()}

    glb = Glb(request.terms)
    glb.add("extensionsUsed", EXTENSION)
    primitive = {
        "mode": POINTS,
        "attributes": {name: glb.attribute(attribute) for name, attribute in values.items()},
        "extensions": {EXTENSION: {"kernel": "ellipse", "colorSpace": "srgb_rec709_display"}},
    }
    glb.save(glb.node(request.name, primitive), path)
