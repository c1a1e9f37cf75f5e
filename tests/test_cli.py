import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from support import ATTENTION, ROOT, cli, refusal, write

import onevector
from onevector.config import loading

SENTENCES = ["the dog sees one cat", "", "two birds follow thé king\u2028and\rmore"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_translate_gives_one_line_for_each_line(encoding, finished):
    folder = shutil.copytree(finished / ATTENTION, "a copy é")
    expected = onevector.load(folder).translate(SENTENCES, beam=3)
    process = cli("translate", folder, "--beam", 3, "--batch-size", 1, input="\r\n".join(SENTENCES).encode(encoding))
    assert process.stdout.decode().split("\n") == [*expected, ""] and not process.stderr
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
    process = cli(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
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
onevector.run("demo", ["train.steps=2", "data.max_pairs=200", "evaluate.beam=1", "train.workers=2"])
"""
    subprocess.run([sys.executable, write("use.py", script)], env=os.environ | {"PYTHONPATH": "site"}, check=True)
    assert (tmp_path / "runs/demo/report.html").exists()
