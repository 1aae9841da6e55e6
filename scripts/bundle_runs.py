"""Regenerate the bundled runs: python scripts/bundle_runs.py [NAME ...]

Runs are cached, so this can be stopped and rerun. They train on one CPU thread, because the thread
count changes the rounding. So does the processor: elsewhere, expect like runs and not these digits.
"""

import argparse
from dataclasses import replace

import torch

from dlclock_helpers.config import PAPER, POWER, Config
from dlclock_helpers.runs import cached_run
from dlclock_helpers.settings import DATA

# Nanda et al. compute their loss in float64, so the run to compare with theirs has the exact loss.
ADDITION = Config(task="addition", loss="exact", stop_loss=1e-5, stop_patience=2000)

# Each run, and the snapshots that the package has room for.
RUNS = {
    "paper": (PAPER, [*range(0, 13_000, 1000), 14_000, 20_000, 30_000]),
    "addition": (ADDITION, range(0, 6000, 1000)),
    "power": (POWER, []),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {list(RUNS)}")
    names = parser.parse_args().names or list(RUNS)
    if unknown := set(names) - set(RUNS):
        parser.error(f"no run {unknown}; choose from {list(RUNS)}")
    torch.set_num_threads(1)
    for name in names:
        config, epochs = RUNS[name]
        run = cached_run(config, device="cpu")
        run = replace(run, snapshots={epoch: run.snapshots[epoch] for epoch in epochs})
        run.save(DATA / f"{name}.safetensors")
        print(run)
