"""Models that the first release trained, with every kind of encoder, attention and decoder."""

import shutil
from pathlib import Path

import pytest
import safetensors.torch
import torch
from support import ROOT, stage, stamps

import onevector
from onevector.data.prepared import PreparedCorpus

FROZEN = (ROOT / "tests/frozen") / "format-1-kinds"
MODELS = sorted(path.relative_to(FROZEN) for path in FROZEN.glob("run/models/*/seed-1"))


@pytest.fixture(autouse=True)
def frozen(tmp_path):
    shutil.copytree(FROZEN, tmp_path, dirs_exist_ok=True)


@pytest.mark.parametrize("fast_path", [True, False])
@pytest.mark.parametrize("folder", MODELS, ids=lambda path: path.parent.name)
def test_each_translates_as_it_did(folder, fast_path):
    sources = [source for source, _ in PreparedCorpus(next(Path("cache").glob("*/ready"))).sentences("test")]
    found = onevector.load(folder, trust_code=True, fast_path=fast_path).translate(sources, beam=2)
    stored = (folder / "translations/test.txt").read_text().splitlines()
    assert sum(new != old for new, old in zip(found, stored, strict=True)) <= 1  # rounding may break a near tie


def test_none_is_trained_again(caplog):
    before = stamps("run/models", "*.*")
    stage("run", "run/config.yaml")
    assert stamps("run/models", "*.*") == before and caplog.text.count("Already trained") == len(MODELS) == 8
    assert "model code has changed" in caplog.text


def test_each_resumes_to_the_weights_that_it_reached(caplog):
    reached = {}
    for folder in MODELS:
        reached[folder] = safetensors.torch.load((folder / "best.safetensors").read_bytes())
        (folder / "best.safetensors").unlink()
    stage("train", "run/config.yaml")
    assert caplog.text.count("at step 90.") == len(MODELS)
    for folder, weights in reached.items():
        resumed = safetensors.torch.load_file(folder / "best.safetensors")
        torch.testing.assert_close(
            resumed, weights, atol=2e-3, rtol=0, msg=lambda text, folder=folder: f"{folder}: {text}"
        )
