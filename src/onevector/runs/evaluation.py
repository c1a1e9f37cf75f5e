"""Translating the test sets and running the studies, each kept in its model's folder, and from those the results."""

import platform
import shlex
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from itertools import compress, product
from pathlib import Path
from typing import Any, get_args

import numpy as np

from onevector import studies
from onevector.config import loading
from onevector.config.schema import GENERATED, Experiment, Study
from onevector.data.languages import length_of
from onevector.data.tokenizer import UNKNOWN
from onevector.evaluation.counts import Counts
from onevector.evaluation.differences import identity, system_settings
from onevector.evaluation.examples import Alignment, Example, Examples, Texts, chosen_examples
from onevector.evaluation.results import Results, Scores, SystemScores, Training
from onevector.evaluation.sentence_stats import SentenceStats, bleu, bleu_tokenizer
from onevector.evaluation.summary import summarise
from onevector.model.attention import PositionPrior
from onevector.runs.folder import StoredWork, stored_work
from onevector.runs.inputs import Inputs
from onevector.runs.jobs import Job
from onevector.runtime.progress import ProgressCallback, log
from onevector.runtime.workers import Task
from onevector.storage.files import digest, write_bytes
from onevector.storage.model_folder import ModelMetadata
from onevector.storage.text import Pair
from onevector.translator import Translator
from onevector.version import VERSION

_SAME_MACHINE = "on the same kind of CPU, with the same threads and versions"


@dataclass
class Evaluation:
    """Of one model and seed."""

    job: Job
    experiment: Experiment
    inputs: Inputs

    def translations(self, other: str | None = None) -> StoredWork:
        """Of the evaluated split, or of one of the other test sets."""
        settings = self.experiment.evaluate
        name = f"other/{other}" if other else settings.split
        sentences = digest(self.inputs.tests[other]) if other else self.job.prepared.digest_of(name)
        return stored_work(self.job.folder, f"translations/{name}", sentences, settings)

    def measurement(self, study: Study) -> StoredWork:
        settings, is_whole = self.experiment.evaluate, not self.inputs.seen[None].any()
        sentences = self.job.prepared.digest_of(settings.split) if is_whole else digest(self.scored_pairs())
        return stored_work(self.job.folder, f"studies/{study}", sentences, settings)

    def scored_pairs(self) -> list[Pair]:
        return list(compress(self.inputs.tests[None], ~self.inputs.seen[None]))

    def known_word_pairs(self) -> list[Pair]:
        """The pairs with no unknown word on either side."""
        source, target = self.job.prepared.tokenizer.source, self.job.prepared.tokenizer.target
        return [
            p for p in self.inputs.tests[None] if UNKNOWN not in source.encode([p[0]])[0] + target.encode([p[1]])[0]
        ]

    def tasks(self, timed: bool) -> list[Task]:
        """What is left to do. Only a model's first seed is studied, and timed studies must run alone."""
        job, is_first = self.job, self.job.seed == self.experiment.seeds_of(self.job.name)[0]
        return [
            Task(
                f"Translating {other or self.experiment.evaluate.split} with {job.label}",
                partial(self._translate, other),
            )
            for other in self.inputs.tests
            if not (timed or self.translations(other).read())
        ] + [
            Task(f"The {name} study of {job.name}", partial(self._study, name))
            for name in dict.fromkeys(self.experiment.studies)
            if is_first and (name in studies.TIMED) == timed and not self.measurement(name).read()
        ]

    def _translate(self, other: str | None, progress: ProgressCallback) -> None:
        translator, settings = self.job.translator(), self.experiment.evaluate
        found = translator.search(
            [source for source, _ in self.inputs.tests[other]], **settings.search, progress=progress
        )
        stored: dict[str, Any] = {"outputs": translator.texts(found), "capped": [each.capped for each in found]}
        if settings.known_words and not other:
            sources = [source for source, _ in self.known_word_pairs()]
            known = translator.search(sources, **settings.search, ban_unknown=True, progress=progress)
            stored["known_words"] = translator.texts(known)
        work = self.translations(other)
        lines = "".join(f"{output}\n" for output in stored["outputs"]).encode()
        write_bytes(work.path.with_suffix(".txt"), lines)
        work.write(stored)

    def _study(self, study: Study, progress: ProgressCallback) -> None:
        progress(0, None, "measuring")
        job, experiment = self.job, self.experiment
        context = studies.Context(
            job.translator(),
            job.metadata.recipe,
            job.spec.code,
            job.prepared,
            experiment.data,
            experiment.evaluate,
            self.scored_pairs(),
        )
        try:
            found = studies.run(study, context)
        except studies.context.DoesNotApply as reason:
            found = None
            log.warning(f"The {study} study of {job.name} is left out: {reason}.")
        self.measurement(study).write({"numbers": found and found.model_dump(mode="json")})
        progress(1, 1, "done")


