"""A command replaces or deletes only a file that it wrote, for the same work."""

import shutil
from pathlib import Path

import pytest
from support import ATTENTION, ROOT, read_results, stage, write
from support.scores import REFERENCES, SOURCES

import onevector
from onevector import OnevectorError
from onevector.runs.export import export
from onevector.runs.ownership import RECORD
from onevector.runs.report import report


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock"}


def score(out, names="a", part=slice(0, 40)):
    onevector.score(SOURCES[part], REFERENCES[part], dict.fromkeys(names, REFERENCES[part]), out=out)
    return Path(out)


@pytest.fixture(params=["recorded", "from an earlier release"])
def age(request):
    """Makes a folder one that has no record of its files."""
    return lambda folder: request.param == "recorded" or (Path(folder) / RECORD).unlink()


COMMANDS = {"score": score, "report": lambda out: report([score("other")], {}, Path(out))}


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_a_users_file_is_never_deleted_and_is_named_if_it_is_in_the_way(command, age):
    for name in ("figures/sizes.svg", "tables/training.csv", "notes.txt", "tables/scores.csv"):
        write(f"mine/{name}", "my own")
    before = contents("mine")
    with pytest.raises(OnevectorError, match="mine/tables/scores.csv is not as onevector wrote it"):
        command("mine")
    assert contents("mine") == before
    del before[Path("mine/tables/scores.csv")]
    Path("mine/tables/scores.csv").unlink()
    command("mine")
    age("mine")
    command("mine")
    report([Path("mine")], {"buckets": [9]})
    assert before.items() < contents("mine").items()


def test_a_table_that_the_user_has_edited_is_theirs():
    write(score("out") / "tables/scores.tex", "polished")
    for again in (lambda: score("out"), lambda: report([Path("out")], {})):
        with pytest.raises(OnevectorError, match="scores.tex is not as onevector wrote it"):
            again()
    assert Path("out/tables/scores.tex").read_text() == "polished"


def test_other_work_is_refused_and_the_same_work_is_replaced(age):
    age(score("one", "ab"))
    before, two, same_test = contents("one"), score("two", "b", slice(40, 80)), score("three", "c")
    for other in (lambda: score("one", "ab", slice(40, 80)), lambda: score("one", "a")):
        with pytest.raises(OnevectorError, match="one/.* is from other work"):
            other()
    for folder in (two, same_test):
        with pytest.raises(OnevectorError, match="is from other work"):
            report([folder], {}, Path("one"))
    assert contents("one") == before
    assert list(read_results(score("one", "abc"))["systems"]) == ["a", "b", "c"]


def test_a_report_for_a_paper_can_be_drawn_again_with_other_systems():
    for systems in ({"a": "First", "b": "Second"}, {"b": "Ours"}):
        report([score("one", "ab")], {}, Path("paper"), systems)
    assert list(read_results("paper")["systems"]) == ["Ours"] and not Path("paper/tables/paired-tests.csv").exists()


def test_an_export_replaces_only_the_same_export(age):
    export(score("one"), Path("x"))
    age("x")
    write("x/b.txt", "mine")
    before = contents("x")
    with pytest.raises(OnevectorError, match="is from other work"):
        export(score("two", "b", slice(40, 80)), Path("x"))
    with pytest.raises(OnevectorError, match="x/b.txt is not as onevector wrote it"):
        export(score("one", "ab"), Path("x"))
    assert contents("x") == before
    Path("x/b.txt").unlink()
    assert Path("x/b.txt") in export(Path("one"), Path("x"))


def test_a_run_is_refused_before_it_trains(tiny):
    write("run/figures/training.png", "my own")
    with pytest.raises(OnevectorError, match="training.png is not as onevector wrote it"):
        stage("run", tiny)
    assert not Path("run/models").exists()


@pytest.mark.parametrize(
    "name", ["notes.txt", "translations/mine.txt", "logs/plot.png", "checkpoints/kept.safetensors"]
)
def test_training_again_deletes_nothing_of_the_users_in_a_models_folder(name, tiny, run_copy):
    path = write(run_copy / ATTENTION / name, "my own")
    with pytest.raises(OnevectorError, match=f"{name} is not onevector's"):
        stage("train", tiny, retrain=["attention"])
    (run_copy / ATTENTION / "best.safetensors").unlink()
    (run_copy / ATTENTION / "checkpoints/last.safetensors").unlink()
    stage("train", tiny)  # which resumes
    assert path.read_text() == "my own" and not list(run_copy.rglob("next-*"))


def test_damaged_results_are_made_again(tiny, run_copy, finished):
    for name in ("results.json", "counts.npz"):
        write(run_copy / name, "{")
    assert onevector.run(tiny, out=run_copy) == read_results(finished)


def test_a_committed_report_with_a_figure_and_no_page_redraws():
    folder = Path(shutil.copytree(ROOT / "reports/cost", "cost", ignore=shutil.ignore_patterns("*.html", RECORD)))
    write(folder / "figures/sizes.png", (folder / "figures/cost.png").read_bytes())
    report([folder], {})
    assert (folder / "report.html").exists() and (folder / "figures/sizes.png").exists()
