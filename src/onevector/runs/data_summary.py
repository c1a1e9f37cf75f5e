"""What was read and prepared, as the terminal shows it before any training and as a run records it."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from onevector.config.schema import DataConfig
from onevector.data.prepared import PreparedCorpus
from onevector.data.scripts import length_of
from onevector.evaluation.results import THIN, buckets_of
from onevector.runs.inputs import Inputs
from onevector.runs.scoring import TestSet
from onevector.runtime.progress import log
from onevector.training.sampler import usable_rows

_MOST_LISTED = 40  # files


def _listed(files: list[str]) -> str:
    more = f" and {len(files) - _MOST_LISTED:,} more" if len(files) > _MOST_LISTED else ""
    return ", ".join(files[:_MOST_LISTED]) + more


def what_was_read(prepared: PreparedCorpus) -> dict[str, str]:
    """Each file with its split, the files that were not read, and the columns."""
    reading = prepared.manifest.get("reading", {})
    facts = {f"Read as {split}": _listed(files) for split, files in reading.get("files", {}).items()}
    if reading.get("not_read"):
        facts["Not read"] = _listed(reading["not_read"])
    if "revision" in reading:
        facts["Revision"] = reading["revision"]
    if columns := prepared.manifest.get("columns"):
        facts["Columns"] = ". ".join(columns)
    return facts


def data_provenance(inputs: Inputs) -> dict[str, Any]:
    prepared = inputs.prepared
    return {
        "fingerprint": prepared.folder.parent.name,
        **{key: prepared.manifest[key] for key in ("splits", "joins", "dropped")},
        "reading": what_was_read(prepared),
        "warnings": inputs.warnings,
    }


def show_data(inputs: Inputs, data: DataConfig, edges: list[int], max_lengths: Iterable[int | None]) -> None:
    """`edges` are evaluate.buckets, and `max_lengths` each model's train.max_length."""
    prepared = inputs.prepared
    _show_corpus(prepared, data.languages)
    for warning in inputs.warnings:
        log.warning(warning)
    _warn_of_thin_buckets(inputs.test, edges)
    for limit in sorted({length for length in max_lengths if length}):
        if skipped := int((~usable_rows(prepared.split("train").index, limit)).sum()):
            log.info(f"Not trained on: {skipped:,} pairs over {limit} {prepared.unit} (train.max_length)")


def _show_corpus(prepared: PreparedCorpus, languages: list[str]) -> None:
    manifest = prepared.manifest
    log.info(f"Prepared data: {prepared.folder}")
    for name, split in manifest["splits"].items():
        log.info(
            f"  {name}: {split['pairs']:,} pairs of {split['shortest']} to {split['longest']} {prepared.unit}, "
            f"median {split['median']} ({split['origin']})"
        )
    for label, text in what_was_read(prepared).items():
        log.info(f"  {label[0].lower()}{label[1:]}: {text}")
    for language, sentence in zip(languages, prepared.training_pair(0), strict=False):
        log.info(f"  first training pair, {language}: {sentence[:150]!r}")
    if manifest["joins"]:
        log.info(f"  of the training pairs, {manifest['joins']:,} are joins of short ones (data.joins)")
    for reason, count in manifest["dropped"].items():
        log.info(f"  dropped from training: {count:,} for {reason}")


def _warn_of_thin_buckets(test: TestSet, edges: list[int]) -> None:
    lengths = np.array([length_of(source, test.unit) for source in test.source.lines])
    sizes = {bucket: int(bucket.holds(lengths).sum()) for bucket in buckets_of(edges) if bucket.lo <= lengths.max()}
    if thin := [f"{bucket} ({size})" for bucket, size in sizes.items() if size < THIN]:
        log.warning(
            f"Under {THIN} {test.name} sentences, too few for a curve, at {', '.join(thin)} {test.unit}. "
            "Widen evaluate.buckets, or use more data."
        )
