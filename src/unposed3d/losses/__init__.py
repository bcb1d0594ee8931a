"""Image measures, for training and for scoring."""

from unposed3d.losses.perceptual import Lpips
from unposed3d.losses.similarity import psnr, ssim

__all__ = ["Lpips", "psnr", "ssim"]
