import re
import shutil
import sys
from pathlib import Path

import pytest
import torch
from support import ENCODERS, ROOT, check_names, cli, component, refusal, stage, weights_of, write
from support.models import (
    VARIATIONAL,
)
from torch.testing import assert_close

import onevector
from onevector import OnevectorError
from onevector.parts.checks import run_checks
from onevector.runs.jobs import Job
from onevector.storage.model_folder import ModelMetadata

BROKEN = ROOT / "tests/support/broken_parts.py"
EXAMPLE = ROOT / "examples" / "slots.py"
FAULTS = {
    "replay": ("CountsItsCalls", "changes self.calls"),
    "shapes": ("WideSummary", "summary is .*128.* but must be"),
    "repeatability": ("Noisy", "self.training"),
    "padding": ("ReadsPadding", "Use the mask"),
    "the rest of the batch": ("ReadsOtherSentences", "batch normalisation"),
    "one token": ("NeedsTwoTokens", r"broken_parts.py, line \d+"),
    "500 tokens": ("FixedPositions", "table of positions"),
    "gradients": ("UnusedLayer", "spare.weight"),
    "save and load": ("LayersInAList", "ModuleList"),
    "GPU": ("ArangeOnTheHost", r"broken_parts.py, line \d+.*device=mask.device"),
    "training": ("CannotLearn", "barely tells"),
}


def build(name, **options):
    return component(name, **options).build(8, 16)


@pytest.mark.parametrize(
    "config",
    [
        {"name": name}
        for name in [
            *ENCODERS,
            f"{EXAMPLE}:Slots",
            f"{BROKEN}:Sound",
            f"{BROKEN}:OwnEmbeddings",
            f"{VARIATIONAL}:Variational",
        ]
    ]
    + [{"name": "lstm", "layers": 2}, {"name": "gru", "directions": 1, "reverse": True}]
    + [{"name": "scan", "reverse": True}],
    ids=lambda config: " ".join(map(str, config.values()))[-20:],
)
def test_sound_encoders_pass_every_check(config):
    assert dict(run_checks(component(**config))) == dict.fromkeys(check_names(component(**config)))


@pytest.mark.parametrize("check", check_names(component("lstm")))
def test_each_check_catches_its_fault_and_no_other(check):
    name, cause = FAULTS[check]
    problems = {key: text for key, text in run_checks(component(f"{BROKEN}:{name}")) if text}
    assert list(problems) == [check] and re.search(cause, problems[check])


@pytest.mark.parametrize(("name", "cause"), [("ReadsLengths", "look for .item"), ("DrawsFromPython", "random numbers")])
def test_a_false_claim_to_be_replayable_is_caught(name, cause):
    assert cause in dict(run_checks(component(f"{BROKEN}:{name}")))["replay"]


def test_a_subclass_does_not_inherit_the_claim():
    assert component("full", "memory").cls.replayable
    assert "replay" not in check_names(component(f"{BROKEN}:Limited", "memory"))


def test_the_command_fails_when_a_check_does():
    process = cli("check", f"{BROKEN}:ReadsPadding")
    assert "fails: padding" in refusal(process) and b"ok    shapes" in process.stdout


@pytest.mark.parametrize(
    ("name", "options"),
    [("scan", {}), ("scan", {"reverse": True}), ("lstm", {"directions": 1, "layers": 2}), ("gru", {"directions": 1})],
)
@torch.no_grad()
def test_streaming_agrees_with_the_whole_sentence_at_2000_tokens(name, options):
    encoder, x = build(name, **options), torch.randn(2, 2000, 8)
    whole, carried, states, sizes = encoder(x, torch.ones(2, 2000, dtype=torch.bool)), None, {}, set()
    for position in sorted(range(2000), reverse=options.get("reverse", False)):
        states[position], carried = encoder.step(x[:, position], carried)
        sizes.add(carried.numel())
    assert_close(torch.stack([states[i] for i in range(2000)], 1), whole.states, atol=1e-4, rtol=0)
    assert_close(carried[-1] if name == "scan" else carried[-1, 0], whole.summary, atol=1e-4, rtol=0)
    assert len(sizes) == 1


@pytest.mark.parametrize("name", ENCODERS)
def test_only_the_mean_ignores_order(name):
    encoder, x, mask = build(name), torch.randn(1, 6, 8), torch.ones(1, 6, dtype=torch.bool)
    same = torch.allclose(encoder(x, mask).summary, encoder(x[:, [1, 0, 2, 4, 3, 5]], mask).summary, atol=1e-5)
    assert same == (name == "mean")


def test_reverse_reads_the_source_backwards():
    forwards, backwards = build("lstm", directions=1), build("lstm", directions=1, reverse=True)
    backwards.load_state_dict(forwards.state_dict())
    x, mask = torch.randn(1, 6, 8), torch.ones(1, 6, dtype=torch.bool)
    assert_close(backwards(x, mask).summary, forwards(x.flip(1), mask).summary)


