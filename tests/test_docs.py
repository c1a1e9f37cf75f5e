"""The docs against the code and the committed numbers."""

import re
import textwrap
import tomllib
from pathlib import Path

import pytest
from pydantic import BaseModel
from support import ROOT, read_results, write
from support.forked import shell

from onevector.config import loading
from onevector.config.kinds import KINDS
from onevector.config.schema import ENVIRONMENT_KEYS, Experiment, LightningClass
from onevector.evaluation.counts import Counts
from onevector.evaluation.results import Results
from onevector.evaluation.summary import resummarise

PAGES = sorted(
    path for folder in ("", "data", "docs", "src/onevector/pretrained") for path in (ROOT / folder).glob("*.md")
)
REPORTS = sorted(path.parent for path in ROOT.glob("reports/**/results.json"))
OWN_TABLES = "width", "cost", "sizes", "paragraphs"  # these have no table of BLEU by length


def row(*cells):
    return f"| {' | '.join(cells)} |"


def with_interval(estimate):
    return f"{estimate.value:.2f} ({estimate.ci[0]:.2f} to {estimate.ci[1]:.2f})"


def curve_rows(report):
    for name, system in Results.load(ROOT / "reports" / report).systems.items():
        scores = [f"{bucket.bleu:.1f}" for bucket in system.buckets if bucket.n]
        yield row(name, *scores, f"{system.bleu:.1f}", with_interval(system.retention))


@pytest.mark.parametrize(
    ("page", "report"),
    [("README.md", "europarl")] + [("docs/results.md", path.name) for path in REPORTS if path.name not in OWN_TABLES],
)
def test_tables_hold_the_committed_numbers(page, report):
    assert set(curve_rows(report)) <= set((ROOT / page).read_text().splitlines())


def test_the_table_of_paragraphs_holds_the_committed_numbers():
    results, page = Results.load(ROOT / "reports/paragraphs"), (ROOT / "docs/results.md").read_text()
    for name, system in results.systems.items():
        cells = [f"{join.bleu:.1f}, {join.dropped:.0%}" for join in system.joined]
        assert row(name, f"{system.bleu:.1f}", *cells) in page
    assert f"`{results.repeating.commands[0]}`" in page


def test_the_tables_of_sizes_hold_the_committed_numbers():
    systems, page = Results.load(ROOT / "reports/sizes").systems, (ROOT / "docs/results.md").read_text()
    scores = {
        name: [f"{part.bleu:.1f}" for part in (s.retention.short, s.retention.long)] for name, s in systems.items()
    }
    for design in ("narrow", "queries", "matrix"):
        assert row(*(", ".join(scores[f"{design}-{n}x{n}"]) for n in (16, 32, 64, 128))) in page
    assert row(*(", ".join(scores[f"means-{n}x256"]) for n in (4, 16, 64))) in page
    for name in ("single-vector", "transformer-vector", "matrix-64x64", "attention", "transformer"):
        speed = systems[name].studies["speed"]
        costs = [f"{value:,.0f}" for value in (speed["tokens_a_second"], speed["depths"][-1], speed["held"][-1])]
        assert row(name, *scores[name], f"{systems[name].parameters / 1e6:.1f}M", *costs) in page


def test_the_reference_runs_seeds_and_news_scores_are_the_committed_ones():
    results = Results.load(ROOT / "reports/europarl")
    systems, news = results.systems.values(), results.other_tests["newstest2014"].systems.values()
    rows = {row("These models", *(f"{system.bleu:.1f}" for system in news))}
    for seed, difference in results.comparisons[0].retention_by_seed.items():
        curves = [system.seeds[seed] for system in systems]
        cells = [cell for curve in curves for cell in (f"{curve.bleu:.1f}", f"{curve.retention.value:.2f}")]
        rows.add(row(seed, *cells, with_interval(difference)))
    assert len(rows) == 3 and rows <= set((ROOT / "docs/results.md").read_text().splitlines())


@pytest.mark.parametrize("folder", REPORTS, ids=lambda path: path.name)
def test_committed_results_follow_from_their_counts_and_the_bundled_config(folder):
    results = Results.load(folder)
    for name, system in resummarise(results, Counts.load(folder), results.settings).systems.items():
        assert system.retention.ci == pytest.approx(results.systems[name].retention.ci)
        assert [b.bleu for b in system.buckets] == pytest.approx([b.bleu for b in results.systems[name].buckets])
    if (folder / "config.yaml").exists():
        bundled_name = {"europarl": "europarl-reference"}.get(folder.name, folder.name)
        ran, bundled = (loading.load(path) for path in (folder / "config.yaml", loading.find(bundled_name)))
        hardware = {"train": ENVIRONMENT_KEYS}
        paths = {
            "data": {
                "path": True,
                "cache": True,
                "drop_overlap": True,
                "drop_suspects": True,
                "tokenizer": {"keep_latin", "byte_fallback"},
            },
            "evaluate": {"other_tests": {"__all__": {"path"}}},
        }
        ignored = hardware | paths | {"models": {"__all__": hardware}, "studies": True, "report": True}
        assert ran.model_dump(exclude=ignored) == bundled.model_dump(exclude=ignored)


