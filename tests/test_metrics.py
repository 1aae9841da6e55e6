import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dlclock_helpers import metrics
from dlclock_helpers.fourier import frequency_norms

spectra = st.lists(st.floats(0.001, 1000), min_size=1, max_size=30).map(np.array)


@given(spectra)
def test_gini_is_half_the_relative_mean_difference(x):
    expected = np.abs(np.subtract.outer(x, x)).mean() / (2 * x.mean())
    assert metrics.gini(x) == pytest.approx(expected, abs=1e-12)


def test_one_peak_in_56_has_the_papers_gini():
    assert round(metrics.gini(np.eye(56)[3]), 4) == 0.9821


@given(spectra)
def test_ratios_follow_their_definitions(x):
    assert metrics.participation_ratio(x) == pytest.approx(sum(x**2) ** 2 / sum(x**4))
    assert metrics.effective_rank(x) == pytest.approx(sum(x) ** 2 / sum(x**2))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_median_of_zero_does_not_make_rounding_errors_key(dtype):
    x = 2 * np.pi * np.arange(112) / 112
    assert metrics.key_frequencies(frequency_norms(np.cos(8 * x).astype(dtype))) == [8]


def test_the_threshold_is_a_multiple_of_the_median():
    norms = [1, 4, 1, 6, 1]
    assert (metrics.key_frequencies(norms), metrics.key_frequencies(norms, 3)) == ([4], [2, 4])


@pytest.mark.parametrize("metric", [metrics.gini, metrics.key_frequencies, metrics.effective_rank])
@pytest.mark.parametrize(
    ("norms", "cause"),
    [([0, 0], "all zero"), ([1, np.nan], "NaN"), ([1, -1], "negative"), ([[1, 2]], "1-D")],
)
def test_bad_input_names_its_cause(metric, norms, cause):
    with pytest.raises(ValueError, match=cause):
        metric(norms)
