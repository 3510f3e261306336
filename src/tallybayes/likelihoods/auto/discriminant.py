"""Linear discriminant analysis on features of the columns' codes.

The pooled covariance corrects for correlated columns, and the score stays a sum over columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.auto.codebook import FIRST_CODE

_RELATIVE_RIDGE = 0.002


@dataclass(frozen=True)
class LinearDiscriminant:
    """Class means and the inverse of the ridge-regularized within-class scatter matrix."""

    means: Array  # (class_count, feature_count)
    class_sizes: Array  # each class's weight, including one pseudo-row at the origin
    inverse_scatter: Array
    total_weight: float

    @classmethod
    def from_statistics(
        cls, sums: Array, cross_products: Array, class_weights: Array, unit_weight: float
    ) -> Self:
        """Fit from `sums[class, feature]` and the pooled `cross_products[feature, feature]`."""
        feature_count = len(cross_products)
        class_sizes = class_weights + unit_weight
        total_weight = float(class_weights.sum())
        means = sums / class_sizes[:, None]
        ridge = feature_count * unit_weight + _RELATIVE_RIDGE * total_weight
        scatter = cross_products - means.T @ sums + np.eye(feature_count) * ridge
        return cls(means, class_sizes, np.linalg.inv(scatter), total_weight)

    def compute_coefficients(self) -> Array:
        """Return the coefficients, with shape (feature_count, class_count)."""
        coefficients: Array = self.total_weight * self.inverse_scatter @ self.means.T
        return coefficients

    def compute_intercepts(self) -> Array:
        """Return each feature's part of the intercepts, with shape (feature_count, class_count)."""
        intercepts: Array = self.compute_coefficients() * self.means.T / -2
        return intercepts

    def build_score_tables(self, feature_tables: Sequence[Array]) -> list[Array]:
        """Return `scores[code, class]` for each column. Unknown and missing values score 0."""
        coefficients = self.compute_coefficients()
        intercepts = self.compute_intercepts()
        score_tables = []
        start = 0
        for features in feature_tables:
            stop = start + len(features)
            scores = features.T @ coefficients[start:stop] + intercepts[start:stop].sum(axis=0)
            scores[:FIRST_CODE] = 0
            score_tables.append(scores)
            start = stop
        return score_tables


def stack_features(feature_tables: Sequence[Array], column_codes: Sequence[Array]) -> Array:
    """Look up each column's codes in its `features[feature, code]`, giving `X[feature, row]`."""
    pairs = zip(feature_tables, column_codes, strict=True)
    return np.concatenate([features.take(codes, axis=1) for features, codes in pairs])
