"""Regenerate the bundled sweep tables: python scripts/bundle_tables.py [--workers N] [NAME ...]

This takes hours on two cores. Runs are cached, so it can be stopped and rerun.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import product
from multiprocessing import get_context

from dlclock_helpers.config import PAPER, POWER, QUICK, Config
from dlclock_helpers.groups import is_prime
from dlclock_helpers.pizza import measure_pizza, pizza_config
from dlclock_helpers.power import SMALL, measure_power
from dlclock_helpers.settings import DATA
from dlclock_helpers.survey import measure_clock
from dlclock_helpers.sweeps import sweep

# The paper's sweep: seed 43, stopping once the test loss has stayed under 0.01 for 500 epochs.
# The paper allows 100,000 epochs, and we allow 40,000.
STOPPING = Config(seed=43, epochs=40_000, stop_loss=0.01, stop_patience=500)
PRIMES = [p for p in range(59, 114) if is_prime(p)]

TABLES = {
    "paper_primes": (measure_clock, [replace(STOPPING, p=p) for p in [*PRIMES[:9], 113]]),
    "paper_seeds": (measure_clock, [replace(STOPPING, seed=seed) for seed in range(42, 47)]),
    "paper_rounding": (
        measure_clock,
        [replace(STOPPING, seed=42, pair_order=order) for order in range(2)],
    ),
    "paper_exact": (
        measure_clock,
        [Config(p=59, train_fraction=0.5, epochs=8000, loss=loss) for loss in ("torch", "exact")],
    ),
    "quick_primes": (
        measure_clock,
        [
            *(replace(QUICK, p=p, seed=seed) for p, seed in product(PRIMES, range(5))),
            replace(QUICK, p=227, seed=0),
            replace(QUICK, p=401, seed=0, epochs=300, eval_every=20),  # halved, to save time
        ],
    ),
    "quick_seeds": (measure_clock, [replace(QUICK, seed=seed) for seed in range(100)]),
    "quick_splits": (
        measure_clock,
        [replace(QUICK, seed=s, split_seed=t) for s, t in product(range(4), range(598, 602))],
    ),
    "quick_map": (
        measure_clock,
        [
            replace(QUICK, p=59, train_fraction=fraction, weight_decay=decay, seed=seed)
            for fraction, decay, seed in product((0.2, 0.3, 0.4, 0.5, 0.7), (0, 1, 3, 10), range(2))
        ],
    ),
    "pizza": (
        measure_pizza,
        [
            config
            for seed in range(10, 16)
            for config in (
                *(
                    pizza_config(width, rate, seed)
                    for width, rate in product((32, 64, 128), (0, 0.1, 0.2, 0.4, 0.7, 1))
                ),
                *(pizza_config(128, rate, seed, task="addition") for rate in (0, 1)),
                pizza_config(64, 0, seed, epochs=3000, loss="exact"),
            )
        ],
    ),
    "power_seeds": (
        measure_power,
        [
            replace(POWER, seed=PAPER.seed, split_seed=PAPER.split_seed),
            *(
                replace(config, seed=seed, split_seed=seed)
                for config, count in [
                    (POWER, 10),
                    (replace(POWER, n_layers=1), 5),
                    (replace(POWER, muon_lr=0), 2),
                    (SMALL, 5),
                ]
                for seed in range(100, 100 + count)
            ),
        ],
    ),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {list(TABLES)}")
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()
    if unknown := set(args.names) - set(TABLES):
        parser.error(f"no table {unknown}; choose from {list(TABLES)}")
    with ProcessPoolExecutor(args.workers, get_context("spawn")) as pool:
        for name in args.names or TABLES:
            measure, configs = TABLES[name]
            table = sweep(configs, pool, measure=measure)
            table.to_csv(DATA / f"{name}.csv", index=False, float_format="%.6g")
            print(f"{name}: {len(table)} runs, {(table.error != '').sum()} failed", flush=True)
