"""A model as it is before its first step."""

import numpy as np
import torch

from onevector.data.batches import make_batch
from onevector.data.prepared import Prepared
from onevector.models.seq2seq import Seq2Seq
from onevector.storage.model_folder import Recipe


def untrained_model(recipe: Recipe, prepared: Prepared) -> Seq2Seq:
    torch.manual_seed(recipe.seed)
    model = Seq2Seq.for_tokenizer(recipe.model, prepared.tokenizer)
    # The output bias starts at the tokens' log frequencies, which would take hundreds of steps to learn.
    split = prepared.split("train")
    rows = np.arange(0, len(split), max(1, len(split) // 10_000))
    counts = np.ones(len(model.output_bias))
    for chunk in np.array_split(rows, max(1, len(rows) // 500)):
        np.add.at(counts, make_batch(split, chunk).labels, 1)
    model.output_bias.data.copy_(torch.from_numpy(np.log(counts / counts.sum())))
    return model
