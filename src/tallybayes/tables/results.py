"""A table before and after its columns are parsed."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Required, TypedDict

import polars as pl

from tallybayes.diagnostics import Diagnostic
from tallybayes.tables.locations import RowLocation, RowUnit
from tallybayes.tables.schema import InputSchema


class SourceDescription(TypedDict, total=False):
    """How a source was read, as `inspect --json` and `summary.json` show it.

    Only `source` and `format` apply to every format. `header_row` counts from 1, and is None if
    there is no header. `separator` is None for a file with a single column.
    """

    source: str
    format: Required[str]
    encoding: str | None
    separator: str | None
    sheet: str
    sheets: list[str]
    header_row: int | None


@dataclass
class RawTable:
    """A reader's output: named columns whose values are not yet parsed.

    Attributes
    ----------
    row_positions, row_unit
        The `RowLocation` of each row. If `row_positions` is None, rows are numbered from 1.
    row_offset
        The number of earlier rows in the file if the table is a chunk, otherwise None.
    label, categorical_columns, text_columns
        The label column, the categorical columns and the text columns, if the format declares them.
    load_raw_frame
        Returns the cells as they are written in the source, if those differ from `frame`.
    """

    frame: pl.DataFrame
    description: SourceDescription
    diagnostics: list[Diagnostic] = field(default_factory=list)
    row_positions: Sequence[int | str] | pl.Series | None = None
    row_unit: RowUnit = "row"
    row_offset: int | None = None
    label: str | None = None
    categorical_columns: Collection[str] = ()
    load_raw_frame: Callable[[], pl.DataFrame] | None = None
    text_columns: Collection[str] = ()

    def get_row_location(self, row_index: int) -> RowLocation:
        """Return the location in the source of row `row_index` of `frame`."""
        row_index = int(row_index)  # a NumPy integer would end up in messages and JSON
        position = row_index + 1 if self.row_positions is None else self.row_positions[row_index]
        return RowLocation(self.row_unit, position).add_offset(self.row_offset or 0)


@dataclass(frozen=True)
class ReadResult:
    """A parsed table, with its diagnostics and the schema that parses further data like it."""

    frame: pl.DataFrame
    label: str | None
    diagnostics: list[Diagnostic]
    description: SourceDescription
    input_schema: InputSchema
    _raw_table: RawTable = field(repr=False)

    @property
    def is_chunk(self) -> bool:
        """Whether the table is one chunk of a larger input."""
        return self._raw_table.row_offset is not None

    def get_raw_frame(self) -> pl.DataFrame:
        """Return the rows and columns of `frame`, with the values as written in the source."""
        table = self._raw_table
        raw_frame = table.load_raw_frame() if table.load_raw_frame else table.frame
        return raw_frame.rename(dict(zip(raw_frame.columns, self.frame.columns, strict=True)))

    def get_row_location(self, row_index: int) -> RowLocation:
        """Return the location in the source of row `row_index` of `frame`."""
        return self._raw_table.get_row_location(row_index)

    def get_unparsed_column(self, name: str) -> pl.Series:
        """Return the column `name` of `frame` as the reader loaded it, without reading again."""
        return self._raw_table.frame.to_series(self.frame.get_column_index(name))
