"""The state that the column parsers of one table share."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import polars as pl

from tallybayes.diagnostics import Diagnostic
from tallybayes.i18n import Message, Parameter
from tallybayes.tables.locations import ReadError
from tallybayes.tables.parsing.missing_values import MISSING_SYMBOLS
from tallybayes.tables.results import RawTable


@dataclass(frozen=True)
class ValueConventions:
    """How a table writes numbers and missing values.

    Attributes
    ----------
    na
        The user's missing-value markers.
    blank_is_zero
        Whether an empty numeric cell is 0.
    user_decimal
        The decimal separator that the user specified.
    inferred_decimal
        The decimal separator for columns whose own values are ambiguous.
    point_groups_digits
        Whether 1.234 is an integer, unless its column has evidence to the contrary.
    percentage_columns
        The columns that had percent signs in training.
    has_numeric_cells
        Whether the source is a workbook, where 1.5 is a number with any decimal separator.
    is_typed
        Whether the format declares its column types, so that distinct strings are distinct values.
    has_decimal_points
        Whether some number in the table is valid only with a decimal point.
    thousands_columns
        The columns whose training values were mostly 1,000 or more.
    """

    na: tuple[str, ...]
    blank_is_zero: bool
    user_decimal: str | None
    inferred_decimal: str | None
    point_groups_digits: bool
    percentage_columns: Collection[str]
    has_numeric_cells: bool
    is_typed: bool
    has_decimal_points: bool
    thousands_columns: Collection[str]


@dataclass(frozen=True)
class ParseContext:
    """A table, its conventions, and the result of `collect_unique_strings` for some columns."""

    conventions: ValueConventions
    table: RawTable
    unique_strings: Mapping[str, list[str] | None]

    def mask_user_na(self, values: pl.Series) -> pl.Series:
        """Replace the user's missing-value markers with null. Numeric markers match by value."""
        if not self.conventions.na:
            return values
        markers = pl.Series(self.conventions.na).str.strip_chars()
        numeric_markers = markers.cast(pl.Float64, strict=False).drop_nulls().to_list()
        strings = values.cast(pl.String).str.strip_chars()
        is_marker = strings.is_in(markers.to_list())
        if numeric_markers:
            is_marker |= strings.cast(pl.Float64, strict=False).is_in(numeric_markers)
        return values.set(is_marker.fill_null(False), None)

    def add_diagnostic(self, diagnostic: Diagnostic) -> None:
        """Append `diagnostic` to those of the table."""
        self.table.diagnostics.append(diagnostic)

    def report_missing_markers(self, column_name: str, markers: list[str]) -> None:
        """Add a diagnostic for the non-empty `markers` that were read as missing."""
        if markers := list(filter(None, markers)):
            # A word such as "NA" or "none" can be a category, so the message names the parameter.
            has_words = any(map(str.isalpha, set(markers) - MISSING_SYMBOLS))
            kinds = Parameter("kinds", {column_name: "category"})
            advice = Message("tables.category.keep_markers", kinds=kinds) if has_words else ""
            details = {"spellings": markers}
            self.add_diagnostic(
                Diagnostic("tables.missing", column_name, details, {"advice": advice})
            )

    def locate_error(self, error: ReadError, column_name: str, is_invalid: pl.Series) -> ReadError:
        """Return `error` with the location of the first cell for which `is_invalid` is true."""
        row = self.table.get_row_location(is_invalid.arg_true()[0])
        return error.add_location(column=column_name, row=row)
