"""Applying an inferred schema to later batches and at prediction."""

import pickle
from datetime import date
from pathlib import Path

import polars as pl
import pytest

import tallybayes as tb
from tallybayes.exceptions import InputError
from tallybayes.tables import (
    Chunk,
    ColumnSpec,
    ReadOptions,
    ReadRequest,
    RowLocation,
    infer_batch_request,
    read_batch,
    read_source,
)


def test_unspecified_and_skipped_columns_are_not_parsed(write_file):
    path = write_file("extra,Age ,id\n1.50,30.0,007\nn/k,41,008\n2.5,50,009\n")
    result = read_source(path, column_specs={"age": ColumnSpec("number")}, specified_only=True)
    assert result.frame.row(1) == ("n/k", 41, "008")
    expected_raw_row = {"extra": "1.50", "age": "30.0", "id": "007"}
    assert result.get_raw_frame().row(0, named=True) == expected_raw_row
    assert read_source(path, skip=["extra"]).frame["extra"][1] == "n/k"


def test_missing_column_error_suggests_the_closest_name(write_file):
    with pytest.raises(InputError, match=r'no column "weight"\. Did you mean "wieght"'):
        read_source(write_file("wieght,b\n1,2\n"), column_specs={"weight": ColumnSpec("number")})


def test_input_schema_applies_to_another_file(write_file):
    options = ReadOptions(na=("n/k",), blank="zero")
    request = ReadRequest(
        column_specs=dict.fromkeys("abc", ColumnSpec("number")),
        input_schema=read_source(write_file("a;b;c\n1,5;2;3\n"), options).input_schema,
    )
    assert read_batch(write_file("a;b;c\n1,234;;n/k\n"), request).frame.row(0) == (1.234, 0, None)


def test_batch_request_fixes_the_types_of_the_first_batch():
    request = ReadRequest(label="6", skip=["note"])
    first_batch = read_batch(
        b"code;size;review;note;empty;y\n007;1,5;Good;a;;yes\n012;2;Bad;b;;no\n", request
    )
    request = pickle.loads(pickle.dumps(infer_batch_request(first_batch, request, ["review"])))
    assert request.label == "y"
    assert request.column_specs == {
        "code": ColumnSpec("category", ("007", "012")),
        "size": ColumnSpec("number"),
        "review": ColumnSpec("text"),
        "y": ColumnSpec("category", ("yes", "no")),
    }
    batch = read_batch(b"code;size;review;note;empty;y\n13;1,234;12;NA;5;YES\n", request)
    assert batch.frame.row(0) == ("13", 1.234, "12", "NA", 5, "yes")


def test_batch_request_treats_dates_as_categories_and_leaves_integer_labels_unspecified():
    request = ReadRequest(label="y")
    chunk = Chunk("a.parquet", pl.DataFrame({"day": [date(2024, 1, 2)], "y": [1]}))
    request = infer_batch_request(read_batch(chunk, request), request, ())
    assert request.column_specs == {"day": ColumnSpec("category", ("2024-01-02",))}


def test_chunk_locations_count_from_the_start_of_the_file():
    def read_chunk(content):
        return read_batch(Chunk("a.csv", content, row_offset=100), ReadRequest())

    result = read_chunk(b"a,b\n1,x\n\n2,y\n")
    assert result.get_row_location(1) == RowLocation("row", 104)
    assert result.diagnostics[0].details == {"count": 1, "row": 103}
    with pytest.raises(InputError, match=r"a\.csv, row 103: the row has 3 cells"):
        read_chunk(b"a,b\n1,x\n2,y,z\n3,w\n")
    with pytest.raises(InputError, match=r'a\.csv, column "a", row 103: "inf"'):
        read_chunk(b"a,b\n1.5,x\ninf,y\n")


def test_prediction_after_headerless_training(write_file):
    request = ReadRequest(
        column_specs={"column_2": ColumnSpec("number"), "column_3": ColumnSpec("category")},
        input_schema=read_source(write_file("a,1,x\nb,2,y\na,3,x\n"), label="1").input_schema,
        specified_only=True,
    )

    def read_features(text):
        return read_batch(write_file(text), request).frame["column_2", "column_3"].rows()

    assert read_features("4,z\n") == read_features("b,4,z\n") == [(4, "z")]
    assert read_features("column_3,column_2\nz,4\n") == [(4, "z")]
    assert read_features(",z\n") == [(None, "z")]
    with pytest.raises(InputError, match="no header and 4 column"):
        read_features("1,2,3,4\n")


def test_positional_matching_requires_header_false(write_file):
    kwargs = {
        "column_specs": dict.fromkeys("ab", ColumnSpec("number")),
        "input_schema": read_source(write_file("a,b,y\n1,2,x\n"), label="y").input_schema,
    }
    with pytest.raises(InputError, match='no column "a", "b"'):
        read_source(write_file("5,7\n6,8\n"), **kwargs)
    assert read_source(write_file("5,7\n"), ReadOptions(header=False), **kwargs).frame["b"][0] == 7


def test_percentage_column_rejects_bare_numbers_at_prediction(cli):
    Path("a.csv").write_text("rate,y\n12%,a\n15.5%,a\n40%,b\n45%,b\n")
    cli("train", "a.csv", "-y", "y", "--model", "gaussian")
    for cell in ("12%", "0.12"):
        Path("b.csv").write_text(f"rate\n{cell}\n")
        assert cli("predict", "model.tb", "b.csv", "--json").json[0]["predicted"] == "a"
    Path("b.csv").write_text("rate\n12\n")
    assert "no % sign" in cli("predict", "model.tb", "b.csv", code=2).err


def test_label_position_may_be_an_integer(examples):
    frame = tb.read_table(examples / "loans.csv", label=7)
    assert frame.equals(tb.read_table(examples / "loans.csv", label="defaulted"))


@pytest.mark.parametrize("separator", [";", "\t"])
def test_training_magnitudes_resolve_a_thousands_point(separator):
    schema = read_source(b"income,ratio\n27600,0.5\n32700,1.25\n").input_schema

    def read_row(text, options=ReadOptions()):  # noqa: B008
        content = text.replace(";", separator).encode()
        return read_source(content, options, input_schema=schema).frame.row(0)

    assert read_row("income;ratio\n67.500;1\n") == (67500, 1)
    assert read_row("income;ratio\n67500;1.250\n") == (67500, 1.25)
    assert read_row("income;ratio\n67.500;0,5\n") == (67500, 0.5)
    with pytest.raises(InputError, match=r'"67\.500" can be 67\.5 or 67500'):
        read_row("income;ratio\n67.500;0.5\n")
    assert read_row("income;ratio\n67.500;0.5\n", ReadOptions(decimal=".")) == (67.5, 0.5)


def test_thousands_point_among_integers_is_ambiguous():
    content = b"rent;y\n950;a\n1.200;b\n"
    with pytest.raises(InputError, match=r'row 3: "1\.200" can be 1\.2 or 1200'):
        read_source(content)
    assert read_source(content, ReadOptions(decimal=",")).frame["rent"].to_list() == [950, 1200]
