"""Accuracy of the SIMD logarithm and exponential, through the kernels that inline them."""

import numpy as np
from numpy.testing import assert_allclose
from scipy.special import softmax

from tallybayes.kernels.folds import compute_smoothed_logs
from tallybayes.kernels.posterior import normalize_posterior
from tallybayes.kernels.tiles import get_workspace


def test_log_matches_numpy_at_all_magnitudes():
    rng = np.random.default_rng(0)
    values = np.concatenate(
        [10 ** rng.uniform(-300, 300, 9999), 1 + rng.normal(0, 1e-4, 999), [1, 2**0.5, 2]]
    )
    logs = np.empty(len(values))
    compute_smoothed_logs(values, 0.0, logs)
    assert_allclose(logs, np.log(values), rtol=1e-15)


def test_exp_matches_scipy_down_to_underflow():
    scores = np.column_stack([np.zeros(100_001), np.linspace(-707, 0, 100_001)])
    expected = softmax(scores, axis=1)
    normalize_posterior(scores, np.zeros(2), get_workspace(2))
    assert_allclose(scores, expected, rtol=1e-15)
