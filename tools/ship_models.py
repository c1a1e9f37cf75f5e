"""Copy the first seed's models of an evaluated run into the package, at half precision.

python tools/ship_models.py runs/echo en-en
"""

import sys
from pathlib import Path

import sacrebleu
import safetensors.torch

import onevector
from onevector.config import loading
from onevector.data.prepare import prepare
from onevector.evaluation.results import Results
from onevector.runs.folder import model_folder
from onevector.runtime.progress import no_progress
from onevector.storage.files import file_digest, replacing_folder, write_bytes
from onevector.storage.model_folder import SHIPPED, WEIGHTS, ModelMetadata

MOST_BLEU_LOST = 0.1


def main(run: Path, pair: str) -> None:
    experiment, results = loading.load(loading.find(run)), Results.load(run)
    prepared, seed = prepare(experiment.data, no_progress), experiment.seeds[0]
    sources, references = zip(*prepared.sentences("test"), strict=True)
    for name in experiment.models:
        trained = model_folder(run, name, seed)
        metadata, weights = ModelMetadata.read(trained), safetensors.torch.load_file(trained / WEIGHTS)
        with replacing_folder(SHIPPED / pair / name) as folder:
            write_bytes(folder / WEIGHTS, safetensors.torch.save({key: value.half() for key, value in weights.items()}))
            metadata.length_penalty = experiment.evaluate.length_penalty
            metadata.outcome.files[WEIGHTS] = file_digest(folder / WEIGHTS)
            metadata.outcome.history = [row for row in metadata.outcome.history if "validation_loss" in row]
            metadata.lay_out(folder, prepared.tokenizer.files(), {})
            bleu = sacrebleu.corpus_bleu(onevector.load(folder).translate(sources), [references]).score
            reported = (results.systems[name].seeds or {}).get(str(seed), results.systems[name]).bleu
            print(f"{name}: {bleu:.2f} BLEU at half precision, and {reported:.2f} in the report")
            if abs(bleu - reported) > MOST_BLEU_LOST:
                sys.exit(f"That is over {MOST_BLEU_LOST} apart, so it was not shipped.")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
