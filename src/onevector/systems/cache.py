"""What a system has written, by source. Its file only ever grows, so a stop at any point loses at most one batch."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from onevector.storage import formats
from onevector.storage.files import writing

OUTPUTS = "outputs"  # in an --out folder


class Output(NamedTuple):
    text: str
    capped: bool = False
    cut: bool = False


# Of calls that had no folder and did not finish, by identity. In a notebook, the next try goes on from there.
_unfinished: dict[str, dict[str, Output]] = {}


class OutputCache:
    def __init__(self, identity: str, out: Path | None):
        """`identity` is a digest of all that decides the system's outputs."""
        self.identity = identity
        self.file = out / OUTPUTS / f"{identity}.jsonl" if out else None
        self.outputs = _read(self.file) if self.file else _unfinished.setdefault(identity, {})

    def add(self, outputs: dict[str, Output]) -> None:
        if self.file:
            _append(self.file, outputs)
        self.outputs.update(outputs)

    def finish(self) -> None:
        _unfinished.pop(self.identity, None)


def _read(file: Path) -> dict[str, Output]:
    outputs: dict[str, Output] = {}
    for line in file.read_bytes().splitlines() if file.is_file() else ():
        with suppress(ValueError, KeyError, TypeError):  # a line that a kill cut short
            batch = json.loads(line)
            formats.OUTPUT_CACHE.upgrade(batch, batch["format"], file)
            outputs |= {source: Output(**output) for source, output in batch["outputs"].items()}
    return outputs


def _append(file: Path, outputs: dict[str, Output]) -> None:
    by_source = {source: output._asdict() for source, output in outputs.items()}
    line = json.dumps({"format": formats.OUTPUT_CACHE.version, "outputs": by_source})
    with writing(file):
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("a", encoding="ascii") as stream:
            stream.write(f"\n{line}")  # the break comes first, in case the last line was cut short
            stream.flush()
            os.fsync(stream.fileno())
