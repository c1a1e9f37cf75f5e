"""A view without search: teacher-forced loss by length, with the true source and with another's."""

from collections import defaultdict

import torch

from onevector.data.prepared import EncodedPair
from onevector.data.tokenizer import END, PAD, START
from onevector.evaluation.studies import StudyContext
from onevector.evaluation.study_results import Loss, LossAtLength
from onevector.model.seq2seq import Seq2Seq
from onevector.translator import pad

_BATCH = 32


def study(context: StudyContext) -> Loss | None:
    return measure(context.translator.model, context.held_out())


def measure(model: Seq2Seq, pairs: list[EncodedPair]) -> Loss | None:
    # Keyed by source, so that a repeated sentence is never swapped for itself.
    by_length: dict[int, dict[tuple[int, ...], list[int]]] = defaultdict(dict)
    for source, target, length in pairs:
        by_length[length].setdefault(tuple(source), target)
    rows = []
    for length, group in sorted(by_length.items()):
        if len(group) > 1:
            sources, targets = [list(source) for source in group], list(group.values())
            rows.append(
                LossAtLength(
                    length=length,
                    n=len(group),
                    tokens=sum(len(target) + 1 for target in targets),
                    own=_summed_loss(model, sources, targets),
                    swapped=_summed_loss(model, sources[1:] + sources[:1], targets),
                )
            )
    return Loss(lengths=rows) if rows else None


@torch.inference_mode()
def _summed_loss(model: Seq2Seq, sources: list[list[int]], targets: list[list[int]]) -> float:
    total, device = 0.0, model.output_bias.device
    for start in range(0, len(sources), _BATCH):
        source = pad([[*ids, END] for ids in sources[start : start + _BATCH]], device)
        target = pad([[START, *ids, END] for ids in targets[start : start + _BATCH]], device)
        logits, labels = model(source, target[:, :-1]).flatten(0, 1), target[:, 1:].flatten()
        total += torch.nn.functional.cross_entropy(logits, labels, ignore_index=PAD, reduction="sum").item()
    return total
