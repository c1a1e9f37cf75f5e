"""A model's translations and studies, each tied to the weights, sentences and settings that it came from."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onevector.config.schema import EvaluateConfig
from onevector.storage import formats
from onevector.storage.files import DamagedFile, digest, json_bytes, write_files
from onevector.storage.model_folder import ModelMetadata


def as_lines(texts: Sequence[str]) -> bytes:
    return "".join(f"{text}\n" for text in texts).encode()


@dataclass
class StoredWork:
    path: Path
    origin: list[Any]

    @classmethod
    def translations(cls, model_dir: Path, name: str, sentences: str, settings: EvaluateConfig) -> "StoredWork":
        """`name` is a split, or `other/NAME`. `sentences` is their digest."""
        origin = _origin(model_dir, sentences, settings, {"known_words"})
        return cls(model_dir / "translations" / f"{name}.json", origin)

    @classmethod
    def study(cls, model_dir: Path, name: str, sentences: str, settings: EvaluateConfig) -> "StoredWork":
        origin = _origin(model_dir, sentences, settings, {"tokenize", "resamples"})
        return cls(model_dir / "studies" / f"{name}.json", origin)

    @property
    def text_file(self) -> Path:
        """Translations are also written as plain lines, for people and other tools."""
        return self.path.with_suffix(".txt")

    def read(self) -> dict[str, Any]:
        """Empty if it is missing, damaged or from another origin."""
        with suppress(DamagedFile):
            content = formats.OUTPUTS.read_json(self.path)
            if content.pop("check", None) == digest([*self.origin, content]):
                return content
        return {}

    def write(self, content: dict[str, Any]) -> None:
        content = {"format": formats.OUTPUTS.version} | content
        files = {self.path: json_bytes(content | {"check": digest([*self.origin, content])})}
        if "outputs" in content:
            files[self.text_file] = as_lines(content["outputs"])
        write_files(files)


def _origin(model_dir: Path, sentences: str, settings: EvaluateConfig, more_keys: set[str]) -> list[Any]:
    keys = {"beam", "length_penalty", *more_keys}
    if settings.approximate:
        keys.add("approximate")
    outcome = ModelMetadata.read(model_dir).outcome
    return [outcome and outcome.files, sentences, settings.model_dump(include=keys)]


def edited_translations(model_dir: Path) -> Iterator[Path]:
    """The two files of a set of translations say the same, unless one was edited."""
    for text_file in sorted((model_dir / "translations").rglob("*.txt")):
        stored = text_file.with_suffix(".json")
        try:
            is_edited = text_file.read_bytes() != as_lines(formats.OUTPUTS.read_json(stored)["outputs"])
        except (DamagedFile, KeyError, TypeError):
            is_edited = True
        if is_edited:
            yield from (path for path in (text_file, stored) if path.is_file())
