"""Everything that is drawn from results.json: the figures, scores.csv and report.html."""

import base64
from pathlib import Path

import jinja2

from onevector.evaluation.results import Results
from onevector.report import figures, findings, tables
from onevector.storage import write_bytes

PAGE = "report.html"
CSV = "scores.csv"
FIGURES = "figures"


def write_report(results: Results, folder: Path) -> None:
    files = figures.draw(results)
    for name, content in files.items():
        write_bytes(folder / FIGURES / name, content)
    # The mark makes Excel read names as UTF-8.
    write_bytes(folder / CSV, tables.as_csv(results).encode("utf-8-sig"))
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("onevector.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"number": findings.number, "span": findings.span, "starred": tables.starred}
    page = templates.get_template("page.html.jinja").render(
        results=results,
        shown=len(tables.shown_buckets(results)),
        findings=findings.findings(results),
        caveats=findings.caveats(results),
        images={
            name.removesuffix(".svg"): "data:image/svg+xml;base64," + base64.b64encode(content).decode()
            for name, content in files.items()
            if name.endswith(".svg")
        },
    )
    write_bytes(folder / PAGE, page.encode())
