"""Jobs on all cores give what they give one by one. The tests' own process has torch, so it never forks."""

import os
import subprocess
import sys
from pathlib import Path

from support import COMMAND, lines, write
from support.news import GOOD, REFERENCES, SOURCES


def test_jobs_run_in_other_processes_and_an_error_comes_back():
    script = """
import os
from onevector.runtime import forks
forks.core_count = lambda: 2
assert forks.on_all_cores([lambda n=n: n for n in range(9)]) == list(range(9))
assert os.getpid() not in forks.on_all_cores([os.getpid] * 2)
forks.on_all_cores([lambda: 1, lambda: 1 / 0])
"""
    assert "ZeroDivisionError" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr


def test_a_report_is_the_same_on_one_core_and_on_all():
    for name, text in {"en": SOURCES, "fr": REFERENCES, "a": GOOD, "b": ["", *GOOD[1:]]}.items():
        write(name, lines(text[:100]))
    for out, cores in (("one", "1"), ("all", "")):
        command = [*COMMAND, "score", "--source", "en", "--reference", "fr", "a=a", "b=b", "--out", out]
        subprocess.run(command, env=os.environ | {"OMP_NUM_THREADS": cores}, check=True, capture_output=True)
    for name in ("results.json", "report.html", "figures/faults.png"):
        assert Path("one", name).read_bytes() == Path("all", name).read_bytes()
    assert "b is empty on 1 of 100" in Path("all/report.html").read_text()
