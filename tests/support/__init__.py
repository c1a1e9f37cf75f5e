"""Helpers that several test files share."""

import json
import sys
from pathlib import Path

from onevector.config import loading
from onevector.config.kinds import KINDS
from onevector.config.schema import DataConfig, ModelConfig, PartConfig
from onevector.data.prepare import prepare
from onevector.data.sources.files import open_files
from onevector.parts.build import build_model
from onevector.parts.checks import checks_for
from onevector.parts.lookup import PartClass
from onevector.runs.stages import Options, run_stage
from support.forked import cli as cli

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "onevector"]
ENCODERS = [name for name in KINDS["encoder"].built_in if name != "pretrained"]
ATTENTION = "models/attention/seed-1"
TINY = """\
data:
  path: generated
  target_lang: xx
  max_pairs: 600
  tokenizer: {kind: words}
  held_out: {buckets: [10, 20, 30], test: 8, validation: 3}
  cache: CACHE
model: {width: 16, embedding: 8, dropout: 0.1, position_prior: true}
train: {steps: 12, batch_tokens: 200, validate_every: 5, warmup_steps: 3, workers: 1, threads: 1, accelerator: cpu}
evaluate: {buckets: [10, 20, 30], beam: 2, resamples: 50}
"""


def refusal(process):
    """The message of a command that failed as it should: non-zero, and with no traceback."""
    message = process.stderr.decode()
    assert process.returncode != 0 and "Traceback" not in message, message
    return message


def stage(name, config, *overrides, out="run", overwrite=False, retrain=()):
    return run_stage(name, loading.load(Path(config), overrides), Path(out), Options(overwrite, retrain))


def write(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def lines(items):
    return "".join(f"{item}\n" for item in items)


def write_pairs(stem, pairs):
    for side, language in enumerate(("en", "fr")):
        write(f"{stem}.{language}", lines(pair[side] for pair in pairs))


def read_corpus(path, **settings):
    streams = open_files(Path(path), DataConfig(**settings)).read()
    return {split: list(stream.pairs) for split, stream in streams.items()}


def prepared(path, **settings):
    return prepare(DataConfig(path=str(path), **settings), lambda *progress: None)


def small_model(vocabulary=30, **settings):
    return build_model(ModelConfig(**{"width": 16, "embedding": 12} | settings), {}, vocabulary, None).eval()


def component(name, kind="encoder", **options):
    return PartClass(kind, PartConfig(name=name, **options))


def check_names(part):
    return [check.name for check in checks_for(part)]


def read_results(folder):
    return json.loads((Path(folder) / "results.json").read_text())


def stamps(folder, pattern):
    found = {str(path): path.stat().st_mtime_ns for path in Path(folder).rglob(pattern)}
    assert found
    return found


def newest_checkpoint(model):
    from onevector.training import checkpoints

    return (file := checkpoints.newest_file(model)) and checkpoints.load(file)


def weights_of(folder):
    """Each model's last weights, as bytes that can be compared."""
    return {
        str(model.relative_to(folder)): {
            name: tensor.numpy().tobytes() for name, tensor in newest_checkpoint(model).weights.items()
        }
        for model in sorted(Path(folder).glob("models/*/seed-*"))
    }


def without_timing(results):
    for system in results["systems"].values():
        for run in system["training"]:
            del run["seconds"]
    return results
