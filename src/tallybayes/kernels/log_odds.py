"""Conversions between log-probabilities and one-vs-rest log-odds."""

import math

import numpy as np

from tallybayes.kernels.jit import Array, Output, kernel
from tallybayes.kernels.simd import LANES, load_partial, select_greater, splat, store_partial
from tallybayes.kernels.vector_math import compute_exp, compute_log


@kernel
def compute_one_vs_rest_log_odds(log_proba: Array, workspace: Output, log_odds: Output) -> None:
    """Set `log_odds` to `log(p / (1 - p))`. All three arrays have shape (n_rows, n_classes).

    For the most probable class, `1 - p` may round to 0. It is therefore summed from the other
    classes, scaled by the second largest probability.
    """
    n_classes = log_proba.shape[1]
    for i in range(len(log_odds)):
        largest = second_largest = -np.inf
        for k in range(n_classes):
            score = log_proba[i, k]
            second_largest = max(second_largest, min(largest, score))
            largest = max(largest, score)
        for k in range(n_classes):
            workspace[i, k] = log_proba[i, k] - second_largest
            log_odds[i, k] = second_largest  # temporary storage, read back below
    for offset in range(0, log_odds.size, LANES):
        count = log_odds.size - offset
        log_ratios = load_partial(workspace, offset, count)
        log_ratios = select_greater(log_ratios, splat(0.0), splat(-np.inf), log_ratios)
        store_partial(workspace, offset, count, compute_exp(log_ratios))
    for i in range(len(log_odds)):
        second_largest = log_odds[i, 0]
        ratio_sum = 0.0
        for k in range(n_classes):
            ratio_sum += workspace[i, k]
        scale = math.exp(second_largest)
        for k in range(n_classes):
            score = log_proba[i, k]
            is_largest = score > second_largest
            log_odds[i, k] = score - second_largest if is_largest else score
            workspace[i, k] = max(ratio_sum, 1.0) if is_largest else 1 - workspace[i, k] * scale
    for offset in range(0, log_odds.size, LANES):
        count = log_odds.size - offset
        log_rest = compute_log(load_partial(workspace, offset, count))
        store_partial(log_odds, offset, count, load_partial(log_odds, offset, count) - log_rest)


@kernel
def apply_log_sigmoid(log_odds: Output) -> None:
    """Replace each x of a contiguous array by `min(x, 0) - log(1 + exp(-|x|))`."""
    zero = splat(0.0)
    for offset in range(0, log_odds.size, LANES):
        count = log_odds.size - offset
        x = load_partial(log_odds, offset, count)
        softplus = compute_log(splat(1.0) + compute_exp(select_greater(x, zero, zero - x, x)))
        store_partial(log_odds, offset, count, select_greater(x, zero, zero, x) - softplus)
