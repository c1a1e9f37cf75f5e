"""`export`: a test set, its outputs and each sentence's scores, as plain files and as one table."""

import io
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow.parquet

from onevector.config import loading
from onevector.config.schema import Experiment
from onevector.data.prepare import cached, prepare
from onevector.data.prepared import PreparedCorpus
from onevector.errors import OnevectorError
from onevector.evaluation import faults
from onevector.evaluation.counts import COUNTS, Counts, CountsBuilder, SystemCounts
from onevector.evaluation.examples import Examples
from onevector.evaluation.sentence_stats import (
    CHRF_COLUMNS,
    OUTPUT_LENGTH,
    REFERENCE_LENGTH,
    bleu,
    bleu_tokenizer,
    chrf,
)
from onevector.evaluation.texts import Text
from onevector.migrations.folders import TABLE
from onevector.runs.folder import CONFIG, finished_models, model_folder, outside_outputs, stored_work
from onevector.runs.ownership import OutFolder, origin
from onevector.runtime.progress import log, no_progress
from onevector.storage import formats

_SCORES = "bleu chrf length_ratio missing_start missing_middle missing_end repeated names_kept".split()  # noqa: SIM905
_COLUMNS = pyarrow.schema(
    [("sentence", "int64"), ("length", "int64"), ("system", "string"), ("seed", "int64")]
    + [(name, "string") for name in ("source", "reference", "output")]
    + [(name, "float64") for name in _SCORES],
    metadata={"onevector.format": "3"},
)

Outputs = dict[tuple[str, int | None], list[str]]  # by system and seed


def export(folder: Path, out: Path) -> list[Path]:
    """Returns the files. Before `evaluate` a run has no outputs, and it writes the test set alone."""
    keep: set[Path] = set()
    if (folder / CONFIG).is_file() and (provenance := loading.read_provenance(folder / CONFIG)):
        experiment = loading.load(folder / CONFIG)
        home = Path(experiment.data.cache).expanduser() / str(provenance.get("data", {}).get("fingerprint"))
        prepared, split = cached(home) or prepare(experiment.data, no_progress), experiment.evaluate.split
        sources, *references = map(list, zip(*prepared.sentences(split), strict=True))
        tokenize = bleu_tokenizer(experiment.evaluate, prepared)
        builder = CountsBuilder(sources, references, prepared.unit, tokenize)
        outputs = _models_outputs(folder, experiment, prepared) | _outside_outputs(folder, experiment, builder)
        # An outside system's own file may lie in this very folder.
        keep = {Path(path).expanduser().resolve() for path in experiment.evaluate.systems.values()}
    elif (examples := Examples.load(folder)) and examples.texts:
        sources, references, counts = examples.texts.sources, examples.texts.references, Counts.load(folder)
        builder = CountsBuilder(sources, references, counts.unit, counts.tokenize)
        outputs = {(name, None): lines for name, lines in examples.texts.outputs.items()}
    else:
        raise OnevectorError(
            f"{folder} holds no test set. Name the --out folder of `run`, `prepare` or `score`; if an earlier release "
            "scored it, run `score` again."
        )

    texts = {"source.txt": sources, "reference.txt": references[0]}
    texts |= {f"reference.{number}.txt": lines for number, lines in enumerate(references[1:], 2)}
    rows: list[dict[str, Any]] = []
    for (name, seed), lines in outputs.items():
        file = quote(name, safe=" ") if re.search(r"[/\\]", name) else name
        file += "" if seed is None else f".seed-{seed}"
        while f"{file}.txt".casefold() in map(str.casefold, texts):
            file += ".system"
        texts[f"{file}.txt"] = lines
        cells = zip(builder.counts.lengths.tolist(), sources, references[0], lines, strict=True)
        for i, ((length, *text), scores) in enumerate(zip(cells, _scores(builder.add(name, [lines])), strict=True)):
            rows.append(dict(zip(_COLUMNS.names, (i, length, name, seed, *text, *scores), strict=True)))
    table = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows, _COLUMNS), table)
    files = {name: "".join(f"{line}\n" for line in lines).encode() for name, lines in texts.items()}
    files = {name: content for name, content in files.items() if (out / name).resolve() not in keep}
    work = ["export", origin(folder, out), *builder.counts.labels()]
    OutFolder(out, work, builder.counts.labels(builder.counts.systems)).write(files | {TABLE: table.getvalue()})
    return [out / name for name in [*files, TABLE]]


def _scores(system: SystemCounts) -> list[list[float | None]]:
    """For each sentence, as `_SCORES` names them."""
    assert system.faults is not None
    rows = system.rows[0]
    ratios = rows[:, OUTPUT_LENGTH] / np.maximum(1, rows[:, REFERENCE_LENGTH])
    scores = np.column_stack([bleu(rows), list(map(chrf, rows)), ratios, faults.shares(system.faults[0])])
    return [[None if np.isnan(score) else score for score in row] for row in scores.tolist()]


def _models_outputs(run: Path, experiment: Experiment, prepared: PreparedCorpus) -> Outputs:
    settings, finished, missing = experiment.evaluate, finished_models(run), []
    origin, outputs = (f"translations/{settings.split}", prepared.digest_of(settings.split), settings), Outputs()
    for name in experiment.models:
        for seed in experiment.seeds_of(name):
            is_finished = seed in finished.get(name, {})
            if is_finished and (found := stored_work(model_folder(run, name, seed), *origin).read()):
                outputs[name, seed] = found["outputs"]
            else:
                missing.append(f"{name}, seed {seed}")
    if missing:
        log.warning(f"{'; '.join(missing)}: there are no outputs on this test set. `onevector run {run}` makes them.")
    return outputs


def _outside_outputs(run: Path, experiment: Experiment, builder: CountsBuilder) -> Outputs:
    """As they were scored. Before format 3 a run kept no copy, so the file must still give the stored counts."""
    scored, outputs = Counts.load(run).systems if (run / COUNTS).exists() else {}, Outputs()
    for name, path in experiment.evaluate.systems.items():
        if name not in scored:
            continue
        if (run / outside_outputs(name)).exists():
            lines = formats.OUTPUTS.read_json(run / outside_outputs(name), "Run `evaluate` again.")["outputs"]
        else:
            lines = Text.read(Path(path).expanduser()).lines[: len(builder.counts.lengths)]
        fits, then = len(lines) == len(builder.counts.lengths), scored[name].rows[..., CHRF_COLUMNS]
        if fits and np.array_equal(builder.add(name, [lines]).rows[..., CHRF_COLUMNS], then):
            outputs[name, None] = lines
        else:
            log.warning(f"{path} has changed since it was scored, so {name} is left out. Run `evaluate` again.")
    return outputs
