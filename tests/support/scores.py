"""Outputs of a known quality, and their scores."""

import random

import onevector
from onevector.config.schema import ScoreConfig
from onevector.data.sources.generated import generate
from onevector.evaluation.counting import CountsBuilder
from onevector.evaluation.summary import summarise
from support import lines, write

SOURCES, REFERENCES = map(list, zip(*generate(400), strict=True))


def spoil(sentences, chance, seed=0):
    rng = random.Random(seed)
    return [" ".join("x" if rng.random() < chance(s) else word for word in s.split()) for s in sentences]


def score(sources=SOURCES, references=REFERENCES, options=None, **outputs):
    files = {name: write(f"{name}.out", lines(text)) for name, text in outputs.items()}
    return onevector.score(write("src", lines(sources)), write("ref", lines(references)), files, **options or {})


def summary(seeds=(), sources=SOURCES, references=REFERENCES, capped=None, **outputs):
    builder = CountsBuilder(sources, [references], "words", "13a")
    for name, texts in outputs.items():
        builder.add(name, texts, [capped] * len(texts), seeds)
    return summarise(builder.counts, ScoreConfig(buckets=[20, 40, 60], short=(1, 20), long=(41, 60)))
