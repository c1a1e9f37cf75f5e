"""Faster float32 matrix products on AMD's CPUs with AVX-512.

torch gives them to Intel's MKL, which leaves AVX-512 unused there. oneDNN uses it, and is over twice as fast. torch's
only way to choose oneDNN is to allow products in bfloat16, and on these CPUs oneDNN does not take up that offer.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch import nn

from onevector.runtime.devices import is_amd

# oneDNN builds a kernel for each new shape. In a model as small as the demo's, that costs more than it saves.
_FEWEST_PARAMETERS = 1_000_000
_PROBE_SIZE = 256  # small products never reach oneDNN
_NEEDS_FLOAT32 = 1 + 2**-20  # any shorter type rounds it to 1


@contextmanager
def fast_products(model: nn.Module) -> Iterator[None]:
    """For work with this model. The results stay float32's, and a setting of the caller's own is left alone."""
    is_large = sum(weight.numel() for weight in model.parameters()) >= _FEWEST_PARAMETERS
    backends = torch.backends.mkldnn.matmul, torch.backends.cuda.matmul  # type: ignore[attr-defined]
    is_at_default = all(backend.fp32_precision in ("none", "ieee") for backend in backends)
    if is_large and is_at_default and _is_worth_it_and_exact():
        # The CPU's flash attention is thousands of tiny products, and oneDNN takes long to start each.
        with _bfloat16_allowed(), _without_flash_attention():
            yield
    else:
        yield


@cache
def _is_worth_it_and_exact() -> bool:
    if torch.cuda.is_available():  # the same setting would let a GPU round
        return False
    has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    if not (is_amd() and has_avx512):  # with AVX2 alone, MKL is as fast
        return False
    with _bfloat16_allowed(), torch.autocast("cpu", enabled=False):
        numbers = torch.full((_PROBE_SIZE, _PROBE_SIZE), _NEEDS_FLOAT32, dtype=torch.float32)
        return torch.equal(numbers @ torch.eye(_PROBE_SIZE, dtype=torch.float32), numbers)


@contextmanager
def _bfloat16_allowed() -> Iterator[None]:
    torch.set_float32_matmul_precision("medium")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision("highest")


@contextmanager
def _without_flash_attention() -> Iterator[None]:
    """The switch is under `cuda`, but it holds for the CPU too."""
    before = torch.backends.cuda.flash_sdp_enabled()
    torch.backends.cuda.enable_flash_sdp(False)
    try:
        yield
    finally:
        torch.backends.cuda.enable_flash_sdp(before)
