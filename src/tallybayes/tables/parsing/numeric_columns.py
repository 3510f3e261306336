"""Parsing a column as numbers, with the diagnostics and errors that this entails."""

import math
import re
from dataclasses import replace

import polars as pl

from tallybayes.diagnostics import Diagnostic
from tallybayes.i18n import Parameter
from tallybayes.tables.locations import ReadError
from tallybayes.tables.parsing.context import ParseContext
from tallybayes.tables.parsing.missing_values import is_missing_number
from tallybayes.tables.parsing.numbers import (
    ParsedNumbers,
    are_invalid_measurements,
    cast_numbers,
    downcast_to_integer,
    extract_currencies,
    has_grouped_text_cells,
    has_only_ambiguous_points,
    is_fraction,
    is_number_like,
    parse_formatted_numbers,
    sample_for_numbers,
)
from tallybayes.tables.parsing.unique_strings import get_first_unique_strings

_MAX_REPORTED_STRINGS = 20
_MAX_REPORTED_LENGTH = 60
_UNFORMATTED_NUMBER = re.compile(r"[-+.0-9eE]*[0-9]")


def parse_numbers(raw_values: pl.Series, context: ParseContext, is_required: bool) -> pl.Series:
    """Parse strings as numbers.

    Unless `is_required`, a column that turns out to be categorical is returned unchanged.
    """
    values = context.mask_user_na(raw_values)
    context = _adjust_for_grouped_text_cells(values, context)
    context = _adjust_for_ambiguous_points(values, context)
    conventions = context.conventions
    if (numbers := _try_parse_unformatted(values, context)) is not None:
        return finalize_numbers(numbers, context, raw_values)
    if is_required:
        values = _replace_booleans(values)
    parsed = parse_formatted_numbers(values)
    decimal = conventions.user_decimal or parsed.infer_decimal_separator()
    numbers = parsed.by_decimal[decimal or "."]
    if conventions.has_numeric_cells:
        numbers = values.cast(pl.Float64, strict=False).fill_nan(None).fill_null(numbers)
    if not is_required and not numbers.count() and values.count():
        return raw_values

    is_word = numbers.is_null() & ~parsed.is_missing
    if is_word.any():
        if is_required or are_invalid_measurements(values.filter(is_word), numbers.drop_nulls()):
            raise _make_non_numeric_error(values, is_word, context, is_required)
        _report_mixed_column(values, is_word, numbers.count(), context)
        return raw_values
    if decimal is None:
        numbers = _resolve_ambiguous_decimal(values, numbers, parsed, context)
    _check_currencies(values, context)
    if parsed.is_percent.any():
        _check_percent_signs(values.name, numbers, parsed.is_percent, context)
        context.add_diagnostic(Diagnostic("tables.percent", values.name))
    context.report_missing_markers(values.name, _list_strings(values, parsed.is_missing))
    return finalize_numbers(downcast_to_integer(numbers).alias(values.name), context, raw_values)


def finalize_numbers(
    numbers: pl.Series, context: ParseContext, raw_values: pl.Series | None = None
) -> pl.Series:
    """Validate `numbers` and apply the `na` and `blank` options.

    `raw_values` are the strings that were parsed, or None if the column was numeric in the source.
    """
    conventions = context.conventions
    finalized = check_finite(context.mask_user_na(numbers), context)
    if conventions.percentage_columns and numbers.name in conventions.percentage_columns:
        _check_trained_percentages(finalized, raw_values, context)
    if not conventions.blank_is_zero or not finalized.has_nulls():
        return finalized
    # Only an empty cell is blank: "n/a" stays missing.
    if raw_values is None:
        return finalized.set(numbers.is_null(), 0)
    return finalized.set(raw_values.fill_null("").str.strip_chars() == "", 0)


def check_finite(numbers: pl.Series, context: ParseContext) -> pl.Series:
    """Raise if a number is infinite, and return the numbers with null in place of NaN."""
    if not numbers.dtype.is_float() or math.isfinite(numbers.sum()):
        return numbers
    is_infinite = numbers.is_infinite()
    if is_infinite.any():
        raise _make_non_numeric_error(numbers, is_infinite, context, is_required=True)
    return numbers.fill_nan(None)


