"""Stand-ins for CUDA graphs, on a CPU. They test the padding, the arithmetic and the checks, and nothing of CUDA."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from onevector.training import cuda_graphs

_WAITING = {"_local_scalar_dense", "nonzero", "_unique2", "masked_select"}


class _NoWaits(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func.overloadpacket.__name__ in _WAITING:
            raise RuntimeError("called a synchronizing CUDA operation")
        return func(*args, **kwargs or {})


class Rerun(cuda_graphs.Recorder):
    """A replay does the work again, Python and all. It holds no memory, so it serves a whole run."""

    device_type = "cpu"

    def __init__(self, device):
        pass

    def record(self, passes):
        with torch.random.fork_rng([]):
            self.rehearse(passes)
            return list(map(self._capture_or_stop, passes))

    def rehearse(self, passes):
        with _NoWaits():
            for work in passes:
                work()

    def capture(self, work):
        return torch.enable_grad()(work)


class _Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        if not func.is_view and torch.Tag.inplace_view not in func.tags:
            # Aliases, since torch may later change a tensor's shape in place.
            kept = torch.utils._pytree.tree_map_only(torch.Tensor, torch.Tensor.detach, (args, kwargs or {}, result))
            self.calls.append((func, *kept))
        return result

    @torch.no_grad()
    def replay(self):
        with torch.autocast("cpu", enabled=False):
            for func, args, kwargs, result in self.calls:
                for kept, new in zip(tree_leaves(result), tree_leaves(func(*args, **kwargs)), strict=True):
                    if isinstance(kept, torch.Tensor):
                        kept.copy_(new)


class Taped(Rerun):
    """As a graph does, a replay runs no Python: only the recorded operations, on the memory that they had."""

    def record(self, passes):
        before, torch.backends.mkldnn.enabled = torch.backends.mkldnn.enabled, False  # its LSTM has hidden memory
        try:
            return super().record(passes)
        finally:
            torch.backends.mkldnn.enabled = before

    def capture(self, work):
        with _Tape() as tape:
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
}
