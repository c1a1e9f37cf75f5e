"""Matrix products in 8-bit integers, for approximate search on a CPU."""

from functools import cache

import torch
from torch import Tensor

# AVX2 adds two products in 16 bits, so the weights give up a bit to rule out overflow.
_LARGEST_WEIGHT, _LARGEST_INPUT, _ZERO = 63, 127, 128


@cache
def is_available() -> bool:
    """The operators are private, so any release of torch may change them: try them on a product that is known."""
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return False
    try:
        return torch.allclose(Int8Linear(torch.eye(4))(torch.eye(4)), torch.eye(4), atol=0.05)
    except (AttributeError, RuntimeError, TypeError):
        return False


class Int8Linear:
    """Each row of the weight and of the input has its own scale, so the rest of the batch changes nothing."""

    def __init__(self, weight: Tensor):
        self.scales = weight.abs().amax(1).clamp_min(1e-12) / _LARGEST_WEIGHT
        self.zeros = torch.zeros(len(weight), dtype=torch.long)
        self.packed = torch.ops.onednn.qlinear_prepack((weight / self.scales[:, None]).round().to(torch.int8), None)

    def __call__(self, x: Tensor, bias: Tensor | None = None) -> Tensor:
        scale = x.abs().amax(-1, keepdim=True).clamp_min_(1e-12).div_(_LARGEST_INPUT)
        quantized = (x / scale).add_(_ZERO + 0.5).to(torch.uint8).flatten(0, -2)
        y = torch.ops.onednn.qlinear_pointwise(
            quantized, 1.0, _ZERO, self.packed, self.scales, self.zeros, None, 1.0, 0, torch.float32, "none", [], ""
        ).view(*x.shape[:-1], -1)
        return y.mul_(scale) if bias is None else torch.addcmul(bias, y, scale, out=y)
