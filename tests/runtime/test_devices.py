"""Choosing a device, and training in two real processes on the CPU."""

import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
from support import (
    ATTENTION,
    ROOT,
    cli,
    newest_checkpoint,
    read_results,
    refusal,
    stage,
    write,
    write_pairs,
)
from support.forked import kill_when
from support.simulated_cuda import CUDA

import onevector
from onevector import OnevectorError
from onevector.config.schema import TrainConfig
from onevector.data.sources.generated import generate
from onevector.runs import cpu_precision
from onevector.runs.hardware import Hardware
from onevector.runtime.devices import Card, check_devices, pick_device, pick_precision
from onevector.runtime.launchers import launched_ranks
from onevector.runtime.workers import Task, run_side_by_side
from onevector.storage.model_folder import ModelMetadata
from onevector.training import checkpoints, distributed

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
    return newest_checkpoint(Path("one", ATTENTION))


def assert_matches(one_process):
    two = newest_checkpoint(Path("two", ATTENTION))
    assert two.state.step == 5
    torch.testing.assert_close(two.optimizer, one_process.optimizer, rtol=1e-2, atol=1e-9)
    torch.testing.assert_close(two.weights, one_process.weights)
    assert two.state.best_loss == pytest.approx(one_process.state.best_loss, rel=1e-5)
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


def run_as_two_nodes(tiny, variables):
    """Gives what each process wrote to standard error."""
    command = "run", tiny, *SETTINGS, "train.num_nodes=2", "--out", "two"
    with ThreadPoolExecutor() as pool:
        processes = list(pool.map(lambda own: cli(*command, env=os.environ | own), variables))
    messages = [process.stderr.decode() for process in processes]
    assert [process.returncode for process in processes] == [0, 0], messages
    return messages


def test_on_two_nodes_with_the_variables_that_slurm_sets(tiny, one_process):
    shared = {"SLURM_NTASKS": "2", "SLURM_STEP_NUM_TASKS": "2", "SLURM_NTASKS_PER_NODE": "1", "SLURM_LOCALID": "0"}
    shared |= {"SLURM_JOB_NAME": "test", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    run_as_two_nodes(tiny, [shared | {"SLURM_PROCID": node, "SLURM_NODEID": node} for node in "01"])
    assert_matches(one_process)


def test_nodes_without_a_launcher_are_refused(tiny):
    with pytest.raises(OnevectorError, match="needs 2 processes, but 1 started"):
        stage("train", tiny, "train.num_nodes=2")


def slurm(rank, **more):
    variables = {"SLURM_NTASKS": "2", "SLURM_STEP_NUM_TASKS": "2", "SLURM_JOB_NAME": "test", "SLURM_NODEID": "0"}
    return variables | {"SLURM_PROCID": rank, "SLURM_LOCALID": rank, "MASTER_ADDR": "127.0.0.1"} | more


def test_under_srun_with_only_a_number_of_tasks(tiny, one_process):
    """Both run on one machine, though the config speaks of two."""
    port = str(free_port())
    messages = run_as_two_nodes(tiny, [slurm(rank, MASTER_PORT=port) for rank in "01"])
    assert "waiting for all 2 processes" in messages[0] and "waiting for rank 0" in messages[1]
    assert_matches(one_process)


@pytest.mark.parametrize("sign", [{"SLURM_JOB_NAME": "bash"}, {"SLURM_PTY_PORT": "1"}, {"SLURM_STEP_ID": "4294967290"}])
def test_an_interactive_slurm_shell_is_no_launcher(sign):
    with patch.dict(os.environ, slurm("0", **sign)):
        assert launched_ranks() == (0, 1)
    with patch.dict(os.environ, slurm("0", **sign, SLURM_TASK_PID=str(os.getpid()))):
        assert launched_ranks() == (0, 2)


def test_a_rank_that_never_comes_ends_the_wait_with_a_message(tiny):
    environment = os.environ | slurm("0", MASTER_PORT=str(free_port()))
    message = refusal(cli("train", tiny, "train.devices=2", "train.timeout_seconds=2", env=environment))
    assert "waiting for all 2 processes" in message and "never started" in message


def test_a_stuck_rank_ends_training_with_a_message(tiny):
    stuck = "\n    def auxiliary_loss(self):\n        import os, time\n"
    stuck += "        time.sleep(600 * (os.environ.get('RANK') == '1'))\n        return torch.zeros(())\n"
    write("stuck.py", (ROOT / "examples/slots.py").read_text() + stuck)
    with pytest.raises(OnevectorError, match="Rank 0 lost the other processes.*timeout_seconds=12"):
        stage("train", tiny, "models={a: {encoder: 'stuck.py:Slots'}}", "train.devices=2", "train.timeout_seconds=12")


@pytest.mark.skipif(
    torch.cuda.is_available() or torch.backends.mps.is_available(), reason="needs a machine without them"
)
def test_a_missing_accelerator_is_refused_and_the_device_is_named(tiny, caplog):
    with pytest.raises(OnevectorError, match="finds no GPU.*your driver.*train.accelerator=cpu"):
        onevector.run("europarl-gpu")
    with pytest.raises(OnevectorError, match="Apple silicon"):
        stage("run", tiny, "train.accelerator=mps")
    stage("train", tiny, "train.steps=1", "train.accelerator=auto")
    assert "CPU, 1 thread; precision: 32-true" in caplog.text


def test_mps_is_never_chosen_and_an_older_gpu_gets_16_mixed(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert pick_device("auto").type != "mps" and pick_device("mps").type == "mps"
    with_and_without_graphs = {(6, 1): ["32-true"] * 2, (7, 5): ["16-mixed"] * 2, (9, 0): ["16-mixed", "bf16-mixed"]}
    for capability, precisions in with_and_without_graphs.items():
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _, found=capability: found)
        assert [pick_precision("auto", torch.device("cuda"), graphs) for graphs in (True, False)] == precisions


@pytest.mark.parametrize(
    ("has_bfloat16", "overrides", "precision"),
    [
        (True, [], "bf16-mixed"),
        (False, [], "32-true"),
        (True, ["train.precision=32-true"], "32-true"),
        (True, ["train.fast_path=false"], "32-true"),
        (True, ["train.batch_tokens=600"], "32-true"),
        (True, ["models.attention.width=16"], "32-true"),
        (True, ["models.attention.input_feeding=true"], "32-true"),
        (True, [f"models.attention.encoder={ROOT}/examples/slots.py:Slots"], "32-true"),
    ],
)
def test_on_a_cpu_auto_is_bfloat16_only_if_every_model_gains(
    tiny, has_bfloat16, overrides, precision, monkeypatch, caplog
):
    monkeypatch.setattr(cpu_precision, "is_amd", lambda: True)
    monkeypatch.setattr(cpu_precision, "cpu_has_bfloat16", lambda: has_bfloat16)
    large = "model.width=192", "train.batch_tokens=1500", "train.steps=1", "train.accelerator=cpu"
    stage("train", tiny, *large, *overrides)
    trained_in = [ModelMetadata.read(path.parent).outcome.precision for path in Path().glob("**/seed-1/model.json")]
    assert trained_in == [precision] * 2 and f"precision: {precision}" in caplog.text


def reads_standard_input(_):
    return os.path.samestat(os.fstat(0), Path(os.devnull).stat())


def test_a_worker_waits_on_a_pipe_of_its_own_and_not_on_standard_input():
    assert run_side_by_side([Task("a", reads_standard_input)] * 2, 2, 1) == [True, True]


@pytest.fixture
def card(monkeypatch):
    """Makes torch describe a GPU that is not there."""

    def pretend(capability=(9, 0), count=1, built="sm_75 sm_80 sm_86 sm_90 sm_100"):
        answers = {"is_available": True, "get_device_capability": capability, "get_arch_list": built.split()}
        answers |= {"get_device_name": f"card {capability}", "device_count": count, "is_bf16_supported": True}
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)

    return pretend


