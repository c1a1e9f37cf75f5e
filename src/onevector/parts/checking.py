"""When the checks are made: all of them by `onevector check`, and those that bear on correctness before a run."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import cycle

import torch

from onevector.config.components import KINDS
from onevector.config.schema import ComponentConfig, ModelConfig
from onevector.errors import OnevectorError
from onevector.parts.build import assemble, components
from onevector.parts.checks import CHECKS, CORRECTNESS, ONLY_FOR, Build, reason
from onevector.parts.harness import LONG, WORDS, Harness
from onevector.parts.lookup import Component
from onevector.runtime.devices import computing
from onevector.runtime.seeding import seeded

_VOCABULARY = WORDS.stop


def checks_for(kind: str, names: Iterable[str] = CHECKS) -> list[str]:
    return [name for name in names if kind in ONLY_FOR.get(name, KINDS)]


def _problem(check: str, build: Build) -> str | None:
    with seeded(0):
        try:
            CHECKS[check](build)
        except OnevectorError:
            raise
        except Exception as error:
            return reason(error)
    return None


def _harness(kind: str, config: ModelConfig, parts: dict[str, Component], longest: int = LONG) -> Harness:
    return Harness(assemble(config, parts, _VOCABULARY, None), kind, longest)


def run_checks(part: Component) -> Iterator[tuple[str, str | None]]:
    """Each check's name and its problem, if any. The first two gate the rest, which would only echo them."""
    config = ModelConfig(embedding=48, width=64, attention=ComponentConfig(name="dot"), position_prior=True)
    if part.kind == "attention":
        memory = ComponentConfig(name="matrix" if "keys" in part.defaults() else "full")
        config = config.model_copy(update={"memory": memory, "summary_size": 0})  # all must come through attention
    parts = components(config, {}) | {part.kind: part}
    attention_off = config.model_copy(update={"attention": ComponentConfig(name="none")})
    for number, check in enumerate(checks_for(part.kind)):
        build = partial(_harness, part.kind, attention_off if check == "attention off" else config, parts)
        with computing(threads=1):  # more would only wait for each other at these sizes
            problem = _problem(check, build)
        yield check, problem
        if problem and number < 2:
            return


@torch.no_grad()
def check_model(config: ModelConfig, parts: dict[str, Component], longest: int | None = None) -> None:
    """At the model's own sizes, on sentences of up to `longest` tokens. Without that, only the shapes."""
    with seeded(0):
        models = [assemble(config, parts, _VOCABULARY, None) for _ in range(2 if longest else 1)]  # one to load into
    for kind, part in parts.items():
        own = models
        if kind == "attention" and parts["decoder"].is_built_in and part.is_built_in:
            continue  # the decoder's checks run it
        if kind == "attention" and not parts["decoder"].is_built_in:  # so that each is blamed for its own faults
            known = parts | {"decoder": Component("decoder", ComponentConfig(name="lstm"))}
            with seeded(0):
                own = [assemble(config, known, _VOCABULARY, None) for _ in models]
        harnesses = cycle(Harness(model, kind, longest or LONG).eval() for model in own)
        for check in checks_for(kind, CORRECTNESS if longest else ["shapes"]):
            if problem := _problem(check, harnesses.__next__):
                raise OnevectorError(
                    f"The {part} does not work: {problem} "
                    f"That is the check '{check}'; `onevector check {part.config.name}` makes them all."
                )
