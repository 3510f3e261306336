"""Sheet selection and cell values of workbooks."""

from contextlib import contextmanager
from datetime import date
from decimal import Decimal

import polars as pl
import pytest
import xlsxwriter

from tallybayes.exceptions import InputError
from tallybayes.tables import ColumnSpec, RowLocation, read_source, read_table, write_table


@pytest.fixture
def workbook_path(tmp_path):
    sheets = {
        "readme": [["Read me"], ["Measured in spring"]],
        "empty": [],
        "train": [["Title"], [], ["x", "code", "y"], [1.25e-12, "007", "a"], ["NA", "010", "b"]],
        "new": [["w", "z"], [0.1234567890123, "1,5"], [1.234, 2]],
    }
    path = tmp_path / "book.xlsx"
    with xlsxwriter.Workbook(path) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for row_index, row in enumerate(rows, 1):
                sheet.write_row(row_index, 1, row)
    return path


@pytest.mark.parametrize("label", ["y", None])
def test_sheet_with_the_label_is_selected(workbook_path, label):
    result = read_source(workbook_path, label=label)
    assert result.frame.rows() == [(1.25e-12, "007", "a"), (None, "010", "b")]
    assert result.description["sheet"] == "train"
    assert result.get_row_location(0) == RowLocation("row", 5)


def test_sheet_with_the_specified_columns_is_selected(workbook_path):
    column_specs = dict.fromkeys("wz", ColumnSpec("number"))
    result = read_source(workbook_path, column_specs=column_specs, specified_only=True)
    assert result.frame.rows() == [(0.1234567890123, 1.5), (1.234, 2)]
    assert result.get_raw_frame().rows() == [(0.1234567890123, "1,5"), (1.234, "2")]


def test_sheet_by_name_or_position(workbook_path):
    assert read_table(workbook_path, sheet="4").equals(read_table(workbook_path, sheet="NEW"))
    with pytest.raises(InputError, match='Did you mean "train"'):
        read_table(workbook_path, sheet="trian")
    with pytest.raises(InputError, match=r'none of the sheets .* Did you mean "code"'):
        read_table(workbook_path, label="cod")


def test_error_location_includes_the_sheet(workbook_path):
    with pytest.raises(InputError, match=r'book\.xlsx, sheet "train", column "y", row 5: "a" is'):
        read_table(workbook_path, kinds={"y": "number"})
    with pytest.raises(InputError, match=r'book\.xlsx, sheet "empty": the table is empty'):
        read_table(workbook_path, sheet="empty")


def test_point_grouped_text_cells_require_decimal_commas(tmp_path):
    path = tmp_path / "data.xlsx"
    frame = pl.DataFrame(
        {"text": ["27.600", "1.234"], "number": [27.6, 1.234], "fraction": ["0,5", "0,25"]}
    )
    frame.write_excel(path)
    assert read_table(path).rows() == [(27600, 27.6, 0.5), (1234, 1.234, 0.25)]
    frame.drop("fraction").write_excel(path)
    assert read_table(path).rows() == [(27.6, 27.6), (1.234, 1.234)]


@pytest.fixture
def create_sheet(tmp_path):
    """Return a context manager that yields a workbook at `data.xlsx`, and a sheet with `rows`."""

    @contextmanager
    def open_sheet(rows, **options):
        with xlsxwriter.Workbook(tmp_path / "data.xlsx", options) as workbook:
            sheet = workbook.add_worksheet("data")
            for row_index, row in enumerate(rows):
                sheet.write_row(row_index, 0, row)
            yield workbook, sheet

    return open_sheet


def test_merged_value_is_in_every_row_and_a_merged_note_is_skipped(create_sheet):
    rows = [["site", "size", "ok"], *([None, size, "yes"] for size in (1, 2, 3, 4))]
    with create_sheet(rows) as (workbook, sheet):
        sheet.merge_range("A2:A4", "north")
        sheet.merge_range("A6:C6", "Measured in spring")
    result = read_source(workbook.filename)
    assert result.frame["site"].to_list() == ["north", "north", "north", None]
    assert [diagnostic.code for diagnostic in result.diagnostics] == ["section_titles"]


