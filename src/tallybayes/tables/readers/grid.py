"""Turning the data rows of a CSV file or a sheet into a table with named columns."""

from itertools import zip_longest

import polars as pl

from tallybayes.diagnostics import Diagnostic
from tallybayes.tables.column_names import deduplicate_names, make_name_key
from tallybayes.tables.locations import ReadError
from tallybayes.tables.parsing.categories import is_free_text
from tallybayes.tables.parsing.numbers import is_number_like
from tallybayes.tables.parsing.unique_strings import collect_unique_strings
from tallybayes.tables.readers.header import HeaderLayout
from tallybayes.tables.readers.summary_rows import ends_with_total_caption, find_summary_rows
from tallybayes.tables.results import RawTable, SourceDescription
from tallybayes.tables.schema import ReadRequest

_MIN_ROWS_PER_REPEATED_HEADER = 5


def build_table_from_grid(
    body: pl.DataFrame, layout: HeaderLayout, request: ReadRequest, description: SourceDescription
) -> RawTable:
    """Name the columns of `body`, and drop the rows and the unnamed columns without data.

    `body` has the rows from `layout.data_start` on.
    """
    diagnostics = []
    if layout.titles:
        diagnostics.append(Diagnostic("tables.titles", details={"titles": layout.titles}))
    if layout.header is None:
        body, raw_names = _name_headerless_columns(body, request)
        if not request.declares_no_header:
            diagnostics.append(Diagnostic("tables.no_header"))
    else:
        header = [
            cell.strip() for cell, _ in zip_longest(layout.header, body.columns, fillvalue="")
        ]
        body, raw_names = _drop_empty_unnamed_columns(body, header)
    description["header_row"] = None if layout.header is None else layout.data_start
    table = RawTable(body, description, diagnostics)
    _drop_empty_rows(table, first_row_number=layout.data_start + 1)
    if layout.header is not None:
        drop_rows(table, _find_repeated_headers(table.frame, raw_names), "sheets.repeated_header")
    drop_rows(table, find_summary_rows(table.frame), "sheets.summary_rows")
    if ends_with_total_caption(table.frame):
        details = {"row": table.get_row_location(table.frame.height - 1).position}
        table.diagnostics.append(Diagnostic("sheets.unconfirmed_total", details=details))
    _assign_names(table, raw_names)
    _join_overflow_columns(table, raw_names)
    return table


def drop_rows(table: RawTable, row_indices: list[int], diagnostic_key: str) -> None:
    """Drop the rows at the ascending `row_indices`, and report them with `diagnostic_key`."""
    if not row_indices:
        return
    row_numbers = pl.Series(table.row_positions)
    details = {"count": len(row_indices), "row": row_numbers[row_indices[0]]}
    table.diagnostics.append(Diagnostic(diagnostic_key, details=details))
    keep_mask = ~pl.int_range(table.frame.height, eager=True).is_in(row_indices)
    table.frame = table.frame.filter(keep_mask)
    table.row_positions = row_numbers.filter(keep_mask)


def _find_repeated_headers(body: pl.DataFrame, names: list[str]) -> list[int]:
    """Return the indices of the rows that equal the header, as in concatenated exports."""
    if body.width < 2 or not all(isinstance(dtype, pl.String) for dtype in body.dtypes):
        return []
    if any(map(is_number_like, names)):  # a data row can equal numeric names
        return []
    is_header = pl.Series([True])
    for column, name in zip(body, names, strict=True):
        is_header = (column == name if name else column.is_null()) & is_header
        if not is_header.any():
            return []
    row_indices = is_header.arg_true().to_list()
    return row_indices if _MIN_ROWS_PER_REPEATED_HEADER * len(row_indices) <= body.height else []


def _name_headerless_columns(
    body: pl.DataFrame, request: ReadRequest
) -> tuple[pl.DataFrame, list[str]]:
    """Return the columns with the training file's names if those apply, else with empty names."""
    schema = request.input_schema
    trained_names = schema.get("columns", []) if request.declares_no_header else []
    feature_names = [name for name in trained_names if name != schema.get("label")]
    names_by_count = {len(names): names for names in (feature_names, trained_names) if names}
    if body.width not in names_by_count:
        body, empty_names = _drop_empty_unnamed_columns(body, [""] * body.width)
        if not trained_names:
            return body, empty_names
    if body.width not in names_by_count:
        raise ReadError(
            "tables.column.headerless_count_mismatch",
            column_count=body.width,
            expected_count=len(trained_names),
            names=trained_names,
        )
    return body, names_by_count[body.width]


