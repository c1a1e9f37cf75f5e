"""What a release stored must open in every later one. The folders under frozen/ are never made again."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors
import safetensors.torch
from support import ATTENTION, ROOT, newest_checkpoint, read_results, stage, write

import onevector
from onevector import OnevectorError
from onevector.data.prepared import PreparedCorpus
from onevector.runs.report import redraw, report
from onevector.training import checkpoints

MODEL = Path("run", ATTENTION)


@pytest.fixture(autouse=True, params=sorted((ROOT / "tests/frozen").glob("format-?")), ids=lambda path: path.name)
def frozen(request, tmp_path):
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)


def prepared_folder():
    (folder,) = Path("cache").glob("*/ready")
    return folder


def test_the_model_translates_as_it_did():
    sources = [source for source, _ in PreparedCorpus(prepared_folder()).sentences("test")]
    stored = (MODEL / "translations/test.txt").read_text().splitlines()
    same = [new == old for new, old in zip(onevector.load(MODEL).translate(sources, beam=2), stored, strict=True)]
    # Another processor's rounding may break a near tie the other way.
    assert np.mean(same) > 0.9 and len(set(stored)) > 1


@pytest.mark.figures
def test_the_results_redraw_and_rebucket_whole():
    stored = read_results("run")["systems"]["attention"]
    system = redraw(Path("run"), {"buckets": [5]}).systems["attention"]
    assert (system.bleu, system.chrf) == pytest.approx((stored["bleu"], stored["chrf"]))
    assert {path.stem for path in Path("run/figures").iterdir()} > {"joined", "loss", "probe", "path", "cost"}
    assert json.loads(Path("run/examples.json").read_text())["rule"] in Path("run/report.html").read_text()


def test_the_run_needs_no_work(caplog):
    def files():
        return {path: path.read_bytes() for path in [*prepared.iterdir(), *MODEL.rglob("*.*")]}

    prepared = prepared_folder()
    before = files()
    stage("run", "run/config.yaml")
    assert "Already trained" in caplog.text and files() == before


def test_training_resumes_from_the_checkpoint(caplog):
    unbroken = checkpoints.load(MODEL / checkpoints.LAST).state
    for name in (checkpoints.LAST, "best.safetensors"):
        (MODEL / name).unlink()
    stage("train", "run/config.yaml")
    assert "Resuming" in caplog.text
    assert newest_checkpoint(MODEL).state.best_loss == pytest.approx(unbroken.best_loss, rel=1e-3)


@pytest.mark.parametrize(
    "name",
    ["cache/*/ready/prepared.json", "run/config.yaml", "run/results.json", "run/examples.json"]
    + [f"{MODEL}/{name}.json" for name in ("model", "translations/test", "studies/probe")],
)
def test_a_newer_format_is_refused_and_left_alone(name):
    (path,) = Path().glob(name)
    newer = re.sub(r'(format"?: )\d+', r"\g<1>99", path.read_text())
    write(path, newer)
    with pytest.raises(OnevectorError, match=f"{path.name} has format 99.*Upgrade onevector"):
        stage("run", "run/config.yaml", *[f"data.path={path.parent}"] * name.startswith("cache"))
    assert path.read_text() == newer


def test_newer_counts_and_checkpoints_are_refused():
    np.savez("run/counts.npz", about=json.dumps({"format": 99}))
    with pytest.raises(OnevectorError, match="counts.npz has format 99"):
        redraw(Path("run"), {"buckets": [5]})
    safetensors.torch.save_file({}, MODEL / checkpoints.LAST, {"format": "99"})
    with pytest.raises(OnevectorError, match="last.safetensors has format 99"):
        newest_checkpoint(MODEL)


def test_the_prepared_folder_serves_as_data_and_its_training_text_is_checked(caplog):
    source, target = PreparedCorpus(prepared_folder()).training_pair(3)
    write("news.tsv", f"{source}\t{target}\nthe new one\tthe other one\n")
    stage("run", "run/config.yaml", f"data.path={prepared_folder()}", "evaluate.other_tests.news.path=news.tsv")
    assert "Already trained" in caplog.text and "1 of 2 news sentences also occur in training" in caplog.text


def test_preparing_again_gives_the_same_training_data(caplog):
    shutil.rmtree("cache")
    stage("train", "run/config.yaml")
    assert "Already trained" in caplog.text


def test_stored_results_join_with_new_ones():
    shutil.copytree("run", "old")
    stage("evaluate", "run/config.yaml")
    assert list(report([Path("old"), Path("run")], {}, Path("joined")).systems) == ["attention"]


def test_the_config_that_a_user_wrote_does_not_go_stale_over_new_defaults(caplog):
    written = Path("run/config.yaml").read_text().partition("provenance:")[0]
    shutil.rmtree("cache")
    Path("run/.onevector.json").unlink(missing_ok=True)  # which names the file that the run was made from
    for _ in range(2):
        stage(
            "run",
            write("mine.yaml", re.sub(r" *(keep_latin|byte_fallback|drop_overlap|drop_suspects): \w+\n", "", written)),
        )
    assert caplog.text.count("Already trained") == 2