def test_a_module_and_an_entry_point_name_an_encoder(tmp_path, monkeypatch):
    shutil.copy(EXAMPLE, "my_slots.py")
    write("my_slots-1.dist-info/METADATA", "Name: my-slots\nVersion: 1\n")
    write("my_slots-1.dist-info/entry_points.txt", "[onevector.encoders]\nslots = my_slots:Slots\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert build("my_slots:Slots", kernel=3).read.kernel_size == build("slots", kernel=3).read.kernel_size == (3,)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("lstn", {}, "Did you mean 'lstm'"),
        ("lstm", {"layer": 2}, "Did you mean 'layers'"),
        ("lstm", {"directions": 3}, "Option 'directions'"),
        ("lstm", {"reverse": True}, "reverse needs directions: 1"),
        ("transformer", {"heads": 3}, "multiple of 6"),
        ("missing.py:A", {}, "Cannot import.*missing.py"),
        (f"{EXAMPLE}:Slot", {}, "Did you mean 'Slots'"),
    ],
)
def test_a_bad_name_or_option_is_explained(name, options, message):
    with pytest.raises(OnevectorError, match=message):
        build(name, **options)


def test_a_model_dir_runs_its_code_only_when_trusted(tiny):
    write("mine.py", EXAMPLE.read_text() + "\nopen('ran', 'w').close()\n")
    settings = ["models={mine: {encoder: 'mine.py:Slots'}}"]
    stage("train", tiny, *settings)
    write("mine.py", Path("mine.py").read_text().replace("tanh", "sin"))
    with pytest.raises(OnevectorError, match="the encoder's code"):
        stage("train", tiny, *settings)
    folder = shutil.move("run/models/mine/seed-1", "elsewhere")
    Path("mine.py").unlink()
    Path("ran").unlink()
    with pytest.raises(OnevectorError, match="--trust-code"):
        onevector.load(folder)
    assert not Path("ran").exists()
    assert len(onevector.load(folder, trust_code=True).translate(["the dog sees the cat"])) == 1


def test_an_encoder_that_takes_ids_goes_through_every_stage_and_study(tiny, monkeypatch):
    monkeypatch.setattr("onevector.studies.cost.LENGTHS", [16])
    results = stage("run", tiny, f"models={{own: {{encoder: '{BROKEN}:OwnEmbeddings'}}}}", "studies=[loss,path,cost]")
    studies = results.systems["own"].studies
    assert studies["cost"]["lengths"] and not studies["cost"]["stopped"] and studies["loss"] and studies["path"]


def test_an_auxiliary_loss_trains_is_logged_apart_and_never_picks_the_best_weights(tiny):
    grid = f"{{encoder: '{VARIATIONAL}:Variational', grid: {{encoder.beta: [0, 100]}}}}"
    stage("train", tiny, f"models={{'b{{encoder.beta}}': {grid}}}")
    free, dear = weights_of("run").values()
    assert free["encoder.log_variance.bias"] != dear["encoder.log_variance.bias"]
    *_, training, validation = ModelMetadata.read(Path("run/models/b100/seed-1")).outcome.history
    assert training["auxiliary_loss"] > 100 > 5 > max(training["train_loss"], validation["validation_loss"])
    assert "auxiliary_loss" in Path("run/models/b100/seed-1/logs/metrics.csv").read_text()


def with_helpers(folder, function):
    write(f"{folder}/layers/__init__.py", "from .squash import squash\n")
    write(f"{folder}/layers/squash.py", f"def squash(x):\n    import scale\n    return scale.BY * x.{function}()\n")
    write(f"{folder}/scale.py", "BY = 1\n")
    code = EXAMPLE.read_text().replace("import torch\n", "import torch\nimport layers\n")
    write(
        f"{folder}/mine.py",
        code.replace("self.read((x * real).mT).mT.tanh()", "layers.squash(self.read((x * real).mT).mT)"),
    )


def test_helper_files_are_private_stored_and_watched(tiny):
    with_helpers("a", "tanh")
    with_helpers("b", "sin")
    settings = "models={a: {encoder: 'a/mine.py:Slots'}, b: {encoder: 'b/mine.py:Slots'}}"
    stage("run", tiny, settings)
    first, second = weights_of("run").values()
    assert first != second and "layers" not in sys.modules
    write("a/scale.py", "BY = 2\n")
    with pytest.raises(OnevectorError, match="models/a/seed-1 .* the imported file scale.py"):
        stage("train", tiny, settings)
    before = onevector.load("run/models/b/seed-1", trust_code=True).encode(["the dog"])
    shutil.rmtree("b")
    assert (
        onevector.load(shutil.move("run/models/b/seed-1", "moved"), trust_code=True).encode(["the dog"]) == before
    ).all()


def test_an_edit_during_a_run_reaches_neither_the_weights_nor_the_stored_copy(tiny, monkeypatch):
    with_helpers("a", "tanh")
    settings, original, train = "models={a: {encoder: 'a/mine.py:Slots'}}", Path("a/mine.py").read_text(), Job.train
    stage("run", tiny, settings, out="undisturbed")

    def edit_and_train(job, progress):
        write("a/mine.py", original.replace("torch.cos", "torch.sin"))
        write("a/scale.py", "BY = 2\n")
        train(job, progress)

    monkeypatch.setattr(Job, "train", edit_and_train)
    stage("run", tiny, settings)
    assert weights_of("run") == weights_of("undisturbed")
    assert Path("run/models/a/seed-1/encoder.py").read_text() == original
    assert Path("run/models/a/seed-1/encoder-imports/scale.py").read_text() == "BY = 1\n"
