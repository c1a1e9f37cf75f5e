"""Each command and each Python call, on an input of the usual size and on ten times that, timed from outside.

A Python call is timed in a new process, with its imports. Nothing was tuned on this text, which is training pairs.
"""

import contextlib
import random
import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from commands import BIN, Row, timed

from onevector.data.prepared import PreparedCorpus

USUAL = 3000  # lines, as in a WMT test set
EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
LOOKUP = """\
from pathlib import Path
TABLE = dict(zip(Path("source").read_text().splitlines(), Path("a").read_text().splitlines()))
def translate(texts):
    return [TABLE.get(text, text) for text in texts]
"""
SCORE = "score --source source --reference reference"


def calls(scale: int) -> dict[str, str]:
    """In order, since later ones read what earlier ones write."""
    corpus = f"europarl data.path=corpus data.held_out.test={25 * scale} data.cache=cache 'studies=[]' --out run"
    steps = 20 * scale
    run = f"{corpus} train.steps={steps} train.validate_every={steps} model.width=64 model.embedding=64"
    mixers = f"{{'train.steps': {steps}, 'data.held_out.test': {10 * scale}, 'seeds': [1], 'data.cache': 'cache'}}"
    few = f"open('source').read().splitlines()[:{USUAL * scale // 10}]"
    systems = "{name: name for name in 'abc'}"
    return {
        f"`prepare`, of {10 * USUAL:,} pairs": f"onevector prepare {corpus}",
        "`train`, two small models for 20 steps": f"onevector train {run}",
        "`evaluate`, on 200 sentences": f"onevector evaluate {run}",
        "`run`, with all of that done": f"onevector run {run}",
        "`run()`, the six models of `mixers` for 20 steps": f"onevector.run('mixers', {mixers}, out='mixers')",
        "`build()`, of prepared data": "onevector.build('run')",
        f"`translate`, {USUAL // 10} lines": "onevector translate en-fr/attention < few",
        "`load().translate()`, the same": f"onevector.load('en-fr/attention').translate({few})",
        "`load().encode()`, the same": f"onevector.load('en-fr/single-vector').encode({few})",
        f"`score`, three files of {USUAL:,} lines": f"onevector {SCORE} a=a b=b c=c --out scores",
        "`score()`, the same with no report": f"onevector.score('source', 'reference', {systems})",
        "`score --join 2,4,8,16`, a function that costs nothing": (
            f"onevector {SCORE} f=lookup.py:translate --join 2,4,8,16 --out joins"
        ),
        "`report`, of those three with new buckets": "onevector report scores --buckets 15,30,45",
        "`report()`, the same": "onevector.report('scores', buckets=[20, 40])",
        "`plot()`, of them": "onevector.plot('scores').savefig('curve.png')",
        "`export`, of them": "onevector export scores --out exported",
        "`export()`, the same": "onevector.export('scores', 'exported')",
        "`check`, a mixer with 32 keys": f"onevector check {EXAMPLES / 'fading.py'}:Fading keys={32 * scale}",
        "`check()`, a memory of 8 slots": f"onevector.check('fixed', slots={8 * scale})",
    }


def _write_inputs(prepared: PreparedCorpus, lines: int) -> None:
    rng = random.Random(1)
    rows = rng.sample(range(len(prepared.split("train"))), 11 * lines)
    sources, references = zip(*map(prepared.training_pair, rows), strict=True)
    texts = {"corpus/train.en": sources[lines:], "corpus/train.fr": references[lines:], "few": sources[: lines // 10]}
    texts |= {"source": sources[:lines], "reference": references[:lines]}
    for name, share in (("a", 0.1), ("b", 0.2), ("c", 0.3)):
        texts[name] = [" ".join(word for word in line.split() if rng.random() > share) for line in references[:lines]]
    Path("corpus").mkdir()
    for name, text in texts.items():
        Path(name).write_text("".join(f"{line}\n" for line in text))
    Path("lookup.py").write_text(LOOKUP)


def _measured(call: str) -> str:
    if call.startswith("onevector "):
        seconds, memory = timed("sh", "-c", f"exec {shlex.quote(str(BIN))}/{call}")
    else:
        seconds, memory = timed(sys.executable, "-c", f"import onevector; {call}")
    return f"{seconds:.1f} s, {memory:.2f} GB"


def all_of_them(work: Path, prepared: PreparedCorpus) -> Iterator[Row]:
    by_scale = []
    for scale in (1, 10):
        folder = work / f"interfaces-{scale}"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        texts = PreparedCorpus(prepared.folder.resolve())
        with contextlib.chdir(folder):
            _write_inputs(texts, USUAL * scale)
            by_scale.append({name: _measured(call) for name, call in calls(scale).items()})
        shutil.rmtree(folder)
    usual, large = by_scale
    for name in usual:
        yield [name, usual[name], "", f"ten times: {large[name]}"]
