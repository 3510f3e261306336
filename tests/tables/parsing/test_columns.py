"""Type inference and parsing of single columns."""

import logging

import polars as pl
import pytest

from tallybayes.exceptions import InputError
from tallybayes.tables import ColumnSpec, ReadOptions, read_source, read_table


@pytest.fixture
def parse_cells(write_file):
    """Return a function that parses "|"-separated cells as column `x` of a semicolon file.

    It returns the values and the diagnostic codes.
    """

    def parse_column(cells, *args, **kwargs):
        text = "x;other\n" + "".join(f"{cell};k\n" for cell in cells.split("|"))
        result = read_source(write_file(text), *args, **kwargs)
        return result.frame["x"].to_list(), [diagnostic.code for diagnostic in result.diagnostics]

    return parse_column


@pytest.mark.parametrize(
    ("cells", "expected_values", "expected_codes"),
    [
        ("1,5|2|-0,25", [1.5, 2, -0.25], []),
        ("1,234.5|7", [1234.5, 7], []),
        ("1.234,5|1.000", [1234.5, 1000], []),
        ("1,234,567|1,000", [1234567, 1000], []),
        ("1 234|1'000|$5|−3", [1234, 1000, 5, -3], []),
        ("1.234|2.345", [1.234, 2.345], ["decimal"]),
        ("１２．５|３", [12.5, 3], []),
        ("12.3%|100 %|0", [0.123, 1, 0], ["percent"]),
        ("1|NA|none|-||#DIV/0!|缺失", [1, *[None] * 6], ["missing"]),
        ("007|12", ["007", "12"], ["codes"]),
        ("05|1.5|NA", [5, 1.5, None], ["missing"]),
        ("2|4|more|2|4|more", ["2", "4", "more"] * 2, ["mixed"]),
        ("none|bank|?|NA", ["none", "bank", None, None], ["missing"]),
        ("Yes|yes|YES |yes|no", ["yes"] * 4 + ["no"], ["merged"]),
        ("Y|y|N", ["Y", "Y", "N"], ["merged"]),
        ("AA|Aa|aa", ["AA", "Aa", "aa"], ["kept_apart"]),
        ("A|a|B", ["A", "a", "B"], ["kept_apart"]),
        ("cafe\u0301|café", ["café", "café"], []),
        ("True|false|", [True, False, None], []),
    ],
)
def test_inferred_types(parse_cells, cells, expected_values, expected_codes):
    assert parse_cells(cells) == (expected_values, expected_codes)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("1,234|5,678", r"row 2: .* can be 1234 or 1.234. Set decimal='\.'"),
        (
            "1.5|n/k|2.5",
            r"""row 3: "n/k" is not a number.*na=\('n/k',\).*kinds={'x': 'category'}""",
        ),
        ("170|175|tall|160", '"tall" is not a number'),
        ("1.5|inf", '"inf" is not a number'),
        ("12%|15", "row 3: the value has no % sign"),
    ],
)
def test_ambiguous_values_raise(parse_cells, cells, message):
    with pytest.raises(InputError, match=message):
        parse_cells(cells)


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        ("x;y\n1,234;a\n5,678;b\n", ["--decimal .", "--decimal ,"]),
        ("x;y\n1.5;a\nn/k;b\n2.5;a\n", ["--na n/k", "--kind x=category"]),
    ],
)
def test_command_line_errors_name_flags(cli, write_file, content, advice):
    error_output = cli("inspect", write_file(content), code=2).err
    assert all(flag in error_output for flag in advice), error_output


