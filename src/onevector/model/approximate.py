"""Approximate search: the decoder and the output layer multiply in 8-bit integers, on a CPU that has them."""

import copy
from functools import cache

import torch
from torch import Tensor, nn

from onevector.model.base import TranslationModel
from onevector.model.ops import has_hooks

# AVX2 adds two products in 16 bits, so the weights give up a bit to rule out overflow.
_LARGEST_WEIGHT, _LARGEST_INPUT, _ZERO = 63, 127, 128


def approximated(model: TranslationModel) -> TranslationModel:
    """A copy with 8-bit products, or the model itself where there are none."""
    if not (model.output_bias.is_cpu and is_available()):
        return model
    model = copy.deepcopy(model)
    for layer in model.writer.modules():
        if type(layer) is nn.Linear and not has_hooks(layer):
            layer.forward = Int8Linear(layer.weight, layer.bias)  # type: ignore[method-assign]
    output_layer = Int8Linear((model.output_table or model.target_table).weight, model.output_bias)
    model.linear = lambda features, weight, bias: output_layer(features)
    return model


@cache
def is_available() -> bool:
    """Any release of torch may change these operators, so try them on a product that is known."""
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return False
    try:
        return torch.allclose(Int8Linear(torch.eye(4), None)(torch.eye(4)), torch.eye(4), atol=0.05)
    except (AttributeError, RuntimeError, TypeError):
        return False


class Int8Linear:
    """Each row of the weight and of the input has its own scale, so the rest of the batch changes nothing."""

    def __init__(self, weight: Tensor, bias: Tensor | None):
        self.scales, self.bias = weight.abs().amax(1).clamp_min(1e-12) / _LARGEST_WEIGHT, bias
        self.zeros = torch.zeros(len(weight), dtype=torch.long)
        self.packed = torch.ops.onednn.qlinear_prepack((weight / self.scales[:, None]).round().to(torch.int8), None)

    def __call__(self, input: Tensor) -> Tensor:
        scale = input.abs().amax(-1, keepdim=True).clamp_min_(1e-12).div_(_LARGEST_INPUT)
        quantized = (input / scale).add_(_ZERO + 0.5).to(torch.uint8).flatten(0, -2)
        y = torch.ops.onednn.qlinear_pointwise(
            quantized, 1.0, _ZERO, self.packed, self.scales, self.zeros, None, 1.0, 0, torch.float32, "none", [], ""
        ).view(*input.shape[:-1], -1)
        return y.mul_(scale) if self.bias is None else torch.addcmul(self.bias, y, scale, out=y)
