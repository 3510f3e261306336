"""The reader of Weka's ARFF format. The tokens are those of Weka's `ArffLoader`."""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import polars as pl

from tallybayes.tables.column_names import deduplicate_names, match_names
from tallybayes.tables.limits import check_shape, check_sparse_shape
from tallybayes.tables.locations import ReadError, RowLocation
from tallybayes.tables.results import RawTable
from tallybayes.tables.schema import ReadRequest

type _TokenLines = Iterator[tuple[int, list[str]]]

# A word, a quoted string, a comment, a brace or an unclosed quote. Commas are whitespace.
_TOKEN = re.compile(
    r"""[^\x00-\x20,%'"{}]++|'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|%.*|[{}'"]""",
)
_ESCAPE_SEQUENCE = re.compile(r"\\(u001E|[0-3][0-7]{2}|[0-7]{1,2}|.)")
_ESCAPED_CHARACTERS = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True)) | {"u001E": "\x1e"}
_MISSING_TOKEN = "?"

_DEFAULT_DATE_PATTERN = "yyyy-MM-dd'T'HH:mm:ss"
_DATE_PATTERN_FIELD = re.compile(r"'[^']*'|([A-Za-z])\1*|%")
_DATE_DIRECTIVES = {
    "yyyy": "%Y",
    "yy": "%y",
    "MMMM": "%B",
    "MMM": "%b",
    "MM": "%m",
    "M": "%m",
    "dd": "%d",
    "d": "%d",
    "HH": "%H",
    "H": "%H",
    "hh": "%I",
    "h": "%I",
    "a": "%p",
    "mm": "%M",
    "m": "%M",
    "ss": "%S",
    "s": "%S",
    "SSS": "%3f",
    "%": "%%",
}


@dataclass(frozen=True)
class _Attribute:
    """An `@attribute` declaration."""

    name: str
    data_type: Literal["numeric", "integer", "nominal", "string", "date"]
    categories: tuple[str, ...] = ()
    date_pattern: str = _DEFAULT_DATE_PATTERN

    @property
    def default_value(self) -> str | None:
        """The value that a sparse row omits."""
        if self.data_type == "nominal":
            return self.categories[0] if self.categories else None
        return {"string": "", "date": None}.get(self.data_type, "0")


def read_arff(text: str, request: ReadRequest) -> RawTable:
    """Read dense or sparse ARFF. Nominal attributes are categorical."""
    lines = _iter_token_lines(text)
    attributes = _parse_header(lines)
    names = deduplicate_names([attribute.name for attribute in attributes])
    string_names = [
        name
        for name, spec in request.column_specs.items()
        if spec.logical_type in ("category", "text")
    ]
    unparsed_dates = set(match_names(string_names, names).values())
    columns = []
    nominal_names = []
    raw_columns = _iter_raw_columns(lines, attributes)
    for name, attribute, strings in zip(names, attributes, raw_columns, strict=True):
        column = strings.alias(name)
        if attribute.data_type != "date" or name not in unparsed_dates:
            column = _parse_values(column, attribute)
        columns.append(column)
        if attribute.data_type == "nominal":
            nominal_names.append(name)
    return RawTable(
        pl.DataFrame(columns),
        {"format": "arff"},
        row_unit="data_row",
        categorical_columns=nominal_names,
    )


def _iter_token_lines(text: str) -> _TokenLines:
    """Yield the number and the tokens of each line that has any. Strings retain their quotes."""
    for line_number, line in enumerate(io.StringIO(text, newline=None), 1):
        tokens = _TOKEN.findall(line)
        if tokens and tokens[-1].startswith("%"):
            tokens.pop()
        if tokens:
            yield line_number, tokens


def _unquote_token(token: str) -> str:
    if token[0] not in "'\"":
        return token
    return _ESCAPE_SEQUENCE.sub(_decode_escape, token[1:-1])


def _decode_escape(match: re.Match[str]) -> str:
    code = match[1]
    return chr(int(code, 8)) if code[0] in "01234567" else _ESCAPED_CHARACTERS.get(code, code)


def _parse_header(lines: _TokenLines) -> list[_Attribute]:
    """Consume `lines` up to and including `@data`."""
    attributes: list[_Attribute] = []
    for line_number, tokens in lines:
        keyword = tokens[0].lower()
        if keyword == "@data" and attributes:
            check_shape(len(attributes))
            return attributes
        if keyword == "@relation":
            continue
        attribute = _parse_attribute(tokens[1:]) if keyword == "@attribute" else None
        if attribute is None:
            location = RowLocation("line", line_number)
            raise ReadError("formats.arff.invalid_declaration").add_location(row=location)
        attributes.append(attribute)
    raise ReadError("formats.arff.no_data_section")


def _parse_attribute(tokens: list[str]) -> _Attribute | None:
    """Return None for an invalid declaration. Like Weka, ignore a range after a numeric type."""
    if len(tokens) < 2:
        return None
    name = _unquote_token(tokens[0])
    match [tokens[1].lower().partition("[")[0], *tokens[2:]]:
        case ["{", *values, "}"] if "'" not in values and '"' not in values:
            return _Attribute(name, "nominal", tuple(map(_unquote_token, values)))
        case ["numeric" | "real", *_]:
            return _Attribute(name, "numeric")
        case ["integer", *_]:
            return _Attribute(name, "integer")
        case ["string", *_]:
            return _Attribute(name, "string")
        case ["date"]:
            return _Attribute(name, "date")
        case ["date", pattern, *_]:
            return _Attribute(name, "date", date_pattern=_unquote_token(pattern))
        case ["relational", *_]:
            raise ReadError("formats.arff.relational", name=name)
    return None


