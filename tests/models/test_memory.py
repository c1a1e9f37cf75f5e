"""Memories, built in and users' own."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from support import ROOT, cli, component, small_model, stage, write
from support.models import TOKENIZER, translator
from torch.testing import assert_close

import onevector
from onevector import OnevectorError
from onevector.data.tokenizer import END, START
from onevector.registry.checks import CHECKS, run_checks

QUERIES = ROOT / "examples" / "queries.py"
STATES = torch.arange(7.0).expand(2, -1)[..., None]  # each state is its own position
MASK = torch.arange(7) < torch.tensor([[7], [2]])


def slots_of(name, **options):
    values, mask, positions = component(name, "memory", **options).build(1, 1)(STATES, MASK)
    assert_close(values[..., 0][mask], positions[mask])
    return [row[used].tolist() for row, used in zip(positions, mask, strict=True)]


def test_slots_are_the_means_of_their_segments():
    assert slots_of("full") == [list(range(7)), [0, 1]]
    assert slots_of("fixed", slots=3) == [pytest.approx([1, 3.5, 5.5]), [0, 1]]
    assert slots_of("growing", stride=3) == [pytest.approx([1, 4, 6]), [0.5]]


@pytest.mark.parametrize("memory", [{"name": "fixed", "slots": 99}, {"name": "growing", "stride": 1}])
def test_a_slot_for_each_token_is_full_attention(memory):
    source, written = torch.randint(4, 30, (2, 7)) * MASK, torch.randint(4, 30, (2, 5))
    full, other = (small_model(attention="dot", position_prior=True, memory=m) for m in ({}, memory))
    assert_close(other(source, written), full(source, written))


def test_the_prior_pulls_towards_the_slots_positions():
    model = small_model(attention="dot", position_prior=True, memory={"name": "growing", "stride": 3})
    model.decoder.attention.query.weight.data.zero_()
    weights = model.decode(torch.randint(4, 30, (1, 9)), torch.randint(4, 30, (1, 9))).weights[0]
    assert weights.argmax(1).tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2]


def test_the_attention_map_spreads_a_slot_over_its_tokens():
    model, sentence = (
        translator(attention="dot", memory={"name": "growing", "stride": 2}),
        "the old dogs follow one cat",
    )
    found, source = model.attention(sentence), [*TOKENIZER.source.encode([sentence])[0], END]
    written = [START, *model.search([sentence], 5)[0].tokens]
    slots = model.model.decode(torch.tensor([source]), torch.tensor([written])).weights[0].detach().numpy()
    slot = np.arange(len(source)) // 2
    np.testing.assert_allclose(found.weights, slots[:, slot] / np.bincount(slot)[slot], atol=1e-5)


@pytest.mark.parametrize("name", ["full", "fixed", "growing", f"{QUERIES}:Queries"], ids=lambda name: name[-7:])
def test_sound_memories_pass_every_check(name):
    assert dict(run_checks(component(name, "memory"))) == dict.fromkeys(CHECKS)


@pytest.mark.parametrize(
    ("right", "wrong", "check", "cause"),
    [
        ("scores.masked_fill(~mask[:, None], -math.inf)", "scores", "padding", "Use the mask"),
        ("values, in_use,", "values, mask,", "shapes", "the slots' own mask"),
        ("torch.ones(", "torch.zeros(", "shapes", "at least one slot"),
        (", device=mask.device", "", "GPU", "device="),
        ("weights @ states", "weights.detach() @ states", "gradients", "queries.weight"),
    ],
)
def test_a_memorys_fault_is_named(right, wrong, check, cause):
    write("mine.py", QUERIES.read_text().replace(right, wrong))
    problems = {name: text for name, text in run_checks(component("mine.py:Queries", "memory")) if text}
    assert list(problems) == [check] and cause in problems[check]


def test_the_command_checks_a_memory_and_the_example_is_short():
    process = cli("check-encoder", f"{QUERIES}:Queries", "slots=3")
    assert process.returncode == 0 and process.stdout.count(b"ok  ") == len(CHECKS)
    assert len(QUERIES.read_text().splitlines()) < 40


def test_a_users_memory_is_stored_watched_trusted_and_measured(tiny):
    auxiliary = "\n    def auxiliary_loss(self):\n        return self.queries.weight.square().sum()\n"
    write("mine.py", QUERIES.read_text() + auxiliary)
    models = (
        "models.mine={attention: dot, memory: {name: 'mine.py:Queries', slots: 3}}",
        "models.g={attention: dot, memory: growing}",
    )
    systems = stage("run", tiny, *models).systems
    first, last = ({name: system.buckets[i] for name, system in systems.items()} for i in (0, 2))
    assert [(first[name].readable, last[name].readable) for name in ("single-vector", "mine")] == [(16, 16), (64, 64)]
    assert last["attention"].readable == pytest.approx(16 * (last["attention"].mean_length + 2))
    assert [system.most_slots for system in systems.values()] == [0, None, 3, None]
    assert "auxiliary_loss" in systems["mine"].training[0].history[-2] and Path("run/figures/memory.png").exists()

    write("mine.py", QUERIES.read_text())
    with pytest.raises(OnevectorError, match="the memory's code"):
        stage("train", tiny, *models)
    Path("mine.py").unlink()
    folder = shutil.move("run/models/mine/seed-1", "elsewhere")
    with pytest.raises(OnevectorError, match="runs the memory.*--trust-code"):
        onevector.load(folder)
    assert onevector.load(folder, trust_code=True).attention("the dog").weights.sum(1) == pytest.approx(1)


def test_an_encoder_is_no_memory():
    with pytest.raises(OnevectorError, match="no memory named 'Slots'.*onevector.Memory"):
        component(f"{ROOT}/examples/slots.py:Slots", "memory")
