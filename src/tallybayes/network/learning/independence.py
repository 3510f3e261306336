"""G-tests and Pearson's chi-squared tests of conditional independence."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
lazy from scipy.special.cython_special import chdtrc  # faster than the ufunc for a scalar

from tallybayes.exceptions import InputError
from tallybayes.kernels.jit import Array
from tallybayes.kernels.joint_counts import compute_joint_counts
from tallybayes.kernels.mutual_information import compute_dependence_statistics
from tallybayes.network.observations import encode_columns, to_observation_table
from tallybayes.network.variables import MISSING_CODE, Name, NameIndex
from tallybayes.preprocessing.encoding import factorize_combinations

_MAX_AXIS_COUNT = 32


class IndependenceResult(NamedTuple):
    """A test result. `information` is the conditional mutual information in nats."""

    statistic: float
    degrees_of_freedom: int
    p_value: float
    information: float
    rows: int


def independence_test(
    data: object, one: Name, other: Name, given: Name = (), *, method: Literal["g", "chi2"] = "g"
) -> IndependenceResult:
    """Test two discrete columns for conditional independence.

    Rows with a missing value in a tested column are skipped. In each stratum of `given`, only the
    states that occur add degrees of freedom.

    Parameters
    ----------
    data : frame, dict of columns or array
        The table.
    one, other : str or int
        The columns to test.
    given : name or list of names, default=()
        The conditioning set.
    method : {"g", "chi2"}, default="g"
        The G-test, or Pearson's chi-squared test.

    Returns
    -------
    IndependenceResult
        `statistic`, `degrees_of_freedom`, `p_value`, conditional mutual `information` in nats,
        and the number of `rows` used.

    Examples
    --------
    >>> data = {"a": list("xxxxyyyy"), "b": list("uuuuvvvv")}
    >>> independence_test(data, "a", "b", method="chi2")[:2]
    (8.0, 1)
    """
    if method not in ("g", "chi2"):
        raise InputError("network.independence.unknown_method", method=method)
    table = to_observation_table(data)
    columns = NameIndex.from_columns(table.column_names)
    column_indices = [*columns.get_indices(given), columns.get_index(one), columns.get_index(other)]
    names = [columns[index] for index in column_indices]
    if len(set(column_indices)) < len(column_indices):
        raise InputError("network.independence.duplicate_column", names=names)
    codes, states = encode_columns(table, column_indices)
    result = compute_independence_test(codes, list(map(len, states)), range(len(states)), method)
    if not result.rows:
        raise InputError("network.independence.no_complete_rows", names=names)
    return result


def compute_independence_test(
    codes: Array, cardinalities: Sequence[int], columns: Sequence[int], method: str = "g"
) -> IndependenceResult:
    """Test the last two of `columns` for independence, conditional on the others."""
    shape = [cardinalities[column] for column in columns]
    if math.prod(shape[:-2]) > len(codes) or len(shape) > _MAX_AXIS_COUNT:
        # Replace the conditioning columns with one column of the strata that occur.
        conditioning_codes = codes[:, columns[:-2]]
        example_rows, stratum_ids = factorize_combinations(conditioning_codes.T)
        stratum_ids[conditioning_codes.min(axis=1) < 0] = MISSING_CODE
        codes = np.column_stack([stratum_ids, codes[:, columns[-2:]]])
        columns = range(3)
        shape = [len(example_rows), *shape[-2:]]
    counts = compute_joint_counts(codes, columns, shape)
    statistics = compute_dependence_statistics(counts, _get_state_range(shape[-1]))
    log_likelihood_ratio, row_count, degrees_of_freedom = statistics.ravel().tolist()
    if method == "chi2":
        statistic = _compute_pearson_statistic(counts.reshape(-1, *shape[-2:]))
    else:
        statistic = 2 * log_likelihood_ratio
    p_value = chdtrc(degrees_of_freedom, statistic) if degrees_of_freedom else 1.0
    information = log_likelihood_ratio / (row_count or 1)
    return IndependenceResult(
        statistic, int(degrees_of_freedom), p_value, information, int(row_count)
    )


@cache
def _get_state_range(state_count: int) -> Array:
    return np.array([[0, state_count]])


def _compute_pearson_statistic(counts: Array) -> float:
    """Sum Pearson's statistic over the contingency tables `counts[stratum]`."""
    row_sums = counts.sum(axis=2)
    column_sums = counts.sum(axis=1)
    totals = np.maximum(row_sums.sum(axis=1), 1)
    expected = row_sums[:, :, None] * column_sums[:, None, :] / totals[:, None, None]
    mask = expected > 0
    return float(((counts[mask] - expected[mask]) ** 2 / expected[mask]).sum())
