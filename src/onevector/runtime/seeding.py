"""Random numbers that follow from a seed, and leave the caller's generators as they were."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

_GENERATORS = threading.RLock()  # torch's are global, so threads take turns


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed the CPU's generator, and the device's."""
    kind = device.type if device else "cpu"
    on_device = kind != "cpu" and torch.get_device_module(kind).is_available()
    with _GENERATORS, torch.random.fork_rng([device] if on_device else [], device_type=kind if on_device else "cpu"):
        torch.default_generator.manual_seed(seed)
        if on_device:
            torch.get_device_module(kind).manual_seed(seed)
        yield


@contextmanager
def generators_restored() -> Iterator[None]:
    """Python's and NumPy's, which libraries and users' code draw from."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
