"""Selecting the CSV columns that Polars can parse directly as numbers.

This is only an optimization: the values must equal those obtained by parsing the strings.
"""

import re
from collections.abc import Sequence

import polars as pl

from tallybayes.tables.column_names import deduplicate_names, find_name, match_names
from tallybayes.tables.readers.content import FileContent
from tallybayes.tables.readers.csv_scanning import may_have_leading_zeros
from tallybayes.tables.schema import LogicalType, ReadRequest

type NumericDtypes = dict[int, type[pl.Int64 | pl.Float64]]  # by column index

# If a file contains 1,5 or 1.234.567, then 1.234 in another column may be an integer.
DECIMAL_COMMA_NUMBER = re.compile(r"^\W*(?:[\d. ]*,\d[\d.,]*|\d{1,3}(?:\.\d{3}){2,})\W*$")

_INTEGER = r"-?+(?:0|[1-9][0-9]{0,14}+)"
_INTEGER_LINES = re.compile(rf"\n*+(?:{_INTEGER}\n++)++")
_FLOAT_LINES = re.compile(rf"\n*+(?:{_INTEGER}(?:\.[0-9]++)?+(?:[eE][-+]?+[0-9]++)?+\n++)++")
# 67.500 may be 67500.
_AMBIGUOUS_POINT_LINES = re.compile(
    r"\n*+(?:-?+[1-9][0-9]{0,2}+\.[0-9]{3}\n++|-?+[0-9]{1,3}+\n++)++"
)
# Below this fraction of the columns, parsing them as strings is faster than scanning the file.
_MIN_SCANNED_FRACTION = 1 / 16


def infer_numeric_dtypes(
    columns: Sequence[Sequence[str]],
    header: Sequence[str] | None,
    content: FileContent,
    separator: str,
    request: ReadRequest,
) -> NumericDtypes:
    """Return the dtypes of the sampled `columns` that are likely to be numeric in all `content`."""
    decimal = request.options.decimal or request.input_schema.get("decimal")
    if decimal == "," or (header is None and request.column_specs):
        return {}
    raw_names = header or [""] * len(columns)
    requested_types = _get_requested_types(raw_names, request)
    default_type = None if request.specified_only else "number"
    may_group = separator == ";" or (separator == "\t" and request.input_schema.get("thousands"))
    dtypes: NumericDtypes = {}
    for index, cells in enumerate(columns):
        lines = "\n".join(cells) + "\n"
        has_point = "." in lines
        if has_point and may_group and _AMBIGUOUS_POINT_LINES.fullmatch(lines):
            continue
        if (_FLOAT_LINES if has_point else _INTEGER_LINES).fullmatch(lines):
            # An unnamed column may hold the overflow of a text column.
            may_be_overflow = header and index and not header[index].strip()
            if requested_types.get(index, default_type) == "number" and not may_be_overflow:
                dtypes[index] = pl.Float64 if has_point else pl.Int64
        elif (has_point or "," in lines) and any(map(DECIMAL_COMMA_NUMBER.match, cells)):
            return {}

    integer_indices = {index for index, dtype in dtypes.items() if dtype is pl.Int64}
    string_indices = set()
    if len(integer_indices) < len(dtypes):
        # Next to float columns, a column that starts with zeros probably has fractions too.
        string_indices = {index for index in integer_indices if _is_all_zeros(columns[index])}
        # "nan" in a float label column must be reported, so the parser must not consume it.
        label_index = _find_label_index(raw_names, request.label)
        if label_index is not None and label_index not in integer_indices:
            string_indices.add(label_index)
    # A later 007 would make a column categorical.
    if inferred_indices := integer_indices - requested_types.keys():
        is_scan_worthwhile = len(inferred_indices) >= _MIN_SCANNED_FRACTION * len(columns)
        if not is_scan_worthwhile or may_have_leading_zeros(content, separator):
            string_indices |= inferred_indices
    return {index: dtype for index, dtype in dtypes.items() if index not in string_indices}


def _is_all_zeros(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip("0")


def _find_label_index(raw_names: Sequence[str], label: str | None) -> int | None:
    if not label:
        return None
    names = deduplicate_names(raw_names)
    name = find_name(label, names)
    return None if name is None else names.index(name)


def _get_requested_types(
    raw_names: Sequence[str], request: ReadRequest
) -> dict[int, LogicalType | None]:
    """Return the requested types by column index, with None for a skipped column."""
    if not request.column_specs and not request.skip:
        return {}
    index_by_name = {name: index for index, name in enumerate(deduplicate_names(raw_names))}
    logical_types: dict[str, LogicalType | None] = {
        name: spec.logical_type for name, spec in request.column_specs.items()
    }
    logical_types |= dict.fromkeys(request.skip)
    matches = match_names(logical_types, list(index_by_name))
    return {index_by_name[actual]: logical_types[name] for name, actual in matches.items()}
