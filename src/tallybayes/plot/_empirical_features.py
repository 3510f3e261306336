"""Features estimated from the sampled rows, for likelihoods without per-column distributions."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.base import Likelihood, Predictor
from tallybayes.likelihoods.contributions import SparseContributions
from tallybayes.likelihoods.registry import get_column_kind
from tallybayes.likelihoods.top_features import format_bins
from tallybayes.plot._features import (
    ColumnFeature,
    DiscreteFeature,
    NumericFeature,
    PlotFeature,
    build_term_feature,
    get_min_category_rows,
    has_terms,
)
from tallybayes.plot.data import PlotData
from tallybayes.preprocessing.columns import to_float_array
from tallybayes.preprocessing.encoding import factorize, get_category_name

_MAX_DISCRETE_VALUE_COUNT = 6  # a numeric column with so few values is drawn as categories
_MAX_BIN_COUNT = 16
# Above this, a numeric column is drawn as quartile bins beside a bar for missing values.
_MAX_MISSING_FRACTION = 0.3
_PRIOR_ROW_COUNT = 2.0  # pseudo-rows of the pooled distribution that smooth each class
_BIN_EDGE_SEPARATOR = " – "


class _EncodedColumn(NamedTuple):
    """A column as categories, with numeric values binned."""

    codes: Array  # float indices into `categories`; NaN where missing
    categories: list[str]


def build_empirical_features(
    data: PlotData, likelihood: Likelihood[Any], predictor: Predictor
) -> list[PlotFeature]:
    """Return the features of one likelihood, with the distributions of the rows in `data`."""
    if has_terms(likelihood):
        get_frequencies = partial(_compute_document_frequencies, data, likelihood, predictor)
        return [build_term_feature(data, likelihood, predictor, get_frequencies)]
    used_columns = set(likelihood.get_used_columns())
    features: list[PlotFeature] = []
    for local_index, column_index in enumerate(likelihood.columns):
        feature = _build_column_feature(data, likelihood, local_index)
        feature.is_used = column_index in used_columns
        features.append(feature)
    return features


def _build_column_feature(
    data: PlotData, likelihood: Likelihood[Any], local_index: int
) -> ColumnFeature:
    column_index = likelihood.columns[local_index]
    kind = likelihood.get_kind(local_index)
    column = data.table.get_column(column_index)
    if get_column_kind(kind).input_type == "category":
        codes, categories = _encode_categories(column)
    else:
        values = np.asarray(to_float_array(column), np.float64)
        encoded = _discretize_numbers(values, likelihood, local_index)
        if encoded is None:
            return _build_histogram_feature(data, column_index, kind, values)
        codes, categories = encoded

    has_missing_category = bool(
        likelihood.missing_is_informative and categories and np.isnan(codes).any()
    )
    if has_missing_category:
        codes = np.nan_to_num(codes, nan=len(categories))
        categories = [*categories, ""]
    log_probs, leave_one_out_scores = _estimate_distributions(data, codes, len(categories))
    return DiscreteFeature(
        name=data.get_column_name(column_index),
        family=kind,
        is_fitted=False,
        column_index=column_index,
        values=codes,
        leave_one_out_scores=leave_one_out_scores,
        categories=categories,
        log_probs=log_probs,
        has_missing_category=has_missing_category,
        min_row_count=get_min_category_rows(data, kind),
    )


def _build_histogram_feature(
    data: PlotData, column_index: int, kind: str, values: Array
) -> NumericFeature:
    bin_count = min(_MAX_BIN_COUNT, int(np.sqrt(len(values) / 2)) + 1)
    edges = _compute_quantile_edges(values, bin_count)
    codes = _assign_bins(values, edges)
    log_probs, leave_one_out_scores = _estimate_distributions(data, codes, len(edges) + 1)
    return NumericFeature(
        name=data.get_column_name(column_index),
        family=kind,
        is_fitted=False,
        column_index=column_index,
        values=values,
        leave_one_out_scores=leave_one_out_scores,
        log_density=lambda points: log_probs.T[np.searchsorted(edges, points)],
    )


def _encode_categories(column: Any) -> _EncodedColumn:
    unique_values, inverse = factorize(column)
    names = [get_category_name(value) for value in unique_values]
    categories = sorted({name for name in names if name is not None})
    categories.sort(key=lambda name: len(name) if name.isdecimal() else np.inf)  # 9 before 10
    codes_by_name: dict[str | None, int] = {name: code for code, name in enumerate(categories)}
    unique_codes = np.array([codes_by_name.get(name, np.nan) for name in names], float)
    return _EncodedColumn(unique_codes[inverse], categories)


def _discretize_numbers(
    values: Array, likelihood: Likelihood[Any], local_index: int
) -> _EncodedColumn | None:
    """Return `values` as categories, or None if they should be drawn on a continuous axis."""
    unique_values = np.unique(values[~np.isnan(values)])
    if len(unique_values) <= _MAX_DISCRETE_VALUE_COUNT:
        categories = [f"{value:.12g}" for value in unique_values]
        return _EncodedColumn(_assign_bins(values, unique_values), categories)
    if (edges := likelihood.get_bin_edges(local_index)) is not None:
        return _encode_occupied_bins(values, np.array(edges))
    if np.isnan(values).mean() > _MAX_MISSING_FRACTION:
        return _encode_occupied_bins(values, _compute_quantile_edges(values, bin_count=4))
    return None


def _encode_occupied_bins(values: Array, edges: Array) -> _EncodedColumn:
    labels = format_bins(edges.tolist(), _BIN_EDGE_SEPARATOR)
    bin_indices = _assign_bins(values, edges)
    occupied_bins = np.unique(bin_indices[~np.isnan(bin_indices)])
    categories = [labels[int(bin_index)] for bin_index in occupied_bins]
    return _EncodedColumn(_assign_bins(bin_indices, occupied_bins), categories)


def _compute_quantile_edges(values: Array, bin_count: int) -> Array:
    return np.unique(np.nanquantile(values, np.arange(1, bin_count) / bin_count))


def _assign_bins(values: Array, edges: Array) -> Array:
    return np.where(np.isnan(values), np.nan, np.searchsorted(edges, values))


def _estimate_distributions(
    data: PlotData, codes: Array, category_count: int
) -> tuple[Array, Array]:
    """Return each class's log-frequencies, and each row's leave-one-out log-likelihoods.

    The shapes are (class_count, category_count) and (row_count, class_count). Only the second
    is smoothed.
    """
    class_count = len(data.model.classes)
    observed_rows = np.flatnonzero(~np.isnan(codes))
    observed_codes = codes[observed_rows].astype(np.intp)
    y_true = data.y_true[observed_rows]
    counts = np.zeros((class_count, category_count))
    np.add.at(counts, (y_true, observed_codes), 1)
    class_totals = counts.sum(axis=1)

    is_true_class = y_true[:, None] == np.arange(class_count)
    pooled_counts = counts.sum(axis=0)[observed_codes, None]
    pseudo_counts = _PRIOR_ROW_COUNT * pooled_counts / max(len(observed_rows), 1)
    numerators = counts.T[observed_codes] - is_true_class + pseudo_counts
    denominators = class_totals - is_true_class + _PRIOR_ROW_COUNT
    leave_one_out_scores = np.zeros((len(codes), class_count))
    leave_one_out_scores[observed_rows] = np.log(numerators / denominators)
    with np.errstate(divide="ignore"):
        log_frequencies = np.log(counts / np.maximum(class_totals, 1)[:, None])
    return log_frequencies, leave_one_out_scores


def _compute_document_frequencies(
    data: PlotData, likelihood: Likelihood[Any], predictor: Predictor, terms: list[str]
) -> Array:
    """Return the fraction of each class's rows that contain each term."""
    class_count = len(data.model.classes)
    table = data.table.subset_columns(likelihood.columns)
    term_indices = {term: index for index, term in enumerate(terms)}
    counts = np.zeros((class_count, len(terms) + 1))  # the last column collects all other terms
    # Only the sparsity pattern is needed, so the class pair is arbitrary.
    for contributions in predictor.compute_contributions(table, data.y_true, data.y_true):
        if not isinstance(contributions, SparseContributions):
            continue
        term_ids, inverse = np.unique(contributions.indices, return_inverse=True)
        if contributions.get_terms is None:
            names = [data.get_column_name(likelihood.columns[term_id]) for term_id in term_ids]
        else:
            names = contributions.get_terms(term_ids)
        count_columns = np.array([term_indices.get(name, -1) for name in names], np.intp)
        class_indices = data.y_true.repeat(np.diff(contributions.indptr))
        np.add.at(counts, (class_indices, count_columns[inverse]), 1)
    class_sizes = np.maximum(np.bincount(data.y_true, minlength=class_count), 1)
    return np.asarray(counts[:, :-1] / class_sizes[:, None])
