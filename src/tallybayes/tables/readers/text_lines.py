"""The readers of files with one text per line: unlabeled, or with fastText's labels."""

import re
from codecs import BOM_UTF8

import polars as pl

from tallybayes.diagnostics import Diagnostic
from tallybayes.tables.column_names import make_name_key
from tallybayes.tables.locations import ReadError, RowLocation
from tallybayes.tables.readers.csv_dialect import NO_SEPARATOR, detect_separator
from tallybayes.tables.results import RawTable
from tallybayes.tables.schema import ReadRequest

_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)[ \t]*")
_SAMPLE_CHARACTERS = 2**16


def split_lines(text: str) -> list[str]:
    """Split at CR, LF and CRLF only, and omit the trailing blank lines."""
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    while lines and not lines[-1].strip():
        lines.pop()
    return lines


def read_fasttext(text: str) -> RawTable:
    """Read `label` and `text`. The token `__label__NAME` can be anywhere in a line."""
    rows = []
    line_numbers = []
    for line_number, line in enumerate(split_lines(text), 1):
        if not line.strip():
            continue
        labels = list(dict.fromkeys(_FASTTEXT_LABEL.findall(line)))
        if len(labels) > 1:
            location = RowLocation("line", line_number)
            raise ReadError("formats.source.multiple_labels", labels=labels).add_location(
                row=location
            )
        rows.append((labels[0] if labels else None, _FASTTEXT_LABEL.sub("", line).strip()))
        line_numbers.append(line_number)
    return RawTable(
        pl.DataFrame(rows, {"label": pl.String, "text": pl.String}, orient="row"),
        {"format": "fasttext"},
        row_positions=line_numbers,
        row_unit="line",
        label="label",
        text_columns=["text"],
    )


def accepts_text_lines(request: ReadRequest) -> bool:
    """Return whether `request` is for one unlabeled text column, and permits a headerless file."""
    logical_types = [spec.logical_type for spec in request.column_specs.values()]
    options = request.options
    return (
        request.specified_only
        and request.label is None
        and logical_types == ["text"]
        and not options.header
        and options.separator in (None, NO_SEPARATOR)
    )


def try_read_text_lines(text: str, request: ReadRequest) -> RawTable | None:
    """Read each line as the only column of `request`, or return None if `text` is a table."""
    [name] = request.column_specs
    if not request.options.separator and _is_table(text[:_SAMPLE_CHARACTERS], name, request):
        return None
    return RawTable(
        pl.Series(name, split_lines(text), pl.String).to_frame(),
        {"format": "csv", "separator": None, "header_row": None},
        [] if request.declares_no_header else [Diagnostic("formats.text_lines")],
        row_unit="line",
    )


def _is_table(sample: str, column_name: str, request: ReadRequest) -> bool:
    """Return whether the first line names the column, or the lines consist of delimited cells."""
    first_line = next(iter(split_lines(sample.lstrip())), "")
    first_keys = {make_name_key(cell.strip('" ')) for cell in re.split("[\t;,|]", first_line)}
    if request.options.header is None and make_name_key(column_name) in first_keys:
        return True
    separator = detect_separator(sample.encode(errors="replace").removeprefix(BOM_UTF8), request)
    if separator not in ",;":
        return separator != NO_SEPARATOR
    # In prose, a space follows punctuation, and its frequency varies between lines.
    delimiter = re.compile(f"{separator}(?! )")
    lines = [line for line in split_lines(re.sub('"[^"]*"', '""', sample)) if line.strip()]
    if len(sample) == _SAMPLE_CHARACTERS:
        lines = lines[:-1] or lines
    return all(map(delimiter.search, lines))
