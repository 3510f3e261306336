"""Structural operations on CSR matrices: duplicate entries and column order."""

import numpy as np

from tallybayes.kernels.jit import Array, Index, Output, inline, kernel

# Results of `find_duplicates`.
DISTINCT = 0
UNSORTED = 1
DUPLICATED = 2

_ONE = np.uint64(1)
# A bitset keeps bit `b` in word `b >> _WORD_SHIFT`, at position `b & _BIT_MASK`.
_WORD_SHIFT = np.uint64(6)
_BIT_MASK = np.uint64(63)
# Multiplying a De Bruijn sequence by a power of two gives a unique value in the top six bits.
_DE_BRUIJN = 0x03F79D71B4CB0A89
_BIT_INDICES = np.argsort([(_DE_BRUIJN << bit) % 2**64 >> 58 for bit in range(64)]).astype(
    np.uint64
)


@kernel
def find_duplicates(indptr: Array, indices: Array, last_rows: Output) -> int:
    """Return whether a row has two entries in one column: DISTINCT, UNSORTED or DUPLICATED.

    last_rows : zeros of shape (n_columns,), or an empty array. With an empty array, the result is
        UNSORTED unless the indices of each row are strictly increasing.
    """
    for i in range(len(indptr) - 1):
        start = max(indptr[i], 0)
        stop = min(indptr[i + 1], len(indices))
        if len(last_rows) == 0:
            n_inversions = 0
            for entry in range(start + 1, stop):
                n_inversions += indices[np.uint64(entry - 1)] >= indices[np.uint64(entry)]
            if n_inversions:
                return UNSORTED
        else:
            for entry in range(start, stop):
                j = np.uint64(np.int64(indices[np.uint64(entry)]))
                if j < np.uint64(len(last_rows)):
                    if last_rows[j] == i + 1:
                        return DUPLICATED
                    last_rows[j] = i + 1
    return DISTINCT


@kernel
def count_duplicates(indptr: Output, indices: Output, counts: Output, positions: Output) -> int:
    """Compact each row, in place, to one entry per non-negative index. Returns the entry count.

    counts : (n_entries,), receives the multiplicity of each remaining entry.
    positions : (n_columns,) workspace. It need not be initialized: items are verified before use.
    """
    entry = n_output = 0
    for i in range(1, len(indptr)):
        row_start = n_output
        while entry < indptr[i]:
            j = indices[np.uint64(entry)]
            entry += 1
            if j < 0:
                continue
            # Branch-free, because whether an index is new to its row is unpredictable.
            indices[np.uint64(n_output)] = j
            counts[np.uint64(n_output)] = 0
            position: Index = np.int64(positions[np.uint64(j)])
            is_in_row = np.uint64(position - row_start) < np.uint64(n_output - row_start)
            position = position if is_in_row else n_output
            position = position if indices[np.uint64(position)] == j else n_output
            positions[np.uint64(j)] = position
            counts[np.uint64(position)] += 1
            n_output += position == n_output
        indptr[i] = n_output
    return n_output


@inline
def _find_lowest_bit(word: np.uint64) -> np.uint64:
    lowest_power = word & (~word + _ONE)
    return np.uint64(_BIT_INDICES[lowest_power * np.uint64(_DE_BRUIJN) >> np.uint64(58)])


@kernel
def sort_indices(
    indptr: Output,
    indices: Output,
    data: Output,
    column_map: Array | None,
    dense_row: Output,
    column_bits: Output,
    word_bits: Output,
) -> int:
    """Map `indices` through `column_map` and sort each row, in place. Returns the entry count.

    The indices of a row must be distinct. Entries that map to -1 are dropped. A two-level bitset
    sorts them without comparisons.

    dense_row : (n_columns,) workspace.
    column_bits : zeroed uint64, one bit per column.
    word_bits : zeroed uint64, one bit per word of `column_bits`.
    """
    entry = n_output = 0
    for i in range(1, len(indptr)):
        while entry < indptr[i]:
            index = indices[np.uint64(entry)]
            mapped = index if column_map is None else column_map[np.uint64(index)]
            if mapped >= 0:
                j = np.uint64(mapped)
                word = j >> _WORD_SHIFT
                dense_row[j] = data[np.uint64(entry)]
                column_bits[word] |= _ONE << (j & _BIT_MASK)
                word_bits[word >> _WORD_SHIFT] |= _ONE << (word & _BIT_MASK)
            entry += 1
        for block in range(len(word_bits)):
            nonzero_words = word_bits[block]
            word_bits[block] = 0
            while nonzero_words:
                word = np.uint64(block) << _WORD_SHIFT | _find_lowest_bit(nonzero_words)
                bits = column_bits[word]
                j = word << _WORD_SHIFT | _find_lowest_bit(bits)
                value = dense_row[j]
                indices[np.uint64(n_output)] = j
                data[np.uint64(n_output)] = value
                n_output += 1
                bits = bits & (bits - _ONE)
                column_bits[word] = bits
                nonzero_words &= nonzero_words - np.uint64(bits == 0)
        indptr[i] = n_output
    return n_output
