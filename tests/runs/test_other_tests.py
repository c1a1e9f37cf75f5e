"""Test sets beside the corpus's own."""

import codecs
from pathlib import Path

import pytest
import sacrebleu
from support import ATTENTION, lines, stage, stamps, write, write_pairs

import onevector
from onevector import OnevectorError
from onevector.config import loading
from onevector.config.schema import DataConfig, OtherTest
from onevector.data.held_out import read_other_test
from onevector.data.prepare import prepare
from onevector.data.sources.generated import generate
from onevector.evaluation.results import Results
from onevector.runs.report import redraw
from onevector.runtime.progress import no_progress

PAIRS = list(generate(30))
NEWS = "evaluate.other_tests.news.path=news.tsv"


def write_table(pairs, name="news.tsv"):
    return write(name, lines(f"{source}\t{target}" for source, target in pairs))


@pytest.mark.figures
def test_another_test_set_is_scored_shown_and_rebucketed(tiny, run_copy):
    write_table(PAIRS)
    before = Results.load(run_copy)
    results = stage("evaluate", tiny, NEWS, "evaluate.other_tests.news.note=From: <b>the press</b> #1")
    assert results.systems == before.systems

    outputs = onevector.load(run_copy / ATTENTION).translate([source for source, _ in PAIRS], beam=2)
    assert (run_copy / ATTENTION / "translations/other/news.txt").read_text() == lines(outputs)
    system, references = results.other_tests["news"].systems["attention"], [[target for _, target in PAIRS]]
    assert system.n == len(PAIRS) and system.chrf == pytest.approx(sacrebleu.corpus_chrf(outputs, references).score)
    assert system.bleu == pytest.approx(sacrebleu.corpus_bleu(outputs, references).score)
    page = (run_copy / "report.html").read_text()
    assert "30 sentences of news" in page and "From: &lt;b&gt;the press&lt;/b&gt; #1" in page

    buckets = redraw(run_copy, {"buckets": [15]}).other_tests["news"].systems["attention"].buckets
    short = sum(len(source.split()) <= 15 for source, _ in PAIRS)
    assert [bucket.n for bucket in buckets] == [short, len(PAIRS) - short]
    assert redraw(run_copy, {"buckets": results.settings.buckets}) == results


def test_it_is_translated_again_only_when_it_changes(tiny, run_copy):
    write_table(PAIRS[:5])
    stage("evaluate", tiny, NEWS)
    own, other = stamps(run_copy, "test.txt"), stamps(run_copy, "news.txt")
    stage("evaluate", tiny, NEWS)
    assert stamps(run_copy, "news.txt") == other
    write_table(PAIRS[:6])
    assert stage("evaluate", tiny, NEWS).other_tests["news"].systems["attention"].n == 6
    assert stamps(run_copy, "test.txt") == own


def test_tuning_on_validation_sees_no_test_set(tiny, run_copy):
    write_table(PAIRS)
    assert not stage("evaluate", tiny, NEWS, "evaluate.split=validation").other_tests
    assert not list(run_copy.rglob("news.*"))


def test_every_kind_of_file_gives_the_same_pairs():
    write_pairs("news", PAIRS)
    write("excel.csv", codecs.BOM_UTF8 + "".join(f"{fr};{en}\r\n" for en, fr in [("en", "fr"), *PAIRS]).encode())
    write_table([pair[::-1] for pair in PAIRS], "backwards.tsv")
    # The corpus's own columns and limit are not this file's.
    data = DataConfig(columns=("a", "b"), max_pairs=3)
    for test in ({"path": "news.en"}, {"path": "excel.csv"}, {"path": "backwards.tsv", "columns": (2, 1)}):
        assert read_other_test("news", OtherTest(**test), data) == (PAIRS, [])


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("missing.tsv", "^evaluate.other_tests.news.path: there is no file"),
        (".", "^evaluate.other_tests.news.path: . is a folder"),
        ("data.columns.csv", r"^data.columns.csv, line 1.* numbers in evaluate.other_tests.news.columns"),
        ("blank.en", "holds no sentence pair.*remove evaluate.other_tests.news"),
    ],
)
def test_a_bad_test_set_is_refused_before_any_work(path, message, tiny):
    write("data.columns.csv", "de,es\nein Hund,un perro\n")
    write_pairs("blank", [("", "")])
    with pytest.raises(OnevectorError, match=message):
        stage("run", tiny, f"evaluate.other_tests.news.path={path}", "data.cache=cache", "data.target_lang=fr")
    assert not Path("cache").exists() and not Path("run/models").exists()


def test_its_path_is_found_beside_the_config():
    write_table(PAIRS, "project/news.tsv")
    experiment = loading.load(write("project/x.yaml", "evaluate: {other_tests: {news: {path: news.tsv}}}"))
    assert experiment.evaluate.other_tests["news"].path == "project/news.tsv"


def test_it_is_checked_against_the_training_text(tiny, run_copy, caplog):
    source, target = prepare(loading.load(tiny).data, no_progress).training_pair(0)
    write_table([("this one is new", "une phrase"), (source.upper(), target)])
    stage("evaluate", tiny, NEWS)
    leak = "1 of 2 news sentences also occur in training (the first is pair 2)"
    assert leak in caplog.text and leak in (run_copy / "report.html").read_text()
