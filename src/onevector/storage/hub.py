"""Requests to the Hugging Face Hub, for data sets and models: each kind of failure has its own remedy."""

import re
import time
from collections.abc import Callable
from typing import Any

from onevector.errors import OnevectorError, describe

_PAUSES = 1, 3, 0  # seconds after each try


class Unreachable(OnevectorError):
    """What was seen earlier may stand in."""


def ask_hub(key: str, name: str, instead: str, request: Callable[[], Any]) -> Any:
    """`key` is the config's, and `instead` says how to do without the Hub. A busy Hub is asked again."""
    for pause in _PAUSES:
        try:
            return request()
        except Exception as error:  # the HTTP library, and so its errors, changes between releases
            causes: list[BaseException] = [error]
        while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
            causes.append(cause)
        status = max(getattr(getattr(cause, "response", None), "status_code", 0) for cause in causes)
        if status != 429 and status < 500:
            break
        time.sleep(pause)
    else:
        raise Unreachable(f"The Hub is too busy to give {name} (HTTP {status}). Try again in a few minutes.")
    kinds, detail = " ".join(type(cause).__name__ for cause in causes), describe(causes[0])
    if "Gated" in kinds or " gated " in detail or status == 403:
        raise OnevectorError(f"{name} is gated. Accept its terms on its page on the Hub, and run `hf auth login`.")
    if "RevisionNotFound" in kinds:
        raise OnevectorError(f"{name} has no such revision. Correct {key.rpartition('.')[0]}.revision, or remove it.")
    if "RepositoryNotFound" in kinds or status == 401:
        raise OnevectorError(
            f"{key}: {name} is neither a local path nor a data set or model that you can read on the Hub. "
            f"Check the spelling, or run `hf auth login` for a private one. {instead}"
        )
    if not status and re.search("Connect|Timeout|Offline|Proxy|Network|Protocol|ReadError|LocalEntry", kinds):
        raise Unreachable(
            f"The Hub cannot be reached for {name} ({detail}), and its cache lacks that part. Check the network and "
            f"HF_HUB_OFFLINE. {instead}"
        )
    raise OnevectorError(f"Cannot load {name} from the Hub ({detail}). {instead}")
