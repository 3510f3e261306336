"""The linear discriminant component, which accounts for correlations between columns."""

import numpy as np

from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.auto.codebook import FIRST_CODE
from tallybayes.likelihoods.auto.discriminant import LinearDiscriminant, stack_features
from tallybayes.likelihoods.auto.splits import TreeSplit
from tallybayes.training.auto.binning import BinnedColumn, compute_normal_scores, sum_bin_weights
from tallybayes.training.auto.candidates import CandidateSet
from tallybayes.training.auto.solver import Penalty, WeightedLabels

_MAX_FEATURE_COUNT = 150
_MAX_INDICATOR_COUNT = 3  # per nominal column
_PENALTY = Penalty(l2=3.0)
_MIN_LOSS_REDUCTION = 1.0  # in nats; the component makes the model depend on every column


def add_discriminant(
    candidates: CandidateSet, columns: list[BinnedColumn], counts_by_column: dict[int, Array]
) -> None:
    """Add the linear discriminant to the model if it reduces the leave-one-out loss enough."""
    features = {
        index: _build_features(counts, columns[index].is_ordinal)
        for index, counts in counts_by_column.items()
    }
    if sum(map(len, features.values())) > _MAX_FEATURE_COUNT:
        features = {index: table for index, table in features.items() if columns[index].is_ordinal}
    if len(features) < 2 or not candidates.free_capacity:
        return

    labels = candidates.labels
    feature_tables = list(features.values())
    codes = [columns[index].codes for index in features]
    X = stack_features(feature_tables, codes)
    discriminant = LinearDiscriminant.from_statistics(
        sums=np.hstack([counts_by_column[index] @ table.T for index, table in features.items()]),
        cross_products=(X * labels.weights) @ X.T,
        class_weights=labels.sum_by_class(labels.weights),
        unit_weight=1.0,
    )
    scores = compute_loo_scores(discriminant, X, labels)
    is_missing = np.repeat(
        [column_codes < FIRST_CODE for column_codes in codes],
        list(map(len, feature_tables)),
        axis=0,
    )
    if is_missing.any():  # a missing value contributes nothing, not even its intercept
        scores -= discriminant.compute_intercepts().T @ is_missing

    splits = [TreeSplit.from_lda_features(index, table) for index, table in features.items()]
    candidates.add_splits(splits, _PENALTY)[:] = scores[1:] - scores[0]
    model = candidates.fit_model(max_iter=6)
    is_better = candidates.model.loss - model.loss > _MIN_LOSS_REDUCTION
    candidates.set_model(model if is_better else candidates.model)


def _build_features(counts: Array, is_ordinal: bool) -> Array:
    """Return `features[feature, code]`: a normal score, or indicators of frequent categories."""
    bin_weights = sum_bin_weights(counts)
    bin_count = len(bin_weights)
    if is_ordinal and bin_count > 2:
        return compute_normal_scores(bin_weights)[None]
    indicator_count = 1 if bin_count == 2 else _MAX_INDICATOR_COUNT
    frequent_bins = np.argsort(-bin_weights, kind="stable")[:indicator_count, None]
    indicators = frequent_bins == np.arange(bin_count)
    features = np.zeros((len(frequent_bins), counts.shape[1]))
    features[:, FIRST_CODE:] = indicators - bin_weights[frequent_bins] / bin_weights.sum()
    return features * 2  # a balanced indicator then has variance 1


def compute_loo_scores(discriminant: LinearDiscriminant, X: Array, labels: WeightedLabels) -> Array:
    """Return exact leave-one-out scores of `X[feature, row]`, with shape (class, row).

    Removing a row is a rank-one update of the scatter matrix, so the Sherman-Morrison formula
    gives its Mahalanobis distance to each class mean.
    """
    means = discriminant.means
    true_indices = labels.true_class_indices
    residuals = X - means.T.take(labels.class_indices, axis=1)
    solved_residuals = discriminant.inverse_scatter @ residuals
    leverages = np.einsum("ar,ar->r", solved_residuals, residuals)
    # Removing a row moves its class mean away from it, which scales its residual.
    class_sizes = discriminant.class_sizes[labels.class_indices]
    residual_scales = class_sizes / np.maximum(class_sizes - labels.loo_weights, 1)

    # x - mean[k] = residual + (mean[y] - mean[k]); expand its inner products term by term.
    gram = means @ discriminant.inverse_scatter @ means.T
    mean_distances = np.diag(gram)[:, None] + np.diag(gram) - 2 * gram
    cross_terms = -means @ solved_residuals
    cross_terms -= cross_terms.take(true_indices)
    distances = mean_distances.take(labels.class_indices, axis=1) + 2 * cross_terms + leverages
    projections = cross_terms + leverages
    distances.ravel()[true_indices] = residual_scales**2 * leverages
    projections.ravel()[true_indices] = residual_scales * leverages

    removed_weights = labels.loo_weights * residual_scales
    update_factors = removed_weights / np.maximum(1 - removed_weights * leverages, 0.01)
    distances += projections**2 * update_factors
    scores: Array = distances * (-discriminant.total_weight / 2)
    return scores
