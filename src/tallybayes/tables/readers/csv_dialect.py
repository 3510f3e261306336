"""Detecting the separator of delimited UTF-8, and splitting it into records in Python."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from tallybayes.tables import limits
from tallybayes.tables.column_names import make_name_key
from tallybayes.tables.locations import ReadError, RowLocation
from tallybayes.tables.readers.header import HEADER_SAMPLE_ROWS, MAX_TITLE_ROWS
from tallybayes.tables.schema import ReadRequest

# The separator of a single-column file, in which commas are text.
NO_SEPARATOR = "\x1f"
DETECTED_SEPARATORS = "\t;,"
EXCEL_SEPARATOR_HINT = re.compile(rb'"?sep=([^\n][\x80-\xbf]*)"?(?=[\r\n])')

# The header that R's `write.table` writes by default.
_SPACE_SEPARATED_NAMES = re.compile(rb'"[^"\n]+"(?: "[^"\n]+")+\r?\n"')
_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*+)"')
_SEPARATOR_ALIASES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " "}


@dataclass(frozen=True)
class CsvRecords:
    """Rows of cells, the number of lines before each row, and whether quotes were read as text."""

    rows: list[list[str]]
    line_offsets: Sequence[int]
    has_literal_quotes: bool = False


def detect_separator(sample: bytes, request: ReadRequest) -> str:
    """Return the specified separator, or else the one that gives the most rows of equal width."""
    if request.options.separator:
        return _parse_separator_option(request.options.separator)
    if hint := EXCEL_SEPARATOR_HINT.match(sample):
        return hint[1].decode() if hint[1].isascii() else ","
    if len(request.column_specs) == 1 and _has_single_column_header(sample, *request.column_specs):
        return NO_SEPARATOR
    if separator := _match_training_separator(sample, request):
        return separator
    if _SPACE_SEPARATED_NAMES.match(sample):
        return " "
    scores = {
        separator: _score_separator(sample, separator)
        for separator in DETECTED_SEPARATORS
        if ord(separator) in sample
    }
    best_separator = max(scores, key=scores.__getitem__, default=NO_SEPARATOR)
    return best_separator if scores.get(best_separator) else NO_SEPARATOR


def _parse_separator_option(value: str) -> str:
    separator = _SEPARATOR_ALIASES.get(value.lower(), value)
    if re.search('["\r\n\ud800-\udfff]', separator):
        raise ReadError("formats.option.invalid_separator", value=value)
    return separator


def is_single_byte(separator: str) -> bool:
    """Return whether `separator` is one ASCII character, as Polars and the chunk reader require."""
    return len(separator) == 1 and separator.isascii()


def _match_training_separator(sample: bytes, request: ReadRequest) -> str | None:
    """Return the training file's undetectable separator if it gives the first line its columns."""
    separator = request.input_schema.get("separator")
    if not separator or separator in (*DETECTED_SEPARATORS, " "):
        return None
    cell_count = next(_iter_lines(sample), "").count(separator) + 1
    column_count = len(request.input_schema.get("columns", ()))
    return separator if cell_count >= max(2, column_count - 1) else None


def _has_single_column_header(sample: bytes, column_name: str) -> bool:
    first_line = next(filter(None, map(str.lstrip, _iter_lines(sample))), "")
    return make_name_key(first_line.strip('" \r\n')) == make_name_key(column_name)


def _score_separator(sample: bytes, separator: str) -> int:
    """Return the number of rows of the most common width, or 0 if they do not form a table."""
    widths = _measure_row_widths(sample, separator)
    width_counts = Counter(width for width in widths if width > 1)
    if not width_counts:
        return 0
    [(common_width, row_count)] = width_counts.most_common(1)
    if widths[0] > 1 and 3 * widths.count(1) <= len(widths):
        return row_count
    # Below a single cell, a few lines of equal width are only sentences that contain commas.
    title_count = widths.index(common_width)
    is_consistent = row_count >= max(2, 0.9 * (len(widths) - title_count))
    return row_count if is_consistent and title_count <= min(row_count, MAX_TITLE_ROWS) else 0


