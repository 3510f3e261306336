"""Reading a source into a frame: load it, resolve the requested columns, and parse each one."""

import logging
import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Literal

import polars as pl

from tallybayes.exceptions import InputError, NoRowsError, suggest_name
from tallybayes.tables.column_names import find_name, match_names
from tallybayes.tables.inference import build_input_schema, infer_conventions
from tallybayes.tables.limits import check_shape
from tallybayes.tables.locations import EmptyTableError, ReadError
from tallybayes.tables.options import DEFAULT_READ_OPTIONS, ReadOptions
from tallybayes.tables.parsing.columns import parse_column, parse_label_column
from tallybayes.tables.parsing.context import ParseContext
from tallybayes.tables.parsing.numbers import starts_with_number
from tallybayes.tables.parsing.unique_strings import collect_unique_strings
from tallybayes.tables.readers.dispatch import load_table
from tallybayes.tables.results import RawTable, ReadResult
from tallybayes.tables.schema import (
    LOGICAL_TYPES,
    ColumnSpec,
    InputSchema,
    LogicalType,
    ReadRequest,
)
from tallybayes.tables.sources import Chunk, Source, buffer_source, get_source_name


def read_table(
    source: Source,
    *,
    label: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    na: str | Iterable[str] = (),
    blank: Literal["missing", "zero"] = "missing",
    decimal: str | None = None,
    header: bool | None = None,
    query: str | None = None,
    kinds: Mapping[str, LogicalType] | None = None,
    drop: str | Iterable[str] = (),
) -> pl.DataFrame:
    """Read a table into a Polars frame, inferring its format, header and column types.

    Each conversion is logged as a warning by the `tallybayes` logger.

    Parameters
    ----------
    source : str or path-like
        A CSV, TSV, Excel, Parquet, JSON, ARFF, LIBSVM, fastText, SPSS, Stata or SQLite file, a
        directory with one subdirectory per class, a database URL, or "-" for standard input.
    label : str, optional
        The label column, by name or by 1-based position. It also selects the sheet.
    sheet : str, optional
        The sheet of a workbook, by name or by 1-based position.
    encoding : str, optional
        The text encoding. It is detected by default.
    separator : str, optional
        The field separator: any string, "tab" or "space". It is detected by default.
    na : str or iterable of str, default=()
        Additional missing-value markers.
    blank : {"missing", "zero"}, default="missing"
        The value of an empty cell in a numeric column.
    decimal : {".", ","}, optional
        The decimal separator, which resolves ambiguous numbers such as 1,234.
    header : bool, optional
        Whether the table has a header row. It is detected by default.
    query : str, optional
        The SELECT statement. It is required for a database.
    kinds : mapping of str to {"number", "category", "text"}, optional
        The types of the columns whose type must not be inferred.
    drop : str or iterable of str, default=()
        The names of the columns to exclude. They are not parsed.

    Returns
    -------
    polars.DataFrame
        The table, with nulls for missing values.

    Raises
    ------
    InputError
        If the source is invalid or ambiguous.

    Examples
    --------
    >>> import tallybayes as tb
    >>> loans = tb.read_table("examples/loans.csv", label="defaulted")
    >>> loans.shape
    (800, 7)
    """
    if not isinstance(source, str | bytes | os.PathLike | Chunk):
        raise InputError("tables.source.invalid_type", type_name=type(source).__name__)
    dropped_names = [drop] if isinstance(drop, str) else list(drop)
    column_specs = {}
    for name, kind in (kinds or {}).items():
        if kind not in LOGICAL_TYPES:
            suggestion = suggest_name(kind, LOGICAL_TYPES)
            raise InputError("tables.option.invalid_kind", value=kind, suggestion=suggestion)
        column_specs[name] = ColumnSpec(kind)
    options = ReadOptions(
        sheet=sheet,
        encoding=encoding,
        separator=separator,
        na=(na,) if isinstance(na, str) else tuple(map(str, na)),
        blank=blank,
        decimal=decimal,
        header=header,
        query=query,
    )
    result = read_batch(source, ReadRequest(options, label, column_specs, skip=dropped_names))
    names = result.frame.columns
    matches = match_names(dropped_names, names)
    if missing_names := [name for name in dropped_names if name not in matches]:
        error = _make_missing_column_error(missing_names, names, names)
        raise _make_input_error(error, result.description["source"])
    for diagnostic in result.diagnostics:
        logging.getLogger("tallybayes").warning(diagnostic.text)
    return result.frame.drop(matches.values()) if matches else result.frame


def read_source(
    source: Source,
    options: ReadOptions = DEFAULT_READ_OPTIONS,
    *,
    label: str | None = None,
    column_specs: Mapping[str, ColumnSpec] | None = None,
    input_schema: InputSchema | None = None,
    specified_only: bool = False,
    skip: Collection[str] = (),
) -> ReadResult:
    """Call `read_batch` with a `ReadRequest` of these fields."""
    request = ReadRequest(
        options, label, column_specs or {}, input_schema or {}, specified_only, skip
    )
    return read_batch(source, request)


