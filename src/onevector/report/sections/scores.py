"""Who leads at each length, the overall scores, and the paired tests."""

from collections import Counter
from collections.abc import Iterator

from onevector.evaluation.results import Curve, Difference, Results, Scores
from onevector.report.findings import are_close, few, shown_buckets
from onevector.report.sections import Section
from onevector.report.tables import Table
from onevector.report.words import bounds, listed, number

FILES = ["leaders", "scores", "paired-tests", "paired-by-length"]


def sections(results: Results) -> Iterator[Section]:
    if results.comparisons and results.leaders:
        yield _leaders(results)
    retention, best = results.first.retention, max(results.systems, key=lambda name: results.systems[name].bleu or 0)
    yield Section(
        "scores",
        "How do they score overall?",
        f"On all {results.first.n:,} sentences. Retention is BLEU on {retention.long.label} {results.unit} "
        f"({retention.long.n:,} sentences) over BLEU on {retention.short.label} ({retention.short.n:,}). It says how "
        "steep a curve is. A worse system can have the higher retention, since it has less to lose.",
        f"{best} scores {number(results.systems[best].bleu)} BLEU{', the most' if results.comparisons else ''}.",
        tables={"scores": _scores(results)},
    )
    if results.comparisons:
        yield _paired(results)


def _yes(difference: Difference) -> str:
    return "–" if difference.value is None else "yes" if difference.significant else "no"


def _leaders(results: Results) -> Section:
    buckets, names = shown_buckets(results), list(results.systems)
    rows = [
        [name, *(number(part.bleu) for part in [*system.buckets[: len(buckets)], system])]
        for name, system in results.systems.items()
    ]
    bold, sentences = [], []
    for among, found in (("", results.leaders), (" without attention", results.leaders_without_attention)):
        if leads := found[: len(buckets)] + found[-1:]:
            bold += [(names.index(lead.system), i) for i, lead in enumerate(leads, 1) if lead and lead.bleu.value]
            rows += [
                [f"Lead of the best{among}", *(number(lead.bleu.value if lead else None) for lead in leads)],
                ["95% from", *(bounds(lead.bleu.ci if lead else None, 1)[0] for lead in leads)],
                ["95% to", *(bounds(lead.bleu.ci if lead else None, 1)[1] for lead in leads)],
            ]
            clear = Counter(lead.system for lead in leads[:-1] if lead and lead.bleu.significant)
            wins = [f"{name} has a significant lead in {count}" for name, count in clear.items()]
            sentences.append(
                f"Of the {sum(map(bool, leads[:-1]))} buckets{f', among the systems{among}' if among else ''}, "
                f"{listed(wins) if wins else 'none has a significant leader'}."
            )
    rows.append(["Sentences", *(str(part.n) for part in [*buckets, results.first])])
    header = [f"BLEU by source {results.unit}", *(bucket.spelled for bucket in buckets), "All"]
    return Section(
        "leaders",
        "Which system leads at each length?",
        "Leaders are in bold. A lead is significant if its paired 95% interval is above zero. These are many tests, "
        "with no correction: by chance alone, about one in twenty would pass. Each bucket has its own penalty for "
        "short outputs, so buckets do not average to the overall score.",
        " ".join(sentences),
        tables={"leaders": Table(header, rows, bold=bold)},
    )


def _scores(results: Results) -> Table:
    def row(label: str, curve: Curve, known: Scores | None = None) -> list[str]:
        overall = [str(curve.n), number(curve.bleu, 2), *bounds(curve.ci), number(curve.floor, 2), number(curve.chrf)]
        retention = [number(curve.retention.value, 2), *bounds(curve.retention.ci)]
        words = f"{number(known.bleu, 2)} (n={known.n})" if known else "–"
        return [label, *overall, number(curve.length_ratio, 2), *retention, words]

    rows = []
    for name, system in results.systems.items():
        rows.append(row(name, system, system.known_words))
        rows += [row(f"{name}, seed {seed}", curve) for seed, curve in system.seeds.items()]
    header = ["System", "Sentences", "BLEU", "BLEU 95% from", "BLEU 95% to", "Floor", "chrF", "Length ratio"]
    header += ["Retention", "Retention 95% from", "Retention 95% to"]
    if any(system.known_words for system in results.systems.values()):
        header.append("BLEU, no unknown words")
    return Table(header, [cells[: len(header)] for cells in rows])


def _paired(results: Results) -> Section:
    def cells(difference: Difference) -> list[str]:
        return [number(difference.value, 2), *bounds(difference.ci), _yes(difference)]

    baseline, rows, by_length = results.comparisons[0].baseline, [], []
    for pair in results.comparisons:
        is_judged = not pair.withheld and are_close(results.systems[pair.system], results.first)
        retention = cells(pair.retention) if is_judged else [*cells(pair.retention)[:3], "not judged"]
        rows.append([pair.system, *cells(pair.bleu), *retention])
        rows += [
            [f"{pair.system}, seed {seed}", *["–"] * 4, *cells(gain)]
            for seed, gain in pair.retention_by_seed.items()
            if is_judged
        ]
        by_length += [
            [pair.system, b.spelled, str(b.n), *cells(gain)]
            for b, gain in zip(shown_buckets(results), pair.buckets, strict=False)
        ]
    header = [
        f"{name}{part}" for name in ("BLEU", "Retention") for part in ("", " 95% from", " 95% to", " significant")
    ]
    tables = {"paired-tests": Table([f"Minus {baseline}", *header], rows)}
    if by_length:
        columns = [
            f"Minus {baseline}",
            f"Source {results.unit}",
            "Sentences",
            "BLEU",
            "95% from",
            "95% to",
            "Significant",
        ]
        tables["paired-by-length"] = Table(columns, by_length)
    differing = [pair.system for pair in results.comparisons if pair.bleu.significant]
    which = few(differing, results) if differing else "no system"
    if len(differing) == len(results.comparisons) > 1:
        which = "every other system"
    return Section(
        "paired-tests",
        "Could the differences be chance?",
        f"Each system minus {baseline}. The paired test draws the sentences anew {results.settings.resamples:,} times, "
        "the same ones for both systems. An interval that holds zero shows no difference. Retention is judged only "
        "between systems that are close on short sentences, are not too weak, and have enough sentences.",
        f"BLEU differs from that of {baseline} by more than chance for {which}.",
        tables=tables,
    )
