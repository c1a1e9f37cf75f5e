"""The rival explanations of a falling curve. Each gets a verdict only if the run holds the control for it."""

import math

from onevector.evaluation.differences import differing_keys
from onevector.evaluation.results import Results, SystemScores
from onevector.evaluation.study_results import Joined, Loss
from onevector.reporting.findings import HOLDS_UP, are_close, training_limits, with_shape
from onevector.reporting.sections import Section, measured
from onevector.reporting.sections.costs import tokens_in
from onevector.reporting.sections.studies import join_cost, pooled, worsens
from onevector.reporting.tables import Table
from onevector.reporting.words import listed, number, span

_SMALL_PART = 0.25  # of the fall; an explanation of less is ruled out

Verdict = tuple[bool, str] | None  # whether it is ruled out, and the evidence; None if the run has no control for it


def verdicts(results: Results) -> Section | None:
    cases = [_Case(results, name) for name in with_shape(results, "falls") if results.systems[name].training]
    if not cases:
        return None
    case = next((case for case in cases if case.twin("train.even_lengths")), cases[0])
    found_for = {
        "Outputs stop early": case.stop_early(),
        "Long sentences were rare in training": case.rare(),
        "Long sentences have harder content": case.harder_content(),
        "The search fails": case.search(),
        "It is only a weaker learner": case.weaker_learner(),
    }
    if any(system.slots and system.settings.get("model.position_prior") for system in case.level.values()):
        found_for["Attention's lead is only its position prior"] = case.prior()
    rows = [[rival, "ruled out" if found[0] else "open", found[1]] for rival, found in found_for.items() if found]
    groups = {verdict: [row[0] for row in rows if row[1] == verdict] for verdict in ("ruled out", "open")}
    groups["not tested"] = [rival for rival, found in found_for.items() if not found]
    return Section(
        "Could something else explain the fall?",
        f"A falling curve alone does not prove a bottleneck. Each row is another reason why {case.name} might lose "
        "BLEU on long sentences. “Ruled out” means that it cannot explain the fall by itself; it may still add to it.",
        " ".join(
            f"{name.capitalize()}: {listed(f'“{rival}”' for rival in own)}." for name, own in groups.items() if own
        ),
        Table(["Explanation", "Verdict", "Evidence"], rows, text_columns=3),
    )


def _brevity_penalty(length_ratio: float | None) -> float:
    return min(1, math.exp(1 - 1 / max(0.01, length_ratio or 0)))


def _curve(name: str, system: SystemScores) -> str:
    return f"{name} goes from {number(system.retention.short.bleu)} to {number(system.retention.long.bleu)} BLEU"


class _Case:
    """The fall of one system."""

    def __init__(self, results: Results, name: str):
        self.results, self.name, self.system = results, name, results.systems[name]
        self.retention, self.long = self.system.retention, f"{self.system.retention.long.label} {results.unit}"
        # Only a system that stays nearly level, and clearly more so than this one, can serve as a control.
        least = max(HOLDS_UP, (self.retention.ci or [0, 1])[1])
        judged = {other: results.systems[other] for other in with_shape(results, "falls", "holds")}
        self.level = {other: system for other, system in judged.items() if (system.retention.ci or [0])[0] > least}

    def twin(self, key: str) -> str | None:
        """A system that differs from this one only by having the switch `key` on."""
        twins = (name for name, s in self.results.systems.items() if differing_keys([self.system, s]) == [key])
        return next((name for name in twins if self.results.systems[name].settings.get(key)), None)

    def _explains_little(self, retention_without: float) -> bool:
        value = self.retention.value or 0
        return retention_without - value < _SMALL_PART * (1 - value)

    def stop_early(self) -> Verdict:
        short, long, value = self.retention.short, self.retention.long, self.retention.value or 0
        without = value * _brevity_penalty(short.length_ratio) / _brevity_penalty(long.length_ratio)
        return self._explains_little(without), (
            f"On {self.long}, its outputs are {long.length_ratio:.0%} as long as the references. Without BLEU's "
            f"penalty for short outputs it would keep {without:.0%}, against {value:.0%}."
        )

    def rare(self) -> Verdict:
        if limit := training_limits(self.results).get(self.name):
            return False, f"It trained only on up to {limit} {self.results.unit} (train.max_length)."
        short, long = tokens_in(self.system, self.retention.short), tokens_in(self.system, self.retention.long)
        evidence = f"It trained on {long:,} tokens in sentences of {self.long}, and {short:,} in short ones."
        if not (twin := self.twin("train.even_lengths")):
            return long >= short, evidence
        control = self.results.systems[twin]
        with_its_long = (control.retention.long.bleu or 0) / (self.retention.short.bleu or 1)
        evidence += f" With lengths drawn evenly, {_curve(twin, control)}, where {_curve(self.name, self.system)}."
        return self._explains_little(with_its_long), evidence

    def harder_content(self) -> Verdict:
        if not (study := measured(self.results, "joined", Joined).get(self.name)):
            return None
        last = study.joins[-1]
        return join_cost(study) >= _SMALL_PART * (1 - (self.retention.value or 0)) and study.in_training, (
            f"The same short sentences score {last.alone:.1f} alone and {last.together:.1f} joined {last.sentences} "
            f"at a time (95% of the change: {span(last.ci)})."
            f"{'' if study.in_training else ' It never trained on joins.'}"
        )

    def search(self) -> Verdict:
        if not (study := measured(self.results, "loss", Loss).get(self.name)):
            return None
        short, long = pooled(study, self.retention.short), pooled(study, self.retention.long)
        return worsens(study, self.system), (
            f"With no search, its loss goes from {short[0]:.2f} nats per token on short sentences to {long[0]:.2f} on "
            f"long ones, and what it gains from its source from {short[1]:.2f} to {long[1]:.2f}."
        )

    def weaker_learner(self) -> Verdict:
        for name, system in self.level.items():
            if are_close(system, self.system) or (system.retention.short.bleu or 0) < (self.retention.short.bleu or 0):
                return True, f"As sentences grow, {_curve(name, system)}, but {_curve(self.name, self.system)}."
        return None

    def prior(self) -> Verdict:
        for name in with_shape(self.results, "falls", "holds"):
            system = self.results.systems[name]
            if system.slots and (twin := _Case(self.results, name).twin("model.position_prior")) in self.level:
                without, with_it = (s.retention.long.bleu or 0 for s in (system, self.level[twin]))
                leads = with_it - without < _SMALL_PART * (with_it - (self.retention.long.bleu or 0))
                return leads, f"Without it {_curve(name, system)}, and with it {_curve(twin, self.level[twin])}."
        return None
