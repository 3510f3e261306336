"""Detecting a streamed batch that contradicts what the first batch showed about its numbers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import polars as pl

from tallybayes.exceptions import InputError
from tallybayes.i18n import Message, Parameter
from tallybayes.tables import ReadRequest, ReadResult, SourceLocation

# Numbers that are valid with only this decimal separator: 3,49 or 0,349 or 1.234,567.
_DECIMAL_EVIDENCE = {
    decimal: (
        rf"[{decimal}](?:\d{{1,2}}|\d{{4,}})(?:[^\d.,]|$)"
        rf"|(?:^\D*0?|\d{{4}})[{decimal}]\d"
        rf"|[{grouping}]\d{{3}}[{decimal}]\d"
    )
    for decimal, grouping in ((".", ","), (",", "."))
}


class DecimalCommaError(InputError):
    """Decimal commas in a column that earlier batches, lacking evidence, read with a point."""


@dataclass(frozen=True)
class NumberFormats:
    """How the first batch writes its numeric columns.

    Attributes
    ----------
    decimal_by_column
        The decimal separator that the values of each numeric column prove, if any.
    """

    decimal_by_column: Mapping[str, str | None]

    @classmethod
    def from_first_batch(cls, first_batch: ReadResult, request: ReadRequest) -> Self:
        """Return the formats of the columns that `request` specifies as numbers."""
        cells_by_column = {
            name: first_batch.get_unparsed_column(name)
            for name, spec in request.column_specs.items()
            if spec.logical_type == "number"
        }
        float_names = [name for name, cells in cells_by_column.items() if cells.dtype.is_float()]
        if float_names and first_batch.description.get("separator") not in (",", None):
            # In this dialect 1.234 may be an integer, so only the digits as written are evidence.
            raw_frame = first_batch.get_raw_frame()
            cells_by_column |= {name: raw_frame[name] for name in float_names}
        decimal_by_column = {
            name: _detect_decimal_separator(cells) for name, cells in cells_by_column.items()
        }
        return cls(decimal_by_column)

    def check_batch(self, batch: ReadResult, request: ReadRequest) -> None:
        """Raise `InputError` if `batch` has another scale or decimal separator in some column."""
        schema = request.input_schema
        for name in batch.input_schema.get("percentages", ()):
            if name in self.decimal_by_column and name not in schema.get("percentages", ()):
                cells = batch.get_unparsed_column(name).cast(pl.String)
                row_index = cells.str.contains("[%％]").arg_max() or 0
                raise _make_cell_error(batch, name, row_index, Message("jobs.conflict.percent"))
        # A file with another field separator may come from another locale.
        is_same_dialect = batch.description.get("separator") == schema.get("separator")
        if request.options.decimal or not is_same_dialect:
            return
        has_proven_point = "." in self.decimal_by_column.values()
        for name, proven_decimal in self.decimal_by_column.items():
            expected_decimal = proven_decimal or schema.get("decimal") or "."
            observed_decimal = "," if expected_decimal == "." else "."
            cells = batch.get_unparsed_column(name)
            if (conflict_index := _find_evidence(cells, observed_decimal)) is not None:
                reason = Message(
                    "jobs.conflict.decimal", value=cells[conflict_index], expected=expected_decimal
                )
                is_revisable = observed_decimal == "," and not has_proven_point
                error_type = DecimalCommaError if is_revisable else InputError
                raise _make_cell_error(batch, name, conflict_index, reason, error_type)


def has_formatted_numbers(batch: ReadResult, name: str) -> bool:
    """Return whether `batch` has a numeric column `name` with commas or percent signs."""
    if name not in batch.frame or not batch.frame[name].dtype.is_numeric():
        return False
    cells = batch.get_unparsed_column(name)
    return cells.dtype == pl.String and cells.str.contains("[,，%％]").any()


def make_code_error(batch: ReadResult, name: str) -> InputError:
    """Return the error for codes such as 01 in a column that earlier batches read as integers."""
    cells = batch.frame[name].cast(pl.String)
    is_code = cells.ne_missing(cells.cast(pl.Int64, strict=False).cast(pl.String))
    row_index = is_code.arg_max() or 0
    reason = Message(
        "jobs.conflict.code",
        value=cells[row_index],
        as_category=Parameter("kinds", {name: "category"}),
        as_number=Parameter("kinds", {name: "number"}),
    )
    return _make_cell_error(batch, name, row_index, reason)


def _make_cell_error(
    batch: ReadResult,
    name: str,
    row_index: int,
    reason: Message,
    error_type: type[InputError] = InputError,
) -> InputError:
    """Return an error with the file, the column and the row of a cell of `batch`."""
    row = batch.get_row_location(row_index)
    location = SourceLocation(batch.description["source"], column=name, row=row)
    return location.make_error(reason, error_type)


def _detect_decimal_separator(cells: pl.Series) -> str | None:
    if cells.dtype.is_float():
        return "."
    return next((decimal for decimal in ".," if _find_evidence(cells, decimal) is not None), None)


def _find_evidence(cells: pl.Series, decimal: str) -> int | None:
    """Return the index of the first string that proves the separator `decimal`, if any."""
    if cells.dtype != pl.String:
        return None
    # The literal search is much faster than the pattern, and rules out most columns.
    if not cells.str.contains(decimal, literal=True).any():
        return None
    is_evidence = cells.str.contains(_DECIMAL_EVIDENCE[decimal])
    return is_evidence.arg_max() if is_evidence.any() else None
