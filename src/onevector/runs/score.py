"""`score`: the same evaluation and report for any translator. Only a system that needs torch imports it."""

import os
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

import numpy as np

from onevector.config.schema import DataConfig, LengthUnit, ScoreConfig
from onevector.data.scripts import default_unit
from onevector.data.splits import trained_on
from onevector.errors import OnevectorError, suggest
from onevector.evaluation.examples import chosen_examples
from onevector.evaluation.joining import Runs, consecutive_runs
from onevector.evaluation.ranges import fitting_edges
from onevector.evaluation.results import Background, Results, SystemFacts
from onevector.evaluation.sentence_stats import default_bleu_tokenizer
from onevector.evaluation.summary import summarise
from onevector.evaluation.text_warnings import pairing_warnings, reference_warnings
from onevector.evaluation.texts import Given, Text, is_file
from onevector.reporting.page import PAGE
from onevector.runs.ownership import STORED, OutFolder
from onevector.runs.report import Scoring, score_settings
from onevector.runs.scoring import Scorer, TestSet
from onevector.runs.training_text import training_text_of
from onevector.runtime.progress import log
from onevector.storage.files import locked
from onevector.systems.base import GivenOutputs, System
from onevector.systems.opening import Named, in_use, open_system, refuse_unknown_names
from onevector.systems.options import SystemOptions
from onevector.systems.trained import TrainedModel


@dataclass
class ScoreOptions:
    scoring: Scoring = field(default_factory=dict)
    unit: str | None = None
    join: Iterable[int] = ()  # how many sentences go into one input
    documents: Given | None = None
    notes: Mapping[str, str] = field(default_factory=dict)  # by system
    systems: SystemOptions = field(default_factory=SystemOptions)


def score(source: Given, reference: Any, named: Mapping[str, Named], options: ScoreOptions) -> Results:
    out = options.systems.out
    settings = score_settings(options.scoring, ScoreConfig())
    _check_names(named, options)
    test = _read_test_set(source, reference, options.unit, settings.tokenize)
    joins = _joins(test, options.join, options.documents)
    systems = _open_systems(named, test, options.systems)
    background = _background(test, systems, joins, options.documents is not None)
    scorer = Scorer(test)
    if options.scoring.get("buckets") is None:
        settings.buckets = fitting_edges(scorer.counts.lengths)

    with locked(out) if out else nullcontext(), in_use(systems.values()):
        files = _claim(out, scorer, systems) if out else None
        scorer.add({name: [system] for name, system in systems.items()})
        for name, system in systems.items():
            if joins and system.takes_any_input:
                scorer.add_joins(name, system, joins)
                system.release()
        for warning in scorer.warnings:
            log.warning(warning)
        background.warnings += scorer.warnings
        facts = {name: _with_note(system.facts(), options.notes.get(name)) for name, system in systems.items()}
        results = summarise(scorer.counts, settings, facts, background)
        if files:
            examples = chosen_examples(scorer.texts, scorer.counts, results)
            examples.texts = scorer.texts
            examples.paragraphs = scorer.paragraphs
            files.publish(scorer.counts, results, examples)
    return results


def _check_names(named: Mapping[str, Named], options: ScoreOptions) -> None:
    are_printable = isinstance(named, Mapping) and all(
        isinstance(n, str) and n.strip() and n.isprintable() for n in named
    )
    if not (named and are_printable):
        raise OnevectorError("Give one or more systems, each with a printable name, as NAME=FILE or {name: lines}.")
    refuse_unknown_names(options.systems.prompts, "a prompt", named)
    refuse_unknown_names(options.notes, "a note", named)


def _with_note(facts: SystemFacts, note: str | None) -> SystemFacts:
    return facts.model_copy(update={"note": note})


def _read_test_set(given_source: Given, given_reference: Any, unit: Any, tokenize: str | None) -> TestSet:
    if unit not in (None, *get_args(LengthUnit)):
        raise OnevectorError(f"The length unit is '{unit}'. {suggest(str(unit), get_args(LengthUnit))}")
    source = Text.read(given_source, "the source")
    references = _read_references(given_reference, source)
    for text in [source, *references]:
        text.refuse_columns()
        text.follow_ids_of(source)
    if not any(text.filled for text in references):
        empty = f"{references[0].name} is" if source.filled else f"{source.name} and {references[0].name} are"
        raise OnevectorError(f"{empty} empty. Put one sentence on each line.")
    longest = max([*references, source], key=lambda text: text.filled)
    del longest.lines[longest.filled :]  # blank lines at the ends do not count
    for text in [source, *references]:
        text.fit_to(longest)
    unit = unit or default_unit(source.lines)
    tokenize = tokenize or default_bleu_tokenizer(references[0].lines)
    return TestSet("test", source, references, unit, tokenize, seen=np.zeros(len(source.lines), bool))


