"""Requests to the Hugging Face Hub, for data sets and models: each kind of failure has its own remedy."""

import re
import time
from collections.abc import Callable
from http import HTTPStatus
from typing import NamedTuple, TypeVar

from onevector.errors import OnevectorError, causes_of, describe

_PAUSES = 1, 3  # seconds before each further try

Answer = TypeVar("Answer")


class Unreachable(OnevectorError):
    """What was seen earlier may stand in."""

    def __init__(self, summary: str, rest: str = ""):
        super().__init__(f"{summary}{rest}")
        self.summary = summary


class NotOnHub(OnevectorError):
    """No repository of that name can be read."""


class _Failure(NamedTuple):
    """The HTTP library, and so its errors, changes between releases. They are told apart by status and class name."""

    status: int  # 0 if there was no answer
    classes: str  # of the error and its causes
    detail: str

    @classmethod
    def of(cls, error: Exception) -> "_Failure":
        causes = causes_of(error)
        responses = [getattr(cause, "response", None) for cause in causes]
        status = max(getattr(response, "status_code", 0) for response in responses)
        return cls(status, " ".join(type(cause).__name__ for cause in causes), describe(error))

    @property
    def is_busy(self) -> bool:
        return self.status == HTTPStatus.TOO_MANY_REQUESTS or self.status >= HTTPStatus.INTERNAL_SERVER_ERROR

    @property
    def is_gated(self) -> bool:
        # `datasets` says so only in its message.
        return "Gated" in self.classes or " gated " in self.detail or self.status == HTTPStatus.FORBIDDEN

    @property
    def is_offline(self) -> bool:
        no_connection = "Connect|Timeout|Offline|Proxy|Network|Protocol|ReadError|LocalEntry"
        return not self.status and bool(re.search(no_connection, self.classes))


def is_repository_id(text: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", text, re.ASCII))


def ask_hub(key: str, name: str, instead: str, request: Callable[[], Answer]) -> Answer:
    """`key` is the config's, and `instead` says how to do without the Hub. A busy Hub is asked again."""
    pauses = list(_PAUSES)
    while True:
        try:
            return request()
        except Exception as error:
            failure = _Failure.of(error)
        if not (failure.is_busy and pauses):
            raise _explained(failure, key, name, instead)
        time.sleep(pauses.pop(0))


def _explained(failure: _Failure, key: str, name: str, instead: str) -> OnevectorError:
    if failure.is_busy:
        return Unreachable(
            f"The Hub is too busy to give {name}", f" (HTTP {failure.status}). Try again in a few minutes."
        )
    if failure.is_gated:
        return NotOnHub(f"{name} is gated. Accept its terms on its page on the Hub, and run `hf auth login`.")
    if "RevisionNotFound" in failure.classes:
        section = key.rpartition(".")[0]
        return OnevectorError(f"{name} has no such revision. Correct {section}.revision, or remove it.")
    if "RepositoryNotFound" in failure.classes or failure.status == HTTPStatus.UNAUTHORIZED:
        return NotOnHub(
            f"{key}: {name} is neither a local path nor a data set or model that you can read on the Hub. "
            f"Check the spelling, or run `hf auth login` for a private one. {instead}"
        )
    if failure.is_offline:
        return Unreachable(
            f"The Hub cannot be reached for {name}",
            f" ({failure.detail}), and its cache lacks that part. Check the network and HF_HUB_OFFLINE. {instead}",
        )
    return OnevectorError(f"Cannot load {name} from the Hub ({failure.detail}). {instead}")


def needs_remote_code(error: Exception) -> bool:
    """Hugging Face's libraries raise a plain ValueError for it, which names their argument."""
    return "trust_remote_code" in str(error)


def hide_loading_bars() -> None:
    """One for each load would tear ours. Those of downloads stay."""
    import huggingface_hub.utils
    import transformers

    transformers.logging.disable_progress_bar()
    huggingface_hub.utils.enable_progress_bars()
