"""`export`: a test set, its outputs and each sentence's scores, as plain files and as one table."""

import io
import re
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow.parquet

from onevector.config import loading
from onevector.config.schema import EvaluateConfig, Experiment, LengthUnit
from onevector.data.prepare import cached, prepare
from onevector.data.prepared import PreparedCorpus
from onevector.data.splits import trained_on
from onevector.errors import OnevectorError
from onevector.evaluation import sentence_stats as stats
from onevector.evaluation.counting import CountsBuilder
from onevector.evaluation.counts import COUNTS, Counts, SystemCounts
from onevector.evaluation.examples import Examples
from onevector.evaluation.fault_counts import Tally
from onevector.evaluation.faults import Shares
from onevector.evaluation.texts import Text, one_line
from onevector.runs.folder import RunFolder
from onevector.runs.ownership import OutFolder, marks_of
from onevector.runs.scoring import Scorer, TestSet, bleu_tokenizer
from onevector.runs.stored_work import StoredWork, as_lines
from onevector.runs.training_text import training_text_of
from onevector.runtime.progress import log, no_progress
from onevector.storage.model_folder import METADATA, find_model
from onevector.systems.base import GivenOutputs

TABLE = "sentences.parquet"
_SOURCE = "source.txt"
_FORMAT_KEY = "onevector.format"
_COLUMNS = pyarrow.schema(
    [("sentence", "int64"), ("length", "int64"), ("system", "string"), ("seed", "int64")]
    + [(name, "string") for name in ("source", "reference", "output")]
    + [(name, "float64") for name in ("bleu", "chrf", "length_ratio", *Shares._fields)],
    metadata={_FORMAT_KEY: "5"},
)

Outputs = dict[tuple[str, int | None], list[str]]  # by system and seed


@dataclass
class _Scored:
    """The sentences that are scored, and each system's outputs for them."""

    sources: list[str]
    references: list[list[str]]
    outputs: Outputs
    unit: LengthUnit
    tokenize: str
    own_files: set[Path] = field(default_factory=set)  # of outside systems, which may lie in the export's folder


def export(folder: Path, out: Path) -> list[Path]:
    """Returns the files. Before `evaluate` a run has no outputs, and it writes the test set alone."""
    run = RunFolder(folder)
    scored = _of_run(run) if run.provenance else _of_score(folder)
    contents = {
        name: content for name, content in _text_files(scored).items() if (out / name).resolve() not in scored.own_files
    }
    contents[TABLE] = _table(scored)
    files = OutFolder(out)
    if not files.recorded:
        files.record.files = {name: [] for name in _earlier_export(out)}
    is_same_test = not files.is_unchanged(_SOURCE) and files.record.command == "export"
    is_same_test |= (out / _SOURCE).is_file() and (out / _SOURCE).read_bytes() == contents.get(_SOURCE)
    files.take_for("export", is_same_test, marks_of(folder, out))
    files.write(contents)
    return [out / name for name in contents]


def _of_score(folder: Path) -> _Scored:
    examples = Examples.load(folder)
    if not (examples and examples.texts):
        raise OnevectorError(
            f"{folder} holds no test set. Name the --out folder of `run`, `prepare` or `score`; if an earlier release "
            "scored it, run `score` again."
        )
    texts, counts = examples.texts, Counts.load(folder)
    outputs: Outputs = {(name, None): lines for name, lines in texts.outputs.items()}
    return _Scored(texts.sources, texts.references, outputs, counts.unit, counts.tokenize)


def _of_run(run: RunFolder) -> _Scored:
    experiment = loading.load(run.config_file)
    settings = experiment.evaluate
    fingerprint = (run.provenance or {}).get("data", {}).get("fingerprint")
    prepared = cached(Path(experiment.data.cache).expanduser() / str(fingerprint)) or prepare(
        experiment.data, no_progress
    )
    tokenize = bleu_tokenizer(settings, prepared)
    test = TestSet.of_pairs(settings.split, prepared.sentences(settings.split), prepared.unit, tokenize)
    counts = Counts.load(run.path) if (run.path / COUNTS).exists() else None
    outputs = _own_outputs(run, experiment, prepared)
    if counts:
        outputs |= _outside_outputs(run, settings, test, counts)

    has_these_counts = counts and len(counts.seen) == len(test.seen)
    seen = counts.seen if counts and has_these_counts else _seen_in_training(experiment, prepared, test)
    if seen.any():
        log.info(f"Left out, as they are of the scores: {seen.sum():,} sentences that a model trained on.")

    def scored(lines: list[str]) -> list[str]:
        return list(compress(lines, ~seen))

    return _Scored(
        scored(test.source.lines),
        [scored(test.references[0].lines)],
        {system: scored(lines) for system, lines in outputs.items()},
        prepared.unit,
        tokenize,
        {Path(path).expanduser().resolve() for path in settings.systems.values()},
    )


