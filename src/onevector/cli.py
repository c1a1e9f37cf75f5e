"""The commands. Imports wait inside them, so that `--help` is instant."""

import contextlib
import io
import logging
import os
import re
import signal
import sys
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from onevector.errors import OnevectorError

if TYPE_CHECKING:
    from onevector.evaluation.results import Results
    from onevector.pipeline.stages import Stage

app = typer.Typer(
    help="See the encoder bottleneck: train translators with and without attention, and plot BLEU by length.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

_TRANSLATE_LINES = 2000  # read before translating, so that batches can be of like length

Buckets = Annotated[str | None, Option(help="Upper edges: 10,20,30 means 1-10, 11-20, 21-30, 31+.")]
Short = Annotated[str | None, Option(help="The short range of retention, such as 1-20.")]
Long = Annotated[str | None, Option(help="The long range of retention, such as 51-80 or 41+.")]


def _add_stage(stage: "Stage", summary: str) -> None:
    @app.command(stage, help=summary)
    def command(
        arguments: Annotated[
            list[str] | None,
            Argument(
                metavar="[EXPERIMENT] [key=value]...",
                help="A YAML file or a bundled name (demo, the default; encoders, width, length, cost, multi30k, "
                "europarl, europarl-reference, europarl-gpu, bahdanau2015), then overrides such as train.steps=1000.",
            ),
        ] = None,
        out: Annotated[Path | None, Option(help="The run's folder.", show_default="runs/EXPERIMENT")] = None,
        overwrite: Annotated[
            bool, Option("--overwrite", help="Train again the models whose settings or data have changed.")
        ] = False,
    ) -> None:
        from onevector.config import loading

        overrides = list(arguments or [])
        named = overrides and ("=" not in overrides[0] or os.path.isfile(overrides[0]))
        path = loading.find(overrides.pop(0) if named else "demo")
        experiment, out = loading.load(path, overrides), out or loading.default_out(path)

        from onevector.pipeline.stages import run_stage

        if results := run_stage(stage, experiment, out, overwrite):
            _close_with(results, out)


_add_stage("run", "Prepare, train, evaluate and report. Run again, it skips what is done and resumes the rest.")
_add_stage("prepare", "Read, split and tokenise the corpus.")
_add_stage("train", "Train the models, preparing the data first if need be.")
_add_stage("evaluate", "Translate the test set with the trained models, score it by length, and report.")


def _close_with(results: "Results", out: Path) -> None:
    from onevector.report.page import PAGE
    from onevector.report.terminal import print_summary

    print_summary(results)
    print(f"\nReport: {out / PAGE}")


def _ranges(buckets: str | None, short: str | None, long: str | None) -> dict[str, Any]:
    settings: dict[str, Any] = {"buckets": None if buckets is None else buckets.replace(" ", "").split(",")}
    for name, text in (("short", short), ("long", long)):
        match = re.fullmatch(r"(\d+)(?:-(\d+)|\+)", text or "")
        if text is not None and not match:
            raise OnevectorError(f"--{name} is '{text}'. Write a range such as 1-20 or 41+.")
        settings[name] = match and match.groups()
    return settings


@app.command()
def report(
    folder: Annotated[Path, Argument(metavar="DIR", help="A folder with a results.json.")],
    buckets: Buckets = None,
    short: Short = None,
    long: Long = None,
) -> None:
    """Redraw the figures and the page from stored numbers, in new buckets if you give some."""
    from onevector.pipeline.scoring import redraw

    _close_with(redraw(folder, _ranges(buckets, short, long)), folder)


@app.command()
def translate(
    model_dir: Annotated[Path, Argument(metavar="MODEL_DIR", help="Such as runs/demo/models/attention/seed-1.")],
    beam: Annotated[int, Option(min=1, max=1000, help="1 is greedy search.")] = 5,
    batch_size: Annotated[int, Option(min=1, help="Sentences at a time; it does not change the output.")] = 64,
    trust_code: Annotated[bool, Option("--trust-code", help="Run the custom encoder that the model names.")] = False,
) -> None:
    """Translate standard input to standard output, one line for each line."""
    from onevector.api import load
    from onevector.storage.text import MAX_SENTENCE, stream_lines

    translator = load(model_dir, trust_code=trust_code)
    chunk_size = 1 if sys.stdin.isatty() else _TRANSLATE_LINES
    lines = stream_lines(sys.stdin.buffer, "standard input", MAX_SENTENCE)
    while chunk := list(islice(lines, chunk_size)):
        for output in translator.translate(chunk, beam=beam, batch_size=batch_size):
            sys.stdout.buffer.write(f"{output}\n".encode())
        sys.stdout.buffer.flush()


@app.command()
def score(
    systems: Annotated[
        list[str], Argument(metavar="NAME=FILE...", help="Outputs to score; each is compared with the first.")
    ],
    source: Annotated[Path, Option(help="The source sentences, one on each line.")],
    reference: Annotated[Path, Option(help="Their reference translations.")],
    out: Annotated[Path, Option(help="The folder for the results and the report.")],
    buckets: Buckets = None,
    short: Short = None,
    long: Long = None,
    length_unit: Annotated[str | None, Option(help="words or characters.", show_default="by script")] = None,
    tokenize: Annotated[str | None, Option(help="sacreBLEU's tokenizer.", show_default="by script")] = None,
) -> None:
    """Score any system's translations by source length, and write the same report."""
    from onevector.pipeline.scoring import score_files

    files: dict[str, Path] = {}
    for system in systems:
        # Either half may hold `=`, so split where the rest is a file.
        splits = [(system[:i], system[i + 1 :]) for i in range(1, len(system)) if system[i] == "="]
        if not splits:
            raise OnevectorError(f"'{system}' is not NAME=FILE. Write it like mine=output.txt.")
        name, file = next((split for split in splits if os.path.exists(split[1])), splits[0])
        if name in files:
            raise OnevectorError(f"Two systems are named '{name}'. Give each its own name.")
        files[name] = Path(file).expanduser()
    settings = _ranges(buckets, short, long) | {"tokenize": tokenize}
    _close_with(score_files(source, reference, files, out, length_unit, settings), out)  # type: ignore[arg-type]


@app.command("check-encoder")
def check_encoder(
    spec: Annotated[str, Argument(metavar="SPEC", help="A built-in's name, file.py:Class or pkg.module:Class.")],
    options: Annotated[list[str] | None, Argument(metavar="[option=value]...", help="The encoder's options.")] = None,
) -> None:
    """Check an encoder against the interface, and say what is wrong with it."""
    from onevector.config.loading import apply_override
    from onevector.config.schema import EncoderConfig
    from onevector.registry.checks import run_checks

    settings: dict[str, Any] = {}
    for option in options or []:
        apply_override(settings, option)
    failed = []
    for name, problem in run_checks(EncoderConfig(**settings | {"name": spec})):
        print(f"FAIL  {name}: {problem}" if problem else f"ok    {name}", flush=True)
        failed += [name] if problem else []
    if failed:
        raise OnevectorError(f"{spec} fails: {', '.join(failed)}.")


def _stop(number: int, _: object) -> None:
    """Leave at once. Every write is atomic and workers end with their parent, so there is nothing to tidy."""
    show_cursor = "\x1b[?25h" * os.isatty(2)
    with contextlib.suppress(OSError):
        os.write(2, f"{show_cursor}\nStopped. Run the same command to go on.\n".encode())
    os._exit(128 + number)


def main() -> None:
    signal.signal(signal.SIGINT, _stop)
    signal.signal(signal.SIGTERM, _stop)
    from onevector.runtime.devices import tune_memory
    from onevector.runtime.progress import ConsoleHandler, log

    tune_memory()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot show is no failure
    log.addHandler(ConsoleHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        app(prog_name="onevector")
    except OnevectorError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(f"Error: {place}{error.strerror or error}. Check the path, its permissions and the free space.")
