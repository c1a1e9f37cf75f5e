"""examples/tour.ipynb, as a student finds it and with its solutions, at a reduced size."""

import ast
import re
import textwrap
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from support import ROOT, read_results

SMALL = '"train.steps": 5, "data.max_pairs": 100, "data.held_out.test": 4, "train.workers": 1, "train.threads": 1'
SOLUTIONS = (ROOT / "examples/tour_solutions.py").read_text()


def lab(solutions=""):
    notebook = nbformat.read(ROOT / "examples/tour.ipynb", as_version=4)
    answers = [node for node in ast.parse(solutions).body if isinstance(node, ast.FunctionDef)]
    for cell in notebook.cells:
        cell.source = cell.source.replace('"train.steps": 2500', SMALL).replace("range(2, 37)", "[2, 36]")
        for answer in answers:
            if gap := re.search(rf"^( *)def {answer.name}\(.*raise NotImplementedError", cell.source, re.M | re.S):
                cell.source = cell.source.replace(gap[0], textwrap.indent(ast.unparse(answer), gap[1]))
    return notebook


def verdicts(solutions, capsys):
    """Of the three checks, without the cells that need a model."""
    names = {}
    for cell in lab(solutions).cells:
        first, _, rest = cell.source.partition("\n")
        if first.startswith("%%writefile"):
            Path(first.split()[1]).write_text(rest)
        elif re.search(r"^def (check|share_kept|test_)", cell.source, re.M):
            exec(cell.source.removeprefix("%matplotlib inline"), names)
    return capsys.readouterr().out.splitlines()


def test_it_runs_with_the_solutions():
    notebook = NotebookClient(lab(SOLUTIONS), timeout=600).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    shown = [output.get("data", {}) for output in outputs]
    assert [output.get("text") for output in outputs].count("Correct.\n") == 3
    assert ["text/html" in data for data in shown].count(True) == 1  # the attention map
    assert ["image/png" in data for data in shown].count(True) == 2
    assert list(read_results("runs/tour")["systems"]) == ["single-vector", "attention", "my-memory", "my-attention"]


def test_an_exercise_that_is_not_done_says_so(capsys):
    assert [line.partition(" with")[0] for line in verdicts("", capsys)] == ["Not yet: replace the `raise` line"] * 3


@pytest.mark.parametrize(
    ("right", "wrong", "hint"),
    [
        ("/ len(pairs(sentence))", "/ len(pairs(output))", "Divide by the sentence's pairs"),
        ("mask.sum(1, keepdim=True)", "torch.full((len(mask), 1), mask.shape[1])", "its own length"),
        ("states.take_along_dim", "states.detach().take_along_dim", "gradients"),
        (" / values.shape[2] ** 0.5", "", "square root"),
        (" + prior", "", "add the prior"),
        ("-torch.inf", "0", "minus infinity"),
    ],
)
def test_a_usual_mistake_gets_its_hint(right, wrong, hint, capsys):
    (failed,) = [line for line in verdicts(SOLUTIONS.replace(right, wrong), capsys) if line != "Correct."]
    assert hint in failed
