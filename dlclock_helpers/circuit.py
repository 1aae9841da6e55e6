"""The ideal clock, and how closely a model's logits follow it. Arrays are in clock order."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .fourier import Array, as_array, check_frequencies, keep_frequencies


def hands(position: Any, frequencies: Iterable[int], n: int) -> NDArray[np.complex128]:
    """cos ωx + i·sin ωx, as [..., frequency], for positions x on a clock of n steps."""
    k = check_frequencies(frequencies, n)
    return np.exp(2j * np.pi * np.multiply.outer(position, k) / n)


def fit_cosines(logits: Any, frequencies: Iterable[int]) -> tuple[Array, Array, float]:
    """Fit Σ A_k cos(ω_k(α+β−γ)) to logits [α, β, γ], by least squares.

    Returns the amplitudes, the fitted logits and the share of variance explained. Each input's mean
    logit is removed first, because the softmax ignores it.
    """
    x = as_array(logits)
    n = len(x)
    if x.shape != (n, n, n):
        raise ValueError(f"Expected logits [α, β, γ], equally long; got shape {x.shape}.")
    x = x - x.mean(-1, keepdims=True)
    alpha, beta, gamma = np.ogrid[:n, :n, :n]
    miss = (alpha + beta - gamma) % n
    cosines = hands(np.arange(n), frequencies, n).real
    mean_by_miss = np.bincount(miss.ravel(), x.ravel()) / n**2  # the fit depends on nothing else
    amplitudes = np.linalg.lstsq(cosines, mean_by_miss)[0]
    fitted = (cosines @ amplitudes)[miss]
    return amplitudes, fitted, variance_explained(x, fitted)


def gains_and_offsets(logits: Array, fitted: Array) -> tuple[Array, Array]:
    """For each answer γ, the least-squares line from a `fit_cosines` fit to logits [α, β, γ]."""
    return (logits * fitted).sum((0, 1)) / (fitted**2).sum((0, 1)), logits.mean((0, 1))


def waves_in_sum(grid: Any, frequencies: Iterable[int]) -> Array:
    """The part of an [α, β, ...] array that is cos and sin of ω(α+β) at these frequencies."""
    x = as_array(grid)
    n = len(x)
    alpha, other = np.ogrid[:n, :n]
    by_sum = x[alpha, (other - alpha) % n].mean(0)
    return keep_frequencies(by_sum, frequencies, constant=False)[(alpha + other) % n]


def variance_explained(values: Any, fitted: Any) -> float:
    """1 − the mean squared error of a fit, over the variance of the values."""
    return float(1 - np.mean((values - fitted) ** 2) / np.var(values))
