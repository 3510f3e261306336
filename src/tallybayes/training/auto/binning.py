"""Fine bins of a column, and the coarser partitions of those bins that splits use."""

from dataclasses import dataclass
from functools import cache
from statistics import NormalDist

import numpy as np

from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.auto.codebook import FIRST_CODE, Codebook, read_numeric_column
from tallybayes.preprocessing.discretization import compute_quantile_edges
from tallybayes.preprocessing.encoding import factorize_categories
from tallybayes.preprocessing.input_table import InputTable

MAX_BRANCH_COUNT = 32  # of a split in an interaction
_FINE_BIN_COUNT = 64
_LOW_CARDINALITY = 10
_MAX_ONE_VS_REST_COUNT = 5
_NORMAL_QUANTILE_COUNT = 1000

# A grid (bin_count, shift) maps a quantile rank to the bin `floor(rank * bin_count + shift)`.
# Shifted grids average to a smooth decision boundary.
_ORDINAL_GRIDS = np.array(
    [(bin_count, shift) for bin_count in (2, 3, 4, 6, 10) for shift in (0.1, 0.35, 0.6, 0.85)]
)
_NOMINAL_GRIDS = np.array([(1, 0.25), (1, 0.5), (1, 0.75), (3, 0)])


@dataclass
class BinnedColumn:
    """The codes of one column on the sample, and the codebook that produced them."""

    codebook: Codebook
    codes: Array
    is_ordinal: bool

    def estimate_unseen_rate(self) -> float:
        """Return the Good-Turing estimate of the probability of an unseen category."""
        if len(self.codebook.categories) <= _LOW_CARDINALITY:
            return 0.0
        row_counts = np.bincount(self.codes)[FIRST_CODE:]
        return float(np.sum(row_counts == 1) / max(row_counts.sum(), 1))


def bin_numeric_column(
    table: InputTable, column_index: int, row_indices: Array, weights: Array | None
) -> BinnedColumn:
    """Fit bins to the rows `row_indices` of a numeric column and encode those rows."""
    values = read_numeric_column(table, column_index, weights)[row_indices]
    sample_weights = None if weights is None else weights[row_indices]
    codebook = Codebook(_compute_bin_edges(values, sample_weights))
    return BinnedColumn(codebook, codebook.encode_numbers(values), is_ordinal=True)


def bin_categorical_column(
    table: InputTable, column_index: int, row_indices: Array, weights: Array | None
) -> BinnedColumn:
    """Encode the rows `row_indices` of a categorical column. Numeric categories are ordinal."""
    column = factorize_categories(table, column_index, weights).take_rows(row_indices)
    categories = sorted({category for category in column.values if category is not None})
    try:
        categories = sorted(categories, key=float)
        is_ordinal = True
    except ValueError:
        is_ordinal = False
    codebook = Codebook(categories=tuple(categories))
    return BinnedColumn(codebook, codebook.encode_categories(column), is_ordinal)


def _compute_bin_edges(values: Array, weights: Array | None) -> Array:
    """Return one bin per value if there are few, else quantiles of rows and of unique values."""
    is_observed = ~np.isnan(values)
    counts: Array
    unique_values, counts = np.unique(values[is_observed], return_counts=True)
    unique_count = len(unique_values)
    if unique_count <= 2 * _FINE_BIN_COUNT:
        return compute_quantile_edges(unique_values, max(unique_count, 1))
    if weights is not None:
        value_indices = np.searchsorted(unique_values, values[is_observed])
        counts = np.bincount(value_indices, weights[is_observed])

    # Each cut is the index of the last unique value of a bin.
    fractions = np.arange(1, _FINE_BIN_COUNT) / _FINE_BIN_COUNT
    row_cuts = np.searchsorted(np.cumsum(counts), fractions * counts.sum())
    value_cuts = (fractions * unique_count).astype(int)
    # A value that fills a bin by itself is also separated from its predecessor.
    point_masses = row_cuts[counts[row_cuts] > counts.sum() / _FINE_BIN_COUNT]
    cuts = np.unique(np.concatenate([row_cuts, point_masses - 1, value_cuts]))
    cuts = cuts[(cuts >= 0) & (cuts < unique_count - 1)]
    lower = unique_values[cuts]
    upper = unique_values[cuts + 1]
    midpoints = lower / 2 + upper / 2
    edges: Array = np.where(midpoints < upper, midpoints, lower)
    return edges


