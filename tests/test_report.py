import csv
import shutil
import xml.etree.ElementTree
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright
from support import lines, write
from test_scoring import REFERENCES, SOURCES, score, spoil, summary

import onevector
from onevector.evaluation.results import Results
from onevector.pipeline.reporting import redraw
from onevector.report.findings import caveats
from onevector.report.sections import file_names, sections

ODD_NAMES = ["<script>alert(1)</script>", "$\\frac{a$", "_hidden", "=1+1", "a|b & 100%", "[ours]"]
ODD_SENTENCE = '</dd><img src="x" onerror="alert(1)"> & more'


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Opens a report, and fails the test on any console message, error, dialog or request for another file."""
    page, problems = browser.new_page(viewport={"width": 375, "height": 700}), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda problem: problems.append(problem))
    page.on("request", lambda r: r.url.startswith("data:") or r.is_navigation_request() or problems.append(r.url))

    def open_report(folder):
        page.goto(Path(folder, "report.html").resolve().as_uri())
        return page

    yield open_report
    page.close()
    assert not problems


@pytest.fixture
def odd_report():
    text = write("text", lines([ODD_SENTENCE, *REFERENCES[:40]]))
    onevector.score(text, text, dict.fromkeys(ODD_NAMES, text), out="odd")
    return Path("odd")


def test_odd_names_stay_text_in_plots_and_tables(odd_report):
    drawn = list(xml.etree.ElementTree.parse(odd_report / "figures/bleu-by-length.svg").getroot().itertext())
    assert set(ODD_NAMES) < set(drawn)
    with (odd_report / "tables/bleu-by-length.csv").open(encoding="utf-8-sig") as file:
        assert {row["System"] for row in csv.DictReader(file)} == set(ODD_NAMES) - {"=1+1"} | {"'=1+1"}
    assert r"a\|b \& 100%" in (odd_report / "tables/bleu-by-length.md").read_text()
    latex = (odd_report / "tables/bleu-by-length.tex").read_text()
    assert all(
        part in latex for part in (r"\_hidden", r"\& 100\%", r"\$\textbackslash{}frac\{a\$", r"95\%", "\n{[}ours{]} &")
    )


def test_odd_names_and_sentences_stay_text_on_the_page(odd_report, visit):
    text = visit(odd_report).inner_text("body")
    assert all(odd in text for odd in [*ODD_NAMES, ODD_SENTENCE])


def test_the_page_fits_a_phone_and_its_attention_map_responds(finished, visit):
    page = visit(finished)
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    example = page.locator(".example").first
    targets = example.locator("[data-weights] span")

    def lit():
        return example.locator(".source span").evaluate_all("spans => spans.map(s => s.style.backgroundColor)")

    assert not any(lit())
    targets.nth(1).hover()
    second = lit()
    page.mouse.move(0, 0)
    assert all(second) and not any(lit())
    targets.first.focus()
    assert all(lit()) and lit() != second
    page.keyboard.press("ArrowRight")
    assert lit() == second


def test_own_examples_replace_corpus_text(tiny, run_copy):
    assert "reference</dt>" in (run_copy / "report.html").read_text()
    onevector.run(tiny, {"evaluate.examples": ["a <i> of my own"]}, out=run_copy)
    page = (run_copy / "report.html").read_text()
    assert "reference</dt>" not in page and page.count('class="example"') == 1 and "<i>" not in page


def test_an_empty_bucket_is_a_gap_in_the_line():
    kept = [i for i, source in enumerate(SOURCES) if not 21 <= len(source.split()) <= 40]
    sources, references = [SOURCES[i] for i in kept], [REFERENCES[i] for i in kept]
    figure = Figure()
    sections(summary((), sources, references, a=[references]))[0].draw(figure)
    assert np.isnan(figure.axes[0].lines[0].get_ydata()).tolist() == [False, True, False]


def test_a_training_limit_is_marked_only_when_the_test_goes_past_it():
    results, figure = summary(a=[REFERENCES], b=[REFERENCES]), Figure()
    results.systems["a"].max_length, results.systems["b"].max_length = 40, 60
    sections(results)[0].draw(figure)
    assert [(text.get_text(), text.get_position()[0]) for text in figure.axes[0].texts] == [("training limit 40", 1.5)]
    assert "a past 40." in caveats(results)[0]


@pytest.mark.parametrize(("wide_reach", "verdict"), [(40, "cliff later"), (20, "no clear effect"), (99, "not halve")])
def test_the_width_caption_follows_the_numbers(wide_reach, verdict):
    def lost_past(reach):
        return [spoil(REFERENCES, lambda line: len(line.split()) > reach)]

    results = summary(narrow=lost_past(20), wide=lost_past(wide_reach))
    for system, width in zip(results.systems.values(), (16, 64), strict=True):
        system.encoder, system.attention, system.width = "lstm", "none", width
    (section,) = [section for section in sections(results) if section.name == "width"]
    assert verdict in section.conclusion


def test_redrawing_gives_the_same_files(run_copy):
    def drawn():
        return {path: path.read_bytes() for path in run_copy.glob("*/*.*") if path.stem in file_names()}

    before, page = drawn(), (run_copy / "report.html").read_bytes()
    shutil.rmtree(run_copy / "figures")
    redraw(run_copy, {})
    assert drawn() == before and (run_copy / "report.html").read_bytes() == page
    assert {path.suffix for path in before} == {".png", ".svg", ".pdf", ".csv", ".md", ".tex"}


def test_rebucketing_keeps_all_but_the_buckets(run_copy):
    before = Results.load(run_copy)
    assert len(redraw(run_copy, {"buckets": [15]}).systems["attention"].buckets) == 2
    assert redraw(run_copy, {"buckets": before.settings.buckets}) == before


def test_a_single_empty_translation_still_draws():
    assert score([""], ["word"], {"out": "out"}, a=[""])["systems"]["a"]["bleu"] == 0
    assert "no retention" in Path("out/report.html").read_text()
