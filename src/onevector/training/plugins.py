"""`train.loggers` and `train.callbacks`: Lightning's own classes, named as LightningCLI names them."""

import inspect
import pkgutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, callbacks, loggers
from lightning.pytorch.loggers import CSVLogger, Logger

from onevector.config.schema import LightningClass, TrainConfig
from onevector.errors import OnevectorError, explain, suggest
from onevector.storage import formats
from onevector.storage.files import DamagedFile, digest, write_json
from onevector.storage.recipe import Settings
from onevector.training.history import Row, log_rows

_TRACKERS = "logs/trackers.json"  # in a MODEL_DIR
_KINDS: dict[str, tuple[Any, type]] = {"loggers": (loggers, Logger), "callbacks": (callbacks, Callback)}
# The arguments that name a run, and that reopen one. Each logger has its own words, and takes the first that it has.
_NAMING = ("run_name", "name")
_REOPENING = ("run_id", "id", "experiment_key", "version")


def check_plugins(train: TrainConfig) -> None:
    """Before any work. To make a logger may already open a run, so only its arguments are checked."""
    for logger in train.loggers:
        _find("loggers", logger)
    make_callbacks(train)


def make_callbacks(train: TrainConfig) -> list[Callback]:
    return [_make("callbacks", callback, callback.init_args) for callback in train.callbacks]


def _find(key: str, config: LightningClass) -> type:
    """A bare name, such as EarlyStopping, is one of Lightning's."""
    module, base = _KINDS[key]
    path = config.class_path
    is_bare = path.isidentifier()
    if is_bare and path not in module.__all__:
        raise OnevectorError(f"train.{key}: Lightning has no {path}. {suggest(path, module.__all__)}")
    try:
        cls = getattr(module, path) if is_bare else pkgutil.resolve_name(path)
    except Exception as error:
        raise OnevectorError(f"train.{key}: cannot import {path} ({explain(error)}). Check its class_path.") from error
    if not (isinstance(cls, type) and issubclass(cls, base)):
        raise OnevectorError(f"train.{key}: {path} is not one of Lightning's {key}. Derive it from {base.__name__}.")
    try:
        inspect.signature(cls).bind(**config.init_args)
    except TypeError as error:
        raise OnevectorError(f"train.{key}: {path}: {error}. Correct its init_args.") from error
    return cls


def _make(key: str, config: LightningClass, arguments: dict[str, Any]) -> Any:
    cls = _find(key, config)
    try:
        return cls(**arguments)
    except Exception as error:
        raise OnevectorError(f"train.{key}: cannot make {config.class_path} ({explain(error)}).") from error


def _as_lightning_names_it(row: Row) -> Row:
    return {"val_loss" if key == "validation_loss" else key: value for key, value in row.items()}


class Trackers:
    """The user's loggers for one model and seed. Each has a run of its own, which is reopened after a stop."""

    def __init__(self, configs: list[LightningClass], model_dir: Path, run_name: str, settings: Settings):
        self.configs = configs
        self.file = model_dir / _TRACKERS
        self.run_name = run_name
        self.settings = settings
        self.stored: dict[str, Any] = {"format": formats.TRACKERS.version, "runs": {}, "logged": None}
        with suppress(DamagedFile):
            self.stored = formats.TRACKERS.read_json(self.file)
        self.loggers: list[Logger] = []

    def open(self, history: list[Row]) -> list[Logger]:
        """A new run is given the settings, and the `history` of any training that came before it."""
        for config in self.configs:
            key = digest(config.model_dump(mode="json"))
            run_id = self.stored["runs"].get(key)
            logger = _make("loggers", config, self._arguments(config, run_id))
            self.loggers.append(logger)
            try:
                logger.log_hyperparams(self.settings)
            except Exception as error:
                raise OnevectorError(f"train.loggers: {config.class_path} fails ({explain(error)}).") from error
            if run_id is None:
                log_rows(logger, [_as_lightning_names_it(row) for row in history])
                self.stored["runs"][key] = logger.version
                write_json(self.file, self.stored)
        return self.loggers

    def _arguments(self, config: LightningClass, run_id: Any) -> dict[str, Any]:
        cls = _find("loggers", config)
        accepted = inspect.signature(cls).parameters
        arguments = dict(config.init_args)
        if naming := next((name for name in _NAMING if name in accepted), None):
            prefix = f"{arguments[naming]}-" if arguments.get(naming) else ""
            arguments[naming] = prefix + self.run_name
        reopening = next((name for name in _REOPENING if name in accepted), None)
        if reopening and run_id is not None and not issubclass(cls, CSVLogger):  # which would erase what it had
            arguments[reopening] = run_id
        return arguments

    def close(self, status: str = "success") -> None:
        for logger in self.loggers:
            logger.finalize(status)
            if isinstance(logger, loggers.WandbLogger):  # or the next model in this process would join its run
                logger.experiment.finish()
        self.loggers = []

    def log_scores(self, scores: dict[str, float], history: list[Row]) -> None:
        """Unless these loggers have these very scores already."""
        logged = digest([scores, [config.model_dump(mode="json") for config in self.configs]])
        if not self.configs or self.stored["logged"] == logged:
            return
        last_step = int(max((row["step"] for row in history), default=0))
        try:
            for logger in self.open(history):
                logger.log_metrics(scores, last_step)
        finally:
            self.close()
        write_json(self.file, self.stored | {"logged": logged})
