"""Getting a run: bundled, from a file, or from the cache, training it if need be."""

import hashlib
import json
import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from .config import QUICK, Config
from .record import GROKKED, Run, read_run
from .settings import DATA, FULL_SIZE, cache_folder
from .tasks import Operation
from .training import prepare, train

BUNDLED = ("paper", "addition", "power")


def load_run(name: str | os.PathLike[str]) -> Run:
    """A bundled run ("paper", "addition" or "power"), or the run saved at a path."""
    path = DATA / f"{name}.safetensors" if name in BUNDLED else Path(name).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"{str(name)!r} is neither a file nor a bundled run {BUNDLED}.")
    return read_run(path)


def cache_key(config: Config, operation: Operation | None = None) -> str:
    """A file name that stands for the whole configuration, and for a custom operation's answers."""
    data = []
    if operation is not None:
        config, split = prepare(config, operation)
        data = [part.numpy().tobytes() for part in split]
    digest = hashlib.sha256(b"".join([json.dumps(asdict(config)).encode(), *data]))
    return f"{config.task}-{config.p}-{digest.hexdigest()[:16]}"


def cached_run(
    config: Config,
    *,
    operation: Operation | None = None,
    folder: Path | None = None,
    **options: Any,
) -> Run:
    """`train`, through the cache: a finished run is loaded, and an interrupted one resumes.

    Of two processes that want the same run, one trains and the other waits for it.
    """
    path = Path(folder or cache_folder()) / f"{cache_key(config, operation)}.safetensors"
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        return train(config, operation=operation, checkpoint=path, **options)


def quick_config(p: int, **changes: Any) -> Config:
    """`QUICK` at any modulus. It trains on more than 30% of the pairs where that is too few."""
    enough = 113 if changes.get("task") == "addition" else 59
    fraction = QUICK.train_fraction if p >= enough else 0.6 if p >= 37 else 0.8
    return replace(QUICK, **{"p": p, "train_fraction": fraction, **changes})


def series_run(p: int = FULL_SIZE, seed: int | None = None, task: str = "multiplication") -> Run:
    """The run that the notebooks study: the bundled one at p = 113 with no seed, or else `QUICK`'s.

    A run that did not grok has no clock to show, so it raises a RuntimeError.
    """
    bundled = {"multiplication": "paper", "addition": "addition"}
    if p == FULL_SIZE and seed is None and task in bundled:
        run = load_run(bundled[task])
    else:
        run = cached_run(quick_config(p, task=task, seed=QUICK.seed if seed is None else seed))
    if run.test_accuracy < GROKKED:
        raise RuntimeError(f"{run}\nThere is no clock to show. Try another seed or a larger prime.")
    return run