def sum_bin_weights(counts: Array) -> Array:
    """Sum `counts[class, code]` over classes, for the codes of bins or categories."""
    bin_weights: Array = counts[:, FIRST_CODE:].sum(axis=0)
    return bin_weights


def _compute_midranks(bin_weights: Array) -> Array:
    """Return the quantile rank, in [0, 1), of the center of each bin."""
    cumulative_weights = np.cumsum(bin_weights)
    midranks: Array = (cumulative_weights - bin_weights / 2) / max(cumulative_weights[-1], 1e-30)
    return np.minimum(midranks, 1 - 1e-9)


def merge_bins(bin_weights: Array, grids: Array) -> Array:
    """Return the branch of each code on each quantile grid, with shape (grid, code).

    Branches are numbered like codes: unknown, missing, then the merged bins.
    """
    coarse_bins = np.floor(_compute_midranks(bin_weights) * grids[:, :1] + grids[:, 1:])
    starts_branch = np.ones((len(grids), FIRST_CODE + len(bin_weights)), np.int32)
    starts_branch[:, 0] = 0
    starts_branch[:, FIRST_CODE + 1 :] = coarse_bins[:, 1:] > coarse_bins[:, :-1]
    return starts_branch.cumsum(axis=1, dtype=np.int32)


@cache
def _get_normal_quantiles() -> Array:
    probabilities = (np.arange(_NORMAL_QUANTILE_COUNT) + 0.5) / _NORMAL_QUANTILE_COUNT
    return np.array(list(map(NormalDist().inv_cdf, probabilities.tolist())))


def compute_normal_scores(bin_weights: Array) -> Array:
    """Return the standardized normal score of each code. Unknown and missing values score 0."""
    quantile_indices = (_compute_midranks(bin_weights) * _NORMAL_QUANTILE_COUNT).astype(int)
    scores = _get_normal_quantiles()[quantile_indices]
    scores -= scores @ bin_weights / bin_weights.sum()
    scores /= max(np.sqrt(scores**2 @ bin_weights / bin_weights.sum()), 0.25)
    return np.concatenate([np.zeros(FIRST_CODE), scores])


def build_candidate_partitions(counts: Array, is_ordinal: bool) -> list[Array]:
    """Return the distinct code-to-branch maps that an interaction may split a column by."""
    bin_weights = sum_bin_weights(counts)
    code_count = counts.shape[1]
    identity = np.arange(code_count, dtype=np.int32)
    if len(bin_weights) <= 2:
        return [identity]
    max_code_count = FIRST_CODE + _LOW_CARDINALITY if is_ordinal else MAX_BRANCH_COUNT
    partitions: list[Array] = [identity] if code_count <= max_code_count else []
    if is_ordinal:
        partitions.extend(merge_bins(bin_weights, _ORDINAL_GRIDS))
    else:
        for category_index in np.argsort(-bin_weights, kind="stable")[:_MAX_ONE_VS_REST_COUNT]:
            is_category = identity == FIRST_CODE + category_index
            partitions.append(np.minimum(identity, FIRST_CODE) + is_category)
        if code_count <= MAX_BRANCH_COUNT:  # sorting more categories by class would leak labels
            order = _sort_categories_by_class(counts[:, FIRST_CODE:], bin_weights)
            for branches in merge_bins(bin_weights[order], _NOMINAL_GRIDS):
                branches[FIRST_CODE + order] = branches[FIRST_CODE:].copy()
                partitions.append(branches)
    unique = {branches.tobytes(): branches for branches in partitions}
    return [branches for branches in unique.values() if branches.max() > FIRST_CODE]


def _sort_categories_by_class(counts: Array, category_weights: Array) -> Array:
    """Order categories along the first principal component of their class distributions."""
    expected_counts = np.outer(counts.sum(axis=1) / category_weights.sum(), category_weights)
    deviations = (counts - expected_counts) / (category_weights + 4)
    projections = deviations[0]
    if len(deviations) > 2:
        components = np.linalg.svd(deviations * np.sqrt(category_weights), full_matrices=False)[0]
        projections = components[:, 0] @ deviations
    return np.argsort(projections, kind="stable")