@pytest.mark.parametrize(
    ("cells", "options", "expected_values"),
    [
        ("1,234|5,678", ReadOptions(decimal=","), [1.234, 5.678]),
        ("1,234|5,678", ReadOptions(decimal="."), [1234, 5678]),
        ("1.234|5", ReadOptions(decimal=","), [1234, 5]),
        ("1.5|n/k|inf", ReadOptions(na=("n/k", "inf")), [1.5, None, None]),
        ("1.5|-999|-999.0", ReadOptions(na=("-999",)), [1.5, None, None]),
        ("red|none", ReadOptions(na=("none",)), ["red", None]),
        ("1||2", ReadOptions(blank="zero"), [1, 0, 2]),
        ("1||n/a|-9", ReadOptions(blank="zero", na=("-9",)), [1, 0, None, None]),
    ],
)
def test_options_resolve_ambiguity(parse_cells, cells, options, expected_values):
    values, _ = parse_cells(cells, options)
    assert values == expected_values


def test_decimal_separator_is_inferred_from_other_columns(write_file):
    assert read_table(write_file("a;b;c\n1,5;1,234;1.234\n")).row(0) == (1.5, 1.234, 1234)
    assert read_table(write_file('a,b\n"1,234",1.234\n')).row(0) == (1234, 1.234)
    assert read_table(write_file('picks,b\n"1,2",1.234\n'))["b"][0] == 1.234


@pytest.mark.parametrize(
    ("cells", "spec", "expected_values"),
    [
        ("007|1|1.0|TRUE", ColumnSpec("category"), ["007", "1", "1.0", "TRUE"]),
        ("2|1|1.0", ColumnSpec("category"), ["2", "1", "1"]),
        ("YES |new|?", ColumnSpec("category", ("yes", "no")), ["yes", "new", None]),
        ("Aa|aa", ColumnSpec("category", ("AA", "Aa")), ["Aa", "aa"]),
        ("NA|1.50|7", ColumnSpec("category", ("NA", "1.5", "007")), ["NA", "1.5", "7"]),
        ("007|true|False|?", ColumnSpec("number"), [7, 1, 0, None]),
        ("NA| Yes|yes|12|", ColumnSpec("text"), ["NA", " Yes", "yes", "12", ""]),
    ],
)
def test_specified_types(parse_cells, cells, spec, expected_values):
    values, _ = parse_cells(cells, column_specs={"x": spec})
    assert values == expected_values


def test_free_text_is_unchanged(parse_cells):
    texts = [
        " A sentence that is long enough to be text",
        "a sentence that is long enough to be text",
        "NA",
        "Another one, which goes on for rather longer",
        "",
    ]
    assert parse_cells("|".join(texts), ReadOptions(na=("NA",))) == (texts, [])


@pytest.mark.parametrize(
    ("cells", "dtype", "expected_values"),
    [
        ("1|1.0|-1||NA", pl.Int64, [1, 1, -1, None, None]),
        ("1.0|2.0", pl.Int64, [1, 2]),
        ("1.5|2", pl.Float64, [1.5, 2]),
        ("01|02", pl.String, ["01", "02"]),
        ("1|2|3|4|none", pl.String, ["1", "2", "3", "4", "none"]),
        ("True|FALSE", pl.Boolean, [True, False]),
    ],
)
def test_label_dtype(write_file, cells, dtype, expected_values):
    text = "x,Y \n" + "".join(f"5,{cell}\n" for cell in cells.split("|"))
    result = read_source(write_file(text), ReadOptions(blank="zero"), label="y")
    assert result.label == "Y"
    assert result.frame["Y"].dtype == dtype
    assert result.frame["Y"].to_list() == expected_values


def test_read_table_logs_diagnostics(write_file, caplog):
    read_table(write_file("a,b\nYes,1\nyes,2\nyes,3\n"))
    message = 'Column "a" has variants of the same category: read "Yes" as "yes".'
    assert caplog.record_tuples == [("tallybayes", logging.WARNING, message)]


def test_diagnostics_and_errors_are_translatable(write_file):
    [diagnostic] = read_source(write_file("a,b\nYes,1\nyes,2\nyes,3\n")).diagnostics
    assert diagnostic.message.translate("zh") == "“a”中的不同写法已合并：“Yes”→“yes”。"
    with pytest.raises(InputError) as error_info:
        read_source(b"x;y\n12%;a\n15;b\n")
    assert "“x”列，第 3 行：该值没有百分号" in error_info.value.message.translate("zh")
