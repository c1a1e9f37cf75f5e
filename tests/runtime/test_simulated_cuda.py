"""Every kind of model, search and study on CPU tensors that claim to be on CUDA."""

import pytest
import torch
from support import small_model
from support.models import (
    KINDS,
    MIXERS,
    SHORT,
    TOKENIZER,
    batch_of,
    label,
    lively_model,
)
from support.simulated_cuda import CUDA, SimulatedCuda
from support.waits import CountingCuda

import onevector
from onevector import studies
from onevector.config import loading
from onevector.data.prepare import prepare
from onevector.model.search import ModelStepper, beam_search
from onevector.runtime.progress import no_progress
from onevector.storage.model_folder import ModelMetadata
from onevector.training.datamodule import to_device
from onevector.translator import Translator

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="the tests marked gpu use the real one")


def test_the_simulation_refuses_mixed_devices_and_counts_waits():
    with CountingCuda() as device:
        x = torch.ones(3, device=CUDA)
        assert (x[1:] * torch.tensor(2.0)).is_cuda and not x.cpu().is_cuda and device.synchronizations == 1
        for wrong in (lambda: x + torch.arange(3), lambda: torch.cat([x, torch.ones(1)]), x.numpy):
            with pytest.raises((RuntimeError, TypeError), match="cuda:0"):
                wrong()
        assert [x.sum().item(), len(x[x > 0]), len(x[[0]])] == [3, 3, 1] and device.synchronizations == 4


@pytest.mark.parametrize("fast", [False, True], ids=["plain", "fast"])
@pytest.mark.parametrize("settings", KINDS + MIXERS, ids=label)
def test_a_training_step_never_waits_and_equals_the_cpus(settings, fast):
    model, batch = small_model(**settings), batch_of((3, 4), (9, 7))
    expected = model.loss(batch).item()
    model.set_fast_path("gpu" if fast else None)
    with CountingCuda() as device:
        model.to(CUDA)
        before = device.synchronizations
        loss = model.loss(to_device(batch, CUDA))
        loss.backward()
        assert loss.is_cuda and device.synchronizations == before
        assert loss.item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("settings", KINDS, ids=label)
def test_the_translator_works_and_equals_the_cpus(settings):
    model = Translator(small_model(len(TOKENIZER.target), **settings), TOKENIZER)
    expected = [found.score for found in model.search(SHORT[:2], 2)], model.sizes(SHORT[:2]).tolist()
    with SimulatedCuda():
        model.model.to(CUDA)
        assert [found.score for found in model.search(SHORT[:2], 2, approximate=True)] == pytest.approx(
            expected[0], abs=1e-3
        )
        assert model.sizes(SHORT[:2]).tolist() == expected[1] and model.encode(SHORT[:2]).shape == (
            2,
            settings.get("summary_size", 16),
        )
        found = model.attention_map("the", [5, 6])
        has_map = settings.get("attention") not in (None, "none", "linear")
        assert found.weights.sum(1) == pytest.approx(1) if has_map else found is None


@pytest.mark.parametrize("settings", MIXERS, ids=label)
def test_a_decoder_only_model_searches_as_on_the_cpu(settings):
    model = Translator(small_model(len(TOKENIZER.target), **settings), TOKENIZER)
    scores, sizes = [found.score for found in model.search(SHORT[:2], 2)], model.sizes(SHORT[:2]).tolist()
    with SimulatedCuda():
        model.model.to(CUDA)
        assert [found.score for found in model.search(SHORT[:2], 2)] == pytest.approx(scores, abs=1e-3)
        assert model.sizes(SHORT[:2]).tolist() == sizes


@torch.no_grad()
def test_search_waits_once_a_step():
    model, steps = lively_model(30, attention="dot", position_prior=True), []
    model.decoder.rnn.register_forward_hook(lambda *_: steps.append(1))
    with CountingCuda() as device:
        stepper = ModelStepper(model.to(CUDA), torch.randint(4, 30, (64, 9), device=CUDA))
        caps, before = torch.arange(64, device=CUDA), device.synchronizations
        found = beam_search(stepper, caps, 5, banned=[1])
        assert len({len(each.tokens) for each in found}) > 5 and len(steps) > 20
        assert device.synchronizations - before <= len(steps) + 3


@pytest.mark.parametrize("name", ["joined", "loss", "probe", "path", "cost", "speed"])
def test_every_study_runs(name, tiny, finished, monkeypatch):
    monkeypatch.setattr("onevector.studies.probe.measure.__defaults__", (3,))
    monkeypatch.setattr("onevector.studies.cost.LENGTHS", [16])
    # Only a real card can answer these.
    for function, answer in (
        ("get_device_name", "a GPU"),
        ("memory_allocated", 0),
        ("max_memory_allocated", 1),
        ("reset_peak_memory_stats", None),
    ):
        monkeypatch.setattr(torch.cuda, function, lambda *_, answer=answer: answer)
    experiment, folder = loading.load(tiny, ["evaluate.beam=1"]), finished / "models/attention/seed-1"
    model, prepared = onevector.load(folder), prepare(experiment.data, no_progress)
    data = experiment.data.model_copy(
        update={"held_out": experiment.data.held_out.model_copy(update={"buckets": [80]})}
    )
    context = studies.Context(
        model, ModelMetadata.read(folder).recipe, {}, prepared, data, experiment.evaluate, prepared.sentences("test")
    )
    with SimulatedCuda():
        model.model.to(CUDA)
        found = studies.run(name, context)
    assert found and not getattr(found, "stopped", None)
