"""Contingency tables of columns of codes, for networks and semi-naive models.

`compute_joint_counts` counts one table. `BitPackedCodes` counts one family against all other
columns in a single pass, for structure search.
"""

import math
from collections.abc import Sequence

import numpy as np

from tallybayes.exceptions import InputError
from tallybayes.kernels.jit import Array, Output, inline, kernel
from tallybayes.kernels.simd import add_bits

MAX_JOINT_CELLS = 2**27  # 1 GB of counts

_BLOCK_ROW_COUNT = 1024  # the cell indices of a block stay in the L1 cache
_NO_WEIGHTS = np.empty(0)
# With more states, a separate pass over the column is cheaper than adding its bits.
_MAX_PACKED_STATE_COUNT = 16
_MAX_PACKED_CELLS = 2**22
_MAX_BYTE_COUNT = 255


def compute_joint_counts(
    codes: Array, columns: Sequence[int], sizes: Sequence[int], weights: Array | None = None
) -> Array:
    """Return the weighted contingency table of `columns`, as float64 of shape `sizes`.

    `codes` has shape (n_rows, n_columns), and is copied unless it is column-major int32. A row is
    skipped if one of its codes is negative (missing) or not below the column's size.

    >>> compute_joint_counts(np.array([[0, 1], [0, 1], [1, -1], [1, 0]]), [0, 1], [2, 2])
    array([[0., 2.],
           [1., 0.]])
    """
    column_codes = np.ascontiguousarray(codes.T, np.int32)
    if len(columns) != len(sizes) or (
        len(columns) and not 0 <= min(columns) <= max(columns) < len(column_codes)
    ):
        raise ValueError(f"Each column must exist and have one size, got {columns=}, {sizes=}.")
    if weights is not None and len(weights) != len(codes):
        raise ValueError(
            f"Each row must have one weight, got {len(weights)} for {len(codes)} rows."
        )
    cell_count = math.prod(map(int, sizes))
    if cell_count > MAX_JOINT_CELLS:
        raise InputError(
            "kernels.too_many_joint_cells",
            column_count=len(columns),
            cell_count=cell_count,
            limit=MAX_JOINT_CELLS,
        )
    counts = np.zeros(cell_count + 1)  # the last cell collects the skipped rows
    _count_cells(
        column_codes,
        np.array([columns, sizes], np.int64),
        _NO_WEIGHTS if weights is None else np.ascontiguousarray(weights, np.float64),
        np.empty(_BLOCK_ROW_COUNT, np.uint32),
        counts,
    )
    return counts[:-1].reshape(sizes)


