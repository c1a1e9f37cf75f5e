"""The report's sentences and verdicts, on made-up numbers whose answer is known."""

import re

import numpy as np
import pytest
from support.scores import REFERENCES, SOURCES, spoil, summary

from onevector.config.schema import ScoreConfig
from onevector.evaluation.counting import CountsBuilder
from onevector.evaluation.results import Background, SystemFacts, Training
from onevector.evaluation.summary import summarise
from onevector.reporting.charts import best_of_each_kind, thinned
from onevector.reporting.descriptions import descriptions
from onevector.reporting.findings import advice, conclusion, diagnosis, findings
from onevector.reporting.line_styles import styles_of
from onevector.reporting.page import sections
from onevector.reporting.style import make_figure, styling
from onevector.reporting.words import span

BASE = {"model.width": 8, "model.position_prior": True, "train.steps": 100}
FADING = spoil(REFERENCES, lambda line: len(line.split()) / 100)


def section(results, name):
    return sections(results).get(name)


def sized(**models):
    """Each model is a memory's settings, its slots and their size, and the share of words that it gets wrong."""
    results = summary(**{name: [spoil(REFERENCES, lambda _, m=model: m[3])] for name, model in models.items()})
    for system, (memory, slots, size, _) in zip(results.systems.values(), models.values(), strict=True):
        system.encoder, system.attention, system.width, system.most_slots = "lstm", "dot", 8, slots
        system.settings = BASE | {"model.summary_size": 0} | {f"model.memory.{key}": v for key, v in memory.items()}
        for part in [system, system.retention.short, system.retention.long, *system.buckets[:3]]:
            part.slots = slots or part.mean_length
            part.readable = part.slots * size
    return results


SIZES = {
    "full": ({"name": "full"}, None, 8, 0.01),
    "means-2": ({"name": "fixed", "slots": 2}, 2, 8, 0.4),
    "means-8": ({"name": "fixed", "slots": 8}, 8, 8, 0.2),
    "narrow-16": ({"name": "fixed", "slots": 16, "size": 4}, 16, 4, 0.1),
    "mine": ({"name": "mine.py:Mine"}, 4, 16, 0.3),
}


def test_sizes_are_ranked_by_quality_at_each_size_with_a_line_for_each_design():
    results = sized(**SIZES)
    found = section(results, "sizes")
    assert [row[:4] for row in found.table.rows] == [
        ["means-2", "segment means", "no", "16"],
        ["narrow-16", "narrow slots", "no", "64"],
        ["means-8", "segment means", "no", "64"],
        ["mine", "mine.py:Mine", "not known", "64"],
        ["full", "full attention", "yes", "grows"],
    ]
    assert f"{results.systems['narrow-16'].retention.long.bleu:.1f} (narrow-16) with 64 numbers" in found.conclusion
    with styling(None):
        figure = make_figure(found.draw)
    labels = [text.get_text() for text in figure.legends[0].texts]
    assert labels == ["full attention", "segment means", "narrow slots", "mine.py:Mine"]
    assert len({line.get_color() for line in figure.legends[0].legend_handles}) == 4
    assert [axes.get_xscale() for axes in figure.axes] == ["log"] * 2
    drawn = [(list(line.get_xdata()), list(line.get_ydata())) for line in figure.axes[1].lines]
    assert ([16, 64], [results.systems[name].retention.long.bleu for name in ("means-2", "means-8")]) in drawn


def test_a_model_that_differs_in_more_than_its_state_is_on_no_line_and_is_named():
    results = sized(**SIZES)
    results.systems["means-8"].settings["train.steps"] = 5
    results.systems["mine"].settings["model.position_prior"] = False
    apart, prior = section(results, "sizes").notes
    assert "means-8 (train.steps: 5)" in apart and prior.endswith("which the rest have: mine.py:Mine.")


def test_with_one_size_there_is_no_such_section():
    assert not section(sized(full=SIZES["full"]), "sizes")


def test_a_crowded_figure_keeps_the_best_of_each_encoder_and_attention():
    results = sized(**{f"m{i}": ({"name": "fixed", "slots": 2}, 2, 8, i / 20) for i in range(14)})
    results.systems["m5"].encoder = results.systems["m6"].encoder = "transformer"
    results.systems["m9"].attention = "linear"
    assert best_of_each_kind(results) == ["m0", "m5", "m9"]
    drawn, note = thinned(results)
    assert {"m0", "m5", "m9", "m13"} < set(drawn) and len(drawn) == 8 and "14 systems, 8 are" in note


