"""The training loop: its history, snapshots, checkpoints and early stop."""

import os
import time
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from tqdm import tqdm

from .config import PAPER, POWER, QUICK, Config
from .model import build_model
from .record import Run, Tensors, read_run
from .stepping import Pairs, Stepper
from .tasks import OPERATIONS, Operation, Split, make_split

__all__ = ["PAPER", "POWER", "QUICK", "Config", "prepare", "train"]

CHECKPOINT_SECONDS = 20
DIVERGED = 1e6  # a training loss above this, or NaN, stops the run


def prepare(config: Config, operation: Operation | None = None) -> tuple[Config, Split]:
    """The configuration that a run will record, and its data."""
    if operation is not None:
        config = replace(config, task="custom")
    elif config.task == "custom":
        raise ValueError("The task 'custom' needs its function: pass operation=lambda a, b, p: ….")
    operation = operation or OPERATIONS[config.task]
    return config, make_split(operation, config.p, config.train_fraction, config.split_seed)


@torch.inference_mode(False)
@torch.enable_grad()
def train(
    config: Config = QUICK,
    *,
    operation: Operation | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    device: str | torch.device | None = None,
    progress: bool = True,
    watch: Callable[[pd.DataFrame], object] | None = None,
) -> Run:
    """Train a model, on CUDA if there is one, and return the Run.

    `operation(a, b, p)` replaces the configuration's task with your own. With `checkpoint`, the run
    is saved to that file as it goes, and the same call resumes it. `watch` is called with the
    history each time it gains a row.
    """
    config, split = prepare(config, operation)
    path = None if checkpoint is None else Path(checkpoint).expanduser()
    saved = read_run(path) if path and path.exists() else None
    if saved:
        same_data = all(torch.equal(getattr(saved, k), v) for k, v in split._asdict().items())
        if saved.config != config or not same_data:
            raise ValueError(f"{path} holds a different run, so choose another file:\n{saved}")
        if saved.optimizer_state is None:
            return saved

    device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    model = build_model(config, saved.model.state_dict() if saved else None)
    model.to(str(device), print_details=False)
    order = np.arange(len(split.train_labels))
    if config.pair_order:
        np.random.default_rng(config.pair_order).shuffle(order)
    train_pairs = Pairs(model, config, split.train_tokens[order], split.train_labels[order])
    test_pairs = Pairs(model, config, split.test_tokens, split.test_labels)
    step = Stepper(model, config, train_pairs)
    step.restore(saved.optimizer_state or {} if saved else {})
    rows = saved.history.to_dict("records") if saved else []
    snapshots = saved.snapshots if saved else {}
    versions = {name: version(name) for name in ("torch", "transformer-lens", "numpy")}
    versions["device"] = device.type

    def as_run(length: int, weights: Tensors, state: Tensors | None) -> Run:
        history = pd.DataFrame(rows[:length])
        return Run(
            config, build_model(config, weights), history, *split, versions, snapshots, state
        )

    epoch = rows[-1]["epoch"] if rows else 0
    unsaved, saved_at = None, -float("inf")
    bar = tqdm(total=config.epochs, initial=epoch, unit="epoch", disable=not progress)
    try:
        while True:
            if rows:
                stop = min(epoch + config.eval_every, config.epochs)
                for e in range(epoch, stop):
                    step(e)
                bar.update(stop - epoch)
                epoch = stop
            rows.append(_measure(epoch, train_pairs, test_pairs, step.weights))
            bar.set_postfix_str(_STATUS.format(**rows[-1]), refresh=False)
            weights = {name: w.detach().clone() for name, w in model.named_parameters()}
            finished = epoch == config.epochs or _has_settled(rows, config)
            due = config.snapshots and epoch * config.snapshots >= len(snapshots) * config.epochs
            if due and not finished:
                snapshots[epoch] = {name: w.cpu().half() for name, w in weights.items()}
            unsaved = (len(rows), weights, None if finished else step.state())
            if watch:
                watch(pd.DataFrame(rows))
            if finished:
                return as_run(*unsaved)
            if path and time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                as_run(*unsaved).save(path)
                saved_at = time.monotonic()
    finally:  # also after Ctrl-C, which may land mid-step: `unsaved` is a copy from between steps
        bar.close()
        if path and unsaved:
            as_run(*unsaved).save(path)


_STATUS = "loss {train_loss:.1e}/{test_loss:.1e}, accuracy {train_accuracy:.0%}/{test_accuracy:.0%}"


def _measure(epoch: int, train_pairs: Pairs, test_pairs: Pairs, weights: Tensors) -> dict:
    """A row of the history."""
    train_loss, train_accuracy = train_pairs.score()
    test_loss, test_accuracy = test_pairs.score()
    if not train_loss < DIVERGED:
        raise FloatingPointError(
            f"Training diverged: the loss is {train_loss:.3g} at epoch {epoch}. Lower the "
            "learning rate or the weight decay."
        )
    return {
        "epoch": epoch,
        "train_loss": train_loss,
        "test_loss": test_loss,
        "train_accuracy": train_accuracy,
        "test_accuracy": test_accuracy,
        "weight_norm": torch.nn.utils.get_total_norm([w.detach() for w in weights.values()]).item(),
    }


def _has_settled(rows: list[dict], config: Config) -> bool:
    """Whether the test loss has been below `stop_loss` for the last `stop_patience` epochs."""
    for row in reversed(rows):
        if not row["test_loss"] < config.stop_loss:
            return False
        if rows[-1]["epoch"] - row["epoch"] >= config.stop_patience:
            return True
    return False