@pytest.mark.parametrize(
    ("label", "name"), [(None, "size width"), ("ok", "size width"), ("width", "width")]
)
def test_merged_header_rows_are_joined(create_sheet, label, name):
    rows = [[], [], [None, "height", "width"], [1, "low", "thin", "yes"], [2, "high", "wide", "no"]]
    with create_sheet(rows) as (workbook, sheet):
        sheet.merge_range("A1:D1", "Survey")
        sheet.merge_range("A2:A3", "id")
        sheet.merge_range("B2:C2", "size")
        sheet.merge_range("D2:D3", "ok")
    frame = read_table(workbook.filename, label=label)
    assert frame.columns == ["id", "size height", name, "ok"]
    assert frame.height == 2


def test_hidden_sheet_is_read_only_on_request(create_sheet):
    with create_sheet([["x", "old"], [1, "a"]]) as (workbook, hidden_sheet):
        sheet = workbook.add_worksheet("current")
        sheet.write_row(0, 0, ["x", "y"])
        sheet.write_row(1, 0, [2, "b"])
        sheet.activate()
        hidden_sheet.hide()
    assert read_table(workbook.filename).rows() == [(2, "b")]
    assert read_table(workbook.filename, sheet="1").rows() == [(2, "b")]
    assert read_table(workbook.filename, sheet="data").rows() == [(1, "a")]
    with pytest.raises(InputError, match='hidden sheets "data"'):
        read_table(workbook.filename, label="old")


@pytest.mark.parametrize("cell", ["XFD200", "C1048576"])
def test_distant_cell_is_named(create_sheet, cell):
    with create_sheet([["x", "y"], [1, "a"], [2, "b"]]) as (workbook, sheet):
        sheet.write(cell, "note")
    with pytest.raises(InputError, match=f'sheet "data": cell {cell} extends'):
        read_table(workbook.filename)


def test_distant_cell_with_only_a_style_is_ignored(create_sheet):
    with create_sheet([["x", "y"], [1, "a"]]) as (workbook, sheet):
        sheet.write_blank("XFD200", None, workbook.add_format({"bold": True}))
    assert read_table(workbook.filename).rows() == [(1, "a")]


@pytest.mark.parametrize("date_1904", [False, True])
def test_times_and_durations_have_no_date(create_sheet, date_1904):
    with create_sheet([["start", "duration"]], date_1904=date_1904) as (workbook, sheet):
        sheet.write("A2", 8.5 / 24, workbook.add_format({"num_format": "hh:mm"}))
        sheet.write("B2", 1.5, workbook.add_format({"num_format": "[h]:mm"}))
    assert read_source(workbook.filename).get_raw_frame().rows() == [("08:30:00", 36 * 3600)]


@pytest.mark.parametrize("placeholder", ["", 0])
def test_formula_without_a_saved_value_is_an_error_if_it_is_used(create_sheet, placeholder):
    with create_sheet([["x", "double", "y"], [1, None, "a"]]) as (workbook, sheet):
        sheet.write_formula("B2", "=2*A2", None, placeholder)
    with pytest.raises(InputError, match='column "double": cell B2 has a formula without'):
        read_table(workbook.filename)
    assert read_source(workbook.filename, skip=["double"]).frame.height == 1
    column_specs = {"x": ColumnSpec("number")}
    result = read_source(workbook.filename, column_specs=column_specs, specified_only=True)
    assert result.frame.height == 1


def test_saved_formula_values_are_read(create_sheet):
    with create_sheet([["x", "double"], [0], [1]]) as (workbook, sheet):
        sheet.write_formula("B2", "=2*A2", None, 0)
        sheet.write_formula("B3", "=2*A3", None, 2)
    assert read_table(workbook.filename).rows() == [(0, 0), (1, 2)]


@pytest.mark.parametrize("total", [5, "=SUM(B2:B3)"])
def test_total_row_is_skipped(create_sheet, total):
    with create_sheet([["name", "size"], ["a", 2], ["b", 3], ["Total", total]]) as (workbook, _):
        pass
    assert read_table(workbook.filename).rows() == [("a", 2), ("b", 3)]


def test_long_decimals_and_early_dates_are_written_exactly(tmp_path):
    identifiers = ["12345678901234567890", "12345678901234567891"]
    frame = pl.DataFrame(
        {
            "id": list(map(Decimal, identifiers)),
            "day": [date(1899, 12, 30), date(1850, 6, 1)],
            "price": [Decimal("1.50"), Decimal("2.25")],
        }
    )
    write_table(frame, tmp_path / "out.xlsx")
    assert read_source(tmp_path / "out.xlsx").get_raw_frame().rows() == [
        (identifiers[0], "1899-12-30", 1.5),
        (identifiers[1], "1850-06-01", 2.25),
    ]
