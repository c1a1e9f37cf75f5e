"""onevector replaces only what it wrote, unchanged since, for the same work. Otherwise it keeps a copy, or asks."""

import random
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
import sacrebleu
from support import ATTENTION, read_results, stage, stamps, write
from support.scores import REFERENCES, SOURCES

import onevector
from onevector import OnevectorError

TRANSLATIONS = f"{ATTENTION}/translations/test.txt"


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock"}


def append(path, text):
    return write(path, Path(path).read_bytes() + text.encode()).read_bytes()


@pytest.mark.parametrize(
    ("system", "change"),
    [(ATTENTION, "train.steps=3"), (TRANSLATIONS, "train.steps=3"), (TRANSLATIONS, "evaluate.beam=1")],
)
def test_a_baseline_inside_the_run_is_not_replaced(system, change, tiny, run_copy):
    before = contents(run_copy)
    with pytest.raises(OnevectorError, match="evaluate.systems.old is in run/models.*Copy it"):
        stage("run", tiny, f"evaluate.systems.old=run/{system}", change, overwrite=True)
    assert contents(run_copy) == before


def test_another_experiment_is_refused_and_an_edited_or_renamed_one_is_not(tiny):
    mine = write("mine.yaml", tiny.read_text() + "models: {m: {}}\n")
    onevector.run(mine)
    before = contents("runs/mine")
    with pytest.raises(OnevectorError, match=r"runs/mine holds the run of another experiment \(mine.yaml\)"):
        onevector.run(write("other/mine.yaml", tiny.read_text() + "models: {n: {}}\n"), overwrite=True)
    assert contents("runs/mine") == before
    append(mine, "report: {title: Edited}\n")
    assert onevector.run(mine)["report"]["title"] == "Edited"
    assert onevector.run(mine.rename("renamed.yaml"), out="runs/mine") and not Path("runs/mine/kept").exists()


def test_edits_to_a_runs_files_are_kept_and_its_edited_config_runs(run_copy, caplog):
    config = write(
        run_copy / "config.yaml", "# Mine.\n" + (run_copy / "config.yaml").read_text().replace("beam: 2", "beam: 1")
    )
    edited = {"config.yaml": config.read_bytes(), TRANSLATIONS: append(run_copy / TRANSLATIONS, "A correction.\n")}
    assert "beam 1" in onevector.run(run_copy)["about"]["Search"]
    for name, content in edited.items():
        assert (run_copy / "kept/1" / name).read_bytes() == content and f"kept/1/{name.split('/')[0]}" in caplog.text
    onevector.run(run_copy, ["evaluate.beam=3"])
    assert [path.name for path in (run_copy / "kept").iterdir()] == ["1"]


def test_edits_in_a_models_folder_outlive_its_replacement(tiny, run_copy):
    edited = {name: append(run_copy / name, "mine") for name in (TRANSLATIONS, f"{ATTENTION}/best.safetensors")}
    stage("train", tiny, retrain=["attention"])
    assert all((run_copy / "kept/1" / name).read_bytes() == content for name, content in edited.items())


def test_a_copy_without_its_hidden_files_loses_no_edit(tiny, run_copy):
    (run_copy / ".onevector.json").unlink()
    table = append(run_copy / "tables/scores.csv", "my row\n")
    stage("run", tiny)
    assert (run_copy / "kept/1/tables/scores.csv").read_bytes() == table
    assert not (run_copy / "kept/1/tables/leaders.csv").exists()  # which is as it was


def test_a_folder_remembers_which_models_it_trains(tiny):
    onevector.run(tiny, ["models.mine.encoder=mean"], only=["mine"], out="run")
    weights = stamps("run", "best.safetensors")
    assert list(onevector.run("run")["systems"]) == ["mine"] and stamps("run", "best.safetensors") == weights
    assert list(onevector.run("run", ["models.more.encoder=mean"], out="run")["systems"]) == ["mine", "more"]


def test_an_export_has_the_sentences_that_were_scored_and_they_come_back(tiny, finished):
    settings = [f"train.init_from={finished / ATTENTION}", "data.held_out.test=20", "models={m: {attention: dot}}"]
    scored = onevector.run(tiny, settings, out="run")
    source, reference, output, _ = (
        path.read_bytes().decode(errors="replace").splitlines() for path in onevector.export("run", "x")
    )
    assert scored["left_out"] > 0 and len(source) == scored["systems"]["m"]["n"]
    assert sacrebleu.corpus_chrf(output, [reference]).score == pytest.approx(scored["systems"]["m"]["chrf"])
    again = onevector.run(tiny, [*settings, "evaluate.systems.perfect=x/reference.txt"], out="run")
    assert again["systems"]["perfect"]["bleu"] == pytest.approx(100) and len(again["warnings"]) == len(
        scored["warnings"]
    )
    onevector.score("x/source.txt", "x/reference.txt", {"same": "x/m.seed-1.txt"}, out="scored")
    assert onevector.report(["run", "scored"], out="both")["comparisons"][-1]["bleu"]["value"] == 0


@pytest.mark.parametrize("seed", range(4))
def test_no_sequence_of_commands_and_edits_loses_an_edit_or_other_work(seed, tiny, finished):
    rng = random.Random(seed)
    shutil.copytree(finished, "a")
    other = write("other.yaml", tiny.read_text() + "models: {n: {encoder: mean}}\n")

    def score(out, part):
        onevector.score(SOURCES[part], REFERENCES[part], {"s": REFERENCES[part]}, out=out)

    commands = {  # by the work that each does
        "tiny": lambda out: stage(
            "run", tiny, f"evaluate.beam={rng.choice([1, 2])}", out=out, retrain=rng.choice([[], [], ["attention"]])
        ),
        "other": lambda out: stage("run", other, out=out, overwrite=True),
        "first half": lambda out: score(out, slice(20)),
        "second half": lambda out: score(out, slice(20, 40)),
        "export": lambda out: onevector.export(finished, out),
        "report": lambda out: onevector.report(finished, out=out),
        None: lambda out: onevector.report(out, buckets=[rng.randint(5, 25)]),  # whatever the folder holds
    }
    work_in = {"a": "tiny"}
    edits = set()
    for step in range(14):
        out = rng.choice("aab")
        if files := [
            path
            for path in contents(out)
            if path.suffix in (".yaml", ".txt", ".csv", ".html")
            and "logs" not in path.parts
            and "kept" not in path.parts
        ]:
            edited = rng.choice(
                [path for path in files if rng.random() < 0.2 or path.suffix in (".yaml", ".txt")] or files
            )
            edits.add(mark := f"\n# edit {step}.\n")
            append(edited, mark)
        if rng.random() < 0.15:
            Path(out, ".onevector.json").unlink(missing_ok=True)
        work = rng.choice([*commands, work_in.get(out), work_in.get(out)])
        before = contents(out)
        with suppress(OnevectorError):
            commands[work](out)
            if work and work_in.get(out, work) != work:
                assert not set(before.values()) & {before.get(Path(out, "results.json"))} - set(contents(out).values())
            work_in[out] = work or work_in[out]
        everything = b"".join([*contents("a").values(), *contents("b").values()])
        assert all(mark.encode() in everything for mark in edits), (step, work)
    assert read_results("a")["systems"]