def test_each_fault_is_said_once_of_all_the_systems_that_have_it():
    results = summary(a=[FADING], b=[FADING], c=[FADING])
    for system, faults in zip(
        results.systems.values(), (["stops-early", "omits", "repeats"], ["repeats"], []), strict=True
    ):
        system.faults, system.faults_from = faults, {"repeats": 41}
    assert diagnosis(results) == [
        "As sentences grow, the outputs of a stop early and omit more words.",
        "As sentences grow, the outputs of a and b repeat themselves more, from about 40 words.",
    ]


def test_retention_ranks_only_systems_that_start_alike():
    results = summary(
        fading=[FADING], poor=[spoil(REFERENCES, lambda _: 0.55)], alike=[spoil(REFERENCES, lambda _: 0.13)]
    )
    assert all(pair.retention.significant and pair.retention.value > 0 for pair in results.comparisons)
    *_, poor, alike = findings(results)
    assert re.fullmatch(
        r"Against fading, the BLEU of poor is -\d.* on short sentences and -\d.* on long sentences.", poor
    )
    assert "retention is higher for alike" in alike and conclusion(results).index("fading") < conclusion(results).index(
        "poor"
    )
    assert [row[-1] for row in section(results, "paired-tests").table.rows if row[1] == "Retention"] == [
        "not judged",
        "yes",
    ]


def test_weak_systems_share_one_line_and_advice_is_no_finding():
    results = trained(summary(**{name: [spoil(REFERENCES, lambda _: 0.95)] for name in "abc"}))
    assert findings(results) == ["a, b and c are too weak to judge: under 5 BLEU on short sentences."]
    assert "train.steps" in advice(results)[0]
    assert not any("train.steps" in " ".join([each.conclusion, *each.findings]) for each in sections(results).values())


def test_systems_without_attention_are_ranked_among_themselves():
    builder = CountsBuilder(SOURCES, [REFERENCES], "words", "13a")
    for name, wrong, slots in (("worse", 0.4, 0), ("better", 0.2, 0), ("attention", 0, 5)):
        builder.add(name, [spoil(REFERENCES, lambda _, wrong=wrong: wrong)]).sizes = np.full((1, 400, 3), slots)
    found = section(summarise(builder.counts, ScoreConfig(buckets=[20, 40, 60])), "leaders")
    assert "without attention, better has a significant lead in 3" in found.conclusion
    low, high = re.fullmatch(
        r"On all sentences without attention, better .*95%: (.*) to (.*)\).", found.findings[-1]
    ).groups()
    assert 20 < float(low) < float(high) < 40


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
        ((2, 1, 1.5, 2), "overfitting in a.*model.dropout"),
        ((4, 3, 2, 1), "To improve a.*train.init_from"),
        ((3, 2, 1, 0.999), "^$"),
    ],
)
def test_overfitting_and_unfinished_learning_are_told_apart(losses, said):
    assert re.search(said, " ".join(advice(trained(summary(a=[FADING]), losses))))


def test_a_perfect_model_is_not_advised_to_train_longer():
    assert advice(trained(summary(a=[REFERENCES]), (4, 3, 2, 1))) == []


def verdicts(results):
    return {rival: verdict for rival, verdict, _ in section(results, "verdicts").table.rows}


EARLY, RARE, WEAKER = "Outputs stop early", "Long sentences were rare in training", "It is only a weaker learner"


def test_outputs_that_stop_early_leave_that_explanation_open():
    cut = [" ".join(line.split()[:20]) for line in REFERENCES]
    assert [verdicts(trained(summary(a=[outputs])))[EARLY] for outputs in (cut, FADING)] == ["open", "ruled out"]


def test_there_are_no_verdicts_without_a_fall_or_for_outside_systems():
    assert not section(trained(summary(a=[REFERENCES])), "verdicts") and not section(summary(a=[FADING]), "verdicts")


def test_a_model_that_also_collapses_is_no_control():
    as_weak, collapses = spoil(REFERENCES, lambda _: 0.13), spoil(REFERENCES, lambda line: len(line.split()) / 140)
    rare = [1000] * 21 + [1] * 40
    assert verdicts(trained(summary(a=[FADING], b=[as_weak]))) == dict.fromkeys([EARLY, RARE, WEAKER], "ruled out")
    for other in (collapses, REFERENCES):
        assert verdicts(trained(summary(a=[FADING], b=[other]), tokens=rare)) == {EARLY: "ruled out", RARE: "open"}


