"""The reader of xlsx and xls workbooks."""

import io
import zipfile
import zlib
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from decimal import Decimal
lazy from xml.etree.ElementTree import ParseError

import polars as pl
lazy import python_calamine

from tallybayes.diagnostics import Diagnostic
from tallybayes.exceptions import suggest_name
from tallybayes.tables.column_names import find_name, match_names
from tallybayes.tables.locations import EmptyTableError, ReadError
from tallybayes.tables.parsing.numbers import restore_numbers
from tallybayes.tables.readers.content import FileContent
from tallybayes.tables.readers.grid import build_table_from_grid, drop_rows
from tallybayes.tables.readers.header import (
    HEADER_SAMPLE_ROWS,
    HeaderLayout,
    MergedRange,
    detect_header,
)
from tallybayes.tables.readers.summary_rows import is_summary_caption
from tallybayes.tables.readers.xlsx_scanning import CellReference, XlsxScanner
from tallybayes.tables.results import RawTable, SourceDescription
from tallybayes.tables.schema import ReadRequest

_ZIP_MAGIC = b"PK\x03\x04"
_OLE_MAGIC = b"\xd0\xcf\x11\xe0"
_MIN_POSITIONAL_FLOAT = 1e-9
_MIN_SECTION_TITLE_COLUMNS = 3


@dataclass(frozen=True)
class _Sheet:
    """The cells of a sheet as strings, from its first row and its first non-empty column."""

    name: str
    rows: list[list[str]]
    first_column_index: int
    merged_ranges: list[MergedRange]
    uncalculated_cells: list[CellReference]


@dataclass(frozen=True)
class _SheetTable:
    """A sheet, and the table in it."""

    sheet: _Sheet
    layout: HeaderLayout
    table: RawTable


def is_workbook(content: FileContent) -> bool:
    """Return whether `content` starts like an xlsx or xls container."""
    return content[:4] in (_ZIP_MAGIC, _OLE_MAGIC)


def read_workbook(content: bytes, request: ReadRequest) -> RawTable:
    """Read the requested sheet, or else the first visible sheet that has the required columns."""
    try:
        scanner = XlsxScanner(content) if content.startswith(_ZIP_MAGIC) else None
        with python_calamine.load_workbook(io.BytesIO(content)) as workbook:
            sheet_names = _get_candidate_sheets(workbook, request.options.sheet)
            selected = _select_sheet(workbook, scanner, sheet_names, request)
            all_names = workbook.sheet_names
    except (python_calamine.CalamineError, zipfile.BadZipFile, zlib.error, ParseError) as error:
        raise ReadError("tables.excel.invalid_workbook") from error
    except BaseException as error:
        if type(error).__name__ != "PanicException":  # PyO3 does not export this class
            raise
        raise ReadError("tables.excel.invalid_workbook") from error
    _check_formulas(selected, request)
    table = selected.table
    table.description["sheets"] = all_names
    if len(all_names) > 1 and request.options.sheet is None:
        details = {"sheet": selected.sheet.name, "sheets": all_names}
        table.diagnostics.insert(0, Diagnostic("tables.sheet", details=details))
    return table


def _get_candidate_sheets(
    workbook: python_calamine.CalamineWorkbook, requested_sheet: str | None
) -> list[str]:
    """Return the visible sheets or the requested one. Positions count visible sheets first."""
    visible_names = [
        sheet.name
        for sheet in workbook.sheets_metadata
        if sheet.visible == python_calamine.SheetVisibleEnum.Visible
    ]
    sheet_names = list(dict.fromkeys([*visible_names, *workbook.sheet_names]))
    if requested_sheet is None:
        return visible_names or sheet_names
    sheet_name = find_name(requested_sheet, sheet_names)
    if sheet_name is None:
        suggestion = suggest_name(requested_sheet, sheet_names)
        raise ReadError("tables.excel.sheet_not_found", name=requested_sheet, suggestion=suggestion)
    return [sheet_name]


