"""From what the models have stored to results and examples."""

import shlex
from pathlib import Path
from typing import Any, get_args

import numpy as np

from onevector.config import loading
from onevector.config.schema import GENERATED, EvaluateConfig, Experiment, Study
from onevector.data.languages import length_of
from onevector.data.prepared import Prepared
from onevector.data.tokenizer import END
from onevector.evaluation.counts import Counts, CountsBuilder
from onevector.evaluation.differences import identity, system_settings
from onevector.evaluation.examples import Alignment, Example, Examples, Texts, chosen_examples
from onevector.evaluation.results import Results, Scores, SystemScores, Training
from onevector.evaluation.sentence_stats import SentenceStats, bleu
from onevector.evaluation.summary import summarise
from onevector.model.attention import PositionPrior
from onevector.runs import publish
from onevector.runs.evaluation import Evaluation, known_word_pairs
from onevector.runs.inputs import Inputs
from onevector.storage.model_folder import ModelMetadata
from onevector.translator import Translator

Models = dict[str, list[Evaluation]]  # by name, one for each seed

_SAME_MACHINE = "on the same kind of CPU, with the same threads and versions"


def collect(models: Models, inputs: Inputs, settings: EvaluateConfig) -> tuple[Counts, Results, Examples]:
    prepared = inputs.prepared
    tokenize = settings.tokenize or prepared.bleu_tokenizer(settings.split)

    def count(other: str | None) -> tuple[Counts, Texts]:
        pairs = inputs.other_tests[other] if other else prepared.sentences(settings.split)
        sources, references = map(list, zip(*pairs, strict=True))
        builder, texts = CountsBuilder(sources, [references], prepared.unit, tokenize), {}
        for name, seeds in models.items():
            stored = [each.translations(other).read() or {} for each in seeds]
            outputs, capped = ([seed[key] for seed in stored] for key in ("outputs", "capped"))
            builder.add(name, outputs, capped, [each.job.seed for each in seeds])
            texts[name] = outputs[0]
        for name, lines in inputs.systems.items() if not other else ():
            builder.add(name, [lines])
        builder.counts.seen = inputs.seen[other]
        return builder.counts, Texts(sources=sources, references=[references], outputs=texts | inputs.systems)

    counts, texts = count(None)
    counts.other_tests = {name: count(name)[0] for name in inputs.other_tests}
    for name, seeds in models.items():
        counts.systems[name].sizes = np.stack([each.job.translator().sizes(texts.sources) for each in seeds])
    results = summarise(counts, settings)
    results.warnings, results.equal_buckets = inputs.warnings, settings.split in prepared.manifest["carved"]
    for name, test in results.other_tests.items():
        if note := settings.other_tests[name].note:
            test.about = {"Note": note}

    if settings.examples is None:
        examples = chosen_examples(texts, counts, results)
    else:
        own = [Example(length=length_of(source, prepared.unit), source=source) for source in settings.examples]
        examples = Examples(rule="Every sentence that the config lists under evaluate.examples.", examples=own)
    for name, seeds in models.items():
        translator = seeds[0].job.translator()
        _describe(results.systems[name], seeds, translator, counts.systems[name].sizes)
        _translate(examples.examples, name, translator, settings)
        if settings.known_words:
            results.systems[name].known_words = _known_words(prepared, settings.split, tokenize, seeds)
    return counts, results, examples


def _describe(system: SystemScores, seeds: list[Evaluation], translator: Translator, sizes: Any) -> None:
    first = seeds[0]
    spec, recipe = first.job.spec, first.job.metadata.recipe
    system.encoder, system.attention = Path(recipe.model.encoder.name).name, Path(recipe.model.attention.name).name
    system.width, system.max_length = recipe.model.width, recipe.train.max_length
    settings = system_settings(spec.system, first.data, first.settings)
    system.settings = {key: value for key, value in settings.items() if (key, value) not in spec.defaults.items()}
    system.settings |= {f"model.{kind}.code": code.digest for kind, code in spec.code.items()} | identity(recipe)
    if recipe.model.has_attention and not _uses_prior(translator):
        system.settings["model.position_prior"] = False
    system.most_slots = getattr(translator.model.memory, "most_slots", None) or _most_slots(sizes[0])
    system.studies = dict.fromkeys(get_args(Study))
    system.studies |= {name: (first.measurement(name).read() or {})["numbers"] for name in first.studies}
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


def _uses_prior(translator: Translator) -> bool:
    """The config may ask for it where the attention takes none, or where the slots have no positions."""
    memory = translator.read([[END]]).memory
    has_prior = any(isinstance(module, PositionPrior) for module in translator.model.modules())
    return has_prior and memory is not None and memory.positions is not None


def _translate(examples: list[Example], name: str, translator: Translator, settings: EvaluateConfig) -> None:
    found = translator.search([example.source for example in examples], **settings.search)
    for example, hypothesis, text in zip(examples, found, translator.texts(found), strict=True):
        example.outputs[name] = text
        if seen := translator.attention_map(example.source, hypothesis.tokens):
            example.attention[name] = Alignment.of(seen.source, seen.target, seen.weights)


def _known_words(prepared: Prepared, split: str, tokenize: str, seeds: list[Evaluation]) -> Scores:
    pairs, scored = known_word_pairs(prepared, split), set(seeds[0].scored_pairs())
    if not (rows := [row for row, pair in enumerate(pairs) if pair in scored]):
        return Scores(n=0)
    stats = SentenceStats([[reference for _, reference in pairs]], tokenize)
    counts = np.stack([stats.bleu_columns((each.translations().read() or {})["known_words"]) for each in seeds])
    return Scores(n=len(rows), bleu=float(bleu(counts[:, rows].sum(1)).mean()))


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
        "Versions": ", ".join(f"{name} {version}" for name, version in publish.versions().items()),
        **_how_to_repeat(experiment),
    }


def _corpora(experiment: Experiment) -> dict[str, str]:
    others = {f"evaluate.other_tests.{name}.path": test.path for name, test in experiment.evaluate.other_tests.items()}
    return {"data.path": experiment.data.path} | others


def _how_to_repeat(experiment: Experiment) -> dict[str, str]:
    command = "onevector run DIR --out NEW_DIR, where DIR is this page's folder, with the files that config.yaml names"
    equal = f"Equal {_SAME_MACHINE}; elsewhere rounding differs, so they are only close. Timings always vary."
    if experiment._command and experiment._command[0] in loading.bundled():
        public = _corpora(loading.load(loading.bundled()[experiment._command[0]]))
        own = {key: path for key, path in _corpora(experiment).items() if path != public.get(key)}
        if all(public.get(key, GENERATED) != GENERATED for key in own):
            command = shlex.join(["onevector", "run", *experiment._command])
            if own:
                equal = (
                    f"Only close, at best. This run read {' and '.join(Path(path).name for path in own.values())}, "
                    f"and the command downloads {' and '.join(public[key] for key in own)}, so it may train and test "
                    f"on other sentences. With this run's files under {' and '.join(own)}, they are equal "
                    f"{_SAME_MACHINE}."
                )
    return {"To repeat": command, "Its numbers will be": equal}
