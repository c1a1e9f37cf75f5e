"""Stand-ins for CUDA graphs, on a CPU. They test the padding, the arithmetic and the checks, and nothing of CUDA."""

import torch

from onevector.parts.replaying import Tape, no_waits
from onevector.training.graphs import recorder


class Rerun(recorder.Recorder):
    """A replay does the work again, Python and all. It holds no memory, so it serves a whole run."""

    device_type = "cpu"

    def __init__(self, device):
        pass

    def record(self, passes):
        with torch.random.fork_rng([]):
            return self.rehearse_and_capture(passes)

    def _release_cache(self):
        pass

    def rehearse(self, passes):
        with no_waits():
            for work in passes:
                work()

    def capture(self, work):
        return torch.enable_grad()(work)

    def is_device_usable(self):
        return True

    def bytes_for_a_kernel(self):
        return 0


class Taped(Rerun):
    """As a graph does, a replay runs no Python: only the recorded operations, on the memory that they had."""

    def capture(self, work):
        with Tape() as tape:
            work()
        return tape.replay


DESIGNS = {
    "single vector": {},
    "attention": {"attention": "dot", "position_prior": True, "encoder": {"name": "lstm", "layers": 2}},
    "input feeding": {"attention": "dot", "input_feeding": True},
    "GRU, additive": {"attention": "additive", "encoder": "gru", "decoder": "gru", "input_feeding": True},
    "Transformer": {"attention": "dot", "encoder": "transformer", "decoder": "transformer"},
    "matrix": {"attention": "linear", "memory": "matrix"},
    "segment means": {"attention": "dot", "memory": "fixed"},
    "queries": {"attention": "dot", "memory": "queries"},
    "scan": {"encoder": "scan"},
    "conv": {"encoder": "conv"},
    "Mamba-2, window": {"mixers": ["mamba2", {"name": "window", "size": 4}]},
    "delta rule, attention": {"mixers": ["gated-delta", "attention"]},
}
