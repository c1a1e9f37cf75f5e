"""A notebook is enough: classes from its cells, the commands as functions, and results that show themselves."""

import json
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest
from support import ROOT, read_results

import onevector
from onevector import OnevectorError

CELL = """\
import torch
from torch import nn
import onevector

SCALE = 1.0

class Bag(onevector.Encoder):
    def __init__(self, input_size, width):
        super().__init__()
        self.read = nn.Linear(input_size, width)

    def forward(self, x, mask):
        states = torch.tanh(SCALE * self.read(x))
        return onevector.Encoded(states, (states * mask[..., None]).sum(1))
"""


def executed(cells):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    return nbclient.execute(notebook, kernel_name="python3").cells


def test_a_class_from_a_cell_trains_in_workers_shows_its_results_and_opens_in_a_new_process(tiny):
    settings = '{"models": {"bag": {"encoder": Bag}, "mean": {"encoder": "mean"}}, "train.workers": 2}'
    run = f"onevector.run({str(tiny)!r}, {settings}, out='run')"
    edited = f"try:\n    {run}\nexcept onevector.OnevectorError as error:\n    print(error)"
    *_, shown, _, again, _, refused = executed([CELL, run, CELL, f"_ = {run}", "SCALE = 2.0", edited])
    html = shown.outputs[-1].data["text/html"]
    assert "<th>bag</th>" in html and "data:image/png" in html and len(shown.outputs[-1].data["text/plain"]) < 1000
    assert (
        "before these changed: the encoder's code" in refused.outputs[-1].text
        and "error" not in str(again.outputs).lower()
    )
    model = "run/models/bag/seed-1"
    with pytest.raises(OnevectorError, match="trust_code"):
        onevector.load(model)
    script = f"import onevector; print(onevector.load({model!r}, trust_code=True).encode(['the dog']).shape)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "(1, 16)\n"


@pytest.mark.parametrize("by_name", [False, True], ids=["the class", "__main__:Bag"])
def test_an_edited_class_that_has_no_source_is_trained_again(by_name, tiny, monkeypatch):
    def chrf(cell):
        namespace = {"__name__": "__main__"}
        exec(cell, namespace)
        monkeypatch.setattr(sys.modules["__main__"], "Bag", namespace["Bag"], raising=False)
        part = "__main__:Bag" if by_name else namespace["Bag"]
        onevector.run(tiny, {"models": {"bag": {"encoder": part}}}, out="run", overwrite=True)
        return read_results("run")["systems"]["bag"]["training"][0]["validation_loss"]

    assert chrf(CELL) == chrf(f"# Moved.\n{CELL}") != chrf(CELL.replace("torch.tanh", "torch.sin"))


def test_check_takes_a_class_and_its_options(capsys):
    class Leaky(onevector.Mixer):
        def __init__(self, width, reach: int = 0):
            super().__init__()
            self.reach = reach

        def forward(self, x, mask, state):
            return x.roll(-self.reach, 1) * mask[..., None], x[:, -1]

    with pytest.raises(OnevectorError, match="Leaky fails: .*later tokens"):
        onevector.check(Leaky, reach=1)
    with pytest.raises(OnevectorError, match="not an instance"):
        onevector.check(Leaky(4))
    onevector.check("mean")
    assert "ok    training" in capsys.readouterr().out


def test_results_are_a_plain_dict_and_report_and_export_do_what_the_commands_do(run_copy):
    results = onevector.report(run_copy, buckets=[15])
    assert json.loads(json.dumps(results)) == results == read_results(run_copy) and results["settings"]["buckets"] == [
        15
    ]
    assert list(onevector.report(run_copy, out="paper", systems={"attention": "Ours"})["systems"]) == ["Ours"]
    assert [path.name for path in onevector.export(run_copy, "x")][:2] == ["source.txt", "reference.txt"]


def test_a_published_run_is_drawn_by_its_name():
    published = read_results(ROOT / "reports/europarl")["systems"]["single-vector"]["buckets"]
    line = onevector.plot("europarl").axes[0].lines[0]
    assert list(line.get_ydata()) == pytest.approx([bucket["bleu"] for bucket in published if bucket["n"]])


def test_the_notebook_for_a_free_gpu_runs_at_tiny_sizes_and_resumes():
    notebook = nbformat.read(ROOT / "examples/free_gpu.ipynb", 4)
    cells = [
        cell.source
        for cell in notebook.cells
        if cell.cell_type == "code" and "install" not in cell.metadata.get("tags", [])
    ]
    tiny = {"data.path": "generated", "data.target_lang": "xx", "data.max_pairs": 600, "data.tokenizer.size": 300}
    tiny |= {"data.held_out.test": 4, "data.held_out.validation": 2, "model.width": 16, "model.embedding": 8}
    tiny |= {
        "train.steps": 4,
        "train.batch_tokens": 200,
        "train.accelerator": "cpu",
        "train.workers": 1,
        "evaluate.beam": 1,
    }
    settings, *rest = cells
    logged = "import logging; logging.getLogger('onevector').setLevel('INFO'); logging.basicConfig()"
    done = executed([settings, f"SETTINGS |= {tiny}", *rest, logged, *rest])
    assert "Already trained: attention" in str([cell.outputs for cell in done[-len(rest) :]])
    assert "image/png" in str(done[-1].outputs) and Path("onevector-runs/europarl/report.html").exists()
