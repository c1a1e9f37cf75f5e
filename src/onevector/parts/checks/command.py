"""`onevector check`, from the command line or from Python."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from onevector.config.kinds import KINDS
from onevector.config.overrides import Overrides, apply_overrides, as_texts
from onevector.config.schema import PartConfig
from onevector.errors import OnevectorError, suggest
from onevector.parts.cells import class_in_main, name_of
from onevector.parts.checks import run_checks
from onevector.parts.lookup import PartClass, kind_of


def check_part(part: str | type, overrides: Overrides, options: Mapping[str, Any], kind: str | None) -> None:
    """Prints each check's result. A class is checked as a run would train it: from the file that is written for it."""
    if not isinstance(part, str | type):
        raise OnevectorError(f"Pass the class itself, {type(part).__name__}, and not an instance of it.")
    if kind is not None and kind not in KINDS:
        raise OnevectorError(f"--kind is '{kind}'. {suggest(kind, KINDS)}")
    settings = dict(options)
    apply_overrides(settings, as_texts(overrides))
    cls = part if isinstance(part, type) else class_in_main(part)
    failed = []
    with tempfile.TemporaryDirectory() as folder:
        name = name_of(cls, Path(folder)) if cls else str(part)
        for check, problem in run_checks(PartClass(kind or kind_of(name), PartConfig(**settings | {"name": name}))):
            print(f"FAIL  {check}: {problem}" if problem else f"ok    {check}", flush=True)
            if problem:
                failed.append(check)
    if failed:
        raise OnevectorError(f"{cls.__name__ if cls else part} fails: {', '.join(failed)}.")
