"""Everything that is drawn from the stored results: figures, tables and report.html."""

import base64
import json
from pathlib import Path

import jinja2

from onevector.evaluation.examples import Examples
from onevector.evaluation.results import Results
from onevector.report import findings
from onevector.report.sections import NAMES, sections
from onevector.report.style import FORMATS, render
from onevector.report.tables import TABLE_FORMATS
from onevector.storage.files import write_bytes

PAGE = "report.html"
CONFIG = "config.yaml"


def write_report(results: Results, folder: Path) -> None:
    shown, examples, images = sections(results), Examples.load(folder), {}
    files: dict[str, bytes] = {}
    for section in shown:
        drawn = render(section.draw, section.height + 0.1 * len(results.systems))
        images[section.name] = "data:image/svg+xml;base64," + base64.b64encode(drawn["svg"]).decode()
        files |= {f"figures/{section.name}.{kind}": content for kind, content in drawn.items()}
        if section.table:
            files |= {f"tables/{section.name}.{kind}": content for kind, content in section.table.files().items()}
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("onevector.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"number": findings.number, "span": findings.span, "compact": _compact}
    config = folder / CONFIG
    page = templates.get_template("page.html").render(
        results=results,
        sections=shown,
        images=images,
        caveats=findings.caveats(results),
        examples=examples,
        config=config.read_text("utf-8", "replace") if config.exists() else None,
    )
    remove_drawings(folder)
    for name, content in (files | {PAGE: page.encode()}).items():
        write_bytes(folder / name, content)


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def remove_drawings(folder: Path) -> None:
    """Only our own, by name: users keep other things in these folders."""
    for name in NAMES:
        for subfolder, kinds in (("figures", FORMATS), ("tables", TABLE_FORMATS)):
            for kind in kinds:
                (folder / subfolder / f"{name}.{kind}").unlink(missing_ok=True)
