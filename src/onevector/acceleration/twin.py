"""A twin of a model: the same parameters and layers, with faster methods in place of some."""

import copy
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from onevector.acceleration import teacher_forcing
from onevector.acceleration.stepping import Stepping, decode_with_input_feeding, has_lstm
from onevector.acceleration.vocabulary import grouped_top_k, pooled_log_softmax
from onevector.models.ops import int8, products
from onevector.models.ops.loss import chunked_cross_entropy
from onevector.models.seq2seq import Seq2Seq

OPTIMIZATIONS = (
    "chunked loss",
    "projected LSTM",
    "projected step",
    "token table",
    "grouped top-k",
    "int8",
    "pooled normaliser",
)

Module = TypeVar("Module", bound=nn.Module)


def for_training(model: Seq2Seq, use: Collection[str] = OPTIMIZATIONS) -> Seq2Seq:
    """Make one for each step: it holds slices of the weights."""
    if _is_hooked(model):
        return model
    fast, decoder = _twin(model), model.decoder
    device = model.output_bias.device.type
    float32_cpu = device == "cpu" and not torch.is_autocast_enabled("cpu")
    own_loop = float32_cpu and torch.get_num_threads() == 1  # torch's kernel makes better use of several threads
    _use_layers(fast, _float_layer)
    if float32_cpu and "chunked loss" in use:
        vars(fast)["cross_entropy"] = chunked_cross_entropy
    if own_loop and "projected LSTM" in use and teacher_forcing.suits_encoder(model):
        vars(fast)["encode"] = partial(teacher_forcing.encode, model)
    if has_lstm(decoder) and decoder.input_feeding and "projected step" in use:
        vars(fast)["decode"] = partial(decode_with_input_feeding, fast, _use_stepping(fast, _float_layer))
    if (
        has_lstm(decoder)
        and not decoder.input_feeding
        and "projected LSTM" in use
        and (float32_cpu or device == "cuda")
    ):
        vars(fast)["decode"] = partial(teacher_forcing.decode if own_loop else teacher_forcing.decode_fused, fast)
    return fast


class Searcher(NamedTuple):
    """A model, and the two functions that search applies to its logits."""

    model: Seq2Seq
    log_softmax: Callable[[Tensor], Tensor] = partial(torch.log_softmax, dim=-1)
    top_k: Callable[[Tensor, int], tuple[Tensor, Tensor]] = torch.topk


def for_search(model: Seq2Seq, rows: int, approximate: bool = False, use: Collection[str] = OPTIMIZATIONS) -> Searcher:
    """`rows` is about how many hypotheses will be extended in all."""
    if _is_hooked(model):
        return Searcher(model)
    fast, on_cpu = _twin(model), model.output_bias.is_cpu
    approximate = approximate and on_cpu and int8.is_available()
    layer = int8.Int8Linear if approximate and "int8" in use else _float_layer
    vars(fast)["logits"] = layer(model.output_weight, model.output_bias)
    _use_layers(fast, layer)
    if has_lstm(model.decoder) and "projected step" in use:
        stepping = _use_stepping(fast, layer)
        if "token table" in use and rows > len(model.output_bias):
            ids = torch.arange(len(model.output_bias), device=model.output_bias.device)
            vars(fast)["step"] = partial(_step_from_table, fast, stepping, stepping.token_gates(model.embed(ids)))
    searcher = Searcher(fast, pooled_log_softmax) if approximate and "pooled normaliser" in use else Searcher(fast)
    return searcher._replace(top_k=grouped_top_k) if on_cpu and "grouped top-k" in use else searcher


def _step_from_table(model: Seq2Seq, stepping: Stepping, table: Tensor, ids: Tensor, *rest: Any) -> Any:
    """`Seq2Seq.step`, with each token's share of the gates looked up."""
    output, state = stepping.step_from_gates(torch.embedding(table, ids), *rest)
    return model.logits(output.features), state


def _use_layers(fast: Seq2Seq, layer: Any) -> None:
    readout = _twin(fast.decoder.readout)
    vars(readout)["forward"] = layer(readout.weight, readout.bias)
    fast.decoder.readout = readout


def _float_layer(weight: Tensor, bias: Tensor | None = None) -> Any:
    return partial(products.linear, weight=weight, bias=bias)


def _use_stepping(fast: Seq2Seq, layer: Any) -> Stepping:
    stepping = Stepping(fast.decoder, layer)
    vars(fast.decoder).update(prepare=stepping.prepare, step=stepping.step)
    return stepping


def _twin(module: Module) -> Module:
    twin = copy.copy(module)
    twin._modules = dict(module._modules)
    if isinstance(twin, Seq2Seq):
        twin.decoder = _twin(twin.decoder)
    return twin


def _is_hooked(model: nn.Module) -> bool:
    """The twin skips some modules, and whoever hooks one wants it called."""
    return any(
        module._forward_hooks or module._forward_pre_hooks or module._backward_hooks or module._backward_pre_hooks
        for module in model.modules()
    )
