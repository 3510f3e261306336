"""A likelihood's additive contributions to the log-odds between two classes."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tallybayes.kernels import contributions
from tallybayes.kernels.jit import Array

# The status of a cell. A missing or unseen cell contributes nothing.
USED = contributions.USED
MISSING = contributions.MISSING
UNSEEN = contributions.UNSEEN

# Subjects that are not columns. A `PRIOR_LABEL` contribution is added to the model's prior.
PRIOR_LABEL = "prior"
ZEROS_LABEL = "columns that are 0"
ABSENT_WORDS_LABEL = "absent words"

# As the second class, it has a score of 0, so that contributions are log-likelihoods.
NO_CLASS = -1


class ColumnContributions(NamedTuple):
    """Contributions that every row has.

    Attributes
    ----------
    subjects
        For each contribution, its indices among the likelihood's columns, or a label.
    log_odds, cell_status
        Shape (row_count, subject_count). A status is `USED`, `MISSING` or `UNSEEN`.
    """

    subjects: list[tuple[int, ...] | str]
    log_odds: Array
    cell_status: Array | None = None


class SparseContributions(NamedTuple):
    """Contributions of each row's terms or nonzero columns, in CSR layout.

    Attributes
    ----------
    column
        The text column's index among the likelihood's columns, or None for sparse columns.
    indices
        Term ids or column indices, unique within a row.
    get_terms
        Maps term ids to terms.
    tokenize
        Maps texts to all of their terms, including unknown ones.
    values
        Each term's count or weight, or each nonzero cell.
    """

    column: int | None
    indptr: Array
    indices: Array
    log_odds: Array
    get_terms: Callable[[Array], list[str]] | None = None
    tokenize: Callable[[list[str]], list[list[str]]] | None = None
    values: Array | None = None


type Contributions = ColumnContributions | SparseContributions

# Indices among the likelihood's columns, and the name of a term, category or range.
type FeatureKey = tuple[tuple[int, ...], str]


class RankedFeatures(NamedTuple):
    """Features that favor a class, as parallel lists.

    Attributes
    ----------
    log_odds
        The log-odds ratio of the class against the others, where the feature is present.
    z_scores
        `log_odds` divided by its standard error.
    ranking_scores
        The sort key. It discounts rare features, and those that are frequent in all classes.
    """

    class_indices: list[int]
    features: list[FeatureKey]
    log_odds: list[float]
    z_scores: list[float]
    ranking_scores: list[float]


@lru_cache(maxsize=16)
def get_column_subjects(column_count: int) -> list[tuple[int, ...] | str]:
    """Return one subject per column. The list is cached and must not be modified."""
    return [(column_index,) for column_index in range(column_count)]


def make_column_contributions(
    log_odds: Array, missing_mask: Array | None = None
) -> ColumnContributions:
    """Return one contribution per column of `log_odds[row, column]`."""
    cell_status = None if missing_mask is None else missing_mask * np.uint8(MISSING)
    return ColumnContributions(get_column_subjects(log_odds.shape[1]), log_odds, cell_status)


def compute_score_difference(scores: Array, first_classes: Array, second_classes: Array) -> Array:
    """Return each row's score for its first class minus its score for its second class."""
    row_indices = np.arange(len(scores))
    second_scores = np.where(second_classes == NO_CLASS, 0, scores[row_indices, second_classes])
    with np.errstate(invalid="ignore"):
        difference: Array = scores[row_indices, first_classes] - second_scores
    return difference
