"""A decoder-only model works wherever another does."""

import shutil
from pathlib import Path

import lightning
import pytest
from support import ROOT, newest_checkpoint, read_results, stage, weights_of, write
from torch.testing import assert_close

import onevector
from onevector import OnevectorError
from onevector.evaluation.results import Results
from onevector.model.search import beam_search
from onevector.reporting.page import sections

FADING = f"{ROOT}/examples/fading.py:Fading"
MODELS = f"models={{fixed: {{mixers: [mamba2, '{FADING}']}}, hybrid: {{mixers: [gated-delta, attention]}}}}"
HYBRID = "models/hybrid/seed-1"
pytestmark = pytest.mark.xdist_group("decoder-only")


@pytest.fixture(scope="module")
def trained(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixers") / "run"
    onevector.run(tiny, [MODELS, "report.control=hybrid"], out=folder)
    return folder


def test_its_state_is_counted_and_said_to_grow_or_not(trained):
    fixed, hybrid = read_results(trained)["systems"].values()
    assert fixed["readable"] == fixed["most_readable"] == 4 * 32 * 8 + 3 * (32 + 2 * 32) + 32 * 16
    assert (fixed["grows"], hybrid["grows"]) == (False, True) and "control" in sections(Results.load(trained))


def test_a_batch_of_large_states_is_split_and_translates_as_before(trained, monkeypatch):
    model = onevector.load(trained / HYBRID, device="cpu")
    sentences = ["two birds", "", "the old dogs follow one cat", "one cat", "the dogs follow two birds"]
    batches = []

    def search(stepper, caps, *settings):
        batches.append(len(caps))
        return beam_search(stepper, caps, *settings)

    monkeypatch.setattr("onevector.translator.beam_search", search)
    whole = model.translate(sentences, beam=2)
    largest = model.sizes(sentences)[:, 2].max()
    monkeypatch.setattr("onevector.translator._CPU_STATE_NUMBERS", 5 * largest)
    assert model.translate(sentences, beam=2) == whole
    assert batches == [4, 2, 2]


def test_it_resumes_to_the_same_weights(tiny, trained):
    shutil.copytree(trained, "run")
    for name in ("best.safetensors", "checkpoints/last.safetensors"):
        Path("run", HYBRID, name).unlink()
    stage("train", tiny, MODELS)
    assert weights_of("run") == weights_of(trained)


def test_two_devices_give_the_weights_of_one(tiny):
    settings = "models={hybrid: {mixers: [gated-delta, attention]}}", "model.dropout=0", "train.steps=3"
    settings += "train.optimizer=adadelta", "train.learning_rate=1"
    stage("train", tiny, *settings, out="one")
    stage("train", tiny, *settings, "train.devices=2", out="two")
    assert_close(*(newest_checkpoint(Path(out, HYBRID)).weights for out in ("one", "two")), atol=1e-4, rtol=1e-3)


def test_it_is_a_start_and_an_outside_system(tiny, trained):
    parent = trained / HYBRID
    settings = f"models={{more: {{mixers: [gated-delta, attention], train: {{init_from: '{parent}'}}}}}}"
    more, outside = stage("run", tiny, settings, f"evaluate.systems.before={parent}").systems.values()
    before = Results.load(trained).systems["hybrid"]
    assert outside.chrf == before.chrf and more.training[0].validation_loss < before.training[0].validation_loss


def test_it_is_built_saved_and_loaded(tiny):
    module, data = onevector.build(tiny, [MODELS])
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    lightning.Trainer(max_steps=2, **quiet).fit(module, data)
    module.save("saved")
    model = onevector.load("saved", trust_code=True)
    assert len(model.translate(["the old dogs follow one cat", "two birds"], beam=3)) == 2
    with pytest.raises(OnevectorError, match="no encoder"):
        model.encode(["two birds"])


def test_a_study_that_cannot_apply_says_why_and_the_cost_study_times_a_step(tiny, trained, monkeypatch, caplog):
    monkeypatch.setattr("onevector.studies.cost.LENGTHS", [16, 32])
    monkeypatch.setattr("onevector.studies.cost._TIMING_SECONDS", 0)
    shutil.copytree(trained, "run")
    results = stage("run", tiny, MODELS, "studies=[probe, path, loss, cost]")
    assert (
        set(results.first.studies_left_out) == {"probe", "path"} and "probe study of fixed is left out: " in caplog.text
    )
    cost = sections(results)["cost"]
    assert "fixed needs no more state" in cost.conclusion and "hybrid" not in cost.conclusion
    assert cost.table.header[-1].startswith("Time to generate") and float(cost.table.rows[0][-1]) > 0


def test_the_cost_study_counts_every_tensor_of_an_encoders_state(tiny, monkeypatch):
    monkeypatch.setattr("onevector.studies.cost.LENGTHS", [16, 32])
    code = """\
import torch
from onevector import Encoded, Encoder

class Reader(Encoder):
    def __init__(self, input_size, width):
        super().__init__()
        self.lstm = torch.nn.LSTM(input_size, width, batch_first=True)

    def forward(self, x, mask):
        states = self.lstm(x)[0]
        return Encoded(states, states[torch.arange(len(x)), mask.sum(1) - 1])

    def step(self, x, state):
        output, state = self.lstm(x[:, None], state)
        return output[:, 0], state
"""
    results = stage("run", tiny, f"models={{a: {{encoder: '{write('reader.py', code)}:Reader'}}}}", "studies=[cost]")
    assert [row["carried"] for row in results.first.studies["cost"]["lengths"]] == [2 * 16] * 2
