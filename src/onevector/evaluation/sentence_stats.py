"""What each sentence adds to BLEU and chrF. Any subset's score follows from these numbers, without the text."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count

import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from onevector.config.schema import EvaluateConfig
from onevector.data.languages import special_script
from onevector.data.prepared import PreparedCorpus
from onevector.errors import OnevectorError

# The columns of a sentence's row.
OUTPUT_LENGTH, REFERENCE_LENGTH = 0, 1
MATCHES, TOTALS = slice(2, 6), slice(6, 10)  # of 1- to 4-grams
BLEU_COLUMNS, CHRF_COLUMNS, CAPPED = slice(0, 10), slice(10, 28), 28
_CHRF = CHRF()
_TOKENIZERS = {"Jpan": "ja-mecab", "Kore": "ko-mecab", "Hani": "zh"}


def default_bleu_tokenizer(references: Sequence[str]) -> str:
    script = special_script(references)
    return _TOKENIZERS.get(script or "", "char" if script else "13a")


def bleu_tokenizer(settings: EvaluateConfig, prepared: PreparedCorpus) -> str:
    return settings.tokenize or default_bleu_tokenizer([text for _, text in prepared.sentences(settings.split)])


def bleu_metric(tokenize: str, references: int = 1) -> BLEU:
    try:
        return BLEU(force=True, tokenize=tokenize, references=[[""]] * references)
    except (RuntimeError, ImportError) as error:
        raise OnevectorError(
            f"BLEU for this language needs a word splitter: pip install 'sacrebleu[{tokenize[:2]}]'. "
            "Or score characters, with evaluate.tokenize=char (for `score`, --tokenize char)."
        ) from error


class SentenceStats:
    """sacreBLEU's sentence statistics, from its tokenizer. Tests hold the scores to its own."""

    def __init__(self, references: Sequence[Sequence[str]], tokenize: str):
        """`references` has a list of lines for each reference."""
        self._metric, self._ids = bleu_metric(tokenize, len(references)), defaultdict[str, int](count().__next__)
        self._chrf = CHRF(references=[[""]] * len(references))
        self._words_of = [self.words(lines) for lines in references]
        self._characters_of = [_characters(lines) for lines in references]
        self.signatures = [str(metric.get_signature()) for metric in (self._metric, self._chrf)]

    def words(self, lines: Sequence[str]) -> list[np.ndarray]:
        tokenised = (self._metric.tokenizer(line.rstrip()).split() for line in lines)
        return [np.array([self._ids[word] for word in words], np.uint32) for words in tokenised]

    def count(self, outputs: Sequence[str], capped: Sequence[bool] | None = None) -> np.ndarray:
        """[sentences, columns]."""
        columns = self.bleu_columns(outputs), self._chrf_columns(outputs), capped or [False] * len(outputs)
        return np.column_stack(columns).astype(np.int32)

    def bleu_columns(self, outputs: Sequence[str]) -> np.ndarray:
        words = self.words(outputs)
        totals = ngram_totals(words, 4)
        lengths = np.sort([[len(row) for row in each] for each in self._words_of], axis=0)
        closest = np.abs(lengths - totals[:, 0]).argmin(0)  # of two as close, the shorter
        wanted = lengths[closest, np.arange(len(words))]
        return np.column_stack([totals[:, 0], wanted, ngram_matches(words, self._words_of, 4), totals]).astype(np.int32)

    def _chrf_columns(self, outputs: Sequence[str]) -> np.ndarray:
        """Against the reference that suits each output best."""
        characters, each = _characters(outputs), []
        totals = ngram_totals(characters, CHRF.CHAR_ORDER)
        for reference in self._characters_of:
            wanted = ngram_totals(reference, CHRF.CHAR_ORDER)
            matches = ngram_matches(characters, [reference], CHRF.CHAR_ORDER)
            # chrF does not count an output's n-grams against a reference that is too short to have any.
            each.append(np.stack([totals * (wanted > 0), wanted, matches], -1).reshape(len(outputs), -1))
        if len(each) == 1:
            return each[0]
        best = np.argmax([[self._chrf._compute_f_score(row) for row in rows.tolist()] for rows in each], axis=0)
        return np.stack(each)[best, np.arange(len(outputs))]


def _characters(lines: Sequence[str]) -> list[np.ndarray]:
    return [np.frombuffer("".join(line.split()).encode("utf-32-le"), "<u4") for line in lines]