def _select_sheet(
    workbook: python_calamine.CalamineWorkbook,
    scanner: XlsxScanner | None,
    sheet_names: list[str],
    request: ReadRequest,
) -> _SheetTable:
    """Return the first suitable sheet, or else the first with the most required columns."""
    required_names = request.required_names
    candidates = []
    errors = []
    for sheet_name in sheet_names:
        sheet = _load_sheet(workbook, scanner, sheet_name)
        try:
            candidate = _extract_table(sheet, request)
        except ReadError as error:
            # A workbook without a readable sheet is invalid, even as one of several input files.
            sheet_error = ReadError(error.message.key, **error.message.values)
            errors.append(sheet_error.add_location(sheet=sheet_name))
            continue
        if _is_suitable_sheet(candidate.table.frame, required_names):
            return candidate
        candidates.append(candidate)
    if not candidates:
        raise errors[0] if errors else ReadError("tables.excel.no_sheets")
    match_counts = [_count_matches(item.table.frame, required_names) for item in candidates]
    if required_names and not any(match_counts):
        column_names = [name for item in candidates for name in item.table.frame.columns]
        name = required_names[-1]
        suggestion = suggest_name(name, column_names)
        hidden_names = [other for other in workbook.sheet_names if other not in sheet_names]
        if hidden_names and request.options.sheet is None:
            raise ReadError(
                "sheets.column_not_visible", sheets=hidden_names, name=name, suggestion=suggestion
            )
        if len(candidates) > 1:
            raise ReadError(
                "tables.excel.column_not_found",
                sheets=sheet_names,
                name=name,
                suggestion=suggestion,
            )
    return candidates[match_counts.index(max(match_counts))]


def _is_suitable_sheet(frame: pl.DataFrame, required_names: list[str]) -> bool:
    if not frame.height:
        return False
    if not required_names:
        return frame.width > 1  # a single column is more likely documentation than data
    return _count_matches(frame, required_names) == len(required_names)


def _count_matches(frame: pl.DataFrame, required_names: list[str]) -> int:
    return len(match_names(required_names, frame.columns))


def _load_sheet(
    workbook: python_calamine.CalamineWorkbook, scanner: XlsxScanner | None, name: str
) -> _Sheet:
    try:
        uncalculated_cells = scanner.scan_sheet(name) if scanner else []
    except ReadError as error:
        raise error.add_location(sheet=name) from None
    try:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
        corners = sheet.merged_cell_ranges
    except python_calamine.MergedCellsNotSupported:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        corners = []
    first_row_index, first_column_index = sheet.start or (0, 0)
    width = sheet.width
    rows = [[""] * width for _ in range(first_row_index)]
    rows.extend(list(map(_format_cell, row)) for row in sheet.to_python())
    merged_ranges = []
    for (top, left), (bottom, right) in corners:
        row_indices = range(top, min(bottom + 1, len(rows)))
        columns = range(left - first_column_index, min(right - first_column_index + 1, width))
        if row_indices and columns and columns.start >= 0 and rows[top][columns.start]:
            merged_ranges.append(MergedRange(row_indices, columns))
    return _Sheet(name, rows, first_column_index, merged_ranges, uncalculated_cells)


def _format_cell(value: object) -> str:
    """Format a cell without rounding. Dates and times are ISO 8601, and durations are seconds.

    >>> [_format_cell(value) for value in (2.0, 1e-5, True, time(8, 30), timedelta(hours=36))]
    ['2', '0.00001', 'true', '08:30:00', '129600']
    """
    match value:
        case str():
            return value
        case float():
            if value.is_integer():
                return str(int(value))
            text = repr(value)
            is_positional = "e" in text and abs(value) >= _MIN_POSITIONAL_FLOAT
            return f"{Decimal(text):f}" if is_positional else text
        case bool():
            return str(value).lower()
        case timedelta():
            return _format_cell(value.total_seconds())
        case datetime() if value.time() == time.min:
            return str(value.date())
    return str(value)


