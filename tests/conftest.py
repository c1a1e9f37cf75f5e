import gc
import os
import shutil
from pathlib import Path

import hub_settings
import pytest
import torch
from hypothesis import HealthCheck, settings
from support import TINY
from support.forked import NO_FIGURES

import onevector
from onevector.runtime.progress import log
from onevector.runtime.workers import tune_memory

settings.register_profile(
    "quick", derandomize=True, max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")
torch.set_num_threads(1)
tune_memory()
hub_settings.apply()


def pytest_collection_finish():
    gc.freeze()  # each training ends with a collection, which would otherwise go through all that was imported


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level("INFO", log.name)
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def no_figures(request, monkeypatch):
    for name, stand_in in () if request.node.get_closest_marker("figures") else NO_FIGURES.items():
        monkeypatch.setattr(f"onevector.reporting.page.{name}", stand_in)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """An experiment that takes seconds, with its prepared data shared by all tests."""
    folder = tmp_path_factory.mktemp("tiny")
    (folder / "tiny.yaml").write_text(TINY.replace("CACHE", str(folder / "cache")))
    return folder / "tiny.yaml"


@pytest.fixture(scope="session")
def finished(tiny):
    """The folder of a finished run of `tiny`. To change it, use `run_copy`."""
    onevector.run(tiny, out=tiny.parent / "finished")
    return tiny.parent / "finished"


@pytest.fixture
def run_copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


@pytest.fixture
def corpora():
    folder = os.environ.get("ONEVECTOR_CORPORA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set ONEVECTOR_CORPORA to a folder with multi30k/ and wmt14-en-fr/")
    return Path(folder)


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on the PATH")
    from playwright.sync_api import sync_playwright  # here, so that the GPU tests run without it

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Opens a page, and fails the test on any script error, dialog, console message or request that leaves it."""
    pages, problems = [], []

    def open_page(address, width=375, height=700):
        page = browser.new_page(viewport={"width": width, "height": height}, has_touch=True)
        for event in ("pageerror", "dialog"):
            page.on(event, lambda problem: problems.append(problem))
        page.on("console", lambda note: "status of 4" in note.text or problems.append(note.text))  # not a refusal
        page.on("request", lambda request: request.url.startswith(("data:", address)) or problems.append(request.url))
        page.goto(address)
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not problems
