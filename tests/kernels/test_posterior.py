"""Posterior normalization, compared with SciPy to the last digits."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax, softmax

from tallybayes.model.prediction import OutputKind, compute_posterior

SHAPES = st.tuples(st.integers(1, 19), st.integers(1, 19))


@given(arrays("f8", SHAPES, elements=st.floats(-800, 50) | st.just(-np.inf)))
def test_posterior_matches_softmax(scores):
    log_prior = log_softmax(np.arange(scores.shape[1]) % 3.0)
    is_impossible_row = np.isinf(scores).all(axis=1, keepdims=True)
    joint = np.where(is_impossible_row, 0, scores) + log_prior

    probabilities = compute_posterior(scores.copy(), log_prior, OutputKind.PROBABILITY)
    assert_allclose(probabilities, softmax(joint, axis=1), rtol=1e-13, atol=1e-306)
    class_indices = compute_posterior(scores, log_prior, OutputKind.CLASS_INDEX)
    assert_array_equal(class_indices, joint.argmax(axis=1))
    log_probabilities = compute_posterior(scores, log_prior, OutputKind.LOG_PROBABILITY)
    assert_allclose(log_probabilities, log_softmax(joint, axis=1), rtol=1e-13, atol=1e-14)
