"""Attentions and decoders of a user's own, through the mechanism that all four kinds share."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import lightning
import pytest
from support import ROOT, check_names, cli, component, refusal, stage, write

import onevector
from onevector import OnevectorError
from onevector.config import loading
from onevector.model.attention import AdditiveAttention
from onevector.parts.checks import run_checks
from onevector.parts.lookup import kind_of

BROKEN = ROOT / "tests/support/broken_parts.py"
TOP_K, CONV = f"{ROOT}/examples/top_k.py:TopK", f"{ROOT}/examples/conv_decoder.py:ConvDecoder"


@pytest.mark.parametrize(
    ("kind", "name"),
    [("attention", name) for name in ("dot", "additive", "linear", TOP_K)]
    + [("decoder", name) for name in ("lstm", "gru", "transformer", CONV)],
    ids=lambda text: text[-11:],
)
def test_sound_parts_pass_every_check(kind, name):
    assert dict(run_checks(component(name, kind))) == dict.fromkeys(check_names(component(name, kind)))


@pytest.mark.parametrize(
    ("name", "checks", "cause"),
    [
        ("NarrowContext", ["shapes"], "the context is .*63.* but must be"),
        ("AttendsToPadding", ["padding"], "Use the mask"),
        ("MixesQueries", ["later tokens", "step equals forward"], "copy the answer"),
        ("IgnoresSteps", ["step equals forward"], "positions from `steps`"),
        ("SeesAhead", ["later tokens", "step equals forward"], "causal mask"),
        ("PeeksInTraining", ["later tokens"], "copy the answer"),
        ("ClaimsFixed", ["shapes"], "most_slots is 4, but it uses 7 slots"),
        ("ForgetsItsState", ["step equals forward"], "in the state"),
        ("NeedsAttention", ["attention off"], "source.summary"),
    ],
)
def test_each_fault_is_named_and_those_that_falsify_a_curve_stop_a_run(name, checks, cause, tiny):
    spec = f"{BROKEN}:{name}"
    problems = {check: text for check, text in run_checks(component(spec, kind_of(spec))) if text}
    assert list(problems) == checks and re.search(cause, problems[checks[0]])
    if checks != ["attention off"]:
        sound = [f"models.attention.decoder={CONV}"] if kind_of(spec) == "attention" else []
        with pytest.raises(OnevectorError, match=f"The {kind_of(spec)} .*{name} does not work"):
            stage("run", tiny, f"models.attention.{kind_of(spec)}={spec}", *sound)
        assert not Path("run/models").exists()


def test_the_command_takes_a_kind_for_a_shared_name():
    assert b"ok    later tokens" in cli("check", "transformer", "layers=1", "--kind", "decoder").stdout


def test_they_have_options_and_grids_and_are_stored_watched_and_trusted(tiny):
    shutil.copy(ROOT / "examples/top_k.py", "top_k.py")
    shutil.copy(ROOT / "examples/conv_decoder.py", "conv.py")
    entry = "{attention: 'top_k.py:TopK', decoder: 'conv.py:ConvDecoder', grid: {attention.k: [1, 2]}}"
    models = f"models={{'top-{{attention.k}}': {entry}}}"
    systems = stage("run", tiny, models).systems
    assert [system.settings["model.attention.k"] for system in systems.values()] == [1, 2]
    assert loading.load(Path("run/config.yaml")).models == loading.load(tiny, [models]).models
    write("conv.py", Path("conv.py").read_text().replace("relu", "tanh"))
    with pytest.raises(OnevectorError, match="the decoder's code"):
        stage("train", tiny, models)
    for name in ("top_k.py", "conv.py"):
        Path(name).unlink()
    with pytest.raises(OnevectorError, match="runs the attention.*--trust-code"):
        onevector.load("run/models/top-2/seed-1")
    found = onevector.load("run/models/top-2/seed-1", trust_code=True).attention("the old dogs follow one cat")
    assert ((found.weights > 0).sum(1) == 2).all()


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{attention: linear}", "set memory to matrix"),
        ("{summary_size: 0}", "has only the summary"),
        ("{decoder: transformer, input_feeding: true}", "for the recurrent decoders"),
        ("{decoder: {name: transformer, layer: 1}}", "Did you mean 'layers'"),
        ("{decoder: transformr}", "Did you mean 'transformer'"),
    ],
)
def test_parts_that_do_not_fit_are_explained(entry, message, tiny):
    with pytest.raises(OnevectorError, match=message):
        stage("train", tiny, f"models.mine={entry}")


def test_a_model_that_was_changed_by_hand_is_not_saved_as_if_it_were_the_configs(tiny):
    module, data = onevector.build(tiny, ["models.attention.memory={name: growing, stride: 2}"], model="attention")
    module.model.memory.stride = 3
    with pytest.raises(OnevectorError, match="changed by hand.*its outputs differ"):
        module.save("saved")
    module.model.decoder.attention = AdditiveAttention(16, 16)
    with pytest.raises(OnevectorError, match="decoder.attention is AdditiveAttention, where the config gives Dot"):
        module.save("saved")
    assert not Path("saved").exists() and module.model.training
    trainer = lightning.Trainer(max_steps=1, accelerator="cpu", logger=False, enable_progress_bar=False)
    trainer.fit(module, data)
    trainer.save_checkpoint("swapped.ckpt")
    with pytest.raises(OnevectorError, match="checkpoint does not fit"):
        onevector.TranslationModule.load_from_checkpoint("swapped.ckpt")


def test_options_are_checked_when_annotations_are_postponed():
    code = (ROOT / "examples/slots.py").read_text().replace("kernel: int = 5", "kernel: int = 5, other: Unknown = 0")
    write("late.py", code.replace("import torch\n", "from __future__ import annotations\nimport torch\n", 1))
    assert component("late.py:Slots", kernel="3", other=1).build(4, 4).read.kernel_size == (3,)
    with pytest.raises(OnevectorError, match="Option 'kernel' of the encoder late.py:Slots is 'wide'"):
        component("late.py:Slots", kernel="wide").build(4, 4)


def test_what_a_part_prints_in_a_worker_is_shown(tiny, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    code = (ROOT / "examples/slots.py").read_text()
    write(
        "loud.py",
        code.replace("        real =", "        self.training and x.shape[1] > 1 and print('HELLO')\n        real ="),
    )
    shown = cli("train", tiny, "model.encoder=loud.py:Slots", "train.workers=2", "train.steps=2")
    assert (shown.stdout + shown.stderr).count(b"HELLO") >= 4 and shown.returncode == 0


def test_an_edit_to_a_module_that_a_packaged_part_imports_is_noticed(tiny):
    code = (ROOT / "examples/slots.py").read_text().replace(".tanh()", ".tanh() * SCALE")
    write("site/mine/__init__.py", "")
    write("site/mine/slots.py", code.replace("from onevector", "from mine.scale import SCALE\nfrom onevector"))
    write("site/mine/scale.py", "SCALE = 1\n")
    script = "import sys; sys.path.insert(0, 'site'); from onevector.cli import main; main()"
    command = [sys.executable, "-c", script, "train", tiny, "models={a: {encoder: 'mine.slots:Slots'}}"]
    subprocess.run(command, check=True)
    write("site/mine/scale.py", "SCALE = 20\n")
    assert re.search("the imported file .*scale.py", refusal(subprocess.run(command, capture_output=True)))
