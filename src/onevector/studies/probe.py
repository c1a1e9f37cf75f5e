"""What the vector remembers: a small network learns to read each source token off the frozen summary."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from onevector.data.prepared import Split
from onevector.data.tokenizer import END
from onevector.evaluation.study_results import Probe
from onevector.model.seq2seq import Seq2Seq
from onevector.studies.context import Context, DoesNotApply
from onevector.translator import pad

_TRAINING_SENTENCES = 30_000
_STEPS = 2000
_BATCH = 512  # tokens
_HIDDEN = 384
_BOTTLENECK = 96  # before the output layer, which would otherwise be most of the work
_MOST_BINS = 20  # on each side of the map

Sentences = list[list[int]]


def probe(context: Context) -> Probe:
    model = context.model_of_ids()
    if not isinstance(model, Seq2Seq) or not model.config.summary_size:
        raise DoesNotApply("it has no summary vector to read")
    tested = [pair.source for pair in context.held_out()]
    # A few freak sentences must not set the scale of the map.
    longest = int(np.quantile([len(source) for source in tested], 0.98, method="higher"))
    training = _training_sentences(context.corpus.split("train"), longest)

    def summarise(sentences: Sentences) -> Tensor:
        return model.read(pad([[*ids, END] for ids in sentences], model.device)).summary.float()

    return measure(summarise, training, [source for source in tested if len(source) <= longest])


def _training_sentences(split: Split, longest: int) -> Sentences:
    """Drawn evenly by length, or the probe itself would be worse at the rare long sentences."""
    sizes = split.index["source"]
    rows = np.flatnonzero(sizes <= longest)
    if len(rows) < 2:
        raise DoesNotApply("there are too few training sentences")
    rarity = 1 / np.bincount(sizes)[sizes[rows]]
    count = min(_TRAINING_SENTENCES, len(rows))
    chosen = np.random.default_rng(0).choice(rows, count, replace=False, p=rarity / rarity.sum())
    return [split.source_ids(row) for row in chosen]


def measure(
    summarise: Callable[[Sentences], Tensor], training: Sentences, tested: Sentences, steps: int = _STEPS
) -> Probe:
    """`summarise` gives [sentences, width]. The control is the same probe on summaries of other sentences."""
    train = _Tokens(training, summarise)
    test = _Tokens(tested, summarise)
    longest = int(test.lengths.max())
    bin_size = math.ceil(longest / _MOST_BINS)
    bins = math.ceil(longest / bin_size)
    length_bins = (test.lengths - 1) // bin_size
    cells = length_bins * bins + test.positions // bin_size  # each token's, in the flattened map

    def grid(chosen: Tensor) -> list[list[int]]:
        return cells[chosen].bincount(minlength=bins * bins).view(bins, bins).tolist()

    correct = grid(_fit_and_test(train, test, steps))
    for tokens in (train, test):
        tokens.summaries = tokens.summaries[torch.randperm(len(tokens.summaries))]
    shuffled = grid(_fit_and_test(train, test, steps))
    return Probe(bin_size=bin_size, tokens=grid(cells >= 0), correct=correct, correct_shuffled=shuffled)


class _Tokens:
    """Every token of some sentences. All but `summaries`, [sentences, width], are [tokens]."""

    def __init__(self, sentences: Sentences, summarise: Callable[[Sentences], Tensor]):
        sentences = sorted(sentences, key=len)
        with torch.no_grad():
            self.summaries = torch.cat([summarise(sentences[i : i + 64]) for i in range(0, len(sentences), 64)])
        device = self.summaries.device
        sizes = torch.tensor([len(ids) for ids in sentences], device=device)
        self.ids = torch.tensor([token for ids in sentences for token in ids], device=device)
        self.owners = torch.repeat_interleave(sizes)  # the sentence that each is in
        self.lengths = sizes[self.owners]
        sentence_starts = sizes.cumsum(0) - sizes
        self.positions = torch.arange(len(self.ids), device=device) - sentence_starts[self.owners]


class _Reader(nn.Module):
    """Told a position, counted from both ends, it picks features of the summary and names the token."""

    def __init__(self, summaries: Tensor, longest: int, classes: int):
        super().__init__()
        self.centre = summaries.mean(0)
        self.scale = summaries.std(0) + 1e-6
        self.features = nn.Linear(summaries.shape[1], _HIDDEN)
        self.from_start = nn.Embedding(longest, 2 * _HIDDEN)
        self.from_end = nn.Embedding(longest, 2 * _HIDDEN)
        for table in (self.from_start, self.from_end):
            nn.init.normal_(table.weight, std=0.3)
        self.name = nn.Sequential(
            nn.GELU(), nn.Linear(_HIDDEN, _BOTTLENECK), nn.LayerNorm(_BOTTLENECK), nn.Linear(_BOTTLENECK, classes)
        )

    def forward(self, tokens: _Tokens, chosen: Tensor) -> Tensor:
        """[chosen] -> logits, [chosen, classes]."""
        summary = (tokens.summaries[tokens.owners[chosen]] - self.centre) / self.scale
        position = tokens.positions[chosen]
        place = self.from_start(position) + self.from_end(tokens.lengths[chosen] - 1 - position)
        gain, shift = place.chunk(2, -1)
        return self.name(self.features(summary) * gain + shift)


def _fit_and_test(train: _Tokens, test: _Tokens, steps: int) -> Tensor:
    """Whether each tested token is recovered: [tokens] of bool."""
    known, labels = train.ids.unique(return_inverse=True)
    longest = int(max(train.lengths.max(), test.lengths.max()))
    reader = _Reader(train.summaries, longest, len(known)).to(labels.device)
    optimizer = torch.optim.AdamW(reader.parameters(), 1e-2, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
    for _ in range(steps):
        chosen = torch.randint(len(labels), (_BATCH,), device=labels.device)
        optimizer.zero_grad()
        nn.functional.cross_entropy(reader(train, chosen), labels[chosen]).backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        chunks = torch.arange(len(test.ids), device=labels.device).split(_BATCH)
        guesses = torch.cat([reader(test, chunk).argmax(-1) for chunk in chunks])
    return known[guesses] == test.ids