def outside_tasks(inputs: Inputs, out: Path) -> list[Task]:
    tasks = []
    for model, (other, pairs) in product(inputs.models, inputs.tests.items()):
        sources = [source for source, _ in pairs]
        if not (work := model.translations(out, other, sources)).read():
            tasks.append(
                Task(f"Translating {other or 'test'} with {model.name}", partial(model.translate, work, sources))
            )
    return tasks


def collect(
    models: dict[str, list[Evaluation]], inputs: Inputs, experiment: Experiment, out: Path
) -> tuple[Counts, Results, Examples, Texts]:
    """`models` has an Evaluation for each seed."""
    prepared, settings = inputs.prepared, experiment.evaluate
    tokenize = bleu_tokenizer(settings, prepared)
    translators = {name: seeds[0].job.translator() for name, seeds in models.items()}

    def count(other: str | None) -> tuple[Counts, Texts]:
        sources, references = map(list, zip(*inputs.tests[other], strict=True))
        builder, texts = inputs.counter(other, settings), {}
        for name, seeds in models.items():
            stored = [each.translations(other).read() for each in seeds]
            outputs, capped = ([seed[key] for seed in stored] for key in ("outputs", "capped"))
            system = builder.add(name, outputs, capped, [each.job.seed for each in seeds])
            if (cut := translators[name].is_cut(sources)).any():
                system.cut = np.stack([cut] * len(seeds))
            texts[name] = outputs[0]
        for name, lines in inputs.systems.items() if not other else ():
            builder.add(name, [lines])
            texts[name] = lines
        for model in inputs.models:
            found = model.translations(out, other, sources).read()
            system, texts[model.name] = builder.add(model.name, [found["outputs"]], [found["capped"]]), found["outputs"]
            system.cut = np.array([found["cut"]])
        builder.counts.seen = inputs.seen[other]
        return builder.counts, Texts(sources=sources, references=[references], outputs=texts)

    counts, texts = count(None)
    counts.other_tests = {name: count(name)[0] for name in inputs.tests if name}
    for name, seeds in models.items():
        counts.systems[name].sizes = np.stack([each.job.translator().sizes(texts.sources) for each in seeds])
    results = summarise(counts, settings)
    results.warnings, results.equal_buckets = inputs.warnings, settings.split in prepared.manifest["carved"]
    results.about, results.report = about(experiment, inputs), experiment.report
    for name, test in results.other_tests.items():
        test.about = {"Note": note} if (note := settings.other_tests[name].note) else {}

    if settings.examples is None:
        examples = chosen_examples(texts, counts, results)
    else:
        own = [Example(length=length_of(source, prepared.unit), source=source) for source in settings.examples]
        examples = Examples(rule="Every sentence that the config lists under evaluate.examples.", examples=own)
    for name, seeds in models.items():
        translator = translators[name]
        _describe(results.systems[name], seeds, translator, counts.systems[name].sizes)
        found = translator.search([example.source for example in examples.examples], **settings.search)
        for example, hypothesis, text in zip(examples.examples, found, translator.texts(found), strict=True):
            example.outputs[name] = text
            if seen := translator.attention_map(example.source, hypothesis.tokens):
                example.attention[name] = Alignment.of(seen.source, seen.target, seen.weights)
        results.systems[name].known_words = _known_words(seeds, tokenize) if settings.known_words else None
    for model in inputs.models:
        model.describe(results.systems[model.name])
    return counts, results, examples, texts


def _describe(system: SystemScores, seeds: list[Evaluation], translator: Translator, sizes: Any) -> None:
    spec, recipe, experiment = seeds[0].job.spec, seeds[0].job.metadata.recipe, seeds[0].experiment
    system.describe(recipe.model, recipe.train)
    settings = system_settings(spec.system, experiment.data, experiment.evaluate)
    system.settings = {key: value for key, value in settings.items() if (key, value) not in spec.defaults.items()}
    system.settings |= {f"model.{kind}.code": code.digest for kind, code in spec.code.items()} | identity(recipe)
    model, memory = translator.model, translator.model.memory and translator.read([""]).memory
    if model.encoder and model.encoder.vector_size:
        system.settings["model.summary_size"] = model.config.summary_size
    # The config may ask for the prior where the attention takes none, or where the slots have no positions.
    if memory and (memory.positions is None or not any(isinstance(part, PositionPrior) for part in model.modules())):
        system.settings["model.position_prior"] = False
    system.most_slots = (model.memory.most_slots if model.memory else None) or _most_slots(sizes[0])
    system.studies = dict.fromkeys(get_args(Study))
    system.studies |= {name: seeds[0].measurement(name).read()["numbers"] for name in experiment.studies}
    for each in seeds:
        outcome = ModelMetadata.read(each.job.folder).outcome
        assert outcome
        system.parameters = outcome.parameters
        system.training.append(Training(seed=each.job.seed, steps=recipe.train.steps, **outcome.model_dump()))


