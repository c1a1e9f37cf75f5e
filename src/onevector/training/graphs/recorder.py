"""All that needs CUDA itself. The tests have a stand-in for it."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress

import torch

from onevector.errors import describe
from onevector.runtime.devices import describe_card

Work = Callable[[], None]

# Under earlier drivers, each kernel in a graph takes this much of the card's memory (torch's notes on CUDA graphs).
_LEAN_DRIVER = 550
_BYTES_FOR_A_KERNEL = 64 * 2**10


class RecordingFailed(Exception):
    """Its message is the first error's. Tidying up on a broken device raises others, which say nothing."""


class Recorder:
    device_type = "cuda"

    def __init__(self, device: torch.device):
        self.device = device
        self.stream = torch.cuda.Stream(device)
        self.pool = torch.cuda.graph_pool_handle()  # all of its graphs share their memory

    def record(self, passes: Sequence[Work]) -> list[Work]:
        """A replay for each pass."""
        # A rehearsal has its own stream, and a graph its own pool. Neither can use the blocks that others have cached.
        self._release_cache()
        # Dropout's noise must not depend on whether this step had to record.
        with torch.random.fork_rng([self.device]), torch.cuda.stream(self.stream):
            replays = self.rehearse_and_capture(passes)
        torch.cuda.synchronize(self.device)
        return replays

    def rehearse_and_capture(self, passes: Sequence[Work]) -> list[Work]:
        try:
            self.rehearse(passes)
            self._release_cache()
            return [self.capture(work) for work in passes]
        except Exception as error:
            raise RecordingFailed(describe(error)) from error

    def _release_cache(self) -> None:
        torch.cuda.synchronize(self.device)
        torch.cuda.empty_cache()

    def rehearse(self, passes: Sequence[Work]) -> None:
        """cuDNN and cuBLAS set themselves up at their first call. And a wait for the device cannot be recorded."""
        before = torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
            torch.cuda.set_sync_debug_mode("error")
        try:
            for work in passes:
                work()
        finally:
            torch.cuda.set_sync_debug_mode(before)

    def capture(self, work: Work) -> Work:
        graph = torch.cuda.CUDAGraph()
        torch.cuda.synchronize(self.device)
        graph.capture_begin(self.pool, capture_error_mode="thread_local")
        try:
            work()
        except Exception:
            with suppress(Exception):  # it would say only that the capture had failed
                graph.capture_end()
            raise
        graph.capture_end()
        return graph.replay

    def is_device_usable(self) -> bool:
        """After a failure. A broken capture can leave the stream, the allocator or the generator stuck."""
        try:
            self._release_cache()
            with torch.random.fork_rng([self.device]):
                torch.rand(8, device=self.device).sum().item()
        except Exception:
            return False
        return True

    def bytes_for_a_kernel(self) -> int:
        card = describe_card(self.device)
        return 0 if card and card.driver >= _LEAN_DRIVER else _BYTES_FOR_A_KERNEL