def _extract_table(sheet: _Sheet, request: ReadRequest) -> _SheetTable:
    if not sheet.rows:
        raise EmptyTableError("tables.source.empty")
    top_ranges = [item for item in sheet.merged_ranges if item.rows.start < HEADER_SAMPLE_ROWS]
    layout = detect_header(sheet.rows, request, top_ranges)
    title_row_numbers = _fill_merged_cells(sheet, layout)
    columns = zip(*sheet.rows, strict=True)
    grid = pl.DataFrame(
        pl.Series(str(index), [cell or None for cell in cells], pl.String)
        for index, cells in enumerate(columns)
    )
    description = SourceDescription(format="excel", sheet=sheet.name)
    table = build_table_from_grid(grid[layout.data_start :], layout, request, description)
    if title_row_numbers:
        drop_rows(table, _find_row_indices(table, title_row_numbers), "sheets.section_titles")
    # A total row whose formulas have no saved values has no numbers to confirm it.
    formula_rows = {cell.row for cell in sheet.uncalculated_cells}
    if formula_rows == {len(sheet.rows)} and any(map(is_summary_caption, sheet.rows[-1])):
        drop_rows(table, _find_row_indices(table, formula_rows), "sheets.summary_rows")
        table.diagnostics = [item for item in table.diagnostics if item.code != "unconfirmed_total"]
    table.load_raw_frame = lambda: restore_numbers(table.frame)
    return _SheetTable(sheet, layout, table)


def _get_row_numbers(table: RawTable) -> list[int]:
    return pl.Series(table.row_positions).to_list()


def _find_row_indices(table: RawTable, row_numbers: set[int]) -> list[int]:
    return [index for index, number in enumerate(_get_row_numbers(table)) if number in row_numbers]


def _fill_merged_cells(sheet: _Sheet, layout: HeaderLayout) -> set[int]:
    """Copy each merged data value to all its cells, and return the row numbers of section titles.

    A section title or a footnote is alone in its row, and merged across several columns.
    """
    title_row_numbers: set[int] = set()
    header = layout.header or []
    for row_indices, column_indices in sheet.merged_ranges:
        if row_indices.start < layout.data_start:
            continue
        first_row = sheet.rows[row_indices.start]
        value = first_row[column_indices.start]
        # A column without a name only widens its left neighbor.
        named_indices = [index for index in column_indices[1:] if header and header[index]]
        span = len(named_indices) + 1 if header else len(column_indices)
        column_count = sum(map(bool, header)) or len(first_row)
        is_wide = span > 1 and span >= min(_MIN_SECTION_TITLE_COLUMNS, column_count)
        if is_wide and sum(map(bool, first_row)) == 1:
            title_row_numbers.update(index + 1 for index in row_indices)
            continue
        for row_index in row_indices:
            for column_index in (column_indices.start, *named_indices):
                sheet.rows[row_index][column_index] = value
    return title_row_numbers


def _check_formulas(selected: _SheetTable, request: ReadRequest) -> None:
    """Raise if a data cell in a column that is parsed has a formula without a saved value."""
    sheet = selected.sheet
    if not sheet.uncalculated_cells:
        return
    names = [name.strip() for name in selected.layout.header or ()]
    unused_names = set(match_names(request.skip, names).values())
    if request.specified_only and not (request.label or "").isdecimal():
        unused_names |= set(names) - set(match_names(request.required_names, names).values())
    row_numbers = set(_get_row_numbers(selected.table))
    for cell in sheet.uncalculated_cells:
        column_index = cell.column_index - sheet.first_column_index
        name = names[column_index] if column_index in range(len(names)) else None
        is_empty_row = cell.row > len(sheet.rows) or not any(sheet.rows[cell.row - 1])
        is_data = cell.row in row_numbers or (
            is_empty_row and cell.row > selected.layout.data_start
        )
        if is_data and name not in unused_names:
            error = ReadError("sheets.uncalculated_formula", cell=str(cell))
            raise error.add_location(sheet=sheet.name, column=name or None)