@pytest.mark.parametrize(
    ("control", "evenness", "verdict"), [(FADING, True, "ruled out"), (REFERENCES, True, "open"), (FADING, 0.1, "open")]
)
def test_training_on_even_lengths_settles_whether_they_were_too_rare(control, evenness, verdict):
    results = trained(summary(a=[FADING], even=[control]), tokens=[1000] * 21 + [1] * 40)
    results.systems["even"].settings["train.even_lengths"] = evenness
    assert verdicts(results)[RARE] == verdict


@pytest.mark.parametrize(("control", "verdict"), [(FADING, "open"), (REFERENCES, "ruled out")])
def test_attention_without_its_prior_settles_what_the_prior_does(control, verdict):
    results = trained(summary(a=[FADING], attention=[REFERENCES], without=[control]))
    for name in ("attention", "without"):
        system = results.systems[name]
        system.attention, system.slots, system.settings["model.position_prior"] = "dot", 9, name == "attention"
    assert verdicts(results)["Attention's lead is only its position prior"] == verdict


@pytest.mark.parametrize(("supports", "verdict"), [(True, "ruled out"), (False, "open")])
def test_the_studies_settle_content_and_search(supports, verdict):
    results, drop = trained(summary(a=[FADING])), 40 * supports
    join = {"sentences": 4, "n": 9, "mean_length": 40, "alone": 80, "together": 80 - drop, "ci": [-drop - 2, -drop + 2]}
    rows = [{"length": n, "n": 2, "tokens": 1, "own": 1 + supports * (n > 20), "swapped": 4} for n in (10, 50)]
    results.first.studies = {"joined": {"longest": 10, "in_training": True, "joins": [join]}, "loss": {"lengths": rows}}
    assert list(verdicts(results).values())[2:4] == [verdict] * 2


def test_each_model_is_described_with_every_difference():
    results = trained(summary(lstm=[FADING], attention=[FADING], outside=[FADING]))
    results.systems["attention"].attention, results.systems["outside"].encoder = "dot", None
    results.systems["attention"].settings["train.steps"] = 5
    first, second, third = descriptions(results).values()
    assert first == "An LSTM encoder of width 8. Its decoder reads only the one vector." and "given as text" in third
    assert all(part in second for part in ("An LSTM encoder", "dot attention", "a position prior", "train.steps: 5"))


def test_designs_of_one_size_get_a_paired_test_and_second_seeds_are_named():
    builder = CountsBuilder(SOURCES, [REFERENCES], "words", "13a")
    for name, wrong, seeds in (("good", 0.1, [1, 2]), ("twin", 0.1, [1]), ("poor", 0.3, [1])):
        system = builder.add(name, [spoil(REFERENCES, lambda _, wrong=wrong: wrong)] * len(seeds), seeds=seeds)
        system.sizes = np.tile([9, 4, 32], (len(seeds), 400, 1))
    results = trained(summarise(builder.counts, ScoreConfig(buckets=[20, 40, 60])))
    for system in results.systems.values():
        system.attention, system.most_slots = "dot", 4
        system.settings |= {"model.summary_size": 0, "model.memory.name": "fixed"}
    found = section(results, "sizes")
    tie, lead, _ = (row[-2:] for row in found.table.rows)
    assert tie == ["0.00", "0.00 to 0.00"] and 10 < float(lead[1].split()[0]) < float(lead[0])
    assert "not clearly ahead" in found.conclusion and "which may be chance" in found.findings[0]
    assert "The scores of good are means over seeds, and the others have one seed" in found.notes[-1]


def test_the_table_of_leaders_and_its_sentence_follow_one_rule_for_thin_buckets():
    builder = CountsBuilder(SOURCES, [REFERENCES], "words", "13a")
    for name, outputs in (("a", FADING), ("b", REFERENCES)):
        builder.add(name, [outputs])
    results = summarise(builder.counts, ScoreConfig(buckets=[20, 21, 60]))
    found = section(results, "leaders")
    assert found.table.header[2] == "21*" and found.table.bold == [(1, 1), (1, 3), (1, 4)]
    assert found.conclusion == "Of the 2 buckets with enough sentences, b has a significant lead in 2."
    assert [row[0] for row in found.table.rows] == ["a", "b", "Sentences"] and found.table.rows[1][-1] == "yes"


def test_an_interval_that_excludes_its_edge_never_prints_as_reaching_it():
    assert [span([-0.07, -0.003], 2), span([-0.07, 0.003], 2)] == ["-0.070 to -0.003", "-0.07 to 0.00"]
    assert span([0.9, 0.998], 2, edge=1) == "0.900 to 0.998"


