"""Detection of the encoding, the dialect and the header of CSV files."""

import csv
import gzip
import io
import json
import subprocess
import sys

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallybayes.exceptions import InputError
from tallybayes.tables import ColumnSpec, RowLocation, limits, read_source, read_table
from tallybayes.tables.readers import csv_scanning, delimited

CSV = "身高,weight,sex\n170,65.5,男生\n175,70.25,男生\n160,50.5,女生\n155,48.5,女生\n"
HEADERLESS_CSV = CSV.split("\n", 1)[1]
EXPECTED_ROWS = [
    (170, 65.5, "男生"),
    (175, 70.25, "男生"),
    (160, 50.5, "女生"),
    (155, 48.5, "女生"),
]
DIALECTS = {
    "bom": CSV.encode("utf-8-sig"),
    "gbk": CSV.encode("gbk"),
    "utf-16": CSV.replace(",", "\t").encode("utf-16"),
    "gzip": gzip.compress(CSV.encode()),
    "crlf": CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "mixed line endings": CSV.replace("\n", "\r", 2),
    "no final newline": CSV.strip(),
    "decimal commas": CSV.replace(",", ";").replace(".", ","),
    "padded cells": CSV.replace(",", " , "),
    "padded quotes": CSV.replace(",男生", ', "男生"'),
    "title": "Spring survey\n\n" + CSV,
    "padded title": "Survey,,\n,,\n" + CSV,
    "export metadata": "Exported,today\nBy,Ann\n" + CSV,
    "column groups": "body,,person\n" + CSV,
    "excel hint": "sep=|\n" + CSV.replace(",", "|"),
    "empty rows": CSV.replace("\n", "\n\n", 2) + ",,\n \n",
    "empty columns": "".join(f",{line},\n" for line in CSV.splitlines()),
    "trailing separators": CSV.replace("生\n", "生,\n"),
}
# Longer than the sample from which the layout is inferred.
LONG_CSV = "x,n,y\n" + "1.5,2,some label\n" * 40_000


def get_codes(result):
    return [diagnostic.code for diagnostic in result.diagnostics]


@pytest.mark.parametrize("label", ["sex", None])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_all_dialects_give_the_same_table(write_file, dialect, label):
    result = read_source(write_file(DIALECTS[dialect]), label=label)
    assert result.frame.schema == {"身高": pl.Int64, "weight": pl.Float64, "sex": pl.String}
    assert result.frame.rows() == EXPECTED_ROWS
    assert result.get_raw_frame().shape == (4, 3)
    assert json.loads(json.dumps(result.input_schema)) == result.input_schema


def test_detected_and_explicit_encodings(write_file):
    assert read_table(write_file("a,b\n1,café\n", encoding="cp1252"))["b"][0] == "café"
    big5_path = write_file("a,b\n1,臺灣\n", encoding="big5")
    assert read_table(big5_path, encoding="big5")["b"][0] == "臺灣"


@pytest.mark.parametrize(
    ("word", "encoding"),
    [("Müller", "cp1252"), ("François", "cp1252"), ("don’t", "cp1252"), ("上海市", "gb18030")],
)
@pytest.mark.parametrize("row_count", [3000, 40_000])
def test_one_non_ascii_word_determines_the_encoding(write_file, word, encoding, row_count):
    text = "id,city,y\n" + "1,London,yes\n" * row_count + f"2,{word},no\n" + "3,Leeds,no\n" * 500
    assert read_table(write_file(text, encoding=encoding))["city"][row_count] == word


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_latin_text_is_not_detected_as_gbk(write_file, encoding):
    path = write_file("name,city\nMüller,Köln\nGrün,Zürich\n", encoding=encoding)
    assert read_table(path)["city"].to_list() == ["Köln", "Zürich"]


def test_utf8_with_rare_symbols_is_detected(write_file):
    assert read_table(write_file("a,b\n1,℃\n"))["b"][0] == "℃"


def test_row_numbers_include_titles_and_empty_rows(write_file):
    result = read_source(write_file("Title\n\na,b,c\n1,2,x\n\n3,4,y\n"))
    assert result.get_row_location(0) == RowLocation("row", 4)
    assert result.get_row_location(1) == RowLocation("row", 6)
    assert get_codes(result) == ["titles", "empty_rows"]
    assert result.description["header_row"] == 3


@pytest.mark.parametrize(
    "text",
    [
        HEADERLESS_CSV,
        "\ufeff" + HEADERLESS_CSV,
        "a,x\nb,y\na,y\nb,x\n",
        "0,1,1\n1,0,0\n1,1,0\n0,0,1\n",
    ],
)
def test_headerless_file_retains_its_first_row(write_file, text):
    result = read_source(write_file(text), label="1")
    assert result.label == "column_1"
    assert result.frame.height == 4
    assert "no_header" in get_codes(result)


