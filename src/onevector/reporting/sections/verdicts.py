"""The rival explanations of a falling curve. Each gets a verdict only if the run holds the control for it."""

import math
from typing import NamedTuple

from onevector.evaluation.differences import differing_keys
from onevector.evaluation.results import Results, SystemScores
from onevector.evaluation.study_results import Joined, Loss
from onevector.reporting.caveats import seed_notes
from onevector.reporting.judging import HOLDS_UP, JUDGED, are_close, is_window_alone, training_limits, with_shape
from onevector.reporting.sections import Section, measured
from onevector.reporting.sections.studies import join_cost, pooled, worsens
from onevector.reporting.sections.training import tokens_in
from onevector.reporting.tables import Table
from onevector.reporting.words import listed, number, span

_SMALL_PART = 0.25  # of the fall; an explanation of less is ruled out


class Verdict(NamedTuple):
    is_ruled_out: bool
    evidence: str

    @property
    def label(self) -> str:
        return "ruled out" if self.is_ruled_out else "open"


def verdicts(results: Results) -> Section | None:
    falling = {name: results.systems[name] for name in with_shape(results, "falls")}
    cases = [
        _Case(results, name) for name, system in falling.items() if system.training and not is_window_alone(system)
    ]
    cases = [case for case in cases if case.name != results.report.control]
    if not cases:
        return None
    case = next((case for case in cases if case.twin("train.even_lengths")), cases[0])
    by_rival = {  # None where the run has no control for it
        "Outputs stop early": case.stop_early(),
        "Long sentences were rare in training": case.rare(),
        "Long sentences have harder content": case.harder_content(),
        "The search fails": case.search(),
        "It is only a weaker learner": case.weaker_learner(),
    }
    if any(system.slots and system.settings.get("model.position_prior") for system in case.level.values()):
        by_rival["Attention's lead is only its position prior"] = case.prior()
    groups: dict[str, list[str]] = {"ruled out": [], "open": [], "not tested": []}
    for rival, verdict in by_rival.items():
        groups[verdict.label if verdict else "not tested"].append(f"“{rival}”")
    rows = [[rival, verdict.label, verdict.evidence] for rival, verdict in by_rival.items() if verdict]
    return Section(
        title="Could something else explain the fall?",
        caption=f"A falling curve alone does not prove a bottleneck. Each row is another reason why {case.name} might "
        "lose BLEU on long sentences. “Ruled out” means that it cannot explain the fall by itself; it may "
        "still add to it.",
        conclusion=" ".join(f"{label.capitalize()}: {listed(rivals)}." for label, rivals in groups.items() if rivals),
        table=Table(["Explanation", "Verdict", "Evidence"], rows, text_columns=3),
        notes=seed_notes(results),
    )


def _brevity_penalty(length_ratio: float | None) -> float:
    return min(1, math.exp(1 - 1 / max(0.01, length_ratio or 0)))


def _curve(name: str, system: SystemScores) -> str:
    return f"{name} goes from {number(system.retention.short.bleu)} to {number(system.retention.long.bleu)} BLEU"


class _Case:
    """The fall of one system."""

    def __init__(self, results: Results, name: str):
        self.results = results
        self.name = name
        self.system = results.systems[name]
        self.retention = self.system.retention
        self.long_lengths = f"{self.retention.long.label} {results.unit}"
        # Only a system that stays nearly level, and clearly more so than this one, can serve as a control.
        least = max(HOLDS_UP, (self.retention.ci or [0, 1])[1])
        judged = {other: results.systems[other] for other in with_shape(results, *JUDGED)}
        self.level = {other: system for other, system in judged.items() if (system.retention.ci or [0])[0] > least}

    def twin(self, key: str) -> str | None:
        """A system that differs from this one only by having the switch `key` fully on."""
        for name, system in self.results.systems.items():
            if differing_keys([self.system, system]) == [key] and system.settings.get(key) == 1:
                return name
        return None

    def _explains_little(self, retention_without_it: float) -> bool:
        retention = self.retention.value or 0
        return retention_without_it - retention < _SMALL_PART * (1 - retention)

    def stop_early(self) -> Verdict:
        short, long = self.retention.short, self.retention.long
        retention = self.retention.value or 0
        without_penalty = retention * _brevity_penalty(short.length_ratio) / _brevity_penalty(long.length_ratio)
        evidence = (
            f"On {self.long_lengths}, its outputs are {long.length_ratio:.0%} as long as the references. Without "
            f"BLEU's penalty for short outputs it would keep {without_penalty:.0%}, against {retention:.0%}."
        )
        return Verdict(self._explains_little(without_penalty), evidence)

    def rare(self) -> Verdict:
        if limit := training_limits(self.results).get(self.name):
            return Verdict(False, f"It trained only on up to {limit} {self.results.unit} (train.max_length).")
        short_tokens = tokens_in(self.system, self.retention.short)
        long_tokens = tokens_in(self.system, self.retention.long)
        evidence = (
            f"It trained on {long_tokens:,} tokens in sentences of {self.long_lengths}, and {short_tokens:,} in "
            "short ones."
        )
        twin = self.twin("train.even_lengths")
        if not twin:
            return Verdict(long_tokens >= short_tokens, evidence)
        control = self.results.systems[twin]
        with_its_long_bleu = (control.retention.long.bleu or 0) / (self.retention.short.bleu or 1)
        evidence += f" With lengths drawn evenly, {_curve(twin, control)}, where {_curve(self.name, self.system)}."
        return Verdict(self._explains_little(with_its_long_bleu), evidence)

    def harder_content(self) -> Verdict | None:
        study = measured(self.results, "joined", Joined).get(self.name)
        if not study:
            return None
        last = study.joins[-1]
        evidence = (
            f"The same short sentences score {last.alone:.1f} alone and {last.together:.1f} joined {last.sentences} "
            f"at a time (95% of the change: {span(last.ci)})."
        )
        if not study.in_training:
            return Verdict(False, f"{evidence} It never trained on joins.")
        return Verdict(join_cost(study) >= _SMALL_PART * (1 - (self.retention.value or 0)), evidence)

    def search(self) -> Verdict | None:
        study = measured(self.results, "loss", Loss).get(self.name)
        if not study:
            return None
        short, long = pooled(study, self.retention.short), pooled(study, self.retention.long)
        evidence = (
            f"With no search, its loss goes from {short.loss:.2f} nats per token on short sentences to {long.loss:.2f} "
            f"on long ones, and what it gains from its source from {short.rise:.2f} to {long.rise:.2f}."
        )
        return Verdict(worsens(study, self.system), evidence)

    def weaker_learner(self) -> Verdict | None:
        for name, system in self.level.items():
            starts_lower = (system.retention.short.bleu or 0) < (self.retention.short.bleu or 0)
            if are_close(system, self.system) or starts_lower:
                return Verdict(
                    True, f"As sentences grow, {_curve(name, system)}, but {_curve(self.name, self.system)}."
                )
        return None

    def prior(self) -> Verdict | None:
        for name in with_shape(self.results, *JUDGED):
            system = self.results.systems[name]
            twin = _Case(self.results, name).twin("model.position_prior")
            if not system.slots or twin not in self.level:
                continue
            with_prior = self.level[twin].retention.long.bleu or 0
            due_to_prior = with_prior - (system.retention.long.bleu or 0)
            whole_lead = with_prior - (self.retention.long.bleu or 0)
            evidence = f"Without it {_curve(name, system)}, and with it {_curve(twin, self.level[twin])}."
            return Verdict(due_to_prior < _SMALL_PART * whole_lead, evidence)
        return None
