"""A whole model from its config: new, as it is before its first step, or with stored weights."""

from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch

from onevector.config.kinds import kind_at
from onevector.config.schema import ModelConfig
from onevector.data.batches import SourceSentences, make_batch
from onevector.data.prepared import PreparedCorpus, Split
from onevector.errors import OnevectorError, describe
from onevector.model.base import TranslationModel
from onevector.model.decoder_only import DecoderOnly
from onevector.model.layers import Standardise
from onevector.model.seq2seq import Seq2Seq
from onevector.parts.lookup import PartClass
from onevector.runtime.seeding import seeded
from onevector.storage.files import check_digests
from onevector.storage.model_folder import WEIGHTS, Code, ModelMetadata, find_model
from onevector.storage.recipe import Recipe

# Samples of the training pairs, large enough for a starting value.
_PAIRS_FOR_FREQUENCIES = 10_000
_PAIRS_FOR_SPREAD = 256

PartClasses = dict[str, PartClass]  # by place


def part_classes(config: ModelConfig, code: Code) -> PartClasses:
    return {place: PartClass(kind_at(place), part, code.get(place)) for place, part in config.parts.items()}


def assemble(config: ModelConfig, parts: PartClasses, target_size: int, source_size: int | None) -> TranslationModel:
    def make(place: str, *given: Any, **suggested: Any) -> Any:
        return parts[place].build(*given, **suggested)

    family = DecoderOnly if config.mixers else Seq2Seq
    return family(config, make, target_size, source_size)


def build_model(
    config: ModelConfig, code: Code, target_size: int, source_size: int | None, seed: int = 0
) -> TranslationModel:
    parts = part_classes(config, code)
    with seeded(seed):
        return assemble(config, parts, target_size, source_size)


def initial_model(recipe: Recipe, code: Code, corpus: PreparedCorpus) -> TranslationModel:
    """As it is before its first step."""
    model = build_model(recipe.model, code, *corpus.tokenizer.sizes, recipe.seed)
    if recipe.train.init_from:
        parent = find_model(recipe.train.init_from)
        check_digests(parent, {WEIGHTS: str(recipe.initial_weights)}, "It is not what train.init_from was read as.")
        load_initial_weights(model, recipe.model, parent)
        return model
    split = corpus.split("train")
    rows = np.arange(0, len(split), max(1, len(split) // _PAIRS_FOR_FREQUENCIES))
    _start_at_frequencies(model, split, rows)
    if isinstance(model, Seq2Seq) and model.encoder.vector_size:
        _standardise_summary(model, corpus, rows[:: -(-len(rows) // _PAIRS_FOR_SPREAD)])
    return model


def _start_at_frequencies(model: TranslationModel, split: Split, rows: np.ndarray) -> None:
    """The output bias starts at the tokens' log frequencies, which would take hundreds of steps to learn."""
    counts = np.ones(len(model.output_bias))
    for chunk in np.array_split(rows, max(1, len(rows) // 500)):
        np.add.at(counts, make_batch(split, chunk).labels, 1)
    model.output_bias.data.copy_(torch.from_numpy(np.log(counts / counts.sum())))


@torch.no_grad()
def _standardise_summary(model: Seq2Seq, corpus: PreparedCorpus, rows: np.ndarray) -> None:
    split = corpus.split("train")
    sentences_at = corpus.source_reader("train")
    summaries = []
    with seeded(0):
        for chunk in np.array_split(rows, -(-len(rows) // 32)):
            source_ids = torch.from_numpy(make_batch(split, chunk).source)
            summaries.append(model.encode(source_ids, SourceSentences(sentences_at(chunk))).summary)
    (layer,) = (layer for layer in model.resize_summary.modules() if isinstance(layer, Standardise))
    layer.fit(torch.cat(summaries))


def load_weights(model: TranslationModel, folder: Path) -> None:
    try:
        safetensors.torch.load_model(model, folder / WEIGHTS)
    except (OSError, safetensors.SafetensorError, RuntimeError) as error:
        raise OnevectorError(
            f"{folder / WEIGHTS} is missing, damaged, or not made for this model ({describe(error)}). "
            "Copy the folder again, or run its experiment again to restore it."
        ) from error


def load_initial_weights(model: TranslationModel, config: ModelConfig, parent: Path) -> None:
    """For train.init_from: every tensor must be there on both sides, with the same shape."""
    theirs = _stored_shapes(parent)
    ours = {name: list(tensor.shape) for name, tensor in model.state_dict().items()}
    misfits = [name for name in ours | theirs if ours.get(name) != theirs.get(name)]
    if not misfits:
        load_weights(model, parent)
        return
    first, *others = misfits
    more = f", and {len(others)} more tensors differ" if others else ""
    our_settings = config.model_dump()
    their_settings = ModelMetadata.read(parent).recipe.model.model_dump()
    to_set = [f"{key}: {value}" for key, value in their_settings.items() if value != our_settings[key]]
    raise OnevectorError(
        f"train.init_from: {first} is {theirs.get(first, 'missing')} in {parent} and {ours.get(first, 'missing')} "
        f"in this model{more}. Give this model the settings of that one ({'; '.join(to_set) or 'and the same code'})."
    )


def _stored_shapes(folder: Path) -> dict[str, list[int]]:
    try:
        with safetensors.safe_open(folder / WEIGHTS, "pt") as file:
            return {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
    except (OSError, safetensors.SafetensorError) as error:
        raise OnevectorError(f"train.init_from: cannot read {folder / WEIGHTS} ({describe(error)}).") from error
