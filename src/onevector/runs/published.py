"""`--only`: the lines of the project's published runs, in place of models that are not trained here."""

from dataclasses import dataclass, field

from onevector.config.schema import Experiment
from onevector.evaluation.counts import Counts
from onevector.evaluation.differences import differing_keys, system_settings
from onevector.evaluation.results import SystemFacts
from onevector.runs.combining import add_counts, add_run
from onevector.runs.inputs import Inputs
from onevector.runs.missing_lines import missing_lines_warning
from onevector.runs.scoring import Scorer
from onevector.runs.stored_run import StoredRun, published_runs
from onevector.runtime.progress import log

WITH_LINES = ("encoders", "demo", "width", "length", "cost", "mixers", "europarl")  # where a line is looked for
_OTHER_TEXT = (
    "The lines marked as published are those of onevector's Europarl run. They trained on other text than this run's "
    "models, and have their own sizes, steps and search, so a difference need not come from the design."
)


@dataclass
class Published:
    """Found before any training, so that whatever cannot be joined is said at once."""

    order: list[str]  # of all the experiment's systems
    lines: list[StoredRun] = field(default_factory=list)  # each has one system
    other_tests: dict[str, Counts] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def find(cls, experiment: Experiment, wanted: list[str], inputs: Inputs) -> "Published":
        own_run_first = sorted(WITH_LINES, key=lambda name: (name,) != experiment.origin.command[:1])
        runs = [StoredRun.load(folder) for name in own_run_first if (folder := published_runs().get(name))]
        published = cls([*experiment.models, *experiment.evaluate.systems])
        published._find_lines(experiment, wanted, inputs, runs)
        published._find_other_tests(inputs, runs)
        for warning in published.warnings:
            log.warning(warning)
        return published

    def _find_lines(self, experiment: Experiment, wanted: list[str], inputs: Inputs, runs: list[StoredRun]) -> None:
        test = Scorer(inputs.test).counts
        missing: dict[str, list[str]] = {}  # names, by the reason
        for name in wanted:
            having = [run for run in runs if name in run.results.systems]
            differences = [_differences(name, experiment, inputs, test, run) for run in having]
            if [] in differences:
                self.lines.append(having[differences.index([])].pick([name]))
            else:
                fewest = min(differences, key=len, default=["no published run has that name"])
                missing.setdefault("; ".join(fewest), []).append(name)
        self.warnings += [missing_lines_warning(names, reason) for reason, names in missing.items()]

    def _find_other_tests(self, inputs: Inputs, runs: list[StoredRun]) -> None:
        for title, test in inputs.other_tests.items():
            ours = Scorer(test).counts
            for theirs in (counts for run in runs for counts in run.counts.other_tests.values()):
                if _is_same_test(ours, theirs):
                    theirs.systems = {f"{name} (published, other text)": own for name, own in theirs.systems.items()}
                    self.other_tests[title] = theirs

    def added_to(self, run: StoredRun) -> StoredRun:
        run.results.warnings = run.results.warnings + self.warnings
        run.results.caveats = run.results.caveats + self.warnings
        for line in self.lines:
            line.results.first.origin = "published"
            line.counts.other_tests = {}
            add_run(run, line)
        run = run.pick([name for name in self.order if name in run.counts.systems])
        for title, counts in self.other_tests.items():
            add_counts(run.counts.other_tests[title], counts)
            run.results.other_tests[title].about["Published"] = _OTHER_TEXT
        return run.summarised()


def _is_same_test(ours: Counts, theirs: Counts) -> bool:
    return ours.has_test_set_of(theirs) and (ours.unit, ours.tokenize) == (theirs.unit, theirs.tokenize)


def _differences(name: str, experiment: Experiment, inputs: Inputs, test: Counts, run: StoredRun) -> list[str]:
    """Between the model that the experiment asks for, and that run's line of the same name."""
    entry = experiment.models[name]
    theirs = run.results.systems[name]
    ours = SystemFacts.of_model(entry.model, entry.train)
    ours.settings = system_settings(entry.model, entry.train, experiment.data, experiment.evaluate)
    differences = []
    if not _is_same_test(test, run.counts):
        differences.append("the published run has another test set")
    if inputs.prepared.training_digest != theirs.settings.get("data.digest"):
        differences.append("the published run has other training data")
    for key in differing_keys([ours, theirs], apart_from=("data.",)):
        differences.append(
            f"{key} is {ours.settings.get(key)} here, and {theirs.settings.get(key)} in the published run"
        )
    our_seeds, their_seeds = experiment.seeds_of(name), run.counts.systems[name].seeds
    if our_seeds != their_seeds:
        differences.append(f"the seeds are {our_seeds} here, and {their_seeds} in the published run")
    return differences
