"""Values are merged or converted only on evidence."""

import polars as pl
import pytest

from tallybayes.exceptions import InputError
from tallybayes.tables import (
    ColumnSpec,
    ReadRequest,
    infer_batch_request,
    read_batch,
    read_source,
    read_table,
)


def make_csv(cells):
    return ("x;other\n" + "".join(f"{cell};k\n" for cell in cells)).encode()


def parse_cells(cells, **kwargs):
    return read_source(make_csv(cells), **kwargs).frame["x"].to_list()


@pytest.mark.parametrize("label", [None, "x"])
@pytest.mark.parametrize(
    "cells",
    [
        ["Co", "CO"] * 20,
        ["mW"] * 30 + ["MW"] * 10,
        ["No", "NO", "CO"] * 20,
        ["m²", "m2"] * 20,
        ["250", "250.0", "250.00", "V58", "V45", "E878"] * 5,
        ["NA", "EU", "AS"] * 20,
        ["NA", "EMEA", "APAC"] * 20,
    ],
)
def test_distinct_values_stay_distinct(cells, label):
    assert parse_cells(cells, label=label) == cells


@pytest.mark.parametrize(
    ("cells", "expected_values"),
    [
        (["red"] * 40 + ["Red"] * 3, {"red"}),
        (["Yes", "yes", "No", "no"] * 9, {"Yes", "No"}),
        (["A1", "Ａ１"] * 9, {"A1"}),
        (["YES", "NO", "NA"] * 9, {"YES", "NO", None}),
        (["red", "blue", "NA"] * 9, {"red", "blue", None}),
    ],
)
def test_variants_merge_on_evidence(cells, expected_values):
    assert set(parse_cells(cells)) == expected_values


def test_missing_word_diagnostic_names_the_parameter_that_keeps_it():
    cells = ["Europe", "Asia", "NA"]
    [diagnostic] = read_source(make_csv(cells), label="x").diagnostics
    assert "kinds={'x': 'category'}" in diagnostic.text
    assert read_table(make_csv(cells), label="x", kinds={"x": "category"})["x"].to_list() == cells


def test_declared_kind_keeps_rare_variants():
    cells = ["red"] * 40 + ["Red"]
    assert parse_cells(cells, column_specs={"x": ColumnSpec("category")}) == cells


@pytest.mark.parametrize("label", [None, "x"])
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_parquet_strings_are_exact(tmp_path, dtype, label):
    cells = ["red"] * 40 + ["Red", "red ", "NA", "null"]
    pl.DataFrame({"x": cells}, {"x": dtype}).write_parquet(tmp_path / "a.parquet")
    assert read_table(tmp_path / "a.parquet", label=label)["x"].to_list() == cells


def test_arff_classes_that_differ_in_case(write_file):
    cells = ["hid"] * 40 + ["hId", "NULL"]
    header = "@relation r\n@attribute a numeric\n@attribute y {hid,hId,NULL}\n@data\n"
    path = write_file(header + "".join(f"1,{cell}\n" for cell in cells), "a.arff")
    assert read_table(path, label="y")["y"].to_list() == cells


@pytest.mark.parametrize(
    ("known_categories", "cells", "expected_values"),
    [
        (("Co", "CO", "Ni"), ["CO", "Co", "NI"], ["CO", "Co", "NI"]),
        (("250", "250.0", "V58"), ["250.0", "250.00"], ["250.0", "250.00"]),
        (("250", "V58"), ["250.0"], ["250"]),
        (("true", "maybe"), ["TRUE"], ["true"]),
        (("+/-", "=a"), ["'+/-", "'=a"], ["+/-", "=a"]),
    ],
)
def test_matching_known_categories(known_categories, cells, expected_values):
    column_specs = {"x": ColumnSpec("category", known_categories)}
    assert parse_cells(cells, column_specs=column_specs) == expected_values


@pytest.mark.parametrize("later_cells", [["CO"] * 30, ["CO", "Co", "Co"], ["250.0"] * 9])
def test_later_batch_merges_variants_like_one_file(later_cells):
    first_cells = ["Co", "Ni", "250"] * 30
    request = infer_batch_request(read_source(make_csv(first_cells)), ReadRequest(), ())
    values = read_batch(make_csv(later_cells), request).frame["x"].to_list()
    assert values == parse_cells(first_cells + later_cells)[len(first_cells) :]


@pytest.mark.parametrize(
    ("cells", "message"),
    [(["$5", "€5"], "row 3: .* several currencies"), (["12%", "0.5"], "row 3: .* no % sign")],
)
def test_mixed_units_raise(cells, message):
    with pytest.raises(InputError, match=message):
        parse_cells(cells)


def test_read_table_drops_columns_without_parsing_them(tmp_path):
    path = tmp_path / "a.parquet"
    pl.DataFrame({"tags": [[1], [2]], "x": [1, 2]}).write_parquet(path)
    with pytest.raises(InputError, match=r"drop=\['tags'\]"):
        read_table(path)
    assert read_table(path, drop=["tags"]).columns == ["x"]
    with pytest.raises(InputError, match='Did you mean "tags"'):
        read_table(path, drop=["tags", "tagz"])


def test_read_table_rejects_a_frame():
    with pytest.raises(InputError, match=r"source must be a path.*got DataFrame"):
        read_table(pl.DataFrame({"x": [1]}))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (
            "编号,常数,备注\n" + "".join(f"{index},self-employed,差\n" for index in range(800)),
            "gbk",
        ),
        ("a,b,c\n1,2,否\n", "gbk"),
        ("a,b,c\n1,2,São\n", "cp1252"),
        ("a,b,c\n1,2,°C\n", "cp1252"),
    ],
    ids=range(4),
)
def test_few_non_ascii_words_determine_the_encoding(text, encoding):
    assert read_table(text.encode(encoding)).equals(read_table(text.encode()))


def test_long_decimal_identifiers_keep_every_digit(tmp_path):
    cells = ["12345678901234567890", "12345678901234567891"]
    pl.DataFrame({"x": cells}).cast(pl.Decimal(20, 0)).write_parquet(tmp_path / "a.parquet")
    assert read_table(tmp_path / "a.parquet")["x"].to_list() == cells
