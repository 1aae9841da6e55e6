"""The training loop. One run is a stack of one."""

import math
import os
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import torch
from tqdm import tqdm

from ..adapter import Operation
from ..config import QUICK, Config
from ..record import Run
from .cache import Folder, cache_key, cache_path, fingerprints
from .readers_optimizer import MakeOptimizer
from .recorder import Metrics, Recorder, Watch
from .stack import Stack, plan_stacks

Device = str | torch.device | None

PAUSE_SECONDS = 1.0  # the loop pauses at least this often, so Ctrl-C loses no more than this,
PAUSE_EPOCHS = 100  # and a GPU's queue of work stays this short
STATUS = "loss {train_loss:.1e}/{test_loss:.1e}, accuracy {train_accuracy:.0%}/{test_accuracy:.0%}"


@torch.inference_mode(False)
def train(
    config: Config = QUICK,
    *,
    operation: Operation | None = None,
    metrics: Metrics | None = None,
    optimizer: MakeOptimizer | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    device: Device = None,
    progress: bool = True,
    watch: Watch | None = None,
) -> Run:
    """Train a model, on CUDA if there is one, and return the Run.

    `operation(a, b, p)` replaces the configuration's task with your own. `metrics(model)` returns
    more columns for the history. `optimizer(weights)` makes a torch optimiser to use in place of
    ours; the configuration's warm-up and decay scale its learning rates. With `checkpoint`, the run
    is saved to that file as it goes, and the same call resumes it. `watch` is called with the
    history each time it gains a row.
    """
    path = None if checkpoint is None else Path(checkpoint).expanduser().resolve()
    functions = fingerprints(metrics=metrics, optimizer=optimizer)
    recorder = Recorder(config, operation, path, functions, metrics, watch)
    _finish([recorder], _choose_device(device), optimizer, progress)
    _check_healthy(recorder.run)
    return recorder.run


@torch.inference_mode(False)
def train_many(
    configs: Iterable[Config],
    *,
    operation: Operation | None = None,
    metrics: Metrics | None = None,
    folder: Folder = None,
    device: Device = None,
    progress: bool = True,
) -> list[Run]:
    """A Run for each configuration, in order, through the cache. Those that can share a step do.

    A run that diverges ends there, with `run.diverged` true, and the others go on.
    """
    configs, device = list(configs), _choose_device(device)
    functions = fingerprints(metrics=metrics)
    paths = [
        cache_path(cache_key(c, operation, metrics=metrics), folder).resolve() for c in configs
    ]
    jobs = list(dict(zip(paths, configs, strict=True)).items())  # a repeat is trained once
    runs: dict[Path | None, Run] = {}
    memory = torch.cuda.mem_get_info(device)[0] / 2 if device.type == "cuda" else math.inf
    for indices in plan_stacks([config for _, config in jobs], device, memory):
        chosen = sorted(jobs[i] for i in indices)  # every process takes its locks in one order
        recorders = [  # once there are runs to return, a full disk must not cost them
            Recorder(config, operation, path, functions, metrics, must_save=not runs)
            for path, config in chosen
        ]
        _finish(recorders, device, None, progress)
        runs |= {recorder.path: recorder.run for recorder in recorders}
    return [runs[path] for path in paths]


def _finish(
    recorders: Sequence[Recorder],
    device: torch.device,
    optimizer: MakeOptimizer | None,
    progress: bool,
) -> None:
    """Resume each run, and train them together until all have ended."""
    with ExitStack() as claims, torch.autocast(device.type, enabled=False):  # always in float32
        for recorder in recorders:
            claims.enter_context(recorder.claim())
        while going := [recorder for recorder in recorders if not recorder.ended]:
            stack = Stack([r.run for r in going], [r.epoch for r in going], device, optimizer)
            try:
                _train_stack(stack, going, progress)
            finally:  # also after Ctrl-C or an error
                _keep_unfinished(stack, going)
            del stack  # free the device's memory before the next is made


def _train_stack(stack: Stack, recorders: Sequence[Recorder], progress: bool) -> None:
    """Train until half of the runs have ended. The rest then go faster in a smaller stack."""
    last = max(recorders, key=lambda r: r.config.epochs - r.epoch)
    name = f"{len(recorders)} runs" if len(recorders) > 1 else None
    with tqdm(None, name, last.config.epochs, initial=last.epoch, disable=not progress) as bar:
        while True:
            scores = cache(stack.score)  # computed only if some run asks
            for i, recorder in enumerate(recorders):
                if not recorder.ended:
                    recorder.record(stack, i, scores)
            if last.rows:
                bar.set_postfix_str(STATUS.format(**last.rows[-1]), refresh=False)
            going = [recorder for recorder in recorders if not recorder.ended]
            if len(going) <= len(recorders) // 2:
                return

            count = min(PAUSE_EPOCHS, *(r.next_evaluation - r.epoch for r in going))
            pause_at = time.monotonic() + PAUSE_SECONDS
            for schedule in stack.schedules(count):
                stack.train_epoch(schedule)
                bar.update()
                if time.monotonic() > pause_at:
                    break
            stack.mark()


def _keep_unfinished(stack: Stack, recorders: Sequence[Recorder]) -> None:
    if all(recorder.ended for recorder in recorders):
        return
    stack.rewind()
    for i, (recorder, scores) in enumerate(zip(recorders, stack.score(), strict=True)):
        if not recorder.ended:
            recorder.keep(stack, i, scores)


def _choose_device(device: Device = None) -> torch.device:
    """The device asked for, or else CUDA if there is one, or else the CPU."""
    return torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))


def _check_healthy(run: Run) -> None:
    """Raise a FloatingPointError if the run diverged."""
    if run.diverged:
        raise FloatingPointError(
            f"Training diverged: the loss is {run.history.train_loss.iloc[-1]:.3g} at epoch "
            f"{run.epoch}. Lower the learning rate or the weight decay."
        )
