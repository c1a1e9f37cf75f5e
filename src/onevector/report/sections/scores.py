"""Who leads at each length, the overall scores, and the paired tests."""

from collections.abc import Iterator

from onevector.evaluation.results import Curve, Difference, Lead, Results
from onevector.report.findings import bounds, listed, number, shown_buckets
from onevector.report.sections.curve import wide_table
from onevector.report.sections.section import Section
from onevector.report.tables import Table

FILES = ["leaders", "scores", "paired-tests", "paired-by-length"]


def sections(results: Results) -> Iterator[Section]:
    if results.comparisons and results.leaders:
        yield _leaders(results)
    retention, best = results.first.retention, max(results.systems, key=lambda name: results.systems[name].bleu or 0)
    yield Section(
        "scores",
        "How do they score overall?",
        f"On all {results.first.n:,} sentences. Retention is BLEU on {retention.long.label} {results.unit} "
        f"({retention.long.n:,} sentences) over BLEU on {retention.short.label} ({retention.short.n:,}). It is a ratio "
        "because a gap in points cannot grow once the weaker system nears zero."
        + " With several seeds, it is the ratio of their mean scores."
        * (results.has_seeds and results.format > 1),
        f"{best} scores {number(results.systems[best].bleu)} BLEU{', the most' * bool(results.comparisons)}.",
        tables={"scores": _scores(results)},
    )
    if results.comparisons:
        yield _paired(results)


def _yes(difference: Difference) -> str:
    return "–" if difference.value is None else "yes" if difference.significant else "no"


def _leaders(results: Results) -> Section:
    buckets, table = shown_buckets(results), wide_table(results)
    leads: list[Lead | None] = [*results.leaders[: len(buckets)], results.leaders[-1]]
    table.rows = [
        *table.rows,
        ["Lead over the runner-up", *(number(lead.bleu.value if lead else None) for lead in leads), "–"],
        ["Is the lead significant?", *(_yes(lead.bleu) if lead else "–" for lead in leads), "–"],
        ["Sentences", *(str(part.n) for part in [*buckets, results.first]), "–"],
    ]
    tested = [lead for lead in leads[:-1] if lead]
    clear = [lead.system for lead in tested if lead.bleu.significant]
    wins = [f"{name} has a significant lead in {clear.count(name)}" for name in dict.fromkeys(clear)]
    return Section(
        "leaders",
        "Which system leads at each length?",
        "Each column's leader is in bold. A lead is significant if its paired 95% interval is above zero. These are "
        "many tests, with no correction: by chance alone, about one in twenty would pass. Each bucket has its own "
        "penalty for short outputs, so buckets do not average to the overall score.",
        f"Of the {len(tested)} buckets, {listed(wins) if wins else 'none has a significant leader'}.",
        tables={"leaders": table},
    )


def _scores(results: Results) -> Table:
    known = any(system.known_words for system in results.systems.values())

    def row(label: str, curve: Curve) -> list[str]:
        overall = [number(curve.bleu, 2), *bounds(curve.ci), number(curve.floor, 2), number(curve.chrf)]
        return [
            label,
            *overall,
            number(curve.length_ratio, 2),
            number(curve.retention.value, 2),
            *bounds(curve.retention.ci),
        ]

    rows = []
    for name, system in results.systems.items():
        words = system.known_words
        rows.append(row(name, system) + [f"{number(words.bleu, 2)} (n={words.n})" if words else "–"] * known)
        rows += [row(f"{name}, seed {seed}", curve) + ["–"] * known for seed, curve in system.seeds.items()]
    header = ["System", "BLEU", "BLEU 95% from", "BLEU 95% to", "Floor", "chrF", "Length ratio", "Retention"]
    return Table([*header, "Retention 95% from", "Retention 95% to"] + ["BLEU, no unknown words"] * known, rows)


def _paired(results: Results) -> Section:
    def cells(difference: Difference) -> list[str]:
        return [number(difference.value, 2), *bounds(difference.ci), _yes(difference)]

    baseline, rows, by_length = results.comparisons[0].baseline, [], []
    for pair in results.comparisons:
        retention = cells(pair.retention)[:3] + ["not judged"] if pair.withheld else cells(pair.retention)
        rows.append([pair.system, *cells(pair.bleu), *retention])
        rows += [
            [f"{pair.system}, seed {seed}", *["–"] * 4, *cells(gain)]
            for seed, gain in pair.retention_by_seed.items()
            if not pair.withheld
        ]
        by_length += [
            [pair.system, b.spelled, *cells(gain)]
            for b, gain in zip(shown_buckets(results), pair.buckets, strict=False)
        ]
    header = [
        f"{name}{part}" for name in ("BLEU", "Retention") for part in ("", " 95% from", " 95% to", " significant")
    ]
    tables = {"paired-tests": Table([f"Minus {baseline}", *header], rows)}
    if by_length:
        columns = [f"Minus {baseline}", f"Source {results.unit}", "BLEU", "95% from", "95% to", "Significant"]
        tables["paired-by-length"] = Table(columns, by_length).widened([2, 3, 4])
    differing = {
        measure: [pair.system for pair in results.comparisons if getattr(pair, measure.lower()).significant]
        for measure in ("BLEU", "retention")
    }
    said = [f"in {measure}, {listed(names) if names else 'none'}" for measure, names in differing.items()]
    return Section(
        "paired-tests",
        "Could the differences be chance?",
        f"Each system minus {baseline}. The paired test draws the sentences anew {results.settings.resamples:,} times, "
        "the same ones for both systems. An interval that holds zero shows no difference.",
        f"These differ from {baseline} by more than chance: {'; '.join(said)}.",
        findings=[
            f"Retention is not judged for {pair.system}: {pair.withheld}."
            for pair in results.comparisons
            if pair.withheld
        ],
        tables=tables,
    )
