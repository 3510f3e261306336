"""Joint counts and conditional mutual information."""

import numpy as np
import pytest
from scipy.stats import entropy

from tallybayes import InputError
from tallybayes.kernels.joint_counts import BitPackedCodes, compute_joint_counts
from tallybayes.kernels.mutual_information import (
    compute_conditional_mutual_information,
    compute_dependence_statistics,
)


@pytest.mark.parametrize("row_count", [0, 1, 1024, 2500])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_counts_match_loop_and_skip_out_of_range_codes(row_count, is_weighted):
    rng = np.random.default_rng(row_count)
    codes = rng.integers(-1, 5, (row_count, 4))
    weights = rng.random(row_count) if is_weighted else None
    expected = np.zeros((5, 3, 4))
    for row_index, (a, b, _, d) in enumerate(codes):
        if min(a, b, d) >= 0 and a < 3 and b < 4:
            expected[d, a, b] += weights[row_index] if is_weighted else 1
    np.testing.assert_allclose(compute_joint_counts(codes, [3, 0, 1], [5, 3, 4], weights), expected)


@pytest.mark.parametrize("row_count", [1, 300, 2500])
@pytest.mark.parametrize("family", [[0], [2, 1], [3, 9, 0]])
def test_bit_packed_counts_match_joint_counts_of_each_column(row_count, family):
    cardinalities = [2, 3, 40, 5, 0, 1, *[16, 7, 13] * 4]
    rng = np.random.default_rng(row_count)
    uniform = rng.random((row_count, len(cardinalities)))
    codes = (uniform**4 * np.add(cardinalities, 1)).astype(int)
    codes[rng.random(codes.shape) < 0.1] = -1
    packed = BitPackedCodes(codes, cardinalities)
    counts = packed.count_with_family(family)
    statistics = compute_dependence_statistics(counts, packed.state_ranges)
    assert 2 not in packed.columns
    for column, (start, stop), column_statistics in zip(
        packed.columns, packed.state_ranges, statistics.T, strict=True
    ):
        columns = [*family, column]
        expected = compute_joint_counts(codes, columns, [cardinalities[i] for i in columns])
        np.testing.assert_array_equal(counts[..., start:stop].ravel(), expected.ravel())
        np.testing.assert_allclose(column_statistics, compute_dependence_statistics(expected)[:, 0])


def test_oversized_contingency_table_is_rejected():
    with pytest.raises(InputError, match="limit"):
        compute_joint_counts(np.zeros((1, 3), int), [0, 1, 2], [1000] * 3)


def test_conditional_mutual_information_matches_entropy_identity():
    counts = np.random.default_rng(0).integers(0, 4, (3, 4, 5))
    h_zy, h_zx, h_zxy, h_z = (entropy(counts.sum(axes).ravel()) for axes in (1, 2, (), (1, 2)))
    expected = h_zy + h_zx - h_zxy - h_z
    assert compute_conditional_mutual_information(counts) == pytest.approx(expected)
    assert compute_conditional_mutual_information(np.zeros((2, 2))) == 0
