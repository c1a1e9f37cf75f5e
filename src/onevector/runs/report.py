"""`report` and `plot`: stored results drawn again, alone or joined. No torch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from onevector.config import loading
from onevector.errors import OnevectorError
from onevector.evaluation.examples import Examples
from onevector.evaluation.results import FORMAT, Results
from onevector.evaluation.summary import resummarise
from onevector.report.page import report_files
from onevector.runs import publish
from onevector.runs.ownership import STORED, OutFolder, origin, scoring
from onevector.runs.score import score_settings
from onevector.runs.stored_runs import StoredRun, Systems, join, load_results
from onevector.storage.files import locked
from onevector.storage.run_folder import CONFIG, COUNTS, RESULTS


def chosen_results(
    folders: Sequence[Path], given: dict[str, Any], systems: Systems | None
) -> tuple[StoredRun, Results]:
    run = join([StoredRun.load(folder) for folder in folders])
    run = run if systems is None else run.pick(systems)
    return run, resummarise(run.results, run.counts, score_settings(given, run.results.settings))


def report(
    folders: Sequence[Path],
    given: dict[str, Any],
    out: Path | None = None,
    systems: Systems | None = None,
    style: str | None = None,
) -> Results:
    if len(folders) == 1 and (out is None or out.resolve() == folders[0].resolve()):
        return redraw(folders[0], given, systems, style)
    if out is None or out.resolve() in [folder.resolve() for folder in folders]:
        raise OnevectorError("Joined runs need a folder of their own. Name a new one with --out.")
    run, results = chosen_results(folders, given, systems)
    with locked(out):
        work = ["report", origin(folders[0], out), *scoring(run.counts)]
        publish.publish(
            OutFolder(out, work, scoring(run.counts, results.systems)), run.counts, results, run.examples, style=style
        )
    return results


def redraw(folder: Path, given: dict[str, Any], systems: Systems | None = None, style: str | None = None) -> Results:
    """New buckets and ranges are stored. A choice of systems changes only what is drawn."""
    load_results(folder)  # before the lock would make a folder
    with locked(folder):
        results, examples, files = load_results(folder), Examples.load(folder), {}
        config = (folder / CONFIG).read_bytes() if (folder / CONFIG).exists() else None
        rebucketed = score_settings(given, results.settings) != results.settings
        is_old = results.format < FORMAT or results.first.faults is None
        if rebucketed or (is_old and (folder / COUNTS).exists()):
            results = chosen_results([folder], given, None)[1]
        if rebucketed:
            files[RESULTS] = results.to_bytes()
            if config and loading.read_provenance(folder / CONFIG):
                files[CONFIG] = config = loading.with_scoring(folder / CONFIG, results.settings).encode()
        if systems is not None:
            run, results = chosen_results([folder], given, systems)
            examples = run.examples
        OutFolder(folder).write(files | report_files(results, examples, config, style), keep=[CONFIG, *STORED])
    return results
