"""The ARFF reader."""

from datetime import date, datetime

import pytest

from tallybayes.exceptions import InputError
from tallybayes.tables import limits, read_table

HEADER = (
    "% comment\n@RELATION r\n@attribute 'a b' numeric\n@attribute c {0,1}\n@attribute y {u,v}\n"
)


@pytest.mark.parametrize("data", ["1.5,0,u\n?,1,v\n", "{0 1.5}\n{0 ?,1 1,2 v}\n"])
def test_dense_and_sparse_rows(write_file, data):
    frame = read_table(write_file(f"{HEADER}@data\n{data}", "weka.txt"))
    assert frame.to_dict(as_series=False) == {"a b": [1.5, None], "c": ["0", "1"], "y": ["u", "v"]}


def test_date_attribute_and_errors(write_file):
    text = HEADER + '@attribute\tday DATE "yyyy-MM-dd"\n@data\n1,0,u,2024-01-02\n'
    assert read_table(write_file(text, "a.arff"))["day"][0] == date(2024, 1, 2)
    with pytest.raises(InputError, match="data row 2"):
        read_table(write_file(text + "1,0", "a.arff"))
    with pytest.raises(InputError, match="header cannot be parsed"):
        read_table(write_file(HEADER, "a.arff"))


@pytest.mark.parametrize("separator", [",", ", ", "\t", "  "])
@pytest.mark.parametrize("data_type", ["integer", "real [0,10]", "REAL[0,10]", "numeric % cm"])
@pytest.mark.parametrize("nominal", ["c{a,b}", "c\t{ 'a', \"b\" } % by eye", "c {a b}"])
def test_declarations_and_separators(write_file, separator, data_type, nominal):
    data = "1.7,a\r\n% note\r\n2.9,b % last\r\n-0.5,a,{1}".replace(",", separator)
    text = f"@relation r\n@attribute x {data_type}\n@attribute {nominal}\n@DATA\n{data}"
    frame = read_table(write_file(text, "a.arff"))
    assert frame.to_dict(as_series=False) == {"x": [1.7, 2.9, -0.5], "c": ["a", "b", "a"]}


def test_quoted_strings_integers_and_date_patterns(write_file):
    header = "@attribute s string\n@attribute n integer\n@attribute d date 'dd/MM/yyyy HH:mm'\n"
    row = r"'it\'s 5%, {ok}\n\\ 你好', 9007199254740993, '02/03/2024 08:30'"
    frame = read_table(write_file(f"@relation r\n{header}@data\n{row}\n", "a.arff"))
    assert frame.rows() == [("it's 5%, {ok}\n\\ 你好", 2**53 + 1, datetime(2024, 3, 2, 8, 30))]


def test_sparse_and_dense_rows_in_one_file(write_file):
    frame = read_table(
        write_file(f"{HEADER}@data\n{{2 v}}\n2.5,1,u\n{{}}\n{{1 1}}, {{1}}\n", "a.arff")
    )
    assert frame.rows() == [(0, "0", "v"), (2.5, "1", "u"), (0, "0", "u"), (0, "1", "u")]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("x,0,u", '"x" does not match the numeric'),
        ("1,0,U", '"U" does not match the nominal'),
        ("1,,u", "2 value"),
        ("1,0,'u", "not closed"),
        ("1,0,u,{3}", "instance weight 3"),
        ("{3 1}", "from 0 to 2"),
        ("{0 1, 0 2}", "distinct indices"),
        ("{0 1", "in braces"),
    ],
)
def test_invalid_row(write_file, row, message):
    with pytest.raises(InputError, match=f"data row 2: .*{message}"):
        read_table(write_file(f"{HEADER}@data\n1,0,u\n{row}\n", "a.arff"))


def test_sparse_expansion_is_limited(write_file, monkeypatch):
    monkeypatch.setattr(limits, "MAX_SPARSE_CELL_COUNT", 10)
    with pytest.raises(InputError, match="1 stored values would expand to 10 rows of 3"):
        read_table(write_file(HEADER + "@data\n{0 1}\n" + "{}\n" * 9, "a.arff"))
    assert read_table(write_file(HEADER + "@data\n" + "1,0,u\n" * 10, "a.arff")).height == 10
