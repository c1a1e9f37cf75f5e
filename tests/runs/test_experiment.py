import html
import re
import shlex
import shutil
from pathlib import Path

import pytest
from support import ATTENTION, read_results, stage, stamps, weights_of, write, write_pairs
from support.forked import shell

import onevector
from onevector import OnevectorError
from onevector.config import loading
from onevector.data.sources.generated import generate


def test_a_run_leaves_the_documented_files(finished):
    results = read_results(finished)
    assert results["format"] == 5 and results["signature"].startswith("nrefs:1")
    first, *_, last = results["systems"]["attention"]["buckets"]
    assert {"lo", "hi", "n", "bleu", "ci", "chrf", "length_ratio"} < first.keys()
    assert (first["lo"], first["hi"], first["n"], last["hi"], last["bleu"]) == (1, 10, 8, None, None)
    for name in ("report.html", "counts.npz", "figures/bleu-by-length.png", "tables/bleu-by-length.csv"):
        assert (finished / name).stat().st_size
    assert all(word in (finished / "config.yaml").read_text() for word in ("torch:", "device: cpu", "fingerprint:"))


def test_running_again_repeats_no_work_even_from_the_stored_config(run_copy):
    before, results = stamps(run_copy / "models", "*.*"), read_results(run_copy)
    assert onevector.run(run_copy / "config.yaml", out=run_copy) == results
    assert stamps(run_copy / "models", "*.*") == before


def test_new_buckets_need_no_search_and_a_new_beam_no_training(tiny, run_copy):
    weights, outputs = stamps(run_copy, "*.safetensors"), stamps(run_copy, "test.txt")
    results = onevector.run(tiny, {"evaluate.buckets": [15]}, out=run_copy)
    assert len(results["systems"]["attention"]["buckets"]) == 2 and stamps(run_copy, "test.txt") == outputs
    stage("evaluate", tiny, "evaluate.beam=1")
    assert stamps(run_copy, "test.txt").items().isdisjoint(outputs.items())
    assert stamps(run_copy, "*.safetensors") == weights


@pytest.mark.figures
def test_a_new_model_and_a_new_study_train_only_the_model(tiny, run_copy):
    weights = stamps(run_copy, "*.safetensors")
    results = stage("run", tiny, "models.bag.encoder=mean", "studies=[loss,path]")
    assert list(results.systems) == ["single-vector", "attention", "bag"]
    assert weights.items() < stamps(run_copy, "*.safetensors").items()
    assert "bag" in (run_copy / "figures/path.svg").read_text() and results.systems["bag"].studies["loss"]
    write(run_copy / "figures/mine.png", "a user's own")
    stage("evaluate", tiny)
    assert not (run_copy / "figures/path.svg").exists() and (run_copy / "figures/mine.png").exists()


@pytest.mark.parametrize(
    ("override", "change"),
    [
        ("train.steps=13", "train.steps from 12 to 13"),
        ("models.attention.width=32", "model.width from 16 to 32"),
        ("data.max_pairs=500", "the training data; data.max_pairs from 600 to 500"),
    ],
)
@pytest.mark.parametrize("command", ["run", "evaluate"])
def test_changed_settings_are_named_and_refused(command, override, change, tiny, run_copy):
    before = stamps(run_copy, "[!.]*.*")
    with pytest.raises(OnevectorError, match=f"{change}.*--overwrite"):
        stage(command, tiny, override)
    assert stamps(run_copy, "[!.]*.*") == before


def test_overwrite_trains_only_what_changed_and_withdraws_old_results(tiny, run_copy):
    before = weights_of(run_copy)
    stage("train", tiny, "models.attention.attention=additive", overwrite=True)
    assert [name for name, weights in weights_of(run_copy).items() if weights != before[name]] == [ATTENTION]
    assert not (run_copy / "results.json").exists() and not (run_copy / "report.html").exists()


