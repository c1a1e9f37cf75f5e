"""A run's checkpoints, and those that a user's own Trainer wrote."""

from typing import Any

_LIGHTNING = "2.5.1"  # whose layout of a checkpoint is written here. Its later releases upgrade that themselves.


def as_lightnings(stored: dict[str, Any]) -> None:
    """Formats 1 and 2 kept the weights, the optimiser's moments and a history, and none of Lightning's own state.

    `stored` has the file's `record` and its `tensors`. The record becomes a whole checkpoint.
    """
    history = stored["record"]
    groups: dict[str, dict[str, Any]] = {"weights": {}, "best": {}, "optimizer": {}}
    for key, tensor in stored["tensors"].items():
        group, _, name = key.partition(".")
        groups[group][name] = tensor
    moments: dict[int, dict[str, Any]] = {}
    for key, tensor in groups["optimizer"].items():
        parameter, name = key.split(".")
        moments.setdefault(int(parameter), {})[name] = tensor

    step = history["step"]
    scaler = history.pop("scaler", None)
    history["unlogged"] = [*history["unlogged"], 0.0, 0.0][:4]  # the auxiliary loss came later
    checkpoint = {
        "pytorch-lightning_version": _LIGHTNING,
        "epoch": 0,
        "global_step": step,
        "state_dict": {f"model.{name}": tensor for name, tensor in groups["weights"].items()},
        "optimizer_states": [{"state": moments}],
        "lr_schedulers": [{"last_epoch": step, "lr_lambdas": []}],
        "loops": {"fit_loop": _fit_loop(step)},
        "callbacks": {"History": {"state": history, "best": groups["best"]}},
    }
    if scaler:
        checkpoint["MixedPrecision"] = scaler
    stored["record"] = checkpoint


def _fit_loop(steps: int) -> dict[str, Any]:
    """So many steps into the one epoch that a run has."""

    def progress(**counts: int) -> dict[str, Any]:
        return {"total": dict(counts), "current": dict(counts)}

    batches = progress(ready=steps, started=steps, processed=steps, completed=steps)
    optimizer = {
        "step": progress(ready=steps, completed=steps),
        "zero_grad": progress(ready=steps, started=steps, completed=steps),
    }
    return {
        "epoch_progress": progress(ready=1, started=1, processed=0, completed=0),
        "epoch_loop.batch_progress": batches | {"is_last_batch": False},
        "epoch_loop.scheduler_progress": progress(ready=steps, completed=steps),
        "epoch_loop.automatic_optimization.optim_progress": {"optimizer": optimizer},
    }


def fuse_optimizer(checkpoint: dict[str, Any]) -> None:
    """Format 2's optimiser was not fused under loss scaling."""
    for state in checkpoint.get("optimizer_states", []):
        for group in state["param_groups"]:
            if "fused" in group:
                group["fused"] = True
