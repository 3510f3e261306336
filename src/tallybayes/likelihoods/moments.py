"""The sufficient statistics of Gaussian columns."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tallybayes.kernels.gaussian import add_moments, sum_squared_deviations
from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.arithmetic import make_precision_error, reindex_rows
from tallybayes.likelihoods.base import SufficientStatistics
from tallybayes.likelihoods.validation import require
from tallybayes.utils.serialization import serializable

# The relative rounding error of a double-double sum of squares.
_EPSILON = 1e-28


@serializable("gaussian_moments", "sums", "peak_squares")
@dataclass
class GaussianMoments(SufficientStatistics):
    """The raw moments of order 0, 1 and 2, in double-double precision.

    Attributes
    ----------
    sums
        Shape (class_count, 3, 2, padded column count): by class, order, high or low part, column.
    peak_squares
        Shape (class_count, padded column count). The largest sum of squares from which a value
        was subtracted. The rounding error stays proportional to it.
    """

    sums: Array
    peak_squares: Array

    def reindex_classes(self, source_indices: Array) -> Self:
        """Reorder the first axis of both arrays."""
        sums = reindex_rows(self.sums, source_indices)
        return type(self)(sums, reindex_rows(self.peak_squares, source_indices))

    def add(self, other: Self) -> None:
        """Add with compensated summation."""
        add_moments(self.sums, other.sums, 1.0)
        np.maximum(self.peak_squares, other.peak_squares, out=self.peak_squares)

    def summarize(self) -> tuple[Array, Array, Array]:
        """Return the weights, means and sums of squared deviations, by class and padded column."""
        weights, totals, squares = self.sums[:, :, 0].transpose(1, 0, 2)
        means = totals / np.where(weights > 0, weights, 1)
        deviations = np.empty_like(means)
        sum_squared_deviations(self.sums, means, deviations)
        deviations[np.abs(deviations) <= _EPSILON * np.maximum(squares, self.peak_squares)] = 0
        return weights, means, deviations

    def subtract(self, other: Self) -> Self:
        """Subtract, and clear the rounding residue where no row or only zeros remain."""
        previous_weights = self.sums[:, 0, 0]
        peaks = np.maximum(self.peak_squares, self.sums[:, 2, 0])
        result = type(self)(self.sums.copy(), peaks)
        add_moments(result.sums, other.sums, -1.0)
        # These are views, so they reflect the assignments below.
        sums_by_column = result.sums.transpose(0, 3, 1, 2)
        weights, totals, squares = result.sums[:, :, 0].transpose(1, 0, 2)

        # By the Cauchy-Schwarz inequality, this bounds the magnitude of the previous totals.
        total_bounds = np.sqrt(peaks) * np.sqrt(previous_weights)
        is_empty = np.abs(weights) <= 1e-12 * previous_weights
        has_residue = np.abs(totals) > 1e-9 * total_bounds
        require(not (is_empty & has_residue).any(), "likelihoods.state.different_values")
        sums_by_column[is_empty] = 0
        peaks[is_empty] = 0
        _, means, deviations = result.summarize()
        require(weights.min(initial=0) >= 0, "likelihoods.state.count_underflow")
        require(deviations.min(initial=0) >= 0, "likelihoods.state.negative_variance")

        # If the remainder is far smaller than what was removed, its variance has under nine
        # significant digits. That is harmless only where the remainder is certainly constant.
        is_imprecise = (squares < 1e-6 * peaks) & (deviations < 1e-22 * peaks)
        column_deviations = compute_column_deviations(weights, means, deviations)
        is_negligible = _EPSILON * peaks < 1e-9 * column_deviations
        is_constant = (deviations == 0) & (
            (squares > 1e-12 * peaks) | (totals == 0) | is_negligible
        )
        if (is_imprecise & ~is_constant).any():
            raise make_precision_error()

        is_all_zeros = (deviations == 0) & (np.abs(totals) <= _EPSILON * total_bounds)
        sums_by_column[is_all_zeros, 1:] = 0
        peaks[is_all_zeros] = 0
        return result


def compute_column_means(weights: Array, means: Array) -> Array:
    """Return each column's mean over all classes."""
    column_weights = weights.sum(axis=0)
    divisors = np.where(column_weights > 0, column_weights, 1)
    column_means: Array = (weights * means).sum(axis=0) / divisors
    return column_means


def compute_column_deviations(weights: Array, means: Array, deviations: Array) -> Array:
    """Return each column's total sum of squared deviations: within plus between classes."""
    column_means = compute_column_means(weights, means)
    between_classes = (weights * (means - column_means) ** 2).sum(axis=0)
    between_classes[between_classes <= _EPSILON * weights.sum(axis=0) * column_means**2] = 0
    total: Array = deviations.sum(axis=0) + between_classes
    return total
