"""Duplicate entries in CSR rows, compared with Python sets."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tallybayes.kernels.csr import DISTINCT, DUPLICATED, count_duplicates, find_duplicates

ROWS = st.lists(st.lists(st.integers(-1, 6), max_size=8), min_size=1)


def build_csr(rows):
    indptr = np.cumsum([0, *map(len, rows)]).astype(np.int32)
    return indptr, np.array([index for row in rows for index in row], np.int32)


@given(ROWS, st.integers(-3, 12))
def test_count_duplicates_with_uninitialized_workspace(rows, fill_value):
    indptr, indices = build_csr(rows)
    counts = np.empty(len(indices))
    workspace = np.full(7, fill_value, np.int32)
    assert count_duplicates(indptr, indices, counts, workspace) == indptr[-1]
    for row, start, stop in zip(rows, indptr[:-1], indptr[1:], strict=True):
        entries = sorted(zip(indices[start:stop], counts[start:stop], strict=True))
        assert entries == [(index, row.count(index)) for index in sorted(set(row) - {-1})]


@given(ROWS)
def test_find_duplicates(rows):
    rows = [[index + 1 for index in row] for row in rows]
    expected = DUPLICATED if any(len(set(row)) < len(row) for row in rows) else DISTINCT
    assert find_duplicates(*build_csr(rows), np.zeros(8, np.int32)) == expected
    is_increasing = all(row == sorted(set(row)) for row in rows)
    assert (find_duplicates(*build_csr(rows), np.zeros(0, np.int32)) == DISTINCT) == is_increasing
