"""Two real processes on the CPU, and a GPU where there is one."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support import ATTENTION, COMMAND, read_results, small_model, stage, write_pairs
from test_batches import split_of
from test_interruptions import kill_when

import onevector
from onevector import OnevectorError
from onevector.config.parts import BUILT_IN
from onevector.config.schema import TrainConfig
from onevector.data.batches import make_batch
from onevector.data.readers.generated import generate
from onevector.training import checkpoints
from onevector.training.datamodule import TranslationData

# Adadelta's running square is in proportion to the gradient's, so its scale cannot hide.
SETTINGS = [
    *("data.path=corpus", "data.target_lang=fr", "data.cache=cache", "model.dropout=0", "train.optimizer=adadelta"),
    *("train.learning_rate=1", "train.clip_norm=1000", "train.steps=5", "train.validate_every=2"),
    *("train.sampled_softmax={negatives: 5}", "models={attention: {attention: dot}}"),
]


@pytest.fixture
def one_process(tiny):
    pairs = list(generate(60))
    for split, part in (("train", pairs[:50]), ("dev", pairs[50:53]), ("test", pairs[53:])):
        write_pairs(f"corpus/{split}", part)
    stage("train", tiny, *SETTINGS, out="one")
    return checkpoints.newest(Path("one", ATTENTION))


def assert_matches(one_process):
    two = checkpoints.newest(Path("two", ATTENTION))
    assert two.record.step == 5
    torch.testing.assert_close(two.optimizer, one_process.optimizer, rtol=1e-2, atol=1e-9)
    torch.testing.assert_close(two.weights, one_process.weights)
    assert two.record.best_loss == pytest.approx(one_process.record.best_loss, rel=1e-5)
    assert len(Path("two", ATTENTION, "translations/test.txt").read_text().splitlines()) == 7
    assert len(list(Path("two").rglob("report.html"))) == 1
    assert read_results("two")["systems"]["attention"]["training"][0]["device"].startswith("2 x ")


def test_two_devices_resume_and_match_one_process(tiny, one_process):
    command = ["run", tiny, *SETTINGS, "train.devices=2", "--out", "two"]
    kill_when(command, Path("two", ATTENTION, checkpoints.LAST).exists, 9)
    stage("run", tiny, *SETTINGS, "train.devices=2", out="two")
    assert_matches(one_process)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def test_under_torchrun(tiny, one_process):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = [f"--master-port={free_port()}", "-m", "onevector", "run", tiny, *SETTINGS, "train.devices=2"]
    process = subprocess.run([*launcher, *command, "--out", "two"], capture_output=True, text=True, timeout=200)
    assert process.returncode == 0 and process.stdout.count("Report:") == 1, process.stderr
    assert_matches(one_process)


def test_on_two_nodes_with_the_variables_that_slurm_sets(tiny, one_process):
    shared = {"SLURM_NTASKS": "2", "SLURM_STEP_NUM_TASKS": "2", "SLURM_NTASKS_PER_NODE": "1", "SLURM_LOCALID": "0"}
    shared |= {"SLURM_JOB_NAME": "test", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    command = [*COMMAND, "run", tiny, *SETTINGS, "train.num_nodes=2", "--out", "two"]
    nodes = [subprocess.Popen(command, env=os.environ | shared | {"SLURM_PROCID": n, "SLURM_NODEID": n}) for n in "01"]
    try:
        assert [node.wait(200) for node in nodes] == [0, 0]
    finally:
        for node in nodes:
            node.kill()
    assert_matches(one_process)


def test_nodes_without_a_launcher_are_refused(tiny):
    with pytest.raises(OnevectorError, match="needs 2 processes, but 1 started"):
        stage("train", tiny, "train.num_nodes=2")


def step_on(device, **settings):
    """A training step's forward and backward pass, as a function, with the batch already on the device."""
    model = small_model(**settings).train().to(device)
    batch = make_batch(split_of([(3, 4), (9, 7)]), np.arange(2))
    batch = TranslationData.transfer_batch_to_device(None, batch, torch.device(device), 0)

    def step():
        model.loss(batch).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), TrainConfig().clip_norm)

    return model, step


@pytest.mark.parametrize("encoder", BUILT_IN)
def test_a_step_reads_no_value_back_from_the_device(encoder):
    # A meta tensor has no values, so any attempt to read one raises.
    model, step = step_on("meta", encoder={"name": encoder}, attention="dot", position_prior=True)
    step()
    assert all(parameter.grad.is_meta for parameter in model.parameters())


@pytest.mark.gpu
@pytest.mark.parametrize("attention", ["none", "dot", "additive"])
@pytest.mark.parametrize("encoder", BUILT_IN)
def test_a_gpu_step_matches_the_cpu_and_never_synchronises(encoder, attention):
    settings = {"encoder": {"name": encoder}, "attention": attention, "position_prior": True}
    (on_cpu, cpu_step), (on_gpu, gpu_step) = step_on("cpu", **settings), step_on("cuda", **settings)
    cpu_step()
    torch.cuda.set_sync_debug_mode("error")
    try:
        gpu_step()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    grads = ([parameter.grad for parameter in model.parameters()] for model in (on_cpu, on_gpu))
    torch.testing.assert_close(*grads, check_device=False, atol=5e-3, rtol=5e-2)


@pytest.mark.gpu
def test_a_run_uses_the_gpu_and_its_model_opens_on_the_cpu(tiny):
    results = stage("run", tiny, "train.accelerator=auto", "studies=[joined,loss,probe,path,cost]")
    assert results.systems["attention"].training[0].device == torch.cuda.get_device_name()
    assert len(onevector.load(Path("run", ATTENTION), device="cpu").translate(["the dog"])) == 1
