"""Many runs, on any `concurrent.futures.Executor`, as one table with a row per run."""

import ast
import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor, Future
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from tqdm import tqdm

from .config import Config
from .record import Run
from .runs import cached_run
from .settings import DATA, cache_folder
from .survey import measure_clock

Measure = Callable[[Run], Mapping[str, Any]]


def sweep(
    configs: Iterable[Config],
    executor: Executor | None = None,
    *,
    measure: Measure = measure_clock,
    snapshots: int = 0,
    threads: int = 1,
    progress: bool = True,
) -> pd.DataFrame:
    """Train each configuration, through the cache, and tabulate it with `measure(run)`.

    A run that raises becomes a row with the message in "error", which is otherwise empty. With no
    executor the runs go one by one, here. A worker in another process uses `threads` threads.
    Runs keep `snapshots` snapshots: by default none, so that each takes about 1 MB of cache.
    """
    configs = [replace(config, snapshots=snapshots) for config in configs]
    job = (measure, cache_folder().resolve(), threads, os.getpid())
    futures, rows = [], []
    try:
        if executor is not None:
            futures = [_submit(executor, config, *job) for config in configs]
        for i, config in enumerate(tqdm(configs, unit="run", disable=not progress)):
            try:
                row = {**(futures[i].result() if futures else _job(config, *job)), "error": ""}
            except Exception as error:
                row = {"error": f"{type(error).__name__}: {error}"}
            rows.append(asdict(config) | row)
    finally:
        for future in futures[len(rows) :]:
            future.cancel()
    return pd.DataFrame(rows)


def load_table(name: str) -> pd.DataFrame:
    """A bundled sweep's table, as `sweep` returned it."""
    names = sorted(path.stem for path in DATA.glob("*.csv"))
    if name not in names:
        raise ValueError(f"No bundled table {name!r}; there are {names}.")
    text = dict.fromkeys(("error", "keys_3x", "keys_5x"), str)  # "8" is a list, not a number
    table = pd.read_csv(DATA / f"{name}.csv", dtype=text, converters={"betas": ast.literal_eval})
    return table.fillna(dict.fromkeys(text, ""))


def config_of(row: Mapping[str, Any]) -> Config:
    """The configuration that trained a row of a sweep's table."""
    return Config(**{field.name: row[field.name] for field in fields(Config) if field.name in row})


def _submit(executor: Executor, *job: Any) -> Future:
    """A pool whose worker was killed refuses new work; that too is a failed run."""
    try:
        return executor.submit(_job, *job)
    except RuntimeError as error:
        failed: Future = Future()
        failed.set_exception(error)
        return failed


def _job(config: Config, measure: Measure, folder: Path, threads: int, caller: int) -> dict:
    if os.getpid() != caller:  # workers that each take every core crawl, and forked ones hang
        torch.set_num_threads(threads)
    run = cached_run(config, folder=folder, progress=False)
    return {
        "device": run.versions["device"],
        "trained_epochs": run.epoch,
        "memorise_epoch": run.memorise_epoch,
        "grok_epoch": run.grok_epoch,
        "test_accuracy": run.test_accuracy,
        **measure(run),
    }
