"""A camera's sharpness, noise and black: measured in its pictures, and given to the cars."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from unposed3d.geometry.images import LUMA, blur, luma, pixel_centres

TILE, MOST_TILES = 16, 1200
TO_YCC = torch.tensor([LUMA, [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]])
TO_RGB = TO_YCC.inverse()
UNCLIPPED = (0.03, 0.97)
FLATTEST, BOLDEST, SHARPEST = 0.15, 0.3, 0.25  # the shares of tiles, and of their edges, that are listened to
FAINTEST_EDGE = (0.15, 0.06)  # in brightness and in colour
USUAL_BLUR, BLUR_RANGE = 0.6, (0.3, 4.0)  # pixels
MOST_NOISE = 0.1
DARKEST, PALEST_BLACK = 0.02, 0.12  # the share of pixels that is black, if it is darker than this
MOST_SHARPENING, NARROWEST_KERNEL = 0.7, 0.7


@dataclass(frozen=True)
class CameraResponse:
    """Each pair is for brightness and for colour, which most cameras record more coarsely."""

    blur: tuple[float, float] = (USUAL_BLUR, USUAL_BLUR)  # σ of an edge, in pixels
    noise: tuple[float, float] = (0.0, 0.0)  # σ, of values from 0 to 1
    grain: tuple[float, float] = (0.0, 0.0)  # σ of the blur that joins neighbours' noise, in pixels
    black: float = 0.0  # the grey of the darkest things, which glare lifts
    level: float = 0.5  # the brightness at which the noise was measured

    @staticmethod
    def of(images: Sequence[Tensor]) -> CameraResponse:
        """Of uint8 pictures [3, H, W] from one camera."""
        tiles = torch.cat([_tiles(image) for image in images])
        black = _black(tiles)
        low, high = tiles[:, 0].flatten(1).aminmax(dim=1)
        tiles = tiles[(high < UNCLIPPED[1]) & (high + low > 2 * UNCLIPPED[0])]
        if not len(tiles):
            return CameraResponse(black=black)
        sharp = _edge_blur(tiles[:, 0], FAINTEST_EDGE[0]) or USUAL_BLUR
        colored = _edge_blur(tiles[:, 1:].flatten(0, 1), FAINTEST_EDGE[1]) or sharp
        residuals = _without_slope(tiles)
        flat = residuals.square().sum((1, 2, 3)).argsort()[: math.ceil(FLATTEST * len(tiles))]
        noise, grain = zip(_noise(residuals[flat, :1]), _noise(residuals[flat, 1:]), strict=True)
        return CameraResponse((sharp, max(sharp, colored)), noise, grain, black, float(tiles[flat, 0].mean()))

    def focused(self, layers: Tensor, own_blur: float) -> Tensor:
        """Premultiplied RGBA [4, h, w] that is blurred by `own_blur` already, as the camera sees it."""
        if own_blur > self.blur[0]:
            layers, own_blur = _sharpened(layers, own_blur, self.blur[0]), self.blur[0]
        ycc = _mixed(TO_YCC, layers[:3])
        bright = _softened(torch.cat([ycc[:1], layers[3:]]), self.blur[0] ** 2 - own_blur**2)
        colored = _softened(ycc[1:], self.blur[1] ** 2 - own_blur**2)
        return torch.cat([_mixed(TO_RGB, torch.cat([bright[:1], colored])), bright[1:]])

    def recorded(self, color: Tensor, alpha: Tensor, generator: torch.Generator) -> Tensor:
        """Premultiplied RGB [3, h, w] with the camera's black and its noise, which fades in the dark."""
        color = torch.hypot(color.clamp_min(0), self.black * alpha)
        share = (luma(color) * alpha / self.level).sqrt().minimum(alpha)
        return color + share * self._noise_like(alpha, generator)

    def _noise_like(self, window: Tensor, generator: torch.Generator) -> Tensor:
        white = torch.randn(3, *window.shape, generator=generator)
        layers = []
        for channels, noise, grain in zip(white.split([1, 2]), self.noise, self.grain, strict=True):
            joined = blur(channels, grain)
            layers.append(joined * noise / joined.square().mean().sqrt())
        return _mixed(TO_RGB, torch.cat(layers))


