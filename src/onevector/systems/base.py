"""The interface of a system, and the simplest one: a file of outputs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from onevector.evaluation.results import SystemFacts
from onevector.evaluation.texts import Text, one_line
from onevector.runtime.progress import ProgressCallback
from onevector.storage.text import MAX_LINE
from onevector.systems.cache import Output, OutputCache


class Outputs(NamedTuple):
    """One for each source."""

    text: Text
    capped: list[bool] | None = None  # stopped by our cap on its length, and not by the system
    cut: list[bool] | None = None  # the source is past the system's length limit
    sizes: np.ndarray | None = None  # [sources, 3], as Translator.sizes counts them


class System(ABC):
    seed: int | None = None  # of a model that was trained in this run
    takes_any_input = False  # and not only the test set
    is_ours = False  # a model of onevector's, whose lines cannot slip or hold remarks

    @abstractmethod
    def translate(self, sources: Sequence[str], progress: ProgressCallback) -> Outputs: ...

    @abstractmethod
    def facts(self) -> SystemFacts: ...

    def release(self) -> None:  # noqa: B027
        """Give back any memory that it holds. It may be asked to translate again."""


class GivenOutputs(System):
    """What some system wrote elsewhere, for exactly the test set."""

    def __init__(self, text: Text):
        self.text = text

    def translate(self, sources: Sequence[str], progress: ProgressCallback) -> Outputs:
        return Outputs(self.text)

    def facts(self) -> SystemFacts:
        return SystemFacts(kind="file")


class CachedSystem(System):
    """Its outputs cost time or money, so each is kept as it comes, and no source is translated twice."""

    takes_any_input = True

    def __init__(self, name: str, cache: OutputCache):
        self.name = name
        self.cache = cache

    @abstractmethod
    def translate_in_batches(self, sources: list[str]) -> Iterator[dict[str, Output]]:
        """Yields outputs by their sources, until all have one. The sources are distinct, and none is empty."""

    def translate(self, sources: Sequence[str], progress: ProgressCallback) -> Outputs:
        wanted = [source for source in dict.fromkeys(sources) if source.strip()]
        missing = [source for source in wanted if source not in self.cache.outputs]
        total = sum(map(len, wanted))
        done = total - sum(map(len, missing))
        if missing:
            progress(done, total, "counted in characters")
            for batch in self.translate_in_batches(missing):
                self.cache.add(batch)
                done += sum(map(len, batch))
                progress(done, total, "counted in characters")
        outputs = [self.cache.outputs.get(source, Output("")) for source in sources]
        lines = [one_line(output.text[:MAX_LINE]) for output in outputs]
        capped = [output.capped for output in outputs]
        cut = [output.cut for output in outputs]
        return Outputs(Text(f"The output of {self.name}", lines), capped, cut)
