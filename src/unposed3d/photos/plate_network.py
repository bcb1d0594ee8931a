"""A small U-Net that marks number plates, and its file. recipes/plates trains it."""

import functools
import json
import math
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from unposed3d.geometry.images import luma
from unposed3d.runtime.devices import on_own_device, room_on
from unposed3d.runtime.errors import ModelError, brief_reason
from unposed3d.runtime.files import PathLike, atomic_file

FORMAT_VERSION, HEADER = 1, "unposed3d.plates"
BUNDLED = Path(__file__).with_name("plates.safetensors")
CAR_SIDE = 240  # pixels; it learns from cars whose boxes have about the area of this square
STRIDE, COARSEST_STRIDE = 4, 16
CONTRAST_CELL, LEAST_CONTRAST = 8, 0.03
PLATE_SHARE = 0.02  # of the pixels, which is what an untrained network says


def _layer(inputs: int, outputs: int, stride: int = 1, dilation: int = 1, kernel: int = 3) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, dilation * (kernel - 1) // 2, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _doubled(features: Tensor) -> Tensor:
    return F.interpolate(features, scale_factor=2)


def _with_local_contrast(images: Tensor) -> Tensor:
    """Colours, and a fourth channel in which a plate in shade looks like one in the sun."""
    brightness = luma(images)
    moments = F.avg_pool2d(torch.cat([brightness, brightness.square()], 1), CONTRAST_CELL)
    mean, mean_square = F.avg_pool2d(moments, 3, 1, 1, count_include_pad=False).chunk(2, 1)
    gain = (mean_square - mean.square() + LEAST_CONTRAST**2).rsqrt()
    mean, gain = F.interpolate(torch.cat([mean, gain], 1), scale_factor=CONTRAST_CELL, mode="bilinear").chunk(2, 1)
    return torch.cat([3 * (images - 0.45), (brightness - mean) * gain], 1)


class PlateNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(_layer(4, 16, 2, kernel=4), _layer(16, 32, 2, kernel=4))
        self.middle = nn.Sequential(_layer(32, 48, 2), _layer(48, 48))
        self.coarse = _layer(48, 80, 2)
        self.context = nn.ModuleList([_layer(80, 80), _layer(80, 80, dilation=2)])
        self.from_coarse, self.from_middle = _layer(80, 48, kernel=1), _layer(48, 32)
        self.head = nn.Sequential(_layer(32, 16), nn.Conv2d(16, 1, 1))
        nn.init.constant_(self.get_parameter("head.1.bias"), math.log(PLATE_SHARE))

    @on_own_device
    def forward(self, images: Tensor) -> Tensor:
        """Logits [B, 1, H / STRIDE, W / STRIDE] of images [B, 3, H, W] whose sides COARSEST_STRIDE divides."""
        fine = self.fine(_with_local_contrast(images).contiguous(memory_format=torch.channels_last))
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        for layer in self.context:
            coarse = coarse + layer(coarse)
        return self.head(fine + _doubled(self.from_middle(middle + _doubled(self.from_coarse(coarse)))))

    def save(self, path: PathLike, terms: str) -> None:
        tensors = {name: value.contiguous() for name, value in self.state_dict().items()}
        with atomic_file(path) as draft:
            draft.write_bytes(save(tensors, {HEADER: json.dumps({"format_version": FORMAT_VERSION, "terms": terms})}))


@functools.cache
def load_plate_network(file: Path, device: torch.device) -> PlateNetwork:
    try:
        with safe_open(file, "pt") as stored, torch.device("meta"):
            if json.loads(stored.metadata()[HEADER])["format_version"] > FORMAT_VERSION:
                raise ModelError(f"{file} was written by a newer unposed3d; upgrade to use it")
            network = PlateNetwork()
        network.load_state_dict(load_file(file), assign=True)
    except (OSError, SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise ModelError(f"{file} can't be loaded as a plate finder's weights ({brief_reason(error)})") from error
    with room_on(device):
        return network.to(device).eval().requires_grad_(False)
