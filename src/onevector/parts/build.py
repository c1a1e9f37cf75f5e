"""A whole model from its config: new, as it is before its first step, or with stored weights."""

from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch

from onevector.config.schema import ModelConfig
from onevector.data.batches import SourceSentences, make_batch
from onevector.data.prepared import PreparedCorpus
from onevector.errors import OnevectorError, describe
from onevector.model.seq2seq import Seq2Seq
from onevector.parts.lookup import PartClass
from onevector.runtime.seeding import seeded
from onevector.storage.files import check_digests
from onevector.storage.model_folder import WEIGHTS, Code, ModelMetadata, Recipe, find_model


def part_classes(config: ModelConfig, code: Code) -> dict[str, PartClass]:
    return {kind: PartClass(kind, part, code.get(kind)) for kind, part in config.parts.items()}


def assemble(config: ModelConfig, parts: dict[str, PartClass], target_size: int, source_size: int | None) -> Seq2Seq:
    def make(kind: str, *given: Any, **suggested: Any) -> Any:
        return parts[kind].build(*given, **suggested)

    return Seq2Seq(config, make, target_size, source_size)


def build_model(config: ModelConfig, code: Code, target_size: int, source_size: int | None, seed: int = 0) -> Seq2Seq:
    parts = part_classes(config, code)
    with seeded(seed):
        return assemble(config, parts, target_size, source_size)


def initial_model(recipe: Recipe, code: Code, prepared: PreparedCorpus) -> Seq2Seq:
    model = build_model(recipe.model, code, *prepared.tokenizer.sizes, recipe.seed)
    if recipe.train.init_from:
        folder = find_model(recipe.train.init_from)
        check_digests(folder, {WEIGHTS: str(recipe.initial_weights)}, "It is not what train.init_from was read as.")
        load_initial_weights(model, recipe.model, folder)
        return model
    # The output bias starts at the tokens' log frequencies, which would take hundreds of steps to learn.
    split = prepared.split("train")
    rows = np.arange(0, len(split), max(1, len(split) // 10_000))
    counts = np.ones(len(model.output_bias))
    for chunk in np.array_split(rows, max(1, len(rows) // 500)):
        np.add.at(counts, make_batch(split, chunk).labels, 1)
    model.output_bias.data.copy_(torch.from_numpy(np.log(counts / counts.sum())))
    if isinstance(model.resize_summary, torch.nn.Sequential):
        rows, read = rows[:: -(-len(rows) // 256)], prepared.source_reader("train")
        with torch.no_grad(), seeded(0):
            chunks = np.array_split(rows, -(-len(rows) // 32))
            sample = [
                model.encode(torch.from_numpy(make_batch(split, c).source), SourceSentences(read(c))) for c in chunks
            ]
        model.resize_summary[0].fit(torch.cat([encoded.summary for encoded in sample]))  # type: ignore[operator]
    return model


def load_weights(model: Seq2Seq, folder: Path) -> None:
    try:
        safetensors.torch.load_model(model, folder / WEIGHTS)
    except (OSError, safetensors.SafetensorError, RuntimeError) as error:
        raise OnevectorError(
            f"{folder / WEIGHTS} is missing, damaged, or not made for this model ({describe(error)}). "
            "Copy the folder again, or run its experiment again to restore it."
        ) from error


def load_initial_weights(model: Seq2Seq, config: ModelConfig, folder: Path) -> None:
    """For train.init_from: every tensor must be there on both sides, with the same shape."""
    try:
        with safetensors.safe_open(folder / WEIGHTS, "pt") as file:
            theirs = {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
    except (OSError, safetensors.SafetensorError) as error:
        raise OnevectorError(f"train.init_from: cannot read {folder / WEIGHTS} ({describe(error)}).") from error
    ours = {name: list(tensor.shape) for name, tensor in model.state_dict().items()}
    if misfits := [name for name in ours | theirs if ours.get(name) != theirs.get(name)]:
        name, stored = misfits[0], ModelMetadata.read(folder).recipe.model.model_dump()
        keys = [f"{key}: {value}" for key, value in stored.items() if value != config.model_dump()[key]]
        raise OnevectorError(
            f"train.init_from: {name} is {theirs.get(name, 'missing')} in {folder} and {ours.get(name, 'missing')} "
            f"in this model{f', and {len(misfits) - 1} more tensors differ' if misfits[1:] else ''}. "
            f"Give this model the settings of that one ({'; '.join(keys) or 'and the same code'})."
        )
    load_weights(model, folder)
