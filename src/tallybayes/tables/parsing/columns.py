"""Determining the type of a column and dispatching to the parser of that type."""

import polars as pl

from tallybayes.diagnostics import Diagnostic
from tallybayes.i18n import Parameter
from tallybayes.tables import limits
from tallybayes.tables.locations import ReadError
from tallybayes.tables.parsing.categorical_columns import parse_categories
from tallybayes.tables.parsing.categories import MIN_MEAN_TEXT_BYTES, cast_booleans, is_free_text
from tallybayes.tables.parsing.context import ParseContext
from tallybayes.tables.parsing.numbers import (
    downcast_to_integer,
    has_code_values,
    is_code_column,
    is_fraction,
    is_number_like,
    sample_for_numbers,
    try_cast_numbers,
)
from tallybayes.tables.parsing.numeric_columns import (
    check_finite,
    finalize_numbers,
    parse_numbers,
)
from tallybayes.tables.parsing.unique_strings import get_first_unique_strings
from tallybayes.tables.schema import ColumnSpec

_NORMALIZED_DTYPES = {pl.Float64, pl.Int64, pl.Boolean, pl.Date, pl.Datetime, pl.Time}
_SAMPLE_STRING_COUNT = 100
_MIN_LONGEST_TEXT_LENGTH = 8


def parse_column(values: pl.Series, spec: ColumnSpec | None, context: ParseContext) -> pl.Series:
    """Parse a column as the type in `spec`, or as its inferred type if `spec` is None."""
    if spec and spec.logical_type != "number" and values.dtype == pl.Duration:
        # Estimators name such categories with `str`.
        strings = [None if duration is None else str(duration) for duration in values]
        values = pl.Series(values.name, strings, pl.String)
    values = _normalize_dtype(values, context)
    if spec is None:
        if isinstance(dtype := values.dtype, pl.String):
            return _parse_untyped_strings(values, context)
        return finalize_numbers(values, context) if dtype.is_numeric() else values
    if spec.logical_type == "text":
        return values.cast(pl.String).fill_null("")
    if spec.logical_type == "category":
        return parse_categories(values, context, spec)
    if values.dtype == pl.Boolean:
        return finalize_numbers(values.cast(pl.Int64), context)
    if values.dtype.is_numeric():
        return finalize_numbers(values, context)
    return parse_numbers(values.cast(pl.String), context, is_required=True)


def parse_label_column(values: pl.Series, context: ParseContext) -> pl.Series:
    """Parse labels as integers, Booleans or strings. They are floats only if some are fractions."""
    values = _normalize_dtype(values, context)
    if not values.dtype.is_numeric():
        values = cast_booleans(parse_categories(values, context))
        numbers = try_cast_numbers(values) if values.dtype == pl.String else None
        if numbers is None or has_code_values(values):
            return values
        values = numbers
    values = check_finite(context.mask_user_na(values), context)
    return downcast_to_integer(values) if values.dtype.is_float() else values


def _normalize_dtype(values: pl.Series, context: ParseContext) -> pl.Series:
    """Cast to String or to one of `_NORMALIZED_DTYPES`."""
    dtype = type(values.dtype)
    if dtype in _NORMALIZED_DTYPES:
        return values
    if dtype is pl.Duration:
        return values.dt.total_seconds(fractional=True)
    if dtype is not pl.String:
        if dtype.is_nested() or dtype in (pl.Binary, pl.Object):
            drop = Parameter("drop", [values.name])
            error = ReadError("tables.column.not_scalar", dtype=str(values.dtype), drop=drop)
            raise error.add_location(column=values.name)
        if isinstance(values.dtype, pl.Decimal) and values.dtype.scale == 0:
            values = values.cast(pl.Int128)  # a float would round a long identifier
        if values.dtype.is_integer():
            integers = values.cast(pl.Int64, strict=False)
            has_overflow = integers.count() < values.count()
            return values.cast(pl.String) if has_overflow else integers
        if dtype.is_numeric():
            return values.cast(pl.Float64)
        values = values.cast(pl.String)
    _check_cell_sizes(values, context)
    return values


def _check_cell_sizes(values: pl.Series, context: ParseContext) -> None:
    if values.estimated_size() <= limits.MAX_CELL_BYTES:
        return
    is_oversized = values.str.len_bytes() > limits.MAX_CELL_BYTES
    if is_oversized.any():
        raise context.locate_error(limits.make_oversized_cell_error(), values.name, is_oversized)


def _parse_untyped_strings(values: pl.Series, context: ParseContext) -> pl.Series:
    """Parse strings as the first type that fits: numbers, free text, Booleans or categories."""
    unique_strings = context.unique_strings.get(values.name)
    sample = unique_strings[:_SAMPLE_STRING_COUNT] if unique_strings else sample_for_numbers(values)
    has_codes = False
    if not sample or any(map(is_number_like, sample)):
        # A fraction in the sample rules out codes without a scan of the column.
        has_codes = not any(map(is_fraction, sample)) and is_code_column(values)
        if not has_codes:
            numbers = parse_numbers(values, context, is_required=False)
            if numbers.dtype != pl.String:
                return numbers
    if not unique_strings:
        sample = get_first_unique_strings(values, _SAMPLE_STRING_COUNT)
    if has_codes and _is_mostly_numeric(sample):
        kinds = Parameter("kinds", {values.name: "number"})
        context.add_diagnostic(Diagnostic("tables.codes", values.name, values={"kinds": kinds}))
    if not _is_too_short_for_text(sample, unique_strings) and is_free_text(values):
        return values.fill_null("")
    return cast_booleans(parse_categories(values, context))


def _is_mostly_numeric(strings: list[str]) -> bool:
    return 2 * sum(map(is_number_like, strings)) >= len(strings)


def _is_too_short_for_text(sample: list[str], unique_strings: list[str] | None) -> bool:
    """Rule out free text from the unique strings, which is faster than `is_free_text`."""
    if max(map(len, sample)) < _MIN_LONGEST_TEXT_LENGTH:
        return True
    if not unique_strings:
        return False
    return max(len(string.encode()) for string in unique_strings) < MIN_MEAN_TEXT_BYTES