def bleu(sums: np.ndarray) -> np.ndarray:
    """Summed rows, [..., columns] -> [...]. sacreBLEU's BLEU with its default smoothing, for many sums at once."""
    matches, totals = sums[..., MATCHES], sums[..., TOTALS]
    smoothed = np.where(matches > 0, matches, 0.5 ** np.cumsum(matches == 0, -1))
    precision = np.exp(np.log(smoothed / np.maximum(totals, 1)).mean(-1))
    brevity = np.exp(np.minimum(0, 1 - sums[..., REFERENCE_LENGTH] / np.maximum(sums[..., OUTPUT_LENGTH], 1)))
    return np.where(matches.any(-1) & totals.all(-1), 100 * brevity * precision, 0.0)


def chrf(sums: np.ndarray) -> float:
    """One summed row."""
    return _CHRF._compute_f_score(sums[CHRF_COLUMNS].tolist())


_BLOCK = 64  # sentences whose symbols fit a CPU's cache

Symbols = Sequence[np.ndarray]  # each sentence's words or characters, as numbers below 2**31


def ngram_totals(sentences: Symbols, orders: int) -> np.ndarray:
    """The n-grams in each sentence: [sentences, orders]."""
    return np.maximum(0, np.array([len(row) for row in sentences])[:, None] - np.arange(orders))


def ngram_matches(outputs: Symbols, references: Sequence[Symbols], orders: int) -> np.ndarray:
    """[sentences, orders]. An n-gram counts as often as it occurs in the reference that has it most."""
    blocks = [slice(start, start + _BLOCK) for start in range(0, len(outputs), _BLOCK)]
    return np.concatenate([_matches(outputs[b], [each[b] for each in references], orders) for b in blocks])


def _matches(outputs: Symbols, references: Sequence[Symbols], orders: int) -> np.ndarray:
    sides, count = 1 + len(references), len(outputs)
    rows = [row for side in (outputs, *references) for row in side]
    sizes = np.array([len(row) for row in rows])
    symbols, row_of = np.concatenate(rows).astype(np.int64), np.repeat(np.arange(len(rows)), sizes)
    ends, starts = np.cumsum(sizes)[row_of], np.arange(len(symbols))
    # An n-gram is named by the name of its first n - 1 symbols and its last one; the empty n-gram, by its sentence.
    names, matches = row_of % count, np.zeros((count, orders), np.int64)
    for order in range(orders):
        fits = starts + order < ends[starts]
        starts = starts[fits]
        distinct, names = np.unique(names[fits] << 31 | symbols[starts + order], return_inverse=True)
        side, sentence = np.divmod(row_of[starts], count)
        times = np.bincount(side * len(distinct) + names, minlength=sides * len(distinct)).reshape(sides, -1)
        shared = np.minimum(times[0], times[1:].max(0))
        owner = np.zeros(len(distinct), np.int64)
        owner[names] = sentence
        matches[:, order] = np.bincount(owner, shared, count)
        # An n-gram that does not match cannot begin a longer one that does.
        matched = shared[names] > 0
        starts, names = starts[matched], names[matched]
    return matches


_CELLS = 2_000_000  # resamples times sentences held at once


def resampled_sums(counts: np.ndarray, resamples: int, seed: list[int]) -> np.ndarray:
    """[..., sentences, columns] -> [resamples, ..., columns]. Each resample is as large as the set."""
    *lead, size, _ = counts.shape
    table = np.moveaxis(counts, -2, 0).reshape(size, -1).astype(float)
    rng, sums = np.random.default_rng(seed), []
    block = max(1, _CELLS // size)
    for start in range(0, resamples, block):
        rows = min(block, resamples - start)
        draws = rng.integers(size, size=(rows, size)) + size * np.arange(rows)[:, None]
        times_drawn = np.bincount(draws.ravel(), minlength=rows * size).reshape(rows, size)
        sums.append((times_drawn @ table).reshape(rows, *lead, -1))
    return np.concatenate(sums)


def resampled_bleu(counts: np.ndarray, resamples: int, seed: list[int]) -> np.ndarray:
    return bleu(resampled_sums(counts[..., BLEU_COLUMNS], resamples, seed))


def interval(samples: np.ndarray) -> list[float] | None:
    """The central 95%, or None if the statistic is undefined on any resample."""
    return np.percentile(samples, [2.5, 97.5]).tolist() if np.isfinite(samples).all() else None
