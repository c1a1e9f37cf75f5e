"""The Python API. Imports wait inside the functions, so that only what needs torch pays for it."""

from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from onevector.errors import OnevectorError, suggest

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from onevector.training.datamodule import TranslationDataModule
    from onevector.training.module import TranslationModule
    from onevector.translator import Translator

AnyPath = str | PathLike[str]
Lines = AnyPath | Sequence[str]  # a file, or its lines
Overrides = Sequence[str] | Mapping[str, Any]
Span = tuple[int, int | None]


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

    `overrides` is `["train.steps=100"]` or `{"train.steps": 100}`. `out` defaults to runs/NAME.
    """
    from onevector.config import loading

    settings = loading.load(loading.find(experiment), overrides)

    from onevector.runs.stages import Options, run_stage

    retrain, only = ([names] if isinstance(names, str) else names for names in (retrain, only))
    folder = Path(out or loading.default_out(experiment))
    results = run_stage("run", settings, folder, Options(overwrite, retrain, only, trust_code))
    return results.model_dump(mode="json") if results else {}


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

    settings = loading.load(loading.find(experiment), overrides)
    name = next(iter(settings.models)) if model is None else model
    if name not in settings.models:
        raise OnevectorError(f"The experiment has no model '{name}'. {suggest(str(name), settings.models)}")

    from onevector.runs.stages import module_and_data

    return module_and_data(settings, name, settings.seeds_of(name)[0] if seed is None else seed, trust_code)


def load(
    model_dir: AnyPath,
    *,
    trust_code: bool = False,
    device: str = "auto",
    fast_path: bool = True,
) -> "Translator":
    """Open a trained or shipped model. One with a part from a file or module needs `trust_code`."""
    from onevector.storage.model_folder import ModelMetadata, find_model

    ModelMetadata.read(folder := find_model(model_dir))  # a wrong name is refused before the slow import

    from onevector.translator import Translator

    return Translator.load(folder, trust_code, device, fast_path)


def score(
    source: Lines,
    reference: Lines | Sequence[Lines],
    outputs: Mapping[str, Lines],
    *,
    out: AnyPath | None = None,
    buckets: Sequence[int] | None = None,
    short: Span | None = None,
    long: Span | None = None,
    length_unit: Literal["words", "characters"] | None = None,
    tokenize: str | None = None,
) -> dict[str, Any]:
    """Score translations by source length. Each text is a file or a list of strings, and `reference` may be a list
    of several. With `out`, also write the results and report there.
    """
    from onevector.runs.score import score_texts

    settings = {"buckets": buckets, "short": short, "long": long, "tokenize": tokenize}
    return score_texts(source, reference, outputs, Path(out) if out else None, length_unit, settings).model_dump(
        mode="json"
    )


def plot(
    run: AnyPath | Sequence[AnyPath],
    *,
    metric: Literal["bleu", "chrf"] = "bleu",
    systems: Sequence[str] | Mapping[str, str] | None = None,
    style: Literal["column", "page", "slides"] | None = None,
) -> "Figure":
    """The curve of a run's folder, or of several joined. `systems` picks and orders lines; a mapping renames them."""
    from onevector.reporting.charts import METRICS, draw_curve
    from onevector.reporting.style import make_figure, styling
    from onevector.runs.report import chosen_results

    if str(metric).lower() not in METRICS:
        raise OnevectorError(f"The metric is '{metric}'. {suggest(str(metric), METRICS)}")
    if isinstance(run, Mapping) or not run:
        raise OnevectorError("Pass the run's folder, such as 'runs/demo', or a list of folders.")
    folders = [Path(folder) for folder in ([run] if isinstance(run, str | PathLike) else run)]
    results = chosen_results(folders, {}, systems)[1]
    with styling(style):
        return make_figure(partial(draw_curve, results, metric.lower()))
