"""A growing index of the categories of several columns."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import count
from typing import TypedDict

import numpy as np

from tallybayes.kernels.jit import Array
from tallybayes.utils.serialization import serializable

type Category = tuple[int, str]  # a column index and a category name

_MAX_CODE_DIGITS = 18  # fits in int64
_get_code_name = lru_cache(1024)(str)  # a shared string is hashed only once


class CategoryIndexState(TypedDict):
    """The column index and the name of each category, in order of id."""

    positions: Array
    names: list[str]


@serializable("category_index", "positions", "names")
class CategoryIndex:
    """Assigns consecutive ids to (column index, name) pairs in order of insertion.

    It has the same operations as `Vocabulary`, so that one statistics class serves both.

    >>> index = CategoryIndex([0, 0, 1], ["10", "9", "red"])
    >>> index.group_by_column(2)
    [{'9': 1, '10': 0}, {'red': 2}]
    """

    def __init__(self, positions: Iterable[int] = (), names: Iterable[str] = ()) -> None:
        self.ids: dict[Category, int] = {}
        self.add(zip(map(int, positions), map(str, names), strict=True))

    @classmethod
    def from_codes(cls, column_indices: Array, codes: Array) -> CategoryIndex:
        """Build an index from unique pairs whose names are the integers `codes`."""
        names = map(_get_code_name, codes.tolist())
        categories = zip(column_indices.tolist(), names, strict=True)
        index = cls()
        index.ids = dict(zip(categories, count()))
        return index

    def __len__(self) -> int:
        return len(self.ids)

    def get_state(self) -> CategoryIndexState:
        """Return the constructor arguments that reproduce this index."""
        positions = np.array([column_index for column_index, _ in self.ids], np.int64)
        return {"positions": positions, "names": [name for _, name in self.ids]}

    def add(self, categories: Iterable[Category]) -> Array:
        """Return the id of each category, inserting those that are new."""
        ids = self.ids
        return np.array([ids.setdefault(category, len(ids)) for category in categories], np.int64)

    def add_all(self, other: CategoryIndex) -> Array:
        """Return the id in `self` of each category of `other`, inserting those that are new."""
        return self.add(other.ids)

    def find_all(self, other: CategoryIndex) -> Array:
        """Return the id in `self` of each category of `other`, or -1."""
        return np.array([self.ids.get(category, -1) for category in other.ids], np.int64)

    def take(self, category_ids: Array) -> CategoryIndex:
        """Return a new index of the categories with `category_ids`, in that order."""
        categories = list(self.ids)
        subset = CategoryIndex()
        subset.add(categories[category_id] for category_id in category_ids)
        return subset

    def group_by_column(self, column_count: int) -> list[dict[str, int]]:
        """Return one `{name: id}` mapping per column, with the names in natural order."""
        columns: list[dict[str, int]] = [{} for _ in range(column_count)]
        for (column_index, name), category_id in self.ids.items():
            columns[column_index][name] = category_id
        return [{name: ids[name] for name in sorted(ids, key=_get_sort_key)} for ids in columns]


@lru_cache(1024)
def _get_sort_key(name: str) -> tuple[float, str]:
    """Order numbers by value, followed by the other names in lexicographic order."""
    try:
        value = float(name)
    except ValueError:
        return np.inf, name
    return (value if value == value else np.inf), name


@lru_cache(1024)
def parse_code(name: str) -> int:
    """Return the non-negative integer whose canonical form is `name`, or -1.

    >>> parse_code("12"), parse_code("012"), parse_code("red")
    (12, -1, -1)
    """
    is_decimal = name.isascii() and name.isdecimal() and len(name) <= _MAX_CODE_DIGITS
    return int(name) if is_decimal and str(int(name)) == name else -1
