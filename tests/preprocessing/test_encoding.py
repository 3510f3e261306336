"""Factorization and category encoding."""

import narwhals as nw
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import tallybayes as tb
from tallybayes.preprocessing.encoding import factorize, factorize_categories, factorize_column
from tallybayes.preprocessing.inputs import to_input_table


@pytest.mark.parametrize("dtype", ["i8", "u8", "f4", "f8", "U9", "S9", object])
@pytest.mark.parametrize("unique_count", [1, 64, 65, 256, 257, 5000])
def test_factorize_round_trips_at_capacity_boundaries(dtype, unique_count):
    integers = np.random.default_rng(0).permutation(np.arange(20_000) % unique_count)
    column = integers.astype(dtype)[::-1]
    values, codes = factorize(column)
    assert len(values) == unique_count
    assert np.asarray(values)[codes].tolist() == column.tolist()


@pytest.mark.parametrize("dtype", ["U1", "U2", "U3", "U9", "S3", "S11", "i2", ">i8", "f4", "?"])
def test_factorize_any_item_size(dtype):
    integers = np.random.default_rng(0).integers(0, 3000, 5000)
    if dtype[0] in "US":
        integers = integers * 7 ** (integers % 9)  # strings of varying length
    column = integers.astype(dtype)[::2]
    values, codes = factorize(column)
    assert_array_equal(values[codes], column)
    assert_array_equal(np.sort(values), np.unique(column))


@pytest.mark.parametrize("count", [0, 3, 100, 2000])
@pytest.mark.parametrize("special", [[], [None, "", "天", "a rather long name for a category"]])
def test_polars_strings_are_sorted_with_null_last(count, special):
    strings = [*special, *map(str, range(count))]
    column = pl.concat([pl.Series(chunk, dtype=pl.String) for chunk in (strings[::-1], strings)])
    values, codes = factorize(nw.from_native(column, series_only=True))
    assert values == sorted(set(strings) - {None}) + [None] * bool(special)
    assert [values[code] for code in codes] == column.to_list()


def test_factorized_column_encodes_selected_rows_into_output():
    table = to_input_table({"size": np.array([5, 7, 5, 9])})
    column = factorize_column(table, 0).take_rows(np.array([3, 0, 2]))
    assert column.values == [9, 5]
    assert column.find_first_row(1) == 1
    output = np.zeros((2, 3), np.int32)
    column.encode([-1, 4], out=output[1])
    assert output.tolist() == [[0, 0, 0], [-1, 4, 4]]


@pytest.mark.parametrize(("bool_as_int", "name"), [(False, "true"), (True, "1")])
def test_category_names_normalize_numbers_but_not_strings(bool_as_int, name):
    table = to_input_table({"size": [2, "2.0", None, True]})
    names, codes = factorize_categories(table, 0, bool_as_int=bool_as_int)
    assert [names[code] for code in codes] == ["2", "2.0", None, name]


def test_infinite_category_raises_unless_its_weight_is_zero():
    table = to_input_table({"size": [1.0, np.inf]})
    with pytest.raises(tb.InputError, match='column "size", row 2: infinity is not a category'):
        factorize_categories(table, 0)
    assert factorize_categories(table, 0, np.array([1.0, 0.0])).values[0] == "1"


def test_unhashable_value_raises_type_error_with_column_name():
    with pytest.raises(TypeError, match=r"column 'size'.*a string or a number"):
        factorize_column(to_input_table({"size": [[1], [2]]}), 0)
