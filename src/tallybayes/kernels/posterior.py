"""Normalization of log-likelihoods to posterior probabilities.

`scores` has shape (n_rows, n_classes), and `workspace` holds at least `n_classes` vectors. A row
whose likelihood is zero under every class gets the prior.
"""

import math

import numpy as np

from tallybayes.kernels.jit import Array, Index, Output, inline, simd_kernel
from tallybayes.kernels.simd import (
    LANES,
    Vector,
    is_within,
    load,
    load_column,
    select_equal,
    select_greater,
    splat,
    store,
    store_column,
)
from tallybayes.kernels.value_domains import FLOAT_MAX
from tallybayes.kernels.vector_math import compute_exp, compute_log


@inline
def _load_joint_scores(scores: Array, i: Index, log_prior: Array, joint: Output) -> Vector:
    """Store `scores[i : i + LANES, k] + log_prior[k]` as vector k. Returns the maximum over k."""
    maximum = negative_infinity = splat(-np.inf)
    for k in range(len(log_prior)):
        values = load_column(scores, i, k) + splat(log_prior[np.uint64(k)])
        store(joint, k * LANES, values)
        maximum = select_greater(values, maximum, values, maximum)
    if not is_within(maximum, splat(-FLOAT_MAX), maximum):
        initial_maximum = maximum
        for k in range(len(log_prior)):
            prior = splat(log_prior[np.uint64(k)])
            values = select_equal(initial_maximum, negative_infinity, prior, load(joint, k * LANES))
            store(joint, k * LANES, values)
            maximum = select_greater(values, maximum, values, maximum)
    return maximum


@simd_kernel
def normalize_posterior(scores: Output, log_prior: Array, workspace: Output) -> None:
    """Replace each row of `scores` by `softmax(scores[i] + log_prior)`."""
    for i in range(0, len(scores), LANES):
        maximum = _load_joint_scores(scores, i, log_prior, workspace)
        evidence = splat(0.0)
        for k in range(len(log_prior)):
            unnormalized = compute_exp(load(workspace, k * LANES) - maximum)
            store(workspace, k * LANES, unnormalized)
            evidence = evidence + unnormalized
        scale = splat(1.0) / evidence
        for k in range(len(log_prior)):
            store_column(scores, i, k, load(workspace, k * LANES) * scale)


@simd_kernel
def normalize_log_posterior(scores: Output, log_prior: Array, workspace: Output) -> None:
    """Replace each row of `scores` by `log_softmax(scores[i] + log_prior)`, without underflow."""
    for i in range(0, len(scores), LANES):
        maximum = _load_joint_scores(scores, i, log_prior, workspace)
        evidence = splat(0.0)
        for k in range(len(log_prior)):
            evidence = evidence + compute_exp(load(workspace, k * LANES) - maximum)
        log_evidence = compute_log(evidence)
        for k in range(len(log_prior)):
            store_column(scores, i, k, load(workspace, k * LANES) - maximum - log_evidence)


@simd_kernel
def find_best_classes(
    scores: Array, log_prior: Array, workspace: Output, class_indices: Output
) -> None:
    """Set `class_indices[i]` to `argmax(scores[i] + log_prior)`. A tie goes to the first class."""
    for i in range(0, len(scores), LANES):
        maximum = _load_joint_scores(scores, i, log_prior, workspace)
        argmax = splat(0.0)
        for k in range(len(log_prior) - 1, -1, -1):
            argmax = select_equal(load(workspace, k * LANES), maximum, splat(k), argmax)
        store(workspace, 0, argmax)
        for lane in range(np.uint64(min(LANES, len(scores) - i))):
            class_indices[np.uint64(i) + lane] = workspace[lane]


@simd_kernel
def fill_log_prior(totals: Array, smoothing: float, log_prior: Output) -> None:
    """Set `log_prior[k]` to `log((totals[0, k] + smoothing) / total)`, with `total` their sum."""
    total = smoothing * len(log_prior)
    for k in range(len(log_prior)):
        total += totals[0, k]
    for k in range(len(log_prior)):
        log_prior[k] = math.log(totals[0, k] + smoothing) - math.log(total)
