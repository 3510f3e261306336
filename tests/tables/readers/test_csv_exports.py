"""Delimited text from R, Orange and other programs, and formats that are only named."""

import pytest

from tallybayes.exceptions import InputError
from tallybayes.tables import ReadOptions, read_source, read_table

R_TABLE = '"size" "ok"\n"1" 2.5 "no"\n"2" 7.25 "yes"\n"3" 3.5 "no"\n'


@pytest.mark.parametrize("label", [None, "ok"])
@pytest.mark.parametrize(
    "text",
    [
        *(R_TABLE.replace(" ", separator) for separator in " \t,;"),
        R_TABLE.replace(" ", "\t").replace('"', ""),
    ],
)
def test_r_row_names(write_file, text, label):
    frame = read_table(write_file(text, "a.txt"), label=label)
    assert frame.columns == ["column_1", "size", "ok"]
    assert frame.rows() == [(1, 2.5, "no"), (2, 7.25, "yes"), (3, 3.5, "no")]


def test_unquoted_decimal_commas_are_not_row_names(write_file):
    with pytest.raises(InputError, match="the row has 3 cells"):
        read_table(write_file("size,ok\n2,5,no\n7,25,yes\n"), label="ok")


@pytest.mark.parametrize("padded_index", [0, 2])
def test_padding_tabs(write_file, padded_index):
    lines = ["1.5\t2\ta", "2.5\t3\tb", "3.5\t4\ta", "4.5\t5\tb"]
    lines[padded_index] = lines[padded_index].replace("\t", "\t\t", 1)
    frame = read_table(write_file("\n".join(lines), "a.txt"))
    assert frame.rows() == [(1.5, 2, "a"), (2.5, 3, "b"), (3.5, 4, "a"), (4.5, 5, "b")]


def test_empty_cells_between_tabs_are_not_padding(write_file):
    frame = read_table(write_file("a\tb\tc\n1\t\t2\n3\t4\n5\t6\t\n", "a.txt"))
    assert frame.rows() == [(1, None, 2), (3, 4, None), (5, 6, None)]


@pytest.mark.parametrize("separator", ["_!_", "::", "，", "|"])
def test_specified_separator_also_applies_to_later_files(write_file, separator):
    path = write_file('x@word\n1@a,b\n2@"c"\n'.replace("@", separator))
    result = read_source(path, ReadOptions(separator=separator))
    assert result.frame.rows() == [(1, "a,b"), (2, "c")]
    assert read_source(path, input_schema=result.input_schema).frame.equals(result.frame)


@pytest.mark.parametrize("types", ["continuous\tdiscrete\tdiscrete\tcontinuous", "c\t1 2\td\tc"])
def test_orange_header(write_file, types):
    text = f"size\tgrade\tok\tscore\n{types}\n\t\tclass\tmeta\n2.5\t1\tno\t0\n?\t2\tyes\t1\n"
    result = read_source(write_file(text, "a.tab"))
    assert result.label == "ok"
    assert result.frame.rows() == [(2.5, "1", "no"), (None, "2", "yes")]
    assert result.get_row_location(0).position == 4
    assert "score" in read_table(write_file(text, "a.tab"), kinds={"score": "number"}).columns


def test_single_letters_are_not_an_orange_header(write_file):
    assert read_table(write_file("cap,stem\nc,d\nm,c\nc,d\n")).height == 3


@pytest.mark.parametrize(
    ("content", "format_name"),
    [
        ("<html><body><table><tr><td>a</td></tr></table>", "HTML"),
        ('<?xml version="1.0"?>\n<Workbook>', "XML"),
        ("--\n-- PostgreSQL database dump\n--\n", "SQL dump"),
        (b"RDX3\nX\n\0\0\0\3", "R data"),
    ],
)
def test_unsupported_format_is_named(write_file, content, format_name):
    with pytest.raises(InputError, match=f"format {format_name}, which is not supported"):
        read_table(write_file(content, "export.xls"))


@pytest.mark.parametrize("separator", " \t,")
def test_backslash_escapes_in_quoted_cells(write_file, separator):
    rows = [['"text"', '"y"'], [r'"say \"hi\""', '"a"'], [r'"C:\new"', r"\N"]]
    path = write_file("".join(separator.join(row) + "\n" for row in rows), "a.txt")
    assert read_table(path).rows() == [('say "hi"', "a"), (r"C:\new", None)]
