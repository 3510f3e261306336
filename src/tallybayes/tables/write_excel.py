"""Serializing a table as an xlsx workbook without altering any value."""

import io
from contextlib import suppress
from datetime import date
from pathlib import Path

import polars as pl
lazy import xlsxwriter

from tallybayes.exceptions import InputError
from tallybayes.i18n import Message
from tallybayes.tables.locations import RowLocation, SourceLocation
from tallybayes.tables.parsing.numbers import restore_numbers

MAX_SHEET_ROWS = 1_048_575  # below the header

_MAX_SHEET_COLUMNS = 16_384
_MAX_CELL_LENGTH = 32_767
_EXACT_INTEGER_LIMIT = 1e15
_MAX_SIGNIFICANT_DIGITS = 15
# Excel has no dates before 1900, and counts a February 29 in that year.
_MIN_DATE = date(1900, 3, 1)


def serialize_workbook(frame: pl.DataFrame, scratch_directory: Path) -> bytes:
    """Return a workbook with one sheet. XlsxWriter buffers the rows in `scratch_directory`."""
    if frame.height > MAX_SHEET_ROWS or frame.width > _MAX_SHEET_COLUMNS:
        raise InputError(
            "tables.output.sheet_too_large",
            row_count=frame.height,
            column_count=frame.width,
            max_row_count=MAX_SHEET_ROWS,
            max_column_count=_MAX_SHEET_COLUMNS,
        )
    columns = [_to_excel_column(to_scalar_column(column)) for column in restore_numbers(frame)]
    workbook_options = {
        "constant_memory": True,
        "remove_timezone": True,
        "tmpdir": scratch_directory,
        "default_date_format": "yyyy-mm-dd",
    }
    # The archive is built in memory, because XlsxWriter leaves it open after an error.
    content = io.BytesIO()
    workbook = xlsxwriter.Workbook(content, workbook_options)
    sheet = workbook.add_worksheet()
    try:
        # The default handler converts some strings to formulas and hyperlinks.
        sheet.add_write_handler(str, lambda sheet, *arguments: sheet.write_string(*arguments))
        sheet.freeze_panes(1, 0)
        sheet.write_row(0, 0, frame.columns)
        for row_index, row in enumerate(pl.DataFrame(columns).iter_rows(), 1):
            sheet.write_row(row_index, 0, row)
        workbook.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None  # the underlying OSError
    finally:
        for stream in (sheet.fh, sheet.row_data_fh):  # Windows cannot delete an open file
            with suppress(OSError):
                stream.close()
    return content.getvalue()


def _to_excel_column(column: pl.Series) -> pl.Series:
    """Convert what Excel cannot represent: NaN, infinity, over 15 digits, early dates, times."""
    dtype = column.dtype
    if dtype.is_float():
        return column.cast(pl.String) if column.is_infinite().any() else column.fill_nan(None)
    if dtype.is_integer() and (column.cast(pl.Float64).abs() >= _EXACT_INTEGER_LIMIT).any():
        return column.cast(pl.String)
    if dtype.is_decimal():
        strings = column.cast(pl.String)
        digits = strings.str.replace_all(r"\D", "").str.strip_chars("0")
        return strings if (digits.str.len_bytes() > _MAX_SIGNIFICANT_DIGITS).any() else column
    if dtype in (pl.Datetime, pl.Time) or (dtype == pl.Date and (column < _MIN_DATE).any()):
        return column.cast(pl.String)
    if dtype == pl.String and (is_too_long := column.str.len_chars() > _MAX_CELL_LENGTH).any():
        location = SourceLocation(
            column=column.name, row=RowLocation("row", is_too_long.arg_true()[0] + 1)
        )
        raise location.make_error(Message("tables.output.cell_too_long", limit=_MAX_CELL_LENGTH))
    return column


def to_scalar_column(column: pl.Series) -> pl.Series:
    """Convert nested, binary, object, duration and dictionary columns to strings."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object, pl.Duration):
        strings = [None if value is None else str(value) for value in column.to_list()]
        return pl.Series(column.name, strings, pl.String)
    return column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column
