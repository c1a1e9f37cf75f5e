"""`score`: the same evaluation and report for any system's outputs."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from onevector.config.problems import first_problem
from onevector.config.schema import ScoreConfig
from onevector.data.languages import default_unit
from onevector.errors import OnevectorError, suggest
from onevector.evaluation.counts import CountsBuilder
from onevector.evaluation.examples import Texts, chosen_examples
from onevector.evaluation.results import Results
from onevector.evaluation.sentence_stats import default_bleu_tokenizer
from onevector.evaluation.summary import summarise
from onevector.evaluation.texts import (
    Given,
    Text,
    alignment_warnings,
    form_warnings,
    output_warnings,
    reference_warnings,
)
from onevector.reporting.page import PAGE
from onevector.runs.ownership import STORED, OutFolder
from onevector.runtime.progress import log
from onevector.storage.files import locked


def score_settings(given: dict[str, Any], base: ScoreConfig) -> ScoreConfig:
    try:
        return ScoreConfig(**base.model_dump() | {key: value for key, value in given.items() if value is not None})
    except ValidationError as error:
        raise OnevectorError(first_problem(error, ScoreConfig)[1]) from error


def _references(given: Any) -> list[Text]:
    """One reference, or a list of them. A list of strings is one reference's lines, unless they all name files."""
    if not isinstance(given, str | os.PathLike) and isinstance(given, Iterable):
        given = list(given)
        if given and all(not isinstance(each, str) or os.path.isfile(each) for each in given):
            return [Text.read(each, f"reference {number}") for number, each in enumerate(given, 1)]
    return [Text.read(given, "the reference")]


def score_texts(
    source: Given, reference: Any, outputs: Mapping[str, Given], out: Path | None, unit: Any, given: dict[str, Any]
) -> Results:
    settings = score_settings(given, ScoreConfig())
    if unit not in (None, "words", "characters"):
        raise OnevectorError(f"The length unit is '{unit}'. {suggest(str(unit), ['words', 'characters'])}")
    if not (isinstance(outputs, Mapping) and outputs and all(name.strip() and name.isprintable() for name in outputs)):
        raise OnevectorError("Give one or more systems, each with a printable name, as NAME=FILE or {name: lines}.")
    sources, references = Text.read(source, "the source"), _references(reference)
    for text in [sources, *references]:
        if os.path.isfile(text.name):
            text.refuse_columns()
    # Blank lines at the ends do not count.
    longest = max([*references, sources], key=lambda text: text.filled)
    if not any(text.filled for text in references):
        empty = f"{references[0].name} is" if sources.filled else f"{sources.name} and {references[0].name} are"
        raise OnevectorError(f"{empty} empty. Put one sentence on each line.")
    del longest.lines[longest.filled :]
    systems = {name: Text.read(lines, f"the system {name}") for name, lines in outputs.items()}
    for text in [sources, *references, *systems.values()]:
        text.fit_to(longest)

    warnings = []
    for text in references:
        warnings += alignment_warnings(sources, text, False) + form_warnings(text) + reference_warnings(sources, text)
    warnings += [warning for text in systems.values() for warning in output_warnings(text, references[0])]
    for warning in dict.fromkeys(warnings):
        log.warning(warning)
    unit = unit or default_unit(sources.lines)
    tokenize = settings.tokenize or default_bleu_tokenizer(references[0].lines)
    builder = CountsBuilder(sources.lines, [text.lines for text in references], unit, tokenize)
    work = ["score", *builder.counts.labels(systems)]
    if out:
        OutFolder(out, work).claim([*STORED, PAGE])
    for name, text in systems.items():
        builder.add(name, [text.lines])
    results, lengths = summarise(builder.counts, settings), builder.counts.lengths
    names = " and ".join(Path(text.name).name for text in [sources, *references])
    results.about, results.warnings = {"Data": f"{names}: {len(lengths):,} sentences"}, list(dict.fromkeys(warnings))
    if out:
        with locked(out):
            lines = {name: text.lines for name, text in systems.items()}
            texts = Texts(sources=sources.lines, references=[text.lines for text in references], outputs=lines)
            examples = chosen_examples(texts, builder.counts, results)
            examples.texts = texts
            OutFolder(out, work).publish(builder.counts, results, examples, {})
    return results
