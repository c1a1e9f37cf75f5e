"""Each measurement on a case whose answer is known."""

import random
from typing import get_args

import numpy as np
import pytest
import torch
from support import component, small_model
from support.scores import REFERENCES, summary
from torch import nn

from onevector import Encoded, Encoder, studies
from onevector.config.schema import Study
from onevector.evaluation.study_results import Joined, PathLength, Speed
from onevector.model.mixers.gated_delta import GatedDelta
from onevector.model.mixers.mamba2 import Mamba2
from onevector.reporting.page import drawings, sections
from onevector.reporting.sections.costs import slope
from onevector.reporting.style import make_figure, styling
from onevector.studies import cost, length, path, probe

CPU = torch.device("cpu")


def sentences(count, shortest, longest, words=30):
    rng = random.Random(count)
    return [rng.choices(range(4, words), k=rng.randint(shortest, longest)) for _ in range(count)]


def finding(**study):
    """What the report says of these numbers, once it has drawn them."""
    results = summary(a=[REFERENCES])
    results.systems["a"].studies = {name: numbers.model_dump() for name, numbers in study.items()}
    *_, (name, section) = sections(results).items()
    assert [name] == list(study) and section.table.files() and section.conclusion
    for size in ("page", "column"):
        with styling(size):
            assert make_figure(section.draw).axes
    cells = (" ".join(row) for row in section.table.rows)
    return " ".join([section.conclusion, *section.notes, *cells])


def joins_of(translate):
    pairs = [(text, text) for text in (" ".join(map(str, ids)) for ids in sentences(50, 6, 6))]
    return length.measure_joins(translate, pairs, "13a", "words", 50)


def test_joining_costs_a_perfect_copier_nothing():
    joins = joins_of(list)
    assert [(join.n, join.mean_length) for join in joins] == [(48, 6), (24, 12), (16, 18), (12, 24)]
    assert [score for join in joins for score in (join.alone, join.together)] == pytest.approx([100] * 8)
    assert "costs no system anything clear" in finding(joined=Joined(longest=6, in_training=True, joins=joins))


def test_a_copier_that_holds_twelve_words_pays_the_brevity_penalty():
    joins = joins_of(lambda lines: [" ".join(line.split()[:12]) for line in lines])
    assert [join.together for join in joins] == pytest.approx([100, 100, 100 * np.exp(-0.5), 100 * np.exp(-1)])
    assert "lowers BLEU by 63% for a" in finding(joined=Joined(longest=6, in_training=True, joins=joins))


COPIES = [(ids, ids, len(ids)) for ids in sentences(300, 2, 50)]


def test_a_model_that_ignores_its_source_loses_nothing_by_a_swap():
    model = small_model()
    model.decoder.summary_norm.weight.data.zero_()
    measured = length.measure_loss(model, COPIES)
    assert all(row.swapped == pytest.approx(row.own) for row in measured.lengths)
    assert "no system both predicts long sentences worse" in finding(loss=measured)


def test_a_perfect_copier_has_no_loss_until_its_source_is_swapped():
    model = small_model()
    model.forward = lambda source, previous: 20.0 * nn.functional.one_hot(source, 30)
    pairs = [([4, 5], [4, 5], 2), ([6, 5], [6, 5], 2), ([6, 5], [6, 5], 2), ([7], [7], 1)]
    (row,) = length.measure_loss(model, pairs).lengths
    assert (row.length, row.n, row.tokens) == (2, 2, 6)
    assert (row.own, row.swapped) == pytest.approx((0, 40), abs=1e-4)


def test_the_probe_finds_exactly_the_positions_that_a_summary_holds():
    def first_three(batch):
        return nn.functional.one_hot(torch.tensor([ids[:3] for ids in batch])).flatten(1).float()

    measured = probe.measure(first_three, sentences(2000, 4, 6, 12), sentences(600, 4, 6, 12), steps=150)
    tokens = np.sum(measured.tokens, 0)
    own, shuffled = np.sum(measured.correct, 0) / tokens, np.sum(measured.correct_shuffled, 0) / tokens
    assert tokens[0] == 600 and own[:3].tolist() == [1, 1, 1]
    assert own[3:].max() < 0.2 and shuffled.max() < 0.2  # chance is an eighth
    assert "The probe beats guessing" in finding(probe=measured)


class Fading(Encoder):
    """h = 0.8 h + x, so the gradient from the summary falls by 0.8 at each step."""

    def forward(self, x, mask):
        state, states = 0, []
        for token in x.unbind(1):
            state = 0.8 * state + token
            states.append(state)
        return Encoded(torch.stack(states, 1), state)


def test_the_path_study_recovers_a_known_decay():
    model, pairs = small_model(embedding=16), [(ids, ids, 20) for ids in sentences(6, 20, 20)]
    model.encoder = Fading()
    measured = path.measure(model, pairs)
    assert measured.decay == pytest.approx(0.8, abs=1e-4) and measured.check_error < 0.01
    assert f"nearest's gradient: {0.8**17.5:.0%} for a. It fades more than tenfold" in finding(
        path=PathLength(n=6, before=measured, after=measured)
    )


def test_a_bag_of_words_does_not_fade_and_a_blind_model_has_no_gradient():
    model, pairs = small_model(encoder={"name": "mean"}), [(ids, ids, 9) for ids in sentences(3, 9, 9)]
    flat = path.measure(model, pairs)
    model.decoder.summary_norm.weight.data.zero_()
    blind = path.measure(model, pairs)
    assert flat.decay == pytest.approx(1) and (blind.decay, set(blind.norms)) == (None, {None})
    said = finding(path=PathLength(n=3, before=flat, after=blind))
    assert "too few tokens to tell" in said and "1.000 1.000 a after" in said


