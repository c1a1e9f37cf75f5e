"""Writing results and their report into a folder, all at once, and only where nothing else is lost."""

import platform
from importlib.metadata import version
from pathlib import Path

from onevector.evaluation.counts import Counts
from onevector.evaluation.examples import Examples
from onevector.evaluation.results import Results
from onevector.report.page import drawings_of, possible_drawings, report_files
from onevector.runs.ownership import RUN, STORED, OutFolder
from onevector.storage.files import json_bytes
from onevector.storage.run_folder import CONFIG, COUNTS, EXAMPLES, PAGE, RESULTS, outside_outputs
from onevector.version import VERSION

_LIBRARIES = ["torch", "lightning", "sentencepiece", "sacrebleu", "numpy"]


def versions() -> dict[str, str]:
    """Our own is not read from metadata, which a source tree that was never installed lacks."""
    return {"python": platform.python_version(), "onevector": VERSION} | {name: version(name) for name in _LIBRARIES}


def claim_for_experiment(out: Path) -> None:
    OutFolder(out, RUN).claim([CONFIG, *STORED, PAGE, *possible_drawings()])


def publish(
    out: OutFolder,
    counts: Counts,
    results: Results,
    examples: Examples | None,
    config: bytes | None = None,
    style: str | None = None,
    outside: dict[str, list[str]] | None = None,
) -> None:
    """`outside` has the outputs of evaluate.systems, which are kept as they were scored."""
    out.claim(drawings_of(results))
    files = {COUNTS: counts.to_bytes(), RESULTS: results.to_bytes()}
    files |= {EXAMPLES: examples.to_bytes()} if examples else {}
    files |= {outside_outputs(name): json_bytes({"format": 1, "outputs": own}) for name, own in (outside or {}).items()}
    files |= {CONFIG: config} if config else {}
    out.write(files | report_files(results, examples, config, style))
