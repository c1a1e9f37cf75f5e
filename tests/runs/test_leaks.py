"""No score on text that a model trained on."""

import shutil
from pathlib import Path

import pytest
import sacrebleu
from support import ATTENTION, lines, prepared, stage, write, write_pairs

from onevector import OnevectorError
from onevector.data.sources.generated import generate
from onevector.evaluation.results import Results
from onevector.reporting.findings import overall_on
from onevector.runs.report import redraw
from onevector.storage.model_folder import TRAINED_ON

PAIRS = list(dict(generate(100)).items())
ONE_MODEL = "models={attention: {attention: dot}}", "train.steps=1"
MORE_TESTS = "data.held_out.test=16", "data.max_pairs=900"


def leaky_corpus():
    write_pairs("corpus/train", [*PAIRS[:80], (PAIRS[80][0].upper(), PAIRS[80][1]), PAIRS[90]])
    write_pairs("corpus/test", PAIRS[80:90])
    write_pairs("corpus/dev", PAIRS[90:])


def test_training_pairs_with_a_source_of_the_corpus_own_splits_are_dropped_and_counted():
    leaky_corpus()
    manifest = prepared("corpus", check=False).manifest
    assert manifest["dropped"] == {"a source that is in the test or validation split": 2}
    assert [manifest["splits"][name]["pairs"] for name in ("train", "validation", "test")] == [80, len(PAIRS) - 90, 10]


def test_a_run_that_trained_on_them_keeps_its_models_and_loses_those_scores(tiny, caplog):
    leaky_corpus()
    settings = *ONE_MODEL, "data.path=corpus", "data.target_lang=fr", "data.check=false"
    stage("train", tiny, *settings, "data.drop_overlap=false")  # as earlier releases did
    results = stage("run", tiny, *settings)
    assert "Already trained" in caplog.text and (results.first.n, results.left_out) == (9, 1)


@pytest.mark.parametrize("keys", ["stored", "in the prepared data"])
def test_sentences_that_a_parent_trained_on_are_left_out_and_counted(keys, tiny, run_copy, caplog):
    if keys != "stored":
        (run_copy / ATTENTION / TRAINED_ON).unlink()
    results = stage("run", tiny, *ONE_MODEL, *MORE_TESTS, f"train.init_from=run/{ATTENTION}", out="child")
    settings = {"target_lang": "xx", "tokenizer": {"kind": "words"}}
    theirs = prepared(
        "generated", max_pairs=600, held_out={"buckets": [10, 20, 30], "test": 8, "validation": 3}, **settings
    )
    ours = prepared(
        "generated", max_pairs=900, held_out={"buckets": [10, 20, 30], "test": 16, "validation": 3}, **settings
    )
    trained = {theirs.training_pair(row)[0] for row in range(len(theirs.split("train")))}
    outputs = Path("child", ATTENTION, "translations/test.txt").read_text().splitlines()
    fair = [
        (output, pair[1])
        for output, pair in zip(outputs, ours.sentences("test"), strict=True)
        if pair[0] not in trained
    ]
    assert 0 < results.left_out == len(outputs) - len(fair) and results.first.n == len(fair)
    written, references = map(list, zip(*fair, strict=True))
    assert results.first.chrf == pytest.approx(sacrebleu.corpus_chrf(written, [references]).score)
    assert f"{results.left_out} of 48 test sentences also occur in training" in caplog.text
    assert f"{results.left_out} test sentences are left out" in Path("child/report.html").read_text()

    # It passes down the line, and outlives the parent.
    shutil.rmtree(run_copy)
    grandchild = stage("run", tiny, *ONE_MODEL, *MORE_TESTS, f"train.init_from=child/{ATTENTION}", out="grandchild")
    assert grandchild.left_out == stage("evaluate", "child/config.yaml", out="child").left_out == results.left_out
    assert redraw(Path("child"), {"buckets": [15]}).first.n == len(fair) and "not known" not in caplog.text


def test_a_parent_whose_text_is_not_known_is_named_in_the_terminal_and_the_report(tiny, finished, caplog):
    (Path(shutil.copytree(finished / ATTENTION, "copied")) / TRAINED_ON).unlink()
    stage("run", tiny, *ONE_MODEL, "train.init_from=copied", "data.cache=another", "data.max_pairs=300")
    said = "the text that copied trained on is not known"
    assert said in caplog.text and said in Path("run/report.html").read_text()


def test_another_parent_is_a_change_whatever_its_path(tiny, finished):
    shutil.copytree(finished, "a")
    stage("train", tiny, *ONE_MODEL, out="new/a")
    stage("train", tiny, *ONE_MODEL, f"train.init_from=a/{ATTENTION}")
    for command in ("run", "evaluate"):
        with pytest.raises(OnevectorError, match="changed: the weights of train.init_from"):
            stage(command, tiny, *ONE_MODEL, f"train.init_from=new/a/{ATTENTION}")
    stage("train", tiny, *ONE_MODEL, out="a", overwrite=True)
    with pytest.raises(OnevectorError, match="changed: the weights of train.init_from"):
        stage("run", tiny, *ONE_MODEL, f"train.init_from=a/{ATTENTION}")


@pytest.mark.parametrize("languages", [("xx", "en"), ("yy", "zz")])
def test_a_parent_of_other_languages_is_refused_by_name(languages, tiny, finished):
    for language, side in zip(languages, (1, 0), strict=True):
        write(f"corpus/train.{language}", lines(pair[side] for pair in PAIRS))
    settings = "data.path=corpus", f"data.source_lang={languages[0]}", f"data.target_lang={languages[1]}"
    with pytest.raises(OnevectorError, match="translates en to xx, and this run"):
        stage("train", tiny, *ONE_MODEL, *settings, f"train.init_from={finished / ATTENTION}")


def test_another_test_set_is_scored_whole_and_first_without_the_overlap_if_that_matters(tiny, run_copy):
    new = list(generate(1000))[-8:]
    write("news.tsv", lines(f"{source}\t{target}" for source, target in [*PAIRS[:4], *new]))
    stage("evaluate", tiny, "evaluate.other_tests.news.path=news.tsv")
    test = Results.load(run_copy).other_tests["news"]
    assert test.first.n == 12 and test.unseen.first.n == 12 - test.trained_on and test.trained_on > 1
    for gap, first in ((0.1001, "BLEU on the "), (0.09, "BLEU on all 12")):
        for name, system in test.systems.items():
            test.unseen.systems[name].bleu = system.bleu + gap
        assert overall_on("news", test).startswith(first) and "all 12 sentences" in overall_on("news", test)