def _seen_in_training(experiment: Experiment, prepared: PreparedCorpus, test: TestSet) -> np.ndarray:
    """For a run that has no scores yet."""
    keys = prepared.source_keys()
    for entry in experiment.models.values():
        if entry.train.init_from and ((parent := find_model(entry.train.init_from)) / METADATA).is_file():
            keys = np.union1d(keys, training_text_of(parent, Path(experiment.data.cache)).keys)
    return trained_on(test.source.lines, keys)


def _own_outputs(run: RunFolder, experiment: Experiment, prepared: PreparedCorpus) -> Outputs:
    settings = experiment.evaluate
    sentences = prepared.digest_of(settings.split)
    finished = run.finished_models()
    not_trained = (run.provenance or {}).get("not_trained", [])
    outputs: Outputs = {}
    missing = []
    for name in (name for name in experiment.models if name not in not_trained):
        for seed in experiment.seeds_of(name):
            stored = {}
            if seed in finished.get(name, {}):
                stored = StoredWork.translations(run.model_dir(name, seed), settings.split, sentences, settings).read()
            if stored:
                outputs[name, seed] = stored["outputs"]
            else:
                missing.append(f"{name}, seed {seed}")
    if missing:
        log.warning(
            f"{'; '.join(missing)}: there are no outputs on this test set. `onevector run {run.path}` makes them."
        )
    return outputs


def _outside_outputs(run: RunFolder, settings: EvaluateConfig, test: TestSet, counts: Counts) -> Outputs:
    """As they were scored. Where the run has no copy, the system's own file must still give the stored counts."""
    scorer = Scorer(test)
    outputs: Outputs = {}
    for name, path in settings.systems.items():
        if name not in counts.systems:
            continue
        lines = run.outside_outputs(name) or Text.read(path, is_output=True).lines[: len(test.seen)]
        if len(lines) == len(test.seen):
            scorer.add({name: [GivenOutputs(Text(path, lines))]})
            now = scorer.counts.systems[name].rows[..., stats.CHRF_COLUMNS]
            if np.array_equal(now, counts.systems[name].rows[..., stats.CHRF_COLUMNS]):
                outputs[name, None] = lines
                continue
        log.warning(f"{path} has changed since it was scored, so {name} is left out. Run `evaluate` again.")
    return outputs


def _text_files(scored: _Scored) -> dict[str, bytes]:
    texts = {_SOURCE: scored.sources, "reference.txt": scored.references[0]}
    texts |= {f"reference.{number}.txt": lines for number, lines in enumerate(scored.references[1:], 2)}
    for (name, seed), lines in scored.outputs.items():
        stem = quote(name, safe=" ") if re.search(r"[/\\]", name) else name
        if seed is not None:
            stem += f".seed-{seed}"
        while f"{stem}.txt".casefold() in map(str.casefold, texts):
            stem += ".system"
        texts[f"{stem}.txt"] = lines
    return {name: _as_file(lines) for name, lines in texts.items()}


def _as_file(lines: list[str]) -> bytes:
    """A line for each, also for a reader that ends a line at a carriage return."""
    return as_lines([one_line(line).replace("\r", " ") for line in lines])


def _table(scored: _Scored) -> bytes:
    builder = CountsBuilder(scored.sources, scored.references, scored.unit, scored.tokenize)
    rows = []
    for (name, seed), lines in scored.outputs.items():
        scores = _sentence_scores(builder.add(name, [lines]))
        for sentence, output in enumerate(lines):
            row: dict[str, Any] = {
                "sentence": sentence,
                "length": int(builder.counts.lengths[sentence]),
                "system": name,
                "seed": seed,
                "source": scored.sources[sentence],
                "reference": scored.references[0][sentence],
                "output": output,
            }
            rows.append(row | {column: values[sentence] for column, values in scores.items()})
    content = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows, _COLUMNS), content)
    return content.getvalue()


def _sentence_scores(system: SystemCounts) -> dict[str, list[float | None]]:
    assert system.faults is not None
    rows = system.rows[0]
    columns = {
        "bleu": stats.bleu(rows),
        "chrf": np.array(list(map(stats.chrf, rows))),
        "length_ratio": rows[:, stats.OUTPUT_LENGTH] / np.maximum(1, rows[:, stats.REFERENCE_LENGTH]),
        **Shares.of(Tally.of(system.faults[0]))._asdict(),
    }
    return {name: [None if np.isnan(value) else value for value in own.tolist()] for name, own in columns.items()}


def _earlier_export(out: Path) -> list[str]:
    """Its files, in a folder that has no record. The table has the text of each."""
    if not (out / TABLE).is_file() or _FORMAT_KEY.encode() not in (out / TABLE).read_bytes():
        return []
    texts: dict[object, list[str]] = {}
    for row in pyarrow.parquet.read_table(out / TABLE).to_pylist():
        for column in ("source", "reference", "output"):
            texts.setdefault((column, row["system"], row["seed"]), []).append(row[column])
    contents = set(map(_as_file, texts.values()))
    return [TABLE, *(path.name for path in sorted(out.glob("*.txt")) if path.read_bytes() in contents)]