def _drop_empty_unnamed_columns(
    body: pl.DataFrame, names: list[str]
) -> tuple[pl.DataFrame, list[str]]:
    if all(names):
        return body, names
    name_by_column = {
        column.name: name
        for column, name in zip(body, names, strict=True)
        if name or _has_values(column)
    }
    if len(name_by_column) < body.width:
        body = body[list(name_by_column)]
    return body, list(name_by_column.values())


def _has_values(column: pl.Series) -> bool:
    if len(column) and isinstance(first_cell := column[0], str) and first_cell.strip():
        return True
    return not _get_blank_mask(column).all()


def _get_blank_mask(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column.is_null()
    return column.str.contains(r"^\s*$").fill_null(True)


def _drop_empty_rows(table: RawTable, first_row_number: int) -> None:
    """Drop the empty rows of `table`, and record the row numbers of the others."""
    stop_row_number = first_row_number + table.frame.height
    is_empty = _find_empty_rows(table.frame)
    if is_empty is None:
        table.row_positions = range(first_row_number, stop_row_number)
        return
    row_numbers = pl.int_range(first_row_number, stop_row_number, eager=True)
    empty_row_numbers = row_numbers.filter(is_empty)
    details = {"count": len(empty_row_numbers), "row": empty_row_numbers[0]}
    table.diagnostics.append(Diagnostic("tables.empty_rows", details=details))
    table.frame = table.frame.filter(~is_empty)
    table.row_positions = row_numbers.filter(~is_empty)


def _find_empty_rows(body: pl.DataFrame) -> pl.Series | None:
    """Return the mask of the rows to drop, or None if there are none."""
    if body.is_empty():
        return None
    # The label column is usually at one end, and is faster to scan than a text column.
    outer_columns = [body.to_series(index) for index in {0, body.width - 1}]
    if any(map(_is_known_complete, sorted(outer_columns, key=_get_first_cell_length))):
        return None
    is_empty = pl.Series([True])
    for column in sorted(body, key=lambda column: isinstance(column.dtype, pl.String)):
        is_empty = _get_blank_mask(column) & is_empty
        if not is_empty.any():
            return None
    # In a single column, empty rows are missing values unless all of them are at the end.
    if body.width == 1 and not is_empty.tail(int(is_empty.sum())).all():
        return None
    return is_empty


def _get_first_cell_length(column: pl.Series) -> int:
    return len(first_cell) if isinstance(first_cell := column[0], str) else 0


def _is_known_complete(column: pl.Series) -> bool:
    """Return True if an inexpensive test shows that `column` has no blank cell."""
    if column.has_nulls():
        return False
    if not isinstance(column.dtype, pl.String):
        return True
    strings = collect_unique_strings([column])[column.name]
    return strings is not None and all(map(str.strip, strings))


def _assign_names(table: RawTable, raw_names: list[str]) -> None:
    names = deduplicate_names(raw_names)
    table.frame.columns = names
    for raw_name, name in zip(raw_names, names, strict=True):
        if raw_name and raw_name != name and make_name_key(raw_name) != make_name_key(name):
            table.diagnostics.append(Diagnostic("tables.renamed", name, {"given": raw_name}))


def _join_overflow_columns(table: RawTable, raw_names: list[str]) -> None:
    """Rejoin free text that unquoted separators split into unnamed trailing columns."""
    frame = table.frame
    named_count = sum(map(bool, raw_names))
    if named_count in (0, frame.width) or any(raw_names[named_count:]):
        return
    fragments = frame[:, named_count - 1 :]
    text_column = fragments.to_series(0)
    overflow_count = fragments.to_series(1).count()
    is_rare = 10 * overflow_count <= frame.height
    if set(fragments.dtypes) != {pl.String} or not is_rare or not is_free_text(text_column):
        return
    separator = table.description.get("separator") or ","
    joined = fragments.select(pl.concat_str(pl.all(), separator=separator, ignore_nulls=True))
    table.frame = frame[:, :named_count].with_columns(joined.to_series().alias(text_column.name))
    details = {"count": overflow_count}
    table.diagnostics.append(Diagnostic("tables.rejoined", text_column.name, details))
