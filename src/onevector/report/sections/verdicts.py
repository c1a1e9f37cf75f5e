"""The rival explanations of a falling curve, and what this run's numbers say of each."""

import math
from collections.abc import Iterator
from typing import Literal

from onevector.evaluation.differences import differing_keys
from onevector.evaluation.results import Results, SystemScores
from onevector.report.findings import listed, number, shape_of, span, training_limits
from onevector.report.sections import controls, joined, loss
from onevector.report.sections.section import Section, measured
from onevector.report.tables import Table

_SMALL_PART = 0.25  # of the fall; an explanation of less is ruled out
_FEW_TOKENS, _MANY_TOKENS = 0.01, 0.1  # shares of training that were long sentences
_AS_WEAK = 1.15  # times the BLEU on short sentences

Verdict = tuple[str, Literal["ruled out", "open", "not tested"]]


def sections(results: Results) -> Iterator[Section]:
    falling = [name for name, system in results.systems.items() if shape_of(system) == "falls"]
    case = _Case(results, (falling or list(results.systems))[0])
    rivals = {
        "Outputs stop early": case.stop_early,
        "Long sentences were unseen": case.unseen,
        "Long sentences have harder content": case.harder_content,
        "The search fails": case.search,
        "It is only a weaker learner": case.weaker_learner,
    }
    if any(
        system.attention != "none" and system.settings.get("model.position_prior") for system in case.better.values()
    ):
        rivals["Attention's lead is only its pull towards the diagonal"] = case.prior
    nothing: Verdict = ("No system has a clear fall to explain.", "not tested")
    verdicts = {rival: judge() if falling else nothing for rival, judge in rivals.items()}
    by_verdict: dict[str, list[str]] = {}
    for rival, (_, verdict) in verdicts.items():
        by_verdict.setdefault(verdict, []).append(f"“{rival}”")
    summary = " ".join(
        f"{verdict.capitalize()}: {listed(by_verdict[verdict])}."
        for verdict in ("open", "not tested")
        if verdict in by_verdict
    )
    ruled_out = len(by_verdict.get("ruled out", []))
    rows = [[rival, verdict, evidence] for rival, (evidence, verdict) in verdicts.items()]
    yield Section(
        "verdicts",
        "Could something else explain the fall?",
        f"A falling curve alone does not prove a bottleneck. Each row is another reason why {case.name} might lose "
        "BLEU on long sentences. “Ruled out” means that it cannot explain the fall by itself; it may still add to it.",
        f"{ruled_out} of these {len(rivals)} explanations {'is' if ruled_out == 1 else 'are'} "
        f"ruled out. {summary}".strip(),
        tables={"verdicts": Table(["Explanation", "Verdict", "Evidence"], rows, text_columns=3)},
    )


def _brevity_penalty(length_ratio: float | None) -> float:
    return min(1, math.exp(1 - 1 / max(0.01, length_ratio or 0)))


