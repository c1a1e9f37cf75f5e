"""Whole folders of earlier releases: what is in them, and which of their files onevector wrote."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from onevector.config import loading
from onevector.config.schema import DataConfig
from onevector.errors import OnevectorError
from onevector.evaluation.counts import COUNTS, Counts
from onevector.evaluation.differences import identity, system_settings
from onevector.evaluation.examples import EXAMPLES, Examples
from onevector.evaluation.faults import FaultCounter
from onevector.evaluation.results import RESULTS, Results
from onevector.reporting.page import PAGE, drawings
from onevector.runs.folder import CONFIG, MODELS, finished_models
from onevector.storage.files import DamagedFile, digest
from onevector.storage.model_folder import METADATA, ModelMetadata

TABLE = "sentences.parquet"  # of an export


def data_for(run: Path, data: DataConfig) -> DataConfig:
    """Models that were trained before a switch existed must not go stale over its default."""
    settings: dict[str, Any] = {"tokenizer": {}} | data.model_dump(exclude_unset=True)
    for file in (run / MODELS).glob(f"*/*seed-*/{METADATA}"):
        with suppress(DamagedFile):
            stored = ModelMetadata.read(file.parent).data_settings
            if not stored["drop_overlap"]:
                settings.setdefault("drop_overlap", False)
            for name in ("keep_latin", "byte_fallback"):
                if not stored["tokenizer"][name]:
                    settings["tokenizer"].setdefault(name, False)
    return DataConfig(**settings)


def load_results(folder: Path) -> Results:
    """Format 1 kept the models' settings only in config.yaml, and format 2 their digests only in the models."""
    results = Results.load(folder)
    if not results.first.settings and (folder / CONFIG).exists():
        with suppress(OnevectorError, KeyError):
            experiment = loading.load(folder / CONFIG)
            for name, system in results.systems.items():
                system.settings = system_settings(experiment.models[name], experiment.data, experiment.evaluate)
    for name, seeds in finished_models(folder).items():
        if (
            name in results.systems
            and results.systems[name].settings
            and "data.digest" not in results.systems[name].settings
        ):
            results.systems[name].settings |= identity(next(iter(seeds.values())).recipe)
    return results


def count_faults_again(results: Results, counts: Counts, examples: Examples | None) -> None:
    """Before format 4 the counts lacked what names a fault. But `score` kept the text."""
    if results.first.faults is None and examples and examples.texts:
        counter = FaultCounter(examples.texts.sources, examples.texts.references)
        for name, lines in examples.texts.outputs.items():
            counts.systems[name].faults = counter.count(lines)[None]


def written(folder: Path) -> tuple[list[str], list[str]]:
    """Of a folder with no record: its work and its files, as ownership.py records them, as far as they show."""
    work, names = _exported(folder) if os.path.isfile(folder / TABLE) else ([], [])
    with suppress(DamagedFile):
        results = Results.load(folder)
        work, names = ["results without counts"], [RESULTS, COUNTS, EXAMPLES, *_drawn(folder, results)]
    with suppress(DamagedFile):
        counts = Counts.load(folder)
        work, names = counts.labels(counts.systems), [*names, RESULTS, COUNTS, EXAMPLES]
    if os.path.isfile(folder / CONFIG) and loading.read_provenance(folder / CONFIG):
        outside = [path.relative_to(folder).as_posix() for path in folder.glob(f"{MODELS}/*/outputs.json")]
        work, names = ["run"], [*names, CONFIG, RESULTS, COUNTS, EXAMPLES, *outside]
    return work, [name for name in names if (folder / name).is_file()]


def _drawn(folder: Path, results: Results) -> list[str]:
    """The page links to its figures and tables. Without links, they must have the name and the form of ours."""
    page = (folder / PAGE).read_text("utf-8", "replace") if os.path.isfile(folder / PAGE) else ""
    pages = [PAGE] if "BLEU" in page and "data:image" in page else []
    if linked := re.findall(r'href="((?:figures|tables)/[\w-]+\.\w+)"', page):
        return pages + linked

    def has_our_form(path: Path) -> bool:
        if path.parent.name == "figures":
            return b"Matplotlib" in path.read_bytes()
        return all(path.with_suffix(suffix).exists() for suffix in (".csv", ".md", ".tex"))

    return pages + [name for name in drawings(results) if (folder / name).is_file() and has_our_form(folder / name)]


def _exported(folder: Path) -> tuple[list[str], list[str]]:
    """An export's table has the text of each of its files."""
    import pyarrow.parquet

    if b"onevector.format" not in (folder / TABLE).read_bytes():
        return [], []
    rows = pyarrow.parquet.read_table(folder / TABLE).to_pylist()
    texts: dict[object, list[str]] = {}
    for row in rows:
        for column in ("source", "reference", "output"):
            texts.setdefault((column, row["system"], row["seed"]), []).append(f"{row[column]}\n")
    contents = {"".join(lines).encode() for lines in texts.values()}
    lengths = list({row["sentence"]: row["length"] for row in rows}.values())
    work = [f"lengths {digest(lengths)}", *(f"system {row['system']}" for row in rows)] if rows else []
    return work, [TABLE, *(path.name for path in folder.glob("*.txt") if path.read_bytes() in contents)]
