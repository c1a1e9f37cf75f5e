"""The five kinds of part, and what a part's name refers to. No torch, so that a config can be read without it."""

from importlib.metadata import entry_points
from pathlib import Path
from typing import NamedTuple

from onevector.errors import OnevectorError, suggest


class Kind(NamedTuple):
    base: str  # the class that every part of this kind derives from
    given: tuple[str, ...]  # the arguments of its __init__ that come before the options
    entry_points: str
    built_in: dict[str, str]  # names, and their classes in onevector

    @property
    def default(self) -> str:
        return next(iter(self.built_in))


KINDS = {
    "encoder": Kind(
        "model.encoders.base:Encoder",
        ("input_size", "width"),
        "onevector.encoders",
        {
            "lstm": "model.encoders.recurrent:LSTM",
            "gru": "model.encoders.recurrent:GRU",
            "mean": "model.encoders.mean:Mean",
            "conv": "model.encoders.conv:Conv",
            "transformer": "model.encoders.transformer:Transformer",
            "scan": "model.encoders.scan:Scan",
            "pretrained": "parts.pretrained:Pretrained",
        },
    ),
    "memory": Kind(
        "model.memory:Memory",
        ("width",),
        "onevector.memories",
        {
            "full": "model.memory:Full",
            "fixed": "model.memory:Fixed",
            "growing": "model.memory:Growing",
            "queries": "model.memory:Queries",
            "matrix": "model.memory:Matrix",
        },
    ),
    "attention": Kind(
        "model.attention:Attention",
        ("query_size", "value_size"),
        "onevector.attentions",
        {
            "none": "",
            "dot": "model.attention:DotAttention",
            "additive": "model.attention:AdditiveAttention",
            "linear": "model.attention:LinearAttention",
        },
    ),
    "decoder": Kind(
        "model.decoders.base:Decoder",
        ("config", "value_size", "make_attention"),
        "onevector.decoders",
        {
            "lstm": "model.decoders.recurrent:LSTMDecoder",
            "gru": "model.decoders.recurrent:GRUDecoder",
            "transformer": "model.decoders.transformer:TransformerDecoder",
        },
    ),
    "mixer": Kind(
        "model.mixers.base:Mixer",
        ("width",),
        "onevector.mixers",
        {
            "mamba2": "model.mixers.mamba2:Mamba2",
            "gated-delta": "model.mixers.gated_delta:GatedDelta",
            "window": "model.mixers.attention:Window",
            "attention": "model.mixers.attention:SelfAttention",
        },
    ),
}

# A place is where a part stands in a model. An encoder-decoder has these four, each a key of its config and named for
# its kind. A decoder-only model has mixer-1, mixer-2 and so on.
ENCODER_DECODER_PLACES = ("encoder", "memory", "attention", "decoder")


def mixer_place(layer: int) -> str:
    """The first layer is number 1."""
    return f"mixer-{layer}"


def kind_at(place: str) -> str:
    return place.partition("-")[0]


def class_path(kind: str, name: str) -> str:
    """`module:Class` or `file.py:Class`, for a part that is named so, built in, or an installed entry point."""
    if ":" in name:
        return name
    built_in = KINDS[kind].built_in
    if name in built_in:
        return f"onevector.{built_in[name]}"
    installed = {point.name: point.value for point in entry_points(group=KINDS[kind].entry_points)}
    if name not in installed:
        raise OnevectorError(
            f"There is no {kind} named '{name}'. {suggest(name, [*built_in, *installed])} "
            "Name your own as file.py:Class or pkg.module:Class."
        )
    return installed[name]


def code_file(name: str) -> Path | None:
    """The file of a `file.py:Class` name."""
    location = name.rpartition(":")[0]
    if not location.lower().endswith(".py"):
        return None
    return Path(location).expanduser()


def in_file(name: str, file: Path | str) -> str:
    """The same class, in another file."""
    class_name = name.rpartition(":")[2]
    return f"{file}:{class_name}"
