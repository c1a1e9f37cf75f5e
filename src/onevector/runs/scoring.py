"""The one way from systems to counts and examples. `run` and `score` both take it. No torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from onevector.config.schema import EvaluateConfig, LengthUnit
from onevector.data.prepared import PreparedCorpus
from onevector.data.scripts import length_of
from onevector.evaluation import joining
from onevector.evaluation.counting import CountsBuilder
from onevector.evaluation.counts import JoinCounts, SystemCounts
from onevector.evaluation.dropped import DropFinder
from onevector.evaluation.examples import Paragraph, Texts
from onevector.evaluation.joining import Runs
from onevector.evaluation.sentence_stats import default_bleu_tokenizer
from onevector.evaluation.text_warnings import OutputCheck
from onevector.evaluation.texts import Text
from onevector.runtime.forks import on_all_cores
from onevector.runtime.progress import bars
from onevector.storage.text import Pair
from onevector.systems.base import Outputs, System


@dataclass
class TestSet:
    __test__ = False  # or pytest would collect it

    name: str
    source: Text
    references: list[Text]
    unit: LengthUnit
    tokenize: str
    seen: np.ndarray  # [sentences]  True where a model trained on the source

    @classmethod
    def of_pairs(cls, name: str, pairs: list[Pair], unit: LengthUnit, tokenize: str) -> "TestSet":
        source = Text(f"the {name} set", [source for source, _ in pairs])
        reference = Text(f"the {name} set", [reference for _, reference in pairs])
        return cls(name, source, [reference], unit, tokenize, np.zeros(len(pairs), bool))

    @property
    def pairs(self) -> list[Pair]:
        return list(zip(self.source.lines, self.references[0].lines, strict=True))

    @property
    def scored_pairs(self) -> list[Pair]:
        return [pair for pair, is_seen in zip(self.pairs, self.seen, strict=True) if not is_seen]


def bleu_tokenizer(settings: EvaluateConfig, prepared: PreparedCorpus) -> str:
    return settings.tokenize or default_bleu_tokenizer([target for _, target in prepared.sentences(settings.split)])


class Scorer:
    """Asks systems for their translations of one test set, and counts them."""

    def __init__(self, test: TestSet):
        self.test = test
        references = [text.lines for text in test.references]
        self._builder = CountsBuilder(test.source.lines, references, test.unit, test.tokenize)
        self.counts = self._builder.counts
        self.counts.seen = test.seen
        self.texts = Texts(sources=test.source.lines, references=references, outputs={})
        self.warnings: list[str] = []
        self.paragraphs: dict[str, Paragraph] = {}  # each joined system's worst

    def add(self, systems: Mapping[str, Sequence[System]]) -> None:
        """A model that was trained here is a system for each of its seeds. Any other system comes alone."""
        jobs = []
        for name, seeds in systems.items():
            outputs = [_translate(system, self.test.source.lines, f"Translating with {name}") for system in seeds]
            self.texts.outputs[name] = outputs[0].text.lines
            jobs.append(partial(self._count, seeds, outputs))
            for system in seeds:
                system.release()
        self._builder.fault_counter  # noqa: B018  made once, here, and not by each job
        for name, (counts, warnings) in zip(systems, on_all_cores(jobs), strict=True):
            self.counts.systems[name] = counts
            self.warnings += warnings

    def _count(self, seeds: Sequence[System], outputs: list[Outputs]) -> tuple[SystemCounts, list[str]]:
        """With the warnings about its outputs."""
        lines = [each.text.lines for each in outputs]
        seed_numbers = [system.seed for system in seeds if system.seed is not None]
        counts, slips = self._builder.count(lines, [each.capped for each in outputs], seed_numbers)
        if any(any(each.cut or ()) for each in outputs):
            counts.cut = np.array([each.cut for each in outputs])
        if sizes := [each.sizes for each in outputs if each.sizes is not None]:
            counts.sizes = np.stack(sizes)
        if seeds[0].is_ours:
            return counts, []
        output, source, reference = map(
            self._where_scored, (outputs[0].text, self.test.source, self.test.references[0])
        )
        return counts, OutputCheck(output, source, reference, counts.rows[0], slips).warnings()

    def _where_scored(self, text: Text) -> Text:
        return replace(
            text, lines=["" if seen else line for line, seen in zip(text.lines, self.test.seen, strict=True)]
        )

    def add_joins(self, name: str, system: System, runs_by_size: dict[int, Runs]) -> None:
        """After `add`, whose translations are the control."""
        control = self.texts.outputs[name]
        finder = DropFinder(control)
        for size, runs in runs_by_size.items():
            sources = joining.joined(self.texts.sources, runs)
            outputs = _translate(system, sources, f"Translating with {name}, {size} at once")
            lines = outputs.text.lines
            rows, control_rows = joining.bleu_rows(lines, control, self.texts.references, runs, self.test.tokenize)
            join = JoinCounts(
                lengths=np.array([length_of(source, self.test.unit) for source in sources]),
                rows=rows,
                control=control_rows,
                dropped=np.array([finder.dropped(run, line) for run, line in zip(runs, lines, strict=True)]),
                judged=np.array([[finder.is_judged(line) for line in run] for run in runs]),
                capped=np.array(outputs.capped, bool),
                truncated=np.array(outputs.cut, bool),
            )
            self.counts.systems[name].joined[size] = join
            self._keep_if_worst(name, join, runs, lines)

    def _keep_if_worst(self, name: str, join: JoinCounts, runs: Runs, outputs: list[str]) -> None:
        """The paragraph that lacks the most sentences. One that met a limit is shown only if no other lacks any."""
        missing = join.dropped.sum(1)
        by_itself = missing * ~(join.capped | join.truncated)
        worst = int((by_itself if by_itself.any() else missing).argmax())
        so_far = self.paragraphs.get(name)
        if missing[worst] > (sum(so_far.dropped) if so_far else 0):
            self.paragraphs[name] = Paragraph(
                first_line=runs[worst][0] + 1,
                sources=[self.texts.sources[line] for line in runs[worst]],
                control=[self.texts.outputs[name][line] for line in runs[worst]],
                dropped=join.dropped[worst].tolist(),
                output=outputs[worst],
            )


def _translate(system: System, sources: Sequence[str], label: str) -> Outputs:
    with bars() as add_bar:
        return system.translate(sources, add_bar(label))
