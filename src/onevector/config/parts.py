"""What an encoder's name refers to. No torch, so that a config can be read without it."""

from pathlib import Path

ENTRY_POINTS = "onevector.encoders"
BUILT_IN = {
    "gru": "onevector.models.encoders.recurrent:GRU",
    "lstm": "onevector.models.encoders.recurrent:LSTM",
    "mean": "onevector.models.encoders.mean:Mean",
    "conv": "onevector.models.encoders.conv:Conv",
    "transformer": "onevector.models.encoders.transformer:Transformer",
    "scan": "onevector.models.encoders.scan:Scan",
}


def encoder_file(name: str) -> Path | None:
    """The file of a `file.py:Class` name."""
    location = name.rpartition(":")[0]
    return Path(location).expanduser() if location.lower().endswith(".py") else None


def in_file(name: str, file: Path | str) -> str:
    """The same class, in another file."""
    return f"{file}:{name.rpartition(':')[2]}"
