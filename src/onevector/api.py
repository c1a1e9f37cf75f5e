"""The Python API. Imports wait inside the functions, so that only what needs torch pays for it."""

import json
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from onevector.inference.translator import Translator

AnyPath = str | PathLike[str]
Span = tuple[int, int | None]


def run(
    experiment: AnyPath = "demo",
    overrides: Sequence[str] | Mapping[str, Any] = (),
    *,
    out: AnyPath | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Run all four stages of a YAML file or bundled experiment, and return the content of results.json.

    `overrides` is `["train.steps=100"]` or `{"train.steps": 100}`. `out` defaults to runs/NAME.
    """
    from onevector.config import loading

    if isinstance(overrides, Mapping):
        overrides = [
            f"{key}={value if isinstance(value, str | PathLike) else json.dumps(value)}"
            for key, value in overrides.items()
        ]
    path = loading.find(Path(experiment))
    settings = loading.load(path, overrides)

    from onevector.pipeline.stages import run_stage

    results = run_stage("run", settings, Path(out or loading.default_out(path)), overwrite)
    return results.model_dump(mode="json") if results else {}


def load(
    model_dir: AnyPath, *, trust_code: bool = False, device: Literal["auto", "cpu", "cuda"] = "auto"
) -> "Translator":
    """Open a trained model. One with an encoder from a file or module needs `trust_code`."""
    from onevector.data.tokenizer import Tokenizer
    from onevector.storage.model_folder import ModelMetadata

    folder = Path(model_dir)
    metadata = ModelMetadata.read(folder)
    config = metadata.trusted_config(folder, trust_code)

    from onevector.inference.translator import Translator

    metadata.check_files(folder)
    return Translator.open(folder, config, Tokenizer.load(folder, metadata.tokenizer), device)


def score(
    source: AnyPath,
    reference: AnyPath,
    outputs: Mapping[str, AnyPath],
    *,
    out: AnyPath | None = None,
    buckets: Sequence[int] | None = None,
    short: Span | None = None,
    long: Span | None = None,
    length_unit: Literal["words", "characters"] | None = None,
    tokenize: str | None = None,
) -> dict[str, Any]:
    """Score files of translations by source length. With `out`, also write the results and report there."""
    from onevector.pipeline.scoring import score_files

    files = {name: Path(path) for name, path in outputs.items()}
    settings = {"buckets": buckets, "short": short, "long": long, "tokenize": tokenize}
    results = score_files(Path(source), Path(reference), files, Path(out) if out else None, length_unit, settings)
    return results.model_dump(mode="json")
