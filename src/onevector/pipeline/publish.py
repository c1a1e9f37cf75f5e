"""The folder that a command writes to: whose it is, its config.yaml, and its results."""

import platform
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from onevector.config import loading
from onevector.config.schema import Experiment
from onevector.errors import OnevectorError
from onevector.evaluation import counts, examples, results
from onevector.report import page
from onevector.report.page import CONFIG
from onevector.storage.files import DamagedFile, check_format, write_bytes

_LIBRARIES = ["onevector", "torch", "lightning", "sentencepiece", "sacrebleu", "numpy"]


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}


def claim_for_experiment(out: Path) -> None:
    """Refuse a folder in which a run would write over something that no run made."""
    if (out / CONFIG).exists():
        tree = loading.parse(loading.read_text(out / CONFIG), str(out / CONFIG))
        if not isinstance(tree, dict) or not isinstance(tree.get("provenance"), dict):
            raise _taken(out / CONFIG)
        check_format(out / CONFIG, tree["provenance"].get("format"), loading.FORMAT)
        _refuse_newer(out)
    else:
        _refuse_any(out, results.FILE, examples.FILE, page.PAGE)


def claim_for_scores(out: Path) -> None:
    """`score` may replace its own earlier results, but not an experiment's or a stranger's."""
    _refuse_newer(out)
    try:
        if any(system.training for system in results.Results.load(out).systems.values()):
            raise _taken(out / results.FILE)
    except DamagedFile:
        if not (out / counts.FILE).exists():
            _refuse_any(out, results.FILE, examples.FILE, page.PAGE)


def _refuse_newer(out: Path) -> None:
    """Damaged results are made again, but a later version's must not be lost."""
    for load in (results.Results.load, examples.Examples.load, counts.Counts.load):
        with suppress(DamagedFile):
            load(out)


def _refuse_any(out: Path, *names: str) -> None:
    for name in names:
        if (out / name).exists():
            raise _taken(out / name)


def _taken(path: Path) -> OnevectorError:
    return OnevectorError(f"{path} is not this command's own, and would be written over. Choose another --out.")


def write_config(out: Path, experiment: Experiment, provenance: dict[str, Any]) -> None:
    write_bytes(out / CONFIG, loading.dump(experiment, {"versions": versions()} | provenance).encode())


def publish(out: Path, numbers: counts.Counts, summary: results.Results, shown: examples.Examples) -> None:
    numbers.save(out)
    shown.save(out)
    summary.save(out)
    page.write_report(summary, out)


def withdraw_results(out: Path) -> None:
    """Results of a model that is gone must not outlive it."""
    for name in (results.FILE, counts.FILE, examples.FILE, page.PAGE):
        (out / name).unlink(missing_ok=True)
    page.remove_drawings(out)
