"""The unique strings of a column, on which most heuristics operate.

A Polars method that runs as an expression, such as `unique`, has the overhead of about a thousand
cells in Python. `head`, `n_unique`, `cast` and `==` have almost none.
"""

from collections.abc import Collection, Iterable

import polars as pl

# A column with more unique strings holds identifiers or text.
MAX_CARDINALITY = 1000

_SAMPLE_ROWS = 48
_MAX_PYTHON_ROWS = 1000
_MAX_COMPARED_STRINGS = 6


def collect_unique_strings(columns: Iterable[pl.Series]) -> dict[str, list[str] | None]:
    """Return each column's unique strings in order of appearance, or None above `MAX_CARDINALITY`.

    >>> collect_unique_strings([pl.Series("x", ["b", None, "a", "b"])])
    {'x': ['b', 'a']}
    """
    strings_by_column: dict[str, list[str] | None] = {}
    pending_columns = []
    for column in columns:
        first_strings = _deduplicate(column.head(_SAMPLE_ROWS))
        if _is_exhaustive(first_strings, column):
            strings_by_column[column.name] = first_strings
        elif len(column) <= _MAX_PYTHON_ROWS:
            strings_by_column[column.name] = _deduplicate(column)
        elif 2 * len(first_strings) < _SAMPLE_ROWS or _may_have_low_cardinality(column):
            pending_columns.append(column)
        else:
            strings_by_column[column.name] = None
    if pending_columns:
        unique_lists = pl.all().unique(maintain_order=True).implode()
        for column in pl.DataFrame(pending_columns).select(unique_lists):
            strings = column[0]
            is_low_cardinality = strings.count() <= MAX_CARDINALITY
            strings_by_column[column.name] = _deduplicate(strings) if is_low_cardinality else None
    return strings_by_column


def get_first_unique_strings(column: pl.Series, max_count: int) -> list[str]:
    """Return up to `max_count` unique strings, in order of appearance."""
    strings = _deduplicate(column.head(2 * max_count))
    if len(strings) < max_count < len(column) / 2:
        if len(column) > _MAX_PYTHON_ROWS:
            column = column.unique(maintain_order=True).head(max_count + 1)  # one may be null
        strings = _deduplicate(column)
    return strings[:max_count]


def get_all_unique_strings(column: pl.Series) -> list[str]:
    """Return all unique strings, in order of appearance."""
    if len(column) > _MAX_PYTHON_ROWS:
        column = column.unique(maintain_order=True)
    return _deduplicate(column)


def _deduplicate(column: pl.Series) -> list[str]:
    strings = dict.fromkeys(column.to_list())
    strings.pop(None, None)
    return list(strings)


def _is_exhaustive(strings: Collection[str], column: pl.Series) -> bool:
    """Return True if an inexpensive count shows that `column` has no other strings."""
    if len(column) <= 2 * _MAX_PYTHON_ROWS:
        return column.n_unique() == len(strings) + column.has_nulls()
    # A comparison is about ten times faster than hashing.
    if len(strings) > _MAX_COMPARED_STRINGS:
        return False
    return sum((column == string).sum() for string in strings) == column.count()


def _may_have_low_cardinality(column: pl.Series) -> bool:
    return column.head(2 * MAX_CARDINALITY).n_unique() <= MAX_CARDINALITY + 1
