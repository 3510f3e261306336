"""The JSON readers. Polars parses homogeneous JSON Lines, and the `json` module all others."""

import io
import json
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import polars as pl

from tallybayes.tables.column_names import deduplicate_names
from tallybayes.tables.limits import check_shape, check_sparse_shape
from tallybayes.tables.locations import ReadError, RowLocation
from tallybayes.tables.readers.python_values import build_frame
from tallybayes.tables.results import RawTable

type _JsonObject = dict[str, Any]

_SAMPLE_LINES = 50
_MIN_POLARS_LENGTH = 2**17
_MAX_SCATTERED_DENSITY = 0.01

_INTEGER = r"-?[0-9]{1,18}"
# Any escape sequence other than a lone surrogate.
_ESCAPE = r"[^u]|u(?:[^dD]|[dD][0-7]|[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F])"
_VALUE_PATTERNS: dict[object, str] = {
    pl.Int64: _INTEGER,
    pl.Float64: rf"{_INTEGER}(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?",
    pl.Boolean: "true|false",
    pl.String: rf'"(?:[^"\\\x00-\x1f]|\\(?:{_ESCAPE}))*"',
}


def read_json_lines(text: str) -> RawTable:
    """Read one JSON object per line. An absent key is a missing value."""
    if len(text) > _MIN_POLARS_LENGTH and (frame := _try_parse_homogeneous(text)) is not None:
        return RawTable(frame, {"format": "jsonl"}, row_unit="line")
    objects = _parse_objects(io.StringIO(text, newline=None))
    _, frame = _build_object_frame(list(objects.values()))
    return RawTable(frame, {"format": "jsonl"}, row_positions=list(objects), row_unit="line")


def read_json_array(text: str) -> RawTable:
    """Read a JSON array with one object per row. An absent key is a missing value."""
    try:
        objects = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ReadError(
            "formats.source.invalid_file", format_name="JSON", reason=str(error)
        ) from error
    for row_number, row in enumerate(objects, 1):
        if not isinstance(row, dict):
            location = RowLocation("data_row", row_number)
            raise ReadError("formats.source.invalid_json_element").add_location(row=location)
    _, frame = _build_object_frame(objects)
    return RawTable(frame, {"format": "json"}, row_unit="data_row")


def _parse_objects(lines: Iterable[str]) -> dict[int, _JsonObject]:
    """Return the objects by line number. Unlike Polars, `json` accepts NaN."""
    objects = {}
    for line_number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        with suppress(ValueError, RecursionError):
            objects[line_number] = json.loads(line)
        if not isinstance(objects.get(line_number), dict):
            location = RowLocation("line", line_number)
            raise ReadError("tables.source.invalid_json_line").add_location(row=location)
    return objects


def _build_object_frame(objects: list[_JsonObject]) -> tuple[list[str], pl.DataFrame]:
    """Return the keys, and a frame with one column per key under its normalized name."""
    keys = list(dict.fromkeys(chain.from_iterable(objects)))
    value_count = sum(map(len, objects))
    check_sparse_shape(len(keys), len(objects), value_count)
    if value_count < _MAX_SCATTERED_DENSITY * len(keys) * len(objects):
        return keys, _build_sparse_frame(keys, objects)
    return keys, build_frame(keys, ([row.get(key) for row in objects] for key in keys))


def _build_sparse_frame(keys: list[str], objects: list[_JsonObject]) -> pl.DataFrame:
    """Convert only the values that are present, and scatter them into columns of nulls."""
    values_by_key: dict[str, dict[int, Any]] = {key: {} for key in keys}
    for row_index, row in enumerate(objects):
        for key, value in row.items():
            values_by_key[key][row_index] = value
    columns = []
    for name, values in zip(deduplicate_names(keys), values_by_key.values(), strict=True):
        present = build_frame([name], [list(values.values())]).to_series()
        columns.append(present.clear(len(objects)).scatter(list(values), present))
    return pl.DataFrame(columns)


def _try_parse_homogeneous(text: str) -> pl.DataFrame | None:
    """Parse with Polars if all lines have the keys and types of the first, else return None.

    Polars would silently drop other keys and cast other types.
    """
    first_line_length = text.find("\n")
    # With fewer lines than keys, compiling the pattern costs more than it saves.
    if text.count(":", 0, first_line_length) * first_line_length > len(text):
        return None
    sample_text = text[: text.rfind("\n", 0, _MIN_POLARS_LENGTH) + 1]
    sample_objects = _parse_objects(islice(io.StringIO(sample_text, newline=None), _SAMPLE_LINES))
    keys, sample = _build_object_frame(list(sample_objects.values()))
    if not keys or not all(column.dtype in _VALUE_PATTERNS and column.count() for column in sample):
        return None
    schema = dict(zip(keys, sample.dtypes, strict=True))
    with suppress(pl.exceptions.PolarsError, UnicodeError):
        content = text.encode()
        lines = pl.Series([text.removesuffix("\n")]).str.split("\n")[0]
        if lines.str.contains(_build_line_pattern(schema)).all():
            check_shape(len(keys), len(lines))
            frame = pl.read_ndjson(content, schema=schema)
            frame.columns = sample.columns
            return frame
    return None


def _build_line_pattern(schema: dict[str, pl.DataType]) -> str:
    field_patterns = []
    for key, dtype in schema.items():
        literals = {json.dumps(key), json.dumps(key, ensure_ascii=False)}
        key_pattern = "|".join(
            pl.escape_regex(literal.encode(errors="replace").decode()) for literal in literals
        )
        field_patterns.append(f"(?:{key_pattern}): ?(?:null|{_VALUE_PATTERNS[dtype]})")
    return rf"^\{{{', ?'.join(field_patterns)}\}}\r?$"
