"""Evaluation without training: any system's output files, and stored results drawn again."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from onevector.config.loading import first_problem
from onevector.config.schema import LengthUnit, ScoreConfig
from onevector.data.alignment import AlignmentCheck
from onevector.data.languages import default_unit, guess_language, length_of
from onevector.errors import OnevectorError, suggest
from onevector.evaluation.counts import Counts, SentenceStats
from onevector.evaluation.examples import FIRST_IN_BUCKET, Example, Examples, first_in_each_bucket
from onevector.evaluation.results import Results, resummarise, summarise
from onevector.pipeline import publish
from onevector.report.page import write_report
from onevector.runtime.progress import log
from onevector.storage.files import locked
from onevector.storage.text import read_aligned, read_outputs


def _settings(given: dict[str, Any], base: ScoreConfig) -> ScoreConfig:
    try:
        return ScoreConfig(**base.model_dump() | {key: value for key, value in given.items() if value is not None})
    except ValidationError as error:
        raise OnevectorError(first_problem(error, ScoreConfig)[1]) from error


def score_files(
    source: Path,
    reference: Path,
    outputs: Mapping[str, Path],
    out: Path | None,
    unit: LengthUnit | None,
    given: dict[str, Any],
) -> Results:
    settings = _settings(given, ScoreConfig())
    if unit not in (None, "words", "characters"):
        raise OnevectorError(f"The length unit is '{unit}'. {suggest(str(unit), ['words', 'characters'])}")
    if not outputs or not all(name.strip() and name.isprintable() for name in outputs):
        raise OnevectorError("Give one or more systems, each with a printable name, as NAME=FILE.")
    pairs = list(read_aligned(source, reference))
    if not pairs:
        raise OnevectorError(f"{source} and {reference} are empty. Put one sentence on each line.")
    lines = {name: read_outputs(path, reference, len(pairs)) for name, path in outputs.items()}
    sources, references = [pair[0] for pair in pairs], [pair[1].rstrip() for pair in pairs]
    check = AlignmentCheck(f"{source} with {reference}")
    for pair in pairs:
        check.add(pair)
    for warning in check.warnings():
        log.warning(warning)

    unit = unit or default_unit(guess_language(sources))
    counter = SentenceStats(references, guess_language(references), settings.tokenize)
    systems = {name: counter.count(own)[None] for name, own in lines.items()}
    counts = Counts(np.array([length_of(line, unit) for line in sources]), systems, unit, counter.signatures, [])
    results = summarise(counts, settings)
    results.about = {"Data": f"{source.name} and {reference.name}: {len(pairs):,} sentences"}
    if out:
        with locked(out):
            publish.claim_for_scores(out)
            examples = [
                Example(
                    length=counts.lengths[row],
                    source=sources[row],
                    reference=references[row],
                    outputs={name: own[row] for name, own in lines.items()},
                )
                for row in first_in_each_bucket(counts.lengths, settings.buckets)
            ]
            publish.publish(out, counts, results, Examples(rule=FIRST_IN_BUCKET, examples=examples))
    return results


def redraw(folder: Path, given: dict[str, Any]) -> Results:
    results = Results.load(folder)
    settings = _settings(given, results.settings)
    with locked(folder):
        if settings != results.settings:
            counts = Counts.load(folder)
            if (list(counts.systems), list(counts.other_tests)) != (list(results.systems), list(results.other_tests)):
                raise OnevectorError(f"The counts and results in {folder} disagree. Run `evaluate` or `score` again.")
            results = resummarise(results, counts, settings)
            results.save(folder)
        write_report(results, folder)
    return results
