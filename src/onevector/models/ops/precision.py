"""What mixed precision and TF32 may touch. These apply whether or not the fast path does."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import nn


def _needs_float32(device_type: str) -> bool:
    """Autocast runs cuDNN's recurrences in float16 even when bfloat16 was asked for. Only 16-mixed scales the loss."""
    if not torch.is_autocast_enabled(device_type):
        return False
    return not (device_type == "cuda" and torch.get_autocast_dtype("cuda") == torch.float16)


def recurrence_autocast(device_type: str) -> AbstractContextManager[Any]:
    return torch.autocast(device_type, enabled=False) if _needs_float32(device_type) else nullcontext()


@contextmanager
def safe_recurrences(model: nn.Module, device_type: str) -> Iterator[None]:
    """Keep every recurrent layer, a user's too, in float32 unless the loss is scaled."""
    layers = [layer for layer in model.modules() if isinstance(layer, nn.RNNBase) and _needs_float32(device_type)]
    for layer in layers:
        vars(layer)["forward"] = partial(_in_float32, layer.forward, device_type)
    try:
        yield
    finally:
        for layer in layers:
            del vars(layer)["forward"]


def _in_float32(forward: Callable[..., Any], device_type: str, input: Any, hx: Any = None) -> Any:
    if hx is not None:
        hx = hx.float() if isinstance(hx, torch.Tensor) else tuple(part.float() for part in hx)
    with torch.autocast(device_type, enabled=False):
        return forward(input.float(), hx)


@contextmanager
def without_tf32(device_type: str) -> Iterator[None]:
    """cuDNN's TF32 keeps 10 bits, and its kernel depends on the batch, so the batch size could change a translation."""
    if device_type != "cuda":
        yield
        return
    cudnn: Any = torch.backends.cudnn
    before = cudnn.rnn.fp32_precision, cudnn.conv.fp32_precision
    # torch has an old switch and two new ones. While they disagree, `torch.backends.cudnn.flags` raises.
    cudnn.allow_tf32 = False
    cudnn.rnn.fp32_precision = cudnn.conv.fp32_precision = "ieee"
    try:
        yield
    finally:
        cudnn.allow_tf32 = "tf32" in before
        cudnn.rnn.fp32_precision, cudnn.conv.fp32_precision = before
