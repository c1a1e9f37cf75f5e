"""How much of the CPU is ours to use. No torch."""

import os
import sys


def core_count() -> int:
    """Those that this process may run on, or fewer if OMP_NUM_THREADS says so, as on a shared machine."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()  # it may list one for each nested level
    if limit.isdigit() and int(limit) > 0:
        return min(cores, int(limit))
    return cores
