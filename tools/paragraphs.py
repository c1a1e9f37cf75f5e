"""Makes the report on paragraphs: four translators on the first 960 lines of newstest2014, joined in runs of up to 16.

It takes a few core-hours, and resumes if it is stopped. The outputs and the whole report go to runs/paragraphs. With
--publish, the numbers alone are copied to that folder, since the text is not ours to commit.
"""

import argparse
import logging
from pathlib import Path

import onevector
from onevector.config.schema import DataConfig, OtherTest
from onevector.data.held_out import read_other_test
from onevector.evaluation.results import Repeating
from onevector.reporting.terminal import print_summary
from onevector.runs.ownership import OutFolder
from onevector.runs.stored_run import StoredRun

LINES = 960
OUT = Path("runs/paragraphs")
SYSTEMS = {
    "t5-small": "google-t5/t5-small",
    "flan-t5-base": "google/flan-t5-base",
    "SmolLM2-135M": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "en-fr/attention": "en-fr/attention",
}
# From each model's card or paper. None of the four has a state of fixed size.
NOTES = {
    "t5-small": "It learned to translate from WMT's pairs of single sentences, beside English web text.",
    "flan-t5-base": "It is a T5 that was tuned on many tasks. Those of translation are mostly single sentences.",
    "SmolLM2-135M": "It trained on long documents and chats, mostly in English, and is not made for translation.",
    "en-fr/attention": "It trained on single sentences and on a few short ones in a row, none over 80 words.",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="wmt/wmt14", help="a Hub id, or newstest2014.en beside its .fr")
    parser.add_argument("--publish", type=Path, metavar="FOLDER")
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("onevector").setLevel(logging.INFO)

    pairs = read_other_test("newstest2014", OtherTest(path=arguments.data), DataConfig()).pairs[:LINES]
    sources, references = map(list, zip(*pairs, strict=True))
    languages = {"source_lang": "en", "target_lang": "fr"}
    onevector.score(sources, references, SYSTEMS, join=[2, 4, 8, 16], notes=NOTES, out=OUT, **languages)
    run = StoredRun.load(OUT)
    print_summary(run.results)
    if arguments.publish:
        run.results.about["Data"] = f"newstest2014, English to French: its first {LINES} sentences"
        numbers = "Equal up to rounding, while the three models on the Hub keep the revisions that are named above."
        run.results.repeating = Repeating(commands=["python tools/paragraphs.py"], numbers=numbers)
        OutFolder(arguments.publish).publish(run.counts, run.results, examples=None)


if __name__ == "__main__":
    main()
