"""Memories, built in and users' own."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from support import ROOT, check_names, cli, component, small_model, stage, write
from support.models import TOKENIZER, translator
from torch.testing import assert_close

import onevector
from onevector import OnevectorError
from onevector.config.kinds import KINDS
from onevector.data.tokenizer import END, START
from onevector.evaluation.examples import Examples
from onevector.parts.checks import run_checks

QUERIES = ROOT / "examples" / "queries.py"
DROPS = ROOT / "examples" / "drop_tokens.py"
BROKEN = ROOT / "tests/support/broken_parts.py"
STATES = torch.arange(7.0).expand(2, -1)[..., None]  # each state is its own position
MASK = torch.arange(7) < torch.tensor([[7], [2]])


def slots_of(name, **options):
    values, mask, positions = component(name, "memory", **options).build(1)(STATES, MASK)
    assert_close(values[..., 0][mask], positions[mask])
    return [row[used].tolist() for row, used in zip(positions, mask, strict=True)]


def test_slots_are_the_means_of_their_segments():
    assert slots_of("full") == [list(range(7)), [0, 1]]
    assert slots_of("fixed", slots=3) == [pytest.approx([1, 3.5, 5.5]), [0, 1]]
    assert slots_of("growing", stride=3) == [pytest.approx([1, 4, 6]), [0.5]]


@pytest.mark.parametrize(("by_position", "places"), [(True, [[1, 5], [0, 1]]), (False, [[3, 3], [0.5, 0.5]])])
def test_queries_with_no_preference_read_their_own_part_of_the_source_or_all_of_it(by_position, places):
    memory = component("queries", "memory", slots=2, by_position=by_position).build(1)
    if by_position:
        memory.log_pull.data.fill_(8)
    values, mask, positions = memory(STATES, MASK)  # the norm makes all states of width 1 alike
    assert mask.all() and positions.tolist() == [pytest.approx(row) for row in places]
    assert_close(values[..., 0], positions)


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


@pytest.mark.parametrize(
    "name", [*KINDS["memory"].built_in, f"{QUERIES}:Queries", f"{DROPS}:DropTokens"], ids=lambda name: name[-7:]
)
def test_sound_memories_pass_every_check(name):
    assert dict(run_checks(component(name, "memory"))) == dict.fromkeys(check_names(component(name, "memory")))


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
    process = cli("check", f"{QUERIES}:Queries", "slots=3")
    assert process.returncode == 0 and process.stdout.count(b"ok  ") == len(check_names(component("full", "memory")))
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


@pytest.mark.figures
def test_size_is_counted_from_what_the_decoder_is_given(tiny):
    models = {
        "thin": "{summary_size: 5}",
        "narrow": "{attention: dot, summary_size: 0, memory: {name: fixed, slots: 3, size: 4}}",
        "matrix": "{attention: linear, memory: {name: matrix, keys: 6, values: 5}}",
        "many": "{attention: dot, memory: {name: fixed, slots: 256}}",
        "drops": f"{{attention: dot, memory: '{DROPS}:DropTokens'}}",
    }
    results = stage("run", tiny, f"models={{{', '.join(f'{name}: {entry}' for name, entry in models.items())}}}")
    thin, narrow, matrix, many, drops = (system.buckets[2] for system in results.systems.values())
    assert (thin.readable, narrow.readable, matrix.readable) == (5, 12, 16 + 30)
    assert many.readable == pytest.approx(16 * (1 + many.tokens))
    assert drops.slots == pytest.approx(drops.tokens / 2, abs=0.5) and drops.readable == 16 * (1 + drops.slots)
    assert [system.most_slots for system in results.systems.values()] == [0, 3, 6, 256, None]
    assert [system.settings["model.position_prior"] for system in results.systems.values()][1:3] == [True, False]
    assert onevector.load("run/models/thin/seed-1").encode(["the dog"]).shape == (1, 5)


def run_with(name, tiny, *more):
    return stage("run", tiny, f"models={{mine: {{attention: dot, memory: '{BROKEN}:{name}'}}}}", *more)


@pytest.mark.parametrize(
    ("name", "message"),
    [("KeepsPadding", "padding a sentence changes"), ("NanWhenLong", r"at a length of 3\d, values holds NaN")],
)
def test_a_memory_that_would_draw_a_false_curve_is_refused_before_training(name, message, tiny):
    with pytest.raises(OnevectorError, match=f"The memory .*:{name} does not work: {message}"):
        run_with(name, tiny, "train.max_length=12")
    assert not Path("run/models").exists()


@pytest.mark.parametrize(("name", "has_map"), [("Detached", False), ("Limited", True)])
def test_an_odd_but_correct_memory_gets_its_report(name, has_map, tiny):
    assert run_with(name, tiny).systems["mine"].most_slots is None
    assert bool(Examples.load(Path("run")).examples[0].attention) == has_map and Path("run/report.html").exists()


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize(
    ("name", "message"),
    [("NanWhenLong", r"the memory .*NanWhenLong gives NaN .* of 99 words"), ("Limited", "raises ValueError.*line")],
)
def test_a_failure_in_search_names_the_model_and_never_gives_an_empty_output(name, message, fast):
    model = translator(attention="dot", memory=f"{BROKEN}:{name}")
    model.name, model.fast_path = "runs/mine", fast
    with pytest.raises(OnevectorError, match=f"runs/mine:? {message}"):
        model.translate(["the dog", "the " * 99])