def _mixed(matrix: Tensor, channels: Tensor) -> Tensor:
    return (matrix @ channels.flatten(-2)).view_as(channels)


def _tiles(image: Tensor) -> Tensor:
    """Brightness and colour [N, 3, TILE, TILE] from all over a picture."""
    _, height, width = image.shape
    if min(height, width) < TILE:
        return torch.empty(0, 3, TILE, TILE)
    stride = max(TILE // 2, math.ceil(math.sqrt(height * width / MOST_TILES)))
    tiles = image.unfold(1, TILE, stride).unfold(2, TILE, stride).flatten(1, 2).transpose(0, 1)
    return _mixed(TO_YCC, (tiles / 255).contiguous())


def _black(tiles: Tensor) -> float:
    """Without the darkest pixels' hue, which is that of foliage or the like. 0 if nothing is dark enough to tell."""
    colors = tiles[..., ::4, ::4].movedim(1, -1).reshape(-1, 3)
    darkest = colors[colors[:, 0].topk(int(DARKEST * len(colors)), largest=False).indices].mean(0)
    return max(float((TO_RGB @ darkest).min()), 0.0) if darkest[0] < PALEST_BLACK else 0.0


def _edge_blur(tiles: Tensor, faintest: float) -> float | None:
    """A step of height h, blurred by σ, is at its steepest h / (σ √(2π))."""
    low, high = tiles.flatten(1).aminmax(dim=1)
    steps, chosen = (high - low).topk(math.ceil(BOLDEST * len(tiles)))
    tiles, steps = tiles[chosen[steps > faintest]], steps[steps > faintest]
    if not len(tiles):
        return None
    across, down = F.avg_pool2d(tiles.diff(dim=2), (2, 1), 1), F.avg_pool2d(tiles.diff(dim=1), (1, 2), 1)
    widths = steps / (torch.hypot(across, down).amax((1, 2)) * math.sqrt(math.tau))
    measured = math.sqrt(max(float(widths.quantile(SHARPEST)) ** 2 - 1 / 12, 0))  # differences blur too
    return min(max(measured, BLUR_RANGE[0]), BLUR_RANGE[1])


def _without_slope(tiles: Tensor) -> Tensor:
    """Less each tile's smooth shading."""
    x, y = (pixel_centres(TILE, TILE).flatten(0, 1) / TILE - 0.5).T
    basis = torch.linalg.qr(torch.stack([torch.ones_like(x), x, y, x * x, x * y, y * y], 1)).Q
    values = tiles.flatten(2)
    return (values - values @ basis @ basis.T).view_as(tiles)


def _noise(residuals: Tensor) -> tuple[float, float]:
    """Its strength, and its grain: white noise blurred by σ has neighbours that correlate by exp(-1 / 4σ²)."""
    variance = float(residuals.square().mean()) + 1e-12
    correlation = float((residuals[..., 1:] * residuals[..., :-1]).mean()) / variance
    grain = 0.5 / math.sqrt(-math.log(min(correlation, 0.9))) if correlation > 0.1 else 0.0
    return min(math.sqrt(variance), MOST_NOISE), grain


def _softened(layers: Tensor, variance: float) -> Tensor:
    # A sampled Gaussian narrower than this blurs less than it should, so part of a wider one is mixed in.
    radius = max(math.sqrt(variance), NARROWEST_KERNEL)
    return torch.lerp(layers, blur(layers, radius), variance / radius**2)


def _sharpened(layers: Tensor, have: float, want: float) -> Tensor:
    """The colour and the outline are sharpened apart, or the car would wear a halo."""
    radius, alpha = max(have, NARROWEST_KERNEL), layers[3:]
    soft = blur(layers, radius)
    color, around = layers[:3] / alpha.clamp_min(1e-3), soft[:3] / soft[3:].clamp_min(1e-3)
    color = torch.lerp(color, around, max((want**2 - have**2) / radius**2, -MOST_SHARPENING)).clamp(0, 1)
    alpha = (0.5 + (alpha - 0.5) * min(have / want, 1 + MOST_SHARPENING)).clamp(0, 1)
    return torch.cat([color * alpha, alpha])
