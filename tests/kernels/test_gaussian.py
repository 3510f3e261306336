"""Double-double Gaussian moments, compared with exact rational arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tallybayes.kernels.gaussian import (
    RUN_LENGTH,
    add_moments,
    count_moments,
    sum_squared_deviations,
)


def compute_moments(X, weights):
    """Return the moments of one class. Over 300 unweighted rows take the biased fast path."""
    moments = np.zeros((1, 3, 2, 8))
    y = np.zeros(len(X), np.int32)
    one = 1.0 if weights is None and len(X) > 300 else None
    runs = np.zeros((1, RUN_LENGTH + 2), np.int64)
    assert not count_moments(X, y, weights, one, moments, runs)
    return moments


def compute_exact_statistics(values, weights):
    """Return the weighted mean and the sum of squared deviations, ignoring NaN."""
    pairs = zip(weights, values, strict=True)
    rows = [(Fraction(w), Fraction(x)) for w, x in pairs if not np.isnan(x)]
    mean = sum(w * x for w, x in rows) / sum(w for w, _ in rows)
    return float(mean), float(sum(w * (x - mean) ** 2 for w, x in rows))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("is_weighted", [False, True])
def test_moments_stay_exact_after_subtraction(order, is_weighted):
    rng = np.random.default_rng(0)
    X = np.asarray(rng.normal([0, 1e9, -1e5], [1e-9, 1, 1e-3], (900, 3)), order=order)
    X[::13, 1] = np.nan
    weights = rng.random(900) if is_weighted else None
    moments = compute_moments(X, weights)
    add_moments(moments, compute_moments(X[600:], weights[600:] if is_weighted else None), -1.0)

    means = np.zeros((1, 8))
    means[0, :3] = moments[0, 1, 0, :3] / moments[0, 0, 0, :3]
    deviations = np.zeros((1, 8))
    sum_squared_deviations(moments, means, deviations)
    for j in range(3):
        expected = compute_exact_statistics(X[:600, j], weights[:600] if is_weighted else [1] * 600)
        assert_allclose([means[0, j], deviations[0, j]], expected, rtol=1e-11)


def test_read_only_output_raises():
    moments = np.zeros((1, 3, 2, 8))
    add_moments(moments, moments.copy(), 1.0)
    moments.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        add_moments(moments, np.ones_like(moments), 1.0)
