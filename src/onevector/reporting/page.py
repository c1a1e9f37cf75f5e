"""Everything that is drawn from the stored results: figures, tables and report.html."""

import json
import re
import tomllib
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from onevector.evaluation.examples import Example, Examples
from onevector.evaluation.results import Results
from onevector.evaluation.words import compare
from onevector.reporting.descriptions import descriptions
from onevector.reporting.findings import advice
from onevector.reporting.sections import Section, costs, scores, sizes, studies, verdicts
from onevector.reporting.style import FORMATS, data_url, make_figure, save, styling
from onevector.reporting.tables import TABLE_FORMATS, dashed
from onevector.reporting.words import duration, listed

PAGE = "report.html"
_CURVE = "bleu-by-length"
# The sections, by the fold of the page that holds them.
_FOLDS: dict[str, list[Any]] = {
    "numbers": [scores.bleu_by_length, scores.names, sizes.sizes, sizes.memory, sizes.width]
    + [scores.leaders, scores.scores, scores.paired_tests, scores.other_tests],
    "faults": [scores.faults],
    "controls": [verdicts.verdicts, studies.joined, studies.loss, costs.tokens_seen, studies.probe, studies.path],
    "costs": [costs.training, costs.cost, costs.speed],
}
_SECTIONS = {make.__name__.replace("_", "-"): make for fold in _FOLDS.values() for make in fold}

_TERMS = tomllib.loads((Path(__file__).parent / "templates/glossary.toml").read_text("utf-8"))


def _explained(passage: str, known: set[str]) -> Markup:
    """The passage's HTML, and then the terms that are new in it, which are added to those `known`."""
    text, entry = re.sub(r"<[^>]*>", " ", passage), Markup("<p><dfn>{}.</dfn> {}</p>")
    new = [name for name, term in _TERMS.items() if name not in known and re.search(term.get("find", name), text, re.I)]
    known.update(new)
    entries = Markup().join(entry.format(name, _TERMS[name]["means"]) for name in new)
    return Markup(passage) + (Markup('<aside class="terms">{}</aside>').format(entries) if new else "")


# The section that a page opens with when the config names none, and its title.
_LEADS = {"width": "The width of the vector", "sizes": "The size of the state", "cost": "The price of recurrence"}


def templates(*more: jinja2.BaseLoader) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([*more, jinja2.PackageLoader("onevector.reporting", "templates")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "compact": partial(json.dumps, separators=(",", ":")),
        "dashed": dashed,
        "explained": _explained,
    }
    environment.globals |= {"compare": compare}
    return environment


def sections(results: Results) -> dict[str, Section]:
    """By the name of their files."""
    return {name: section for name, make in _SECTIONS.items() if (section := make(results))}


def drawings(results: Results | None = None) -> list[str]:
    """The figures and tables of this report, or else those that any may have."""
    shown = sections(results) if results else dict.fromkeys(_SECTIONS)
    figures = [f"figures/{name}.{kind}" for name, own in shown.items() if not own or own.draw for kind in FORMATS]
    return figures + [f"tables/{name}.{kind}" for name in shown for kind in TABLE_FORMATS]


def _opening_example(examples: Examples, results: Results) -> Example | None:
    """The shortest of the long ones, with the first system's output and the best other one's."""
    if not (by_length := sorted(examples.examples, key=lambda example: example.length)):
        return None
    example = next((own for own in by_length if own.length >= results.first.retention.long.lo), by_length[-1])
    first, *others = example.outputs or [""]
    names = [first, *sorted(others, key=lambda name: -(results.systems[name].bleu or 0))[:1]]
    return example.model_copy(
        update={"outputs": {name: text for name, text in example.outputs.items() if name in names}}
    )


def report_files(
    results: Results, examples: Examples | None, config: bytes | None, style: str | None = None
) -> dict[str, bytes]:
    """By their paths in the run's folder. `style` sizes the figures' files; the page has its own two sizes."""
    shown = sections(results)
    files = {f"tables/{name}.{kind}": text for name in shown for kind, text in shown[name].table.files().items()}
    images: dict[tuple[str, str | None], str] = {}
    for size, (name, section) in product(dict.fromkeys([style, None, "column"]), shown.items()):
        if section.draw:
            with styling(size):
                figure = make_figure(section.draw)
                figure.set_layout_engine(None)  # laid out once for all formats
                drawn = {kind: save(figure, kind) for kind in (FORMATS if size == style else ["svg"])}
            images[name, size] = data_url(drawn["svg"], "svg+xml")
            files |= {f"figures/{name}.{kind}": drawn[kind] for kind in drawn if size == style}

    lead = next((name for name in ([results.report.lead] if results.report.lead else _LEADS) if name in shown), _CURVE)
    names, environment = list(results.systems), templates()
    title = f"{listed(names) if len(names) < 4 else f'{len(names)} systems'}, by sentence length"
    page = environment.get_template("page.html").render(
        results=results,
        title=results.report.title or _LEADS.get(lead, title),
        lead=lead,
        sections=shown,
        folds={fold: [n for n in shown if _SECTIONS[n] in own and n != lead] for fold, own in _FOLDS.items()},
        known=set(),
        images=images,
        descriptions=descriptions(results),
        examples=examples,
        opening=examples and _opening_example(examples, results),
        advice=advice(results),
        training_time=duration(sum(run.seconds for system in results.systems.values() for run in system.training)),
        config=config and config.decode("utf-8", "replace"),
    )
    return files | {PAGE: page.encode()}
