"""Which version of each function runs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

Result = TypeVar("Result")


@dataclass
class _FastPath:
    approximate: bool
    recorded: bool
    results: dict[Any, tuple[Tensor, Any]] = field(default_factory=dict)


_current: ContextVar[_FastPath | None] = ContextVar("fast_path", default=None)


@contextmanager
def fast_path(enabled: bool = True, approximate: bool = False, recorded: bool = False) -> Iterator[None]:
    """For one loss or one search: the weights must not change inside the block."""
    token = _current.set(_FastPath(approximate, recorded) if enabled or approximate else None)
    try:
        yield
    finally:
        _current.reset(token)


def is_fast(x: Tensor) -> bool:
    return _current.get() is not None and not is_recorded() and x.is_cpu and not torch.is_autocast_enabled("cpu")


def is_recorded() -> bool:
    """Whether this pass is for a CUDA graph. Only those use the GPU's versions, since only those are checked."""
    path = _current.get()
    return path is not None and path.recorded


def is_approximate(x: Tensor) -> bool:
    path = _current.get()
    return path is not None and path.approximate and is_fast(x)


def once(key: Any, given: Tensor, compute: Callable[[], Result]) -> Result:
    """`compute()`, kept under `key` for as long as the block lasts and `given` is the same tensor."""
    path = _current.get()
    assert path
    if key not in path.results or path.results[key][0] is not given:
        path.results[key] = given, compute()
    return path.results[key][1]


def is_watched(module: nn.Module) -> bool:
    """Whether someone has hooked the module or replaced its `forward`, and so needs it to be called."""
    hooks = module._forward_hooks, module._forward_pre_hooks, module._backward_hooks, module._backward_pre_hooks
    everywhere = nn.modules.module._global_forward_hooks, nn.modules.module._global_forward_pre_hooks
    return any(hooks) or any(everywhere) or "forward" in vars(module)