def test_an_edited_test_set_is_translated_again_and_edited_training_is_refused(tiny):
    pairs = list(generate(100))
    for split, part in (("train", pairs[:80]), ("dev", pairs[80:85]), ("test", pairs[85:90])):
        write_pairs(f"corpus/{split}", part)
    settings = "data.path=corpus", "data.target_lang=fr", "models={a: {}}", "train.steps=2"
    assert stage("run", tiny, *settings).systems["a"].n == 5
    weights = stamps("run", "*.safetensors")
    write_pairs("corpus/test", pairs[90:])
    assert stage("run", tiny, *settings).systems["a"].n == 10 and stamps("run", "*.safetensors") == weights
    write_pairs("corpus/train", pairs[1:80])
    with pytest.raises(OnevectorError, match="the training data"):
        stage("run", tiny, *settings)


@pytest.mark.parametrize("name", ["best.safetensors", "translations/test.json", "words.target.txt"])
def test_a_damaged_file_of_a_finished_model_is_made_again(name, tiny, finished, run_copy):
    path = run_copy / ATTENTION / name
    whole = path.read_bytes()
    path.write_bytes(whole[:-3] + b"xyz")
    if "translations" not in name:
        with pytest.raises(OnevectorError, match=f"{name} is missing or damaged"):
            onevector.load(run_copy / ATTENTION)
    assert onevector.run(tiny, out=run_copy) == read_results(finished) and path.read_bytes() == whole


def test_a_folder_of_someone_elses_files_is_left_alone(tiny):
    shutil.copy(tiny, write("run/config.yaml", ""))
    with pytest.raises(OnevectorError, match="would be written over"):
        stage("run", "run/config.yaml")


def test_evaluate_before_training_and_a_bad_encoder_say_what_to_do(tiny):
    with pytest.raises(OnevectorError, match="Run `train` or `run` first"):
        stage("evaluate", tiny)
    with pytest.raises(OnevectorError, match="Did you mean 'gru'"):
        stage("run", tiny, "models.last.encoder=grv", out="other")
    assert not Path("other").exists()


def test_several_seeds_are_trained_kept_and_averaged(tiny, run_copy):
    system = stage("run", tiny, "seeds=[1,2]").systems["attention"]
    assert [run.seed for run in system.training] == [1, 2]
    assert system.chrf == pytest.approx((system.seeds["1"].chrf + system.seeds["2"].chrf) / 2)
    assert weights_of(run_copy)[ATTENTION] != weights_of(run_copy)["models/attention/seed-2"]


@pytest.mark.figures
def test_a_model_may_have_seeds_of_its_own(tiny, run_copy):
    systems = stage("run", tiny, "models.attention.seeds=[1,3]", "studies=[speed]").systems
    assert [[run.seed for run in system.training] for system in systems.values()] == [[1], [1, 3]]
    assert systems["attention"].studies["speed"]["tokens_a_second"] > 0


def test_a_bundled_experiments_command_is_recorded_without_local_details():
    settings = "data.max_pairs=40", "train.steps=1", "models={a: {}}", "evaluate.beam=1"
    stage("prepare", loading.find("demo"), *settings, "train.threads=1", "data.cache=here")
    (repeat,) = stage("run", "run/config.yaml", "evaluate.examples=[]").repeating.commands
    assert shlex.split(repeat) == ["onevector", "run", "demo", *settings, "evaluate.examples=[]"]


def printed_command(folder):
    commands = re.search(r'<pre class="scroll commands">(.*?)</pre>', Path(folder, "report.html").read_text(), re.S)
    return commands and html.unescape(commands[1]).splitlines()[-1]


def test_the_command_that_a_page_prints_gives_its_numbers_again(monkeypatch):
    small = ["data.max_pairs=40", "train.steps=1", "models={a: {}}", "evaluate.beam=1", "model.width=8"]
    onevector.run("demo", small, out="run")
    drawn = onevector.report("run", out="paper", buckets=[15])
    shell(f"{printed_command('paper')} --out again")
    assert read_results("again")["systems"]["a"]["buckets"] == drawn["systems"]["a"]["buckets"]

    write("run/config.yaml", Path("run/config.yaml").read_text().replace("beam: 1", "beam: 2"))
    edited = onevector.run("run")  # which the bundled name no longer gives
    onevector.report("run", out="paper")
    assert printed_command("paper") is None  # there is no config.yaml there to run
    monkeypatch.chdir("run")
    shell(printed_command("."))
    assert read_results("again")["systems"]["a"]["chrf"] == edited["systems"]["a"]["chrf"]