def _adjust_for_grouped_text_cells(values: pl.Series, context: ParseContext) -> ParseContext:
    """Treat a column of a decimal-comma workbook as text if its points separate thousands."""
    conventions = context.conventions
    has_decimal_commas = conventions.has_numeric_cells and conventions.inferred_decimal == ","
    if not has_decimal_commas or not has_grouped_text_cells(values):
        return context
    conventions = replace(conventions, has_numeric_cells=False, point_groups_digits=True)
    return replace(context, conventions=conventions)


def _adjust_for_ambiguous_points(values: pl.Series, context: ParseContext) -> ParseContext:
    """Resolve 67.500 in a file without decimal commas whose field separator suggests them.

    It is 67500 if the training values were that large. It is an error if the file contradicts
    that, or if a first file has it next to integers, as in 950 and 1.200.
    """
    conventions = context.conventions
    separator = context.table.description.get("separator")
    is_thousands = values.name in conventions.thousands_columns
    is_undecided = not conventions.inferred_decimal and not conventions.has_decimal_points
    if conventions.user_decimal or conventions.point_groups_digits:
        return context
    if not (separator in (";", "\t") if is_thousands else separator == ";" and is_undecided):
        return context
    if not has_only_ambiguous_points(values):
        return context
    if is_thousands and not conventions.has_decimal_points:
        return replace(context, conventions=replace(conventions, point_groups_digits=True))
    has_point = values.str.contains(".", literal=True)
    cell = values.filter(has_point)[0].strip()
    has_integers = (values.cast(pl.Int64, strict=False).abs() > 0).any()
    if is_thousands or (has_integers and has_grouped_text_cells(values)):
        error = ReadError(
            "tables.number.ambiguous_decimal",
            value=cell,
            with_point=float(cell),
            with_comma=float(cell.replace(".", "")),
        )
        raise context.locate_error(error, values.name, has_point)
    details = {"spelling": cell, "number": float(cell)}
    context.add_diagnostic(Diagnostic("tables.decimal", values.name, details))
    return context


def _check_currencies(values: pl.Series, context: ParseContext) -> None:
    """Raise if a column has amounts in several currencies."""
    currencies = extract_currencies(values)
    symbols = currencies.drop_nulls().unique(maintain_order=True).to_list()
    if len(symbols) > 1:
        kinds = Parameter("kinds", {values.name: "category"})
        error = ReadError("tables.number.inconsistent_currency", symbols=symbols, kinds=kinds)
        raise context.locate_error(error, values.name, currencies != symbols[0])


def _try_parse_unformatted(values: pl.Series, context: ParseContext) -> pl.Series | None:
    """Parse with a cast if all values are unformatted numbers or missing, else return None."""
    requires_integers = context.conventions.point_groups_digits
    if requires_integers and any(map(is_fraction, sample_for_numbers(values))):
        return None
    numbers = cast_numbers(values)
    if requires_integers and numbers.dtype != pl.Int64:
        return None
    if numbers.count() == values.count():
        return numbers
    unparsed_strings = _list_strings(values, numbers.is_null())
    if any(map(_UNFORMATTED_NUMBER.fullmatch, unparsed_strings)):
        # Unlike the CSV parser, a cast fails on padding.
        stripped_values = values.str.strip_chars()
        if not stripped_values.equals(values):
            return _try_parse_unformatted(stripped_values, context)
    is_truncated = len(unparsed_strings) == _MAX_REPORTED_STRINGS
    if is_truncated or not numbers.count() or not all(map(is_missing_number, unparsed_strings)):
        return None
    context.report_missing_markers(values.name, unparsed_strings)
    return numbers


def _replace_booleans(values: pl.Series) -> pl.Series:
    lowercase_values = values.str.strip_chars().str.to_lowercase()
    return lowercase_values.replace_strict({"true": "1", "false": "0"}, default=values)


