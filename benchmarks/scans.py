"""The two chunked scans and their whole layers, forward and backward, beside transformers' torch forms.

Each side is timed in turns with the other, and transformers at each of its chunk sizes. The best of each counts.
"""

import inspect
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec

import torch
from torch import Tensor

from onevector.model.mixers import gated_delta, mamba2
from onevector.runtime.devices import now

LENGTHS = 32, 256, 2048
BATCH_TOKENS = 4096
HEADS, KEYS, VALUES = 4, 32, 64
WIDTH = 128  # of a whole layer, whose heads then have those sizes
CHUNKS = 8, 16, 32, 64, 128
ROUNDS = 7

Forward = Callable[[], Tensor]
Contest = tuple[Forward, list[Forward]]  # ours, and theirs at each chunk size


def _random(device: str, *shape: int, change: Callable[[Tensor], Tensor] = torch.clone) -> Tensor:
    return change(torch.randn(*shape, device=device)).requires_grad_()


def _unit(x: Tensor) -> Tensor:
    return torch.nn.functional.normalize(x, dim=-1)


def mamba2_scan(batch: int, time: int, device: str) -> Contest:
    from transformers.models.mamba2.modeling_mamba2 import mamba2_chunk_scan

    queries, keys = (_random(device, batch, time, KEYS) for _ in range(2))
    values = _random(device, batch, time, HEADS, VALUES)
    step = _random(device, batch, time, HEADS, change=lambda x: 0.1 * x.sigmoid())
    rate = _random(device, HEADS, change=lambda x: -x.exp())
    theirs = partial(inspect.unwrap(mamba2_chunk_scan), values, step, rate, keys[:, :, None], queries[:, :, None])
    return (
        lambda: mamba2.chunked_scan(queries, keys, values, step * rate, step, None)[0],
        [partial(theirs, chunk) for chunk in CHUNKS],
    )


def _delta_inputs(batch: int, time: int, device: str) -> list[Tensor]:
    queries, keys = (_random(device, batch, time, HEADS, KEYS, change=_unit) for _ in range(2))
    log_decay = _random(device, batch, time, HEADS, change=lambda x: -0.1 * x.sigmoid())
    strength = _random(device, batch, time, HEADS, change=torch.sigmoid)
    return [queries, keys, _random(device, batch, time, HEADS, VALUES), log_decay, strength]


def _our_delta_scan(queries: Tensor, *others: Tensor) -> Tensor:
    return gated_delta.chunked_scan(queries * KEYS**-0.5, *others, None)[0]  # the others scale the queries themselves


def delta_scan(batch: int, time: int, device: str) -> Contest:
    from transformers.models.qwen3_next.modeling_qwen3_next import torch_chunk_gated_delta_rule

    inputs = _delta_inputs(batch, time, device)
    theirs = inspect.unwrap(torch_chunk_gated_delta_rule)
    return partial(_our_delta_scan, *inputs), [lambda chunk=chunk: theirs(*inputs, chunk)[0] for chunk in CHUNKS]


def delta_scan_against_fla(batch: int, time: int, device: str) -> Contest:
    """Its kernels take half precision."""
    from fla.ops.gated_delta_rule import chunk_gated_delta_rule

    queries, keys, values, log_decay, strength = inputs = _delta_inputs(batch, time, device)

    def theirs() -> Tensor:
        halves = [tensor.bfloat16() for tensor in (queries, keys, values)]
        return chunk_gated_delta_rule(*halves, log_decay, strength.bfloat16())[0]

    return partial(_our_delta_scan, *inputs), [theirs]


def _our_layer(kind: type, x: Tensor) -> Forward:
    layer = kind(WIDTH, HEADS, KEYS, VALUES).to(x.device)
    mask = x.new_ones(x.shape[:2], dtype=torch.bool)
    return lambda: layer(x, mask, None)[0]


def mamba2_layer(batch: int, time: int, device: str) -> Contest:
    from transformers.models.mamba2.modeling_mamba2 import Mamba2Config, Mamba2Mixer

    x = _random(device, batch, time, WIDTH)
    sizes = {"hidden_size": WIDTH, "num_heads": HEADS, "head_dim": VALUES, "state_size": KEYS, "n_groups": 1}
    layers = [Mamba2Mixer(Mamba2Config(**sizes, chunk_size=chunk), 0).to(device) for chunk in CHUNKS]
    return _our_layer(mamba2.Mamba2, x), [partial(layer, x) for layer in layers]


def delta_layer(batch: int, time: int, device: str) -> Contest:
    """Their layer has no setting for its chunks, which are of 64 tokens."""
    from transformers.models.qwen3_next.modeling_qwen3_next import Qwen3NextConfig, Qwen3NextGatedDeltaNet

    x = _random(device, batch, time, WIDTH)
    heads = {"linear_num_key_heads": HEADS, "linear_num_value_heads": HEADS}
    config = Qwen3NextConfig(hidden_size=WIDTH, linear_key_head_dim=KEYS, linear_value_head_dim=VALUES, **heads)
    return _our_layer(gated_delta.GatedDelta, x), [partial(Qwen3NextGatedDeltaNet(config, 0).to(device), x)]


def _seconds(forward: Forward) -> float:
    start = now()
    output = forward()
    output.backward(torch.ones_like(output))
    return now() - start


def against_transformers(device: str) -> Iterator[list[str]]:
    torch.set_flush_denormal(True)  # long decays make them, on both sides
    contests = {
        "Mamba-2's scan": mamba2_scan,
        "The gated delta rule's scan": delta_scan,
        "Mamba-2's whole layer": mamba2_layer,
        "The gated delta rule's whole layer": delta_layer,
    }
    if device == "cuda" and find_spec("fla"):
        contests["The gated delta rule's scan, against flash-linear-attention"] = delta_scan_against_fla
    for name, make in contests.items():
        for time in LENGTHS:
            ours, theirs = make(BATCH_TOKENS // time, time, device)
            if "scan" in name:
                torch.testing.assert_close(ours(), theirs[0]().float(), atol=0.05, rtol=0.05)
            rounds = [(_seconds(ours), min(map(_seconds, theirs))) for _ in range(ROUNDS)]
            our_best, their_best = map(min, zip(*rounds, strict=True))
            times = [f"{1000 * seconds:.1f} ms" for seconds in (our_best, their_best)]
            yield [f"{name}, {time:,} tokens", *times, f"{their_best / our_best:.2f} times"]
