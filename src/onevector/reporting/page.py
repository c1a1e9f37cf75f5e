"""Everything that is drawn from the stored results: figures, tables and report.html."""

import json
import re
import tomllib
from collections.abc import Callable
from functools import partial
from pathlib import Path

import jinja2
from markupsafe import Markup

from onevector.evaluation.examples import Example, Examples
from onevector.evaluation.results import Results
from onevector.evaluation.words import compare
from onevector.reporting.descriptions import descriptions
from onevector.reporting.findings import advice
from onevector.reporting.sections import (
    Section,
    comparisons,
    control,
    costs,
    faults,
    left_out,
    paragraphs,
    scores,
    sizes,
    studies,
    training,
    vector,
    verdicts,
    width,
)
from onevector.reporting.style import FORMATS, data_url, make_figure, save, styling
from onevector.reporting.tables import TABLE_FORMATS, dashed
from onevector.reporting.words import duration, listed
from onevector.runtime.forks import on_all_cores

PAGE = "report.html"
_CURVE = "bleu-by-length"
_MOST_CHARACTERS = 3000  # of an example. A whole document, or a runaway output, would bury the rest.

# The sections, by the fold of the page that holds them, and then by the name of their files.
_FOLDS: dict[str, dict[str, Callable[[Results], Section | None]]] = {
    "numbers": {
        "paragraphs": paragraphs.paragraphs,
        _CURVE: scores.bleu_by_length,
        "control": control.control,
        "names": faults.names,
        "sizes": sizes.sizes,
        "memory": sizes.memory,
        "width": width.width,
        "leaders": comparisons.leaders,
        "scores": scores.scores,
        "paired-tests": comparisons.paired_tests,
        "other-tests": scores.other_tests,
    },
    "dropped": {"dropped": paragraphs.dropped_places},  # which is not folded away
    "faults": {"faults": faults.faults},
    "controls": {
        "verdicts": verdicts.verdicts,
        "joined": studies.joined,
        "loss": studies.loss,
        "tokens-seen": training.tokens_seen,
        "probe": vector.probe,
        "path": vector.path,
    },
    "costs": {"training": training.training, "cost": costs.cost, "speed": costs.speed},
}
_SECTIONS = {name: make for fold in _FOLDS.values() for name, make in fold.items()}
# The section that a page opens with when the config names none, and its title.
_LEADS = {
    "paragraphs": "From sentences to paragraphs",
    "control": "Each design against a control",
    "width": "The width of the vector",
    "sizes": "The size of the state",
    "cost": "The price of recurrence",
}
_TERMS = tomllib.loads((Path(__file__).parent / "templates/glossary.toml").read_text("utf-8"))


def _explained(passage: str, known: set[str]) -> Markup:
    """The passage's HTML, and then the terms that are new in it, which are added to those `known`."""
    text = re.sub(r"<[^>]*>", " ", passage)
    new = [name for name, term in _TERMS.items() if name not in known and re.search(term.get("find", name), text, re.I)]
    if not new:
        return Markup(passage)
    known.update(new)
    entries = Markup().join(Markup("<p><dfn>{}.</dfn> {}</p>").format(name, _TERMS[name]["means"]) for name in new)
    return Markup(passage) + Markup('<aside class="terms">{}</aside>').format(entries)


def _clipped(text: str) -> str:
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}… ({len(text):,} characters in all)"


def with_code(text: str) -> Markup:
    """A message marks a command with backticks, as a terminal would show it."""
    pieces = text.split("`")
    return Markup().join(
        Markup("<code>{}</code>").format(piece) if place % 2 else piece for place, piece in enumerate(pieces)
    )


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
        "clipped": _clipped,
        "with_code": with_code,
    }
    environment.globals |= {"compare": compare}
    return environment


def sections(results: Results) -> dict[str, Section]:
    """By the name of their files."""
    return {name: section for name, make in _SECTIONS.items() if (section := make(results))}


