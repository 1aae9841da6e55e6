"""Our trainer beside a plain HookedTransformer loop, in float32. Run it on an idle machine.

Our times are whole calls, with their set-up, scoring and (for a stack) cache files.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from statistics import median

import pandas as pd
import torch

from dlclock_helpers.config import PAPER, QUICK, Config
from dlclock_helpers.model import build_model
from dlclock_helpers.record import GROKKED
from dlclock_helpers.sweeps import load_table
from dlclock_helpers.training import prepare, train, train_many

CONFIGS = {
    "p = 59": replace(PAPER, p=59),
    "p = 113": PAPER,
    "p = 227": replace(PAPER, p=227),
    "two layers, p = 41": replace(PAPER, p=41, n_layers=2),
    "two layers, p = 113": replace(PAPER, n_layers=2),
}
STACKS = {"p = 59": 32, "p = 113": 32, "p = 227": 8, "two layers, p = 41": 32}


def seconds(work: Callable[[], object], device: str) -> float:
    start = time.perf_counter()
    work()
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


def plain_loop(config: Config, device: str) -> tuple[float, float]:
    """Seconds per epoch of the paper's loop, which also scores the test set, and of its step."""
    model = build_model(config).to(device, print_details=False)
    tokens, labels, test_tokens, test_labels = (x.to(device) for x in prepare(config)[1])
    optimizer = torch.optim.AdamW(model.parameters(), config.lr, config.betas, weight_decay=1)

    def step() -> None:
        torch.nn.functional.cross_entropy(model(tokens)[:, -1], labels).backward()
        optimizer.step()
        optimizer.zero_grad()

    def epoch() -> None:
        step()
        with torch.inference_mode():
            torch.nn.functional.cross_entropy(model(test_tokens)[:, -1], test_labels).item()

    repeats = 7 if device == "cpu" and config.p > 100 else 50
    loops, steps = ([seconds(work, device) for _ in range(repeats)] for work in (epoch, step))
    return median(loops[2:]), median(steps[2:])


def our_epoch(config: Config, device: str, runs: int = 1) -> float:
    """Seconds per epoch and run, through `train` or `train_many`."""
    on_cpu = 100 if config.p > 100 else 500  # at least a few seconds, as a real run is
    epochs = on_cpu if device == "cpu" else 3000 if runs == 1 else 1500
    configs = [replace(config, epochs=epochs, snapshots=0, seed=s) for s in range(runs)]
    options = {"device": device, "progress": False}
    if runs == 1:
        return seconds(lambda: train(configs[0], **options), device) / epochs
    with tempfile.TemporaryDirectory() as folder:
        took = seconds(lambda: train_many(configs, folder=folder, **options), device)
    return took / epochs / runs


def seconds_to_grok(config: Config, device: str) -> tuple[float, float]:
    """From the call of `train` to 99% test accuracy, and to the run's end."""
    start, times = time.perf_counter(), []

    def watch(history: pd.DataFrame) -> None:
        times.append(time.perf_counter() - start)

    run = train(config, device=device, progress=False, watch=watch)
    return pd.Series(times)[run.history.test_accuracy >= GROKKED].iloc[0], times[-1]


def summary(times: pd.DataFrame) -> pd.DataFrame:
    """For each case, the median times and ratios of its turns, and the range of the last ratio."""
    turns = pd.DataFrame(
        {
            "paper's loop (ms)": 1000 * times.loop,
            "its step (ms)": 1000 * times.step,
            "ours (ms)": 1000 * times.ours,
            "× loop": times.loop / times.ours,
            "× step": times.step / times.ours,
        }
    ).groupby(level=0, sort=False)
    return turns.median().assign(least=turns["× step"].min(), most=turns["× step"].max())


def main(device: str) -> None:
    name = torch.cuda.get_device_name() if device == "cuda" else "CPU"
    print(f"torch {torch.__version__}, {name}, {torch.get_num_threads()} threads\n")
    train(replace(PAPER, epochs=10), device=device, progress=False)  # the libraries load here
    rows = []
    for name, config in CONFIGS.items():
        turns = 1 if device == "cuda" else 3 if config.p > 100 else 7
        for _ in range(turns):  # a CPU's speed drifts, so the two take turns
            loop, step = plain_loop(config, device)
            rows.append((name, loop, step, our_epoch(config, device)))
        if device == "cuda" and name in STACKS:
            runs = STACKS[name]
            rows.append((f"{name}, a stack of {runs}", loop, step, our_epoch(config, device, runs)))
    times = pd.DataFrame(rows, columns=["", "loop", "step", "ours"]).set_index("")
    print(summary(times).round(3).to_string())

    quick = [seconds_to_grok(replace(QUICK, seed=seed), device) for seed in range(3)]
    to_grok, to_end = map(median, zip(*quick, strict=True))
    epochs = load_table("paper_rounding").grok_epoch.median()
    slow = epochs * times.loop[["p = 113"]].median()
    print(f"\nTo 99% at p = 113. The paper's loop and recipe: {slow:,.0f} s, extrapolated from its")
    print(f"median of {epochs:,.0f} epochs. QUICK: {to_grok:.2f} s, the median of three seeds, and")
    print(f"{to_end:.1f} s to its end. QUICK is {slow / to_grok:,.0f}× sooner.\n")


if __name__ == "__main__":
    available = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=available, help="default: each that there is")
    chosen = parser.parse_args().device
    for device in [chosen] if chosen else available:
        main(device)
