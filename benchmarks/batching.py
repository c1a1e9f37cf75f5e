"""A transformers model as a system, beside a plain loop over `generate` in batches of 16, in the file's order."""

import time
from collections.abc import Iterator

import torch

from onevector.runtime.progress import no_progress
from onevector.systems.opening import in_use, open_system
from onevector.systems.options import SystemOptions

MODELS = {"google-t5/t5-small": 512, "HuggingFaceTB/SmolLM2-135M-Instruct": 128}  # and their numbers of sentences
PLAIN_BATCH = 16


def plain_loop(generator, sources: list[str]) -> list[str]:
    """With the same model and prompt. Its limit on new tokens is our least cap for the batch's longest source."""
    model, tokenizer = generator.model, generator.tokenizer
    is_seq2seq = model.config.is_encoder_decoder
    outputs = []
    for start in range(0, len(sources), PLAIN_BATCH):
        batch = sources[start : start + PLAIN_BATCH]
        ids = [generator.prompt.token_ids(tokenizer, source) for source in batch]
        inputs = tokenizer.pad({"input_ids": ids}, padding_side="right" if is_seq2seq else "left", return_tensors="pt")
        limit = 2 * max(map(len, tokenizer(batch).input_ids)) + 32
        with torch.inference_mode():
            written = model.generate(**inputs.to(model.device), max_new_tokens=limit)
        new = written if is_seq2seq else written[:, inputs.input_ids.shape[1] :]
        outputs += [" ".join(text.split()) for text in tokenizer.batch_decode(new, skip_special_tokens=True)]
    return outputs


def against_a_plain_loop(all_sources: list[str], device: str) -> Iterator[list[str]]:
    for name, count in MODELS.items():
        sources = all_sources[:count]
        system = open_system("model", name, SystemOptions(source_lang="en", target_lang="fr", device=device))
        with in_use([system]):
            generator = system._generator  # loading is timed on neither side
            start = time.perf_counter()
            ours = system.translate(sources, no_progress)
            middle = time.perf_counter()
            theirs = plain_loop(generator, sources)
            our_rate, their_rate = count / (middle - start), count / (time.perf_counter() - middle)
        pairs = [pair for *pair, capped in zip(ours.text.lines, theirs, ours.capped, strict=True) if not capped]
        same = sum(our_line.split() == their_line.split() for our_line, their_line in pairs)
        verdict = f"{our_rate / their_rate:.2f} times; {same} of the {len(pairs)} outputs that end are the same"
        yield [f"Sentences a second, {name}", f"{our_rate:.1f}", f"{their_rate:.1f}", verdict]
