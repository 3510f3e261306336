"""Counting the integer codes of categorical columns."""

import numpy as np

from tallybayes.kernels.categorical import count_codes
from tallybayes.kernels.jit import Array
from tallybayes.kernels.threading import WORK_PER_TASK
from tallybayes.likelihoods.category_layout import SMALL_CODE_LIMIT
from tallybayes.preprocessing.input_table import InputTable
from tallybayes.preprocessing.labels import EncodedLabels


def count_column_codes(codes: Array, labels: EncodedLabels, code_count: int) -> Array:
    """Return the weighted counts of one column's `codes`, by class and code."""
    counts = np.zeros((len(labels.classes), 1, code_count))
    count_codes(codes[:, None], labels.codes, labels.weights, counts, np.zeros(1, np.bool_))
    return counts[:, 0]


def estimate_code_count(table: InputTable) -> int:
    """Estimate a bound on the codes from the first rows. A column that exceeds it is factorized."""
    row_count = min(table.row_count, 1 + WORK_PER_TASK // len(table.column_names) // 8)
    values = table.slice_rows(0, row_count).to_numpy().ravel("K")
    max_code = values[values.argmax()] if row_count else 0
    if not 0 <= max_code < SMALL_CODE_LIMIT:
        max_code = values[(values >= 0) & (values < SMALL_CODE_LIMIT)].max(initial=0)
    return min(2 * max(int(max_code), 7) + 2, SMALL_CODE_LIMIT)
