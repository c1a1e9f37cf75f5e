"""The evaluate stage's last step: from what the models have stored to results and examples."""

from pathlib import Path
from typing import Any, get_args

import numpy as np

from onevector.config.schema import GENERATED, Experiment, Study
from onevector.data.languages import length_of
from onevector.data.prepared import Prepared
from onevector.data.tokenizer import END
from onevector.evaluation.counts import Counts, CountsBuilder
from onevector.evaluation.examples import FIRST_IN_BUCKET, Alignment, Example, Examples, first_in_each_bucket
from onevector.evaluation.results import Results, Scores, SystemScores, Training
from onevector.evaluation.sentence_stats import SentenceStats, bleu
from onevector.evaluation.summary import summarise
from onevector.inference.translator import Translator
from onevector.models.attention import PositionPrior
from onevector.pipeline import publish
from onevector.pipeline.prepare import Inputs
from onevector.pipeline.settings import how_to_repeat, system_settings
from onevector.pipeline.train import Job, known_word_pairs
from onevector.storage.model_folder import ModelMetadata
from onevector.storage.text import Pair


def collect(experiment: Experiment, inputs: Inputs, jobs: list[Job]) -> tuple[Counts, Results, Examples]:
    settings, prepared = experiment.evaluate, inputs.prepared
    tokenize = settings.tokenize or prepared.bleu_tokenizer(settings.split)
    by_name = {name: [job for job in jobs if job.name == name] for name in experiment.models}

    def count(pairs: list[Pair], other: str | None = None) -> Counts:
        sources, references = zip(*pairs, strict=True)
        builder = CountsBuilder(sources, [references], prepared.unit, tokenize)
        for name, own in by_name.items():
            stored = [job.translations(other) or {} for job in own]
            outputs, capped = ([seed[key] for seed in stored] for key in ("outputs", "capped"))
            system = builder.add(name, outputs, capped, experiment.seeds)
            if not other:
                system.sizes = np.stack([job.translator().sizes(sources) for job in own])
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
        _describe(results.systems[name], own, experiment, counts.systems[name].sizes)
        if settings.known_words:
            results.systems[name].known_words = _known_words(prepared, settings.split, tokenize, own)
    results.about, results.report, results.warnings = _about(experiment, inputs), experiment.report, inputs.warnings
    results.equal_buckets = settings.split in prepared.manifest["carved"]
    return counts, results, _examples(experiment, inputs, [own[0] for own in by_name.values()])


def _describe(system: SystemScores, jobs: list[Job], experiment: Experiment, sizes: Any) -> None:
    first = jobs[0]
    model, train = first.metadata.recipe.model, first.metadata.recipe.train
    system.encoder, system.attention = Path(model.encoder.name).name, Path(model.attention.name).name
    system.width, system.max_length = model.width, train.max_length
    system.settings = system_settings(experiment, first.name, first.blueprint.defaults)
    system.settings |= {f"model.{kind}.code": code.digest for kind, code in first.blueprint.code.items()}
    translator = first.translator()
    system.most_slots = getattr(translator.model.memory, "most_slots", None) or _most_slots(sizes[0])
    if model.has_attention and not _uses_prior(translator):
        system.settings["model.position_prior"] = False
    system.studies = dict.fromkeys(get_args(Study)) | {
        name: (first.measurement(name) or {})["numbers"] for name in experiment.studies
    }
    for job in jobs:
        outcome = ModelMetadata.read(job.folder).outcome
        assert outcome
        system.parameters = outcome.parameters
        system.training.append(Training(seed=job.seed, steps=train.steps, **outcome.model_dump()))


def _most_slots(sizes: np.ndarray) -> int | None:
    """A memory has stopped growing if it has one number of slots for all the longer test sentences."""
    tokens, slots = sizes[:, 0], sizes[:, 1]
    longer = tokens >= np.quantile(np.unique(tokens), 0.6, method="lower")
    return int(slots.max()) if (slots[longer] == slots.max()).all() else None


def _uses_prior(translator: Translator) -> bool:
    """The config may ask for it where the attention takes none, or where the slots have no positions."""
    memory = translator.read([[END]]).memory
    has_prior = any(isinstance(module, PositionPrior) for module in translator.model.modules())
    return has_prior and memory is not None and memory.positions is not None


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
            found = translator.search([example.source], **settings.search)
            (example.outputs[job.name],) = translator.texts(found)
            if seen := translator.attention_map(example.source, found[0].tokens):
                example.attention[job.name] = Alignment.of(seen.source, seen.target, seen.weights)
    for example, row in zip(examples, rows, strict=False):
        example.outputs |= {name: lines[row] for name, lines in inputs.systems.items()}
    return Examples(rule=rule, examples=examples)


def _about(experiment: Experiment, inputs: Inputs) -> dict[str, str]:
    data, settings, prepared = experiment.data, experiment.evaluate, inputs.prepared
    splits, joins = prepared.manifest["splits"], prepared.manifest["joins"]
    is_folder = prepared.folder.resolve() in (Path(data.path).resolve(), Path(data.path).resolve() / "ready")
    name = prepared.manifest.get("corpus", "Prepared data") if is_folder else Path(data.path).name
    corpus = "The generated language" if name == GENERATED else f"{name}, {data.source_lang} to {data.output_lang}"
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
