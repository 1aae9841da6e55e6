"""The paper's table beside a run's own numbers. `python -m dlclock_helpers.paper` prints it."""

from typing import Any

import numpy as np
import pandas as pd

from .analysis import compare_bases, sparsity, tuning_table
from .fourier import as_array, frequency_norms, frequency_shares_2d
from .metrics import TUNED, effective_rank, neuron_tuning
from .model import activations
from .record import Run
from .runs import load_run


def paper_table(run: Run) -> pd.DataFrame:
    """The results that arXiv 2606.17399 gives for p = 113, and the same measured on this run.

    The paper's additive basis has period p − 1, over the residues 1..p−1, so those rows use it.
    """
    p = run.config.p
    table, neurons = as_array(run.model.W_E[:p]), activations(run.model)
    bases = compare_bases(table, p)
    ours, additive = bases.loc["multiplicative"], sparsity(frequency_norms(table[1:]))
    tuning = tuning_table(neurons, p).multiplicative_tuning
    _, additive_tuning = neuron_tuning(frequency_shares_2d(neurons[1:, 1:]))
    rank = effective_rank(np.linalg.svd(table[1:], compute_uv=False))
    rows = {
        "Test accuracy": ("100%", f"{run.test_accuracy:.2%}"),
        "Groks at epoch": ("9,000–14,000", f"{run.grok_epoch:,}" if run.grok_epoch else "never"),
        "Gini, multiplicative": ("0.579", f"{ours.gini:.3f}"),
        "Gini, additive": ("0.071", f"{additive['gini']:.3f}"),
        "Gini, additive with period p": ("–", f"{bases.gini['additive']:.3f}"),
        "Participation ratio, multiplicative": ("4.1", f"{ours.participation_ratio:.1f}"),
        "Participation ratio, additive": ("52.7", f"{additive['participation_ratio']:.1f}"),
        "Key frequencies, multiplicative": ("2, 8, 47, 56", _listed(ours.key_frequencies)),
        "Key frequencies, additive": ("none", _listed(additive["key_frequencies"])),
        "Tuned neurons, multiplicative": ("496", f"{(tuning > TUNED).sum()}"),
        "Tuned neurons, additive": ("0", f"{(additive_tuning > TUNED).sum()}"),
        "Mean tuning, multiplicative": ("0.925", f"{tuning.mean():.3f}"),
        "Mean tuning, additive": ("0.054", f"{additive_tuning.mean():.3f}"),
        "Effective rank": ("10.3 (17.1 in its notebook)", f"{rank:.1f}"),
    }
    columns = ["The paper (p = 113)", f"Ours (p = {p})"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns)


def _listed(frequencies: Any) -> str:
    return ", ".join(map(str, frequencies)) or "none"


if __name__ == "__main__":
    bundled = load_run("paper")
    print(bundled, paper_table(bundled).to_string(), sep="\n\n")
