"""Whether a part can learn, and learn from the source."""

import torch
from torch import Tensor, nn

from onevector.parts.checks.harness import WORDS, Build, Fault, Harness, Sentences, difference

_INPUT = "the input"
_TRAINING_STEPS = 150
_HIGHEST_LOSS = 0.75  # as a share of a blind guess's. Every built-in part ends well below it.


def attention_off(build: Build) -> None:
    harness = build().eval()
    sentences = harness.sentences([6])
    other_source = sentences._replace(x=-sentences.x)
    if not difference(harness(sentences), harness(other_source)):
        raise Fault("without attention, the source does not change its output. Read source.summary.")


def gradients(build: Build) -> None:
    harness = build()
    sentences = harness.sentences([12, 7, 3])
    if harness.part.asks_for("text"):  # it may be frozen, or have layers that its embedding does not use
        return
    weights = {name: weight for name, weight in harness.part.named_parameters() if weight.requires_grad}
    inputs = {_INPUT: sentences.x.requires_grad_()} | weights
    reached = {_INPUT} if harness.part.asks_for("ids") else set()  # it may have embeddings of its own
    for _ in range(3):  # a layer that starts at zero hides the ones before it, but only until a step has moved it
        grads = torch.autograd.grad(_random_loss(harness, sentences), list(inputs.values()), materialize_grads=True)
        for name, grad in zip(inputs, grads, strict=True):
            if not grad.isfinite().all():
                raise Fault(f"the gradient of {name} is not finite. Look for a root or logarithm of zero.")
            if grad.any():
                reached.add(name)
            if name in weights:
                weights[name].data -= 1e-3 * grad.sign()
    if missed := [name for name in inputs if name not in reached]:
        raise Fault(f"no gradient reaches {', '.join(missed)}. Is a layer unused, or its output detached?")


def _random_loss(harness: Harness, sentences: Sentences) -> Tensor:
    outputs = harness(sentences).learned()
    loss = harness.auxiliary_loss()
    for name, output in outputs.items():
        if not output.requires_grad:
            raise Fault(f"no gradient flows from the {name}. Look for detach(), .data or no_grad().")
        loss = loss + (output * torch.randn_like(output)).sum()
    return loss


def training(build: Build) -> None:
    """Tell from the output which of 16 words a short sentence holds. Even a bag of words can."""
    harness = build()
    size = harness(harness.sentences([2, 2])).as_vector().shape[1]
    table = nn.Embedding(WORDS.stop, harness.input_size)
    readout = nn.Linear(size, len(WORDS))
    optimizer = torch.optim.Adam(nn.ModuleList([harness, table, readout]).parameters(), 5e-3)
    shares = []
    for _ in range(_TRAINING_STEPS):
        sentences = harness.sentences(torch.randint(1, 5, (32,)).tolist())
        present = (sentences.ids[..., None] == torch.tensor(WORDS)).any(1).float()  # [batch, words]
        vector = harness(sentences._replace(x=table(sentences.ids))).as_vector()
        logits = readout(nn.functional.layer_norm(vector, [size]))
        loss = nn.functional.binary_cross_entropy_with_logits(logits, present)
        blind_loss = nn.functional.binary_cross_entropy(present.mean().expand_as(present), present)
        shares.append((loss / blind_loss).item())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    final = sum(shares[-20:]) / 20
    if final > _HIGHEST_LOSS:
        raise Fault(
            f"after {_TRAINING_STEPS} steps its output barely tells which words a short sentence holds (its loss is "
            f"{final:.0%} of a blind guess). Does it ignore most of the input, or saturate?"
        )
