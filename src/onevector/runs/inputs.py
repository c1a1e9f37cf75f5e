"""An experiment's data and other inputs, read and shown before any training."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from onevector.config.schema import DataConfig, EvaluateConfig, OtherTest
from onevector.data.encoding import read_predefined
from onevector.data.languages import length_of
from onevector.data.prepare import prepare
from onevector.data.prepared import PreparedCorpus
from onevector.data.sources.files import open_files
from onevector.data.sources.hub import open_hub
from onevector.data.splits import trained_on
from onevector.errors import OnevectorError
from onevector.evaluation.counts import CountsBuilder
from onevector.evaluation.results import THIN, buckets_of
from onevector.evaluation.sentence_stats import bleu_metric, bleu_tokenizer
from onevector.evaluation.texts import Text, output_warnings, reference_warnings
from onevector.runs.outside import OutsideModel
from onevector.runs.specs import ModelSpec, inherited_tokenizer, sources_of
from onevector.runtime.progress import bars, log
from onevector.storage.text import Pair
from onevector.training.sampler import usable_rows

_MOST_LISTED = 40  # files that were not read
_UNKNOWN_TEXT = (
    "{}: the text that {} trained on is not known, so it may have trained on test sentences, which would flatter the "
    "scores."
)


@dataclass
class Inputs:
    prepared: PreparedCorpus
    tests: dict[str | None, list[Pair]]  # None is the run's own evaluated split
    systems: dict[str, list[str]]  # the outputs of those evaluate.systems that are files
    models: list[OutsideModel]  # the others
    warnings: list[str]
    seen: dict[str | None, np.ndarray]  # for each test set, which sentences a model trains on

    def reading(self) -> dict[str, str]:
        """Each file with its split, the files that were not read, and the columns."""
        manifest = self.prepared.manifest
        reading = manifest.get("reading", {})
        facts = {f"Read as {split}": ", ".join(files) for split, files in reading.get("files", {}).items()}
        if spare := reading.get("not_read"):
            more = f" and {len(spare) - _MOST_LISTED:,} more" if len(spare) > _MOST_LISTED else ""
            facts["Not read"] = ", ".join(spare[:_MOST_LISTED]) + more
        facts |= {"Revision": reading["revision"]} if "revision" in reading else {}
        if columns := manifest.get("columns"):
            facts["Columns"] = ". ".join(columns)
        return facts

    def counter(self, other: str | None, evaluate: EvaluateConfig) -> CountsBuilder:
        sources, references = map(list, zip(*self.tests[other], strict=True))
        tokenize = bleu_tokenizer(evaluate, self.prepared)
        return CountsBuilder(sources, [references], self.prepared.unit, tokenize)

    def longest_source(self, evaluate: EvaluateConfig) -> int:
        """In tokens with the end mark, of all that will be translated."""
        sources = [source for pairs in self.tests.values() for source, _ in pairs] + (evaluate.examples or [])
        return 1 + max(map(len, self.prepared.tokenizer.source.encode(sources)))

    def provenance(self) -> dict[str, Any]:
        facts = {key: self.prepared.manifest[key] for key in ("splits", "joins", "dropped")}
        facts |= {"reading": self.reading(), "warnings": self.warnings}
        return {"fingerprint": self.prepared.folder.parent.name} | facts


def read_inputs(
    data: DataConfig, evaluate: EvaluateConfig, specs: Collection[ModelSpec], models: list[OutsideModel]
) -> Inputs:
    tests, warnings = dict[str | None, list[Pair]](), []
    # First, so that a wrong path costs no time. Whoever is tuning on the validation split must not see any test set.
    on_test = evaluate.split == "test"
    for name, test in evaluate.other_tests.items() if on_test else ():
        tests[name], found = read_other_test(name, test, data)
        log.info(f"Other test set {name}: {len(tests[name]):,} pairs")
        warnings += found
    files = {name: path for name, path in evaluate.systems.items() if all(name != model.name for model in models)}
    outputs = {name: Text.read(Path(path).expanduser()) for name, path in files.items() if on_test}

    with bars() as add_bar:
        prepared = prepare(data, add_bar("Preparing"), inherited_tokenizer(specs))
    warnings += prepared.manifest.get("reading", {}).get("warnings", []) + prepared.manifest["warnings"]
    bleu_metric(bleu_tokenizer(evaluate, prepared))  # it may need a package
    tests = {None: prepared.sentences(evaluate.split), **tests}
    keys, seen = _training_keys(specs, prepared, data, warnings), {}
    for model in models:
        own, is_all = sources_of(model.folder, Path(data.cache).expanduser())
        keys, place = np.union1d(keys, own), f"evaluate.systems.{model.name}"
        if count := int(trained_on([source for source, _ in tests[None]], own).sum()):
            warnings.append(f"{place}: this model trained on {count:,} of the {evaluate.split} sentences.")
        warnings += [] if is_all else [_UNKNOWN_TEXT.format(place, "this model")]
    for title, pairs in tests.items():
        sources, references = (
            Text(f"the {title or evaluate.split} set", list(side)) for side in zip(*pairs, strict=True)
        )
        seen[title] = trained_on(sources.lines, keys)
        warnings += _overlap_warnings(title, evaluate.split, seen[title]) + reference_warnings(sources, references)
    references = Text("the test set", [reference for _, reference in tests[None]])
    for name, text in outputs.items():
        try:
            text.fit_to(references)
        except OnevectorError as error:
            raise OnevectorError(f"evaluate.systems.{name}: {error} `onevector export` writes the test set.") from error
        warnings += output_warnings(text, references)
    inputs = Inputs(prepared, tests, {name: text.lines for name, text in outputs.items()}, models, warnings, seen)
    _show(inputs, data, evaluate)
    for limit in sorted({spec.system.train.max_length or 0 for spec in specs} - {0}):
        if skipped := int((~usable_rows(prepared.split("train").index, limit)).sum()):
            log.info(f"Not trained on: {skipped:,} pairs over {limit} {prepared.unit} (train.max_length)")
    return inputs


def _training_keys(
    specs: Collection[ModelSpec], prepared: PreparedCorpus, data: DataConfig, warnings: list[str]
) -> np.ndarray:
    """Of every source that a model trains on. All models are scored on the same sentences."""
    keys = prepared.source_keys()
    for spec in {spec.parent.folder: spec for spec in specs if spec.parent}.values():
        assert spec.parent
        spec.parent.refuse_other_languages(data, prepared)
        own, is_all = spec.sources(prepared, data)
        keys = np.union1d(keys, own)
        warnings += [] if is_all else [_UNKNOWN_TEXT.format("train.init_from", spec.system.train.init_from)]
    return keys


def _overlap_warnings(other_test: str | None, split: str, seen: np.ndarray) -> list[str]:
    fate = "The set is scored with and without them." if other_test else "They are left out of the scores."
    count = f"{seen.sum():,} of {len(seen):,} {other_test or split} sentences also occur in training"
    return [f"{count} (the first is pair {seen.argmax() + 1}). {fate}"] if seen.any() else []


def _show(inputs: Inputs, data: DataConfig, evaluate: EvaluateConfig) -> None:
    prepared = inputs.prepared
    manifest, unit = prepared.manifest, prepared.unit
    log.info(f"Prepared data: {prepared.folder}")
    for name, split in manifest["splits"].items():
        log.info(
            f"  {name}: {split['pairs']:,} pairs of {split['shortest']} to {split['longest']} {unit}, "
            f"median {split['median']} ({split['origin']})"
        )
    for label, text in inputs.reading().items():
        log.info(f"  {label[0].lower()}{label[1:]}: {text}")
    for language, sentence in zip(data.languages, prepared.training_pair(0), strict=False):
        log.info(f"  first training pair, {language}: {sentence[:150]!r}")
    if manifest["joins"]:
        log.info(f"  of the training pairs, {manifest['joins']:,} are joins of short ones (data.joins)")
    for reason, count in manifest["dropped"].items():
        log.info(f"  dropped from training: {count:,} for {reason}")
    for warning in inputs.warnings:
        log.warning(warning)

    lengths = np.array([length_of(source, unit) for source, _ in inputs.tests[None]])
    sizes = {bucket: int(bucket.holds(lengths).sum()) for bucket in buckets_of(evaluate.buckets)}
    if thin := [f"{b} ({size})" for b, size in sizes.items() if size < THIN and b.lo <= lengths.max()]:
        log.warning(
            f"Under {THIN} {evaluate.split} sentences, too few for a curve, at {', '.join(thin)} {unit}. "
            "Widen evaluate.buckets, or use more data."
        )


def read_other_test(name: str, test: OtherTest, data: DataConfig) -> tuple[list[Pair], list[str]]:
    """The whole of a local file, or the test split of a data set on the Hub."""
    key, path = f"evaluate.other_tests.{name}", Path(test.path).expanduser()
    if path.is_dir():
        raise OnevectorError(f"{key}.path: {path} is a folder. Name a table in it, or one of two line-aligned files.")
    data = data.model_copy(update=test.model_dump(exclude={"note"}) | dict.fromkeys(["files", "max_pairs", "revision"]))
    try:
        streams = (open_files(path, data) if path.exists() else open_hub(data, "test")).read()
        return read_predefined(streams.get("test") or streams["train"], f"remove {key}", data.task == "echo")
    except OnevectorError as error:
        # The readers' remedies name the keys of the training data.
        message = re.sub(r"(?<![^\s'])data(?=\.(path|columns|hub_config)\b(?!\.\w))", lambda _: key, str(error))
        raise OnevectorError(message) from error
