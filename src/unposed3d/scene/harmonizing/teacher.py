"""The bundled teacher: a small network that predicts a smooth field of colour residuals, and its file."""

from __future__ import annotations

import json
from functools import lru_cache
from pathlib import Path

import torch
import torch.nn.functional as F
from PIL import Image
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from unposed3d.asset.viewing import to_image
from unposed3d.geometry.images import mask_box
from unposed3d.model.layers import Mlp, head
from unposed3d.runtime.errors import ModelError, brief_reason
from unposed3d.runtime.files import PathLike, atomic_file
from unposed3d.scene.harmonizing import residuals, teacher_inputs
from unposed3d.scene.harmonizing.distillation import Teacher, to_pixels

FORMAT_VERSION = 1
BUNDLED = Path(__file__).with_name("teacher.safetensors")
FINE, MIDDLE, COARSE, SUMMARY = 32, 48, 64, 160  # channels
LOCAL_UNIT = 0.5


class PatchLinear(nn.Linear):
    """A convolution and a SiLU, with its kernel kept as a matrix so that Muon trains it."""

    def __init__(self, inputs: int, outputs: int, side: int = 3, stride: int = 1) -> None:
        super().__init__(side * side * inputs, outputs)
        nn.init.kaiming_normal_(self.weight)
        self.side, self.stride = side, stride

    def forward(self, input: Tensor) -> Tensor:
        kernel = self.weight.view(self.out_features, self.side, self.side, -1).permute(0, 3, 1, 2)
        return F.silu(F.conv2d(input, kernel, self.bias, self.stride, (self.side - 1) // 2))


class TeacherNetwork(nn.Module):
    """A U-Net over the car's thumbnail, which learns of the scene at its narrowest point."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = PatchLinear(8, FINE, side=4, stride=2)
        self.middle = nn.Sequential(PatchLinear(FINE, MIDDLE, stride=2), PatchLinear(MIDDLE, MIDDLE))
        self.coarse = nn.Sequential(PatchLinear(MIDDLE, COARSE, stride=2), PatchLinear(COARSE, COARSE))
        self.summary = nn.Sequential(nn.Linear(2 * COARSE + teacher_inputs.TONES, SUMMARY), Mlp(SUMMARY), Mlp(SUMMARY))
        self.overall, self.modulation = head(SUMMARY, residuals.SIZE), nn.Linear(SUMMARY, 2 * MIDDLE)
        self.from_coarse, self.from_middle = PatchLinear(COARSE, MIDDLE, side=1), PatchLinear(MIDDLE, FINE)
        self.local = nn.Sequential(PatchLinear(FINE, FINE, side=1), nn.Conv2d(FINE, residuals.SIZE, 1))
        nn.init.zeros_(self.local[1].weight)  # type: ignore[arg-type]

    def forward(self, car: Tensor, scene: Tensor) -> Tensor:
        """Residuals [B, SIZE, H, W], at half the car thumbnail's size, from thumbnails [B, 4, ...]."""
        colors, weight = car.split(3, 1)
        with torch.autocast("cpu", enabled=False):
            tones = teacher_inputs.tones(car, scene)
        height = teacher_inputs.chart(teacher_inputs.CAR_SIZE)[1:].expand_as(weight)
        layers = (
            torch.cat([teacher_inputs.log_colors(colors), 4 * colors - 2, height, torch.ones_like(weight)], 1) * weight
        )
        fine = self.fine(layers.contiguous(memory_format=torch.channels_last))
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        summary = self.summary(torch.cat([*F.adaptive_avg_pool2d(coarse, (2, 1))[..., 0].unbind(-1), tones], 1))
        gain, shift = self.modulation(summary)[..., None, None].chunk(2, 1)
        middle = (middle + F.interpolate(self.from_coarse(coarse), scale_factor=2)) * (1 + gain) + shift
        local = self.local(fine + F.interpolate(self.from_middle(middle), scale_factor=2, mode="bilinear"))
        return self.overall(summary)[..., None, None].float() + LOCAL_UNIT * local.float()

    @torch.no_grad()
    def match(self, picture: Image.Image, mask: Image.Image) -> Image.Image:
        """The picture with the car under `mask` matched to the rest. This method is a `Teacher`."""
        image, cover = to_pixels(picture.convert("RGB")), to_pixels(mask.convert("L"))[0]
        if not (cover > 0.5).any():
            return picture
        thumbnails = teacher_inputs.car_thumbnail(image, cover), teacher_inputs.scene_thumbnail(image, cover)
        straight, mirrored = self(*(torch.stack([layers, layers.flip(-1)]) for layers in thumbnails))
        x0, y0, x1, y1 = mask_box(cover > 0.5).int().tolist()
        car = image[:, y0:y1, x0:x1]
        changed = with_field(car[None], (straight + mirrored.flip(-1))[None] / 2)[0]
        car.lerp_(changed.clamp(0, 1), cover[y0:y1, x0:x1])
        return to_image(image)

    def save(self, path: PathLike, terms: str) -> None:
        tensors = {name: value.half().contiguous() for name, value in self.state_dict().items()}
        header = {"format_version": FORMAT_VERSION, "terms": terms}
        with atomic_file(path) as draft:
            draft.write_bytes(save(tensors, {"unposed3d.teacher": json.dumps(header)}))


def with_field(images: Tensor, field: Tensor) -> Tensor:
    """Images [B, 3, H, W] changed by a field of residuals of any size that is stretched over them."""
    field = F.interpolate(field, images.shape[-2:], mode="bilinear")
    return residuals.recolored(images, field.contiguous(), dim=1)


def load_teacher(path: PathLike | None = None) -> Teacher:
    """The bundled teacher, or one that recipes/teacher.py wrote. It stays loaded until its file changes."""
    file = BUNDLED if path is None else Path(path)
    try:
        return _read(file.resolve(), file.stat().st_mtime_ns).match
    except (OSError, SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise ModelError(f"{file} can't be loaded as a teacher's weights ({brief_reason(error)})") from error


@lru_cache(maxsize=2)
def _read(file: Path, _modified: int) -> TeacherNetwork:
    with safe_open(file, "pt") as stored, torch.random.fork_rng(devices=[]):
        if json.loads(stored.metadata()["unposed3d.teacher"])["format_version"] > FORMAT_VERSION:
            raise ModelError(f"{file} was written by a newer unposed3d; upgrade to use it")
        network = TeacherNetwork()
        network.load_state_dict({name: stored.get_tensor(name) for name in stored.keys()})  # noqa: SIM118
    return network.eval().requires_grad_(False)
