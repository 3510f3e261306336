"""The optimizations of the CSV reader give the same result as the Python parser."""

import csv
import io
import re
from unittest.mock import patch

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallybayes.exceptions import InputError
from tallybayes.tables import read_source
from tallybayes.tables.readers import csv_scanning, delimited

EDGE_CASE_CELLS = [
    *("", " ", "NA", "007", "-0", "+5", " 5", "1.0", "2.5", "1e3", "nan", "inf", "1,5"),
    *("1,234", "1.234.567", "9" * 19, "1" * 21, "Yes", "a\nb", 'a"b', "a\rb"),
]


def get_outcome(content):
    """Return the schema, the rows and the diagnostics, or the error message."""
    try:
        result = read_source(content)
    except InputError as error:
        return str(error)
    return result.frame.schema, result.frame.rows(), result.diagnostics


def get_python_parser_outcome(content):
    with patch.object(delimited, "_try_read_with_polars", return_value=None):
        return get_outcome(content)


@given(st.text('a,\t"\r\n', max_size=12), st.sampled_from(",\t"), st.integers(1, 13))
def test_quoting_scan_matches_the_csv_grammar(text, separator, block_bytes):
    quoted_character = r'[^"\r\n]' if separator == "\t" else '[^"]'
    cell = rf'(?:"(?:{quoted_character}|"")*"|[^"\r\n{separator}]*)'
    expected = re.fullmatch(rf"{cell}(?:(?:{separator}|\r?\n){cell})*", text) is not None
    with patch.object(csv_scanning, "_BLOCK_BYTES", block_bytes):
        assert csv_scanning.has_standard_quoting(text.encode(), separator) == expected
        assert csv_scanning.has_standard_quoting(text.encode("utf-8-sig"), separator) == expected


@pytest.mark.parametrize("row_count", [30, 400])
@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize("column_index", range(3))
def test_parsers_agree_on_edge_case_cells(column_index, separator, row_count):
    for cell in EDGE_CASE_CELLS:
        rows = [
            [str(index % 7), f"{1 + index % 9}.125", ("yes", "no")[index % 2]]
            for index in range(row_count)
        ]
        rows[-2][column_index] = cell
        stream = io.StringIO()
        csv.writer(stream, delimiter=separator).writerows([["n", "x", "y"], *rows])
        content = stream.getvalue().encode()
        assert get_outcome(content) == get_python_parser_outcome(content), cell


@given(st.text('a ,"\r\n', max_size=12), st.sampled_from(["", "\ufeff"]))
def test_parsers_agree_on_unbalanced_quotes(suffix, byte_order_mark):
    content = f'{byte_order_mark}size,y\n5" nail,a\nbolt,b\n{suffix}'.encode()
    assert get_outcome(content) == get_python_parser_outcome(content)


def test_literal_quotes_do_not_require_the_python_parser():
    content = b"n,size\n" + b"1,bolt\n" * 500 + b'2,5" nail\n3,a "b" c\n4,6" nail\n'
    with patch.object(delimited, "_read_with_python", side_effect=AssertionError):
        sizes = read_source(content).frame["size"]
    assert sizes[-3:].to_list() == ['5" nail', 'a "b" c', '6" nail']


@pytest.mark.parametrize("row_count", [30, 20_000])
def test_padded_quoted_cell_in_a_late_row_is_unquoted(row_count):
    text = "n, town\n" + "1, Leeds\n" * row_count + '2, "Leeds"\n3, "Hull, East"\n'
    assert read_source(text.encode()).frame["town"][-2:].to_list() == ["Leeds", "Hull, East"]


@pytest.mark.parametrize("row_count", [30, 400])
@pytest.mark.parametrize("template", [" {}", "{} ", "\xa0{}"])
@pytest.mark.parametrize("number", [1.0, 10**17 + 1])
def test_padding_preserves_dtype_and_digits(number, template, row_count):
    text = "x,y\n" + f"{number},a\n" * row_count + f"{template.format(number)},b\n"
    column = read_source(text.encode()).frame["x"]
    assert column.equals(pl.Series([number] * (row_count + 1)), check_dtypes=True)


def test_long_integers_stay_exact_with_decimal_commas():
    frame = read_source(b"id;x\n100000000000000001;1,5\n100000000000000002;2,5\nNA;3\n").frame
    assert frame["id"].to_list() == [10**17 + 1, 10**17 + 2, None]


@pytest.mark.parametrize("row_count", [30, 400, 1500])
@pytest.mark.parametrize("separator", ";\t")
@pytest.mark.parametrize("first_cell", ["1", "", "NA"])
@pytest.mark.parametrize("last_cell", ["1,5", "1.234.567"])
def test_decimal_comma_in_the_last_row_implies_point_grouping(
    last_cell, first_cell, separator, row_count
):
    text = f"n;price\n{first_cell};2.125\n" + "1;2.125\n" * row_count + f"{last_cell};2.125\n"
    assert set(read_source(text.replace(";", separator).encode()).frame["price"]) == {2125}


@pytest.mark.parametrize("row_count", [2, 1500])
def test_ip_address_does_not_imply_decimal_commas(row_count):
    text = "ip\tseconds\n" + "10.0.0.1\t12.345\n" * row_count + "192.168.100.200\t12.345\n"
    frame = read_source(text.encode()).frame
    assert set(frame["seconds"]) == {12.345}
    assert frame["ip"][-1] == "192.168.100.200"


@pytest.mark.parametrize("row_count", [0, 5000])
@pytest.mark.parametrize("number", [2**63, 93 * 10**17 + 1, 10**19 - 1, 10**19 + 1, 9 * 10**18 + 1])
def test_integers_of_any_length_retain_their_digits(write_file, row_count, number):
    identifiers = [*range(1, row_count + 1), number, number - 1]
    path = write_file("id,y\n" + "".join(f"{identifier},a\n" for identifier in identifiers))
    assert list(map(str, read_source(path).frame["id"])) == list(map(str, identifiers))