def _iter_raw_columns(lines: _TokenLines, attributes: list[_Attribute]) -> Iterator[pl.Series]:
    """Yield the strings of each attribute, expanding one column of the sparse rows at a time."""
    column_count = len(attributes)
    dense_rows = []
    dense_row_indices = []
    sparse_columns: list[dict[int, str]] = [{} for _ in attributes]
    row_count = 0
    for row_index, (_, tokens) in enumerate(lines):
        row_count += 1
        try:
            _remove_weight(tokens)
            if "'" in tokens or '"' in tokens:
                raise ReadError("formats.arff.unclosed_quote")
            if tokens and tokens[0] == "{":
                for column_index, token in _parse_sparse_row(tokens, column_count).items():
                    sparse_columns[column_index][row_index] = token
            elif len(tokens) == column_count:
                dense_rows.append(tokens)
                dense_row_indices.append(row_index)
            else:
                raise ReadError(
                    "formats.arff.value_count", count=len(tokens), expected_count=column_count
                )
        except ReadError as error:
            error.add_location(row=RowLocation("data_row", row_count))
            raise
    value_count = len(dense_rows) * column_count + sum(map(len, sparse_columns))
    check_sparse_shape(column_count, row_count, value_count)
    for column_index, attribute in enumerate(attributes):
        tokens = [row[column_index] for row in dense_rows]
        if len(dense_rows) == row_count:
            yield _decode_tokens(tokens)
            continue
        column = pl.repeat(attribute.default_value, row_count, dtype=pl.String, eager=True)
        sparse_tokens = sparse_columns[column_index]
        if row_indices := [*dense_row_indices, *sparse_tokens]:
            values = _decode_tokens([*tokens, *sparse_tokens.values()])
            order = pl.Series(row_indices).arg_sort()  # `scatter` requires this for strings
            column = column.scatter(sorted(row_indices), values.gather(order))
        yield column


def _remove_weight(tokens: list[str]) -> None:
    """Remove a trailing instance weight of 1, and raise for any other weight."""
    if len(tokens) > 3 and tokens[-1] == "}" and tokens[-3] == "{":
        if not re.fullmatch(r"1(\.0*)?", tokens[-2]):
            raise ReadError("formats.arff.instance_weight", weight=tokens[-2])
        del tokens[-3:]


def _parse_sparse_row(tokens: list[str], column_count: int) -> dict[int, str]:
    """Return the tokens of `{index value, ...}` by attribute index."""
    indices = tokens[1:-1:2]
    values = tokens[2:-1:2]
    are_integers = all(index.isdecimal() and len(index) < 10 for index in indices)
    if tokens[-1] == "}" and len(indices) == len(values) and are_integers:
        row = dict(zip(map(int, indices), values, strict=True))
        if len(row) == len(values) and max(row, default=0) < column_count:
            return row
    raise ReadError("formats.arff.invalid_sparse_row", max_index=column_count - 1)


def _decode_tokens(tokens: Sequence[str]) -> pl.Series:
    strings = [None if token == _MISSING_TOKEN else _unquote_token(token) for token in tokens]
    return pl.Series(strings, dtype=pl.String)


def _parse_values(strings: pl.Series, attribute: _Attribute) -> pl.Series:
    """Convert `strings` to the declared type. As in Weka, `integer` permits fractions."""
    match attribute.data_type:
        case "string":
            return strings
        case "nominal":
            values = strings
            is_invalid = ~strings.is_in(attribute.categories)
        case "date":
            values = _parse_dates(strings, attribute.date_pattern)
            is_invalid = values.is_null()
        case _:
            values = strings.cast(pl.Int64, strict=False)
            if attribute.data_type == "numeric" or values.null_count() > strings.null_count():
                values = strings.str.strip_chars().cast(pl.Float64, strict=False)
            is_invalid = values.is_null()
    invalid_indices = (is_invalid & strings.is_not_null()).arg_true()
    if len(invalid_indices):
        row_index = invalid_indices[0]
        raise ReadError(
            "formats.arff.invalid_value", value=strings[row_index], data_type=attribute.data_type
        ).add_location(column=strings.name, row=RowLocation("data_row", row_index + 1))
    return values


def _parse_dates(strings: pl.Series, pattern: str) -> pl.Series:
    """Parse by Java's `SimpleDateFormat` `pattern`, or return `strings` if Polars cannot."""

    def translate_field(field: re.Match[str]) -> str:
        return field[0][1:-1] if field[0].startswith("'") else _DATE_DIRECTIVES[field[0]]

    try:
        date_format = _DATE_PATTERN_FIELD.sub(translate_field, pattern)
        has_time = "%H" in date_format or "%I" in date_format
        dtype = pl.Datetime("us") if has_time else pl.Date()
        dates = strings.str.strptime(dtype, date_format, strict=False)
    except KeyError, pl.exceptions.PolarsError:
        return strings
    return dates if dates.count() else strings
