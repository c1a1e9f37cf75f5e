"""The evaluate stage's last step: from what the models have stored to results and examples."""

from pathlib import Path

import numpy as np

from onevector.config.schema import GENERATED, Experiment
from onevector.data.languages import length_of
from onevector.data.prepared import Prepared
from onevector.evaluation.counts import Counts, SentenceStats, bleu
from onevector.evaluation.examples import FIRST_IN_BUCKET, Alignment, Example, Examples, first_in_each_bucket
from onevector.evaluation.measurements import Studies
from onevector.evaluation.results import Results, Scores, SystemScores, Training, summarise
from onevector.pipeline import publish
from onevector.pipeline.jobs import Job, known_word_pairs
from onevector.storage.model_folder import ModelMetadata
from onevector.storage.text import Pair


def collect(experiment: Experiment, prepared: Prepared, jobs: list[Job]) -> tuple[Counts, Results, Examples]:
    settings = experiment.evaluate
    by_name = {name: [job for job in jobs if job.name == name] for name in experiment.models}

    def count(pairs: list[Pair], other: str | None = None) -> Counts:
        counter, systems = _counter(experiment, pairs), {}
        for name, own in by_name.items():
            stored = [job.translations(other) or {} for job in own]
            systems[name] = np.stack([counter.count(seed["outputs"], seed["capped"]) for seed in stored])
        lengths = np.array([length_of(source, prepared.unit) for source, _ in pairs])
        return Counts(lengths, systems, prepared.unit, counter.signatures, experiment.seeds)

    counts = count(prepared.sentences(settings.split))
    counts.other_tests = {name: count(pairs, name) for name, pairs in jobs[0].other_tests.items()}
    results = summarise(counts, settings)
    for name, test in results.other_tests.items():
        if note := settings.other_tests[name].note:
            test.about = {"Note": note}
    for name, system in results.systems.items():
        _describe(system, by_name[name], experiment)
        if settings.known_words:
            system.known_words = _known_words(experiment, prepared, by_name[name])
    results.about = _about(experiment, prepared)
    results.equal_buckets = settings.split in prepared.manifest["carved"]
    return counts, results, _examples(experiment, prepared, [own[0] for own in by_name.values()])


def _counter(experiment: Experiment, pairs: list[Pair]) -> SentenceStats:
    references = [reference for _, reference in pairs]
    return SentenceStats(references, experiment.data.target_lang, experiment.evaluate.tokenize)


def _describe(system: SystemScores, jobs: list[Job], experiment: Experiment) -> None:
    model, train = jobs[0].metadata.recipe.model, jobs[0].metadata.recipe.train
    system.encoder, system.attention = Path(model.encoder.name).name, model.attention
    system.width, system.max_length = model.width, train.max_length
    system.studies = Studies(**{name: (jobs[0].measurement(name) or {})["numbers"] for name in experiment.studies})
    for job in jobs:
        outcome = ModelMetadata.read(job.folder).outcome
        assert outcome
        system.parameters = outcome.parameters
        system.training.append(Training(seed=job.metadata.recipe.seed, steps=train.steps, **outcome.model_dump()))


def _known_words(experiment: Experiment, prepared: Prepared, jobs: list[Job]) -> Scores:
    pairs = known_word_pairs(prepared, experiment.evaluate.split)
    if not pairs:
        return Scores(n=0)
    counter = _counter(experiment, pairs)
    sums = np.stack([counter.count((job.translations() or {})["known_words"]).sum(0) for job in jobs])
    return Scores(n=len(pairs), bleu=float(bleu(sums).mean()))


def _examples(experiment: Experiment, prepared: Prepared, jobs: list[Job]) -> Examples:
    settings = experiment.evaluate
    chosen: list[tuple[str, str | None]]
    if settings.examples is None:
        pairs, rule = prepared.sentences(settings.split), FIRST_IN_BUCKET
        chosen = [pairs[row] for row in first_in_each_bucket(prepared.lengths(settings.split), settings.buckets)]
    else:
        rule = "Every sentence that the config lists under evaluate.examples."
        chosen = [(source, None) for source in settings.examples]
    examples = [Example(length=length_of(s, prepared.unit), source=s, reference=r) for s, r in chosen]
    for job in jobs:
        translator = job.translator()
        for example in examples:
            if translator.model.decoder.attention:
                found = translator.attention(example.source, beam=settings.beam, length_penalty=settings.length_penalty)
                weights = (100 * found.weights).round().astype(int).tolist()
                example.attention[job.name] = Alignment(source=found.source, target=found.target, weights=weights)
                example.outputs[job.name] = found.translation
            else:
                (example.outputs[job.name],) = translator.translate([example.source], **settings.search)
    return Examples(rule=rule, examples=examples)


def _about(experiment: Experiment, prepared: Prepared) -> dict[str, str]:
    data, settings, splits = experiment.data, experiment.evaluate, prepared.manifest["splits"]
    corpus = f"{Path(data.path).name}, {data.source_lang} to {data.target_lang}"
    joins = prepared.manifest["joins"]
    return {
        "Data": f"{'The generated language' if data.path == GENERATED else corpus}: "
        f"{splits['train']['pairs'] - joins:,} training pairs{f' and {joins:,} joins of them' * bool(joins)}, "
        f"{splits[settings.split]['pairs']:,} {settings.split} sentences",
        "Vocabulary": f"{len(prepared.tokenizer.target):,} target tokens ({prepared.tokenizer.kind})",
        "Search": f"beam {settings.beam}, length penalty {settings.length_penalty:g}",
        "Versions": ", ".join(f"{name} {version}" for name, version in publish.versions().items()),
        "To repeat": "onevector run config.yaml, with the config.yaml that is beside this page and below",
    }