@pytest.mark.parametrize(("capability", "wheel"), [((7, 0), "cu126"), ((6, 1), "cu126"), ((12, 0), "cu130")])
def test_a_card_that_the_wheel_has_no_kernels_for_is_passed_over(capability, wheel, card, caplog):
    card(capability)
    assert pick_device("auto").type == "cpu" and wheel in caplog.text
    with pytest.raises(OnevectorError, match=f"no kernels.*{wheel}.*--device=cpu"):
        pick_device("cuda", "--device")


@pytest.mark.parametrize(
    ("capability", "built"), [((8, 9), "sm_86"), ((12, 0), "sm_90 compute_90"), ((9, 4), "gfx942")]
)
def test_a_card_that_the_wheel_can_run_on_is_used(capability, built, card):
    card(capability, built=built)
    assert pick_device("auto").type == "cuda"


@pytest.mark.parametrize(("visible", "index"), [(1, 0), (2, 1)], ids=["--gpus-per-task=1", "--gpus-per-node=2"])
def test_each_slurm_task_takes_its_own_gpu(visible, index, card):
    card(count=visible)
    with patch.dict(os.environ, slurm("1")):
        check_devices(2, 1, CUDA)
        assert distributed.trainer_settings(CUDA, 1)["devices"] == [index]


def test_more_processes_than_gpus_are_refused(card):
    card(count=1)
    for launcher in ({}, {"RANK": "1", "LOCAL_RANK": "1", "WORLD_SIZE": "2"}):
        with patch.dict(os.environ, launcher), pytest.raises(OnevectorError, match="GPUs number 1"):
            check_devices(2, 1, CUDA)


@pytest.mark.parametrize(("has_nccl", "backend"), [(True, "cpu:gloo,cuda:nccl"), (False, "gloo")])
def test_gpus_use_gloo_where_torch_has_no_nccl(has_nccl, backend, card, monkeypatch):
    card(count=2)
    monkeypatch.setattr(torch.distributed, "is_nccl_available", lambda: has_nccl)
    with patch.dict(os.environ, slurm("0")):
        assert distributed.trainer_settings(CUDA, 1)["strategy"].process_group_backend == backend


def test_a_ranks_own_error_is_not_blamed_on_the_others():
    with patch.dict(os.environ, slurm("0")), pytest.raises(RuntimeError, match="gloo"), distributed.lost_ranks(1):
        raise RuntimeError("a fault in my gloomy encoder")


def test_omp_num_threads_limits_the_workers_and_their_threads(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64))
    for limit, shared_out in (("", (2, 32)), ("6", (2, 3)), ("1", (1, 1))):
        monkeypatch.setenv("OMP_NUM_THREADS", limit)
        hardware = Hardware(TrainConfig(accelerator="cpu"), models=2)
        assert (hardware.workers, hardware.threads) == shared_out


@pytest.mark.parametrize(
    ("gigabytes", "is_shared", "workers"), [(15, True, 2), (80, True, 4), (4, True, 1), (80, False, 1)]
)
def test_as_many_models_share_a_card_as_its_free_memory_holds(gigabytes, is_shared, workers, monkeypatch):
    monkeypatch.setattr("onevector.runtime.devices.pick_device", lambda *_: torch.device("cuda"))
    monkeypatch.setattr("onevector.runtime.devices.describe_card", lambda _: Card(gigabytes * 2**30, 550, is_shared))
    hardware = Hardware(TrainConfig(), models=24)
    hardware.fit_workers_to_the_card(lambda: 6 * 2**30)
    assert hardware.workers == workers
