"""A stand-in for a GPU: CPU tensors that claim to be on CUDA.

As on a real one, an operation that mixes them with host tensors raises. It shows nothing about kernels, precision or
speed.
"""

from typing import Any

import torch
from lightning_utilities import apply_to_collection
from torch import Tensor
from torch.overrides import TorchFunctionMode

from onevector.model.ops.precision import switched_off

CUDA = torch.device("cuda", 0)
_CLAIMS = {"device": CUDA, "is_cuda": True, "is_cpu": False}
_MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "_parse_to"}


def _is_on_device(tensor: Tensor) -> bool:
    # On the storage, so that views and parameters inherit it.
    return tensor.layout == torch.strided and hasattr(tensor.untyped_storage(), "simulated")


def _put_on_device(tensor: Tensor) -> Tensor:
    if tensor.layout == torch.strided:
        tensor.untyped_storage().simulated = True  # type: ignore[attr-defined]
    return tensor


def tensors_in(nest: Any) -> list[Tensor]:
    found: list[Tensor] = []
    apply_to_collection(nest, Tensor, found.append)
    return found


class SimulatedCuda(TorchFunctionMode):
    """Use it as a context manager, and move things to `CUDA` inside it."""

    def __enter__(self) -> "SimulatedCuda":
        # A build of torch that has cuDNN would hand it these tensors.
        self._cudnn = switched_off(torch.backends.cudnn)
        self._cudnn.__enter__()
        return super().__enter__()

    def __exit__(self, *error: Any) -> None:
        super().__exit__(*error)
        self._cudnn.__exit__(None, None, None)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), dict(kwargs or {})
        if name == "__get__":
            return self._attribute(func, args[0])
        if name == "pin_memory":
            return args[0]
        if name in _MAY_MIX:
            return func(*args, **kwargs)
        if name in ("to", "cpu", "cuda"):
            return self._move(name, args[0], args[1:], kwargs)

        tensors = tensors_in((args, kwargs))
        on_device = any(map(_is_on_device, tensors))
        if on_device:
            self._check(name, args, tensors)
        if kwargs.get("device") is not None:
            on_device, kwargs["device"] = torch.device(kwargs["device"]).type == "cuda", "cpu"
        result = func(*args, **kwargs)
        for leaf in tensors_in(result) if on_device else ():
            if not any(leaf is given for given in tensors):
                _put_on_device(leaf)
        return result

    def _attribute(self, getter: Any, tensor: Tensor) -> Any:
        name, value = getattr(getter.__self__, "__name__", ""), getter(tensor)
        if not _is_on_device(tensor):
            return value
        return _put_on_device(value) if name == "grad" and value is not None else _CLAIMS.get(name, value)

    def _move(self, name: str, tensor: Tensor, args: Any, kwargs: dict[str, Any]) -> Tensor:
        to_device, dtype = {"cpu": False, "cuda": True}.get(name, _is_on_device(tensor)), tensor.dtype
        for value in [*args, kwargs.get("device"), kwargs.get("dtype")]:
            if isinstance(value, Tensor):
                to_device, dtype = _is_on_device(value), value.dtype
            elif isinstance(value, str | torch.device):
                to_device = torch.device(value).type == "cuda"
            elif isinstance(value, torch.dtype):
                dtype = value
        crosses = to_device != _is_on_device(tensor)
        moved = tensor.to(dtype, copy=crosses or kwargs.get("copy", False))
        return _put_on_device(moved) if to_device else moved

    def _check(self, name: str, args: Any, tensors: list[Tensor]) -> None:
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first.")
        if name in ("__getitem__", "__setitem__") and _is_on_device(args[0]):
            tensors = [value for value in args[2:] if isinstance(value, Tensor)]  # an index may be on the host
        if name in ("_pack_padded_sequence", "lstm", "gru", "rnn_tanh", "rnn_relu", "_pad_packed_sequence"):
            tensors = [tensor for tensor in tensors if tensor.is_floating_point()]  # lengths stay on the host
        if any(tensor.ndim and not _is_on_device(tensor) for tensor in tensors):
            raise RuntimeError(f"Expected all tensors to be on the same device, but {name} found cuda:0 and cpu")
