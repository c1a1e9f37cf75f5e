"""`export`: a run's test set and outputs, as plain files and as one table."""

import io
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet

from onevector.config import loading
from onevector.config.schema import Experiment
from onevector.data.prepare import cached, prepare
from onevector.data.prepared import Prepared
from onevector.errors import OnevectorError
from onevector.evaluation.texts import Text
from onevector.runtime.progress import log, no_progress
from onevector.storage.files import write_files
from onevector.storage.model_outputs import stored_translations
from onevector.storage.run_folder import CONFIG, finished_models, model_folder

_TABLE = "sentences.parquet"
_COLUMNS = pyarrow.schema(
    [("sentence", "int64"), ("length", "int64"), ("system", "string"), ("seed", "int64")]
    + [(name, "string") for name in ("source", "reference", "output")],
    metadata={"onevector.format": "1"},
)


def export(run: Path, out: Path) -> list[Path]:
    """Returns the files. Before `evaluate` there are no outputs, and it writes the test set alone."""
    if not (run / CONFIG).is_file() or not (provenance := loading.read_provenance(run / CONFIG)):
        raise OnevectorError(f"{run} has no {CONFIG} of a run. Name the --out folder of `run` or `prepare`.")
    experiment = loading.load(run / CONFIG)
    home = Path(experiment.data.cache).expanduser() / str(provenance.get("data", {}).get("fingerprint"))
    prepared = cached(home) or prepare(experiment.data, no_progress)
    pairs, lengths = prepared.sentences(experiment.evaluate.split), prepared.lengths(experiment.evaluate.split).tolist()
    sources, references = (list(side) for side in zip(*pairs, strict=True))
    texts = {"source.txt": sources, "reference.txt": references}
    rows: list[dict[str, Any]] = []
    for (name, seed), lines in _outputs(run, experiment, prepared, Text("the test set", references)).items():
        texts.setdefault(f"{name}.txt" if seed is None else f"{name}.seed-{seed}.txt", lines)
        cells = zip(lengths, sources, references, lines, strict=True)
        rows += [
            dict(zip(_COLUMNS.names, (i, n, name, seed, *text), strict=True)) for i, (n, *text) in enumerate(cells)
        ]
    table = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows, _COLUMNS), table)
    files = {out / name: "".join(f"{line}\n" for line in lines).encode() for name, lines in texts.items()}
    files[out / _TABLE] = table.getvalue()
    # An outside system's own file may lie in this very folder.
    own = {Path(path).expanduser().resolve() for path in experiment.evaluate.systems.values()}
    files = {path: content for path, content in files.items() if path.resolve() not in own}
    if not _holds_an_export(out):
        for path in files:
            if path.exists():
                raise OnevectorError(f"{path} is not from an export, and would be written over. Choose another --out.")
    write_files(files)
    return list(files)


def _holds_an_export(folder: Path) -> bool:
    try:
        return b"onevector.format" in (pyarrow.parquet.read_schema(folder / _TABLE).metadata or {})
    except (OSError, pyarrow.ArrowException):
        return False


def _outputs(
    run: Path, experiment: Experiment, prepared: Prepared, references: Text
) -> dict[tuple[str, int | None], list[str]]:
    settings, finished, missing = experiment.evaluate, finished_models(run), []
    outputs: dict[tuple[str, int | None], list[str]] = {}
    for name in experiment.models:
        for seed in experiment.seeds:
            origin = settings.split, prepared.digest_of(settings.split), settings
            if seed in finished.get(name, {}) and (
                found := stored_translations(model_folder(run, name, seed), *origin).read()
            ):
                outputs[name, seed] = found["outputs"]
            else:
                missing.append(f"{name}, seed {seed}")
    if missing:
        log.warning(
            f"There are no outputs on this test set for {'; '.join(missing)}. `onevector run {run}` makes them."
        )
    for name, path in settings.systems.items() if settings.split == "test" else ():
        text = Text.read(Path(path).expanduser())
        text.fit_to(references)
        outputs[name, None] = text.lines
    return outputs
