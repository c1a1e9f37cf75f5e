"""A class on one `onevector play`. Each visitor does what the page does: asks for the outputs, and then the curve."""

import json
import random
import re
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from onevector.storage.model_folder import SHIPPED

VISITORS, SECONDS = 60, 90
THINKING = 5, 15  # seconds between one visitor's sentences
WORDS = 4, 40


def _sentences(rng: random.Random) -> Iterator[str]:
    """Stretches of the page's examples, each with a number of its own, so that no answer is remembered."""
    words = (SHIPPED / "en-en/examples.txt").read_text("utf-8").split() * 2
    while True:
        start = rng.randrange(len(words) // 2)
        yield " ".join([str(rng.randrange(10_000)), *words[start : start + rng.randint(*WORDS) - 1]])


def _seconds(address: str, path: str, text: str) -> float:
    """Infinite if it was refused."""
    request = urllib.request.Request(
        address + path, json.dumps({"text": text}).encode(), {"Content-Type": "application/json"}
    )
    start = time.perf_counter()
    try:
        urllib.request.urlopen(request).read()
    except urllib.error.HTTPError:
        return np.inf
    return time.perf_counter() - start


def _visit(address: str, seed: int, all_at_once: bool) -> list[tuple[float, float]]:
    rng, times, end = random.Random(seed), [], time.monotonic() + SECONDS
    time.sleep(0 if all_at_once else rng.uniform(0, np.mean(THINKING)))
    for text in _sentences(rng):
        times.append((_seconds(address, "translate", text), _seconds(address, "curve", text)))
        if all_at_once or time.monotonic() > end:
            break
        time.sleep(rng.uniform(*THINKING))
    return times


def _row(what: str, seconds: np.ndarray) -> list[str]:
    median, slow = np.quantile(seconds, [0.5, 0.95], method="higher")
    note = f"{(seconds <= 2).mean():.0%} of {len(seconds)} within 2 s, {np.isinf(seconds).sum()} refused"
    return [what, f"median {median:.2f} s, 95% within {slow:.2f} s", "", note]


def classroom() -> Iterator[list[str]]:
    command = [sys.executable, "-m", "onevector", "play", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http\S+", server.stdout.readline())[0]
            _seconds(address, "translate", "The first answer pays for warming up.")
            for first_seed, all_at_once, how in ((0, False, "at their own pace"), (VISITORS, True, "all at once")):
                with ThreadPoolExecutor(VISITORS) as pool:
                    visits = [pool.submit(_visit, address, first_seed + i, all_at_once) for i in range(VISITORS)]
                answers, curves = np.concatenate([visit.result() for visit in visits]).T
                yield _row(f"Answers to {VISITORS} visitors, {how}", answers)
                yield _row(f"Their curves, {how}", curves)
        finally:
            server.kill()
