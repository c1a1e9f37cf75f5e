"""Where a run's work is done: the device, the workers on it, and any processes that a launcher has started."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from onevector.config.schema import TrainConfig
from onevector.runtime import devices
from onevector.runtime.cores import core_count
from onevector.runtime.launchers import launched_ranks
from onevector.runtime.progress import log
from onevector.runtime.workers import Task, run_here, run_side_by_side


class Hardware:
    def __init__(self, config: TrainConfig, models: int, prefers_cpu_bfloat16: bool = False):
        """`models` counts all, and not those left to do: a resumed run needs the same threads for the same weights."""
        self.config = config
        self.device = devices.pick_device(config.accelerator, "train.accelerator")
        self.models = models
        self.prefers_cpu_bfloat16 = prefers_cpu_bfloat16
        self.workers = min(models, config.workers or (core_count() if self.device.type == "cpu" else 1))
        processes = config.devices if self.is_distributed else self.workers
        self.threads = config.threads or max(1, core_count() // max(1, processes))

    @property
    def is_distributed(self) -> bool:
        return self.config.devices * self.config.num_nodes > 1

    @property
    def precision(self) -> str:
        return devices.pick_precision(
            self.config.precision, self.device, self.config.fast_path, self.prefers_cpu_bfloat16
        )

    def check_devices(self) -> None:
        devices.check_devices(self.config.devices, self.config.num_nodes, self.device)

    def announce(self) -> None:
        name = devices.device_name(self.device, self.config.devices * self.config.num_nodes, self.threads)
        log.info(f"Device: {name}; precision: {self.precision}")

    def fit_workers_to_the_card(self, bytes_for_one: Callable[[], int]) -> None:
        """Unless train.workers says how many."""
        if self.device.type != "cuda" or self.config.workers or self.is_distributed or self.models == 1:
            return
        from onevector.training.footprint import workers_that_fit

        self.workers = min(self.models, workers_that_fit(devices.describe_card(self.device), bytes_for_one()))
        self.threads = self.config.threads or max(1, core_count() // self.workers)
        log.info(f"Models train {self.workers} at a time, going by the card's free memory (train.workers).")

    def side_by_side(self, tasks: Sequence[Task]) -> list[Any]:
        return run_side_by_side(tasks, self.workers, self.threads)

    def one_by_one(self, tasks: Sequence[Task]) -> list[Any]:
        return run_here(tasks, self.threads)


class Launch:
    """The processes that torchrun or SLURM has started. The first does all but training, which they share."""

    def __init__(self, connection: ExitStack, from_first: Callable[[Any], Any]):
        self._connection = connection
        self._from_first = from_first

    @classmethod
    @contextmanager
    def joined(cls, config: TrainConfig) -> Iterator["Launch | None"]:
        """None without a launcher."""
        if launched_ranks().world == 1:
            yield None
            return
        from onevector.training import distributed

        hardware = Hardware(config, models=1)
        hardware.check_devices()
        with ExitStack() as connection:
            from_first = connection.enter_context(distributed.joined(hardware.device, config.timeout_seconds))
            yield cls(connection, from_first)

    def run_together(self, tasks: list[Task], threads: int) -> list[Any]:
        """Every process calls this, and all run the first one's tasks. They then part."""
        results = run_here(self._from_first(tasks), threads)
        self._connection.close()
        return results
