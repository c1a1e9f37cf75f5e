"""The results that a folder holds, with their counts and examples. No torch."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from onevector.config import loading
from onevector.config.overrides import as_override
from onevector.config.schema import ScoreConfig
from onevector.errors import OnevectorError, suggest
from onevector.evaluation.counting import CountsBuilder
from onevector.evaluation.counts import Counts
from onevector.evaluation.differences import identity, system_settings
from onevector.evaluation.examples import Examples, Texts
from onevector.evaluation.results import RESULTS, Results
from onevector.evaluation.summary import resummarise
from onevector.runs.folder import RunFolder

Systems = Sequence[str] | Mapping[str, str]  # names, or names and what to show for them


def published_runs() -> dict[str, Path]:
    """The project's own, by name. pyproject.toml puts them in the wheel."""
    package = Path(__file__).parents[1]
    in_wheel = package / "published"
    home = in_wheel if in_wheel.is_dir() else package.parents[1] / "reports"
    return {file.parent.name: file.parent for file in sorted(home.glob(f"*/{RESULTS}"))}


def find_run(name: str | os.PathLike[str]) -> Path:
    """A folder with results, or else a published run of that name."""
    path = Path(name).expanduser()
    return path if os.path.isfile(path / RESULTS) else published_runs().get(os.fspath(name), path)


def load_results(folder: Path) -> Results:
    """Where they lack a model's settings or digests, those are filled in from the config and the models beside them."""
    results = Results.load(folder)
    run = RunFolder(folder)
    if not results.first.settings and run.config_file.exists():
        with suppress(OnevectorError, KeyError):
            experiment = loading.load(run.config_file)
            for name, system in results.systems.items():
                entry = experiment.models[name]
                system.settings = system_settings(entry.model, entry.train, experiment.data, experiment.evaluate)
    for name, seeds in run.finished_models().items():
        settings = results.systems[name].settings if name in results.systems else {}
        if settings and "data.digest" not in settings:
            settings |= identity(next(iter(seeds.values())).recipe)
    return results


@dataclass
class StoredRun:
    """After a change to the counts, the scores in `results` are stale until `summarised`."""

    folder: Path
    results: Results
    counts: Counts
    examples: Examples | None

    @classmethod
    def load(cls, folder: Path) -> "StoredRun":
        results = load_results(folder)
        counts = Counts.load(folder)
        examples = Examples.load(folder)
        if (list(counts.systems), list(counts.other_tests)) != (list(results.systems), list(results.other_tests)):
            raise OnevectorError(f"The counts and results in {folder} disagree. Run `evaluate` or `score` again.")
        if results.is_outdated and examples and examples.texts:
            _count_faults_again(counts, examples.texts)
        return cls(folder, results, counts, examples)

    def summarised(self, settings: ScoreConfig | None = None) -> "StoredRun":
        results = resummarise(self.results, self.counts, settings or self.results.settings)
        before, after = self.results.settings.model_dump(mode="json"), results.settings.model_dump(mode="json")
        changed = [as_override(["evaluate", key], value) for key, value in after.items() if value != before[key]]
        if changed and results.repeating and results.repeating.start == "clone":
            *first, last = results.repeating.commands
            results.repeating = results.repeating.model_copy(update={"commands": [*first, " ".join([last, *changed])]})
        return replace(self, results=results)

    def pick(self, systems: Systems) -> "StoredRun":
        """Only these systems, in this order."""
        labels = self._labels(systems)

        def picked(by_name: dict[str, Any]) -> dict[str, Any]:
            return {label: by_name[name] for name, label in labels.items() if name in by_name}

        others = {title: replace(test, systems=picked(test.systems)) for title, test in self.counts.other_tests.items()}
        others = {title: test for title, test in others.items() if test.systems}
        counts = replace(self.counts, systems=picked(self.counts.systems), other_tests=others)
        report = self.results.report.model_copy(update={"control": labels.get(self.results.report.control or "")})
        results = self.results.model_copy(update={"systems": picked(self.results.systems), "report": report})
        examples = self.examples.model_copy(deep=True) if self.examples else None
        if examples:
            for example in examples.examples:
                example.outputs = picked(example.outputs)
                example.attention = picked(example.attention)
            examples.worst = picked(examples.worst)
            examples.paragraphs = picked(examples.paragraphs)
            if examples.texts:
                examples.texts.outputs = picked(examples.texts.outputs)
        return StoredRun(self.folder, results, counts, examples)

    def _labels(self, systems: Systems) -> dict[str, str]:
        if isinstance(systems, str) or not systems:
            raise OnevectorError("Give the systems as a list of one or more names, or a mapping to display names.")
        labels = dict(systems) if isinstance(systems, Mapping) else {name: name for name in systems}
        if unknown := [name for name in labels if name not in self.results.systems]:
            raise OnevectorError(f"There is no system '{unknown[0]}'. {suggest(unknown[0], self.results.systems)}")
        if len(set(labels.values())) < len(systems) or not all(label.strip() for label in labels.values()):
            raise OnevectorError("List each system once, and give each a display name of its own.")
        return labels


def _count_faults_again(counts: Counts, texts: Texts) -> None:
    """`score` keeps its text, so its faults can be counted by today's rules."""
    builder = CountsBuilder(texts.sources, texts.references, counts.unit, counts.tokenize)
    counts.copied = builder.counts.copied
    for name, lines in texts.outputs.items():
        counts.systems[name].faults = builder.fault_counter.count(lines).rows[None]
