"""The commands. Imports wait inside them, so that `--help` is instant."""

import contextlib
import csv
import io
import logging
import os
import re
import signal
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from onevector.errors import OnevectorError

if TYPE_CHECKING:
    from onevector.evaluation.results import Results
    from onevector.runs.request import Stage

app = typer.Typer(
    help="See the encoder bottleneck: train translators with and without attention, and plot BLEU by length.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


class _Command(TyperCommand):
    """Warns of an option that is given two values, where the parser would keep the last without a word."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        values: dict[str, list[str]] = {}  # by the option's name
        for argument, following in zip(args, [*args[1:], ""], strict=False):
            name, equals, value = argument.partition("=")
            values.setdefault(name, []).append(value if equals else following)
        for option in self.params:
            name = option.opts[0]
            takes_one_value = name.startswith("--") and not (option.multiple or getattr(option, "is_flag", False))
            if takes_one_value and len(set(values.get(name, []))) > 1:
                logging.getLogger("onevector").warning(f"{name} is given more than once, so {values[name][-1]} counts.")
        return super().parse_args(ctx, args)


command = partial(app.command, cls=_Command)

TrustCode = Annotated[bool, Option("--trust-code", help="Run code that comes with a model or a stored run.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or mps.")]
Buckets = Annotated[str | None, Option(help="Upper edges: 10,20,30 means 1-10, 11-20, 21-30, 31+.")]
Short = Annotated[str | None, Option(help="The short range of retention, such as 1-20.")]
Long = Annotated[str | None, Option(help="The long range of retention, such as 51-80 or 41+.")]


def _add_stage(stage: "Stage", summary: str) -> None:
    @command(stage, help=summary)
    def run_a_stage(
        arguments: Annotated[
            list[str] | None,
            Argument(
                metavar="[EXPERIMENT] [key=value]...",
                help="A YAML file, a run's folder or a bundled name (demo, the default; echo, embeddings, encoders, "
                "width, length, cost, mixers, multi30k, europarl-quick, europarl, europarl-reference, europarl-mixers, "
                "europarl-mixers-rates, memory, sizes, europarl-gpu, bahdanau2015), then overrides such as "
                "train.steps=1000.",
            ),
        ] = None,
        out: Annotated[Path | None, Option(help="The run's folder.", show_default="runs/EXPERIMENT")] = None,
        overwrite: Annotated[
            bool, Option("--overwrite", help="Train again the models whose settings or data have changed.")
        ] = False,
        retrain: Annotated[
            list[str] | None, Option(metavar="NAME", help="Train this model again, changed or not. May be repeated.")
        ] = None,
        only: Annotated[
            list[str] | None,
            Option(metavar="NAME", help="Train only this model, and draw it beside published lines. May be repeated."),
        ] = None,
        trust_code: TrustCode = False,
        dry_run: Annotated[
            bool, Option("--dry-run", help="Say what would be done, and how long it would take.")
        ] = False,
    ) -> None:
        from onevector.config import loading

        overrides = list(arguments or [])
        names_an_experiment = overrides and ("=" not in overrides[0] or os.path.exists(overrides[0]))
        name = overrides.pop(0) if names_an_experiment else "demo"
        experiment = loading.load(loading.find(name), overrides)
        out = out or loading.default_out(name)

        from onevector.runs.dry_run import dry_run as estimate
        from onevector.runs.stages import Options, run_stage

        options = Options(overwrite, retrain or (), only or (), trust_code)
        if dry_run:
            print(estimate(stage, experiment, out, options))
        elif results := run_stage(stage, experiment, out, options):
            _close_with(results, out)


_add_stage("run", "Prepare, train, evaluate and report. Run again, it skips what is done and resumes the rest.")
_add_stage("prepare", "Read, split and tokenise the corpus.")
_add_stage("train", "Train the models, preparing the data first if need be.")
_add_stage("evaluate", "Translate the test set with the trained models, score it by length, and report.")


def _close_with(results: "Results", out: Path) -> None:
    from onevector.reporting.page import PAGE
    from onevector.reporting.terminal import print_summary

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


def _display_names(lists: list[str]) -> dict[str, str]:
    shown: dict[str, str] = {}
    for item in (item for row in csv.reader(lists, skipinitialspace=True) for item in row):
        rest_of_name, _, label = item[1:].partition("=")  # a name may begin with `=`
        name = item[:1] + rest_of_name
        if name in shown:
            raise OnevectorError(f"--systems lists '{name}' twice. List each system once.")
        shown[name] = label or name
    return shown


@command()
def report(
    folders: Annotated[
        list[Path], Argument(metavar="DIR...", help="Folders with results, or published runs; several are joined.")
    ],
    out: Annotated[Path | None, Option(help="A folder for the report, needed to join.", show_default="DIR")] = None,
    systems: Annotated[
        list[str] | None, Option(help="The lines to draw, in order, each with a display name if you like: a,b=Ours.")
    ] = None,
    style: Annotated[str | None, Option(help="The figures' size: column, page or slides.", show_default="page")] = None,
    buckets: Buckets = None,
    short: Short = None,
    long: Long = None,
) -> None:
    """Redraw the figures and the page from stored numbers, or join runs that share a test set."""
    from onevector.runs.report import report

    shown = _display_names(systems) if systems else None
    _close_with(report(folders, _ranges(buckets, short, long), out, shown, style), out or folders[0])


@command()
def export(
    run: Annotated[Path, Argument(metavar="RUN", help="A folder made by `run` or `score`.")],
    out: Annotated[Path, Option(help="The folder for the files.")],
) -> None:
    """Write a test set and its outputs as text files, and with each sentence's scores as one Parquet table."""
    from onevector.runs.export import export

    print(*export(run, out), sep="\n")


@command()
def translate(
    model_dir: Annotated[
        Path, Argument(metavar="MODEL_DIR", help="Such as runs/demo/models/attention/seed-1, or en-fr/attention.")
    ],
    beam: Annotated[int, Option(min=1, max=1000, help="1 is greedy search.")] = 5,
    batch_size: Annotated[int, Option(min=1, help="Sentences at a time; it does not change the output.")] = 64,
    length_penalty: Annotated[float | None, Option(min=0, max=5, show_default="the model's own")] = None,
    approximate: Annotated[bool, Option("--approximate", help="Search faster on a CPU, in 8-bit integers.")] = False,
    device: Device = "auto",
    trust_code: TrustCode = False,
) -> None:
    """Translate standard input to standard output, one line for each line."""
    from onevector.api import load
    from onevector.runtime.devices import pick_device
    from onevector.storage.text import lines_as_they_come

    translator = load(model_dir, trust_code=trust_code, device=pick_device(device, "--device").type)
    search: dict[str, Any] = {"beam": beam, "batch_size": batch_size, "length_penalty": length_penalty}
    for lines in lines_as_they_come(sys.stdin.buffer, "standard input"):
        for output in translator.translate(lines, approximate=approximate, **search):
            sys.stdout.buffer.write(f"{output}\n".encode())
        sys.stdout.buffer.flush()


@command()
def play(
    run: Annotated[
        Path | None, Argument(metavar="[RUN]", help="A run's folder or a MODEL_DIR.", show_default="the shipped models")
    ] = None,
    host: Annotated[str, Option(help="0.0.0.0 lets anyone on your network use the page.")] = "127.0.0.1",
    port: Annotated[int | None, Option(min=0, max=65535, show_default="8642 if it is free")] = None,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the page's address.")] = False,
    trust_code: TrustCode = False,
) -> None:
    """Type a sentence into a local page, and watch each model repeat or translate it."""
    from onevector.play.models import open_tasks
    from onevector.play.server import serve

    serve(open_tasks(run, trust_code), host, port, open_browser=not no_browser)


def _by_name(assignments: list[str], form: str) -> dict[str, str]:
    """From `NAME=VALUE`. `form` shows the user how to write one."""
    values: dict[str, str] = {}
    for assignment in assignments:
        places = [place for place, character in enumerate(assignment) if character == "=" and place > 0]
        if not places:
            raise OnevectorError(f"'{assignment}' is not {form}.")
        # Either half may hold `=`, so split where the rest is a file.
        place = next((place for place in places if os.path.exists(assignment[place + 1 :])), places[0])
        name = assignment[:place]
        if name in values:
            raise OnevectorError(f"Two systems are named '{name}'. Give each its own name.")
        values[name] = assignment[place + 1 :]
    return values


def _join_sizes(text: str | None) -> list[int]:
    if text is None:
        return []
    if not re.fullmatch(r"\d{1,9}(,\d{1,9})*", text.replace(" ", ""), re.ASCII):
        raise OnevectorError(f"--join is '{text}'. Write numbers of sentences, such as 2,4,8,16.")
    return [int(size) for size in text.replace(" ", "").split(",")]


@command()
def score(
    systems: Annotated[
        list[str],
        Argument(
            metavar="NAME=SYSTEM...",
            help="Each is a file of outputs, a MODEL_DIR, a shipped model, a transformers model's id or folder, or a "
            "function, FILE.py:NAME. Each is compared with the first.",
        ),
    ],
    source: Annotated[str, Option(metavar="FILE", help="The source sentences, one on each line.")],
    reference: Annotated[list[Path], Option(help="Their reference translations. Repeat it for several.")],
    out: Annotated[Path, Option(help="The folder for the outputs, the results and the report.")],
    join: Annotated[str | None, Option(metavar="K,...", help="Also translate K lines as one input: 2,4,8,16.")] = None,
    documents: Annotated[Path | None, Option(help="Each line's document id. No join crosses two documents.")] = None,
    source_lang: Annotated[str | None, Option(help="Such as en, for a model that must be told.")] = None,
    target_lang: Annotated[str | None, Option(help="Such as fr, for a model that must be told.")] = None,
    prompt: Annotated[
        list[str] | None, Option(metavar="NAME=TEXT", help="One model's prompt, with {text} in it.")
    ] = None,
    note: Annotated[
        list[str] | None, Option(metavar="NAME=TEXT", help="For the report, such as what a system was trained on.")
    ] = None,
    buckets: Buckets = None,
    short: Short = None,
    long: Long = None,
    length_unit: Annotated[str | None, Option(help="words or characters.", show_default="by script")] = None,
    tokenize: Annotated[str | None, Option(help="sacreBLEU's tokenizer.", show_default="by script")] = None,
    device: Device = "auto",
    trust_code: TrustCode = False,
) -> None:
    """Score any translator by source length, up to whole paragraphs, and write the same report."""
    from onevector.runs.score import ScoreOptions, score
    from onevector.systems.options import SystemOptions

    named = _by_name(systems, "NAME=FILE. Write it like mine=output.txt")
    prompts = _by_name(prompt or [], "NAME=TEXT. Write it like 'mine=In French: {text}'")
    options = ScoreOptions(
        scoring=_ranges(buckets, short, long) | {"tokenize": tokenize},
        unit=length_unit,
        join=_join_sizes(join),
        documents=documents,
        notes=_by_name(note or [], "NAME=TEXT. Write it like 'mine=Trained on single sentences.'"),
        systems=SystemOptions(out, source_lang, target_lang, prompts, trust_code, device),
    )
    _close_with(score(source, reference, named, options), out)


@command()
def check(
    spec: Annotated[str, Argument(metavar="SPEC", help="A built-in's name, file.py:Class or pkg.module:Class.")],
    options: Annotated[list[str] | None, Argument(metavar="[option=value]...", help="Its options.")] = None,
    kind: Annotated[str | None, Option(help="For a name that two kinds share: --kind decoder.")] = None,
) -> None:
    """Check an encoder, memory, attention, decoder or mixer against its interface, and say what is wrong with it."""
    from onevector.parts.checks.command import check_part

    check_part(spec, options or [], {}, kind)


def _stop(number: int, _: object) -> None:
    """Leave at once. Every write is atomic and workers end with their parent, so there is nothing to tidy."""
    show_cursor = "\x1b[?25h" if os.isatty(2) else ""
    with contextlib.suppress(OSError):
        os.write(2, f"{show_cursor}\nStopped. Run the same command to go on.\n".encode())
    os._exit(128 + number)


def main() -> None:
    signal.signal(signal.SIGINT, _stop)
    signal.signal(signal.SIGTERM, _stop)
    from onevector.runtime.progress import ConsoleHandler, log
    from onevector.runtime.workers import tune_memory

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
