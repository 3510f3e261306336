"""The conventions of particular programs in delimited text: R, Orange and alignment by tabs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tallybayes.diagnostics import Diagnostic
from tallybayes.tables.column_names import deduplicate_names, find_name, match_names
from tallybayes.tables.readers.csv_dialect import CsvRecords, is_blank_row
from tallybayes.tables.results import RawTable
from tallybayes.tables.schema import ReadRequest

ORANGE_HEADER_ROWS = 3

_QUOTED_LINE_STARTS = re.compile(rb'"[^\n]*"\r?\n"')
_FRACTION = re.compile(r"[-+]?\d*[.,]\d+")
_ORANGE_TYPES = {"c", "continuous", "d", "discrete", "s", "string", "text", "t", "time", ""}
_ORANGE_ROLES = {"class", "c", "meta", "m", "ignore", "i", "weight", "w"}
_ORANGE_KEYWORDS = {"continuous", "discrete", "class", "meta"}


@dataclass(frozen=True)
class OrangeColumn:
    """The initials of a column's type (c, d, s, t) and role (c, m, i, w). Either can be empty."""

    data_type: str
    role: str


def has_row_names(sample: bytes, rows: Sequence[Sequence[str]], separator: str) -> bool:
    """Return whether the header omits a first column of row names, as R's `write.table` does."""
    body = [row for row in rows[1:] if not is_blank_row(row)]
    if {len(row) for row in body} != {len(rows[0]) + 1} or not any(row[-1] for row in body):
        return False
    row_names = {row[0] for row in body}
    if len(row_names) < len(body) or "" in row_names:
        return False
    if _QUOTED_LINE_STARTS.match(sample):
        return True
    # An additional comma or semicolon can be part of an unquoted value.
    return separator in "\t " and not any(map(_FRACTION.fullmatch, row_names))


def remove_tab_padding(records: CsvRecords) -> CsvRecords | None:
    """Return `records` without empty cells if only that gives all rows an equal width."""
    widths = set()
    value_counts = set()
    for row in records.rows:
        if not is_blank_row(row):
            value_counts.add(len(row) - row.count(""))
            if len(value_counts) > 1:
                return None
            widths.add(max(index for index, cell in enumerate(row, 1) if cell))
    if len(widths) < 2 or value_counts != {min(widths)}:
        return None
    return replace(records, rows=[list(filter(None, row)) for row in records.rows])


def parse_orange_header(rows: Sequence[Sequence[str]]) -> list[OrangeColumn] | None:
    """Return the declarations in Orange's rows of types and flags, or None if they are absent."""
    if len(rows) < ORANGE_HEADER_ROWS or max(len(rows[1]), len(rows[2])) > len(rows[0]):
        return None
    columns = []
    keywords = set()
    for index in range(len(rows[0])):
        data_type, flags = (row[index].strip() if index < len(row) else "" for row in rows[1:3])
        roles = [flag for flag in re.split(r"(?<!\\) ", flags) if flag and "=" not in flag]
        is_value_list = " " in data_type
        if not (is_value_list or data_type in _ORANGE_TYPES) or not set(roles) <= _ORANGE_ROLES:
            return None
        keywords.update([data_type, *roles])
        initial = "d" if is_value_list else "s" if data_type == "text" else data_type[:1]
        columns.append(OrangeColumn(initial, roles[0][0] if roles else ""))
    # Single letters alone can be data.
    return columns if keywords & _ORANGE_KEYWORDS and len(columns) > 1 else None


def apply_orange_header(
    table: RawTable, header: Sequence[str], columns: list[OrangeColumn], request: ReadRequest
) -> None:
    """Set the label and the categorical columns of `table`, and drop Orange's non-features.

    String metas remain, because they hold the texts of a corpus. So do requested columns.
    """
    names = table.frame.columns
    declared = dict(zip(deduplicate_names(header), columns, strict=False))
    declared = {name: declared[name] for name in names if name in declared}
    class_names = [name for name, column in declared.items() if column.role == "c"]
    table.label = class_names[0] if len(class_names) == 1 else None
    requested_names = set(match_names([*request.column_specs, *request.skip], names).values())
    if request.label and (label := find_name(request.label, names)):
        # Dropping a column before a positional label would shift it.
        is_positional = request.label.isdecimal()
        requested_names.update(names[: names.index(label) + 1] if is_positional else [label])
    dropped_names = [
        name
        for name, column in declared.items()
        if column.role in ("i", "w") or (column.role == "m" and column.data_type != "s")
        if name not in requested_names and not request.specified_only
    ]
    if dropped_names:
        table.frame = table.frame.drop(dropped_names)
        table.diagnostics.append(Diagnostic("formats.orange_roles", None, {"names": dropped_names}))
    table.categorical_columns = [
        name
        for name, column in declared.items()
        if column.data_type == "d" and name not in dropped_names
    ]
