"""Scoring for the families whose log-likelihood is linear in the input values."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from tallybayes.kernels import value_domains
from tallybayes.kernels.contributions import (
    compute_dense_contributions,
    compute_sparse_contributions,
)
from tallybayes.kernels.jit import Array
from tallybayes.kernels.linear import (
    build_lookup_table,
    interleave_classes,
    score_dense,
    score_sparse,
)
from tallybayes.kernels.simd import allocate_aligned_zeros, pad_to_lanes
from tallybayes.kernels.tiles import get_workspace
from tallybayes.kernels.value_domains import cast_to_dtype
from tallybayes.likelihoods.contributions import (
    NO_CLASS,
    ColumnContributions,
    make_column_contributions,
)
from tallybayes.likelihoods.validation import NEGATIVE_COUNT_KEY, is_too_large, make_cell_error
from tallybayes.preprocessing.input_table import (
    InputTable,
    SparseTable,
    make_malformed_matrix_error,
)
from tallybayes.preprocessing.text.term_rows import TermRows


class LinearModel:
    """The scores `sum(x * weights + constants)` over the non-missing values x of a row.

    A `domain` argument is a constant of `kernels.value_domains`, and determines how a cell and the
    `threshold` map to x.

    Attributes
    ----------
    weights, constants
        Shape (class_count, column_count).
    zero_probability_model
        Counts a row's events of probability zero, which occur without smoothing. A class with such
        an event scores `-inf`. Counting them separately keeps infinities out of the sums.
    offsets
        Shape (3, class_count): the intercept, a weight shared by all columns, and the class totals
        that an online update maintains.
    """

    def __init__(
        self,
        weights: Array,
        constants: Array | None = None,
        zero_probability_model: LinearModel | None = None,
    ) -> None:
        self.weights = weights
        self.constants = constants
        self.zero_probability_model = zero_probability_model
        self.offsets = np.zeros((3, len(weights)))
        if constants is not None:
            self.offsets[0] = constants.sum(axis=1)

    @classmethod
    def from_lookup_table(cls, lookup_table: Array, class_count: int) -> LinearModel:
        """Return a model of sparse rows only, whose weights are already in the kernel's layout."""
        model = cls(np.zeros((class_count, 0)))
        model.lookup_table = lookup_table
        return model

    @cached_property
    def lookup_table(self) -> Array:
        """The weights by column and padded class, for sparse rows."""
        return build_lookup_table(self.weights)

    @cached_property
    def _constants_lookup_table(self) -> Array | None:
        return None if self.constants is None else build_lookup_table(self.constants)

    @cached_property
    def _interleaved_weights(self) -> Array:
        return interleave_classes(self.weights + self.offsets[1, :, None])

    @cached_property
    def _missing_value_model(self) -> LinearModel:
        """Removes the constants of missing cells from the intercept."""
        assert self.constants is not None
        return LinearModel(-self.constants)

    @cached_property
    def _contribution_coefficients(self) -> Array:
        """The weights and constants by class, with a last row of zeros for `NO_CLASS`."""
        class_count, column_count = self.weights.shape
        coefficients = allocate_aligned_zeros(class_count + 1, 2, pad_to_lanes(column_count))
        coefficients[:-1, 0, :column_count] = self.weights + self.offsets[1, :, None]
        if self.constants is not None:
            coefficients[:-1, 1, :column_count] = self.constants
        return coefficients

    def add_scores(self, table: InputTable, domain: int, threshold: float, scores: Array) -> None:
        """Validate the cells of `table`, and add their scores to `scores[row, class]`."""
        if type(table) is SparseTable:
            if domain >= value_domains.FRACTION:  # these domains are not additive in the entries
                table = table.sum_duplicates()
            threshold = threshold and cast_to_dtype(threshold, table.data)
            csr = table.indptr, table.indices, table.data
            flags = score_sparse(*csr, domain, threshold, self.lookup_table, self.offsets, scores)
        else:
            X = table.to_numpy()
            threshold = threshold and cast_to_dtype(threshold, X)
            weights = self._interleaved_weights
            flags = score_dense(
                X, domain, threshold, weights, self.offsets, get_workspace(), scores
            )
        if flags:
            check_kernel_flags(flags, table, domain)
            if self.constants is not None:
                indicator_domain = value_domains.MISSING_INDICATOR
                self._missing_value_model.add_scores(table, indicator_domain, 0.0, scores)
        if self.zero_probability_model:
            event_counts = np.zeros_like(scores)
            self.zero_probability_model.add_scores(table, domain, threshold, event_counts)
            scores[event_counts > 0] = -np.inf

    def add_term_scores(self, rows: TermRows, scores: Array) -> None:
        """Add the scores of `rows`, which must already be valid, to `scores[row, class]`."""
        score_sparse(*rows, value_domains.COUNT, 0.0, self.lookup_table, self.offsets, scores)
        if self.zero_probability_model:
            event_counts = np.zeros_like(scores)
            self.zero_probability_model.add_term_scores(rows, event_counts)
            scores[event_counts > 0] = -np.inf

    def decompose_dense(
        self, X: Array, domain: int, threshold: float, first_classes: Array, second_classes: Array
    ) -> ColumnContributions:
        """Return each cell's contribution to the log-odds between its row's two classes."""
        threshold = cast_to_dtype(threshold, X)
        has_missing = False

        def decompose(model: LinearModel, first: Array, second: Array) -> list[Array]:
            nonlocal has_missing
            log_odds = np.empty(X.shape)
            coefficients = model._contribution_coefficients
            has_missing = compute_dense_contributions(
                X, domain, threshold, coefficients, first, second, log_odds
            )
            return [log_odds]

        (log_odds,) = self._apply_decomposition(decompose, first_classes, second_classes)
        return make_column_contributions(log_odds, np.isnan(X) if has_missing else None)

    def decompose_sparse(
        self,
        rows: TermRows,
        domain: int,
        threshold: float,
        first_classes: Array,
        second_classes: Array,
    ) -> list[Array]:
        """Return the contribution of each entry, and the total contribution of each row's zeros.

        The entries of `rows` must be valid and unique within a row.
        """
        assert rows.values is not None
        threshold = cast_to_dtype(threshold, rows.values)

        def decompose(model: LinearModel, first: Array, second: Array) -> list[Array]:
            entry_log_odds = np.empty(len(rows.term_ids))
            zeros_log_odds = np.empty(len(first))
            assert rows.values is not None
            compute_sparse_contributions(
                rows.indptr,
                rows.term_ids,
                rows.values,
                domain,
                threshold,
                model.lookup_table,
                model.offsets,
                model._constants_lookup_table,
                first,
                second,
                entry_log_odds,
                zeros_log_odds,
            )
            return [entry_log_odds, zeros_log_odds]

        return self._apply_decomposition(decompose, first_classes, second_classes)

    def _apply_decomposition(
        self,
        decompose: Callable[[LinearModel, Array, Array], list[Array]],
        first_classes: Array,
        second_classes: Array,
    ) -> list[Array]:
        """Call `decompose`. A value is infinite if it excludes one class, and 0 if both."""
        results = decompose(self, first_classes, second_classes)
        if self.zero_probability_model is None:
            return results
        no_classes = np.full_like(first_classes, NO_CLASS)
        first_counts = decompose(self.zero_probability_model, first_classes, no_classes)
        differences = decompose(self.zero_probability_model, first_classes, second_classes)
        for log_odds, counts, difference in zip(results, first_counts, differences, strict=True):
            excludes_first = counts > 0
            excludes_second = counts - difference > 0
            log_odds[excludes_first] = -np.inf
            log_odds[excludes_second] = np.inf
            log_odds[excludes_first & excludes_second] = 0
        return results


def check_kernel_flags(
    flags: int, table: InputTable, domain: int, weights: Array | None = None
) -> None:
    """Raise the error, if any, that the `flags` of a kernel's pass over `table` indicate."""
    if flags & value_domains.MALFORMED:
        raise make_malformed_matrix_error()
    if not flags & value_domains.INVALID:
        return
    if domain == value_domains.COUNT:
        raise make_cell_error(table, is_invalid_count, NEGATIVE_COUNT_KEY, weights)
    if domain == value_domains.FRACTION:
        raise make_cell_error(table, _is_invalid_fraction, "likelihoods.cell.not_binary", weights)
    raise make_cell_error(table, np.isinf, weights=weights)


def is_invalid_count(values: Array) -> Array:
    """Return the mask of the `values` that are negative or too large."""
    return np.asarray((values < 0) | is_too_large(values))


def _is_invalid_fraction(values: Array) -> Array:
    return (values < 0) | (values > 1)
