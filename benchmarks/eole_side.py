"""Eole, in an environment of its own, on the same pieces, sizes, token budget and threads as ours."""

import json
import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from onevector.data.prepared import PreparedCorpus

EOLE = "eole==0.6.4"
SIZE = 256  # Eole ties embeddings only when they are as wide as the decoder, so both sides use one size
BATCH_TOKENS = 1500
MAX_LENGTH = 80
REPORT_EVERY = 20
LAYERS, HEADS, EXPANSION = 2, 4, 2  # of the Transformer

_TIED = {"hidden_size": SIZE, "share_embeddings": True, "share_decoder_embeddings": True}
_RECURRENT = _TIED | {
    "architecture": "rnn",
    "layers": 1,
    "embeddings": {"word_vec_size": SIZE, "position_encoding_type": None},
    "encoder": {"encoder_type": "brnn"},
    "decoder": {"decoder_type": "rnn", "global_attention": "general"},
}
MODELS = {
    "LSTM": _RECURRENT | {"input_feed": 0},
    "LSTM with input feeding": _RECURRENT | {"input_feed": 1},
    "Transformer": _TIED
    | {
        "architecture": "transformer",
        "layers": LAYERS,
        "heads": HEADS,
        "transformer_ff": EXPANSION * SIZE,
        "embeddings": {"word_vec_size": SIZE, "position_encoding_type": "SinusoidalInterleaved"},
    },
}


class Eole:
    def __init__(self, work: Path, prepared: PreparedCorpus, device: str):
        self.prepared, self.device = prepared, device
        vocabulary = prepared.tokenizer.source
        self.pieces = [token.replace(" ", "▁") for token in vocabulary.tokens(range(len(vocabulary)))]
        self.folder = work / f"eole-{device}-{prepared.training_digest}"
        self.program = work / "eole-venv" / "bin" / "eole"
        if not self.program.exists():
            subprocess.run([sys.executable, "-m", "venv", work / "eole-venv"], check=True)
            torch = "torch==" + version("torch").partition("+")[0]
            subprocess.run([self.program.with_name("pip"), "install", "--quiet", torch, EOLE, "aiohttp"], check=True)
        if not (self.folder / "vocabulary").exists():
            self._export()

    def _export(self) -> None:
        """Our training pairs and vocabulary, as text with a space between pieces."""
        self.folder.mkdir(parents=True, exist_ok=True)
        train, pieces = self.prepared.split("train"), self.pieces
        with (
            (self.folder / "train.src").open("w") as sources,
            (self.folder / "train.tgt").open("w") as targets,
        ):
            for start, source, target, length in train.index.tolist():
                if length <= MAX_LENGTH:
                    row = [pieces[i] for i in train.tokens[start : start + source + target].tolist()]
                    print(*row[:source], file=sources)
                    print(*row[source:], file=targets)
        (self.folder / "vocabulary").write_text("".join(f"{piece}\t1\n" for piece in pieces[4:]))

    def _call(self, command: str, config: dict, name: str) -> str:
        path = self.folder / f"{name}.{command}.yaml"
        path.write_text(json.dumps(config))
        with path.with_suffix(".log").open("w") as log:
            subprocess.run(
                [self.program, command, "-config", path],
                env=os.environ | {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"},
                stdout=log,
                stderr=subprocess.STDOUT,
                check=True,
            )
        return path.with_suffix(".log").read_text()

    def _hardware(self, precision: str) -> dict:
        settings = {"compute_dtype": precision, "self_attn_backend": "pytorch"}
        return settings | ({"world_size": 1, "gpu_ranks": [0]} if self.device == "cuda" else {})

    def train(self, name: str, steps: int, rate: float, model: str, precision: str) -> dict:
        """Train a model. Its start-up and first steps, which load data, are left out of the timing."""
        shutil.rmtree(self.folder / name, ignore_errors=True)
        corpus = {"path_src": str(self.folder / "train.src"), "path_tgt": str(self.folder / "train.tgt")}
        config = {
            "data": {"corpus_1": corpus},
            "src_vocab": str(self.folder / "vocabulary"),
            "share_vocab": True,
            "seed": 1,
            "report_every": REPORT_EVERY,
            "model": MODELS[model],
            "training": {
                "model_path": str(self.folder / name),
                "train_steps": steps,
                "save_checkpoint_steps": steps,
                "batch_type": "tokens",
                "batch_size": BATCH_TOKENS,
                "normalization": "tokens",
                "bucket_size": 131072,
                "num_workers": 0,
                "optim": "adam",
                "learning_rate": rate,
                "decay_method": "cosine",
                "warmup_steps": min(150, steps // 2),
                "max_grad_norm": 1,
                "dropout": [0.0],
                "attention_dropout": [0.0],
                "log_attention_entropy": False,
                **self._hardware(precision),
            },
        }
        reports = re.findall(r"bsz: *\d+/ *(\d+)/ *\d+; *\d+/ *(\d+) tok/s", self._call("train", config, name))
        tokens = [int(batch) * REPORT_EVERY for batch, _ in reports[1:]]
        seconds = sum(count / int(speed) for count, (_, speed) in zip(tokens, reports[1:], strict=True))
        seconds_a_step = seconds / (len(tokens) * REPORT_EVERY)
        return {
            "tokens_a_second": sum(tokens) / seconds,
            "precision": precision,
            "steps": steps,
            "seconds": seconds_a_step * steps,
        }

    def translate(self, name: str, sources: list[str], batch_size: int, precision: str) -> tuple[list[str], float]:
        """Beam-5 translations, and the seconds that Eole says they took once its model was loaded."""
        vocabulary = self.prepared.tokenizer.source
        source, output = self.folder / f"{name}.input", self.folder / f"{name}.output"
        source.write_text("".join(" ".join(self.pieces[i] for i in ids) + "\n" for ids in vocabulary.encode(sources)))
        config = {
            "model_path": str(self.folder / name),
            "src": str(source),
            "output": str(output),
            "beam_size": 5,
            "batch_type": "sents",
            "batch_size": batch_size,
            "report_time": True,
            **self._hardware(precision),
        }
        log = self._call("predict", config, name)
        seconds = sum(map(float, re.findall(r"(?:Step 0 time|including all) \(s\): ([\d.]+)", log)))
        lines = output.read_text().split("\n")[:-1]
        return [line.replace(" ", "").replace("▁", " ").strip() for line in lines], seconds
