"""What mixed precision, TF32 and torch's backends may touch, whether or not the fast path is on."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from lightning_utilities import apply_to_collection
from torch import Tensor, nn


def _needs_float32(device_type: str) -> bool:
    """Autocast runs cuDNN's recurrences in float16 even when bfloat16 was asked for. Only 16-mixed scales the loss."""
    if not torch.is_autocast_enabled(device_type):
        return False
    return not (device_type == "cuda" and torch.get_autocast_dtype("cuda") == torch.float16)


@contextmanager
def safe_recurrences(model: nn.Module, device_type: str) -> Iterator[None]:
    """Keep every recurrent layer, a user's too, in float32 unless the loss is scaled."""
    in_layer = ExitStack()

    def before(_: nn.Module, args: Any, kwargs: Any) -> Any:
        in_layer.enter_context(torch.autocast(device_type, enabled=False))
        return apply_to_collection((args, kwargs), Tensor, lambda x: x.float() if x.is_floating_point() else x)

    with ExitStack() as hooks:
        for layer in model.modules() if _needs_float32(device_type) else ():
            if isinstance(layer, nn.RNNBase):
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
