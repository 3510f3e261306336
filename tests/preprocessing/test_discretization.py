"""Quantile and MDL bin edges."""

import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallybayes.preprocessing.discretization import compute_mdl_edges, compute_quantile_edges


def compute_entropy(rows):
    proportions = [count / len(rows) for count in Counter(label for _, label in rows).values()]
    return -sum(proportion * math.log2(proportion) for proportion in proportions)


def count_classes(rows):
    return len({label for _, label in rows})


def compute_reference_edges(rows):
    """Apply Fayyad and Irani's formulas to sorted (value, label) pairs."""
    size = len(rows)
    split_entropies = {
        i: (i * compute_entropy(rows[:i]) + (size - i) * compute_entropy(rows[i:])) / size
        for i in range(1, size)
        if rows[i - 1][0] < rows[i][0]
    }
    if not split_entropies:
        return []
    split_index = min(split_entropies, key=split_entropies.get)
    left = rows[:split_index]
    right = rows[split_index:]
    delta = math.log2(3 ** count_classes(rows) - 2) - count_classes(rows) * compute_entropy(rows)
    delta += sum(count_classes(side) * compute_entropy(side) for side in (left, right))
    gain = compute_entropy(rows) - split_entropies[split_index]
    if gain <= (math.log2(size - 1) + delta) / size:
        return []
    edge = (left[-1][0] + right[0][0]) / 2
    return [*compute_reference_edges(left), edge, *compute_reference_edges(right)]


@pytest.mark.parametrize("seed", range(8))
def test_mdl_edges_match_reference(seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(0, 2 + seed % 3, 200)
    values = rng.normal(y, 0.5).round(1)
    expected = compute_reference_edges(sorted(zip(values, y, strict=True)))
    assert expected
    assert compute_mdl_edges(values, y).tolist() == pytest.approx(expected)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.integers(2, 12))
def test_quantile_bins_are_not_empty(values, bin_count):
    edges = compute_quantile_edges(np.array(values), bin_count)
    min_edge_count = int(len(set(values)) > 1)
    assert min_edge_count <= len(edges) < bin_count
    assert set(np.searchsorted(edges, values)) == set(range(len(edges) + 1))
