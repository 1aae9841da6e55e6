"""Groups, transforms and metrics, put together into tables. No torch is needed."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from . import metrics
from .fourier import Array, as_array, character_norms, frequency_norms, frequency_shares_2d
from .groups import to_log_order, to_unit_grid, unit_grid


def spectra(
    table: Any, p: int, g: int | None = None, *, first_residue: int = 0
) -> dict[str, pd.Series]:
    """The "additive" and "multiplicative" norms of a [p, ...] table, indexed by frequency.

    For a composite modulus the multiplicative spectrum is over the units, and a frequency is a
    tuple, with an entry for each axis of `unit_grid(p)`.
    """
    if g is None:
        on_units, ndim = to_unit_grid(table, p, first_residue=first_residue), unit_grid(p).ndim
    else:
        on_units, ndim = to_log_order(table, p, g, first_residue=first_residue), 1
    additive = frequency_norms(_with_zero(as_array(table), first_residue, axes=[0]))
    frequencies, norms = character_norms(on_units, ndim)
    labels = frequencies[:, 0] if ndim == 1 else pd.MultiIndex.from_arrays(frequencies.T)
    return {
        "additive": pd.Series(additive, index=range(1, len(additive) + 1)),
        "multiplicative": pd.Series(norms, index=labels),
    }


def sparsity(norms: Any, threshold: float = 5) -> dict[str, Any]:
    """A spectrum's Gini, participation ratio and key frequencies (a Series keeps its labels)."""
    keys = metrics.key_frequencies(norms, threshold)
    if isinstance(norms, pd.Series):
        keys = norms.index[np.array(keys, dtype=int) - 1].tolist()
    return {
        "gini": metrics.gini(norms),
        "participation_ratio": metrics.participation_ratio(norms),
        "key_frequencies": keys,
    }


def compare_bases(
    table: Any, p: int, g: int | None = None, *, first_residue: int = 0, threshold: float = 5
) -> pd.DataFrame:
    """How sparse a [p, ...] table is in each basis. Row r of the table must be residue r.

    The column "gcd" is what the key frequencies share with the length of their clock. Above 1 they
    cannot tell all residues apart, however sparse they are. It is missing where there are no keys,
    or the units are not one clock.
    """
    rows = {}
    for basis, norms in spectra(table, p, g, first_residue=first_residue).items():
        row = rows[basis] = sparsity(norms, threshold)
        length = p if basis == "additive" else unit_grid(p).size
        one_clock = row["key_frequencies"] and norms.index.nlevels == 1
        row["gcd"] = np.gcd.reduce([length, *row["key_frequencies"]]) if one_clock else None
    return pd.DataFrame(rows.values(), index=list(rows)).astype({"gcd": "Int64"})


def tuning_table(grid: Any, p: int, g: int | None = None, *, first_residue: int = 0) -> pd.DataFrame:
    """Each neuron's best frequency and tuning in both bases, from activations [a, b, neuron]."""
    values = as_array(grid)
    if values.ndim != 3:
        raise ValueError(
            f"Expected activations [a, b, neuron]; got shape {values.shape}. With a row per pair "
            "and a varying slowest, pass activations.reshape(p, p, -1)."
        )
    in_log_order = to_log_order(values, p, g, axes=(0, 1), first_residue=first_residue)
    in_integer_order = _with_zero(values, first_residue, axes=[0, 1])
    columns: dict[str, Any] = {}
    for basis, ordered in (("additive", in_integer_order), ("multiplicative", in_log_order)):
        frequency, tuning = metrics.neuron_tuning(frequency_shares_2d(ordered))
        columns |= {f"{basis}_frequency": frequency, f"{basis}_tuning": tuning}
    return pd.DataFrame(columns).rename_axis("neuron")


def _with_zero(values: Array, first_residue: int, axes: Iterable[int]) -> Array:
    """Give a table with no row for zero the mean as that row, which adds nothing to any wave."""
    for axis in axes if first_residue else []:
        values = np.concatenate([values.mean(axis, keepdims=True), values], axis)
    return values
