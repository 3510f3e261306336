"""Inferring the schema of an input from its first batch.

The user's options take precedence over the evidence in a table, which takes precedence over a
previously inferred schema.
"""

import codecs
from collections.abc import Collection, Mapping
from dataclasses import replace

import polars as pl

from tallybayes.tables.column_names import find_name
from tallybayes.tables.parsing.context import ValueConventions
from tallybayes.tables.parsing.numbers import detect_decimal_separators, may_contain_decimals
from tallybayes.tables.results import RawTable, ReadResult, SourceDescription
from tallybayes.tables.schema import ColumnSpec, InputSchema, ReadRequest

_MAX_KNOWN_CATEGORIES = 1000
_MAGNITUDE_SAMPLE_ROWS = 1000
# The formats without declared column types, in which one value can be written in several ways.
_UNTYPED_FORMATS = ("csv", "excel", "html", "json", "jsonl")
# The field separators of locales that use a decimal comma.
_DECIMAL_COMMA_SEPARATORS = (";", "\t")


def infer_batch_request(
    first_batch: ReadResult, request: ReadRequest, text_columns: Collection[str]
) -> ReadRequest:
    """Return the request that parses every later batch like `first_batch`.

    `request` is the one that `first_batch` was read with. String columns are categorical unless
    they are in `text_columns`. Columns without values and non-string labels stay unspecified.
    """
    names = first_batch.frame.columns
    skipped_names = {find_name(name, names) for name in request.skip} - {first_batch.label}
    column_specs = {}
    for column in first_batch.frame:
        if column.name in skipped_names or not column.count():
            continue
        if column.name == first_batch.label and column.dtype != pl.String:
            continue
        column_specs[column.name] = _infer_column_spec(column, column.name in text_columns)
    return replace(
        request,
        label=first_batch.label,
        column_specs=column_specs,
        input_schema=first_batch.input_schema,
    )


def _infer_column_spec(column: pl.Series, is_text: bool) -> ColumnSpec:
    if column.dtype != pl.String and not column.dtype.is_temporal():
        return ColumnSpec("number")
    if is_text:
        return ColumnSpec("text")
    values = column.drop_nulls()
    categories = values.unique(maintain_order=True).head(_MAX_KNOWN_CATEGORIES)
    counts = values.unique_counts().head(_MAX_KNOWN_CATEGORIES)
    return ColumnSpec("category", tuple(categories.cast(pl.String)), tuple(counts))


def build_input_schema(
    table: RawTable, conventions: ValueConventions, frame: pl.DataFrame, label: str | None
) -> InputSchema:
    """Return the schema of `table`, which has been parsed into `frame` with `conventions`."""
    diagnostics = table.diagnostics
    encoding = table.description.get("encoding")
    # A default decimal point that no value needed must not resolve an ambiguity in a later file.
    is_default_decimal = conventions.inferred_decimal == "." and not conventions.user_decimal
    is_decimal_used = any(diagnostic.code == "decimal" for diagnostic in diagnostics)
    return InputSchema(
        na=list(conventions.na),
        blank="zero" if conventions.blank_is_zero else "missing",
        decimal=conventions.inferred_decimal if is_decimal_used or not is_default_decimal else None,
        separator=table.description.get("separator"),
        header=table.description.get("header_row", 0) is not None,
        encoding=codecs.lookup(encoding).name if encoding else None,
        percentages=[
            diagnostic.column
            for diagnostic in diagnostics
            if diagnostic.code == "percent" and diagnostic.column is not None
        ],
        thousands=[
            column.name for column in frame.head(_MAGNITUDE_SAMPLE_ROWS) if _has_thousands(column)
        ],
        columns=frame.columns,
        label=label,
    )


def _has_thousands(column: pl.Series) -> bool:
    if not column.dtype.is_numeric():
        return False
    median = column.median()
    return isinstance(median, float) and abs(median) >= 1000


def infer_conventions(
    table: RawTable,
    request: ReadRequest,
    string_columns: list[pl.Series],
    unique_strings: Mapping[str, list[str] | None],
) -> ValueConventions:
    """Infer how a table writes numbers and missing values from its `string_columns`."""
    description = table.description
    options = request.options
    schema = request.input_schema
    candidate_columns = [
        column
        for column in string_columns
        if (strings := unique_strings.get(column.name)) is None or may_contain_decimals(strings)
    ]
    separator = description.get("separator")
    observed: set[str] = set()
    if not options.decimal:
        observed = detect_decimal_separators(
            candidate_columns, separator in _DECIMAL_COMMA_SEPARATORS
        )
    decimal = options.decimal or _infer_decimal_separator(observed, description, schema)
    return ValueConventions(
        na=tuple(dict.fromkeys([*schema.get("na", ()), *options.na])),
        blank_is_zero="zero" in (options.blank, schema.get("blank")),
        user_decimal=options.decimal,
        inferred_decimal=decimal,
        point_groups_digits=decimal == "," and _allows_point_grouping(description, request),
        percentage_columns=schema.get("percentages", ()),
        has_numeric_cells=description["format"] == "excel",
        is_typed=description["format"] not in _UNTYPED_FORMATS,
        has_decimal_points="." in observed or pl.Float64 in table.frame.dtypes,
        thousands_columns=schema.get("thousands", ()),
    )


def _infer_decimal_separator(
    observed: set[str], description: SourceDescription, schema: InputSchema
) -> str | None:
    """Return the decimal separator of a table, or None if evidence is absent or contradictory."""
    separator = description.get("separator")
    if description["format"] == "excel":
        observed = observed - {"."}  # numeric cells are rendered with a point in every locale
    if observed:
        return next(iter(observed)) if len(observed) == 1 else None
    return schema.get("decimal") or ("." if separator == "," else None)


def _allows_point_grouping(description: SourceDescription, request: ReadRequest) -> bool:
    """Return whether 1.234 means 1234, given that the table has decimal commas.

    In other formats, a program wrote 1.234 and meant a fraction.
    """
    if description["format"] == "excel":
        return False
    separator = description.get("separator")
    if request.options.decimal or separator in _DECIMAL_COMMA_SEPARATORS:
        return True
    schema = request.input_schema
    is_same_dialect = separator is not None and separator == schema.get("separator")
    return is_same_dialect and schema.get("decimal") == ","
