"""What a sweep records about each run, and the test for whether a run shows the mechanism."""

from typing import Any

import numpy as np

from .analysis import compare_bases, spectra, tuning_table
from .groups import is_prime
from .interventions import filter_rows, score, set_embedding
from .metrics import TUNED, key_frequencies
from .model import activations
from .record import GROKKED, Run
from .tasks import HAS_CLOCK, clock_order


def measure_clock(run: Run) -> dict[str, Any]:
    """Sparsity in both bases, neuron tuning, and the accuracy with only and without the keys.

    Key frequencies are in the task's own basis, at 3 and at 5 times the median, as text such as
    "2 8 47 56". The other columns use 3 times, as the paper's sweep does. A run *shows the
    mechanism* if it grokked, its keys are at most a quarter of the frequencies, the other basis has
    none, the keys alone keep 95% accuracy, and removing them leaves at most 10%.

    A task with no single clock, or a composite modulus, gets the two Ginis alone.
    """
    p, task, table = run.config.p, run.config.task, run.model.W_E[: run.config.p]
    bases = compare_bases(table, p, threshold=3)
    row = {f"gini_{basis}": gini for basis, gini in bases.gini.items()}
    if task not in HAS_CLOCK or not is_prime(p):
        return row
    order, tuning = clock_order(task, p), tuning_table(activations(run.model), p)
    own, other = bases.index if task == "addition" else bases.index[::-1]
    norms, keys = spectra(table, p)[own], bases.key_frequencies[own]
    only, without = (
        score(run.model, run.test_tokens, run.test_labels, set_embedding(rows))["accuracy"]
        for rows in (filter_rows(table, order, keys, keep=keep) for keep in (True, False))
    )
    sparse = 0 < len(keys) <= len(norms) / 4 and not bases.key_frequencies[other]
    causal = only >= 0.95 and without <= 0.10
    return row | {
        "keys_3x": " ".join(map(str, keys)),
        "keys_5x": " ".join(map(str, key_frequencies(norms, 5))),
        "gcd": int(np.gcd.reduce([len(order), *keys])),
        "tuned_share": float((tuning[f"{own}_tuning"] > TUNED).mean()),
        "accuracy_only_keys": only,
        "accuracy_without_keys": without,
        "sparse": sparse,
        "causal": causal,
        "mechanism": run.test_accuracy >= GROKKED and sparse and causal,
    }


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """The 95% Wilson score interval for a rate."""
    z = 1.959964
    centre = successes + z**2 / 2
    half = z * (successes * (trials - successes) / trials + z**2 / 4) ** 0.5
    return max((centre - half) / (trials + z**2), 0), min((centre + half) / (trials + z**2), 1)
