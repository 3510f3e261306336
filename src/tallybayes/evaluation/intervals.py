"""Closed-form 95% confidence intervals of metrics.

They reflect the sampling of the evaluated rows, not that of the training rows. Each function
returns None if its metric is undefined.
"""

import math
from collections.abc import Sequence

import numpy as np

from tallybayes.kernels.jit import Array

# [lower, upper]. It is a list so that metrics equal their JSON round trip.
type Interval = list[float]

_Z_95 = 1.959963984540054


def compute_wilson_interval(proportion: float | None, sample_size: float) -> Interval | None:
    """Return the Wilson score interval of a binomial `proportion`.

    >>> [round(bound, 3) for bound in compute_wilson_interval(1.0, sample_size=10)]
    [0.722, 1.0]
    """
    if proportion is None or sample_size <= 0:
        return None
    correction = _Z_95**2 / sample_size
    variance = max(proportion * (1 - proportion), 0.0)
    center = proportion + correction / 2
    half_width = math.sqrt(correction * variance + correction**2 / 4)
    lower = (center - half_width) / (1 + correction)
    upper = (center + half_width) / (1 + correction)
    # Rounding must not exclude the estimate from its interval.
    return [float(min(max(lower, 0), proportion)), float(min(max(upper, proportion), 1))]


def compute_f1_interval(f1: float | None, union_size: float) -> Interval | None:
    """Return the interval of F1 = 2J / (1 + J), from the Wilson interval of the Jaccard index J.

    `union_size` is the number of rows whose true or predicted class is the positive one.
    """
    if f1 is None:
        return None
    jaccard_interval = compute_wilson_interval(f1 / (2 - f1), union_size)
    if jaccard_interval is None:
        return None
    return [2 * bound / (1 + bound) for bound in jaccard_interval]


def compute_auc_interval(
    auc: float | None, positive_count: float, negative_count: float
) -> Interval | None:
    """Return the Wilson interval of ROC-AUC at the sample size of Hanley and McNeil's variance."""
    if auc is None or not positive_count or not negative_count:
        return None
    variance_inflation = (
        1 + (positive_count - 1) * (1 - auc) / (2 - auc) + (negative_count - 1) * auc / (1 + auc)
    )
    effective_size = positive_count * negative_count / max(variance_inflation, 1)
    return compute_wilson_interval(auc, effective_size)


def compute_mean_interval(mean: float | None, values: Array, sample_size: float) -> Interval | None:
    """Return the normal interval of the non-negative `mean`, using the variance of `values`."""
    if mean is None or len(values) < 2:
        return None
    half_width = _Z_95 * float(values.std(ddof=1)) / math.sqrt(sample_size)
    return [max(mean - half_width, 0.0), mean + half_width]


def compute_average_interval(
    estimates: Sequence[float | None],
    intervals: Sequence[Interval | None],
    weights: Sequence[float],
) -> Interval | None:
    """Return the interval of a weighted average of independent `estimates` in [0, 1].

    The distances from the estimates to their bounds are added in quadrature.
    """
    defined_rows = [
        (estimate, *interval, weight)
        for estimate, interval, weight in zip(estimates, intervals, weights, strict=True)
        if interval and weight
    ]
    if not defined_rows:
        return None
    centers, lower_bounds, upper_bounds, defined_weights = np.array(defined_rows).T
    average = float(defined_weights @ centers)
    lower_margin = float(np.linalg.norm(defined_weights * (lower_bounds - centers)))
    upper_margin = float(np.linalg.norm(defined_weights * (upper_bounds - centers)))
    return [max(average - lower_margin, 0.0), min(average + upper_margin, 1.0)]
