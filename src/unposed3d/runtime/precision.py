"""The fastest floating-point type for networks on this processor."""

import functools

import torch

from unposed3d.runtime.devices import CPU

# Without one of these instruction sets bfloat16 is emulated, and slower than float32.
BFLOAT16_CAPABILITIES = ("avx512_bf16", "amx_bf16")


@functools.cache
def fast_dtype(device: torch.device = CPU) -> torch.dtype:
    """bfloat16 on a CPU that computes in it natively, else float32, which every GPU has."""
    capabilities = torch.cpu.get_capabilities()
    native = any(capabilities.get(name) for name in BFLOAT16_CAPABILITIES)
    return torch.bfloat16 if native and device == CPU else torch.float32


def autocast() -> torch.autocast:
    """A context in which matrix products and convolutions on the CPU run in `fast_dtype()`."""
    return torch.autocast("cpu", dtype=torch.bfloat16, enabled=fast_dtype() == torch.bfloat16)
