"""An experiment's prepared data and test sets, with the sentences that some model trained on marked."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from onevector.config.schema import DataConfig, EvaluateConfig
from onevector.data.held_out import read_other_test
from onevector.data.prepare import prepare
from onevector.data.prepared import PreparedCorpus
from onevector.data.splits import trained_on
from onevector.errors import OnevectorError
from onevector.evaluation.sentence_stats import bleu_metric
from onevector.evaluation.text_warnings import reference_warnings
from onevector.evaluation.texts import Text
from onevector.runs.scoring import TestSet, bleu_tokenizer
from onevector.runs.specs import ModelSpec, inherited_tokenizer
from onevector.runs.training_text import training_text_of
from onevector.runtime.progress import bars, log
from onevector.systems.base import GivenOutputs, System
from onevector.systems.trained import TrainedModel


@dataclass
class Inputs:
    prepared: PreparedCorpus
    test: TestSet  # the evaluated split
    other_tests: dict[str, TestSet]
    warnings: list[str] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)  # those of them without which a score could be misread

    @property
    def all_tests(self) -> list[TestSet]:
        return [self.test, *self.other_tests.values()]

    def add_caveat(self, caveat: str) -> None:
        self.warnings.append(caveat)
        self.caveats.append(caveat)

    def longest_source(self, examples: list[str]) -> int:
        """In tokens with the end mark, of all that will be translated."""
        sources = [source for test in self.all_tests for source in test.source.lines]
        return 1 + max(map(len, self.prepared.tokenizer.source.encode(sources + examples)))


def read_inputs(
    data: DataConfig, evaluate: EvaluateConfig, specs: Collection[ModelSpec], outside: dict[str, System]
) -> Inputs:
    # These come first, so that a wrong path costs no time. Whoever tunes on the validation split sees no test set.
    named_tests = evaluate.other_tests if evaluate.split == "test" else {}
    others = {name: read_other_test(name, test, data) for name, test in named_tests.items()}
    for name, other in others.items():
        log.info(f"Other test set {name}: {len(other.pairs):,} pairs")

    with bars() as add_bar:
        prepared = prepare(data, add_bar("Preparing"), inherited_tokenizer(specs))
    tokenize = bleu_tokenizer(evaluate, prepared)
    bleu_metric(tokenize)  # it may need a package
    inputs = Inputs(
        prepared,
        TestSet.of_pairs(evaluate.split, prepared.sentences(evaluate.split), prepared.unit, tokenize),
        {name: TestSet.of_pairs(name, other.pairs, prepared.unit, tokenize) for name, other in others.items()},
    )
    inputs.warnings += [warning for other in others.values() for warning in other.warnings]
    inputs.warnings += prepared.manifest.get("reading", {}).get("warnings", []) + prepared.manifest["warnings"]

    own_keys = _keys_of_own_models(specs, data, inputs)
    all_keys = np.union1d(own_keys, _keys_of_outside_models(outside, data, inputs))
    for test in inputs.all_tests:  # all systems are scored on the same sentences
        test.seen = trained_on(test.source.lines, all_keys)
        inputs.warnings += _overlap_warnings(test, is_left_out=test is inputs.test)
        inputs.warnings += reference_warnings(test.source, test.references[0])
    seen_by_own = trained_on(inputs.test.source.lines, own_keys)
    for name, system in outside.items():
        if isinstance(system, GivenOutputs):
            _fit_file(name, system.text, inputs.test, seen_by_own)
    return inputs


def _unknown_text(key: str, model: str) -> str:
    return (
        f"{key}: the text that {model} trained on is not known, so it may have trained on test sentences, which would "
        "flatter the scores."
    )


def _keys_of_own_models(specs: Collection[ModelSpec], data: DataConfig, inputs: Inputs) -> np.ndarray:
    keys = inputs.prepared.source_keys()
    one_for_each_parent = {spec.parent.folder: (spec, spec.parent) for spec in specs if spec.parent}
    for spec, parent in one_for_each_parent.values():
        parent.refuse_other_languages(data, inputs.prepared)
        text = spec.training_text(inputs.prepared, data)
        keys = np.union1d(keys, text.keys)
        if not text.is_complete:
            inputs.add_caveat(_unknown_text("train.init_from", str(spec.entry.train.init_from)))
    return keys


def _keys_of_outside_models(outside: dict[str, System], data: DataConfig, inputs: Inputs) -> np.ndarray:
    keys = np.zeros(0, "<u8")
    for name, system in outside.items():
        if not isinstance(system, TrainedModel):
            continue
        key = f"evaluate.systems.{name}"
        text = training_text_of(system.folder, Path(data.cache))
        keys = np.union1d(keys, text.keys)
        if count := int(trained_on(inputs.test.source.lines, text.keys).sum()):
            inputs.add_caveat(f"{key}: this model trained on {count:,} of the {inputs.test.name} sentences.")
        if not text.is_complete:
            inputs.add_caveat(_unknown_text(key, "this model"))
    return keys


def _overlap_warnings(test: TestSet, is_left_out: bool) -> list[str]:
    if not test.seen.any():
        return []
    fate = "They are left out of the scores." if is_left_out else "The set is scored with and without them."
    count = f"{test.seen.sum():,} of {len(test.seen):,} {test.name} sentences"
    return [f"{count} also occur in training (the first is pair {test.seen.argmax() + 1}). {fate}"]


def _fit_file(name: str, text: Text, test: TestSet, seen_by_own: np.ndarray) -> None:
    """It has a line for each sentence, or, as from `export`, for each that is scored."""
    for left_out in (test.seen, seen_by_own):
        if left_out.any() and text.filled <= (~left_out).sum() <= len(text.lines) < len(left_out):
            lines = iter(text.lines)
            text.lines = ["" if is_left_out else next(lines) for is_left_out in left_out]
    try:
        text.fit_to(test.references[0])
    except OnevectorError as error:
        raise OnevectorError(f"evaluate.systems.{name}: {error} `onevector export` writes the test set.") from error
