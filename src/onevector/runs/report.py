"""`report` and `plot`: stored results opened, joined with other runs', picked, renamed and drawn again. No torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from onevector.config import loading
from onevector.config.schema import ReportConfig
from onevector.errors import OnevectorError, suggest
from onevector.evaluation.counts import COUNTS, Counts
from onevector.evaluation.differences import differing_keys
from onevector.evaluation.examples import Examples
from onevector.evaluation.results import RESULTS, Results
from onevector.evaluation.summary import resummarise
from onevector.migrations.folders import count_faults_again, load_results
from onevector.reporting.page import report_files
from onevector.runs.folder import CONFIG
from onevector.runs.ownership import STORED, OutFolder, origin
from onevector.runs.score import score_settings
from onevector.runtime.progress import log
from onevector.storage.files import locked

Systems = Sequence[str] | Mapping[str, str]  # names, or names and what to show for them


@dataclass
class StoredRun:
    """Of `results`, only what the counts do not give is kept up to date: `resummarise` does the rest."""

    folder: Path
    results: Results
    counts: Counts
    examples: Examples | None

    @classmethod
    def load(cls, folder: Path) -> "StoredRun":
        results, counts = load_results(folder), Counts.load(folder)
        if (list(counts.systems), list(counts.other_tests)) != (list(results.systems), list(results.other_tests)):
            raise OnevectorError(f"The counts and results in {folder} disagree. Run `evaluate` or `score` again.")
        count_faults_again(results, counts, examples := Examples.load(folder))
        return cls(folder, results, counts, examples)

    def pick(self, systems: Systems) -> "StoredRun":
        """Only these systems, in this order."""
        if isinstance(systems, str) or not systems:
            raise OnevectorError("Give the systems as a list of one or more names, or a mapping to display names.")
        shown = dict(systems) if isinstance(systems, Mapping) else {name: name for name in systems}
        for name in shown:
            if name not in self.results.systems:
                raise OnevectorError(f"There is no system '{name}'. {suggest(name, self.results.systems)}")
        if len(set(shown.values())) < len(systems) or not all(label.strip() for label in shown.values()):
            raise OnevectorError("List each system once, and give each a display name of its own.")

        def picked(named: dict) -> dict:
            return {label: named[name] for name, label in shown.items() if name in named}

        others = {title: replace(test, systems=picked(test.systems)) for title, test in self.counts.other_tests.items()}
        others = {title: test for title, test in others.items() if test.systems}
        examples = self.examples and self.examples.model_copy(deep=True)
        for example in examples.examples if examples else ():
            example.outputs, example.attention = picked(example.outputs), picked(example.attention)
        if examples:
            examples.worst = picked(examples.worst)
        if examples and examples.texts:
            examples.texts.outputs = picked(examples.texts.outputs)
        results = self.results.model_copy(update={"systems": picked(self.results.systems)})
        counts = replace(self.counts, systems=picked(self.counts.systems), other_tests=others)
        return StoredRun(self.folder, results, counts, examples)


def join(runs: list[StoredRun]) -> StoredRun:
    """Systems with one name and equal settings pool their seeds. Others with one name get their run's before it."""
    first, *others = runs
    if not others:
        return first
    for run in others:
        _refuse_unlike(first, run)
    clashing = {
        name
        for i, run in enumerate(runs)
        for earlier in runs[:i]
        for name in run.counts.systems.keys() & earlier.counts.systems.keys()
        if not _is_same_system(earlier, run, name)
    }
    labels = [run.folder.resolve().name for run in runs]
    labels = labels if len(set(labels)) == len(runs) else [run.folder.as_posix() for run in runs]
    joined, *rest = (
        run.pick({name: f"{label}/{name}" if name in clashing else name for name in run.counts.systems})
        for run, label in zip(runs, labels, strict=True)
    )
    for run in rest:
        add_run(joined, run)
    about = {"Joined from": ", ".join(labels)}
    for key in dict.fromkeys(key for run in runs for key in run.results.about):
        values = {label: fact for label, run in zip(labels, runs, strict=True) if (fact := run.results.about.get(key))}
        alike = len(values) == len(runs) and len(set(values.values())) == 1
        about[key] = values[labels[0]] if alike else "; ".join(f"{value} ({label})" for label, value in values.items())
    joined.results.about = about
    if any(run.results.report != first.results.report for run in others):
        joined.results.report = ReportConfig()
    return joined


