"""One model serving many visitors: their sentences wait in a queue, and are translated in batches."""

import itertools
import queue
import threading
from collections import OrderedDict
from concurrent.futures import Future

import torch

from onevector.model.search import Hypothesis
from onevector.translator import Translator

_BEAM = 5
_BATCH, _BACKGROUND_BATCH = 32, 12  # an answer may have to wait for one background batch
_REMEMBERED = 5000  # sentences


class SearchQueue:
    def __init__(self, translator: Translator):
        self.translator = translator
        self._waiting: queue.PriorityQueue[tuple[bool, int, str, Future[Hypothesis]]] = queue.PriorityQueue()
        self._order = itertools.count()
        self._known: OrderedDict[str, Hypothesis] = OrderedDict()
        threading.Thread(target=self._work, daemon=True).start()

    @property
    def is_busy(self) -> bool:
        return self._waiting.qsize() > _BACKGROUND_BATCH

    def submit(self, sentence: str, background: bool = False) -> Future[Hypothesis]:
        """Background work waits until there is no other."""
        future: Future[Hypothesis] = Future()
        if known := self._known.get(sentence):
            future.set_result(known)
        else:
            self._waiting.put((background, next(self._order), sentence, future))
        return future

    def _next_batch(self) -> list[tuple[bool, int, str, Future[Hypothesis]]]:
        batch = [self._waiting.get()]
        background = batch[0][0]
        while len(batch) < (_BACKGROUND_BATCH if background else _BATCH) and not self._waiting.empty():
            item = self._waiting.get()
            if item[0] != background:
                self._waiting.put(item)
                break
            batch.append(item)
        return batch

    def _work(self) -> None:
        torch.set_num_threads(1)  # a few sentences are too little work to share out, so each model gets a core
        while True:
            self._answer([(sentence, future) for *_, sentence, future in self._next_batch()])

    def _answer(self, batch: list[tuple[str, Future[Hypothesis]]]) -> None:
        new = list(dict.fromkeys(sentence for sentence, _ in batch if sentence not in self._known))
        try:
            self._known.update(zip(new, self.translator.search(new, _BEAM), strict=True))
        except Exception as error:
            if len(batch) == 1:
                batch[0][1].set_exception(error)
            for item in batch if len(batch) > 1 else ():  # one visitor's sentence must not fail another's
                self._answer([item])
            return
        for sentence, future in batch:
            future.set_result(self._known[sentence])
        while len(self._known) > _REMEMBERED:
            self._known.popitem(last=False)
