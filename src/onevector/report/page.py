"""Everything that is drawn from the stored results: figures, tables and report.html."""

import base64
import json
import re
import tomllib
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import jinja2
from markupsafe import Markup

from onevector.config.schema import ReportConfig
from onevector.evaluation.examples import Examples
from onevector.evaluation.results import Results
from onevector.evaluation.words import compare
from onevector.report.descriptions import descriptions
from onevector.report.findings import advice
from onevector.report.sections import Section, file_names, sections
from onevector.report.style import FORMATS, make_figure, save, styling
from onevector.report.tables import TABLE_FORMATS, dashed
from onevector.report.words import duration, listed
from onevector.storage.run_folder import PAGE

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


def _paths(figures: Iterable[str], tables: Iterable[str]) -> list[str]:
    folders = (("figures", figures, FORMATS), ("tables", tables, TABLE_FORMATS))
    return [f"{folder}/{name}.{kind}" for folder, names, kinds in folders for name in names for kind in kinds]


def drawings_of(results: Results) -> list[str]:
    """The figures and tables of this report."""
    shown = sections(results)
    return _paths((section.name for section in shown if section.draw), (name for each in shown for name in each.tables))


def possible_drawings() -> list[str]:
    """Those that a run may come to have."""
    return _paths(file_names(), file_names())


def report_files(
    results: Results, examples: Examples | None, config: bytes | None, style: str | None = None
) -> dict[str, bytes]:
    """By their paths in the run's folder. `style` sizes the figures' files; the page has its own two sizes."""
    shown = sections(results)
    files: dict[str, bytes] = {}
    images: dict[str, dict[str | None, str]] = {section.name: {} for section in shown}
    for size in dict.fromkeys([style, None, "column"]):
        with styling(size, [*results.systems, *results.other_tests] if size == style else ()):
            for section in shown:
                if section.draw:
                    figure = make_figure(section.draw, section.height, size)
                    figure.set_layout_engine(None)  # laid out once for all formats
                    drawn = {kind: save(figure, kind) for kind in (FORMATS if size == style else ["svg"])}
                    images[section.name][size] = "data:image/svg+xml;base64," + base64.b64encode(drawn["svg"]).decode()
                    files |= {f"figures/{section.name}.{kind}": drawn[kind] for kind in drawn if size == style}
    for section in shown:
        for name, table in section.tables.items():
            files |= {f"tables/{name}.{kind}": content for kind, content in table.files().items()}

    lead = _lead(shown, results.report)
    environment = templates()
    environment.filters["explained"] = Glossary().explain
    page = environment.get_template("page.html").render(
        results=results,
        title=results.report.title or _LEADS.get(lead.name) or _title(results),
        question=results.report.question or lead.title,
        lead=lead,
        sections=[section for section in shown if section is not lead],
        images=images,
        descriptions=descriptions(results),
        examples=examples,
        advice=advice(results),
        training_time=duration(sum(run.seconds for system in results.systems.values() for run in system.training)),
        config=config and config.decode("utf-8", "replace"),
    )
    return files | {PAGE: page.encode()}


def _lead(shown: list[Section], config: ReportConfig) -> Section:
    by_name = {section.name: section for section in shown}
    return next((by_name[name] for name in ([config.lead] if config.lead else _LEADS) if name in by_name), shown[0])


def _title(results: Results) -> str:
    names = list(results.systems)
    return f"{listed(names) if len(names) < 4 else f'{len(names)} systems'}, by sentence length"
