"""Small models of every kind, and batches for them."""

import numpy as np

from onevector.config.schema import TokenizerConfig
from onevector.data.batches import make_batch
from onevector.data.prepared import INDEX, Split
from onevector.data.sources.generated import generate
from onevector.data.tokenizer import Tokenizer
from onevector.training.datamodule import as_tensors
from onevector.translator import Translator
from support import ENCODERS, ROOT, small_model


def split_of(sizes, vocabulary=30):
    starts = np.cumsum([0] + [source + target for source, target in sizes])
    index = np.array([(start, s, t, s) for start, (s, t) in zip(starts, sizes, strict=False)], INDEX)
    return Split(index, np.random.default_rng(0).integers(4, vocabulary, starts[-1]).astype("<u2"))


DECODERS = [
    {"attention": attention, "decoder": decoder, "input_feeding": feeding, "position_prior": True}
    for attention in ("none", "dot", "additive")
    for decoder in ("lstm", "gru")
    for feeding in (False, True)
] + [
    {"attention": "dot", "maxout": 5, "decoder_size": 10, "input_feeding": True},
    {"attention": "dot", "memory": {"name": "fixed", "slots": 3}, "position_prior": True},
    {"attention": "additive", "memory": {"name": "growing", "stride": 2}, "position_prior": True},
    {"attention": "linear", "memory": {"name": "matrix", "keys": 4, "values": 6, "heads": 2}, "input_feeding": True},
    {"attention": "dot", "memory": {"name": "fixed", "slots": 3, "size": 4}, "summary_size": 0},
    {"attention": "dot", "memory": {"name": "queries", "slots": 3, "size": 4}, "position_prior": True},
    {"attention": "none", "summary_size": 5},
    {"attention": "none", "decoder": "transformer"},
    {"attention": "dot", "decoder": "transformer", "position_prior": True, "summary_size": 0},
    {"attention": "linear", "decoder": {"name": "transformer", "layers": 1}, "memory": {"name": "matrix", "keys": 4}},
    {"attention": {"name": f"{ROOT}/examples/top_k.py:TopK", "k": 3}, "position_prior": True},
    {"attention": "dot", "decoder": f"{ROOT}/examples/conv_decoder.py:ConvDecoder"},
]


def batch_of(*sizes):
    return as_tensors(make_batch(split_of(sizes), np.arange(len(sizes))))


PAIRS = list(generate(200))


# An untrained model rambles, and over hundreds of tokens rounding alone would break its near ties.
SHORT = [source[: 3 + i % 8 * 4] for i, (source, _) in enumerate(PAIRS)]


TOKENIZER = Tokenizer.learn(PAIRS, TokenizerConfig(size=60))


def lively_model(vocabulary, **settings):
    """An untrained model whose outputs vary in content and length."""
    model = small_model(vocabulary, **settings)
    for parameter in model.parameters():
        parameter.data.normal_(std=0.7)
    return model


def translator(**settings):
    return Translator(lively_model(len(TOKENIZER.target), **settings), TOKENIZER)


VARIATIONAL = ROOT / "examples" / "variational.py"


KINDS = DECODERS + [{"encoder": {"name": name}, "attention": "dot"} for name in ENCODERS[1:]]
KINDS += [{"encoder": {"name": f"{ROOT}/examples/{name}"}} for name in ("slots.py:Slots", "variational.py:Variational")]
KINDS += [{"attention": "dot", "memory": {"name": f"{ROOT}/examples/queries.py:Queries"}}]
KINDS += [{"attention": "dot", "memory": {"name": f"{ROOT}/examples/drop_tokens.py:DropTokens"}}]


MIXERS = [{"mixers": [name, name]} for name in ("mamba2", "gated-delta", "attention")]
MIXERS += [{"mixers": [{"name": "window", "size": 5}, "gated-delta"], "embedding": 16}]
MIXERS += [{"mixers": [f"{ROOT}/examples/fading.py:Fading", "attention"]}]


def label(settings):
    return str(settings).replace(str(ROOT), "")
