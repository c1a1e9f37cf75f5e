"""Several runs on one test set, as one. Systems with one name and equal settings pool their seeds."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from onevector.config.schema import ReportConfig
from onevector.errors import OnevectorError
from onevector.evaluation.counts import Counts
from onevector.evaluation.differences import differing_keys
from onevector.evaluation.examples import Examples
from onevector.runs.missing_lines import without_lines_now_present
from onevector.runs.stored_run import StoredRun
from onevector.runtime.progress import log

_JOINED_FROM = "Joined from"


def combine(runs: list[StoredRun]) -> StoredRun:
    """Other systems that share a name get their run's name before it."""
    if len(runs) == 1:
        return runs[0]
    if not all(runs[0].counts.has_test_set_of(run.counts) for run in runs):
        runs = list(map(_as_exported, runs))
    first, *others = runs
    for run in others:
        _refuse_unlike(first, run)
    clashing = {
        name
        for earlier, later in combinations(runs, 2)
        for name in earlier.counts.systems.keys() & later.counts.systems.keys()
        if not _is_same_system(earlier, later, name)
    }
    labels = [run.folder.resolve().name for run in runs]
    if len(set(labels)) < len(runs):
        labels = [run.folder.as_posix() for run in runs]
    renamed = [
        run.pick({name: f"{label}/{name}" if name in clashing else name for name in run.counts.systems})
        for run, label in zip(runs, labels, strict=True)
    ]
    combined, *rest = renamed
    for run in rest:
        add_run(combined, run)
    combined.results.warnings = without_lines_now_present(combined.results.warnings, combined.counts.systems)
    combined.results.caveats = without_lines_now_present(combined.results.caveats, combined.counts.systems)
    combined.results.about = _facts_of_all(runs, labels)
    combined.results.repeating = None  # each run's own page says how
    combined.results.report = _shared_report([run.results.report for run in renamed])
    return combined


def _shared_report(reports: list[ReportConfig]) -> ReportConfig:
    """The runs' own, if they agree. A run that lacks the control's line names no control, and agrees with any."""
    controls = {report.control for report in reports if report.control}
    control = controls.pop() if len(controls) == 1 else None
    first, *others = (report.model_copy(update={"control": control}) for report in reports)
    return first if all(report == first for report in others) else ReportConfig()


def _as_exported(run: StoredRun) -> StoredRun:
    """Without the sentences that a model trained on, which outputs that were scored on its export lack."""
    if not run.counts.seen.any():
        return run
    return replace(run, counts=replace(run.counts.unseen(), test_set=None))


def _facts_of_all(runs: list[StoredRun], labels: list[str]) -> dict[str, str]:
    origins = [run.results.about.get(_JOINED_FROM, label) for label, run in zip(labels, runs, strict=True)]
    about = {_JOINED_FROM: ", ".join(origins)}
    for key in dict.fromkeys(key for run in runs for key in run.results.about if key != _JOINED_FROM):
        facts = {label: fact for label, run in zip(labels, runs, strict=True) if (fact := run.results.about.get(key))}
        if len(facts) == len(runs) and len(set(facts.values())) == 1:
            about[key] = facts[labels[0]]
        else:
            about[key] = "; ".join(f"{fact} ({label})" for label, fact in facts.items())
    return about


def _refuse_unlike(first: StoredRun, other: StoredRun) -> None:
    if first.counts.method != other.counts.method:
        raise OnevectorError(
            f"{first.folder} and {other.folder} were scored in different ways ({first.counts.method}; and "
            f"{other.counts.method}). Score both on the same test set, with the same references, length unit and "
            "tokenizer."
        )
    if not first.counts.has_test_set_of(other.counts):
        raise OnevectorError(
            f"{first.folder} and {other.folder} have different test sets, so their scores cannot be paired. Run both "
            "with the same data.path, data.max_pairs, data.held_out and evaluate.split, or name one test set in both "
            f"under data.files.test. `onevector export {first.folder} --out DIR` writes the first one's."
        )


def _is_same_system(first: StoredRun, second: StoredRun, name: str) -> bool:
    ours, theirs = first.counts.systems[name], second.counts.systems[name]
    if not (ours.seeds and theirs.seeds):
        return ours.seeds == theirs.seeds and np.array_equal(ours.rows, theirs.rows)
    our_rows = dict(zip(ours.seeds, ours.rows, strict=True))
    their_rows = dict(zip(theirs.seeds, theirs.rows, strict=True))
    if not all(np.array_equal(our_rows[seed], their_rows[seed]) for seed in our_rows.keys() & their_rows.keys()):
        return False
    facts = [first.results.systems[name], second.results.systems[name]]
    if not all(system.settings for system in facts) or differing_keys(facts):
        return False
    knows_its_data = all("data.digest" in system.settings for system in facts)
    if not knows_its_data and our_rows.keys() != their_rows.keys():
        log.warning(
            f"The seeds of {name} in {first.folder} and {second.folder} are pooled by their settings alone: without "
            "its models, a run of an earlier release does not say what text it trained on."
        )
    return True


def add_run(combined: StoredRun, run: StoredRun) -> None:
    results = combined.results
    for name, system in run.results.systems.items():
        known = results.systems.setdefault(name, system)
        known_seeds = {training.seed for training in known.training}
        known.training += [training for training in system.training if training.seed not in known_seeds]
        known.studies = system.studies | {study: numbers for study, numbers in known.studies.items() if numbers}
    add_counts(combined.counts, run.counts)
    for title, test in run.counts.other_tests.items():
        known_test = combined.counts.other_tests.get(title)
        if known_test and known_test.has_test_set_of(test):
            add_counts(known_test, test)
        else:
            own_title = f"{title} ({run.folder.name})" if known_test else title
            combined.counts.other_tests[own_title] = test
            results.other_tests[own_title] = run.results.other_tests[title]
    results.warnings = list(dict.fromkeys(results.warnings + run.results.warnings))
    results.caveats = list(dict.fromkeys(results.caveats + run.results.caveats))
    if combined.examples and run.examples:
        _add_examples(combined.examples, run.examples)


def add_counts(counts: Counts, more: Counts) -> None:
    counts.seen = counts.seen | more.seen
    counts.copied = counts.copied | more.copied
    for name, new in more.systems.items():
        known = counts.systems.setdefault(name, new)
        if places := [place for place, seed in enumerate(new.seeds) if seed not in known.seeds]:
            counts.systems[name] = known.with_seeds(new, places)


def _add_examples(examples: Examples, more: Examples) -> None:
    examples.worst = more.worst | examples.worst
    examples.paragraphs = more.paragraphs | examples.paragraphs
    examples.texts = None
    by_source = {example.source: example for example in more.examples}
    for example in examples.examples:
        if other := by_source.get(example.source):
            new = other.with_systems(name for name in other.outputs if name not in example.outputs)
            example.outputs |= new.outputs
            example.attention |= new.attention
