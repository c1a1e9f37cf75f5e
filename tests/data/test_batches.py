import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import small_model
from support.models import (
    split_of,
)

from onevector.config.schema import TrainConfig
from onevector.data.batches import make_batch
from onevector.data.tokenizer import END, PAD, START
from onevector.training.datamodule import as_tensors
from onevector.training.sampler import BucketBatchSampler, cut_batches, with_sampled_softmax

SIZES = st.lists(st.tuples(st.integers(1, 70), st.integers(1, 70)), min_size=1, max_size=60)


@given(SIZES, st.integers(1, 400))
def test_batches_hold_every_pair_once_within_the_budget(sizes, budget):
    batches = cut_batches(split_of(sizes).index, np.arange(len(sizes)), budget, None)
    assert sorted(np.concatenate(batches)) == list(range(len(sizes)))
    for rows in batches:
        assert len(rows) == 1 or len(rows) * (1 + max(max(sizes[row]) for row in rows)) <= budget


@given(SIZES)
def test_a_batch_keeps_each_source_with_its_shifted_target(sizes):
    split = split_of(sizes)
    batch, labels = make_batch(split, np.arange(len(sizes))), []
    for row, (start, source, target, _) in enumerate(split.index.tolist()):
        ids = split.tokens[start : start + source + target].tolist()
        assert [i for i in batch.source[row] if i != PAD] == [*ids[:source], END]
        assert [i for i in batch.decoder_input[row] if i != PAD] == [START, *ids[source:]]
        labels += [*ids[source:], END]
    assert batch.labels.tolist() == labels and batch.step_tokens == len(labels)


@given(SIZES, st.integers(2, 5))
def test_devices_share_out_every_label(sizes, world):
    split, rows = split_of(sizes), np.arange(len(sizes))
    shares = [make_batch(split, rows, rank, world) for rank in range(world)]
    assert sorted(np.concatenate([share.labels for share in shares])) == sorted(make_batch(split, rows).labels)
    assert all(len(share.source) for share in shares)


@given(SIZES, st.integers(0, 9), st.booleans())
def test_a_sampler_repeats_by_seed_and_respects_the_limit(sizes, seed, curriculum):
    index = split_of([(5, 5), *sizes]).index
    config = TrainConfig(steps=30, batch_tokens=100, max_length=40, curriculum={} if curriculum else None)
    first, second = ([rows.tolist() for rows in BucketBatchSampler(index, config, seed).planned()] for _ in range(2))
    assert first == second and len(first) == 30
    assert all(index["length"][rows].max() <= 40 for rows in first)


def test_the_curriculum_starts_short_and_ends_on_all_lengths():
    index = split_of([(size, size) for size in range(1, 71)] * 20).index
    sampler = BucketBatchSampler(index, TrainConfig(steps=2000, batch_tokens=300), 1)
    longest = [index["source"][rows].max() for rows in sampler.planned()]
    assert max(longest[:100]) <= 16 and max(longest[-300:]) == 70
    assert sum(sampler.tokens_by_length()) == sum((index["target"][rows] + 1).sum() for rows in sampler.planned())


def test_a_sampled_softmax_estimates_the_full_loss():
    model, batch = small_model(500), make_batch(split_of([(6, 7), (5, 4)], 500), np.arange(2))
    sampled = [with_sampled_softmax(batch, batch.labels, 500, 100, np.random.default_rng(i)) for i in range(20)]
    assert len(sampled[0].candidates) < 120
    assert (sampled[0].candidates[sampled[0].labels] == batch.labels).all()
    estimate = np.mean([model.loss(as_tensors(each)).item() for each in sampled])
    assert abs(estimate / model.loss(as_tensors(batch)).item() - 1) < 0.005


@pytest.mark.parametrize(("even_lengths", "ratio"), [(True, 1), (0.5, 40**0.5)])
def test_even_lengths_draws_rare_lengths_as_often_as_common_ones_or_goes_part_of_the_way(even_lengths, ratio):
    index = split_of([(5, 5)] * 2000 + [(40, 40)] * 50).index
    sampler = BucketBatchSampler(
        index, TrainConfig(steps=2000, batch_tokens=205, curriculum=None, even_lengths=even_lengths), 1
    )
    drawn = np.bincount(index["length"][np.concatenate(list(sampler.planned()))])
    assert 0.85 < drawn[5] / drawn[40] / ratio < 1.15
