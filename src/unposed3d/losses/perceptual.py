"""LPIPS with a VGG-16 trunk (Zhang et al., 2018)."""

from __future__ import annotations

from importlib.metadata import PackageNotFoundError, distribution

import torch
from torch import Tensor, nn

from unposed3d.geometry.images import imagenet_normalized
from unposed3d.runtime.devices import current_device, on_own_device, room_on
from unposed3d.runtime.errors import ModelError, brief_reason

TRUNK = "hf-hub:timm/vgg16.tv_in1k"
STAGE_ENDS = (4, 9, 16, 23, 30)  # one past the last ReLU at each resolution


class Lpips(nn.Module):
    """The distance [B] between images [B, 3, H, W]. Fewer than five `stages` give a cheaper, more local one."""

    def __init__(self, stages: int = len(STAGE_ENDS)) -> None:
        super().__init__()
        import timm

        try:
            linear = torch.load(str(distribution("lpips").locate_file("lpips/weights/v0.1/vgg.pth")), "cpu")
            layers = timm.create_model(TRUNK, pretrained=True).get_submodule("features")
        except PackageNotFoundError as error:
            raise ModelError("LPIPS needs the `train` extra: pip install '.[train]'") from error
        except (OSError, RuntimeError) as error:
            raise ModelError(f"can't load the model {TRUNK} ({brief_reason(error)})") from error
        spans = zip((0, *STAGE_ENDS), STAGE_ENDS[:stages], strict=False)
        self.stages = nn.ModuleList(nn.Sequential(*list(layers.children())[start:end]) for start, end in spans)
        self.weights = nn.ParameterList(linear[f"lin{stage}.model.1.weight"].flatten() for stage in range(stages))
        with room_on(current_device()):
            self.requires_grad_(False).to(current_device()).to(memory_format=torch.channels_last)

    @on_own_device
    def features(self, images: Tensor) -> list[Tensor]:
        """Each stage's unit-length features [B, h, w, C]."""
        hidden, maps = imagenet_normalized(images).contiguous(memory_format=torch.channels_last), []
        for stage in self.stages:
            hidden = stage(hidden)
            features = hidden.permute(0, 2, 3, 1)
            maps.append(features * (features.square().sum(-1, keepdim=True) + 1e-10).rsqrt())
        return maps

    @on_own_device
    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        return self.distance(self.features(first), self.features(second))

    @on_own_device
    def distance(self, first: list[Tensor], second: list[Tensor]) -> Tensor:
        pairs = zip(first, second, self.weights, strict=True)
        return torch.stack([((a - b).square() @ weight).float().mean((1, 2)) for a, b, weight in pairs]).sum(0)