def colours_in(results, name):
    """Of each line that the figure's legend names."""
    with styling(None):
        figure = make_figure(section(results, name).draw)
    (legend,) = figure.legends
    lines = zip(legend.texts, legend.legend_handles, strict=True)
    return {text.get_text().split(" (")[0]: line for text, line in lines if text.get_text() != "floor"}


def test_a_system_keeps_its_colour_in_every_figure_however_many_are_drawn():
    results = sized(**SIZES, **{f"m{i}": ({"name": "fixed", "slots": 2}, 2, 8, i / 20) for i in range(9)})
    curve, faults = (
        {name: line.get_color() for name, line in colours_in(results, s).items()} for s in ("bleu-by-length", "faults")
    )
    with styling(None):
        assert curve == faults == {name: styles_of(results)[name]["color"] for name in curve} and len(curve) == 8


def test_ones_own_line_stands_out_among_published_ones_and_is_named_in_the_answer():
    results = summary(
        **{
            name: [spoil(REFERENCES, lambda line, i=i: len(line.split()) / (80 + 9 * i))]
            for i, name in enumerate("abcde")
        }
    )
    for name in "abde":
        results.systems[name].origin = "published"
    lines = colours_in(results, "bleu-by-length")
    own = lines.pop("c")
    assert all(
        own.get_linewidth() > 2 * line.get_linewidth() and own.get_color() != line.get_color()
        for line in lines.values()
    )
    assert conclusion(results).startswith(f"On long sentences, c keeps {results.systems['c'].retention.value:.0%}")


def with_a_control():
    builder = CountsBuilder(SOURCES, [REFERENCES], "words", "13a")
    tokens = builder.counts.lengths
    models = {  # their mixers, outputs and states
        "transformer": (["attention"] * 2, spoil(REFERENCES, lambda _: 0.05), 8 * tokens),
        "delta": (["gated-delta"] * 2, FADING, 64),
        "delta-4x": (["gated-delta"] * 2, spoil(REFERENCES, lambda line: len(line.split()) / 200), 256),
        "hybrid": (["gated-delta", "attention"], spoil(REFERENCES, lambda _: 0.05), 32 + 4 * tokens),
        "window": (["window"] * 2, spoil(REFERENCES, lambda line: len(line.split()) / 70), 100),
        "vector": (None, FADING, 8),
    }
    for name, (_, outputs, numbers) in models.items():
        sizes = np.column_stack([tokens, 0 * tokens, numbers + 0 * tokens])
        builder.add(name, [outputs] * 2, seeds=[1, 2]).sizes = np.stack([sizes] * 2)
    facts = {name: SystemFacts(mixers=mixers, width=8, settings=BASE) for name, (mixers, *_) in models.items()}
    facts["vector"].encoder, facts["vector"].attention = "lstm", "none"
    background = Background(report={"control": "transformer"})
    return summarise(builder.counts, ScoreConfig(buckets=[20, 40, 60]), facts, background)


def test_each_design_is_given_as_a_share_of_the_control():
    results = with_a_control()
    found = section(results, "control")
    long = {name: system.retention.long.bleu for name, system in results.systems.items()}
    assert (
        f"delta {long['delta'] / long['transformer']:.0%} (from" in found.conclusion
        and "window" not in found.conclusion
    )
    assert found.conclusion.endswith("more than chance for delta, delta-4x and vector, in each of 2 seeds.")
    state, layer = found.findings[5:7]
    assert state.startswith(
        f"With 4.0 times the state, delta-4x differs from delta by +{long['delta-4x'] - long['delta']:.1f}"
    )
    assert layer.startswith("With attention in one layer, hybrid differs from delta")
    assert "window is a control" in " ".join(found.notes)


def test_a_note_that_holds_within_one_family_names_it():
    results = with_a_control()
    results.systems["delta"].settings = BASE | {"train.learning_rate": 0.5}
    results.systems["window"] = results.systems["vector"].model_copy(update={"attention": "dot", "slots": 4})
    notes = " ".join(section(results, "sizes").notes)
    assert "The learning rates of the decoder-only models differ" in notes
    assert "no position prior, which the rest of the encoder-decoder models have: single vector." in notes


def test_the_two_families_are_drawn_apart():
    results = with_a_control()
    found = section(results, "sizes")
    with styling(None):
        labels = [axes.get_xlabel() for axes in make_figure(found.draw).axes]
    assert (
        labels == ["Numbers kept, decoder-only"] * 2 + ["Numbers kept, encoder-decoder"] * 2
        and "writes over" in found.notes[0]
    )
    assert [system.grows for system in results.systems.values()] == [True, False, False, True, False, False]
    assert "Its layers are 2 of gated-delta. Its state holds at most 64 numbers." in descriptions(results)["delta"]
