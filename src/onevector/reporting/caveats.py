"""What a reader must know to read a curve rightly, and the marks and labels that point to it."""

from onevector.evaluation.results import THIN, Results
from onevector.reporting.judging import is_window_alone, shown_buckets, training_limits
from onevector.reporting.words import few, listed, subject


def bucket_labels(results: Results) -> list[str]:
    labels = []
    for place, bucket in enumerate(shown_buckets(results)):
        is_thin = bucket.thin and bucket.n > 0
        has_cut_sources = any(system.buckets[place].truncated for system in results.systems.values())
        labels.append(bucket.label + ("*" if is_thin else "") + ("†" if has_cut_sources else ""))
    return labels


def label_of(name: str, results: Results) -> str:
    system = results.systems[name]
    marks = []
    if name == results.report.control or is_window_alone(system):
        marks.append("control")
    if system.origin == "published":
        marks.append("published")
    return f"{name} ({', '.join(marks)})" if marks else name


def warnings(results: Results) -> list[str]:
    """The caveats without which a score could be misread. The terminal has these too."""
    systems = results.systems
    notes = list(results.caveats)
    if results.left_out:
        notes.append(f"{results.left_out:,} test sentences are left out of every score: a model trained on them.")
    if results.copied:
        notes.append(
            f"Retention and the faults leave out the lines whose reference is their source, such as links "
            f"({results.copied:,} here). BLEU counts them."
        )
    if any(bucket.thin and bucket.n for bucket in results.first.buckets):
        notes.append(f"* marks a bucket of fewer than {THIN} sentences, whose score is mostly noise.")
    if cut := [f"{name} {system.truncated:,}" for name, system in systems.items() if system.truncated]:
        notes.append(
            "† marks a bucket with sentences past a model's length limit. It may read only their start, so a fall "
            f"there need not be the bottleneck. Sentences past it: {', '.join(cut)}."
        )
    if published := [name for name, system in systems.items() if system.origin == "published"]:
        notes.append(f"Published, with the same data and settings, and not trained here: {few(published, results)}.")
    if windows := [name for name, system in systems.items() if is_window_alone(system)]:
        notes.append(
            f"{subject(windows, 'is a control', 'are controls')}: a window alone cannot reach the start of a "
            "long source."
        )
    if limits := training_limits(results):
        named = ", ".join(f"{name} past {limit}" for name, limit in limits.items())
        notes.append(f"Not trained on the longest sentences, so a fall there need not be the bottleneck: {named}.")
    if stopped := _stopped_early(results):
        notes.append(
            f"A callback stopped training early, so the curriculum may not have reached long sentences: {stopped}."
        )
    return notes


def _stopped_early(results: Results) -> str:
    return ", ".join(
        f"{name} at step {run.stopped_at:,} of {run.steps:,}" + (f" (seed {run.seed})" if system.seeds else "")
        for name, system in results.systems.items()
        for run in system.training
        if run.stopped_at is not None
    )


def caveats(results: Results) -> list[str]:
    notes = warnings(results)
    if results.equal_buckets:
        notes.append(
            "The test set has a quota for each length, so its overall BLEU is not that of the corpus's own mix."
        )
    if capped := [f"{name} {system.capped:g}" for name, system in results.systems.items() if system.capped]:
        mean = ", as a mean over seeds" if results.has_seeds else ""
        notes.append(
            f"Of {results.first.n:,} outputs, these ran on until the search's length cap{mean}: {', '.join(capped)}."
        )
    return notes + seed_notes(results)


def seed_notes(results: Results) -> list[str]:
    trained = {name: system for name, system in results.systems.items() if system.training or system.seeds}
    if not trained:
        return []
    several = [name for name, system in trained.items() if system.seeds]
    counts = (
        listed(map(str, sorted({len(system.seeds) for system in trained.values() if system.seeds}))) if several else ""
    )
    if not several:
        seeds = "One seed was trained"
    elif len(several) == len(trained):
        seeds = f"Scores are means over {counts} seeds"
    else:
        seeds = f"The scores of {listed(several)} are means over seeds, and the others have one seed"
    covered = [name for name, system in trained.items() if system.covers_seeds]
    if not covered:
        intervals = "The intervals are over test sentences only, and do not cover seed variance"
    elif len(covered) == len(trained):
        intervals = "The intervals cover the choice of test sentences and of seeds"
    else:
        intervals = (
            f"The intervals cover seed variance only for {listed(covered)}, and are otherwise over sentences only"
        )
    return [f"{seeds}. {intervals}."]
