"""Translate English to French with a pretrained T5, for evaluate.systems. Needs `pip install transformers`.

python examples/t5.py source.txt t5.txt
"""

import sys
from pathlib import Path

from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

NAME, BATCH = "google-t5/t5-small", 32

source, output = map(Path, sys.argv[1:])
tokenizer, model = AutoTokenizer.from_pretrained(NAME), AutoModelForSeq2SeqLM.from_pretrained(NAME)
sentences = source.read_text("utf-8").splitlines()
with output.open("w", encoding="utf-8") as file:
    for start in range(0, len(sentences), BATCH):
        prompts = [f"translate English to French: {sentence}" for sentence in sentences[start : start + BATCH]]
        batch = tokenizer(prompts, padding=True, return_tensors="pt")
        # The default limit is so short that it would draw a bottleneck of its own.
        ids = model.generate(**batch, max_new_tokens=2 * batch.input_ids.shape[1] + 20)
        print(*tokenizer.batch_decode(ids, skip_special_tokens=True), sep="\n", file=file)