def test_finite_differences_expose_a_wrong_gradient():
    x = torch.randn(2, 3, 4, dtype=torch.float64)
    errors = [path.finite_difference_error(lambda x: (x**2).sum((1, 2)), x, factor * x) for factor in (2, 4)]
    assert errors == pytest.approx([0, 0.5], abs=1e-9)


@pytest.mark.parametrize(
    ("options", "steps"),
    [
        ({"directions": 1}, [4, 3, 2, 1, 0]),
        ({"directions": 1, "reverse": True}, [0, 1, 2, 3, 4]),
        ({}, [0, 1, 2, 1, 0]),
    ],
)
def test_steps_follow_the_reading_direction(options, steps):
    assert component("lstm", **options).build(4, 4).steps_to_summary(5).tolist() == steps


def cost_of(lengths, name, **options):
    return cost.measure(component(name, **options).build(4, 8), 4, CPU, lengths)


def test_depth_is_linear_logarithmic_and_constant_and_state_is_counted():
    lstm, scan, transformer = (
        cost_of([16, 32, 64], **options)
        for options in ({"name": "lstm", "directions": 1}, {"name": "scan", "layers": 3}, {"name": "transformer"})
    )
    first, second = np.diff([row.depth for row in lstm.lengths])
    assert second == 2 * first > 0
    first, second = np.diff([row.depth for row in scan.lengths])
    assert second == first > 0
    assert len({row.depth for row in transformer.lengths}) == 1
    assert [[row.carried for row in each.lengths] for each in (lstm, scan, transformer)] == [
        [16] * 3,
        [24] * 3,
        [64, 128, 256],
    ]
    assert not cost_of([16], "lstm").streams


@pytest.mark.parametrize("mixer", [Mamba2, GatedDelta])
def test_a_chunked_scans_depth_grows_with_its_chunks(mixer):
    def depth(tokens):
        x, mask = torch.randn(1, tokens, 8), torch.ones(1, tokens, dtype=torch.bool)
        return cost.sequential_depth(lambda: mixer(8)(x, mask, None)[0].sum())

    first, second = np.diff([depth(tokens) for tokens in (256, 512, 1024)])
    assert second == 2 * first > 0


def test_the_longest_input_does_not_overflow_the_stack():
    assert cost_of(cost.LENGTHS[-1:], "lstm", directions=1).lengths[0].depth > 8192


class AllPairs(Encoder):
    def forward(self, x, mask):
        if x.shape[1] > 2048:
            raise RuntimeError("out of memory")
        states = (x @ x.mT) @ x
        return Encoded(states, states.sum(1))


def test_quadratic_memory_is_measured_and_a_failure_ends_the_series():
    measured = cost.measure(AllPairs(), 4, CPU, [1024, 2048, 4096])
    assert measured.lengths[0].peak_bytes == pytest.approx(2 * 4 * 1024**2, rel=0.05)  # the matrix and its gradient
    assert slope(measured, lambda row: row.peak_bytes) == pytest.approx(2, abs=0.05)
    assert "at 4,096 tokens it raises RuntimeError: out of memory" in finding(cost=measured)


def test_the_cost_section_says_what_recurrence_costs_and_gains_and_why_the_gru_is_slow():
    def made_up(seconds, depth, streams):
        rows = [
            {"tokens": n, "forward_seconds": seconds(n), "backward_seconds": 0, "peak_bytes": n, "depth": depth(n)}
            | {"carried": 8 if streams else n}
            for n in (1024, 2048)
        ]
        return {"cost": {"device": "A CPU", "streams": streams, "lengths": rows}}

    results = summary(lstm=[REFERENCES], gru=[REFERENCES], transformer=[REFERENCES])
    studies = (
        made_up(int, int, True),
        made_up(lambda n: 13 * n, int, True),
        made_up(lambda n: n * n, lambda _: 9, False),
    )
    for (name, system), study in zip(results.systems.items(), studies, strict=True):
        system.encoder, system.studies = name, study
    section = sections(results)["cost"]
    assert section.conclusion == (
        "Here the price is that lstm and gru read only one token at a time; "
        "the gain is that lstm and gru need no more state for a longer input."
    )
    assert "fused kernel" in section.caption


@pytest.mark.parametrize("name", get_args(Study))
def test_every_study_has_a_function_and_a_section(name):
    assert studies.STUDIES[name].__name__ == name and f"tables/{name}.csv" in drawings()


def test_search_holds_a_growing_cache_for_a_transformer_and_a_fixed_state_for_linear_attention():
    transformer = small_model(decoder={"name": "transformer", "layers": 1}, attention="dot")
    linear = small_model(attention="linear", memory={"name": "matrix", "keys": 4, "values": 6})
    held = [[cost.numbers_held(model, torch.full((1, n), 5), 3) for n in (4, 8)] for model in (transformer, linear)]
    # The summary, and then: the source's keys, values and positions and the cache, or the matrix and the LSTM's state.
    assert held == [[16 + n * (2 * 16 + 1) + 3 * n * 2 * 16 for n in (4, 8)], [16 + 4 * 6 + 3 * 2 * 16] * 2]
    numbers = Speed(device="A CPU", tokens_a_second=1, lengths=[4, 8], depths=[9, 9], held=held[0])
    assert "1,048 numbers" in finding(speed=numbers)
