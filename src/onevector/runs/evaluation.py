"""From a run's finished models and its outside systems to its results."""

from dataclasses import dataclass

import numpy as np

from onevector.config.schema import EvaluateConfig
from onevector.data.scripts import length_of
from onevector.evaluation import state_sizes
from onevector.evaluation.counts import Counts, SystemCounts
from onevector.evaluation.examples import Alignment, Example, Examples, chosen_examples
from onevector.evaluation.results import Background, Results, Scores, SystemFacts
from onevector.evaluation.sentence_stats import SentenceStats, bleu
from onevector.evaluation.summary import summarise
from onevector.runs.inputs import Inputs
from onevector.runs.own_models import OwnModel
from onevector.runs.scoring import Scorer, TestSet
from onevector.runtime.progress import log
from onevector.systems.base import System
from onevector.systems.opening import in_use

OwnModels = dict[str, list[OwnModel]]  # by name, one for each seed


@dataclass
class Scored:
    counts: Counts
    results: Results
    examples: Examples
    outside_outputs: dict[str, list[str]]


def score_systems(
    models: OwnModels, outside: dict[str, System], inputs: Inputs, settings: EvaluateConfig, background: Background
) -> Scored:
    with in_use(outside.values()):
        scorer = Scorer(inputs.test)
        scorer.add(models)
        scorer.add({name: [system] for name, system in outside.items()})
        for title, test in inputs.other_tests.items():
            scorer.counts.other_tests[title] = _count_other_test(test, models, outside)
    for warning in scorer.warnings:
        log.warning(warning)

    facts = {name: _facts_of(seeds, scorer.counts.systems[name]) for name, seeds in models.items()}
    facts |= {name: system.facts() for name, system in outside.items()}
    background = background.model_copy(update={"warnings": background.warnings + scorer.warnings})
    results = summarise(scorer.counts, settings, facts, background)
    for title, test_results in results.other_tests.items():
        if note := settings.other_tests[title].note:
            test_results.about = {"Note": note}

    if settings.examples is None:
        examples = chosen_examples(scorer.texts, scorer.counts, results)
    else:
        listed = [Example(length=length_of(source, inputs.test.unit), source=source) for source in settings.examples]
        examples = Examples(rule="Every sentence that the config lists under evaluate.examples.", examples=listed)
    for seeds in models.values():
        _translate_examples(seeds[0], examples.examples)
    return Scored(scorer.counts, results, examples, {name: scorer.texts.outputs[name] for name in outside})


def _count_other_test(test: TestSet, models: OwnModels, outside: dict[str, System]) -> Counts:
    scorer = Scorer(test)
    scorer.add(models)
    scorer.add({name: [system] for name, system in outside.items() if system.takes_any_input})
    for counts in scorer.counts.systems.values():
        counts.sizes = None  # they are compared on the run's own test set
    return scorer.counts


def _facts_of(seeds: list[OwnModel], counts: SystemCounts) -> SystemFacts:
    first = seeds[0]
    facts = first.facts()
    facts.training = [model.training() for model in seeds]
    if facts.most_slots is None and counts.sizes is not None:  # its memory does not say
        facts.most_slots = state_sizes.most_slots(counts.sizes[0])
    if first.settings.known_words:
        facts.known_words = _known_word_scores(seeds)
    for study, reason in facts.studies_left_out.items():
        log.warning(f"The {study} study of {first.job.name} is left out: {reason}.")
    return facts


def _known_word_scores(seeds: list[OwnModel]) -> Scores:
    test, pairs = seeds[0].inputs.test, seeds[0].known_word_pairs()
    scored = set(test.scored_pairs)
    rows = [row for row, pair in enumerate(pairs) if pair in scored]
    if not rows:
        return Scores(n=0)
    stats = SentenceStats([[reference for _, reference in pairs]], test.tokenize)
    counts = np.stack([stats.bleu_columns(model.translations(test).read()["known_words"]) for model in seeds])
    return Scores(n=len(rows), bleu=float(bleu(counts[:, rows].sum(1)).mean()))


def _translate_examples(model: OwnModel, examples: list[Example]) -> None:
    """With the attention maps, which the stored translations lack."""
    translator, name = model.translator, model.job.name
    hypotheses = translator.search([example.source for example in examples], **model.settings.search)
    for example, hypothesis, text in zip(examples, hypotheses, translator.texts(hypotheses), strict=True):
        example.outputs[name] = text
        if looked_at := translator.attention_map(example.source, hypothesis.tokens):
            example.attention[name] = Alignment.of(looked_at.source, looked_at.target, looked_at.weights)
    model.release()


def log_to_trackers(models: OwnModels, results: Results) -> None:
    """Each model's BLEU by length goes to its own run in train.loggers."""
    for name, seeds in models.items():
        system = results.systems[name]
        for model in seeds:
            if not model.job.metadata.recipe.train.loggers:
                continue
            curve = system.seeds.get(str(model.seed), system)
            scores = {"bleu": curve.bleu, "chrf": curve.chrf, "retention": curve.retention.value}
            scores |= {f"bleu_{bucket.lo}_to_{bucket.hi or 'any'}": bucket.bleu for bucket in curve.buckets}
            split = model.settings.split
            named = {f"{split}/{key}": value for key, value in scores.items() if value is not None}
            model.job.training().trackers().log_scores(named, model.training().history)
