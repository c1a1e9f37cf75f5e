"""train.loggers and train.callbacks, with a real MLflow store."""

from pathlib import Path

import pytest
import yaml
from support import ATTENTION, read_results, stage, stamps

import onevector
from onevector import OnevectorError
from onevector.evaluation.results import Results
from onevector.reporting.caveats import warnings
from onevector.reporting.page import sections

STOP_AT_ONCE = (
    "train.callbacks=[{class_path: EarlyStopping, init_args: {monitor: val_loss, patience: 1, min_delta: 99}}]"
)


@pytest.fixture
def mlflow(monkeypatch):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    from mlflow import MlflowClient

    store = Path("mlruns").resolve().as_uri()
    arguments = f"{{experiment_name: sweep, tracking_uri: '{store}'}}"

    def runs():
        client = MlflowClient(store)
        return {
            run.info.run_name: run for run in client.search_runs([client.get_experiment_by_name("sweep").experiment_id])
        }

    return f"train.loggers=[{{class_path: lightning.pytorch.loggers.MLFlowLogger, init_args: {arguments}}}]", runs


def test_each_model_and_seed_is_a_run_with_its_settings_and_its_bleu_by_length(tiny, mlflow):
    logger, runs = mlflow
    results = stage("run", tiny, logger, "seeds=[1,2]")
    assert set(runs()) == {f"{name}-seed-{seed}" for name in results.systems for seed in (1, 2)}
    logged, curve = runs()["attention-seed-2"], results.systems["attention"].seeds["2"]
    assert (logged.data.params["model.attention"], logged.data.params["seed"]) == ("dot", "2")
    assert logged.data.metrics["test/bleu_11_to_20"] == pytest.approx(curve.buckets[1].bleu)
    assert logged.data.metrics["test/chrf"] == pytest.approx(curve.chrf) and "val_loss" in logged.data.metrics
    assert logged.info.status == "FINISHED"
    assert yaml.safe_load(Path("run", ATTENTION, "logs/hparams.yaml").read_text())["train.steps"] == 12


def test_a_logger_is_no_change_but_a_stored_run_needs_trust_for_it(tiny, run_copy, mlflow):
    logger, runs = mlflow
    weights = stamps(run_copy, "best.safetensors")
    stage("run", tiny, logger)
    with pytest.raises(OnevectorError, match="train.loggers.*--trust-code"):
        onevector.run(run_copy)
    onevector.run(run_copy, trust_code=True)
    assert stamps(run_copy, "best.safetensors") == weights and len(runs()) == 2
    assert "val_loss" in runs()["attention-seed-1"].data.metrics


def test_early_stopping_is_a_change_is_reported_and_finishes_the_model(tiny, run_copy, caplog):
    with pytest.raises(OnevectorError, match="train.callbacks"):
        stage("run", tiny, STOP_AT_ONCE)
    results = stage("run", tiny, STOP_AT_ONCE, overwrite=True)
    assert "attention at step 10 of 12" in " ".join(warnings(results))
    stage("train", tiny, STOP_AT_ONCE)
    assert caplog.text.count("Already trained") == 2


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("train.callbacks=[{class_path: EarlyStoping}]", "Did you mean 'EarlyStopping'"),
        ("train.callbacks=[{class_path: EarlyStopping}]", "monitor.*init_args"),
        ("train.loggers=[{class_path: pathlib.Path}]", "not one of Lightning's loggers"),
        ("train.loggers=[{class_path: CometLogger, init_args: {api_key: abc}}]", "environment variable"),
    ],
)
def test_a_wrong_one_is_refused_before_any_work(setting, said, tiny):
    with pytest.raises(OnevectorError, match=said):
        stage("run", tiny, setting)
    assert not Path("run/models").exists()


def test_the_table_of_models_gives_the_best_validation_loss(finished):
    (run,) = read_results(finished)["systems"]["attention"]["training"]
    best = min(row["validation_loss"] for row in run["history"] if "validation_loss" in row)
    table = sections(Results.load(finished))["training"].table
    assert run["validation_loss"] == best and table.rows[1][table.header.index("Best validation loss")] == f"{best:.3f}"
