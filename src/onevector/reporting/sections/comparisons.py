"""Systems against each other: who leads at each length, and whether a difference could be chance."""

from collections.abc import Sequence

from onevector.evaluation.results import Comparison, Difference, Lead, Results
from onevector.reporting.caveats import bucket_labels, label_of, seed_notes
from onevector.reporting.judging import are_close, shown_buckets
from onevector.reporting.sections import Section
from onevector.reporting.tables import Table
from onevector.reporting.words import bounds, few, in_seeds, listed, number, paired, verdict

_STARTS_APART = "they are not close on short sentences"


def summary_table(results: Results) -> Table:
    """A row for each system. Bold marks a lead that is significant."""
    buckets = shown_buckets(results)
    labels = [label.replace("-", "–") for label in bucket_labels(results)]
    header = [f"BLEU by {results.unit}", *labels, "All", "Retention"]
    if results.comparisons:
        header += ["Minus first", "Significant"]
    rows = []
    for (name, system), pair in zip(results.systems.items(), [None, *results.comparisons], strict=True):
        by_bucket = [number(bucket.bleu) for bucket in system.buckets[: len(buckets)]]
        overall = [number(system.bleu, 2), number(system.retention.value, 2)]
        against_first = [number(pair.bleu.value), verdict(pair.bleu)] if pair else ["–", "–"]
        rows.append([label_of(name, results), *by_bucket, *overall, *against_first])
    rows.append(["Sentences", *(str(part.n) for part in [*buckets, results.first]), "", "", ""])
    names = list(results.systems)
    leads = results.leaders[: len(buckets)] + results.leaders[-1:]
    bold = [
        (names.index(lead.system), column) for column, lead in enumerate(leads, 1) if lead and lead.bleu.significant
    ]
    return Table(header, [row[: len(header)] for row in rows], bold=bold)


def overall_not_judged(results: Results) -> list[str]:
    """Why that table's last column says so, if it does."""
    reasons = dict.fromkeys(pair.bleu.withheld for pair in results.comparisons if pair.bleu.withheld)
    return [f"The differences in BLEU are not judged, since {reason}." for reason in reasons]


def leaders(results: Results) -> Section | None:
    if not (results.comparisons and results.leaders):
        return None
    groups = {"": results.leaders, " without attention": results.leaders_without_attention}
    groups = {among: leads for among, leads in groups.items() if leads}
    sentences = [_count_of_leads(results, leads, among) for among, leads in groups.items()]
    return Section(
        title="Which system leads at each length?",
        caption="A leader is in bold if its lead over the next is significant by the paired test. These are many "
        "tests, with no correction. The last two columns compare each system's overall BLEU with the first's. Each "
        "bucket has its own penalty for short outputs, so buckets do not average to the overall score.",
        conclusion=" ".join(filter(None, sentences)) or "No bucket has enough sentences to name a leader.",
        table=summary_table(results),
        findings=[line for among, leads in groups.items() for line in _each_lead(results, leads, among)],
        notes=overall_not_judged(results) + seed_notes(results),
    )


def _judged_leads(results: Results, leads: Sequence[Lead | None]) -> dict[str, Lead]:
    """By the bucket's label."""
    by_bucket = zip(results.first.buckets, leads, strict=False)
    return {bucket.label: lead for bucket, lead in by_bucket if lead and not bucket.thin}


def _count_of_leads(results: Results, leads: Sequence[Lead | None], among: str) -> str:
    judged = _judged_leads(results, leads)
    if not judged:
        return ""
    clear = [lead for lead in judged.values() if lead.bleu.significant]
    names = [lead.system for lead in clear]
    wins = [f"{name} has a significant lead in {names.count(name)}" for name in dict.fromkeys(names)]
    where = f", among the systems{among}" if among else ""
    who = listed(wins) + in_seeds(lead.bleu for lead in clear) if wins else "none has a significant leader"
    return f"Of the {len(judged)} buckets with enough sentences{where}, {who}."


def _each_lead(results: Results, leads: Sequence[Lead | None], among: str) -> list[str]:
    by_label = _judged_leads(results, leads) | {"all sentences": leads[-1]}
    return [
        f"On {label}{among}, {lead.system} is {number(lead.bleu.value)} above {lead.runner_up} ({paired(lead.bleu)})."
        for label, lead in by_label.items()
        if lead
    ]


def paired_tests(results: Results) -> Section | None:
    if not results.comparisons:
        return None
    baseline = results.comparisons[0].baseline
    rows = []
    reasons: dict[str, list[str]] = {}  # the measures that are not judged, by the reason
    for pair in results.comparisons:
        for measure, gain in _tests_of(pair, results).items():
            if gain.value is None:
                rows.append([pair.system, measure, *[number(None)] * 4])
                continue
            rows.append([pair.system, measure, number(gain.value, 2), *bounds(gain.ci), verdict(gain)])
            if gain.withheld:
                what = f"the retention of {pair.system}" if measure == "Retention" else measure
                reasons.setdefault(gain.withheld, []).append(what)
    not_judged = [f"Not judged, since {reason}: {listed(dict.fromkeys(what))}." for reason, what in reasons.items()]
    return Section(
        title="Could the differences be chance?",
        caption=f"Each system minus {baseline}. The paired test draws the sentences anew "
        f"{results.settings.resamples:,} times, the same ones for both systems. An interval that holds zero shows no "
        "difference. Between models with three seeds or more, it covers their variance too. With fewer, a difference "
        "must hold in each seed.",
        conclusion=" ".join(overall_not_judged(results)) or _differing(results, baseline),
        table=Table(
            [f"Minus {baseline}", "In", "Difference", "95% from", "95% to", "Significant"], rows, text_columns=2
        ),
        notes=not_judged,
    )


def _tests_of(pair: Comparison, results: Results) -> dict[str, Difference]:
    """By what each measures."""
    retention = pair.retention
    if not retention.withheld and not are_close(results.systems[pair.system], results.first):
        retention = retention.model_copy(update={"withheld": _STARTS_APART})
    tests = {"BLEU": pair.bleu, "Retention": retention}
    if not retention.withheld:
        tests |= {f"Retention, seed {seed}": gain for seed, gain in pair.retention_by_seed.items()}
    by_bucket = zip(shown_buckets(results), pair.buckets, strict=False)
    return tests | {f"BLEU on {bucket.label}": gain for bucket, gain in by_bucket}


def _differing(results: Results, baseline: str) -> str:
    differing = {pair.system: pair.bleu for pair in results.comparisons if pair.bleu.significant}
    if len(differing) == len(results.comparisons) > 1:
        which = "every other system"
    else:
        which = few(list(differing), results) if differing else "no system"
    return f"BLEU differs from that of {baseline} by more than chance for {which}{in_seeds(differing.values())}."
