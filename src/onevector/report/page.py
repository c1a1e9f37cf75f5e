"""Everything that is drawn from the stored results: figures, tables and report.html."""

import base64
import json
from functools import partial

import jinja2

from onevector.config.schema import ReportConfig
from onevector.evaluation.examples import Examples
from onevector.evaluation.results import Results
from onevector.evaluation.words import compare
from onevector.report.descriptions import descriptions
from onevector.report.findings import advice
from onevector.report.glossary import Glossary
from onevector.report.sections import file_names, sections
from onevector.report.sections.section import Section
from onevector.report.style import FORMATS, make_figure, save, styling
from onevector.report.tables import TABLE_FORMATS, dashed
from onevector.report.words import duration, listed
from onevector.storage.run_folder import PAGE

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


def drawings() -> list[str]:
    """Every figure and table that a report may have."""
    folders = (("figures", FORMATS), ("tables", TABLE_FORMATS))
    names = [*file_names(), "memory-crossings", "memory-load", "memory-prediction"]  # which earlier releases drew
    return [f"{folder}/{name}.{kind}" for name in names for folder, kinds in folders for kind in kinds]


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
