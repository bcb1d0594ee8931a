"""Compiles the kernels to machine code for named GPUs, and prints each one's target. Run by test_triton.py."""

import re

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from unposed3d.render.gpu.blending import blend_backward, blend_forward
from unposed3d.render.gpu.bridge import WARPS

TYPES = {"starts": "*i64", "entries": "*i64", "slots": "*i64", "width": "i32", "height": "i32", "fields": "constexpr"}

for capability in (80, 90):
    for kernel, constants in [(blend_forward, {}), (blend_backward, {"fields": 3}), (blend_backward, {"fields": 10})]:
        signature = {name: TYPES.get(name, "*fp32") for name in kernel.arg_names}
        aligned = {(n,): [["tt.divisibility", 16]] for n, kind in enumerate(signature.values()) if "*" in kind}
        source = ASTSource(kernel, signature, constants, aligned)  # as a launch would describe its tensors
        code = triton.compile(source, GPUTarget("cuda", capability, 32), {"num_warps": WARPS}).asm
        assert code["cubin"]
        assert ".f64" not in code["ptx"], "doubles are very slow on most cards"
        print(re.search(r"\.target (\w+)", code["ptx"])[1])