@pytest.mark.parametrize(
    ("text", "expected_names"),
    [
        ("0,1,2\n.5,.1,1\n.2,.3,0\n", ["0", "1", "2"]),
        ("city,2019,2020\nOslo,5,6\nRome,7,9\n", ["city", "2019", "2020"]),
        (",text\n0,hello\n1,bye\n", ["column_1", "text"]),
        ("a,a,b\n1,2,3\n4,5,6\n", ["a", "a_2", "b"]),
    ],
)
def test_numeric_empty_and_duplicate_column_names(write_file, text, expected_names):
    frame = read_table(write_file(text))
    assert frame.columns == expected_names
    assert frame.height == 2


def test_header_option_overrides_detection(write_file):
    assert read_table(write_file(HEADERLESS_CSV), header=True).columns == ["170", "65.5", "男生"]
    assert read_table(write_file("a,b\nc,d\n"), header=False).height == 2


@pytest.mark.parametrize("row_count", [0, 40_000])
def test_unbalanced_quotes_in_tsv_do_not_merge_rows(write_file, row_count):
    text = "y\ttext\n" + "1\tsome plain words\n" * row_count + '1\t"Hello\n0\tplain\n1\tbye"\n'
    assert read_table(write_file(text))["text"][row_count:].to_list() == ['"Hello', "plain", 'bye"']


def test_quotes_inside_a_cell_are_literal(write_file):
    frame = read_table(write_file('a,b\n5" nail,1\n"x, y",2\n6" nail,3\n'))
    assert frame["a"].to_list() == ['5" nail', "x, y", '6" nail']


def test_single_column_retains_commas_and_empty_lines(write_file):
    path = write_file('text\nyes, please\n\n"No", he said\n')
    result = read_source(path, column_specs={"text": ColumnSpec("text")})
    assert result.frame["text"].to_list() == ["yes, please", "", '"No", he said']
    assert read_table(write_file("x\n\n1\n\n2\n\n"))["x"].to_list() == [None, 1, None, 2, None]
    assert read_table(write_file("x\n1\n2\n\n"))["x"].to_list() == [1, 2]


def test_overflowing_text_is_joined(write_file):
    lines = [f"ham,this is message number {index} of many,," for index in range(20)]
    frame = read_table(write_file("\n".join(["v1,v2,,", *lines, "spam,one, two,3"])))
    assert frame.row(-1) == ("spam", "one, two,3")


def test_short_row_is_padded_with_a_diagnostic(write_file):
    result = read_source(write_file("a,b,c\n1,2,3\n4,5\n6,7,8\n"))
    assert result.frame.row(1) == (4, 5, None)
    assert get_codes(result) == ["short_rows"]
    assert result.diagnostics[0].details["row"] == 3


@pytest.mark.parametrize(
    ("last_line", "expected_row"),
    [("NA,2.5,b", (None, 2.5, "b")), ("1,9007199254740993,b", (1, 2**53 + 1, "b"))],
)
def test_dtype_change_after_the_sample(write_file, last_line, expected_row):
    assert read_table(write_file(f"{LONG_CSV}{last_line}\n")).row(-1) == expected_row


def test_non_utf8_bytes_after_the_sample(write_file):
    assert read_table(write_file(f"{LONG_CSV}1,2,男生\n", encoding="gbk"))["y"][-1] == "男生"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "the table is empty"),
        (" \n\n", "the table is empty"),
        ("a,b\n", "no rows"),
        (bytes(range(256)) * 9, "binary"),
        (b"\0\1\2\3" * 99, "binary"),
        (gzip.compress(CSV.encode())[:-9], "gzip file is truncated"),
        (b"PK\3\4 and no more", "not a valid Excel workbook"),
        (b"PAR1\x15\x04", "Parquet file is truncated"),
        ("a,b,c\n1,2,3\n4,5", "row 3: the file ends after 2 of 3"),
        ('a,b\n1,"whole"\n2,"cut sh', "row 3: a quoted cell is not closed"),
        ("a,b\n1,x\n2,y,z\n3,w\n", "row 3: the row has 3 cells"),
        (LONG_CSV + "1,2,a,b\n", "row 40002: the row has 4 cells"),
        (LONG_CSV + "n/k,2,a\n", r"""column "x", row 40002: "n/k" is not a number.*na=\('n/k',"""),
        ("a,b,y\ncm,kg,\n1.5,2,u\n2.5,3,v\n", "row 2: .* one header row"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_errors_name_the_file_and_the_cause(write_file, content, message):
    with pytest.raises(InputError, match=f"data.csv.*{message}"):
        read_source(write_file(content))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encoding": "klingon"}, "encoding must be the name of a text encoding.*klingon"),
        ({"encoding": "ascii"}, "not valid ascii text"),
        ({"separator": '"'}, "without quotation marks"),
        ({"decimal": ";"}, 'decimal must be "." or ",", got ";"'),
        ({"blank": "one"}, 'blank must be "missing" or "zero", got "one"'),
        ({"sheet": "1"}, "not a workbook"),
        ({"query": "SELECT 1"}, "not a database"),
        ({"label": "sx"}, 'Did you mean "sex"'),
        ({"kinds": {"sex": "catgory"}}, 'Did you mean "category"'),
    ],
)
def test_invalid_options(write_file, options, message):
    with pytest.raises(InputError, match=message):
        read_table(write_file(CSV), **options)


