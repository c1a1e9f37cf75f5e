"""Writing results and their report into a folder, all at once, and only where nothing else is lost."""

import platform
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from onevector.config import loading
from onevector.errors import OnevectorError
from onevector.evaluation.counts import Counts
from onevector.evaluation.examples import Examples
from onevector.evaluation.results import Results
from onevector.report.page import drawings, report_files
from onevector.storage.files import DamagedFile, json_bytes, write_files
from onevector.storage.model_folder import METADATA
from onevector.storage.run_folder import CONFIG, COUNTS, EXAMPLES, MODELS, PAGE, RESULTS, outside_outputs, refuse_any
from onevector.version import VERSION

_LIBRARIES = ["torch", "lightning", "sentencepiece", "sacrebleu", "numpy"]


def versions() -> dict[str, str]:
    """Our own is not read from metadata, which a source tree that was never installed lacks."""
    return {"python": platform.python_version(), "onevector": VERSION} | {name: version(name) for name in _LIBRARIES}


def claim_for_experiment(out: Path) -> None:
    """Refuse a folder in which a run would write over something that no run made."""
    if not (out / CONFIG).exists():
        refuse_any(out, RESULTS, EXAMPLES, PAGE)
    elif loading.read_provenance(out / CONFIG):
        _refuse_newer(out)
    else:
        refuse_any(out, CONFIG)


def claim_for_scores(out: Path, joined: bool = False) -> None:
    """`score` and a joined report may replace their own earlier results, but not an experiment's or a stranger's."""
    has_models = (out / METADATA).exists() or any((out / MODELS).glob("*/*seed-*"))
    if has_models or ((out / CONFIG).exists() and loading.read_provenance(out / CONFIG)):
        raise OnevectorError(
            f"{out} holds an experiment or its models, whose results would be written over. Choose another --out."
        )
    _refuse_newer(out)
    try:
        if any(system.training for system in Results.load(out).systems.values()) and not joined:
            refuse_any(out, RESULTS)
    except DamagedFile:
        if not (out / COUNTS).exists():
            refuse_any(out, RESULTS, EXAMPLES, PAGE)


def _refuse_newer(out: Path) -> None:
    """Damaged results are made again, but a later version's must not be lost."""
    for load in (Results.load, Examples.load, Counts.load):
        with suppress(DamagedFile):
            load(out)


def publish(
    out: Path,
    counts: Counts,
    results: Results,
    examples: Examples | None,
    config: bytes | None = None,
    style: str | None = None,
    outside: dict[str, list[str]] | None = None,
) -> None:
    """`outside` has the outputs of evaluate.systems, which are kept as they were scored."""
    files = {COUNTS: counts.to_bytes(), RESULTS: results.to_bytes()}
    files |= {EXAMPLES: examples.to_bytes()} if examples else {}
    files |= {outside_outputs(name): json_bytes({"format": 1, "outputs": own}) for name, own in (outside or {}).items()}
    files |= {CONFIG: config} if config else {}
    swap_in(out, files | report_files(results, examples, config, style), also_remove=EXAMPLES)


def swap_in(out: Path, files: dict[str, bytes], also_remove: str = PAGE) -> None:
    """Figures and tables that the new report lacks go, but only our own: users keep other things in those folders."""
    stale = [out / name for name in [*drawings(), also_remove]]
    write_files({out / name: content for name, content in files.items()}, remove=stale)


def withdraw_results(out: Path) -> None:
    """Results of a model that is gone must not outlive it."""
    for name in (RESULTS, COUNTS, EXAMPLES, PAGE, *drawings()):
        (out / name).unlink(missing_ok=True)