def read_batch(source: Source, request: ReadRequest) -> ReadResult:
    """Read and parse a complete source or one chunk. What `request` leaves open is inferred."""
    if isinstance(source, Chunk) and source.options:
        request = replace(request, options=source.options)
    table = read_raw_table(source, request)
    try:
        return parse_table(table, request)
    except ReadError as error:
        description = table.description
        if len(description.get("sheets", ())) > 1:
            error.location = replace(error.location, sheet=description["sheet"])
        raise _make_input_error(error, description["source"]) from None


def read_raw_table(source: Source, request: ReadRequest) -> RawTable:
    """Load a source without parsing its columns. Row numbers count from the start of the file."""
    source = buffer_source(source)
    source_name = get_source_name(source)
    try:
        table = load_table(source, request)
    except ReadError as error:
        if isinstance(source, Chunk) and (row := error.location.row):
            error.location = replace(error.location, row=row.add_offset(source.row_offset))
        raise _make_input_error(error, source_name) from None
    table.description["source"] = source_name
    if isinstance(source, Chunk):
        _apply_row_offset(table, source.row_offset)
    return table


def _apply_row_offset(table: RawTable, row_offset: int) -> None:
    table.row_offset = row_offset
    for index, diagnostic in enumerate(table.diagnostics):
        if "row" in diagnostic.details:
            details = {**diagnostic.details, "row": diagnostic.details["row"] + row_offset}
            table.diagnostics[index] = replace(diagnostic, details=details)


def _make_input_error(error: ReadError, source_name: str) -> InputError:
    error_type = NoRowsError if isinstance(error, EmptyTableError) else InputError
    return replace(error.location, source=source_name).make_error(error.message, error_type)


def parse_table(table: RawTable, request: ReadRequest) -> ReadResult:
    """Parse the columns of `table`. Raises `ReadError`, which lacks the name of the source."""
    check_shape(table.frame.width)
    if table.frame.is_empty():
        raise EmptyTableError("tables.source.no_rows")
    frame = _rename_specified_columns(table.frame, request)
    names = frame.columns
    label = _resolve_label(table, names, request)
    column_specs = _get_declared_specs(table, label) | dict(request.column_specs)
    parsed_names = set(request.column_specs if request.specified_only else names)
    parsed_names.difference_update(match_names(request.skip, names).values())
    raw_columns = dict(zip(names, frame.get_columns(), strict=True))
    columns_to_parse = {
        name: column
        for name, column in raw_columns.items()
        if name in parsed_names or name == label
    }
    context = _build_context(table, request, columns_to_parse, column_specs)

    changed_columns = {}
    for name, column in columns_to_parse.items():
        if name == label and name not in column_specs:
            parsed_column = parse_label_column(column, context)
        else:
            parsed_column = parse_column(column, column_specs.get(name), context)
        if parsed_column is not column:
            changed_columns[name] = parsed_column
    if changed_columns:
        frame = pl.DataFrame(list((raw_columns | changed_columns).values()))
    input_schema = build_input_schema(table, context.conventions, frame, label)
    return ReadResult(frame, label, table.diagnostics, table.description, input_schema, table)


def _build_context(
    table: RawTable,
    request: ReadRequest,
    columns: Mapping[str, pl.Series],
    column_specs: Mapping[str, ColumnSpec],
) -> ParseContext:
    """Collect the unique strings of all likely categorical columns at once, and the conventions."""
    string_columns = [column for column in columns.values() if isinstance(column.dtype, pl.String)]
    unique_strings = collect_unique_strings(
        column
        for column in string_columns
        if _may_be_categorical(column, column_specs.get(column.name))
    )
    conventions = infer_conventions(table, request, string_columns, unique_strings)
    return ParseContext(conventions, table, unique_strings)


def _may_be_categorical(column: pl.Series, spec: ColumnSpec | None) -> bool:
    return spec.logical_type == "category" if spec else not starts_with_number(column)


def _get_declared_specs(table: RawTable, label: str | None) -> dict[str, ColumnSpec]:
    """Return the column types that the format itself declares."""
    specs = {name: ColumnSpec("category") for name in table.categorical_columns if name != label}
    return specs | dict.fromkeys(table.text_columns, ColumnSpec("text"))


def _resolve_label(table: RawTable, names: list[str], request: ReadRequest) -> str | None:
    if request.label is None:
        return None if request.specified_only else table.label
    label = find_name(request.label, names)
    if label is None:
        raise _make_missing_column_error([request.label], names, names)
    return label


def _rename_specified_columns(frame: pl.DataFrame, request: ReadRequest) -> pl.DataFrame:
    """Give each column that matches a name in `request.column_specs` exactly that name."""
    names = frame.columns
    matches = match_names(request.column_specs, names)
    if missing_names := [name for name in request.column_specs if name not in matches]:
        matched_names = set(matches.values())
        unmatched_names = [name for name in names if name not in matched_names]
        raise _make_missing_column_error(missing_names, unmatched_names or names, names)
    new_names = {actual: name for name, actual in matches.items() if actual != name}
    return frame.rename(new_names) if new_names else frame


def _make_missing_column_error(
    missing_names: list[str], candidates: list[str], names: list[str]
) -> ReadError:
    if len(names) == 1:
        key = "tables.column.not_found_in_single_column"
    elif names[:2] == ["column_1", "column_2"]:
        key = "tables.column.not_found_without_header"
    else:
        key = "tables.column.not_found"
    suggestion = suggest_name(missing_names[0], candidates)
    return ReadError(key, names=missing_names, suggestion=suggestion)
