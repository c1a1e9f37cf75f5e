"""The Python API. Imports wait inside the functions, so that only what needs torch pays for it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from onevector.errors import OnevectorError, suggest

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from onevector.evaluation.results import Results
    from onevector.training.datamodule import TranslationDataModule
    from onevector.training.module import TranslationModule
    from onevector.translator import Translator

AnyPath = str | PathLike[str]
Lines = AnyPath | Sequence[str]  # a file, or its lines
Translate = Callable[[list[str]], Iterable[str]]
Overrides = Sequence[str] | Mapping[str, Any]
Span = tuple[int, int | None]
Systems = Sequence[str] | Mapping[str, str]
Style = Literal["column", "page", "slides"]


def run(
    experiment: AnyPath = "demo",
    overrides: Overrides = (),
    *,
    out: AnyPath | None = None,
    overwrite: bool = False,
    retrain: Sequence[str] = (),
    only: Sequence[str] = (),
    trust_code: bool = False,
) -> dict[str, Any]:
    """Run all four stages of a YAML file, a bundled experiment or a run's folder. Returns the content of results.json.

    `overrides` is `["train.steps=100"]` or `{"train.steps": 100}`. In a mapping, a class may stand for a part, and a
    function for one of evaluate.systems. `out` defaults to runs/NAME.
    """
    from onevector.config import loading
    from onevector.parts.cells import load_with_classes

    settings = load_with_classes(loading.find(experiment), overrides)

    from onevector.runs.stages import Options, run_stage

    options = Options(overwrite, _as_list(retrain), _as_list(only), trust_code)
    results = run_stage("run", settings, Path(out or loading.default_out(experiment)), options)
    return _as_dict(results) if results else {}


def build(
    experiment: AnyPath = "demo",
    overrides: Overrides = (),
    *,
    model: str | None = None,
    seed: int | None = None,
    trust_code: bool = False,
) -> tuple["TranslationModule", "TranslationDataModule"]:
    """One untrained model of an experiment and its data, for a Trainer of your own. By default, the first of each."""
    from onevector.config import loading
    from onevector.parts.cells import load_with_classes

    settings = load_with_classes(loading.find(experiment), overrides)
    name = next(iter(settings.models)) if model is None else model
    if name not in settings.models:
        raise OnevectorError(f"The experiment has no model '{name}'. {suggest(str(name), settings.models)}")

    from onevector.runs.building import module_and_data

    return module_and_data(settings, name, settings.seeds_of(name)[0] if seed is None else seed, trust_code)


def load(model_dir: AnyPath, *, trust_code: bool = False, device: str = "auto", fast_path: bool = True) -> "Translator":
    """Open a trained or shipped model. One with a part from a file, a module or a cell needs `trust_code`."""
    from onevector.storage.model_folder import ModelMetadata, find_model

    folder = find_model(model_dir)
    ModelMetadata.read(folder)  # a wrong name is refused before the slow import

    from onevector.translator import Translator

    return Translator.load(folder, trust_code, device, fast_path)


def score(
    source: Lines,
    reference: Lines | Sequence[Lines],
    outputs: Mapping[str, Lines | Translate],
    *,
    out: AnyPath | None = None,
    buckets: Sequence[int] | None = None,
    short: Span | None = None,
    long: Span | None = None,
    length_unit: Literal["words", "characters"] | None = None,
    tokenize: str | None = None,
    join: Sequence[int] = (),
    documents: Lines | Sequence[int] | None = None,
    source_lang: str | None = None,
    target_lang: str | None = None,
    prompts: Mapping[str, str] | None = None,
    notes: Mapping[str, str] | None = None,
    trust_code: bool = False,
    device: str = "auto",
) -> dict[str, Any]:
    """Score translators by source length. With `out`, also write the results and the report there.

    Each text is a file or a list of strings, and `reference` may be a list of several. A system is its outputs, a
    model's name or folder, or a function from a list of sentences to a list of translations. `join=[2, 4]` also has it
    translate so many sentences as one input.
    """
    from onevector.runs import score as scoring
    from onevector.systems.options import SystemOptions

    systems = SystemOptions(Path(out) if out else None, source_lang, target_lang, prompts or {}, trust_code, device)
    settings = {"buckets": buckets, "short": short, "long": long, "tokenize": tokenize}
    ids = documents if isinstance(documents, str | PathLike | None) else list(map(str, documents))
    options = scoring.ScoreOptions(settings, length_unit, () if join is None else join, ids, notes or {}, systems)
    return _as_dict(scoring.score(source, reference, outputs, options))


def plot(
    run: AnyPath | Sequence[AnyPath],
    *,
    metric: Literal["bleu", "chrf"] = "bleu",
    systems: Systems | None = None,
    style: Style | None = None,
) -> "Figure":
    """The curve of a run's folder, of a published run such as "europarl", or of several joined.

    `systems` picks and orders lines; a mapping renames them.
    """
    from onevector.reporting.charts import METRICS, draw_curve
    from onevector.reporting.style import make_figure, styling
    from onevector.runs.report import chosen_run
    from onevector.runs.stored_run import find_run

    if str(metric).lower() not in METRICS:
        raise OnevectorError(f"The metric is '{metric}'. {suggest(str(metric), METRICS)}")
    results = chosen_run(list(map(find_run, _folders(run))), {}, systems).results
    with styling(style):
        return make_figure(partial(draw_curve, results, metric.lower()))


def report(
    run: AnyPath | Sequence[AnyPath],
    *,
    out: AnyPath | None = None,
    systems: Systems | None = None,
    style: Style | None = None,
    buckets: Sequence[int] | None = None,
    short: Span | None = None,
    long: Span | None = None,
) -> dict[str, Any]:
    """Draw a folder's figures and page again from its stored numbers, or join several into `out`."""
    from onevector.runs import report as reporting

    settings = {"buckets": buckets, "short": short, "long": long}
    return _as_dict(reporting.report(_folders(run), settings, Path(out) if out else None, systems, style))


def export(run: AnyPath, out: AnyPath) -> list[Path]:
    """Write a test set and its outputs as text files, and each sentence's scores as a table. Returns the files."""
    from onevector.runs import export as exporting

    return exporting.export(Path(run).expanduser(), Path(out).expanduser())


def check(part: str | type, options: Overrides = (), *, kind: str | None = None, **more_options: Any) -> None:
    """Check a class, a built-in's name or "file.py:Class" against its interface. Raises OnevectorError if it fails.

    Its options are a mapping, a list such as `["layers=2"]`, or keywords.
    """
    from onevector.parts.checks.command import check_part

    check_part(part, options, more_options, kind)


def _as_list(names: Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _folders(run: AnyPath | Sequence[AnyPath]) -> list[Path]:
    if isinstance(run, Mapping) or not run:
        raise OnevectorError("Pass the run's folder, such as 'runs/demo', or a list of folders.")
    return [Path(folder).expanduser() for folder in ([run] if isinstance(run, str | PathLike) else run)]


def _as_dict(results: "Results") -> dict[str, Any]:
    from onevector.reporting.notebook import ResultsDict

    return ResultsDict.of(results)
