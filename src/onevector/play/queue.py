"""One model serving many visitors: their sentences wait in a queue, and are translated in batches."""

import itertools
import queue
import threading
from collections import OrderedDict
from concurrent.futures import Future
from typing import NamedTuple

import torch

from onevector.model.search import Hypothesis
from onevector.translator import Translator

_BEAM = 5
_BATCH = 32
_BACKGROUND_BATCH = 12  # an answer may have to wait for one of these
_REMEMBERED = 20_000  # sentences


class _Request(NamedTuple):
    """They are served in the order of their fields."""

    is_background: bool
    arrival: int
    sentence: str
    answer: Future[Hypothesis]


class SearchQueue:
    def __init__(self, translator: Translator):
        self.translator = translator
        self._waiting: queue.PriorityQueue[_Request] = queue.PriorityQueue()
        self._arrivals = itertools.count()
        self._known: OrderedDict[str, Hypothesis] = OrderedDict()
        threading.Thread(target=self._work, daemon=True).start()

    def submit(self, sentence: str, background: bool = False) -> Future[Hypothesis]:
        """Background work waits until there is no other."""
        answer: Future[Hypothesis] = Future()
        if known := self._known.get(sentence):
            answer.set_result(known)
        else:
            self._waiting.put(_Request(background, next(self._arrivals), sentence, answer))
        return answer

    def _next_batch(self) -> list[_Request]:
        batch = [self._waiting.get()]
        is_background = batch[0].is_background
        while len(batch) < (_BACKGROUND_BATCH if is_background else _BATCH) and not self._waiting.empty():
            request = self._waiting.get()
            if request.is_background != is_background:
                self._waiting.put(request)
                break
            batch.append(request)
        return batch

    def _work(self) -> None:
        torch.set_num_threads(1)  # a few sentences are too little work to share out, so each model gets a core
        while True:
            self._answer(self._next_batch())

    def _answer(self, batch: list[_Request]) -> None:
        new = list(dict.fromkeys(request.sentence for request in batch if request.sentence not in self._known))
        try:
            self._known.update(zip(new, self.translator.search(new, _BEAM), strict=True))
        except Exception as error:
            if len(batch) == 1:
                batch[0].answer.set_exception(error)
            else:  # one visitor's sentence must not fail another's
                for request in batch:
                    self._answer([request])
            return
        for request in batch:
            request.answer.set_result(self._known[request.sentence])
        while len(self._known) > _REMEMBERED:
            self._known.popitem(last=False)
