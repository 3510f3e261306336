"""The CSV and TSV reader. Polars parses regular files, and the `csv` module all others."""

from codecs import BOM_UTF8
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice, zip_longest
from pathlib import Path

import polars as pl

from tallybayes.diagnostics import Diagnostic
from tallybayes.tables.limits import check_shape
from tallybayes.tables.locations import ReadError, RowLocation
from tallybayes.tables.parsing.numbers import DECIMAL_SAMPLE_ROWS, starts_with_number
from tallybayes.tables.readers.content import (
    FileContent,
    check_not_binary,
    decode_text,
    to_polars_source,
)
from tallybayes.tables.readers.csv_dialect import (
    EXCEL_SEPARATOR_HINT,
    NO_SEPARATOR,
    CsvRecords,
    detect_separator,
    is_blank_row,
    is_single_byte,
    split_records,
)
from tallybayes.tables.readers.csv_dtypes import (
    DECIMAL_COMMA_NUMBER,
    NumericDtypes,
    infer_numeric_dtypes,
)
from tallybayes.tables.readers.csv_exports import (
    ORANGE_HEADER_ROWS,
    OrangeColumn,
    apply_orange_header,
    has_row_names,
    parse_orange_header,
    remove_tab_padding,
)
from tallybayes.tables.readers.csv_scanning import (
    count_bytes,
    has_only_literal_quotes,
    has_standard_quoting,
)
from tallybayes.tables.readers.grid import build_table_from_grid
from tallybayes.tables.readers.header import HEADER_SAMPLE_ROWS, HeaderLayout, detect_header
from tallybayes.tables.results import RawTable, SourceDescription
from tallybayes.tables.schema import ReadRequest

_ZLIB_MAGICS = (b"x^", b"x\x01", b"x\xda")
_SAMPLE_BYTES = 2**19
_MIN_SAMPLE_LINES = 5
# A wrong dtype costs a second parse, so the sample for dtypes grows with the file.
_MIN_DTYPE_SAMPLE_ROWS = 24
_MIN_DTYPE_SAMPLE_CELLS = 1000
_BYTES_PER_DTYPE_SAMPLE_CELL = 2000


@dataclass(frozen=True)
class _CsvLayout:
    """The structure of a file, as inferred from its first records."""

    separator: str
    sample: CsvRecords
    header_layout: HeaderLayout
    column_count: int
    has_row_names: bool = False
    orange_columns: list[OrangeColumn] | None = None

    @property
    def skipped_line_count(self) -> int:
        """The number of lines before the first data row."""
        return self.sample.line_offsets[self.header_layout.data_start]


def read_delimited(
    content: FileContent, path: Path | None, request: ReadRequest, infer_dtypes: bool = True
) -> RawTable:
    """Read `content`, which is that of the file `path` unless `path` is None.

    Without `infer_dtypes`, all columns are strings.
    """
    table = None
    encoding = "utf-8"
    may_be_utf8 = request.options.encoding in (None, encoding)
    if may_be_utf8:
        with suppress(UnicodeError):
            table = _try_read_with_polars(content, path, request, infer_dtypes)
    if table is None:
        text, encoding = decode_text(bytes(content), request.options.encoding)
        utf8_content = text.encode(errors="replace")
        if not may_be_utf8 or encoding != "utf-8":
            table = _try_read_with_polars(utf8_content, None, request, infer_dtypes)
        table = table or _read_with_python(utf8_content, request)
    table.description["encoding"] = encoding
    if not all(isinstance(dtype, pl.String) for dtype in table.frame.dtypes):
        table.load_raw_frame = lambda: read_delimited(content, path, request, False).frame
    return table


def _take_sample(content: FileContent) -> tuple[bytes, bool]:
    """Return the first complete lines, and whether they are the entire content."""
    stop = len(content)
    if stop > _SAMPLE_BYTES:
        min_stop = 0
        for _ in range(_MIN_SAMPLE_LINES):
            min_stop = content.find(b"\n", min_stop) + 1 or stop
        stop = content.find(b"\n", max(min_stop, _SAMPLE_BYTES)) + 1 or stop
    sample = content[:stop].removeprefix(BOM_UTF8)
    check_not_binary(sample)
    return sample, stop == len(content)


