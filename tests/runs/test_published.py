"""Lines that this run does not train: a model under evaluate.systems, and the published runs."""

import hashlib
import json
from pathlib import Path

import pytest
from support import ATTENTION, ROOT, cli, read_results, stage, write_pairs

import onevector
from onevector import OnevectorError
from onevector.data.sources.generated import generate
from onevector.runs.export import export

MINE = {"models.mine": {"encoder": f"{ROOT}/examples/slots.py:Slots", "width": 8, "train": {"steps": 2}}}


def test_a_model_dir_is_a_line_with_the_scores_that_its_own_run_gave(tiny, finished, caplog):
    results = stage("run", tiny, "models={a: {}}", "train.steps=1", f"evaluate.systems.old={finished / ATTENTION}")
    then = read_results(finished)["systems"]["attention"]
    assert (results.systems["old"].bleu, results.systems["old"].chrf) == (then["bleu"], then["chrf"])
    assert "train.steps: 12" in Path("run/report.html").read_text() and "trained on" not in " ".join(results.warnings)
    export(Path("run"), Path("out"))
    assert Path("out/old.txt").read_text() == (finished / ATTENTION / "translations/test.txt").read_text()


def test_sentences_that_such_a_model_trained_on_are_left_out(tiny, finished):
    more = "data.held_out.test=20", f"evaluate.systems.old={finished / ATTENTION}"
    results = stage("run", tiny, "models={a: {}}", "train.steps=1", *more)
    assert results.left_out > 10 and f"old: this model trained on {results.left_out} of" in results.warnings[0]


def test_a_shipped_model_may_have_seen_the_test_set_and_must_have_the_runs_languages(tiny):
    write_pairs("corpus/train", list(generate(100)))
    write_pairs("corpus/test", [("We must protect our children.", "Nous devons protéger nos enfants.")])
    settings = "models={a: {}}", "train.steps=1", "data.path=corpus", "evaluate.systems.shipped=en-fr/attention"
    with pytest.raises(OnevectorError, match="evaluate.systems.shipped: .* translates en to fr, and this run en to xx"):
        stage("run", tiny, *settings)
    assert not Path("run/models").exists()
    results = stage("run", tiny, *settings, "data.target_lang=fr")
    assert results.systems["shipped"].bleu > 50 and "may have trained on test sentences" in " ".join(results.warnings)


def test_the_generated_text_is_what_the_published_runs_read():
    text = json.dumps(list(generate(100_000))).encode()
    assert hashlib.sha256(text).hexdigest()[:16] == "e9016d3a87ca10c5"


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return {"data.cache": tmp_path_factory.mktemp("cache"), "train.workers": 1, "train.threads": 1}


@pytest.mark.xdist_group("published")
def test_one_model_joins_the_published_curve_with_paired_tests(cache):
    results, published = onevector.run("encoders", MINE | cache, only=["mine"]), read_results(ROOT / "reports/encoders")
    assert list(results["systems"]) == [*published["systems"], "mine"] and not results["warnings"]
    assert [path.name for path in Path("runs/encoders/models").iterdir()] == ["mine"]
    for name, own in published["systems"].items():
        assert results["systems"][name]["bleu"] == pytest.approx(own["bleu"], abs=1e-12)  # CPUs round the last bit
    assert results["comparisons"][-1]["bleu"]["significant"] and results["systems"]["lstm"]["origin"] == "published"
    assert "Published, with the same data and settings" in Path("runs/encoders/report.html").read_text()


@pytest.mark.parametrize(
    ("override", "said"),
    [
        ("train.steps=3", "train.steps is 3 here, and 2500 in the published run"),
        ("evaluate.beam=2", "evaluate.beam is 2 here"),
        ("seeds=[2]", "the seeds are [2] here"),
        ("data.max_pairs=300", "another test set; the published run has other training data"),
    ],
)
@pytest.mark.xdist_group("published")
def test_what_differs_from_the_published_run_is_said_before_training(override, said, cache):
    settings = "models.mine={}", f"data.cache={cache['data.cache']}", override
    message = cli("prepare", "encoders", *settings, "--only", "mine").stderr.decode()
    assert "There is no line for lstm, attention" in message and said in message


def test_finished_models_keep_their_lines_and_a_wrong_name_is_refused(tiny, run_copy):
    results = onevector.run(tiny, MINE | {"models.later": {}}, out=run_copy, only="mine")
    assert list(results["systems"]) == ["single-vector", "attention", "mine"] and "for later" in results["warnings"][0]
    with pytest.raises(OnevectorError, match="--only: there is no model 'min'. Did you mean 'mine'"):
        onevector.run(tiny, MINE, only=["min"])


def test_models_that_were_trained_apart_join_into_their_experiments_report(tiny):
    settings = {"models": {"a": {}, "b": {"width": 8}, "c": {"width": 12}}, "train.steps": 1}
    settings |= {"report.title": "In parts", "report.control": "b"}
    for name in ("a", "b", "c"):
        onevector.run(tiny, settings, out=name, only=name)
    assert cli("report", "a", "b", "--out", "joined").returncode == 0
    joined = read_results("joined")
    missing = "There is no line for c: no published run has that name. To train it here, name it with --only too."
    assert list(joined["systems"]) == ["a", "b"] and joined["warnings"] == joined["caveats"] == [missing]
    assert cli("report", "joined", "c", "--out", "whole").returncode == 0
    whole = read_results("whole")
    assert not whole["warnings"] and whole["about"]["Joined from"] == "a, b, c"
    assert (whole["report"]["title"], whole["report"]["control"]) == ("In parts", "b")


def test_the_published_news_lines_join_a_run_on_other_text(tiny, corpora, monkeypatch):
    monkeypatch.setattr("onevector.translator.output_cap", lambda _: 1)
    write_pairs("corpus/train", list(generate(100)))
    news = {"evaluate.other_tests.news.path": corpora / "wmt14-en-fr/newstest2014.en", "evaluate.beam": 1}
    settings = MINE | news | {"data.path": "corpus", "data.target_lang": "fr"}
    joined = onevector.run(tiny, settings, only=["mine"])["other_tests"]["news"]
    then = read_results(ROOT / "reports/europarl")["other_tests"]["newstest2014"]["systems"]["attention"]
    assert joined["systems"]["attention (published, other text)"]["bleu"] == pytest.approx(then["bleu"], abs=1e-12)
    assert len(joined["comparisons"]) == 2 and "trained on other text" in joined["about"]["Published"]
