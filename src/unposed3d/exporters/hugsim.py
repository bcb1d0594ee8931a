"""A car's folder for HUGSIM: a checkpoint of its ObjModel, the car's size, and the weights' terms."""

import json
from contextvars import ContextVar, copy_context
from io import BytesIO
from pathlib import Path

import torch
import torch.nn.functional as F

from unposed3d.asset.category import Category
from unposed3d.exporters.request import ExportRequest
from unposed3d.geometry.transform import Similarity
from unposed3d.splatfiles.ply import MIN_SCALE, OPACITY_MARGIN

FORWARD_DOWN_LEFT = Similarity.to_axes("x", "-z", "y")
ORIGIN_HEIGHT = 0.3  # metres over the road, where HUGSIM's scenarios and its editor put a car's origin
DEGREE, HARMONICS = 3, 16
CLASSES, CLASS_OF = 20, {Category.CAR: 13, Category.VAN: 13, Category.PICKUP: 14}  # Cityscapes' car and truck
ITERATION, SPATIAL_LEARNING_RATE = 0, 1.0  # only training reads them

# HUGSIM computes on the GPU and leaves tensors wherever the file puts them, so ours are saved as if from one.
_saved_device: ContextVar[str | None] = ContextVar("saved_device", default=None)
torch.serialization.register_package(-13, lambda storage: _saved_device.get(), lambda storage, location: None)


def write(request: ExportRequest, folder: Path) -> None:
    to_file = FORWARD_DOWN_LEFT @ Similarity.shift(0, 0, -ORIGIN_HEIGHT)
    splats, vehicle = to_file.splats(request.splats), request.vehicle
    tensors = (
        splats.means,
        splats.sh[:, :1],
        F.pad(splats.sh[:, 1:], (0, 0, 0, HARMONICS - splats.sh.shape[1])),
        torch.eye(CLASSES)[CLASS_OF[vehicle.category]].expand(len(splats), -1),
        splats.scales.clamp_min(MIN_SCALE).log(),
        splats.wxyz,
        splats.opacities.logit(OPACITY_MARGIN)[:, None],
    )
    packed = (tensor.clone(memory_format=torch.contiguous_format) for tensor in tensors)
    folder.mkdir(exist_ok=True)
    context = copy_context()
    context.run(_saved_device.set, "cuda:0")
    checkpoint = BytesIO()  # PyTorch would hide a full disk behind an error of its own
    context.run(torch.save, ((DEGREE, *packed, SPATIAL_LEARNING_RATE), ITERATION), checkpoint)
    (folder / "gs.pth").write_bytes(checkpoint.getbuffer())
    (folder / "TERMS.txt").write_text(request.terms + "\n")
    (folder / "wlh.json").write_text(json.dumps([vehicle.width, vehicle.length, vehicle.height]) + "\n")
