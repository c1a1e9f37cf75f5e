"""The report's sentences and verdicts, on made-up numbers whose answer is known."""

import re

import numpy as np
import pytest
from matplotlib.figure import Figure
from support.scores import REFERENCES, spoil, summary

from onevector.evaluation.results import Training
from onevector.report.descriptions import descriptions
from onevector.report.findings import training_advice
from onevector.report.sections import memory, sections

BASE = {"model.width": 8, "model.position_prior": True, "train.steps": 100}
MEMORIES = {
    "full": ("full", 1),
    "f4": ("fixed", 4),
    "f8": ("fixed", 8),
    "f16": ("fixed", 16),
    "g2": ("growing", 2),
    "g4": ("growing", 4),
}
FADING = spoil(REFERENCES, lambda line: len(line.split()) / 100)


def section(results, name):
    return next((each for each in sections(results) if each.name == name), None)


def memories(share, names=MEMORIES):
    """Results in which each bucket's BLEU is `share(tokens per slot, length)` of full attention's 30."""
    results = summary(**{name: [REFERENCES] for name in names})
    for name, system in results.systems.items():
        kind, size = names[name]
        system.attention, system.slots, system.most_slots = "dot", 1, size if kind == "fixed" else None
        system.settings = BASE | {"model.memory.name": kind, "model.memory.size": size}
        for bucket in system.buckets[:3]:
            bucket.tokens = bucket.mean_length
            bucket.slots = min(size, bucket.tokens) if kind == "fixed" else bucket.tokens / size
            bucket.bleu = 30 * (1 if kind == "full" else share(bucket.tokens / bucket.slots, bucket.mean_length))
    return results


def test_a_relation_to_tokens_per_slot_is_recovered_and_predicts():
    results = memories(lambda load, _: 1 - 0.15 * np.log2(load))
    (found,) = memory.relations(results)
    assert (found.load.slope, found.load.explained, max(found.load.errors)) == pytest.approx((-0.15, 1, 0), abs=1e-6)
    assert found.length.explained < 0.5 and np.mean(found.length.errors) > 1
    assert "What counts is how many tokens share a slot" in section(results, "memory").conclusion
    assert "mean error of 0.0 BLEU" in section(results, "memory-load").conclusion


@pytest.mark.parametrize(
    ("share", "said"),
    [
        (lambda *_, rng=np.random.default_rng(1): rng.uniform(0.6, 0.9), "no relation"),  # noqa: B008
        (lambda *_: 0.8, "no relation"),
        (lambda load, _: 0.4 + 0.1 * np.log2(load), "the opposite of a bottleneck"),
    ],
)
def test_without_that_relation_the_caption_says_so(share, said):
    assert said in section(memories(share), "memory").conclusion


def test_a_fall_that_follows_length_alone_is_not_credited_to_size():
    conclusion = section(memories(lambda _, length: 1.2 - 0.1 * np.log2(length)), "memory").conclusion
    assert "What counts" not in conclusion and ("no relation" in conclusion or "does not favour" in conclusion)


def test_equal_sizes_are_marked_where_the_slots_are_equal():
    found = section(memories(lambda load, _: 1 - 0.15 * np.log2(load)), "memory")
    lengths = {(row[0], row[1]): float(row[2]) for row in found.tables["memory-crossings"].rows}
    assert [lengths[pair] for pair in (("f4", "g4"), ("f8", "g4"), ("f8", "g2"))] == pytest.approx(
        [16, 32, 16], abs=0.1
    )
    found.draw(figure := Figure())
    dashes = dict(
        zip((text.get_text() for text in figure.legends[0].texts), figure.legends[0].legend_handles, strict=True)
    )
    assert [dashes[name].get_linestyle() for name in ("f4", "f16", "g2", "g4")] == ["-", "-", "--", "--"]


def test_a_model_that_differs_in_another_key_is_in_no_fit_and_is_named():
    results = memories(lambda load, _: 1 - 0.15 * np.log2(load))
    results.systems["f8"].settings["train.steps"] = 5
    assert "f8" not in memory.relations(results)[0].points.names
    assert "f8 (train.steps: 5)" in section(results, "memory").notes[-1]


