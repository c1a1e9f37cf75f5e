"""`--only`: the lines of the project's published runs, in place of models that are not trained here."""

from dataclasses import dataclass, field
from pathlib import Path

from onevector.config.schema import Experiment
from onevector.evaluation.counts import Counts
from onevector.evaluation.differences import differing_keys, system_settings
from onevector.evaluation.results import Results, SystemScores
from onevector.evaluation.summary import resummarise
from onevector.runs.inputs import Inputs
from onevector.runs.report import StoredRun, add_counts, add_run

_RUNS = ("encoders", "demo", "width", "length", "cost", "europarl")  # pyproject.toml puts them in the wheel
_OTHER_TEXT = (
    "The lines marked as published are those of onevector's Europarl run. They trained on other text than this run's "
    "models, and have their own sizes, steps and search, so a difference need not come from the design."
)


def _folder(name: str) -> Path:
    package = Path(__file__).parents[1]
    return (package / "published" if (package / "published").is_dir() else package.parents[1] / "reports") / name


@dataclass
class Published:
    """Found before any training, so that whatever cannot be joined is said at once."""

    order: list[str]
    runs: list[StoredRun] = field(default_factory=list)  # each with only the lines that are taken from it
    other_tests: dict[str, Counts] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def find(cls, experiment: Experiment, wanted: list[str], inputs: Inputs) -> "Published":
        found, by_reason = cls([*experiment.models, *experiment.evaluate.systems]), dict[str, list[str]]()
        runs = [
            StoredRun.load(_folder(name)) for name in sorted(_RUNS, key=lambda n: (n,) != experiment.origin.command[:1])
        ]
        tests = {title: inputs.counter(title, experiment.evaluate).counts for title in inputs.tests}
        for name in wanted:
            having = [run for run in runs if name in run.results.systems]
            differences = [_differences(name, experiment, inputs, tests[None], run) for run in having]
            if [] in differences:
                found.runs.append(having[differences.index([])].pick([name]))
            else:
                closest = "; ".join(sorted(differences, key=len)[0]) if having else "no published run has that name"
                by_reason.setdefault(closest, []).append(name)
        found.warnings = [
            f"There is no line for {', '.join(names)}: {reason}. To train {'them' if names[1:] else 'it'} here, leave "
            "out --only."
            for reason, names in by_reason.items()
        ]
        for title, ours in tests.items():
            for theirs in (test for run in runs for test in run.counts.other_tests.values()):
                if title and _is_same_test(ours, theirs):
                    theirs.systems = {f"{name} (published, other text)": own for name, own in theirs.systems.items()}
                    found.other_tests[title] = theirs
        return found

    def join(self, run: StoredRun) -> tuple[StoredRun, Results]:
        run.results.warnings += self.warnings
        for other in self.runs:
            other.results.first.origin, other.counts.other_tests = "published", {}
            add_run(run, other)
        run = run.pick([name for name in self.order if name in run.counts.systems])
        for title, counts in self.other_tests.items():
            add_counts(run.counts.other_tests[title], counts)
            run.results.other_tests[title].about["Published"] = _OTHER_TEXT
        return run, resummarise(run.results, run.counts, run.results.settings)


def _is_same_test(ours: Counts, theirs: Counts) -> bool:
    return ours.has_test_set_of(theirs) and (ours.unit, ours.tokenize) == (theirs.unit, theirs.tokenize)


def _differences(name: str, experiment: Experiment, inputs: Inputs, test: Counts, run: StoredRun) -> list[str]:
    """Between the model that the experiment asks for, and that run's line of the same name."""
    theirs, system = run.results.systems[name], experiment.models[name]
    settings = system_settings(system, experiment.data, experiment.evaluate)
    ours = SystemScores.model_construct(attention=system.attention.name, settings=settings)
    found = [] if _is_same_test(test, run.counts) else ["the published run has another test set"]
    if inputs.prepared.training_digest != theirs.settings.get("data.digest"):
        found.append("the published run has other training data")
    found += [
        f"{key} is {settings.get(key)} here, and {theirs.settings.get(key)} in the published run"
        for key in differing_keys([ours, theirs], ("data.",))
    ]
    if (seeds := run.counts.systems[name].seeds) != experiment.seeds_of(name):
        found.append(f"the seeds are {experiment.seeds_of(name)} here, and {seeds} in the published run")
    return found
