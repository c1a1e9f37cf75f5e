"""From a run to a paper: starting from a model, exporting, outside systems, joined runs and figures."""

import re
import shlex
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import matplotlib
import pyarrow.parquet
import pytest
import sacrebleu
import torch
from matplotlib.text import Text
from support import ATTENTION, ROOT, cli, lines, read_results, refusal, stage, write, write_pairs
from support.scores import REFERENCES, SOURCES

import onevector
from onevector import OnevectorError
from onevector.config import loading
from onevector.data.sources.generated import generate
from onevector.runs.dry_run import dry_run
from onevector.runs.export import export
from onevector.runs.report import report
from onevector.runs.stages import Options


def test_a_dry_run_gives_sizes_and_times_and_writes_no_run(tiny, finished):
    process = cli("run", tiny, "seeds=[1,2]", "train.workers=2", "--dry-run", "--out", "run")
    shown, parameters = process.stdout.decode(), read_results(finished)["systems"]["attention"]["parameters"]
    assert process.returncode == 0 and not Path("run").exists(), process.stderr
    assert (
        len(re.findall(rf"^attention +\d +{parameters:,} +0\.\d\d +\d+ s", shown, re.M)) == 2
        and "Expected total" in shown
    )


def test_a_dry_run_counts_nothing_for_finished_models(tiny, run_copy):
    shown = dry_run("run", loading.load(tiny, ["models={attention: {attention: dot}}"]), run_copy, Options())
    assert "done" in shown and "Expected total: 0 s" in shown


def test_the_refusal_of_more_steps_says_how_to_go_on_from_the_weights(tiny, run_copy):
    with pytest.raises(OnevectorError, match="train.steps from 12 to 2") as refused:
        stage("run", tiny, "train.steps=2")
    (setting,) = shlex.split(str(refused.value).rpartition(": ")[2])
    # On other data, whose own vocabulary would be another.
    more = "train.steps=2", "train.learning_rate=1e-9", "data.max_pairs=40", "studies=[path]", setting
    with pytest.raises(OnevectorError, match="All 2 test sentences were trained on"):
        stage("run", tiny, *more, out="longer")
    more = *more, "data.max_pairs=1200"
    stage("run", tiny, *more, out="longer")
    old, new = (onevector.load(Path(out, "models/single-vector/seed-1")) for out in ("run", "longer"))
    torch.testing.assert_close(new.model.state_dict(), old.model.state_dict())
    assert new.tokenizer.files() == old.tokenizer.files()
    with pytest.raises(OnevectorError, match="which this run would replace"):
        stage("run", tiny, *more, overwrite=True)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["model.width=32"], r"weight_ih_l0 is \[32, 8\] in .* and \[64, 8\] in this model.*width: 16"),
        ([], "decoder.attention.query.weight is .* and missing in this model.*attention: dot"),
        (["train.init_from=nowhere"], "train.init_from: Cannot read nowhere/model.json"),
    ],
)
def test_a_start_that_does_not_fit_is_named(overrides, message, tiny, finished):
    with pytest.raises(OnevectorError, match=message):
        stage("run", tiny, f"train.init_from={finished / ATTENTION}", *overrides)


def test_every_stage_takes_a_runs_folder(run_copy):
    assert cli("evaluate", run_copy, "evaluate.buckets=[15]").returncode == 0
    assert read_results(run_copy)["settings"]["buckets"] == [15] and not Path("runs").exists()


def test_an_export_scores_as_its_run_did_and_an_outside_system_joins_the_curve(tiny, run_copy):
    assert cli("export", run_copy, "--out", "out").returncode == 0
    scored = onevector.score("out/source.txt", "out/reference.txt", {"a": "out/attention.seed-1.txt"}, out="scored")
    assert scored["systems"]["a"]["chrf"] == read_results(run_copy)["systems"]["attention"]["chrf"]
    assert list(report([run_copy, Path("scored")], {}, Path("joined")).systems) == ["single-vector", "attention", "a"]

    references = Path("out/reference.txt").read_text().splitlines()
    results = stage("run", tiny, f"evaluate.systems.oracle={write('oracle.txt', lines(references))}", "seeds=[1,2]")
    assert results.systems["oracle"].bleu == pytest.approx(100) and list(results.comparisons[-1].retention_by_seed) == [
        "1",
        "2",
    ]
    export(run_copy, Path("out"))
    table = pyarrow.parquet.read_table("out/sentences.parquet")
    assert table.column_names[:7] == ["sentence", "length", "system", "seed", "source", "reference", "output"]
    rows = [row for row in table.to_pylist() if (row["system"], row["seed"]) == ("attention", 2)]
    assert [row["output"] for row in rows] == Path("out/attention.seed-2.txt").read_text().splitlines()
    assert len(table) == 5 * len(references) and all(row["length"] == len(row["source"].split()) for row in rows)

    write("oracle.txt", lines(references[1:]))
    with pytest.raises(
        OnevectorError, match="evaluate.systems.oracle: oracle.txt has 23 lines but the test set has 24"
    ):
        stage("evaluate", tiny, "evaluate.systems.oracle=oracle.txt")


