"""Grouping a table's columns by kind, and building the likelihoods of a mixed model."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

from tallybayes.exceptions import InputError, suggest_name
from tallybayes.i18n import Message
from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.base import ColumnBlock, Likelihood
from tallybayes.likelihoods.categorical import CategoricalLikelihood
from tallybayes.likelihoods.registry import build_likelihoods, get_column_kind, parse_kind
from tallybayes.preprocessing.column_types import has_numeric_values, infer_column_type
from tallybayes.preprocessing.input_table import InputTable, SparseTable
from tallybayes.preprocessing.labels import EncodedLabels
from tallybayes.training import validation
from tallybayes.training.params import ColumnKinds
from tallybayes.training.text import TextLikelihoodBuilder

# A value of `columns`: "categorical", with an unseen number scored as the nearest category.
ORDINAL_KIND = "ordinal"


class BlockKey(NamedTuple):
    """Identifies a block. `group` is the key in `columns` that set a multivariate block apart."""

    kind: str
    group: Hashable = None


def build_mixed_likelihoods(
    table: InputTable,
    labels: EncodedLabels,
    column_kinds: ColumnKinds,
    bin_count: int,
    text_builder: TextLikelihoodBuilder,
) -> list[Likelihood[Any]]:
    """Return the likelihoods of all columns, with the kinds in `column_kinds` or inferred ones."""
    sample_rows = labels.resample_by_weight()
    build_text = partial(text_builder.build_text_likelihood, table=table, labels=labels)
    blocks = group_columns_by_kind(table, column_kinds, sample_rows)
    ordinal_columns = find_ordinal_columns(table, column_kinds, blocks)
    likelihoods: list[Likelihood[Any]] = []
    for key, columns in blocks.items():
        if key.kind == "categorical":
            indices = [index for index, column in enumerate(columns) if column in ordinal_columns]
            likelihoods.append(
                CategoricalLikelihood(tuple(columns), ordinal_indices=tuple(indices))
            )
            continue
        likelihoods += build_likelihoods(
            ColumnBlock(key.kind, tuple(columns), table, labels, sample_rows, bin_count, build_text)
        )
    return likelihoods


def find_ordinal_columns(
    table: InputTable, column_kinds: ColumnKinds, blocks: Mapping[BlockKey, list[int]]
) -> set[int]:
    """Return the categorical columns that are declared ordinal, or are undeclared numbers."""
    columns = blocks.get(BlockKey("categorical"), [])
    if isinstance(column_kinds, str):
        return set(columns) if column_kinds == ORDINAL_KIND else set()
    declared_keys = _parse_column_kinds(column_kinds, table)
    return {
        column
        for column in columns
        if (
            declared_keys[column].kind == ORDINAL_KIND
            if column in declared_keys
            else has_numeric_values(table.get_column(column))
        )
    }


def group_columns_by_kind(
    table: InputTable, column_kinds: ColumnKinds, sample_rows: slice | Array
) -> dict[BlockKey, list[int]]:
    """Return the column indices of each block. Missing kinds are inferred from `sample_rows`."""
    column_count = len(table.column_names)
    if isinstance(column_kinds, str):
        kind = "categorical" if column_kinds == ORDINAL_KIND else parse_kind(column_kinds)
        return {BlockKey(kind): list(range(column_count))}
    declared_keys = _parse_column_kinds(column_kinds, table)
    sparse_key = None
    if isinstance(table, SparseTable):
        sparse_key = BlockKey("gaussian" if (table.data < 0).any() else "counts")

    blocks = defaultdict(list)
    for column_index in range(column_count):
        key = declared_keys.get(column_index, sparse_key)
        if key is None:
            column = table.get_column(column_index)
            key = BlockKey(infer_column_type(column, sample_rows, column_count == 1))
        elif key.kind == ORDINAL_KIND:
            key = BlockKey("categorical")
        blocks[key].append(column_index)
    for key, columns in blocks.items():
        if len(columns) == 1 and get_column_kind(key.kind).is_multivariate:
            name = table.column_names[columns[0]]
            raise InputError("training.columns.single_column_block", name=name, kind=key.kind)
    return blocks


def _parse_column_kinds(column_kinds: object, table: InputTable) -> dict[int, BlockKey]:
    """Return the block of each column that the parameter `columns` mentions."""
    if column_kinds is None:
        return {}
    if isinstance(column_kinds, list | tuple) and len(column_kinds) == len(table.column_names):
        column_kinds = dict(enumerate(column_kinds))
    if not isinstance(column_kinds, Mapping):
        expected = Message("training.expected.columns")
        raise validation.make_parameter_error("columns", expected, column_kinds)

    column_indices = {name: index for index, name in enumerate(table.column_names)}
    block_keys: dict[int, BlockKey] = {}
    for selector, raw_kind in column_kinds.items():
        is_ordinal = isinstance(raw_kind, str) and raw_kind == ORDINAL_KIND
        kind = ORDINAL_KIND if is_ordinal else parse_kind(raw_kind)
        is_group = isinstance(selector, tuple | range)
        is_separate_block = is_group and not is_ordinal and get_column_kind(kind).is_multivariate
        key = BlockKey(kind, selector if is_separate_block else None)
        for name in selector if is_group else [selector]:
            column_index = _find_column_index(name, column_indices)
            if column_index in block_keys:
                raise InputError("training.columns.duplicate", name=name)
            block_keys[column_index] = key
    return block_keys


def _find_column_index(name: object, column_indices: Mapping[Any, int]) -> int:
    if name in column_indices:
        return column_indices[name]
    if isinstance(name, Integral) and 0 <= int(name) < len(column_indices):
        return int(name)
    suggestion = suggest_name(name, column_indices)
    raise InputError("training.columns.unknown", name=name, suggestion=suggestion)
