"""Everything that is drawn from the stored results: figures, tables and report.html."""

import json
import re
import tomllib
from functools import partial
from itertools import product
from pathlib import Path

import jinja2
from markupsafe import Markup

from onevector.evaluation.examples import Examples
from onevector.evaluation.results import Results
from onevector.evaluation.words import compare
from onevector.report.descriptions import descriptions
from onevector.report.findings import advice
from onevector.report.sections import Section, costs, scores, sizes, studies, verdicts
from onevector.report.style import FORMATS, data_url, make_figure, save, styling
from onevector.report.tables import TABLE_FORMATS, dashed
from onevector.report.words import duration, listed

PAGE = "report.html"
_CURVE = "bleu-by-length"
_QUESTIONS = [
    scores.bleu_by_length,
    scores.names,
    sizes.sizes,
    sizes.memory,
    sizes.width,
    scores.faults,
    verdicts.verdicts,
]
_QUESTIONS += [
    scores.leaders,
    scores.scores,
    scores.paired_tests,
    scores.other_tests,
    costs.tokens_seen,
    costs.training,
]
_QUESTIONS += [studies.joined, studies.loss, studies.probe, studies.path, costs.cost, costs.speed]
_SECTIONS = {make.__name__.replace("_", "-"): make for make in _QUESTIONS}

_TERMS = tomllib.loads((Path(__file__).parent / "templates/glossary.toml").read_text("utf-8"))


class Glossary:
    """The page's terms, each explained after the passage in which it first appears."""

    def __init__(self) -> None:
        self._left = dict(_TERMS)

    def explain(self, passage: str, for_good: bool = True) -> Markup:
        """The passage's HTML, and then the terms that are new in it. A folded passage does not settle them for good."""
        text = re.sub(r"<[^>]*>", " ", passage)
        new = {name: term for name, term in self._left.items() if re.search(term.get("find", name), text, re.I)}
        self._left = {name: term for name, term in self._left.items() if name not in new or not for_good}
        entry = Markup("<p><dfn>{}.</dfn> {}</p>")
        entries = Markup().join(entry.format(name, term["means"]) for name, term in new.items())
        return Markup(passage) + (Markup('<aside class="terms">{}</aside>').format(entries) if new else "")


# The section that a page opens with when the config names none, and its title.
_LEADS = {"width": "The width of the vector", "sizes": "The size of the state", "cost": "The price of recurrence"}


def templates(*more: jinja2.BaseLoader) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([*more, jinja2.PackageLoader("onevector.report", "templates")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"compact": partial(json.dumps, separators=(",", ":")), "dashed": dashed}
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
    environment.filters["explained"] = Glossary().explain
    page = environment.get_template("page.html").render(
        results=results,
        title=results.report.title or _LEADS.get(lead, title),
        lead=lead,
        sections=shown,
        images=images,
        descriptions=descriptions(results),
        examples=examples,
        advice=advice(results),
        training_time=duration(sum(run.seconds for system in results.systems.values() for run in system.training)),
        config=config and config.decode("utf-8", "replace"),
    )
    return files | {PAGE: page.encode()}