def _most_slots(sizes: np.ndarray) -> int | None:
    """A memory has stopped growing if it has one number of slots for all the longer test sentences."""
    tokens, slots = sizes[:, 0], sizes[:, 1]
    longer = tokens >= np.quantile(np.unique(tokens), 0.6, method="lower")
    return int(slots.max()) if (slots[longer] == slots.max()).all() else None


def _known_words(seeds: list[Evaluation], tokenize: str) -> Scores:
    pairs, scored = seeds[0].known_word_pairs(), set(seeds[0].scored_pairs())
    if not (rows := [row for row, pair in enumerate(pairs) if pair in scored]):
        return Scores(n=0)
    stats = SentenceStats([[reference for _, reference in pairs]], tokenize)
    counts = np.stack([stats.bleu_columns(each.translations().read()["known_words"]) for each in seeds])
    return Scores(n=len(rows), bleu=float(bleu(counts[:, rows].sum(1)).mean()))


def versions() -> dict[str, str]:
    """Our own is not read from metadata, which a source tree that was never installed lacks."""
    libraries = {name: version(name) for name in ("torch", "lightning", "sentencepiece", "sacrebleu", "numpy")}
    return {"python": platform.python_version(), "onevector": VERSION} | libraries


def about(experiment: Experiment, inputs: Inputs) -> dict[str, str]:
    """The facts under "How was it made?"."""
    data, settings, prepared = experiment.data, experiment.evaluate, inputs.prepared
    splits, joins = prepared.manifest["splits"], prepared.manifest["joins"]
    is_folder = prepared.folder.resolve() in (Path(data.path).resolve(), Path(data.path).resolve() / "ready")
    name = prepared.manifest.get("corpus", "Prepared data") if is_folder else Path(data.path).name
    task = f"{data.source_lang} repeated" if data.task == "echo" else f"{data.source_lang} to {data.target_lang}"
    corpus = "The generated language" if name == GENERATED else f"{name}, {task}"
    pairs = f"{splits['train']['pairs'] - joins:,} training pairs" + (f" and {joins:,} joins of them" if joins else "")
    search = f"beam {settings.beam}, length penalty {settings.length_penalty:g}"
    return {
        "Data": f"{corpus}: {pairs}, {(~inputs.seen[None]).sum():,} {settings.split} sentences",
        **inputs.reading(),
        "Vocabulary": f"{len(prepared.tokenizer.target):,} target tokens ({prepared.tokenizer.kind})",
        "Search": f"{search}, approximate" if settings.approximate else search,
        "Versions": ", ".join(f"{name} {version}" for name, version in versions().items()),
        **_how_to_repeat(experiment),
    }


def _corpora(experiment: Experiment) -> dict[str, str]:
    others = {f"evaluate.other_tests.{name}.path": test.path for name, test in experiment.evaluate.other_tests.items()}
    return {"data.path": experiment.data.path} | others


def _how_to_repeat(experiment: Experiment) -> dict[str, str]:
    command = "onevector run DIR --out NEW_DIR, where DIR is this page's folder, with the files that config.yaml names"
    equal = f"Equal {_SAME_MACHINE}; elsewhere rounding differs, so they are only close. Timings always vary."
    if experiment.origin.command and experiment.origin.command[0] in loading.bundled():
        public = _corpora(loading.load(loading.bundled()[experiment.origin.command[0]]))
        own = {key: path for key, path in _corpora(experiment).items() if path != public.get(key)}
        if all(public.get(key, GENERATED) != GENERATED for key in own):
            command = shlex.join(["onevector", "run", *experiment.origin.command])
            if own:
                equal = (
                    f"Only close, at best. This run read {' and '.join(Path(path).name for path in own.values())}, "
                    f"and the command downloads {' and '.join(public[key] for key in own)}, so it may train and test "
                    "on other sentences: the Hub's release may be another, and data.max_pairs takes its first rows."
                    f" With this run's files under {' and '.join(own)}, they are equal "
                    f"{_SAME_MACHINE}."
                )
    return {"To repeat": command, "Its numbers will be": equal}