def test_an_export_writes_over_nothing_else_and_works_before_training(tiny):
    stage("prepare", tiny)
    assert [path.name for path in export(Path("run"), Path("out"))] == [
        "source.txt",
        "reference.txt",
        "sentences.parquet",
    ]
    with pytest.raises(OnevectorError, match="mine/source.txt is not as onevector wrote it"):
        export(Path("run"), write("mine/source.txt", "my own").parent)


def test_joined_runs_pool_their_seeds_as_one_run_would(tiny, finished, run_copy):
    stage("run", tiny, "seeds=[2]", out="second")
    joined = report([finished, Path("second")], {}, Path("joined"))
    together = stage("run", tiny, "seeds=[1,2]")
    assert joined.comparisons == together.comparisons and joined.first.buckets == together.first.buckets
    assert [run.seed for run in joined.first.training] == [1, 2]
    assert report([Path("joined")], {}).systems == joined.systems


@pytest.mark.figures
def test_unlike_systems_of_one_name_are_kept_apart_and_unlike_test_sets_refused(tiny, finished):
    stage("run", tiny, "models={attention: {attention: dot}}", "train.steps=2", "seeds=[2]", out="short")
    joined = report([finished, Path("short")], {}, Path("joined"))
    assert list(joined.systems) == ["single-vector", "finished/attention", "short/attention"]
    assert "train.steps: 2" in Path("joined/report.html").read_text()
    stage("evaluate", Path("short/config.yaml"), "evaluate.split=validation", out="short")
    with pytest.raises(OnevectorError, match="different test sets.*data.held_out.*data.files.test"):
        report([finished, Path("short")], {}, Path("other"))
    assert "--out" in refusal(cli("report", finished, "short"))


@pytest.mark.figures
def test_systems_are_picked_ordered_and_renamed_without_touching_the_results(run_copy):
    before = (run_copy / "results.json").read_bytes()
    assert (
        cli("report", run_copy, "--systems", "attention=With attention,single-vector", "--style", "column").returncode
        == 0
    )
    rows = (run_copy / "tables/scores.csv").read_text().splitlines()[1:]
    assert [row.partition(",")[0] for row in rows] == ["With attention", "single-vector"]
    assert 'width="237.6pt"' in (run_copy / "figures/bleu-by-length.svg").read_text()
    assert (run_copy / "results.json").read_bytes() == before
    with pytest.raises(OnevectorError, match="Did you mean 'attention'"):
        report([run_copy], {}, systems=["atention"])


@pytest.mark.parametrize(("style", "width", "smallest"), [("column", 3.3, 7), ("page", 7, 9), ("slides", 11, 16)])
def test_each_style_has_legible_text_that_fits(style, width, smallest, finished):
    figure = onevector.plot(finished, style=style)
    texts = [text for text in figure.findobj(Text) if text.get_text() and text.get_visible()]
    assert figure.get_figwidth() == width and min(text.get_fontsize() for text in texts) >= smallest
    assert figure.get_tightbbox().width <= width + 0.01


def test_plot_draws_either_metric_in_the_users_own_style(finished):
    with matplotlib.rc_context(
        {"font.size": 13, "axes.prop_cycle": matplotlib.cycler(color=["#112233"]), "axes.facecolor": "pink"}
    ):
        axes = onevector.plot(finished, metric="chrf", systems={"attention": "Ours"}).axes[0]
    assert list(axes.lines[0].get_ydata()) == [
        b["chrf"] for b in read_results(finished)["systems"]["attention"]["buckets"][:3]
    ]
    assert (axes.lines[0].get_color(), axes.yaxis.label.get_fontsize(), axes.get_ylabel()) == ("#112233", 13, "chrF")
    assert axes.get_facecolor() == matplotlib.colors.to_rgba("pink") and axes.figure.legends[0].texts[
        0
    ].get_text().startswith("Ours")


@pytest.mark.parametrize("name", ["注意力", "ध्यान", "\U00013000\U0001e900"])
def test_a_name_in_another_script_gets_a_font_or_a_warning(name, finished, caplog, recwarn):
    figure = onevector.plot(finished, systems={"attention": name})
    figure.savefig("figure.png")
    boxes = any("Glyph" in str(warning.message) for warning in recwarn)
    assert boxes == ("No installed font has" in caplog.text)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_every_latex_table_compiles_and_fits_a_column(run_copy):
    report([run_copy], {}, systems={"attention": "[ours] *_1 & <b>|\\x--y", "single-vector": '"100%" ~^`#$'})
    tables = "\n\n".join(rf"\noindent\input{{{path}}}" for path in run_copy.glob("tables/*.tex"))
    write(
        "paper.tex",
        rf"\documentclass[twocolumn]{{article}}\usepackage{{booktabs,graphicx}}\begin{{document}}{tables}\end{{document}}",
    )
    process = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper.tex"], capture_output=True, text=True, stdin=subprocess.DEVNULL
    )
    assert process.returncode == 0 and "Overfull \\hbox" not in process.stdout, process.stdout
    for path in run_copy.glob("tables/*.csv"):  # with every number of the table that is shown
        numbers = Counter(re.findall(r"\d+\.\d+", path.read_text()))
        assert numbers <= Counter(re.findall(r"\d+\.\d+", path.with_suffix(".tex").read_text()))


