import csv
import re
import shutil
import xml.etree.ElementTree
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from support import lines, write
from support.scores import REFERENCES, SOURCES, score, spoil, summary

import onevector
from onevector.evaluation.examples import Alignment, Example, Examples
from onevector.evaluation.results import Results
from onevector.reporting.caveats import caveats
from onevector.reporting.page import drawings, sections
from onevector.runs.report import redraw

ODD_NAMES = ["<script>alert(1)</script>", "$\\frac{a$", "_hidden", "=1+1", "a|b & 100%", "[ours]"]
ODD_SENTENCE = '</dd><img src="x" onerror="alert(1)"> & more'


def uri(folder):
    return Path(folder, "report.html").resolve().as_uri()


def unfolded(page):
    for fold in page.locator(".fold > summary").all():
        fold.click()
    return page


@pytest.fixture
def odd_report():
    text = write("text", lines([ODD_SENTENCE, *REFERENCES[:40]]))
    onevector.score(text, text, dict.fromkeys(ODD_NAMES, text), out="odd")
    return Path("odd")


@pytest.mark.figures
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


@pytest.mark.figures
def test_odd_names_and_sentences_stay_text_on_the_page(odd_report, visit):
    text = unfolded(visit(uri(odd_report))).inner_text("body")
    assert all(odd in text for odd in [*ODD_NAMES, ODD_SENTENCE])


def test_the_page_fits_a_phone_and_its_attention_map_responds(finished, visit):
    page = visit(uri(finished))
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
    assert "reference</dt>" not in page and page.count('class="example"') == 2 and "<i>" not in page


def test_an_empty_bucket_is_a_gap_in_the_line():
    kept = [i for i, source in enumerate(SOURCES) if not 21 <= len(source.split()) <= 40]
    sources, references = [SOURCES[i] for i in kept], [REFERENCES[i] for i in kept]
    figure = Figure()
    sections(summary((), sources, references, a=[references]))["bleu-by-length"].draw(figure)
    assert np.isnan(figure.axes[0].lines[0].get_ydata()).tolist() == [False, True, False]


@pytest.mark.parametrize("ending", ["", " 1999"])
def test_there_is_a_panel_of_names_only_if_there_are_names(ending):
    text, figure = [re.sub(r"\d", "x", reference).lower() + ending for reference in REFERENCES], Figure()
    sections(summary((), text, text, a=[text]))["faults"].draw(figure)
    titles = [axes.get_title() for axes in figure.axes]
    assert ("Names and numbers kept, %" in titles) == bool(ending) and len(titles) == 5 + bool(ending)


def test_a_training_limit_is_marked_only_when_the_test_goes_past_it():
    results, figure = summary(a=[REFERENCES], b=[REFERENCES]), Figure()
    results.systems["a"].max_length, results.systems["b"].max_length = 40, 60
    sections(results)["bleu-by-length"].draw(figure)
    assert [(text.get_text(), text.get_position()[0]) for text in figure.axes[0].texts] == [("training limit 40", 1.5)]
    assert "a past 40." in caveats(results)[0]


@pytest.mark.parametrize(("wide_reach", "verdict"), [(40, "cliff later"), (20, "no clear effect"), (99, "not halve")])
def test_the_width_caption_follows_the_numbers(wide_reach, verdict):
    def lost_past(reach):
        return [spoil(REFERENCES, lambda line: len(line.split()) > reach)]

    results = summary(narrow=lost_past(20), wide=lost_past(wide_reach))
    for system, width in zip(results.systems.values(), (16, 64), strict=True):
        system.encoder, system.attention, system.width = "lstm", "none", width
    assert verdict in sections(results)["width"].conclusion


@pytest.mark.figures
def test_redrawing_gives_the_same_files(run_copy):
    def drawn():
        return {path: path.read_bytes() for name in drawings() if (path := run_copy / name).exists()}

    before, page = drawn(), (run_copy / "report.html").read_bytes()
    shutil.rmtree(run_copy / "figures")
    redraw(run_copy, {})
    assert drawn() == before and (run_copy / "report.html").read_bytes() == page
    assert {path.suffix for path in before} == {".png", ".svg", ".pdf", ".csv", ".md", ".tex"}


