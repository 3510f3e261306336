"""One-vs-rest log-odds and the log-sigmoid, compared with SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import log_expit, log_softmax, logsumexp

from tallybayes.kernels.log_odds import apply_log_sigmoid
from tallybayes.model.calibration import compute_log_odds


@pytest.mark.parametrize("class_count", [1, 2, 3, 11])
def test_one_vs_rest_log_odds(class_count):
    rng = np.random.default_rng(class_count)
    scores = rng.normal(size=(999, class_count)) * 10 ** rng.uniform(-2, 4, (999, 1))
    scores[:50] = scores[:50].round()  # ties
    scores[50:200, 1:] = -np.inf
    scores[200:300, 2:] = -np.inf
    log_proba = log_softmax(scores, axis=1)
    log_rest = [
        np.where(np.arange(class_count) == k, -np.inf, log_proba) for k in range(class_count)
    ]
    expected = log_proba - logsumexp(log_rest, axis=2).T
    assert_allclose(compute_log_odds(log_proba), expected, rtol=1e-12, atol=1e-12)


def test_log_sigmoid():
    values = np.append(np.random.default_rng(0).normal(0, 20, 999), [-1e6, 0, 1e6])
    expected = log_expit(values)
    apply_log_sigmoid(values)
    assert_allclose(values, expected, rtol=1e-14, atol=1e-15)
