import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from dlclock_helpers.circuit import fit_cosines, gains_and_offsets, hands, waves_in_sum


def test_the_worked_numbers():
    """From chapter 12 of BurnyCoder/visualizing-grokking-modular-addition: (100, 50) at k = 14."""
    assert np.angle(hands(1, [14], 113)[0]) == pytest.approx(0.77845, abs=5e-6)  # given as 0.7785
    expected = [-0.7680 + 0.6404j, 0.3406 + 0.9402j, -0.8637 - 0.5040j]
    assert_allclose(hands([100, 50, 150], [14], 113)[:, 0], expected, atol=1e-4)
    scores = hands(150 - np.arange(113), [14, 35, 41, 42, 52], 113).real
    assert_allclose(scores[[37, 38, 45, 0], 0], [1, 0.7120, 0.9985, -0.8637], atol=1e-4)
    assert scores[37].sum() == pytest.approx(5)
    assert np.delete(scores.sum(1), 37).max() == pytest.approx(2.59, abs=0.005)


@given(st.integers(6, 14), st.integers(0, 100))
def test_the_fit_is_ordinary_least_squares(n, seed):
    alpha, beta, gamma = np.indices((n, n, n))
    design = np.stack([np.cos(2 * np.pi * k * (alpha + beta - gamma) / n) for k in (1, n // 2)], -1)
    logits = design @ [2, 0.5] + np.random.default_rng(seed).normal(size=(n, n, n))
    centred = (logits - logits.mean(-1, keepdims=True)).ravel()
    expected, residual, *_ = np.linalg.lstsq(design.reshape(-1, 2), centred)

    amplitudes, fitted, explained = fit_cosines(logits + 9 * alpha, [1, n // 2])
    assert_allclose(amplitudes, expected)
    assert_allclose(fitted, design @ expected, atol=1e-12)
    assert explained == pytest.approx(1 - residual[0] / np.sum(centred**2))


def test_planted_gains_and_offsets_are_found():
    alpha, beta, gamma = np.indices((6, 6, 6))
    fitted, (gain, offset) = (
        np.cos(np.pi * (alpha + beta - gamma) / 3),
        np.arange(12.0).reshape(2, 6),
    )
    assert_allclose(gains_and_offsets(gain * fitted + offset, fitted), [gain, offset], atol=1e-12)


def test_waves_in_the_sum_are_told_from_all_others():
    alpha, beta = 2 * np.pi * np.indices((12, 12)) / 12
    wanted = np.sin(2 * (alpha + beta) + 1)
    others = 5 + np.cos(2 * alpha) + np.cos(2 * (alpha - beta)) + np.cos(3 * (alpha + beta))
    assert_allclose(waves_in_sum(wanted + others, [2]), wanted, atol=1e-12)
