"""Converting contribution blocks into a long-format frame with column names, values and terms."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from tallybayes.explanation.blocks import ContributionBlock
from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.contributions import ColumnContributions, SparseContributions
from tallybayes.model.model import Model
from tallybayes.preprocessing.columns import is_missing, to_list
from tallybayes.preprocessing.encoding import factorize, get_category_name
from tallybayes.preprocessing.input_table import InputTable

# Values of the `kind` column.
KIND_COLUMN = "column"
KIND_WORD = "word"
KIND_OTHER = "other"

# Values of the `note` column.
NOTE_MISSING = "missing"
NOTE_UNSEEN = "unseen"
NOTE_NO_EVIDENCE = "no evidence"
NOTE_IMPOSSIBLE = "impossible"

# Used in the `feature` and `value` of a multi-column contribution.
_PART_SEPARATOR = " & "
MISSING_PLACEHOLDER = "?"

CONTRIBUTION_SCHEMA = pl.Schema(
    {
        "row": pl.Int64,
        "kind": pl.String,
        "feature": pl.String,
        "value": pl.String,
        "amount": pl.Float64,
        "log_odds": pl.Float64,
        "note": pl.String,
    }
)
# Building `parts` is slow, so only frames with multi-column contributions have that column.
PARTS_DTYPE = pl.List(pl.Struct({"column": pl.String, "value": pl.String}))

_NOTES_BY_CELL_STATUS = pl.Series([None, NOTE_MISSING, NOTE_UNSEEN], dtype=pl.String)


def get_column_names(model: Model) -> Sequence[str] | None:
    """Return the model's column names. A single unnamed text column is named "text"."""
    is_single_text = model.column_count == 1 and model.likelihoods[0].get_kind(0) == "text"
    return model.column_names or (("text",) if is_single_text else None)


def format_column_name(names: Sequence[str | int] | None, column_index: int) -> str:
    """Return the display name of a column.

    >>> format_column_name(["age"], 0), format_column_name(None, 3)
    ('age', 'column 3')
    """
    name = column_index if names is None else names[column_index]
    return name if isinstance(name, str) else f"column {name}"


def get_column_types_by_name(model: Model) -> dict[str, str]:
    """Return the kind of each column by its display name."""
    names = get_column_names(model)
    kinds = model.get_column_kinds().values()
    return {format_column_name(names, index): kind for index, kind in enumerate(kinds)}


def to_string_series(values: Sequence[str | None]) -> pl.Series:
    """Return `values` as a Polars series, replacing lone surrogates, which UTF-8 cannot encode."""
    try:
        return pl.Series(values, dtype=pl.String)
    except UnicodeEncodeError:
        encodable = [value and value.encode(errors="replace").decode() for value in values]
        return pl.Series(encodable, dtype=pl.String)


def make_contribution_frame(
    row_indices: Array, **columns: pl.Series | Array | str | float | None
) -> pl.DataFrame:
    """Return one contribution per row index.

    Scalars are broadcast. An omitted column is null, except `log_odds`, which is 0.
    """
    columns.setdefault("log_odds", 0.0)
    return pl.DataFrame({"row": row_indices}, {"row": pl.Int64}).with_columns(
        pl.lit(columns.get(name)).cast(dtype).alias(name)
        for name, dtype in CONTRIBUTION_SCHEMA.items()
        if name != "row"
    )


