"""The four kinds of part, and what a part's name refers to. No torch, so that a config can be read without it."""

from importlib.metadata import entry_points
from pathlib import Path
from typing import NamedTuple

from onevector.errors import OnevectorError, suggest


class Kind(NamedTuple):
    base: str  # the class that every part of this kind derives from
    given: tuple[str, ...]  # the arguments of its __init__ that come before the options
    entry_points: str
    built_in: dict[str, str]  # names, and their classes in onevector.model. The first is the default.


KINDS = {
    "encoder": Kind(
        "encoders.base:Encoder",
        ("input_size", "width"),
        "onevector.encoders",
        {
            "lstm": "encoders.recurrent:LSTM",
            "gru": "encoders.recurrent:GRU",
            "mean": "encoders.mean:Mean",
            "conv": "encoders.conv:Conv",
            "transformer": "encoders.transformer:Transformer",
            "scan": "encoders.scan:Scan",
        },
    ),
    "memory": Kind(
        "memory:Memory",
        ("width",),
        "onevector.memories",
        {
            "full": "memory:Full",
            "fixed": "memory:Fixed",
            "growing": "memory:Growing",
            "queries": "memory:Queries",
            "matrix": "memory:Matrix",
        },
    ),
    "attention": Kind(
        "attention:Attention",
        ("query_size", "value_size"),
        "onevector.attentions",
        {
            "none": "",
            "dot": "attention:DotAttention",
            "additive": "attention:AdditiveAttention",
            "linear": "attention:LinearAttention",
        },
    ),
    "decoder": Kind(
        "decoders.base:Decoder",
        ("config", "value_size", "make_attention"),
        "onevector.decoders",
        {
            "lstm": "decoders.recurrent:LSTMDecoder",
            "gru": "decoders.recurrent:GRUDecoder",
            "transformer": "decoders.transformer:TransformerDecoder",
        },
    ),
}


def class_path(kind: str, name: str) -> str:
    """`module:Class` or `file.py:Class`, for a part that is named so, built in, or an installed entry point."""
    built_in = KINDS[kind].built_in
    if ":" in name:
        return name
    if name in built_in:
        return f"onevector.model.{built_in[name]}"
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
    return Path(location).expanduser() if location.lower().endswith(".py") else None


def in_file(name: str, file: Path | str) -> str:
    """The same class, in another file."""
    return f"{file}:{name.rpartition(':')[2]}"