class BitPackedCodes:
    """Unweighted rows, one-hot encoded as bits so that one SIMD addition counts 64 states.

    Attributes
    ----------
    columns : ndarray
        The indices of the packed columns: those with few states.
    state_ranges : ndarray of shape (len(columns), 2)
        The start and stop of each packed column on the concatenated state axis.
    """

    def __init__(self, codes: Array, sizes: Sequence[int]) -> None:
        self._column_codes = np.ascontiguousarray(codes.T, np.int32)
        self._sizes = np.array(sizes)
        self.columns = np.flatnonzero(self._sizes <= _MAX_PACKED_STATE_COUNT)
        packed_sizes = self._sizes[self.columns]
        end_offsets = packed_sizes.cumsum()
        self.state_ranges = np.column_stack([end_offsets - packed_sizes, end_offsets])
        self._state_count = int(packed_sizes.sum())
        words = np.zeros((-(-self._state_count // 64), len(codes)), np.uint64)
        _pack_states(self._column_codes, self.columns, self.state_ranges, words)
        self._words = np.ascontiguousarray(words.T)
        self._state_totals = self._count_states([], [], np.empty(0))[0]

    def count_with_family(self, family: list[int]) -> Array | None:
        """Return the joint counts of `family` with each packed column, or None if too large.

        The axes are the combinations of `family[:-1]`, the states of `family[-1]`, and the states
        of the packed columns.

        >>> packed = BitPackedCodes(np.array([[0, 1], [0, 1], [1, -1], [1, 0]]), [2, 2])
        >>> packed.count_with_family([0])
        array([[[2., 0., 0., 2.],
                [0., 2., 1., 0.]]])
        """
        shape = self._sizes[family].tolist()
        if not 0 < math.prod(shape) * self._state_count <= _MAX_PACKED_CELLS:
            return None
        counts = self._count_states(family, shape, self._state_totals)
        return counts.reshape(-1, shape[-1], self._state_count)

    def _count_states(self, family: list[int], shape: list[int], state_totals: Array) -> Array:
        cell_count = math.prod(shape) + 1
        counts = np.zeros((cell_count, self._state_count))
        workspace = (
            np.empty((2, _BLOCK_ROW_COUNT), np.uint32),
            np.zeros(cell_count, np.int64),
            np.zeros((cell_count, 64 * self._words.shape[1]), np.uint8),
        )
        axes = np.array([family, shape], np.int64)
        _count_packed_states(self._column_codes, axes, self._words, state_totals, workspace, counts)
        return counts[:-1]


@inline
def _compute_cell_indices(
    column_codes: Array, axes: Array, row_start: int, skip_index: int, cells: Output
) -> None:
    """Set `cells` to the flat table index of the rows from `row_start`, without branches.

    `axes` has shape (2, n_axes): the columns and their sizes. A skipped row gets `skip_index`.
    """
    skip_cell = np.uint32(skip_index)
    for i in range(len(cells)):
        cells[i] = 0
    for axis in range(axes.shape[1]):
        codes = column_codes[axes[0, axis], row_start : row_start + len(cells)]
        size = np.uint32(axes[1, axis])
        for i in range(len(cells)):
            code = np.uint32(codes[i])
            is_valid = (code < size) & (cells[i] < skip_cell)
            cells[i] = np.uint32(cells[i] * size + code) if is_valid else skip_cell


@kernel
def _count_cells(
    column_codes: Array, axes: Array, weights: Array, workspace: Output, counts: Output
) -> None:
    """Fill the zeroed, flat `counts`. An empty `weights` means that every weight is 1."""
    # Repeated increments of one cell have a lower latency for an integer than for a float.
    integer_counts = counts.view(np.int64)
    for row_start in range(0, column_codes.shape[1], len(workspace)):
        cells = workspace[: min(len(workspace), column_codes.shape[1] - row_start)]
        _compute_cell_indices(column_codes, axes, row_start, len(counts) - 1, cells)
        if len(weights):
            block_weights = weights[row_start : row_start + len(cells)]
            for i in range(len(cells)):
                counts[cells[i]] += block_weights[i]
        else:
            for i in range(len(cells)):
                integer_counts[cells[i]] += 1
    if not len(weights):
        for cell in range(len(counts)):
            counts[cell] = integer_counts[cell]


@kernel
def _pack_states(column_codes: Array, columns: Array, state_ranges: Array, words: Output) -> None:
    """Set the bit of each row's state in the zeroed `words` of shape (n_words, n_rows)."""
    for index in range(len(columns)):
        codes = column_codes[columns[index]]
        start = state_ranges[index, 0]
        stop = state_ranges[index, 1]
        for word in range(start // 64, (stop + 63) // 64):
            row_words = words[word]
            size = np.uint64(stop - start)
            for i in range(len(codes)):
                bit = np.uint64(codes[i] + start - 64 * word)
                is_in_word = (np.uint64(np.int64(codes[i])) < size) & (bit < np.uint64(64))
                row_words[i] |= np.uint64(is_in_word) << (bit & np.uint64(63))


@kernel
def _count_packed_states(
    column_codes: Array,
    axes: Array,
    words: Array,
    state_totals: Array,
    workspace: tuple[Array, Array, Array],
    counts: Output,
) -> None:
    """Add the bits `words[i]` of each row to `counts[cell of row i]`.

    If `state_totals` is not empty, the rows of the first block's most frequent cell are skipped,
    and that cell is obtained by subtraction.
    """
    block_buffers, pending_counts, byte_counts = workspace
    selected_rows = block_buffers[1]
    mode_cell = -1
    for row_start in range(0, len(words), block_buffers.shape[1]):
        cells = block_buffers[0, : min(block_buffers.shape[1], len(words) - row_start)]
        _compute_cell_indices(column_codes, axes, row_start, len(counts) - 1, cells)
        if len(state_totals) and not row_start:
            mode_cell = _find_mode(cells, pending_counts)
        n_selected = 0
        for i in range(len(cells)):
            selected_rows[np.uint64(n_selected)] = i
            n_selected += cells[i] != mode_cell
        for index in range(n_selected):
            row_cell = cells[selected_rows[index]]
            row = np.uint64(row_start + selected_rows[index])
            for word in range(words.shape[1]):
                add_bits(byte_counts, row_cell * byte_counts.shape[1] + 64 * word, words[row, word])
            pending_counts[row_cell] += 1
            if pending_counts[row_cell] == _MAX_BYTE_COUNT:
                pending_counts[row_cell] = 0
                _flush_byte_counts(byte_counts[row_cell], counts[row_cell])
    for cell in range(len(counts)):
        _flush_byte_counts(byte_counts[cell], counts[cell])
    if mode_cell >= 0:
        mode_counts = counts[mode_cell]
        for state in range(len(mode_counts)):
            mode_counts[state] = state_totals[state]
        for cell in range(len(counts)):
            for state in range(len(mode_counts) if cell != mode_cell else 0):
                mode_counts[state] -= counts[cell, state]


@inline
def _find_mode(cells: Array, histogram: Output) -> int:
    """Return the most frequent value of `cells`. `histogram` is zero on entry and on return."""
    mode = 0
    for cell in cells:
        histogram[cell] += 1
        mode = int(np.int64(cell)) if histogram[cell] > histogram[mode] else mode
    for cell in cells:
        histogram[cell] = 0
    return mode


@inline
def _flush_byte_counts(byte_counts: Output, counts: Output) -> None:
    for state in range(len(counts)):
        counts[state] += byte_counts[state]
        byte_counts[state] = 0
