"""examples/tour.ipynb, as a student finds it and with its solutions, at a reduced size."""

import inspect
import re
import runpy
from pathlib import Path

import pytest
from nbclient import NotebookClient
from support import ROOT, read_results

from onevector.model.seq2seq import Seq2Seq

SMALL = '"train.steps": 5, "data.max_pairs": 100, "data.held_out.test": 4, "train.workers": 1, "train.threads": 1'
SOLUTIONS = (ROOT / "examples/tour_solutions.py").read_text()


def lab(solutions=""):
    notebook = runpy.run_path(ROOT / "tools/run_lab.py")["with_answers"](solutions)
    for cell in notebook.cells:
        cell.source = re.sub(r'"train.steps": \d+', SMALL, cell.source).replace("range(2, 37)", "[2, 36]")
    return notebook


def test_it_is_saved_with_its_outputs():
    cells = [cell for cell in lab().cells if cell.cell_type == "code"]
    outputs = [output for cell in cells for output in cell.outputs]
    assert all(cell.execution_count for cell in cells) and not any(each.output_type == "error" for each in outputs)
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 2
    assert any(output.get("text", "").strip() == inspect.getsource(Seq2Seq.remember).strip() for output in outputs)


def verdicts(solutions, capsys):
    """Of the four checks, without the cells that need a model."""
    names = {}
    for cell in lab(solutions).cells:
        first, _, rest = cell.source.partition("\n")
        if first.startswith("%%writefile"):
            Path(first.split()[1]).write_text(rest)
        elif re.search(r"^def (check|share_kept|write|test_)", cell.source, re.M):
            exec(cell.source.removeprefix("%matplotlib inline"), names)
    return capsys.readouterr().out.splitlines()


def test_it_runs_with_the_solutions():
    notebook = NotebookClient(lab(SOLUTIONS), timeout=600).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    shown = [output.get("data", {}) for output in outputs]
    assert [output.get("text") for output in outputs].count("Correct.\n") == 4
    assert ["text/html" in data for data in shown].count(True) == 1  # the attention map
    assert ["image/png" in data for data in shown].count(True) == 2
    assert list(read_results("runs/tour")["systems"]) == ["single-vector", "attention", "my-memory", "my-attention"]


def test_an_exercise_that_is_not_done_says_so(capsys):
    assert [line.partition(" with")[0] for line in verdicts("", capsys)] == ["Not yet: replace the `raise` line"] * 4


@pytest.mark.parametrize(
    ("right", "wrong", "hint"),
    [
        ("/ len(pairs(sentence))", "/ len(pairs(output))", "Divide by the sentence's pairs"),
        ("mask.sum(1, keepdim=True)", "torch.full((len(mask), 1), mask.shape[1])", "its own length"),
        ("states.take_along_dim", "states.detach().take_along_dim", "gradients"),
        (" / values.shape[2] ** 0.5", "", "square root"),
        (" + prior", "", "add the prior"),
        ("-torch.inf", "0", "minus infinity"),
        ("value - key @ matrix", "value", "what the key gives now"),
    ],
)
def test_a_usual_mistake_gets_its_hint(right, wrong, hint, capsys):
    (failed,) = [line for line in verdicts(SOLUTIONS.replace(right, wrong), capsys) if line != "Correct."]
    assert hint in failed
