"""Recognizing and parsing formatted numbers: 1,234.5, 1.234,5, 12%, $5 and full-width digits."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from tallybayes.tables.column_names import fold_string
from tallybayes.tables.parsing.missing_values import NUMERIC_MISSING_MARKERS, is_missing_number
from tallybayes.tables.parsing.unique_strings import get_first_unique_strings

DECIMAL_SAMPLE_ROWS = 1000

_PROBE_ROWS = 16  # enough to rule out most casts that would fail
_SAMPLE_ROWS = 24
_SAMPLE_STRING_COUNT = 100
_MAX_NUMBER_LENGTH = 63
_MAX_MARKER_LENGTH = 16
_EXACT_INTEGER_LIMIT = 2**53

_CURRENCY = "[$€£¥]"
_NUMBER_LIKE = re.compile(rf"[-+−]?{_CURRENCY}? ?-?[.,]?\d[\d.,' ]*(e[-+]?\d+)? ?(%|{_CURRENCY})?")
_FRACTION = re.compile(r"^\s*-?[0-9]+[.,][0-9]+\s*$", re.ASCII)
_POINT_FRACTION = r"^-?[0-9]+\.[0-9]+$"
_POINT_GROUPED_INTEGER = r"^-?[1-9][0-9]{0,2}\.[0-9]{3}$"
_POINT_GROUPED_NUMBER = r"^-?[1-9][0-9]{0,2}(\.[0-9]{3})+(,[0-9]+)?$"
_CANONICAL_NUMBER = r"^-?(0|[1-9][0-9]*)(\.(0|[0-9]*[1-9]))?$"
# An integer with a leading zero, or from 9.223e18, where Int64 overflows and a float would round.
_CODE = r"^\s*(0[0-9]+|[0-9]{20,}|9([3-9][0-9]{2}|2[3-9][0-9]|22[3-9])[0-9]{15})\s*$"
# A point, a comma or a symbol that may be a full-width form of one, in a cell without words.
_NON_LETTERS = r"[^a-df-zA-DF-Z\x{4e00}-\x{9fff}]*"
_DECIMAL_CANDIDATE = rf"^{_NON_LETTERS}(?:[.,]|[^\w\s\x00-\x7f]){_NON_LETTERS}$"
_DECIMAL_SEPARATOR_CANDIDATE = re.compile(r"[.,]|[^\x00-\x7f\u4e00-\u9fff]")
# Only an address whose last three octets have three digits resembles a grouped integer.
_IP_ADDRESS = re.compile(r"\s*\d{1,3}(?:\.(?:1\d\d|2[0-4]\d|25[0-5])){3}\s*")


@dataclass(frozen=True)
class ParsedNumbers:
    """A string column parsed with each decimal separator. Invalid values are null."""

    by_decimal: dict[str, pl.Series]
    is_percent: pl.Series
    is_missing: pl.Series

    def infer_decimal_separator(self) -> str | None:
        """Return the separator with which more values are valid, or None for a tie."""
        point_count = self.by_decimal["."].count()
        comma_count = self.by_decimal[","].count()
        if point_count == comma_count:
            return None
        return "." if point_count > comma_count else ","


def parse_formatted_numbers(values: pl.Series) -> ParsedNumbers:
    """Parse each string with a decimal point and with a decimal comma."""
    normalized = pl.first().str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    digits = (
        pl.col("normalized")
        .str.replace("−", "-", literal=True)
        .str.replace(f"^([-+]?){_CURRENCY} ?| ?(?:%|{_CURRENCY})$", "${1}")
    )
    is_percent = pl.col("normalized").str.ends_with("%")
    is_missing = pl.col("normalized").is_in(list(NUMERIC_MISSING_MARKERS)).fill_null(True)
    parsed = (
        values.to_frame()
        .select(normalized=normalized)
        .with_columns(digits=digits)
        .select(
            point=_build_parse_expression(pl.col("digits"), is_percent, "."),
            comma=_build_parse_expression(pl.col("digits"), is_percent, ","),
            is_percent=is_percent,
            is_missing=is_missing,
        )
    )
    by_decimal = {".": parsed["point"], ",": parsed["comma"]}
    return ParsedNumbers(by_decimal, parsed["is_percent"], parsed["is_missing"])


def _build_parse_expression(digits: pl.Expr, is_percent: pl.Expr, decimal: str) -> pl.Expr:
    thousands = "[, ']" if decimal == "." else "[. ']"
    integer = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{thousands}[0-9]{{3}})+)"
    pattern = f"^[-+]?(?:{integer}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:e[-+]?[0-9]+)?$"
    unformatted = digits.str.replace_many({" ": "", "'": "", ".": "", ",": ""} | {decimal: "."})
    # Parsing 12.3e-2 gives the float nearest to 0.123, and dividing 12.3 by 100 does not.
    scaled = pl.when(is_percent).then(unformatted + "e-2").otherwise(unformatted)
    return pl.when(digits.str.contains(pattern)).then(scaled.cast(pl.Float64, strict=False))


def is_number_like(cell: str) -> bool:
    """Return whether `cell` resembles a number. The test is fast and allows false positives."""
    if len(cell) > _MAX_NUMBER_LENGTH or cell.isalpha():
        return False
    return _NUMBER_LIKE.fullmatch(fold_string(cell)) is not None


def is_fraction(cell: str) -> bool:
    """Return whether `cell` is digits on both sides of one point or comma."""
    return _FRACTION.fullmatch(cell) is not None


def starts_with_number(strings: pl.Series) -> bool:
    """Return whether the first cell that is not missing resembles a number."""
    for row_index in range(min(len(strings), _PROBE_ROWS)):
        cell = strings[row_index] or ""
        if len(cell) > _MAX_MARKER_LENGTH or not is_missing_number(cell):
            return is_number_like(cell)
    return False


def sample_for_numbers(strings: pl.Series) -> list[str]:
    """Return the first unique strings: those of the first rows if one resembles a number."""
    sample = get_first_unique_strings(strings.head(_SAMPLE_ROWS), _SAMPLE_STRING_COUNT)
    if any(map(is_number_like, sample)):
        return sample
    return get_first_unique_strings(strings, _SAMPLE_STRING_COUNT)


def has_code_values(strings: pl.Series) -> bool:
    """Return whether parsing an integer in `strings` would lose digits, as for 007."""
    return strings.str.contains(_CODE).any()


def is_code_column(strings: pl.Series) -> bool:
    """Return whether a column has code values and no fractions."""
    return has_code_values(strings) and not strings.str.contains(_FRACTION.pattern).any()


def are_invalid_measurements(words: pl.Series, numbers: pl.Series) -> bool:
    """Return whether the `words` of a column are errors among measurements.

    The alternative is a categorical column with values such as 2, 3, 4 and "more".
    """
    unique_count = numbers.n_unique()
    has_high_cardinality = unique_count > min(10, max(2, len(numbers) / 2))
    if not has_high_cardinality and not (numbers != numbers.floor()).any():
        return False
    return len(numbers) >= 9 * len(words) or words.n_unique() < min(4, unique_count)


def may_contain_decimals(strings: Iterable[str]) -> bool:
    """Return whether a column with these strings can affect `detect_decimal_separators`."""
    return _DECIMAL_SEPARATOR_CANDIDATE.search("".join(strings)) is not None


def detect_decimal_separators(columns: Sequence[pl.Series], scan_all_rows: bool) -> set[str]:
    """Return the decimal separators of the unambiguous numbers in the first rows of `columns`.

    If there are none and `scan_all_rows` is true, all rows of the numeric columns are scanned.
    """
    separators = _find_decimal_separators([column.head(DECIMAL_SAMPLE_ROWS) for column in columns])
    if separators or not scan_all_rows:
        return separators
    numeric_columns = [
        column
        for column in columns
        if len(column) > DECIMAL_SAMPLE_ROWS
        and starts_with_number(column)
        and column.str.contains("[.,．，]").any()
    ]
    return _find_decimal_separators(numeric_columns)


def _find_decimal_separators(columns: list[pl.Series]) -> set[str]:
    if not columns:
        return set()
    cell = pl.first()
    is_short = cell.str.len_bytes() <= _MAX_NUMBER_LENGTH
    is_point_fraction = cell.str.contains(_POINT_FRACTION)
    proves_point = is_short & is_point_fraction & ~cell.str.contains(_POINT_GROUPED_INTEGER)
    is_candidate = is_short & ~is_point_fraction & cell.str.contains(_DECIMAL_CANDIDATE)
    has_point, candidates = (
        pl.concat(columns)
        .to_frame()
        .select_seq(has_point=proves_point.any(), candidates=cell.filter(is_candidate).implode())
        .row(0)
    )
    separators = {"."} if has_point else set()
    candidates = list(filter(_may_be_number, set(candidates)))
    if candidates:
        by_decimal = parse_formatted_numbers(pl.Series(candidates)).by_decimal
        is_valid_with_point = by_decimal["."].is_not_null()
        is_valid_with_comma = by_decimal[","].is_not_null()
        if (is_valid_with_point & ~is_valid_with_comma).any():
            separators.add(".")
        if (is_valid_with_comma & ~is_valid_with_point).any():
            separators.add(",")
    return separators


def _may_be_number(cell: str) -> bool:
    return any(map(str.isdecimal, fold_string(cell))) and not _IP_ADDRESS.fullmatch(cell)


def has_grouped_text_cells(cells: pl.Series) -> bool:
    """Return whether the points in a workbook's column separate thousands.

    The evidence is a trailing zero, as in 27.600, because a numeric cell would be 27.6.
    """
    cells_with_point = cells.filter(cells.str.contains(".", literal=True))
    is_grouped = cells_with_point.str.contains(_POINT_GROUPED_NUMBER)
    return is_grouped.all() and cells_with_point.str.ends_with("0").any()


def has_only_ambiguous_points(cells: pl.Series) -> bool:
    """Return whether `cells` have points, and all their numbers resemble 67.500 or 950."""
    for sample in (cells.head(_PROBE_ROWS), cells):
        cells_with_point = sample.filter(sample.str.contains(".", literal=True)).str.strip_chars()
        if not cells_with_point.str.contains(_POINT_GROUPED_INTEGER).all():
            return False
    return not cells_with_point.is_empty() and not cells.str.contains("[0-9]{4}|[0-9][eE]").any()


def extract_currencies(cells: pl.Series) -> pl.Series:
    """Return the currency symbol of each cell, or null."""
    return cells.str.extract(f"({_CURRENCY})")


def cast_numbers(strings: pl.Series) -> pl.Series:
    """Cast unformatted numbers to Int64 if possible, else to Float64. Other strings are null."""
    probe = strings.head(_PROBE_ROWS)
    if probe.cast(pl.Int64, strict=False).count() < probe.cast(pl.Float64, strict=False).count():
        return strings.cast(pl.Float64, strict=False)
    integers = strings.cast(pl.Int64, strict=False)
    if integers.count() == strings.count():
        return integers
    floats = strings.cast(pl.Float64, strict=False)
    return integers if integers.count() == floats.count() else floats


def try_cast_numbers(strings: pl.Series) -> pl.Series | None:
    """Return `cast_numbers(strings)`, or None if any string is not an unformatted number."""
    probe = strings.head(_PROBE_ROWS)
    if probe.cast(pl.Float64, strict=False).count() < probe.count():
        return None
    numbers = cast_numbers(strings)
    return numbers if numbers.count() == strings.count() else None


def downcast_to_integer(numbers: pl.Series) -> pl.Series:
    """Cast floats to Int64 if the cast is exact."""
    for extreme in (numbers.min(), numbers.max()):
        if isinstance(extreme, float) and not abs(extreme) < _EXACT_INTEGER_LIMIT:
            return numbers
    integers = numbers.cast(pl.Int64, strict=False)
    return integers if integers.cast(pl.Float64).equals(numbers) else numbers


def restore_numbers(frame: pl.DataFrame) -> pl.DataFrame:
    """Cast each string column to numbers if a spreadsheet would display the same digits."""
    return pl.DataFrame([_restore_column(column) for column in frame])


def _restore_column(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String or not column.count():
        return column
    if not column.str.contains(_CANONICAL_NUMBER).all() or column.str.contains(r"^-?\d{16}").any():
        return column
    return downcast_to_integer(column.cast(pl.Float64))