def test_runs_on_other_text_or_other_helper_code_are_never_pooled_as_seeds(tiny):
    pairs, code = list(generate(60)), (ROOT / "examples/slots.py").read_text()
    for run, seed, start, helper in (("a", 1, 10, 1), ("same", 2, 10, 1), ("text", 3, 11, 1), ("code", 4, 10, 2)):
        write_pairs(f"{run}/corpus/train", pairs[start:])
        write_pairs(f"{run}/corpus/test", pairs[:10])
        write(f"{run}/helper.py", f"VALUE = {helper}\n")
        model = f"models.mine.encoder={write(f'{run}/mine.py', code + 'import helper')}:Slots"
        settings = f"data.path={run}/corpus", "data.target_lang=fr", f"seeds=[{seed}]", "train.steps=1"
        stage("run", tiny, *settings, "models={}", model, out=run)
    systems = {
        other: list(report([Path("a"), Path(other)], {}, Path("joined")).systems) for other in ("same", "text", "code")
    }
    assert systems == {"same": ["mine"], "text": ["a/mine", "text/mine"], "code": ["a/mine", "code/mine"]}
    assert "other code in its encoder" in Path("joined/report.html").read_text()


def test_a_finished_run_outlives_the_model_that_it_started_from(tiny, run_copy):
    settings = "models={attention: {attention: dot}}", f"train.init_from=run/{ATTENTION}", "train.steps=2"
    scores = stage("run", tiny, *settings, out="child").first.chrf
    stage("train", tiny, "train.steps=3", overwrite=True)
    assert stage("evaluate", "child/config.yaml", out="child").first.chrf == scores
    shutil.rmtree(run_copy)
    assert stage("run", tiny, *settings, "studies=[path]", out="child").first.chrf == scores
    with pytest.raises(OnevectorError, match="train.init_from: Cannot read"):
        stage("train", tiny, *settings, out="child", retrain=["attention"])


def test_an_export_has_outside_systems_as_they_were_scored_from_any_folder(tiny, monkeypatch, caplog):
    write_pairs("project/corpus/train", list(generate(60)))
    write_pairs("project/corpus/test", [("the dog", "lo kano"), ("the cat", "la mira")])
    write("project/theirs.txt", "lo kano\nla\n")
    monkeypatch.chdir("project")
    settings = "data.path=corpus", "data.cache=cache", "data.target_lang=fr", "models={a: {}}", "train.steps=1"
    stage("run", tiny, *settings, "evaluate.systems.reference=theirs.txt", out="runs/mine")
    write("theirs.txt", "edited\nsince\n")
    shutil.rmtree("cache")
    monkeypatch.chdir("..")
    export(Path("project/runs/mine"), Path("out"))
    assert [Path(f"out/reference{kind}.txt").read_text() for kind in ("", ".system")] == [
        "lo kano\nla mira\n",
        "lo kano\nla\n",
    ]
    shutil.rmtree("project/runs/mine/models/reference")  # as an earlier release left it
    assert len(export(Path("project/runs/mine"), Path("again"))) == 4 and "changed since it was scored" in caplog.text


def test_a_scored_folder_exports_each_sentences_scores_and_lists_its_worst():
    outputs = [line if i != 7 else "nothing" for i, line in enumerate(REFERENCES)]
    onevector.score(SOURCES, [REFERENCES, REFERENCES], {"a/b": outputs}, out="scored", short=(1, 2), long=(3, None))
    assert [path.name for path in export(Path("scored"), Path("out"))][1:4] == [
        "reference.txt",
        "reference.2.txt",
        "a%2Fb.txt",
    ]
    rows = pyarrow.parquet.read_table("out/sentences.parquet").to_pylist()
    expected = sacrebleu.sentence_chrf("nothing", [REFERENCES[7]]).score
    assert (rows[7]["chrf"], rows[7]["bleu"], rows[7]["missing_end"]) == (pytest.approx(expected), 0, 1)
    assert (rows[8]["chrf"], rows[8]["missing_end"], rows[8]["names_kept"]) == (100, 0, None)
    assert Path("scored/report.html").read_text().count("<mark>") == 1 + len(REFERENCES[7].split())
