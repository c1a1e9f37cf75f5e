"""The checks on a part of the model. `onevector check` makes them all, and a run those that bear on correctness."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

import torch

from onevector.config.kinds import KINDS, mixer_place
from onevector.config.schema import ModelConfig, PartConfig
from onevector.errors import OnevectorError
from onevector.parts.build import PartClasses, assemble, part_classes
from onevector.parts.checks import correctness, hardware, learning, mixer
from onevector.parts.checks.encoder_decoder import AttentionHarness, DecoderHarness, EncoderHarness, MemoryHarness
from onevector.parts.checks.harness import LONG, WORDS, Build, Harness, reason
from onevector.parts.lookup import PartClass
from onevector.runtime.devices import computing
from onevector.runtime.seeding import seeded

_HARNESSES: dict[str, type[Harness]] = {
    "encoder": EncoderHarness,
    "memory": MemoryHarness,
    "attention": AttentionHarness,
    "decoder": DecoderHarness,
    "mixer": mixer.MixerHarness,
}
_WRITERS = ("attention", "decoder", "mixer")


class Check(NamedTuple):
    name: str
    test: Callable[[Build], None]  # raises a Fault that names its likely cause
    kinds: tuple[str, ...] = tuple(KINDS)
    gates_the_rest: bool = False  # if it fails, the later ones would only echo it

    def problem(self, build: Build) -> str | None:
        with seeded(0):
            try:
                self.test(build)
            except OnevectorError:
                raise
            except Exception as error:
                return reason(error)
        return None


_SHAPES = Check("shapes", correctness.shapes, gates_the_rest=True)
_CORRECTNESS = [
    _SHAPES,
    Check("repeatability", correctness.repeatability, gates_the_rest=True),
    Check("state is returned", mixer.state_is_returned, ("mixer",), gates_the_rest=True),
    Check("padding", correctness.padding),
    Check("the rest of the batch", correctness.rest_of_batch),
    Check("later tokens", correctness.later_tokens, _WRITERS),
    Check("step equals forward", correctness.step_equals_forward, _WRITERS),
    Check("one token", correctness.one_token),
    Check(f"{LONG} tokens", correctness.many_tokens),
    Check("save and load", correctness.save_and_load),
]
_ATTENTION_OFF = Check("attention off", learning.attention_off, ("decoder",))
_REPLAY = Check("replay", hardware.replay)
_ALL = [
    *_CORRECTNESS,
    _ATTENTION_OFF,
    Check("gradients", learning.gradients),
    Check("GPU", hardware.gpu),
    _REPLAY,
    Check("training", learning.training),
]


def checks_for(part: PartClass) -> list[Check]:
    claims_replay = part.cls.replayable  # type: ignore[attr-defined]
    return [check for check in _ALL if part.kind in check.kinds and (claims_replay or check is not _REPLAY)]


def run_checks(part: PartClass) -> Iterator[tuple[str, str | None]]:
    """Each check's name and its problem, if any, in a small model that is made for the purpose."""
    place = mixer_place(1) if part.kind == "mixer" else part.kind
    config = _model_around(part)
    parts = part_classes(config, {}) | {place: part}

    def build(config: ModelConfig) -> Harness:
        return _HARNESSES[part.kind](assemble(config, parts, WORDS.stop, None), place)

    for check in checks_for(part):
        own_config = config.with_parts({"attention": PartConfig(name="none")}) if check is _ATTENTION_OFF else config
        with computing(threads=1):  # more would only wait for each other at these sizes
            problem = check.problem(partial(build, own_config))
        yield check.name, problem
        if problem and check.gates_the_rest:
            return


def _model_around(part: PartClass) -> ModelConfig:
    settings: dict[str, Any] = {"embedding": 48, "width": 64}
    if part.kind == "mixer":
        return ModelConfig(**settings, mixers=[PartConfig(name="attention")])
    settings |= {"attention": "dot", "position_prior": True}
    if part.kind == "attention":
        settings["memory"] = "matrix" if "keys" in part.defaults() else "full"
        settings["summary_size"] = 0  # all must come through attention
    return ModelConfig(**settings)


@torch.no_grad()
def check_model(config: ModelConfig, parts: PartClasses, longest: int | None = None) -> None:
    """At the model's own sizes, on sentences of up to `longest` tokens. Without that, only the shapes."""
    checks = _CORRECTNESS if longest else [_SHAPES]

    def assembled(parts: PartClasses) -> list[Any]:
        with seeded(0):
            return [assemble(config, parts, WORDS.stop, None) for _ in range(2 if longest else 1)]  # one to load into

    whole_models = assembled(parts)
    for place, part in _worth_checking(parts).items():
        models = whole_models
        if place == "attention" and not parts["decoder"].is_built_in:  # so that each is blamed for its own faults
            models = assembled(parts | {"decoder": PartClass("decoder", PartConfig(name="lstm"))})
        harnesses = cycle(_HARNESSES[part.kind](model, place, longest or LONG).eval() for model in models)
        for check in checks:
            if part.kind in check.kinds and (problem := check.problem(harnesses.__next__)):
                raise OnevectorError(
                    f"The {part} does not work: {problem} "
                    f"That is the check '{check.name}'; `onevector check {part.config.name}` makes them all."
                )


def _worth_checking(parts: PartClasses) -> PartClasses:
    """Not a mixer that an earlier layer has too, nor a built-in attention that a built-in decoder's checks run."""
    chosen: PartClasses = {}
    for place, part in parts.items():
        is_repeated = any(part.kind == other.kind and part.config == other.config for other in chosen.values())
        is_covered = place == "attention" and part.is_built_in and parts["decoder"].is_built_in
        if not (is_repeated or is_covered):
            chosen[place] = part
    return chosen
