"""`score --join`, with translators whose faults are known."""

import re
from pathlib import Path

import pytest
from matplotlib.figure import Figure
from support import cli, lines, read_results, refusal, write
from support.news import GOOD, REFERENCES, SOURCES, exactly, roughly

import onevector
from onevector import OnevectorError
from onevector.evaluation.results import Results
from onevector.reporting.charts import log_axis
from onevector.reporting.sections.paragraphs import answers

N = 320


def sentences(text):
    return re.findall(r"\S.*?\.", text)


PLANTED = {
    "perfect": exactly,
    "rewords": roughly,
    "stops": lambda text: " ".join(exactly(text).split()[:70]),
    "skips": lambda text: " ".join(exactly(s) for i, s in enumerate(sentences(text)) if i not in (3, 4)),
    "repeats": lambda text: exactly(text) + f" {exactly(sentences(text)[-1])}" * (len(sentences(text)) - 1),
    "merges": lambda text: exactly(text).replace(". ", ", "),
    "useless": lambda text: "no idea",
}


def in_batches(translate):
    return lambda texts: [translate(text) for text in texts]


@pytest.fixture(scope="module")
def planted():
    systems = {name: in_batches(translate) for name, translate in PLANTED.items()}
    return onevector.score(SOURCES[:N], REFERENCES[:N], systems, join=[8, 2, 4])


def joined(results, name):
    return {join["sentences"]: join for join in results["systems"][name]["joined"]}


def test_a_perfect_translator_is_safe_at_every_length(planted):
    joins = joined(planted, "perfect")
    assert [(size, join["n"]) for size, join in joins.items()] == [(2, 160), (4, 80), (8, 40)]
    assert all(join["kept"] == {"value": 1, "ci": [1, 1]} and join["dropped"] == 0 for join in joins.values())
    assert planted["systems"]["perfect"]["safe_length"] == joins[8]["mean_length"]


@pytest.mark.parametrize("name", ["rewords", "merges", "repeats"])
def test_other_words_fewer_full_stops_and_repeats_drop_nothing(name, planted):
    assert max(join["dropped"] for join in joined(planted, name).values()) < 0.02


def test_a_translator_that_stops_drops_the_last(planted):
    join = joined(planted, "stops")[8]
    lengths = [[len(line.split()) for line in REFERENCES[start : start + 8]] for start in range(0, N, 8)]
    mostly_cut = sum(sum(run[:place]) + run[place] / 2 > 70 for run in lengths for place in range(8))
    assert join["dropped"] == pytest.approx(mostly_cut / N, abs=0.04)  # one that is cut in half may go either way
    assert join["dropped_by_place"][0] == 0 and join["dropped_by_place"][-1] == 1 and join["length_ratio"] < 0.5


def test_a_translator_that_skips_the_middle_is_safe_until_it_does(planted):
    joins = joined(planted, "skips")
    assert joins[8]["dropped_by_place"] == [0, 0, 0, 1, 1, 0, 0, 0]
    assert planted["systems"]["skips"]["safe_length"] == joins[2]["mean_length"]


def test_each_gets_its_answer_in_words(planted):
    said = dict(answer.split(": ", 1) for answer in answers(Results(**planted)))
    assert said["perfect"].endswith("words, the longest that was tried.")
    assert re.fullmatch(
        r"Safe up to about \d+ words.*; at \d+ it drops \d sentences in 10, mostly the last\.", said["stops"]
    )
    assert said["skips"].endswith("mostly from the middle.") and "next to no sentences" in said["repeats"]
    assert said["useless"].startswith("Not judged") and planted["systems"]["useless"]["safe_length"] is None
    assert planted["systems"]["repeats"]["safe_length"] == planted["systems"]["repeats"]["mean_length"]


def test_no_join_crosses_a_document_or_a_blank_line():
    asked = []
    sources = [*SOURCES[:5], "", *SOURCES[6:10]]
    onevector.score(
        sources,
        REFERENCES[:10],
        {"a": lambda texts: asked.extend(texts) or texts},
        join=[2],
        documents=[1] * 3 + [2] * 7,
    )
    assert asked[9:] == [f"{sources[first]} {sources[first + 1]}" for first in (0, 3, 6, 8)]
    with pytest.raises(OnevectorError, match="--join 8: no document has so many"):
        onevector.score(sources, REFERENCES[:10], {"a": in_batches(exactly)}, join=[8], documents=[1] * 3 + [2] * 7)


@pytest.mark.figures
def test_the_terminal_and_the_page_lead_with_the_answer_and_a_file_is_scored_but_not_joined(visit):
    write("en", lines(SOURCES[:96])), write("fr", lines(REFERENCES[:96])), write("good.fr", lines(GOOD[:96]))
    table = dict(zip(SOURCES[:96], REFERENCES, strict=False))
    write("mine.py", f"T = {table}\ndef first(texts):\n    return [T[text.split('.')[0] + '.'] for text in texts]\n")
    command = ["score", "--source", "en", "--reference", "fr", "file=good.fr", "mine=mine.py:first", "--out", "o"]
    done = cli(*command, "--join", "2,4", "--note", "mine=It saw <b>single</b> sentences.")
    assert done.stdout.decode().startswith("mine: Safe up to about") and b"file is a file of outputs" in done.stderr
    assert [len(system["joined"]) for system in read_results("o")["systems"].values()] == [0, 2]
    page = visit(Path("o/report.html").resolve().as_uri())
    assert page.locator(".finding").first.inner_text().startswith("mine: Safe up to about")
    assert page.locator("#worst-paragraphs dd").first.locator("mark").all_inner_texts() == SOURCES[1:4]
    assert (
        "<b>single</b>" in page.inner_text("#paragraphs")
        and page.evaluate("document.documentElement.scrollWidth") <= 375
    )
    assert "2,4,8,16" in refusal(cli(*command, "--join", "two"))
    assert (
        onevector.report("o", out="paper")["systems"]["mine"]["joined"]
        == read_results("o")["systems"]["mine"]["joined"]
    )


@pytest.mark.parametrize("limits", [(20, 330), (40, 90), (1, 1e5)])
def test_a_logarithmic_axis_has_no_labels_but_those_that_are_asked_for(limits):
    axes = Figure().subplots()
    axes.set_xlim(limits)
    log_axis(axes.xaxis)
    axes.set_xticks(limits, ["a", "b"])
    assert [label.get_text() for label in axes.get_xticklabels(which="both")] == ["a", "b"]


def test_paragraphs_get_buckets_that_fit_and_sentences_keep_theirs():
    sizes = [2 + start % 9 for start in range(200)]
    sources, references = (
        [" ".join(side[i : i + size]) for i, size in enumerate(sizes)] for side in (SOURCES, REFERENCES)
    )
    buckets = onevector.score(sources, references, {"a": references})["systems"]["a"]["buckets"]
    assert len(buckets) > 3 and all(30 <= bucket["n"] <= 60 for bucket in buckets)
    assert onevector.score(SOURCES[:50], REFERENCES[:50], {"a": GOOD[:50]})["settings"]["buckets"][-1] == 80
