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
    if device is None or device.type == "cpu" or not torch.get_device_module(device.type).is_available():
        with _GENERATORS, torch.random.fork_rng([], device_type="cpu"):
            torch.default_generator.manual_seed(seed)
            yield
    else:
        with _GENERATORS, torch.random.fork_rng([device], device_type=device.type):
            torch.default_generator.manual_seed(seed)
            torch.get_device_module(device.type).manual_seed(seed)
            yield


@contextmanager
def generators_restored() -> Iterator[None]:
    """Python's and NumPy's, which libraries and users' code draw from."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
