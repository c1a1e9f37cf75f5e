"""A verdict never contradicts its curve, and an interval covers what it seems to."""

import random

import numpy as np
import pytest
from support.news import GOOD, REFERENCES, SOURCES, roughly

import onevector
from onevector.config.schema import ScoreConfig
from onevector.evaluation import sentence_stats as stats
from onevector.evaluation.counting import CountsBuilder
from onevector.evaluation.counts import SystemCounts
from onevector.evaluation.results import Results
from onevector.evaluation.summary import summarise
from onevector.reporting.caveats import caveats
from onevector.reporting.findings import conclusion, diagnosis, findings
from onevector.reporting.page import sections
from onevector.reporting.terminal import print_summary


def on_long_ones(change, share=1.0):
    rng = random.Random(0)
    return [change(line, rng) if len(line.split()) > 30 and rng.random() < share else line for line in GOOD]


def scored(outputs, sources=SOURCES, references=REFERENCES, **options):
    return Results(**onevector.score(sources, references, outputs, **options))


@pytest.mark.parametrize(
    ("fault", "outputs"),
    [
        (None, GOOD),
        ("stops-early", [" ".join(line.split()[:42]) for line in GOOD]),
        ("empty", on_long_ones(lambda *_: "", 0.12)),
        ("unrelated", on_long_ones(lambda line, rng: rng.choice([own for own in GOOD if len(own.split()) > 30]), 0.15)),
        (
            "loses-names",
            on_long_ones(lambda line, _: " ".join(word if word.islower() else "bo" for word in line.split())),
        ),
    ],
    ids=lambda value: "" if isinstance(value, list) else value,
)
def test_each_fault_is_named_alone_and_its_system_is_not_said_to_hold_up(fault, outputs):
    results = scored({"a": outputs})
    assert results.first.faults == ([fault] if fault else [])
    assert ("at least" in conclusion(results)) == (fault is None)


def test_a_fall_in_the_last_bucket_is_not_pooled_away():
    results = scored({"a": [" ".join(line.split()[:42]) for line in GOOD]})
    assert results.first.retention.value > 0.85 and diagnosis(results)[0].endswith("words.")
    assert results.first.faults_from["stops-early"] in (41, 51)
    assert results.first.retention.lowest.value < results.first.retention.value - 0.1


def test_what_is_kept_at_least_is_true_of_every_long_bucket():
    results = scored({"a": GOOD})
    least = int(conclusion(results).split("at least ")[1].split("%")[0]) / 100
    short = results.first.retention.short.bleu
    assert all(bucket.bleu >= least * short for bucket in results.first.buckets[3:] if not bucket.thin)


def test_a_first_word_is_no_name():
    sources = [line[0].upper() + line[1:] for line in SOURCES]
    first_words_only = [" ".join([line.split()[0], *["x"] * (len(line.split()) - 1)]) for line in sources]
    assert scored({"a": first_words_only}, sources, sources).first.diagnosis.names_kept < 0.02


def test_a_test_that_was_not_made_is_not_called_insignificant(capsys):
    results = scored({"perfect": REFERENCES[:25], "good": GOOD[:25]}, SOURCES[:25], REFERENCES[:25])
    print_summary(results)
    printed = " ".join(capsys.readouterr().out.split())
    assert (
        "not judged, since there are too few sentences (25, under 30)" in printed
        and " no " not in printed.split("Retention is")[0]
    )
    assert "no" not in [row[-1] for row in sections(results)["paired-tests"].table.rows]


def test_lines_that_any_system_copies_move_bleu_but_not_retention():
    links = [f"https://example.org/a/b/c/d/{number}" for number in range(120)]
    ranges = {"short": (1, 15), "long": (35, None)}
    plain = scored({"a": GOOD}, **ranges)
    with_links = scored({"a": GOOD + links}, SOURCES + links, REFERENCES + links, **ranges)
    assert (
        with_links.first.bleu > plain.first.bleu + 1 and with_links.first.retention.value == plain.first.retention.value
    )
    assert "(120 here)" in " ".join(caveats(with_links))


def simulated(retentions, rng):
    """Counts of a model whose seeds keep these shares of their right words on long sentences."""
    lengths = np.repeat([10, 50], 60)
    rows = np.zeros((len(retentions), len(lengths), stats.CAPPED + 1), int)
    rows[..., [stats.OUTPUT_LENGTH, stats.REFERENCE_LENGTH]] = lengths[:, None]
    rows[..., stats.TOTALS] = lengths[:, None]
    right = 0.6 * np.where(lengths > 20, np.array(retentions)[:, None], 1)
    rows[..., stats.MATCHES] = rng.binomial(lengths, right)[..., None]
    return SystemCounts(rows, list(range(len(retentions))))


def of_seeds(**systems):
    lines = ["word " * length for length in np.repeat([10, 50], 60)]
    counts = CountsBuilder(lines, [[line.upper() for line in lines]], "words", "13a").counts
    counts.systems = systems
    return summarise(counts, ScoreConfig(buckets=[20], short=(1, 20), long=(21, None), resamples=200))


@pytest.mark.parametrize(("seeds", "spread"), [(3, 0.15), (3, 0.0), (5, 0.15)])
def test_with_three_seeds_an_interval_covers_the_truth(seeds, spread):
    rng = np.random.default_rng(0)
    covered, false_alarms = 0, 0
    for _ in range(100):
        results = of_seeds(**{name: simulated(rng.normal(0.6, spread, seeds).clip(0.05, 1.5), rng) for name in "ab"})
        low, high = results.first.retention.ci
        covered += low <= 0.6 <= high
        false_alarms += results.comparisons[0].retention.significant
    assert covered >= 90 and false_alarms <= 10


def test_seeds_that_disagree_are_shown_and_settle_nothing():
    results = of_seeds(a=simulated([0.23, 0.92, 0.02], np.random.default_rng(0)))
    low, high = results.first.retention.ci
    assert low < 0.05 and high > 0.92 and "too uneven to tell" in conclusion(results)


def test_with_two_seeds_a_claim_must_hold_in_each_and_says_so():
    rng = np.random.default_rng(0)
    results = of_seeds(a=simulated([0.5, 0.5], rng), both=simulated([0.8, 0.9], rng), one=simulated([0.5, 1.0], rng))
    assert [pair.retention.significant for pair in results.comparisons] == [True, False]
    *_, both, one = findings(results)
    assert "in each of 2 seeds" in both and "over sentences only" in both and "only 1 of the 2 seeds" in one


def test_a_second_good_system_has_no_fault():
    assert scored({"a": [roughly(source, seed=1) for source in SOURCES]}).first.faults == []