@pytest.mark.parametrize(
    ("limit_name", "content"),
    [
        ("MAX_COLUMN_COUNT", CSV),
        ("MAX_CELL_BYTES", CSV),
        ("MAX_DECOMPRESSED_BYTES", DIALECTS["gzip"]),
    ],
    ids=["columns", "cell", "decompressed"],
)
def test_size_limits(write_file, monkeypatch, limit_name, content):
    monkeypatch.setattr(limits, limit_name, 2)
    with pytest.raises(InputError, match="limit"):
        read_source(write_file(content))


def test_missing_file_error_suggests_the_closest_name(write_file):
    with pytest.raises(InputError, match=r'Did you mean "data\.csv"'):
        read_source(write_file(CSV).with_name("dta.csv"))


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(DIALECTS["gbk"])))
    assert read_source("-").frame.rows() == EXPECTED_ROWS


@given(st.lists(st.text(' ,;\t"\r\nab中', max_size=12), min_size=1, max_size=8))
def test_text_round_trip(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("texts") / "texts.csv"
    with path.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([("text", "y"), *((text, 1) for text in texts)])
    result = read_source(path, label="y", column_specs={"text": ColumnSpec("text")})
    assert result.frame["text"].to_list() == texts


@pytest.mark.parametrize(
    ("statement", "also_excluded"),
    [
        ("import tallybayes.tables.read, tallybayes.tables.write", set()),
        ("from tallybayes.tables import ReadOptions, ReadRequest", {"polars", "numpy"}),
    ],
)
def test_import_defers_heavy_dependencies(statement, also_excluded):
    excluded = {
        "sklearn",
        "scipy",
        "pandas",
        "numba",
        "python_calamine",
        "xlsxwriter",
        "sqlalchemy",
    }
    command = [sys.executable, "-c", f"import sys; {statement}; print(*sys.modules)"]
    modules = subprocess.run(command, capture_output=True, check=True, text=True).stdout.split()
    assert not (excluded | also_excluded).intersection(modules)


def test_sentences_with_occasional_commas_are_one_column(write_file):
    lines = ["hello there, friend", "free money now", "see you at 5, ok", "win a prize"]
    assert read_table(write_file("\n".join(lines)), header=False)["column_1"].to_list() == lines


@pytest.mark.parametrize("float_column_count", [0, 24])
@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("cell", ["007", '"007"', " 007", "00", "0", "0.5", "1" * 21, "NA"])
def test_type_inference_is_independent_of_row_order(
    write_file, monkeypatch, cell, separator, float_column_count
):
    monkeypatch.setattr(delimited, "_SAMPLE_BYTES", 1000)
    monkeypatch.setattr(csv_scanning, "_BLOCK_BYTES", 7)
    header = separator.join(["n", "code", *(f"x{index}" for index in range(float_column_count))])
    floats = ["1.5"] * float_column_count
    lines = [separator.join(["3", code, *floats]) for code in [cell, *["12"] * 400]]
    cell_first = read_source(write_file("\n".join([header, *lines])))
    cell_last = read_source(write_file("\n".join([header, *reversed(lines)])))
    assert cell_last.frame.schema == cell_first.frame.schema
    assert cell_last.frame.reverse().equals(cell_first.frame)
    assert cell_last.diagnostics == cell_first.diagnostics


@pytest.mark.parametrize("name", ["x^2", "x\u0680"])
def test_header_that_starts_with_the_zlib_magic_number(write_file, name):
    frame = read_table(write_file(f"{name},y\n" + "4,2\n" * 500))
    assert frame.rows(named=True) == [{name: 4, "y": 2}] * 500


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_point_grouped_millions_imply_decimal_commas(write_file, encoding):
    path = write_file("a;b\n1.234.567;4.401\n", encoding=encoding)
    assert read_table(path).row(0) == (1234567, 4401)


def test_quotes_inside_cells_after_the_sample_are_literal(write_file):
    frame = read_table(write_file(f'{LONG_CSV}1,2,5" nail\n1,2,plain\n1,2,6" nail\n'))
    assert frame["y"][-3:].to_list() == ['5" nail', "plain", '6" nail']


def test_memory_mapping_does_not_change_the_result(write_file, monkeypatch):
    path = write_file(f'{LONG_CSV}1,,"a,\nb"\n2,3,\n')
    expected = read_source(path)
    monkeypatch.setattr("tallybayes.tables.readers.content._MIN_MAPPED_BYTES", 1)
    result = read_source(path)
    assert result.frame.equals(expected.frame)
    assert result.get_raw_frame().tail(2).rows() == [("1", None, "a,\nb"), ("2", "3", None)]


def test_nan_label_after_the_sample_is_reported(write_file):
    result = read_source(write_file(f"{LONG_CSV}nan,2,b\n"), label="x")
    assert result.frame["x"][-1] is None
    assert get_codes(result) == ["missing"]