def test_the_wheel_holds_every_published_run():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    included = project["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]
    numbers = [f"{folder.name}/{name}" for folder in REPORTS for name in ("results.json", "counts.npz")]
    assert all(included.get(f"reports/{file}") == f"onevector/published/{file}" for file in numbers)


def keys_of(section):
    for name, field in section.model_fields.items():
        kinds = [field.annotation, *getattr(field.annotation, "__args__", [])]
        nested = [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)]
        yield from keys_of(nested[0]) if nested and name not in ("models", "loggers", "callbacks", *KINDS) else [name]


def test_every_config_key_is_documented():
    page = (ROOT / "docs/configuration.md").read_text()
    documented = set(re.findall(r"(\w+)(?:\.NAME)?`", " ".join(re.findall(r"^\| (`.*?) \|", page, re.M))))
    assert documented == {*keys_of(Experiment), *keys_of(LightningClass), "extends"}


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"""(?:\]\(|<img src=")([^)#"]*)#?([^)"]*)""", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            assert anchor in [
                re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
                for title in re.findall("# (.*)", path.read_text())
            ]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


def test_the_python_examples_run(capsys):
    quick = '"train.steps": 40, "data.max_pairs": 300, "train.workers": 1, "train.threads": 1, "evaluate.beam": 1'
    code = "".join(blocks("usage.md", "python")).replace('"train.steps": 500', quick)
    code = code.replace("max_steps=500", "max_steps=40, enable_progress_bar=False, enable_model_summary=False")
    exec(code, {})
    printed = capsys.readouterr().out.splitlines()
    assert len(printed) == 4 and "->" in printed[2] and Path("my-model/model.json").exists()


def test_the_walk_through_quotes_the_code_as_it_is():
    *mixer_quotes, example = blocks("mixers.md", "python")
    assert example == (ROOT / "examples/fading.py").read_text()
    quotes = blocks("model.md", "python") + mixer_quotes
    for quote in quotes:
        name, _, code = quote.removeprefix("# ").partition("\n")
        source = (ROOT / "src/onevector/model" / name).read_text()
        assert any(f"\n{textwrap.indent(code, indent)}" in source for indent in ("", "    ")), quote
    assert len(quotes) > 10


def test_the_page_from_an_idea_to_a_figure_works_at_a_small_size():
    small = {
        "steps: 2000": "steps: 3, workers: 1, threads: 1",
        "test: 100": "test: 4",
        "xx": "xx\n  max_pairs: 300",
        "evaluate: {": "evaluate: {beam: 1, ",
    }
    (config,) = blocks("runs.md", "yaml")
    for large, little in small.items():
        config = config.replace(large, little)
    write("idea.yaml", config)
    shell("".join(blocks("runs.md", "sh")[:-1]))  # the last needs the demo
    exec(blocks("runs.md", "python")[0])
    assert all(
        Path(path).exists() for path in [*re.findall(r"{(paper/.*)}", blocks("runs.md", "latex")[0]), "chrf.pdf"]
    )
    assert list(read_results("paper")["systems"]) == ["Full", "8 slots", "2 slots", "copy"]
    assert list(read_results("joined")["systems"]["fixed-2"]["seeds"]) == ["1", "2", "3"]


def test_the_page_on_parts_works_at_a_small_size():
    for name, code in zip(["slots", "drop_tokens", "top_k", "conv_decoder"], blocks("parts.md", "python"), strict=True):
        assert code == (ROOT / f"examples/{name}.py").read_text() and len(code.splitlines()) < 40
        write(f"{name}.py", code)
    quick = " train.steps=5 data.max_pairs=100 evaluate.beam=1 train.workers=1 train.threads=1 train.max_length=9"
    script = "".join(blocks("parts.md", "sh")).replace("run demo", f"run demo{quick} 'data.held_out.buckets=[9]'")
    messages = shell(script)
    assert list(read_results("runs/demo")["systems"]) == ["single-vector", "attention", "slots"]
    assert messages.count("Already trained") == 2 and len(read_results("runs/parts")["systems"]) == 8
