"""The simulated GPU, counting the times that the host would wait for it."""

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from support.simulated_cuda import SimulatedCuda, _is_on_device

# Their result is a host value, or has a shape that depends on the data.
_WAITING = {
    *("item", "tolist", "equal", "allclose", "__bool__", "__int__", "__float__", "__index__"),
    *("nonzero", "unique", "bincount", "repeat_interleave", "masked_select"),
}


def _index_waits(index):
    if isinstance(index, Tensor):
        return not _is_on_device(index) or not index.ndim or index.dtype == torch.bool
    return isinstance(index, list)


class CountingCuda(SimulatedCuda):
    synchronizations = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, result = getattr(func, "__name__", ""), super().__torch_function__(func, types, args, kwargs)
        on_device = any(_is_on_device(leaf) for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor))
        if name in ("to", "cpu", "cuda"):
            crosses = _is_on_device(result) != _is_on_device(args[0])
            self.synchronizations += crosses and not (kwargs or {}).get("non_blocking")
        elif name in ("tensor", "as_tensor"):
            self.synchronizations += (kwargs or {}).get("device") is not None and _is_on_device(result)
        elif name in ("__getitem__", "__setitem__") and _is_on_device(args[0]):
            self.synchronizations += sum(map(_index_waits, args[1] if isinstance(args[1], tuple) else (args[1],)))
        else:
            self.synchronizations += on_device and name in _WAITING
        return result