def test_without_full_attention_there_is_no_fit_and_with_one_memory_no_section():
    results = memories(lambda *_: 0.5, {name: MEMORIES[name] for name in ("f4", "g2")})
    assert "No line is fitted" in section(results, "memory").conclusion and not section(results, "memory-load")
    assert not section(memories(lambda *_: 0.5, {"full": MEMORIES["full"]}), "memory")


def test_the_width_figure_joins_only_models_that_differ_in_width_alone():
    results = summary(**{name: [FADING] for name in "abcd"})
    for system, width, steps in zip(results.systems.values(), (8, 16, 8, 32), (1, 1, 2, 2), strict=True):
        system.encoder, system.attention, system.width = "lstm", "none", width
        system.settings = {"model.width": width, "train.steps": steps}
    first, second = section(results, "width").conclusion.split("With the")[1:]
    assert "train.steps: 1" in first and "width 16" in first and "train.steps: 2" in second and "width 32" in second
    results.systems["b"].settings["train.steps"] = results.systems["d"].settings["model.dropout"] = 3
    assert not section(results, "width")


def trained(results, losses=(3, 2, 1, 1), tokens=(0,) + (10,) * 60):
    history = [{"step": 25 * (i + 1), "validation_loss": loss} for i, loss in enumerate(losses)]
    best = 25 * (1 + int(np.argmin(losses)))
    for system in results.systems.values():
        system.training = [
            Training(seed=1, device="", steps=100, seconds=1, best_step=best, history=history, tokens_by_length=tokens)
        ]
        system.encoder, system.attention, system.width, system.settings = "lstm", "none", 8, dict(BASE)
    return results


@pytest.mark.parametrize(
    ("losses", "said"),
    [
        ((2, 1, 1.5, 2), "overfits.*model.dropout"),
        ((4, 3, 2, 1), "still learning.*train.init_from"),
        ((3, 2, 1, 0.999), "^$"),
    ],
)
def test_overfitting_and_unfinished_learning_are_told_apart(losses, said):
    assert re.search(said, " ".join(training_advice(trained(summary(a=[FADING]), losses))))


def verdicts(results):
    return [verdict for _, verdict, _ in section(results, "verdicts").tables["verdicts"].rows]


def test_outputs_that_stop_early_leave_that_explanation_open():
    cut = [" ".join(line.split()[:20]) for line in REFERENCES]
    assert verdicts(summary(a=[cut])) == ["open"] + ["not tested"] * 4
    assert verdicts(summary(a=[FADING]))[0] == "ruled out"
    assert set(verdicts(summary(a=[REFERENCES]))) == {"not tested"}


def test_unseen_lengths_and_weakness_are_judged_from_the_numbers():
    as_weak = spoil(REFERENCES, lambda _: 0.13)
    assert verdicts(trained(summary(a=[FADING], b=[as_weak])))[1::3] == ["ruled out", "ruled out"]
    assert verdicts(trained(summary(a=[FADING], b=[REFERENCES]), tokens=[10] * 30))[1::3] == ["open", "open"]


@pytest.mark.parametrize(("supports", "verdict"), [(True, "ruled out"), (False, "open")])
def test_the_studies_settle_content_and_search(supports, verdict):
    results, drop = summary(a=[FADING]), 40 * supports
    join = {"sentences": 4, "n": 9, "mean_length": 40, "alone": 80, "together": 80 - drop, "ci": [-drop - 2, -drop + 2]}
    rows = [{"length": n, "n": 2, "tokens": 1, "own": 1 + supports * (n > 20), "swapped": 4} for n in (10, 50)]
    results.first.studies = {"joined": {"longest": 10, "in_training": True, "joins": [join]}, "loss": {"lengths": rows}}
    assert verdicts(results)[2:4] == [verdict] * 2


def test_each_model_is_described_with_every_difference():
    results = trained(summary(lstm=[FADING], attention=[FADING], outside=[FADING]))
    results.systems["attention"].attention, results.systems["outside"].encoder = "dot", None
    results.systems["attention"].settings["train.steps"] = 5
    first, second, third = descriptions(results).values()
    assert first == "An LSTM encoder of width 8. Its decoder reads only the one vector." and "given as text" in third
    assert all(
        part in second for part in ("An LSTM encoder", "dot attention", "pull towards the diagonal", "train.steps: 5")
    )