def _detect_layout(
    sample: bytes, records: CsvRecords, separator: str, request: ReadRequest
) -> _CsvLayout:
    if EXCEL_SEPARATOR_HINT.match(sample):
        records.rows[0] = []
    check_shape(max(map(len, records.rows), default=0))
    rows = records.rows
    if request.options.header is not False and (orange_columns := parse_orange_header(rows)):
        header_layout = HeaderLayout(rows[0], ORANGE_HEADER_ROWS, [])
        return _CsvLayout(separator, records, header_layout, len(rows[0]), False, orange_columns)
    header_layout = detect_header(rows, request)
    if (
        header_layout.data_start == 1
        and header_layout.header
        and has_row_names(sample, rows[:HEADER_SAMPLE_ROWS], separator)
    ):
        header_layout = replace(header_layout, header=["", *rows[0]])
        return _CsvLayout(separator, records, header_layout, len(rows[0]) + 1, has_row_names=True)
    first_row = header_layout.header or records.rows[header_layout.data_start]
    return _CsvLayout(separator, records, header_layout, len(first_row))


def _build_table(body: pl.DataFrame, layout: _CsvLayout, request: ReadRequest) -> RawTable:
    separator = None if layout.separator == NO_SEPARATOR else layout.separator
    description = SourceDescription(format="csv", encoding=None, separator=separator)
    table = build_table_from_grid(body, layout.header_layout, request, description)
    if layout.has_row_names:
        table.diagnostics.append(Diagnostic("formats.row_names", table.frame.columns[0]))
    if layout.orange_columns:
        apply_orange_header(table, layout.sample.rows[0], layout.orange_columns, request)
    return table