def _read_references(given: Any, source: Text) -> list[Text]:
    """One reference, or a list of them. A list of strings is one reference's lines, unless they all name files."""
    if not isinstance(given, str | os.PathLike) and isinstance(given, Iterable):
        given = list(given)
        if given and all(not isinstance(each, str) or is_file(each) for each in given):
            return [Text.read(each, f"reference {number}", [source]) for number, each in enumerate(given, 1)]
    return [Text.read(given, "the reference", [source])]


def _joins(test: TestSet, sizes: Iterable[int], given_documents: Given | None) -> dict[int, Runs]:
    """The lines of each joined input, by how many they are. One at a time is the control, which is always there."""
    sizes = list(sizes) if isinstance(sizes, Iterable) else [sizes]
    if not all(isinstance(size, int | np.integer) and size >= 1 for size in sizes):
        raise OnevectorError("--join takes numbers of sentences, such as 2,4,8,16 (in Python, join=[2, 4, 8, 16]).")
    documents = None
    if given_documents is not None:
        if not sizes:
            raise OnevectorError("--documents only says where a join must end. Add --join 2,4,8,16, or leave it out.")
        ids = Text.read(given_documents, "the documents")
        ids.fit_to(test.source)
        documents = ids.lines
    usable = [bool(source and reference) for source, reference in test.pairs]
    joins = {}
    for size in sorted({int(size) for size in sizes} - {1}):
        joins[size] = consecutive_runs(usable, size, documents)
        if not joins[size]:
            where = "no document has" if documents else f"{test.source.name} does not have"
            raise OnevectorError(f"--join {size}: {where} so many sentences in a row. Leave that number out.")
    return joins


def _open_systems(named: Mapping[str, Named], test: TestSet, options: SystemOptions) -> dict[str, System]:
    systems = {
        name: open_system(name, given, options, [test.source, *test.references]) for name, given in named.items()
    }
    for system in systems.values():
        if isinstance(system, GivenOutputs):
            system.text.follow_ids_of(test.source if test.source.ids else test.references[0])
            system.text.fit_to(test.references[0])
    return systems


def _background(test: TestSet, systems: dict[str, System], joins: dict[int, Runs], has_documents: bool) -> Background:
    names = " and ".join(Path(text.name).name for text in [test.source, *test.references])
    background = Background(about={"Data": f"{names}: {len(test.source.lines):,} sentences"})
    for reference in test.references:
        background.warnings += pairing_warnings(test.source, reference) + reference_warnings(test.source, reference)
    for name, system in systems.items():
        if joins and not system.takes_any_input:
            background.caveats.append(
                f"{name} is a file of outputs, so it cannot translate joined sentences, and is scored only line by "
                "line. To join it, give the system itself: a model, or a function."
            )
        if isinstance(system, TrainedModel):
            keys = training_text_of(system.folder, Path(DataConfig().cache)).keys
            if count := int(trained_on(test.source.lines, keys).sum()):
                background.caveats.append(f"{name} trained on {count:,} of these sentences, which flatters its scores.")
    if joins:
        background.about["Joined inputs"] = (
            "None crosses two documents."
            if has_documents
            else "No document ids were given, so a few may cross from one text into the next."
        )
    background.warnings = list(dict.fromkeys(background.warnings + background.caveats))
    for warning in background.warnings:
        log.warning(warning)
    return background


def _claim(out: Path, scorer: Scorer, names: Iterable[str]) -> OutFolder:
    """The same work is the same test set, with at least the same systems."""
    files = OutFolder(out)
    held = files.stored_counts()
    if held:
        is_same_work = held.has_test_set_of(scorer.counts) and held.systems.keys() <= set(names)
    else:
        is_same_work = files.record.command == "score"
    files.take_for("score", is_same_work)
    files.claim([*STORED, PAGE])
    return files
