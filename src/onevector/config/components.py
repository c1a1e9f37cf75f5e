"""What the name of an encoder or a memory refers to. No torch, so that a config can be read without it."""

from pathlib import Path
from typing import Literal

Kind = Literal["encoder", "memory"]
KINDS: tuple[Kind, ...] = ("encoder", "memory")
ENTRY_POINTS = {"encoder": "onevector.encoders", "memory": "onevector.memories"}
# The first of each kind is its default.
BUILT_IN = {
    "encoder": {
        "lstm": "onevector.models.encoders.recurrent:LSTM",
        "gru": "onevector.models.encoders.recurrent:GRU",
        "mean": "onevector.models.encoders.mean:Mean",
        "conv": "onevector.models.encoders.conv:Conv",
        "transformer": "onevector.models.encoders.transformer:Transformer",
        "scan": "onevector.models.encoders.scan:Scan",
    },
    "memory": {
        "full": "onevector.models.memory:Full",
        "fixed": "onevector.models.memory:Fixed",
        "growing": "onevector.models.memory:Growing",
    },
}


def code_file(name: str) -> Path | None:
    """The file of a `file.py:Class` name."""
    location = name.rpartition(":")[0]
    return Path(location).expanduser() if location.lower().endswith(".py") else None


def in_file(name: str, file: Path | str) -> str:
    """The same class, in another file."""
    return f"{file}:{name.rpartition(':')[2]}"