def test_rebucketing_keeps_all_but_the_buckets(run_copy):
    before = Results.load(run_copy)
    assert len(redraw(run_copy, {"buckets": [15]}).systems["attention"].buckets) == 2
    assert redraw(run_copy, {"buckets": before.settings.buckets}) == before


@pytest.mark.figures
def test_a_single_empty_translation_still_draws():
    assert score([""], ["word"], {"out": "out"}, a=[""])["systems"]["a"]["bleu"] == 0
    assert "no retention" in Path("out/report.html").read_text()


@pytest.mark.figures
@pytest.mark.parametrize("width", [375, 1200])
def test_a_long_example_keeps_its_source_in_view_and_answers_every_key(width, run_copy, visit):
    words = [f" word{i}" for i in range(300)]
    weights = 0.97 * np.eye(300) + 0.02 * np.eye(300, k=1)
    example = Example(
        length=300, source="", outputs={"attention": ""}, attention={"attention": Alignment.of(words, words, weights)}
    )
    write(run_copy / "examples.json", Examples(rule="", examples=[example]).to_bytes())
    redraw(run_copy, {})
    page = visit(uri(run_copy), width, 400)
    page.locator("[data-weights] span").first.focus()

    def after(key):
        page.keyboard.press(key)
        row = int(page.evaluate("document.activeElement.textContent").removeprefix("word"))
        on_top = (
            "e => { const b = e.getBoundingClientRect(); return document.elementFromPoint(b.x + 3, b.y + b.height / "
            "2) === e }"
        )
        assert page.locator(".source span").nth(row).evaluate(on_top) and page.locator(".asking").evaluate(on_top)
        assert f"word{row} 97%" in page.inner_text(".readout")
        return row

    assert [after("End"), after("Home"), after("ArrowRight")] == [299, 0, 1]
    page.keyboard.press("Tab")
    page.evaluate("window.scrollBy(0, 500)")
    page.keyboard.press("Shift+Tab")
    page.evaluate("new Promise(requestAnimationFrame)")
    assert page.locator(".asking").bounding_box()["y"] >= page.locator(".pinned").first.evaluate(
        "e => e.getBoundingClientRect().bottom"
    )
    assert after("Home") == 0 and after("ArrowRight") == 1
    assert 3 < after("ArrowDown") < 20 and after("ArrowUp") == 1
    assert "0.14" in page.locator(".source span").nth(2).evaluate("e => e.style.backgroundColor")  # a weight of 2%


def test_the_page_opens_with_its_answer_explains_its_terms_and_links_its_files(finished, visit):
    page = visit(uri(finished))
    assert page.locator(".finding").first.bounding_box()["y"] < 300
    for link in page.locator("a").evaluate_all("links => links.map(a => a.getAttribute('href'))"):
        assert page.locator(link).count() == 1 if link.startswith("#") else (finished / link).is_file()
    linked = set(re.findall(r'href="((?:figures|tables)/.*?)"', page.content()))
    assert linked == {path.relative_to(finished).as_posix() for path in finished.glob("*/*.*")}
    assert [page.locator(f"{part}:visible").count() for part in (".finding", "img", ".example")] == [1, 1, 1]
    assert page.locator(".fold").count() <= 5 < unfolded(page).locator(".finding:visible").count()
    for term in ("BLEU", "chrF", "Retention", "Token", "Seed", "The generated language"):
        first = page.locator("section").filter(has_text=re.compile(rf"\b{term}s?\b", re.I)).first
        assert first.locator("dfn").filter(has_text=term).count(), term


def test_on_a_phone_charts_are_legible_and_names_stay_in_view(finished, visit):
    page = visit(uri(finished))
    image = page.locator("img").first
    assert 8 * 4 / 3 * image.evaluate("e => e.clientWidth / e.naturalWidth") >= 11  # its text, in pixels
    table = unfolded(page).locator("#scores .scroll")
    assert table.evaluate("e => (e.scrollLeft = 999, e.scrollLeft)") > 100
    assert table.locator("tbody th").first.bounding_box()["x"] >= 0
