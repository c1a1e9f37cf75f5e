"""What a CUDA graph asks of a part, and a stand-in for one that works on any device."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode  # torch documents it under this name

from onevector.model.ops.precision import switched_off
from onevector.model.state import map_tensors, tensors_in

# Each brings values back from the device, to read them or to learn its output's shape.
_WAITING = {"_local_scalar_dense", "nonzero", "_unique2", "masked_select", "_pack_padded_sequence"}
_TORCHS_OWN = frozenset(vars(nn.Module()))


class WaitsForDevice(RuntimeError):
    """A graph is recorded before its tensors have values, so nothing in it may wait for them."""


class _NoWaits(TorchDispatchMode):
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.overloadpacket.__name__
        picks_by_mask = name == "index" and any(index.dtype is torch.bool for index in tensors_in(args[1]))
        if name in _WAITING or picks_by_mask:
            raise WaitsForDevice("called a synchronizing CUDA operation")
        return func(*args, **kwargs or {})


@contextmanager
def no_waits() -> Iterator[None]:
    """Raises at any operation that would wait for a GPU."""
    with _NoWaits():
        yield


class Tape(TorchDispatchMode):
    """Records torch's operations. As with a graph, a replay runs no Python: only those, on the memory that they had."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[tuple[Any, Any, Any, Any]] = []
        self._settings = ExitStack()

    def __enter__(self) -> "Tape":
        self._settings.enter_context(switched_off(torch.backends.mkldnn))  # its LSTM has hidden memory
        return super().__enter__()

    def __exit__(self, *error: Any) -> None:
        super().__exit__(*error)
        self._settings.close()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if not func.is_view and torch.Tag.inplace_view not in func.tags:
            # Aliases, since torch may later change a tensor's shape in place.
            self.calls.append((func, *map_tensors((args, kwargs or {}, result), Tensor.detach)))
        return result

    @torch.no_grad()
    def replay(self) -> None:
        with torch.autocast("cpu", enabled=False):
            for func, args, kwargs, result in self.calls:
                for kept, new in zip(tensors_in(result), tensors_in(func(*args, **kwargs)), strict=True):
                    kept.copy_(new)


def python_attributes(model: nn.Module) -> dict[str, Any]:
    """The plain values that its modules keep on `self`. A replay cannot change them."""
    found = {}
    for prefix, module in model.named_modules():
        for name, value in vars(module).items():
            if name not in _TORCHS_OWN and isinstance(value, int | float | str | list | dict | set):
                found[f"{prefix}.{name}".lstrip(".")] = len(value) if isinstance(value, list | dict | set) else value
    return found


def changed_attribute(model: nn.Module, before: dict[str, Any]) -> str | None:
    now = python_attributes(model)
    return next((name for name, value in now.items() if before.get(name) != value), None)
