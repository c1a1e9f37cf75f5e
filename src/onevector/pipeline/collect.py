"""The evaluate stage's last step: from what the models have stored to results and examples."""

from pathlib import Path
from typing import get_args

import numpy as np
import torch

from onevector.config.schema import GENERATED, Experiment, Study
from onevector.data.languages import length_of
from onevector.data.prepared import Prepared
from onevector.evaluation.counts import Counts, CountsBuilder
from onevector.evaluation.examples import FIRST_IN_BUCKET, Alignment, Example, Examples, first_in_each_bucket
from onevector.evaluation.results import Results, Scores, SystemScores, Training
from onevector.evaluation.sentence_stats import SentenceStats, bleu, bleu_tokenizer
from onevector.evaluation.summary import summarise
from onevector.inference.translator import Translator
from onevector.pipeline import publish
from onevector.pipeline.inputs import Inputs
from onevector.pipeline.jobs import Job, known_word_pairs
from onevector.pipeline.settings import how_to_repeat, system_settings
from onevector.storage.model_folder import ModelMetadata
from onevector.storage.text import Pair

_LONG_SOURCES = (250, 500)  # tokens; a memory with as many slots for both has stopped growing


def collect(experiment: Experiment, inputs: Inputs, jobs: list[Job]) -> tuple[Counts, Results, Examples]:
    settings, prepared = experiment.evaluate, inputs.prepared
    tokenize = bleu_tokenizer(experiment.data.target_lang, settings.tokenize)
    by_name = {name: [job for job in jobs if job.name == name] for name in experiment.models}

    def count(pairs: list[Pair], other: str | None = None) -> Counts:
        sources, references = zip(*pairs, strict=True)
        builder = CountsBuilder(sources, [references], prepared.unit, tokenize)
        for name, own in by_name.items():
            stored = [job.translations(other) or {} for job in own]
            outputs, capped = ([seed[key] for seed in stored] for key in ("outputs", "capped"))
            system = builder.add(name, outputs, capped, experiment.seeds)
            if not other:
                sizes = np.stack([job.translator().sizes(sources) for job in own])
                system.sizes = np.dstack([sizes, (1 + sizes[..., 1]) * experiment.models[name].width]).astype(np.int32)
        for name, lines in inputs.systems.items() if not other else ():
            builder.add(name, [lines])
        return builder.counts

    counts = count(prepared.sentences(settings.split))
    counts.other_tests = {name: count(pairs, name) for name, pairs in inputs.other_tests.items()}
    results = summarise(counts, settings)
    for name, test in results.other_tests.items():
        if note := settings.other_tests[name].note:
            test.about = {"Note": note}
    for name, own in by_name.items():
        _describe(results.systems[name], own, experiment)
        if settings.known_words:
            results.systems[name].known_words = _known_words(prepared, settings.split, tokenize, own)
    results.about, results.report, results.warnings = _about(experiment, inputs), experiment.report, inputs.warnings
    results.equal_buckets = settings.split in prepared.manifest["carved"]
    return counts, results, _examples(experiment, inputs, [own[0] for own in by_name.values()])


def _describe(system: SystemScores, jobs: list[Job], experiment: Experiment) -> None:
    first = jobs[0]
    model, train = first.metadata.recipe.model, first.metadata.recipe.train
    system.encoder, system.attention = Path(model.encoder.name).name, model.attention
    system.width, system.max_length = model.width, train.max_length
    system.settings = system_settings(experiment, first.name, first.blueprint.defaults)
    system.settings |= {f"model.{kind}.code": code.digest for kind, code in first.blueprint.code.items()}
    system.most_slots = _most_slots(first.translator(), model.width)
    system.studies = dict.fromkeys(get_args(Study)) | {
        name: (first.measurement(name) or {})["numbers"] for name in experiment.studies
    }
    for job in jobs:
        outcome = ModelMetadata.read(job.folder).outcome
        assert outcome
        system.parameters = outcome.parameters
        system.training.append(Training(seed=job.seed, steps=train.steps, **outcome.model_dump()))


@torch.inference_mode()
def _most_slots(translator: Translator, width: int) -> int | None:
    if not (memory := translator.model.memory):
        return 0
    try:
        masks = (torch.ones(1, tokens, dtype=torch.bool, device=translator.device) for tokens in _LONG_SOURCES)
        counts = {int(memory(mask[..., None].float().expand(-1, -1, width).clone(), mask).mask.sum()) for mask in masks}
    except (RuntimeError, IndexError):  # a user's memory may have a length limit
        return None
    return counts.pop() if len(counts) == 1 else None


def _known_words(prepared: Prepared, split: str, tokenize: str, jobs: list[Job]) -> Scores:
    pairs = known_word_pairs(prepared, split)
    if not pairs:
        return Scores(n=0)
    stats = SentenceStats([[reference for _, reference in pairs]], tokenize)
    sums = np.stack([stats.bleu_columns((job.translations() or {})["known_words"]).sum(0) for job in jobs])
    return Scores(n=len(pairs), bleu=float(bleu(sums).mean()))


def _examples(experiment: Experiment, inputs: Inputs, jobs: list[Job]) -> Examples:
    settings, prepared = experiment.evaluate, inputs.prepared
    chosen: list[tuple[str, str | None]]
    rows = first_in_each_bucket(prepared.lengths(settings.split), settings.buckets) if settings.examples is None else []
    if settings.examples is None:
        pairs, rule = prepared.sentences(settings.split), FIRST_IN_BUCKET
        chosen = [pairs[row] for row in rows]
    else:
        rule = "Every sentence that the config lists under evaluate.examples."
        chosen = [(source, None) for source in settings.examples]
    examples = [Example(length=length_of(s, prepared.unit), source=s, reference=r) for s, r in chosen]
    for job in jobs:
        translator = job.translator()
        for example in examples:
            if translator.model.memory:
                found = translator.attention(example.source, beam=settings.beam, length_penalty=settings.length_penalty)
                example.attention[job.name] = Alignment.of(found.source, found.target, found.weights)
                example.outputs[job.name] = found.translation
            else:
                (example.outputs[job.name],) = translator.texts(translator.search([example.source], **settings.search))
    for example, row in zip(examples, rows, strict=False):
        example.outputs |= {name: lines[row] for name, lines in inputs.systems.items()}
    return Examples(rule=rule, examples=examples)


def _about(experiment: Experiment, inputs: Inputs) -> dict[str, str]:
    data, settings, prepared = experiment.data, experiment.evaluate, inputs.prepared
    splits, joins = prepared.manifest["splits"], prepared.manifest["joins"]
    is_folder = prepared.folder.resolve() in (Path(data.path).resolve(), Path(data.path).resolve() / "ready")
    name = prepared.manifest.get("corpus", "Prepared data") if is_folder else Path(data.path).name
    corpus = "The generated language" if name == GENERATED else f"{name}, {data.source_lang} to {data.target_lang}"
    return {
        "Data": f"{corpus}: {splits['train']['pairs'] - joins:,} training pairs"
        f"{f' and {joins:,} joins of them' * bool(joins)}, {splits[settings.split]['pairs']:,} {settings.split} "
        "sentences",
        **inputs.reading(),
        "Vocabulary": f"{len(prepared.tokenizer.target):,} target tokens ({prepared.tokenizer.kind})",
        "Search": f"beam {settings.beam}, length penalty "
        f"{settings.length_penalty:g}{', approximate' * settings.approximate}",
        "Versions": ", ".join(f"{name} {version}" for name, version in publish.versions().items()),
        **how_to_repeat(experiment),
    }
