"""A pretend accelerator. It computes on the CPU but, like a GPU, refuses to mix its tensors with the CPU's.

Installing it changes PyTorch for the rest of the process.
"""

from collections import Counter

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

aten = torch.ops.aten
INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)  # take indices from the CPU
operations = Counter()  # those that ran on the device


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, inner):
        layout = {"strides": inner.stride(), "storage_offset": inner.storage_offset(), "dtype": inner.dtype}
        tensor = cls._make_wrapper_subclass(cls, inner.shape, device="pretend:0", **layout)
        tensor.inner = inner
        return tensor

    def tolist(self):
        return self.inner.tolist()

    def __deepcopy__(self, memo):
        copy = Remote(self.inner.clone())
        return torch.nn.Parameter(copy, self.requires_grad) if isinstance(self, torch.nn.Parameter) else copy

    def __reduce_ex__(self, protocol):
        return self.inner.__reduce_ex__(protocol)

    @classmethod
    def __torch_dispatch__(cls, operation, types, arguments=(), options=None):
        return _dispatch(operation, arguments, options or {})


def _dispatch(operation, arguments, options):
    tensors = [leaf for leaf in tree_leaves((arguments, options)) if isinstance(leaf, torch.Tensor)]
    remote = {id(tensor.inner): tensor for tensor in tensors if isinstance(tensor, Remote)}
    target = options.get("device")
    goes_there = torch.device(target).type == "pretend" if target else bool(remote)
    if not remote and not goes_there:
        return operation(*arguments, **options)

    checked = [arguments[0], *arguments[2:3]] if operation.overloadpacket in INDEXING else tensors
    if operation.overloadpacket is aten.copy_:
        goes_there = isinstance(arguments[0], Remote)
    elif remote and any(not isinstance(tensor, Remote) and tensor.ndim for tensor in checked):
        raise RuntimeError(f"{operation} got tensors on two devices")
    operations[operation.overloadpacket.__name__] += 1
    options = options | {"device": torch.device("cpu")} if target else options
    arguments, options = tree_map_only(Remote, lambda tensor: tensor.inner, (arguments, options))
    result = operation(*arguments, **options)
    if not goes_there:
        return result
    return tree_map_only(
        torch.Tensor, lambda inner: remote[id(inner)] if id(inner) in remote else Remote(inner), result
    )


class _Factories(TorchDispatchMode):
    """Catches the operations that make a tensor on the device from none that is."""

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        return _dispatch(operation, arguments, options or {})


def install():
    _setup_privateuseone_for_python_backend("pretend")
    torch.pretend.get_amp_supported_dtype = lambda: [torch.float16]
    torch._C._set_only_lift_cpu_tensors(True)  # torch.tensor(..., device=) then copies from the CPU
    return _Factories()