def lead_of(results: Results, shown: dict[str, Section]) -> str:
    """The section that the page opens with."""
    candidates = [results.report.lead] if results.report.lead else list(_LEADS)
    return next((name for name in candidates if name in shown), _CURVE)


def drawings(results: Results | None = None) -> list[str]:
    """The figures and tables of this report, or else all that any report may have."""
    shown = sections(results) if results else None
    with_tables = list(_SECTIONS if shown is None else shown)
    with_figures = [name for name in with_tables if shown is None or shown[name].draw]
    figures = [f"figures/{name}.{kind}" for name in with_figures for kind in FORMATS]
    return figures + [f"tables/{name}.{kind}" for name in with_tables for kind in TABLE_FORMATS]


def report_files(
    results: Results, examples: Examples | None, config: bytes | None, style: str | None = None
) -> dict[str, bytes]:
    """By their paths in the run's folder. `style` sizes the figures' files; the page has its own two sizes."""
    shown = sections(results)
    files = {f"tables/{name}.{kind}": text for name in shown for kind, text in shown[name].table.files().items()}
    wanted = [(name, size) for size in dict.fromkeys([style, None, "column"]) for name in shown if shown[name].draw]
    jobs = [partial(_drawn, shown[name], size, list(FORMATS) if size == style else ["svg"]) for name, size in wanted]
    images = {}
    for (name, size), drawn in zip(wanted, on_all_cores(jobs), strict=True):
        images[name, size] = data_url(drawn["svg"], "svg+xml")
        if size == style:
            files |= {f"figures/{name}.{kind}": content for kind, content in drawn.items()}
    return files | {PAGE: _page(results, shown, images, examples, config).encode()}


def _drawn(section: Section, size: str | None, kinds: list[str]) -> dict[str, bytes]:
    assert section.draw
    with styling(size):
        figure = make_figure(section.draw)
        figure.set_layout_engine(None)  # it is laid out once for all formats
        return {kind: save(figure, kind) for kind in kinds}


def _page(
    results: Results,
    shown: dict[str, Section],
    images: dict[tuple[str, str | None], str],
    examples: Examples | None,
    config: bytes | None,
) -> str:
    lead = lead_of(results, shown)
    systems = results.systems.values()
    names = listed(results.systems) if len(systems) < 4 else f"{len(systems)} systems"
    declined = dict.fromkeys(study for system in systems for study in system.studies_left_out if study not in shown)
    needs_extra = any(system.encoder == "pretrained" or system.kind == "transformers" for system in systems)
    return (
        templates()
        .get_template("page.html")
        .render(
            results=results,
            title=results.report.title or _LEADS.get(lead, f"{names}, by sentence length"),
            lead=lead,
            sections=shown,
            folds={fold: [name for name in own if name in shown and name != lead] for fold, own in _FOLDS.items()},
            known=set(),
            images=images,
            descriptions=descriptions(results),
            examples=examples,
            opening=_opening_example(examples, results) if examples and lead != "paragraphs" else None,
            advice=advice(results),
            studies_left_out=[note for study in declined for note in left_out(results, study)],
            install="pip install '.[pretrained]'" if needs_extra else "pip install .",
            training_time=duration(sum(run.seconds for system in systems for run in system.training)),
            config=config.decode("utf-8", "replace") if config else None,
        )
    )


def _opening_example(examples: Examples, results: Results) -> Example | None:
    """The shortest of the long ones, with the first system's output and the best other one's."""
    by_length = sorted(examples.examples, key=lambda example: example.length)
    if not by_length:
        return None
    long_from = results.first.retention.long.lo
    example = next((example for example in by_length if example.length >= long_from), by_length[-1])
    names = list(example.outputs)
    best_others = sorted(names[1:], key=lambda name: -(results.systems[name].bleu or 0))
    if results.first.grows:  # then it is a fixed state that shows the fall
        best_others = [name for name in best_others if not results.systems[name].grows] or best_others
    return example.with_systems(names[:1] + best_others[:1])
