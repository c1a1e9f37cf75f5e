"""`report` and `plot`: stored results joined with other runs', picked, renamed and drawn again. No torch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from onevector.config import loading
from onevector.config.loading import CONFIG
from onevector.config.problems import first_problem
from onevector.config.schema import ScoreConfig
from onevector.errors import OnevectorError
from onevector.evaluation.counts import COUNTS
from onevector.evaluation.examples import Examples
from onevector.evaluation.results import RESULTS, Results
from onevector.reporting.page import report_files
from onevector.runs.combining import combine
from onevector.runs.ownership import STORED, OutFolder, marks_of
from onevector.runs.stored_run import StoredRun, Systems, find_run, load_results
from onevector.storage.files import locked

Scoring = dict[str, Any]  # keys of ScoreConfig. One that is None was not given.


def score_settings(given: Scoring, base: ScoreConfig) -> ScoreConfig:
    try:
        return ScoreConfig(**base.model_dump() | {key: value for key, value in given.items() if value is not None})
    except ValidationError as error:
        _, problem = first_problem(error, ScoreConfig)
        raise OnevectorError(problem) from error


def chosen_run(folders: Sequence[Path], given: Scoring, systems: Systems | None) -> StoredRun:
    return _chosen(combine([StoredRun.load(folder) for folder in folders]), given, systems)


def _chosen(run: StoredRun, given: Scoring, systems: Systems | None) -> StoredRun:
    if systems is not None:
        run = run.pick(systems)
    return run.summarised(score_settings(given, run.results.settings))


def report(
    folders: Sequence[Path],
    given: Scoring,
    out: Path | None = None,
    systems: Systems | None = None,
    style: str | None = None,
) -> Results:
    if out is not None:  # a published run is never drawn in place
        folders = list(map(find_run, folders))
    is_in_place = out is None or out.resolve() in [folder.resolve() for folder in folders]
    if is_in_place and len(folders) == 1:
        return redraw(folders[0], given, systems, style)
    if is_in_place or out is None:
        raise OnevectorError("Joined runs need a folder of their own. Name a new one with --out.")
    whole = combine([StoredRun.load(folder) for folder in folders])
    run = _chosen(whole, given, systems)
    if run.results.repeating and run.results.repeating.start == "folder":  # the new one has no config.yaml
        run.results.repeating = None
    if len(folders) == 1:
        run.results.about = {"Drawn from": folders[0].resolve().name} | run.results.about
    with locked(out):
        files = OutFolder(out)
        files.take_for("report", _holds_a_report_of(files, whole, run), marks_of(folders[0], out))
        files.publish(run.counts, run.results, run.examples, style=style)
    return run.results


def _holds_a_report_of(files: OutFolder, whole: StoredRun, chosen: StoredRun) -> bool:
    """Where no record says which run it was drawn from, it must have no system that this one lacks."""
    held = files.stored_counts()
    if held is None:
        return files.record.command == "report"
    has_no_other_system = held.systems.keys() <= {*whole.counts.systems, *chosen.counts.systems}
    return held.has_test_set_of(whole.counts) and (bool(files.record.origins) or has_no_other_system)


def redraw(folder: Path, given: Scoring, systems: Systems | None = None, style: str | None = None) -> Results:
    """New buckets and ranges are stored. A choice of systems changes only what is drawn."""
    Results.load(folder)  # before the lock would make a folder
    with locked(folder):
        results = load_results(folder)
        examples = Examples.load(folder)
        config = (folder / CONFIG).read_bytes() if (folder / CONFIG).exists() else None
        has_new_settings = score_settings(given, results.settings) != results.settings
        if has_new_settings or (results.is_outdated and (folder / COUNTS).exists()):
            results = chosen_run([folder], given, None).results
        contents = {}
        if has_new_settings:
            contents[RESULTS] = results.to_bytes()
            if loading.read_provenance(folder / CONFIG):
                config = contents[CONFIG] = loading.with_scoring(folder / CONFIG, results.settings).encode()
        if systems is not None:
            run = chosen_run([folder], given, systems)
            results, examples = run.results, run.examples
        OutFolder(folder).write(contents | report_files(results, examples, config, style), keep=[CONFIG, *STORED])
    return results
