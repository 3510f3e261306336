"""Conditional mutual information from joint counts."""

import math

import numpy as np

from tallybayes.kernels.jit import Array, Output, kernel


def compute_conditional_mutual_information(counts: Array) -> float:
    """Return I(A; B | Z) in nats, where A and B are the last two axes and Z all the others.

    With two axes this is the mutual information. It is 0 if all counts are 0.

    >>> counts = np.array([[[5, 0], [0, 5]], [[1, 1], [1, 1]]])
    >>> round(compute_conditional_mutual_information(counts), 4)
    0.4951
    """
    weighted_information, total_weight, _ = compute_dependence_statistics(counts)[:, 0].tolist()
    return float(weighted_information / total_weight) if weighted_information else 0.0


def compute_dependence_statistics(counts: Array, state_ranges: Array | None = None) -> Array:
    """Return `N * I(A; B | Z)`, the total weight N and the degrees of freedom.

    A and B are the last two axes of `counts`. The last axis may concatenate several variables B,
    whose (start, stop) indices are the rows of `state_ranges`. The result has shape
    (3, n_variables). Only observed states add degrees of freedom.
    """
    if state_ranges is None:
        state_ranges = np.array([[0, counts.shape[-1]]])
    statistics = np.zeros((3, len(state_ranges)))
    if counts.size:
        strata = np.ascontiguousarray(counts, np.float64).reshape(-1, *counts.shape[-2:])
        _add_stratum_statistics(strata, state_ranges, np.empty(counts.shape[-1]), statistics)
    return statistics


@kernel
def _add_stratum_statistics(
    strata: Array, state_ranges: Array, column_sums: Output, statistics: Output
) -> None:
    """Add `sum(n_ab * log(n_ab * n / (n_a * n_b)))` of each contingency table in `strata`."""
    for stratum in strata:
        for j in range(len(column_sums)):
            column_sums[j] = 0.0
        for row in stratum:
            for j in range(len(row)):
                column_sums[j] += row[j]
        for variable in range(len(state_ranges)):
            states = range(
                np.uint64(state_ranges[variable, 0]), np.uint64(state_ranges[variable, 1])
            )
            total = information = 0.0
            n_observed_columns = n_observed_rows = 0
            for b in states:
                total += column_sums[b]
                n_observed_columns += column_sums[b] > 0
            if not n_observed_columns:
                continue
            for row in stratum:
                row_sum = 0.0
                for b in states:
                    row_sum += row[b]
                n_observed_rows += row_sum > 0
                for b in states:
                    if row[b] > 0:
                        information += row[b] * math.log(
                            row[b] / row_sum * (total / column_sums[b])
                        )
            statistics[0, variable] += max(information, 0.0)
            statistics[1, variable] += total
            statistics[2, variable] += (n_observed_columns - 1) * (n_observed_rows - 1)