def _refuse_unlike(first: StoredRun, run: StoredRun) -> None:
    ours, theirs = (f"{own.counts.unit}, {own.counts.signatures[0].partition('|version')[0]}" for own in (first, run))
    if ours != theirs:
        raise OnevectorError(
            f"{first.folder} and {run.folder} were scored in different ways ({ours}; and {theirs}). Score both on the "
            "same test set, with the same references, length unit and tokenizer."
        )
    if not first.counts.has_test_set_of(run.counts):
        raise OnevectorError(
            f"{first.folder} and {run.folder} have different test sets, so their scores cannot be paired. Run both "
            "with the same data.path, data.max_pairs, data.held_out and evaluate.split, or name one test set in both "
            f"under data.files.test. `onevector export {first.folder} --out DIR` writes the first one's."
        )


def _is_same_system(a: StoredRun, b: StoredRun, name: str) -> bool:
    ours, theirs = a.counts.systems[name], b.counts.systems[name]
    if not (ours.seeds and theirs.seeds):
        return ours.seeds == theirs.seeds and np.array_equal(ours.rows, theirs.rows)
    described = [a.results.systems[name], b.results.systems[name]]
    rows = dict(zip(ours.seeds, ours.rows, strict=True))
    agree = all(np.array_equal(rows.get(seed, own), own) for seed, own in zip(theirs.seeds, theirs.rows, strict=True))
    has_digests = all("data.digest" in system.settings for system in described)
    if not (agree and all(system.settings for system in described)) or differing_keys(described):
        return False
    if not has_digests and set(ours.seeds) != set(theirs.seeds):
        log.warning(
            f"The seeds of {name} in {a.folder} and {b.folder} are pooled by their settings alone: without its models, "
            "a run of an earlier release does not say what text it trained on."
        )
    return True


def add_run(joined: StoredRun, run: StoredRun) -> None:
    for name, system in run.results.systems.items():
        known = joined.results.systems.setdefault(name, system)
        known.training += [each for each in system.training if each.seed not in {own.seed for own in known.training}]
        known.studies = system.studies | {key: value for key, value in known.studies.items() if value}
    add_counts(joined.counts, run.counts)
    for title, test in run.counts.other_tests.items():
        known_test = joined.counts.other_tests.get(title)
        if known_test and known_test.has_test_set_of(test):
            add_counts(known_test, test)
        else:
            own_title = f"{title} ({run.folder.name})" if known_test else title
            joined.counts.other_tests[own_title] = test
            joined.results.other_tests[own_title] = run.results.other_tests[title]
    joined.results.warnings = list(dict.fromkeys(joined.results.warnings + run.results.warnings))
    if joined.examples and run.examples:
        joined.examples.worst = run.examples.worst | joined.examples.worst
        joined.examples.texts = None
    theirs = {example.source: example for example in run.examples.examples} if run.examples else {}
    for example in joined.examples.examples if joined.examples else ():
        if other := theirs.get(example.source):
            example.attention |= {name: found for name, found in other.attention.items() if name not in example.outputs}
            example.outputs |= {name: text for name, text in other.outputs.items() if name not in example.outputs}


def add_counts(counts: Counts, more: Counts) -> None:
    counts.seen = counts.seen | more.seen
    for name, new in more.systems.items():
        known = counts.systems.setdefault(name, new)
        if fresh := [i for i, seed in enumerate(new.seeds) if seed not in known.seeds]:
            counts.systems[name] = known.with_seeds(new, fresh)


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
        work = ["report", origin(folders[0], out), *run.counts.labels()]
        OutFolder(out, work, run.counts.labels(results.systems)).publish(run.counts, results, run.examples, {}, style)
    return results


def redraw(folder: Path, given: dict[str, Any], systems: Systems | None = None, style: str | None = None) -> Results:
    """New buckets and ranges are stored. A choice of systems changes only what is drawn."""
    load_results(folder)  # before the lock would make a folder
    with locked(folder):
        results, examples, files = load_results(folder), Examples.load(folder), {}
        config = (folder / CONFIG).read_bytes() if (folder / CONFIG).exists() else None
        rebucketed = score_settings(given, results.settings) != results.settings
        is_old = results.first.faults is None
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