def _try_read_with_polars(
    content: FileContent, path: Path | None, request: ReadRequest, infer_dtypes: bool
) -> RawTable | None:
    """Read UTF-8 `content`, or return None if its quoting or its row lengths are irregular."""
    sample, is_complete = _take_sample(content)
    separator = detect_separator(sample, request)
    if not is_single_byte(separator):
        return None
    quote = '"' if has_standard_quoting(content, separator) else None
    if quote is None and not has_only_literal_quotes(content, separator):
        return None
    sample_cell_count = len(content) // _BYTES_PER_DTYPE_SAMPLE_CELL
    first_line_width = sample.count(ord(separator), 0, sample.find(b"\n")) + 1
    max_rows = max(HEADER_SAMPLE_ROWS, sample_cell_count // first_line_width)
    records = split_records(sample, separator, is_complete, max_rows)
    layout = _detect_layout(sample, records, separator, request)
    dtypes = _infer_dtypes(content, layout, sample_cell_count, request) if infer_dtypes else {}

    source = to_polars_source(content, path)
    if content[:2] in _ZLIB_MAGICS:  # Polars would try to decompress it
        source = BOM_UTF8 + content[:]
    body = _try_parse_body(source, layout, quote, dtypes)
    if dtypes and (body is None or _has_decimal_comma_numbers(body, separator, content)):
        body = _try_parse_body(source, layout, quote, {})
    if body is None or _has_short_rows(body, layout, content):
        return None
    return _build_table(body, layout, request)


def _infer_dtypes(
    content: FileContent, layout: _CsvLayout, sample_cell_count: int, request: ReadRequest
) -> NumericDtypes:
    cell_count = max(sample_cell_count, _MIN_DTYPE_SAMPLE_CELLS)
    row_count = max(_MIN_DTYPE_SAMPLE_ROWS, cell_count // layout.column_count)
    data_start = layout.header_layout.data_start
    rows = layout.sample.rows[data_start : data_start + row_count]
    columns = list(islice(zip_longest(*rows, fillvalue=""), layout.column_count))
    header = layout.header_layout.header
    return infer_numeric_dtypes(columns, header, content, layout.separator, request)


def _try_parse_body(
    source: Path | bytes, layout: _CsvLayout, quote: str | None, dtypes: NumericDtypes
) -> pl.DataFrame | None:
    """Parse the data rows, or return None if one does not fit `layout` and `dtypes`."""
    skipped_rows = layout.sample.rows[: layout.header_layout.data_start]
    if "\r" in "".join(chain.from_iterable(skipped_rows)).replace("\r\n", ""):
        return None  # Polars does not count a bare carriage return as a skipped line
    schema = {str(index): dtypes.get(index, pl.String) for index in range(layout.column_count)}
    try:
        return pl.read_csv(
            source,
            has_header=False,
            separator=layout.separator,
            quote_char=quote,
            skip_lines=layout.skipped_line_count,
            schema=schema,
            glob=False,
        )
    except pl.exceptions.PolarsError:
        return None


def _get_string_columns(body: pl.DataFrame) -> list[pl.Series]:
    return [column for column in body if isinstance(column.dtype, pl.String)]


def _concat_string_cells(body: pl.DataFrame) -> pl.Series:
    columns = _get_string_columns(body)
    return pl.concat(columns, rechunk=False) if columns else pl.Series(dtype=pl.String)


def _has_decimal_comma_numbers(body: pl.DataFrame, separator: str, content: FileContent) -> bool:
    """Return whether the string columns may change the meaning of points in the float columns."""
    if pl.Float64 not in body.dtypes or (separator == "," and content.find(b'"') < 0):
        return False
    # Later rows matter only if the file has commas or a numeric column was parsed as strings.
    scan_all_rows = separator != "," and (
        content.find(b",") >= 0 or any(map(starts_with_number, _get_string_columns(body)))
    )
    cells = _concat_string_cells(body if scan_all_rows else body.head(DECIMAL_SAMPLE_ROWS))
    return len(cells) > 0 and cells.str.contains(DECIMAL_COMMA_NUMBER.pattern).any()


def _has_short_rows(body: pl.DataFrame, layout: _CsvLayout, content: FileContent) -> bool:
    """Detect the short rows that Polars pads silently, by counting the separators."""
    if body.width == 1 or not body.to_series(-1).has_nulls():
        return False
    data_offset = 0
    for _ in range(layout.skipped_line_count):
        data_offset = content.find(b"\n", data_offset) + 1
    separator_count = count_bytes(content, layout.separator, data_offset, len(content))
    if content.find(b'"') >= 0:
        quoted_counts = _concat_string_cells(body).str.count_matches(layout.separator, literal=True)
        separator_count -= int(quoted_counts.sum())
    if separator_count == (body.width - 1) * body.height:
        return False
    # Empty lines have no separators, but are not short rows.
    padded_rows = body.filter(body.to_series(-1).is_null())
    empty_count: int = padded_rows.select(pl.all_horizontal(pl.all().is_null()).sum()).item()
    return separator_count != (body.width - 1) * (body.height - empty_count)


def _read_with_python(content: bytes, request: ReadRequest) -> RawTable:
    """Read any valid UTF-8 `content` as string columns."""
    sample, is_complete = _take_sample(content)
    separator = detect_separator(sample, request)
    records = split_records(sample, separator, is_complete)
    layout = _detect_layout(sample, records, separator, request)
    if not is_complete:
        records = split_records(content.removeprefix(BOM_UTF8), separator, is_complete=True)
    unpadded_records = remove_tab_padding(records) if separator == "\t" else None
    if unpadded_records:
        records = unpadded_records
        layout = _detect_layout(sample, records, separator, request)
    rows = records.rows[layout.header_layout.data_start :]
    short_row_numbers = _check_row_lengths(rows, layout, content.endswith((b"\n", b"\r")))
    columns = []
    for index in range(layout.column_count):
        cells = [(row[index] or None) if index < len(row) else None for row in rows]
        columns.append(pl.Series(str(index), cells, pl.String))
    table = _build_table(pl.DataFrame(columns), layout, request)
    if short_row_numbers:
        details = {"count": len(short_row_numbers), "row": short_row_numbers[0]}
        table.diagnostics.append(Diagnostic("tables.short_rows", details=details))
    if unpadded_records:
        table.diagnostics.append(Diagnostic("formats.tab_padding"))
    if records.has_literal_quotes:
        table.diagnostics.append(Diagnostic("tables.literal_quotes"))
    return table


def _check_row_lengths(
    rows: list[list[str]], layout: _CsvLayout, ends_with_newline: bool
) -> list[int]:
    """Raise for a long row or a truncated file, and return the numbers of the short rows."""
    column_count = layout.column_count
    data_start = layout.header_layout.data_start
    short_row_numbers = []
    for row_number, row in enumerate(rows, data_start + 1):
        if len(row) > column_count and not is_blank_row(row[column_count:]):
            raise ReadError(
                "tables.csv.long_row",
                cell_count=len(row),
                column_count=column_count,
                separator=layout.separator,
            ).add_location(row=RowLocation("row", row_number))
        if len(row) < column_count and not is_blank_row(row):
            short_row_numbers.append(row_number)
    last_row_number = data_start + len(rows)
    if short_row_numbers == [last_row_number] and not ends_with_newline:
        raise ReadError(
            "tables.csv.truncated_row", cell_count=len(rows[-1]), column_count=column_count
        ).add_location(row=RowLocation("row", last_row_number))
    return short_row_numbers