def concatenate_frames(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Concatenate contribution frames, of which only some may have the `parts` column."""
    return pl.concat([pl.DataFrame(schema=CONTRIBUTION_SCHEMA), *frames], how="diagonal")


def convert_blocks_to_frame(
    blocks: Iterable[ContributionBlock],
    table: InputTable,
    *,
    include_unseen_terms: bool = True,
    include_parts: bool = True,
) -> pl.DataFrame:
    """Return the contributions of `blocks`, labeled with the names and values of `table`."""
    frames = []
    known_term_counts: dict[int, Array] = {}  # by text column, the count in each row
    for columns, contributions in blocks:
        if isinstance(contributions, ColumnContributions):
            frames.append(_convert_dense_columns(contributions, columns, table, include_parts))
            continue
        entry_counts = np.diff(contributions.indptr)
        row_indices = np.arange(table.row_count).repeat(entry_counts)
        if contributions.column is None:
            frames.append(_convert_sparse_columns(contributions, row_indices, columns, table))
            continue
        column_index = columns[contributions.column]
        text_table = table.select_columns([column_index])
        frames += _convert_terms(contributions, row_indices, text_table, include_unseen_terms)
        known_term_counts[column_index] = known_term_counts.get(column_index, 0) + entry_counts
    for column_index, counts in known_term_counts.items():
        if not counts.all():
            frames.append(_describe_empty_texts(table, column_index, np.flatnonzero(counts == 0)))
    return concatenate_frames(frames)


def _convert_dense_columns(
    contributions: ColumnContributions,
    columns: Sequence[int],
    table: InputTable,
    include_parts: bool,
) -> pl.DataFrame:
    @cache
    def get_value_strings(index: int) -> pl.Series:
        return _format_values(table.get_column(columns[index]))

    row_count = table.row_count
    kinds = []
    features = []
    values = [to_string_series([])]
    parts_by_subject: dict[int, pl.Series] = {}
    for subject_index, subject in enumerate(contributions.subjects):
        if isinstance(subject, str):
            kinds.append(KIND_OTHER)
            features.append(subject)
            values.append(pl.repeat(None, row_count, dtype=pl.String, eager=True))
            continue
        names = [format_column_name(table.column_names, columns[index]) for index in subject]
        value_strings = [get_value_strings(index) for index in subject]
        kinds.append(KIND_COLUMN)
        features.append(_PART_SEPARATOR.join(names))
        values.append(_join_values(value_strings))
        if include_parts and len(subject) > 1:
            parts_by_subject[subject_index] = _build_parts(names, value_strings)

    subject_count = len(kinds)
    subject_indices = np.arange(subject_count).repeat(row_count)
    cell_status = contributions.cell_status
    frame = make_contribution_frame(
        np.tile(np.arange(row_count), subject_count),
        kind=to_string_series(kinds).gather(subject_indices),
        feature=to_string_series(features).gather(subject_indices),
        value=pl.concat(values, rechunk=True),
        log_odds=contributions.log_odds.T.ravel(),
        note=None if cell_status is None else _get_notes(cell_status.T.ravel()),
    )
    if parts_by_subject:
        null_parts = pl.repeat(None, row_count, dtype=PARTS_DTYPE, eager=True)
        parts = [parts_by_subject.get(index, null_parts) for index in range(subject_count)]
        frame = frame.with_columns(parts=pl.concat(parts))
    return frame.filter((pl.col("kind") != KIND_OTHER) | (pl.col("log_odds") != 0))


def _convert_sparse_columns(
    contributions: SparseContributions,
    row_indices: Array,
    columns: Sequence[int],
    table: InputTable,
) -> pl.DataFrame:
    assert contributions.values is not None
    unique_indices, inverse = np.unique(contributions.indices, return_inverse=True)
    names = [
        format_column_name(table.column_names, columns[index]) for index in unique_indices.tolist()
    ]
    return make_contribution_frame(
        row_indices,
        kind=KIND_COLUMN,
        feature=to_string_series(names).gather(inverse),
        value=_format_values(contributions.values),
        log_odds=contributions.log_odds,
        note=_get_notes(np.isnan(contributions.values)),
    )


def _convert_terms(
    contributions: SparseContributions,
    row_indices: Array,
    text_table: InputTable,
    include_unseen_terms: bool,
) -> list[pl.DataFrame]:
    assert contributions.get_terms is not None
    column_name = format_column_name(text_table.column_names, 0)
    term_ids, inverse = np.unique(contributions.indices, return_inverse=True)
    known_terms = make_contribution_frame(
        row_indices,
        kind=KIND_WORD,
        feature=column_name,
        value=to_string_series(contributions.get_terms(term_ids)).gather(inverse),
        amount=contributions.values,
        log_odds=contributions.log_odds,
    )
    if not include_unseen_terms or contributions.tokenize is None:
        return [known_terms]

    terms_by_row = contributions.tokenize(text_table.get_texts(0).values)
    all_terms = make_contribution_frame(
        np.arange(len(terms_by_row)).repeat([len(terms) for terms in terms_by_row]),
        kind=KIND_WORD,
        feature=column_name,
        value=to_string_series([term for terms in terms_by_row for term in terms]),
        note=NOTE_UNSEEN,
    )
    unseen_terms = (
        all_terms.join(known_terms, ["row", "value"], "anti", maintain_order="left")
        .with_columns(amount=pl.len().over("row", "value").cast(pl.Float64))
        .unique(["row", "value"], keep="first", maintain_order=True)
    )
    return [known_terms, unseen_terms]


def _describe_empty_texts(table: InputTable, column_index: int, row_indices: Array) -> pl.DataFrame:
    """Return a zero contribution for each of these rows, whose text has no known term."""
    texts = to_list(table.get_column(column_index))
    notes = [NOTE_MISSING if is_missing(texts[row]) else NOTE_NO_EVIDENCE for row in row_indices]
    return make_contribution_frame(
        row_indices,
        kind=KIND_COLUMN,
        feature=format_column_name(table.column_names, column_index),
        note=to_string_series(notes),
    )


def _get_notes(cell_status: Array) -> pl.Series:
    return _NOTES_BY_CELL_STATUS.gather(cell_status.astype(np.uint32))


def _join_values(value_strings: list[pl.Series]) -> pl.Series:
    joined, *remaining = value_strings
    for values in remaining:
        joined = joined.fill_null(MISSING_PLACEHOLDER) + _PART_SEPARATOR
        joined += values.fill_null(MISSING_PLACEHOLDER)
    return joined


def _build_parts(names: list[str], value_strings: list[pl.Series]) -> pl.Series:
    structs = [
        pl.struct(column=pl.lit(name), value=values)
        for name, values in zip(to_string_series(names), value_strings, strict=True)
    ]
    return pl.select(pl.concat_list(structs)).to_series()


def _format_values(column: Any) -> pl.Series:
    """Return the values of an input column as strings, with null where they are missing."""
    if not isinstance(column, np.ndarray | list | tuple) and column.dtype.is_float():
        column = column.to_numpy()
    if isinstance(column, np.ndarray) and column.dtype in (np.float32, np.float64):
        return pl.Series(column, nan_to_null=True).cast(pl.String).str.strip_suffix(".0")
    try:
        unique_values, codes = factorize(column)
    except TypeError:  # token lists are not hashable
        return to_string_series([str(value) for value in to_list(column)])
    return to_string_series([get_category_name(value) for value in unique_values]).gather(codes)
