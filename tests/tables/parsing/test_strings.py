"""The optimized operations on unique strings match their definitions."""

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallybayes.tables import read_table
from tallybayes.tables.parsing.categories import (
    are_normalized,
    filter_unnormalized,
    normalize_category,
)
from tallybayes.tables.parsing.unique_strings import (
    collect_unique_strings,
    get_all_unique_strings,
    get_first_unique_strings,
)


@pytest.mark.parametrize("row_count", [5, 500, 1500, 5000])
@pytest.mark.parametrize("cardinality", [1, 3, 30, 1000, 1001, 5000])
@pytest.mark.parametrize("last_cell", [None, "0", "late"])
def test_unique_strings_match_a_dict(row_count, cardinality, last_cell):
    cells = [*(str(index % cardinality) for index in range(row_count)), last_cell]
    column = pl.Series("x", cells)
    expected = list(filter(None, dict.fromkeys(cells)))
    assert collect_unique_strings([column]) == {"x": expected if len(expected) <= 1000 else None}
    assert get_first_unique_strings(column, 100) == expected[:100]
    assert get_all_unique_strings(column) == expected


@given(st.lists(st.sampled_from([*"aA1 \0\n\x1c\u3000\u0301\uf900男", ".0", "TRUE"]), max_size=4))
def test_prefilters_have_no_false_negatives(parts):
    string = "".join(parts)
    if not string or normalize_category(string) != string:
        assert not are_normalized([string])
        assert filter_unnormalized(pl.Series([string]), ["?"]).to_list() == [string]


def test_high_cardinality_column_is_normalized_without_merging_case(write_file):
    cells = [f"id{index}" for index in range(3000)]
    cells += ["ID1", " id2 ", "N/A", "TRUE", "e\u0301", "3.0"]
    frame = read_table(write_file("id,n\n" + "".join(f"{cell},1\n" for cell in cells)))
    assert frame["id"].to_list() == [*cells[:3001], "id2", None, "TRUE", "é", "3.0"]