def _measure_row_widths(sample: bytes, separator: str) -> list[int]:
    """Return the cell counts of the first non-empty rows."""
    if b'"' not in sample:
        return [
            line.count(separator) + 1
            for line in _read_lines(sample, HEADER_SAMPLE_ROWS)
            if line[:1].isalnum() or line.replace(separator, "").strip()
        ]
    _raise_field_size_limit()
    reader = csv.reader(_iter_lines(sample), delimiter=separator, skipinitialspace=True)
    try:
        return [len(row) for row in islice(reader, HEADER_SAMPLE_ROWS) if not is_blank_row(row)]
    except csv.Error:
        raise limits.make_oversized_cell_error() from None


def split_records(
    data: bytes, separator: str, is_complete: bool, max_rows: int | None = None
) -> CsvRecords:
    """Split by the rules of CSV, or by lines if the quotation marks cannot be CSV quoting.

    Unless `is_complete`, `data` may end inside a record. Only the returned rows are decoded.
    """
    if not is_single_byte(separator):
        records = _split_lines(data, separator, max_rows)
        if b'"' not in data:
            return records
        return replace(records, rows=[list(map(_unquote_cell, row)) for row in records.rows])
    is_padded = _has_padded_cells(data, separator)
    if not is_padded and b'"' not in data:
        return _split_lines(data, separator, max_rows)
    _raise_field_size_limit()
    reader = csv.reader(
        _iter_lines(data), delimiter=separator, strict=True, skipinitialspace=is_padded
    )
    rows: list[list[str]] = []
    line_offsets = [0]
    error_text = ""
    try:
        for row in islice(reader, max_rows):
            rows.append(row)
            line_offsets.append(reader.line_num)
    except csv.Error as error:
        error_text = str(error)
    error_row = RowLocation("row", len(rows) + 1)
    if "field limit" in error_text:
        raise limits.make_oversized_cell_error().add_location(row=error_row)

    if (
        "expected after" in error_text
        and (converted := _convert_backslash_escapes(data, separator)) != data
    ):
        with suppress(ReadError):
            records = split_records(converted, separator, is_complete, max_rows)
            if not records.has_literal_quotes:
                return records

    has_unclosed_quote = "end of data" in error_text
    is_truncated = has_unclosed_quote and (not is_complete or separator != NO_SEPARATOR)
    # TSV writers rarely quote, so a multiline cell is probably two unrelated quotation marks.
    has_multiline_tsv_cell = separator == "\t" and len(rows) < reader.line_num
    if has_multiline_tsv_cell or (error_text and not is_truncated):
        line_records = _split_lines(data, separator, max_rows)
        if len({len(row) for row in line_records.rows if not is_blank_row(row)}) == 1:
            return replace(line_records, has_literal_quotes=True)
    if error_text and (is_complete or not has_unclosed_quote or not rows):
        raise ReadError("tables.csv.unclosed_quote").add_location(row=error_row)
    return CsvRecords(rows, line_offsets)


def is_blank_row(cells: Sequence[str]) -> bool:
    """Return whether all `cells` are empty or whitespace."""
    return not "".join(cells).strip()


def _convert_backslash_escapes(data: bytes, separator: str) -> bytes:
    r"""Replace `\"`, which R and MySQL write inside quoted cells, with the `""` of CSV."""
    delimiters = re.escape(separator.encode()) + rb"\r\n"
    quoted_cell = rb'(?s)(?<![^%b])"((?:[^"\\]|\\.)*+)"(?![^%b])' % (delimiters, delimiters)
    return re.sub(quoted_cell, lambda cell: b'"%b"' % cell[1].replace(b'\\"', b'""'), data)


def _unquote_cell(cell: str) -> str:
    return match[1].replace('""', '"') if (match := _QUOTED_CELL.fullmatch(cell)) else cell


def _has_padded_cells(data: bytes, separator: str) -> bool:
    """Return whether spaces after a separator must be skipped, as for the quote in `a, "b"`."""
    return separator == " " or (b'"' in data and f'{separator} "'.encode() in data)


def _raise_field_size_limit() -> None:
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_CELL_BYTES))


def _split_lines(data: bytes, separator: str, max_rows: int | None) -> CsvRecords:
    rows = [line.split(separator) for line in _read_lines(data, max_rows)]
    return CsvRecords(rows, range(len(rows) + 1))


def _iter_lines(data: bytes) -> Iterator[str]:
    """Iterate over the lines, with their line endings."""
    return io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")


def _read_lines(data: bytes, max_count: int | None) -> list[str]:
    """Return the first lines, without their line endings."""
    lines = "".join(islice(io.TextIOWrapper(io.BytesIO(data), "utf-8"), max_count)).split("\n")
    return lines if lines[-1] else lines[:-1]