class _Case:
    """The fall of one system."""

    def __init__(self, results: Results, name: str):
        self.results, self.name, self.system = results, name, results.systems[name]
        self.retention, self.long = self.system.retention, f"{self.system.retention.long.label} {results.unit}"
        self.better = {other: system for other, system in results.systems.items() if self._holds_up_better(other)}

    def _holds_up_better(self, other: str) -> bool:
        for pair in self.results.comparisons:
            if (pair.baseline, pair.system) == (self.name, other):
                return pair.retention.significant and (pair.retention.value or 0) > 0
        system, ours = self.results.systems[other], self.retention.ci
        return bool(
            shape_of(system) in ("falls", "holds") and ours and system.retention.ci and system.retention.ci[0] > ours[1]
        )

    def _keeps(self, name: str) -> str:
        return f"{name} keeps {self.results.systems[name].retention.value:.0%}"

    def stop_early(self) -> Verdict:
        short, long, value = self.retention.short, self.retention.long, self.retention.value or 0
        without = value * _brevity_penalty(short.length_ratio) / _brevity_penalty(long.length_ratio)
        evidence = (
            f"On {self.long}, its outputs are {long.length_ratio:.0%} as long as the references. Without BLEU's "
            f"penalty for short outputs it would keep {without:.0%}, against {value:.0%}."
        )
        return evidence, "ruled out" if without - value < _SMALL_PART * (1 - value) else "open"

    def unseen(self) -> Verdict:
        if not self.system.training:
            return "Its training is not known.", "not tested"
        if limit := training_limits(self.results).get(self.name):
            return f"It trained only on up to {limit} {self.results.unit} (train.max_length).", "open"
        (tokens,), total = controls.tokens_seen(self.system, [self.retention.long]), controls.all_tokens(self.system)
        evidence = (
            f"{tokens:,} of its {total:,} training tokens ({tokens / max(1, total):.0%}) were in sentences of "
            f"{self.long}."
        )
        alike = [
            name for name, s in self.better.items() if s.training and not differing_keys([self.system, s], ("model.",))
        ]
        if alike:
            best = max(alike, key=lambda name: self.better[name].retention.value or 0)
            evidence += f" On the same batches, {self._keeps(best)}."
        return evidence, "ruled out" if tokens >= (_FEW_TOKENS if alike else _MANY_TOKENS) * max(1, total) else "open"

    def harder_content(self) -> Verdict:
        study = {name: found for name, found, _ in measured(self.results, "joined", joined.Joined)}.get(self.name)
        if not study:
            return "The joined study would hold the content fixed: add it under studies.", "not tested"
        last = study.joins[-1]
        evidence = (
            f"The same short sentences score {last.alone:.1f} alone and {last.together:.1f} joined {last.sentences} "
            f"at a time (95% of the change: {span(last.ci)})." + " It never trained on joins." * (not study.in_training)
        )
        large = last.alone - last.together >= _SMALL_PART * (1 - (self.retention.value or 0)) * last.alone
        return evidence, "ruled out" if joined.falls(study) and large and study.in_training else "open"

    def search(self) -> Verdict:
        study = {name: found for name, found, _ in measured(self.results, "loss", loss.Loss)}.get(self.name)
        if not study:
            return "The loss study needs no search: add it under studies.", "not tested"
        (short, short_use), (long, long_use) = (
            loss.pooled(study, part) for part in (self.retention.short, self.retention.long)
        )
        evidence = (
            f"With no search, its loss goes from {number(short, 2)} nats per token on short sentences to "
            f"{number(long, 2)} on long ones, and what it gains from its source from {number(short_use, 2)} to "
            f"{number(long_use, 2)}."
        )
        return evidence, "ruled out" if loss.worsens(study, self.system) else "open"

    def weaker_learner(self) -> Verdict:
        if len(self.results.systems) == 1:
            return "There is no other system to compare it with.", "not tested"
        if not self.better:
            return "No other system holds up clearly better.", "open"
        ours = self.retention.short.bleu or 0
        peer = min(self.better, key=lambda name: self.better[name].retention.short.bleu or 0)
        theirs = self.better[peer].retention.short.bleu or 0
        evidence = f"On short sentences it scores {ours:.1f} and {peer} {theirs:.1f}."
        if theirs <= _AS_WEAK * ours:
            return f"{evidence} Yet {self._keeps(peer)}, where {self._keeps(self.name)}.", "ruled out"
        remedy = f"To settle this, stop a model with attention (train.steps) at {_AS_WEAK * ours:.1f} or less."
        return f"{evidence} {remedy}", "open"

    def prior(self) -> Verdict:
        systems = self.results.systems
        without = [
            name
            for name, s in systems.items()
            if s.settings.get("model.position_prior") is False and s.attention != "none"
        ]
        for name in without:
            if twins := [other for other in systems if _only_prior_differs(systems[name], systems[other])]:
                scores = listed(
                    f"{self._keeps(each)} at {number(systems[each].bleu)} BLEU overall" for each in (name, twins[0])
                )
                return f"Without the pull and with it, {scores}.", "ruled out" if name in self.better else "open"
        return (
            "No model here has attention without it (position_prior: false), as one in the memory experiment has.",
            "not tested",
        )


def _only_prior_differs(first: SystemScores, second: SystemScores) -> bool:
    both_judged = first.retention.value is not None and second.retention.value is not None
    return both_judged and differing_keys([first, second]) == ["model.position_prior"]
