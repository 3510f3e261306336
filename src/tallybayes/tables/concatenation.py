"""Reading several files as one table, so that its schema is inferred from all of their rows."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import polars as pl

from tallybayes.diagnostics import Diagnostic, merge_diagnostics
from tallybayes.exceptions import NoRowsError
from tallybayes.i18n import Message
from tallybayes.tables.column_names import match_names
from tallybayes.tables.locations import ReadError, RowLocation
from tallybayes.tables.read import parse_table, read_raw_table
from tallybayes.tables.results import RawTable, ReadResult
from tallybayes.tables.schema import ReadRequest
from tallybayes.tables.sources import Source

# Other formats declare a schema in each file.
_CONCATENATED_FORMATS = ("csv", "jsonl", "parquet", "excel")


@dataclass(frozen=True)
class _FileRowLocation(RowLocation):
    """The position of a row in the file `source`."""

    source: str

    def to_message(self) -> Message:
        return Message("jobs.row_in_file", row=super().to_message(), source=self.source)


class _ConcatenatedTable(RawTable):
    """The rows of `tables`, each of which keeps its location in its own file."""

    def __init__(self, tables: Sequence[RawTable], frame: pl.DataFrame) -> None:
        description = tables[0].description.copy()
        if len(tables) > 1:
            separator = ", " if len(tables) == 2 else ", ..., "
            description["source"] += separator + tables[-1].description["source"]
        diagnostics = merge_diagnostics(item for table in tables for item in table.diagnostics)
        categorical_columns = {name for table in tables for name in table.categorical_columns}
        super().__init__(
            frame,
            description,
            diagnostics,
            label=tables[0].label,
            categorical_columns=categorical_columns,
            text_columns=tables[0].text_columns,
        )
        self._tables = tables
        self._start_offsets = list(accumulate((table.frame.height for table in tables), initial=0))

    def get_row_location(self, row_index: int) -> RowLocation:
        table_index = bisect_right(self._start_offsets, row_index) - 1
        table = self._tables[table_index]
        location = table.get_row_location(row_index - self._start_offsets[table_index])
        return _FileRowLocation(location.unit, location.position, table.description["source"])


def read_concatenated(sources: Sequence[Source], request: ReadRequest) -> ReadResult | None:
    """Read and parse the rows of all `sources` as one table.

    The result is None if there are no rows, if the files differ in format or dialect, or if one
    lacks a column of the first. Such files must be parsed one at a time.
    """
    tables = _read_tables_with_rows(sources, request)
    if len({_get_dialect(table) for table in tables}) != 1:
        return None
    file_format = tables[0].description["format"]
    if file_format not in _CONCATENATED_FORMATS:
        return None
    frames = _align_names([table.frame for table in tables])
    if any(frame.schema != frames[0].schema for frame in frames):
        # A column that is numeric in only some files needs its digits as they are written.
        frames = _align_names(
            [table.load_raw_frame() if table.load_raw_frame else table.frame for table in tables]
        )
    # In JSON Lines, an absent key is a missing value.
    has_header = file_format != "jsonl"
    first_names = set(frames[0].columns)
    if has_header and not all(first_names.issubset(frame.columns) for frame in frames):
        return None
    try:
        table = _ConcatenatedTable(tables, pl.concat(frames, how="diagonal_relaxed"))
    except pl.exceptions.PolarsError:  # dtypes without a common supertype
        return None
    if has_header:
        table.diagnostics += _report_absent_columns(tables, frames, table.frame.columns)
    try:
        return parse_table(table, request)
    except ReadError as error:
        location = replace(error.location, source=table.description["source"])
        if isinstance(row := location.row, _FileRowLocation):
            location = replace(location, source=row.source, row=RowLocation(row.unit, row.position))
        raise location.make_error(error.message) from None


def _read_tables_with_rows(sources: Sequence[Source], request: ReadRequest) -> list[RawTable]:
    tables = []
    for source in sources:
        try:
            table = read_raw_table(source, request)
        except NoRowsError:
            continue
        if not table.frame.is_empty():
            tables.append(table)
    return tables


def _get_dialect(table: RawTable) -> tuple[str, str | None, bool]:
    description = table.description
    has_header = description.get("header_row") is not None
    return description["format"], description.get("separator"), has_header


def _align_names(frames: list[pl.DataFrame]) -> list[pl.DataFrame]:
    """Give equivalent column names, such as "Age" and "age", the form that occurs first."""
    known_names: dict[str, None] = {}
    aligned_frames = []
    for frame in frames:
        matches = match_names(known_names, frame.columns)
        new_names = {actual: name for name, actual in matches.items() if actual != name}
        aligned_frames.append(frame.rename(new_names) if new_names else frame)
        known_names |= dict.fromkeys(aligned_frames[-1].columns)
    return aligned_frames


def _report_absent_columns(
    tables: list[RawTable], frames: list[pl.DataFrame], names: list[str]
) -> list[Diagnostic]:
    diagnostics = []
    for name in names:
        sources = [
            table.description["source"]
            for table, frame in zip(tables, frames, strict=True)
            if name not in frame
        ]
        if sources:
            diagnostics.append(Diagnostic("jobs.absent_column", name, {"sources": sources}))
    return diagnostics
