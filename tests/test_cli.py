import os
import select
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support import ATTENTION, COMMAND, ROOT, cli, refusal, write
from support.scores import REFERENCES, spoil, summary

import onevector
from onevector.config import loading
from onevector.data.prepare import prepare
from onevector.evaluation.results import Results
from onevector.reporting.terminal import print_summary
from onevector.runtime.progress import no_progress
from onevector.storage.text import lines_as_they_come

SENTENCES = ["the dog sees one cat", "", "two birds follow thé king\u2028and\rmore"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_translate_gives_one_line_for_each_line(encoding, finished):
    folder = shutil.copytree(finished / ATTENTION, "a copy é")
    expected = onevector.load(folder).translate(SENTENCES, beam=3)
    process = cli("translate", folder, "--beam", 3, "--batch-size", 1, input="\r\n".join(SENTENCES).encode(encoding))
    assert process.stdout.decode().split("\n") == [*expected, ""] and b"has no token for" in process.stderr
    assert [bool(line) for line in expected] == [True, False, True]


@pytest.mark.parametrize(
    ("text", "message"),
    [(b"ok\n\xe9t\xe9\n", "standard input, line 2: not UTF-8"), (b"a " * 9_000_000, "line 1: longer than the limit")],
    ids=["latin-1", "endless"],
)
def test_translate_refuses_bad_input(text, message, finished):
    assert message in refusal(cli("translate", finished / ATTENTION, input=text))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["translate", "nowhere"], "A MODEL_DIR looks like"),
        (["translate", "en-fr/attention", "--device", "gpu"], "use 'cuda'"),
        (["report", "nowhere"], "results.json"),
        (["run", "demo", "train.stepz=1"], "Did you mean 'steps'"),
        (["score", "--source", "s", "--reference", "r", "a=b", "--out", "o"], "Cannot read s"),
        (["score", "--source", "s", "--reference", "r", "b", "--out", "o"], "NAME=FILE"),
    ],
)
def test_mistakes_get_one_line_and_leave_nothing(arguments, message, tmp_path):
    shown = refusal(cli(*arguments))
    assert message in shown and shown.count("\n") == 1 and not list(tmp_path.iterdir())


def test_a_terminal_without_accents_still_gets_its_table():
    files = ["--source", write("text", "a b c d\n"), "--reference", "text", "été=text", "--out", "o"]
    process = cli("score", *files, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert process.returncode == 0 and b"100.00" in process.stdout


def imported_by(*arguments):
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    process = subprocess.run([*COMMAND, *arguments], env=environment, capture_output=True)
    assert process.returncode == 0
    return {line.rpartition("|")[2].strip() for line in process.stderr.decode().splitlines()}


def test_help_and_report_import_nothing_heavy(run_copy):
    assert not imported_by("--help") & {"torch", "numpy", "pydantic", "matplotlib"}
    shutil.rmtree(run_copy / "models")
    assert imported_by("report", run_copy) & {"torch", "datasets", "matplotlib"} == {"matplotlib"}


def test_the_wheel_runs_the_demo_away_from_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall("site")
    assert {path.stem for path in tmp_path.glob("site/onevector/configs/*")} == set(loading.bundled())
    script = """
import onevector
assert "site/onevector" in onevector.__file__
onevector.run("demo", ["train.steps=2", "data.max_pairs=200", "evaluate.beam=1", "train.workers=2", "model.width=8"])
from onevector.runs import published
assert all(onevector.plot(name) for name in published.WITH_LINES)
"""
    subprocess.run([sys.executable, write("use.py", script)], env=os.environ | {"PYTHONPATH": "site"}, check=True)
    assert (tmp_path / "runs/demo/report.html").exists()


def test_a_source_tree_runs_uninstalled_and_without_datasets_or_flask(tiny, finished):
    script = """
import importlib.metadata, sys
find = importlib.metadata.Distribution.from_name
absent = ["datasets", "flask", "waitress", "huggingface_hub", "transformers"]
importlib.metadata.Distribution.from_name = lambda name: find("absent" if name in ["onevector", *absent] else name)
sys.modules.update(dict.fromkeys(absent))
from onevector.cli import main
main()
"""
    folder = prepare(loading.load(tiny).data, no_progress).folder
    command = [sys.executable, "-c", script, "run", tiny, f"data.path={folder}", "models={a: {}}", "train.steps=1"]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT / "src")}, check=True)
    assert "onevector 0.1.0" in Path("runs/tiny/report.html").read_text()


def test_translate_answers_each_line_of_a_slow_pipe(finished):
    expected = onevector.load(finished / ATTENTION).translate(["the dog", "one cat"])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "translate", finished / ATTENTION], text=True, **pipes) as process:
        for line, wanted in zip(["the dog", "one cat"], expected, strict=True):
            print(line, file=process.stdin, flush=True)
            assert select.select([process.stdout], [], [], 200)[0] and process.stdout.readline() == wanted + "\n"
        assert process.communicate() == ("", "")


def test_a_file_arrives_in_large_batches():
    with write("text", "the dog sees one cat\n" * 5000).open("rb") as file:
        assert [len(batch) for batch in lines_as_they_come(file, "text")] == [5000]


def test_of_a_repeated_option_the_last_counts_with_a_warning(run_copy):
    process = cli("report", run_copy, "--buckets", "5", "--buckets=15")
    assert b"Warning: --buckets is given more than once, so 15 counts." in process.stderr
    assert Results.load(run_copy).settings.buckets == [15]


def test_misuse_of_the_python_api_is_explained(finished):
    with pytest.raises(onevector.OnevectorError, match="'gpu'.*use 'cuda'"):
        onevector.load(finished / ATTENTION, device="gpu")
    with pytest.raises(onevector.OnevectorError, match=r"one string. Pass a list, \['a=1'\]"):
        onevector.run("demo", overrides="a=1")
    with pytest.raises(onevector.OnevectorError, match="Did you mean 'attention'"):
        onevector.build("demo", model="atention")


def test_a_narrow_terminal_splits_the_table_and_breaks_no_word(finished, monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "32")
    print_summary(Results.load(finished))
    table = capsys.readouterr().out.partition("Retention is")[0].split()
    assert {"1-10*", "11-20*", "21-30*", "All", "Retention"} <= set(table) and table.count("single-vector") >= 2


def test_thirteen_systems_get_one_table_and_a_few_lines_within_100_columns(capsys, monkeypatch):
    monkeypatch.delenv("COLUMNS", raising=False)
    outputs = {f"a-system-named-{i}": [spoil(REFERENCES, lambda s, i=i: i * len(s.split()) / 900)] for i in range(13)}
    print_summary(summary(**outputs))
    shown = capsys.readouterr().out.splitlines()
    assert max(map(len, shown)) <= 100 and len(shown) < 30 and sum(line.startswith("Sentences") for line in shown) == 1
