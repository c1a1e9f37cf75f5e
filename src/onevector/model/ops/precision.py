"""What mixed precision, TF32 and torch's backends may touch, whether or not the fast path is on."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from lightning_utilities import apply_to_collection
from torch import Tensor, nn


def cpu_has_bfloat16() -> bool:
    return torch.cpu._is_avx512_bf16_supported()


def _needs_float32(layer: nn.RNNBase, device_type: str) -> bool:
    dtype = torch.get_autocast_dtype(device_type)
    if device_type == "cpu":  # only the LSTM has a kernel for bfloat16
        return not (isinstance(layer, nn.LSTM) and dtype == torch.bfloat16 and cpu_has_bfloat16())
    # Autocast runs cuDNN's recurrences in float16 even when bfloat16 was asked for. Only 16-mixed scales the loss.
    return not (device_type == "cuda" and dtype == torch.float16)


@contextmanager
def safe_recurrences(model: nn.Module, device_type: str) -> Iterator[None]:
    """Keep every recurrent layer, a user's too, in float32 where half precision would be unsafe or slow."""
    in_layer = ExitStack()

    def before(_: nn.Module, args: Any, kwargs: Any) -> Any:
        in_layer.enter_context(torch.autocast(device_type, enabled=False))
        return apply_to_collection((args, kwargs), Tensor, lambda x: x.float() if x.is_floating_point() else x)

    with ExitStack() as hooks:
        for layer in model.modules() if torch.is_autocast_enabled(device_type) else ():
            if isinstance(layer, nn.RNNBase) and _needs_float32(layer, device_type):
                hooks.enter_context(layer.register_forward_pre_hook(before, with_kwargs=True))
                hooks.enter_context(layer.register_forward_hook(lambda *_: in_layer.close(), always_call=True))
        yield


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


@contextmanager
def switched_off(backend: Any) -> Iterator[None]:
    """For `torch.backends.cudnn` or `mkldnn`, whose own `flags` would reset their other settings too."""
    before, backend.enabled = backend.enabled, False
    try:
        yield
    finally:
        backend.enabled = before