def _resolve_ambiguous_decimal(
    values: pl.Series, point_numbers: pl.Series, parsed: ParsedNumbers, context: ParseContext
) -> pl.Series:
    """Select the numbers of a column that is valid with both decimal separators, like 1,234."""
    comma_numbers = parsed.by_decimal[","]
    is_ambiguous = point_numbers != comma_numbers
    if (is_ambiguous & values.str.contains("[,，]")).any():
        decimal = context.conventions.inferred_decimal
    elif is_ambiguous.any() and context.conventions.point_groups_digits:
        decimal = ","
    else:
        return point_numbers
    row_index = is_ambiguous.arg_true()[0]
    if decimal is None:
        error = ReadError(
            "tables.number.ambiguous_decimal",
            value=values[row_index],
            with_point=point_numbers[row_index],
            with_comma=comma_numbers[row_index],
        )
        raise context.locate_error(error, values.name, is_ambiguous)
    numbers = point_numbers if decimal == "." else comma_numbers
    details = {"spelling": values[row_index], "number": numbers[row_index]}
    context.add_diagnostic(Diagnostic("tables.decimal", values.name, details))
    return numbers


def _check_percent_signs(
    column_name: str, numbers: pl.Series, is_percent: pl.Series, context: ParseContext
) -> None:
    """Raise if a column mixes percentages with bare numbers: 0.5 can be 50% or 0.5%.

    A workbook stores a cell that it displays as a percentage as a fraction.
    """
    max_bare_value = 1 if context.conventions.has_numeric_cells else 0
    lacks_sign = ~is_percent & (numbers.abs() > max_bare_value)
    if lacks_sign.any():
        error = ReadError("tables.number.inconsistent_percent")
        raise context.locate_error(error, column_name, lacks_sign)


def _check_trained_percentages(
    numbers: pl.Series, raw_values: pl.Series | None, context: ParseContext
) -> None:
    """Raise if a column that had percent signs in training has none, and is not fractions."""
    if raw_values is not None and raw_values.str.contains("[%％]").any():
        return
    lacks_sign = numbers.abs() > 1
    if lacks_sign.any():
        error = ReadError("tables.number.percent_in_training")
        raise context.locate_error(error, numbers.name, lacks_sign)


def _report_mixed_column(
    values: pl.Series, is_word: pl.Series, number_count: int, context: ParseContext
) -> None:
    """Add a diagnostic if the words of a categorical column might be missing-value markers."""
    if 2 * number_count >= values.count() or values.filter(is_word).n_unique() == 1:
        details = {"spellings": _list_strings(values, is_word)}
        context.add_diagnostic(Diagnostic("tables.mixed", values.name, details))


def _make_non_numeric_error(
    values: pl.Series, is_invalid: pl.Series, context: ParseContext, is_required: bool
) -> ReadError:
    row_index = is_invalid.arg_true()[0]
    valid_row_index = (~is_invalid & values.is_not_null()).arg_max() or 0
    value = str(values[row_index]).strip()[:_MAX_REPORTED_LENGTH]
    na = Parameter("na", (value,))
    if _is_extra_header_row(context.table.frame, row_index, valid_row_index):
        error = ReadError("tables.number.extra_header", value=value)
    elif is_required:
        error = ReadError("tables.number.invalid", value=value, na=na)
    else:
        kinds = Parameter("kinds", {values.name: "category"})
        error = ReadError("tables.number.invalid_or_category", value=value, na=na, kinds=kinds)
    return context.locate_error(error, values.name, is_invalid)


def _is_extra_header_row(frame: pl.DataFrame, row_index: int, data_row_index: int) -> bool:
    """Return whether a row has words in most of the columns in which a data row has numbers."""
    is_word = [
        not is_number_like(str(cell))
        for cell, data_cell in zip(frame.row(row_index), frame.row(data_row_index), strict=True)
        if cell is not None and is_number_like(str(data_cell))
    ]
    return sum(is_word) > max(1, len(is_word) / 2)


def _list_strings(values: pl.Series, mask: pl.Series) -> list[str]:
    """Return the first unique strings that `mask` selects, without surrounding whitespace."""
    selected = values.filter(mask)
    strings = get_first_unique_strings(selected, _MAX_REPORTED_STRINGS)
    if all(string == string.strip() for string in strings):
        return strings
    return get_first_unique_strings(selected.str.strip_chars(), _MAX_REPORTED_STRINGS)
