"""Fit the non-negative weights of an additive model by a projected Newton method.

The objective is the weighted log loss plus an elastic-net penalty. All scores are log-odds against
class 0, with shape (class_count - 1, row_count).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from tallybayes.kernels.auto_trees import minimize_bounded_quadratic
from tallybayes.kernels.jit import Array

# The Hessian only sets the search direction, so it is estimated from about this many scores.
_HESSIAN_SAMPLE_SIZE = 12_000
_MIN_HESSIAN_ROW_COUNT = 500
_LINE_SEARCH_STEP_SIZES = (1.0, 0.4, 0.1, 0.02, 0.002)
_ABSOLUTE_TOLERANCE = 0.05
_RELATIVE_TOLERANCE = 2e-3
_MIN_LOG_PROBABILITY = -30  # avoids subnormal float32 values, which are slow


class Penalty(NamedTuple):
    """The penalty `l2 * weight**2 / 2 + l1 * weight`, subject to `weight >= lower_bound`.

    A negative `l1` shrinks the weight toward `-l1 / l2` instead of 0.
    """

    l2: float
    l1: float = 0.0
    lower_bound: float = 0.0


_OFFSET_PENALTY = Penalty(l2=1.0, lower_bound=-np.inf)


@dataclass(frozen=True)
class WeightedLabels:
    """The labels of the rows that the model is fitted on, with weights of about 1 on average."""

    class_indices: Array
    weights: Array  # float32
    loo_weights: Array  # float32: the weight subtracted from the counts when a row is left out
    prior: Array  # class frequencies of the full dataset

    def __getitem__(self, row_indices: Array) -> Self:
        return type(self)(
            self.class_indices[row_indices],
            self.weights[row_indices],
            self.loo_weights[row_indices],
            self.prior,
        )

    @property
    def row_count(self) -> int:
        """The number of rows."""
        return len(self.class_indices)

    @property
    def class_count(self) -> int:
        """The number of classes."""
        return len(self.prior)

    @cached_property
    def true_class_indices(self) -> Array:
        """The flat index of each row's class in an array of shape (class_count, row_count)."""
        return self.class_indices.astype(np.intp) * self.row_count + np.arange(self.row_count)

    def sum_by_class(self, values: Array) -> Array:
        """Return the sum of per-row `values` for each class."""
        return np.bincount(self.class_indices, values, self.class_count)


class ScoredLabels:
    """Scores of labeled rows, with their softmax probabilities and total log loss."""

    def __init__(self, labels: WeightedLabels, scores: Array) -> None:
        self.labels = labels
        self.scores = scores
        logits = np.zeros((labels.class_count, scores.shape[1]), np.float32)
        logits[1:] = scores
        logits -= logits.max(axis=0)
        true_class_logits = logits.take(labels.true_class_indices)
        np.maximum(logits, _MIN_LOG_PROBABILITY, out=logits)
        self.probabilities: Array = np.exp(logits, out=logits)
        normalizers = self.probabilities.sum(axis=0)
        self.probabilities /= normalizers
        row_losses = (np.log(normalizers) - true_class_logits) * labels.weights
        self.loss = float(row_losses.sum(dtype=np.float64))

    def compute_residuals(self) -> Array:
        """Return the negative gradient of the loss, with shape (class_count, row_count)."""
        residuals: Array = self.probabilities * -self.labels.weights
        residuals.ravel()[self.labels.true_class_indices] += self.labels.weights
        return residuals

    def sample_by_importance(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draw about `size` rows in proportion to their weighted error probability.

        Returns the row indices and their weights divided by their inclusion probabilities.
        """
        weights = self.labels.weights
        if len(weights) <= size:
            return np.arange(len(weights)), weights
        true_class_probabilities = self.probabilities.take(self.labels.true_class_indices)
        importances = weights * (1.0001 - true_class_probabilities)
        inclusion = np.minimum(importances * (size / importances.sum()), 1)
        # Redistribute the mass that clipping removed.
        inclusion = np.minimum(inclusion * (size / inclusion.sum()), 1)
        # Systematic sampling: a row is drawn where the cumulative probability crosses an integer.
        drawn_counts = np.floor(np.cumsum(inclusion, dtype=float) + rng.random())
        row_indices = np.flatnonzero(np.diff(drawn_counts, prepend=0))
        return row_indices, weights[row_indices] / inclusion[row_indices]


@dataclass(frozen=True)
class AdditiveModel:
    """Component weights and class offsets, with the predictions that they give."""

    weights: Array
    offsets: Array  # of classes 1 and up
    predictions: ScoredLabels

    @classmethod
    def from_prior(cls, labels: WeightedLabels) -> Self:
        """Return the model without components, which predicts the prior."""
        log_odds = np.log(labels.prior[1:] / labels.prior[0]).astype(np.float32)
        scores = np.repeat(log_odds[:, None], labels.row_count, axis=1)
        return cls(np.zeros(0), np.zeros(len(log_odds)), ScoredLabels(labels, scores))

    @property
    def loss(self) -> float:
        """The total log loss, without the penalty."""
        return self.predictions.loss


def fit_weights(
    component_scores: Array,
    initial_model: AdditiveModel,
    penalties: Sequence[Penalty],
    max_iter: int,
    rng: np.random.Generator,
) -> AdditiveModel:
    """Run up to `max_iter` Newton iterations, starting from `initial_model`.

    `component_scores` has shape (component_count, class_count - 1, row_count), and `penalties` has
    one item per component. Components beyond those of `initial_model` start at their lower bound.
    """
    component_count = len(component_scores)
    predictions = initial_model.predictions
    labels = predictions.labels
    score_shape = predictions.scores.shape
    design = component_scores.reshape(component_count, predictions.scores.size)
    all_penalties = [*penalties, *[_OFFSET_PENALTY] * len(initial_model.offsets)]
    l2, l1, lower_bounds = np.array(all_penalties, np.float64).T.copy()

    fitted_count = len(initial_model.weights)
    new_weights = lower_bounds[fitted_count:component_count]
    params = np.concatenate([initial_model.weights, new_weights, initial_model.offsets])
    if new_weights.any():
        new_scores = (new_weights.astype(np.float32) @ design[fitted_count:]).reshape(score_shape)
        predictions = ScoredLabels(labels, predictions.scores + new_scores)

    def compute_objective(predictions: ScoredLabels, params: Array) -> float:
        return predictions.loss + float(params @ (l1 + l2 * params / 2))

    for _ in range(max_iter):
        residuals = predictions.compute_residuals()[1:]
        gradient = l1 + l2 * params - np.append(design @ residuals.ravel(), residuals.sum(axis=1))
        hessian = _estimate_hessian(component_scores, predictions, rng)
        hessian.ravel()[:: len(params) + 1] += l2
        newton_params = params.copy()
        minimize_bounded_quadratic(hessian, gradient, lower_bounds, newton_params)
        direction = newton_params - params
        weight_change = direction[:component_count].astype(np.float32)
        offset_change = direction[component_count:, None].astype(np.float32)
        score_change = (weight_change @ design).reshape(score_shape) + offset_change

        objective = compute_objective(predictions, params)
        for step_size in _LINE_SEARCH_STEP_SIZES:
            trial_predictions = ScoredLabels(labels, predictions.scores + step_size * score_change)
            trial_params = params + step_size * direction
            improvement = objective - compute_objective(trial_predictions, trial_params)
            if improvement > 0:
                predictions = trial_predictions
                params = trial_params
                break
        if improvement < _ABSOLUTE_TOLERANCE + _RELATIVE_TOLERANCE * objective * step_size:
            break
    return AdditiveModel(params[:component_count], params[component_count:], predictions)


def _estimate_hessian(
    component_scores: Array, predictions: ScoredLabels, rng: np.random.Generator
) -> Array:
    """Estimate the Hessian of the loss in the weights and then the offsets, from a row sample."""
    component_count, offset_count, row_count = component_scores.shape
    sample_size = max(
        _HESSIAN_SAMPLE_SIZE // (offset_count + 1), 4 * component_count, _MIN_HESSIAN_ROW_COUNT
    )
    row_indices, row_weights = predictions.sample_by_importance(sample_size, rng)
    if len(row_indices) < row_count:
        component_scores = component_scores.take(row_indices, axis=2)
    probabilities = predictions.probabilities.take(row_indices, axis=1)
    hessian = np.empty((component_count + offset_count,) * 2)
    if offset_count == 1:
        scales = np.sqrt(probabilities[0] * probabilities[1] * row_weights)
        design = np.vstack([component_scores[:, 0] * scales, scales])
        hessian[:] = design @ design.T
        return hessian

    # Each row adds the covariance of the components under its predicted class distribution.
    scales = np.sqrt(probabilities * row_weights)
    means = np.einsum("tkr,kr->tr", component_scores, probabilities[1:])
    centered = component_scores - means[:, None]
    centered *= scales[1:]
    means *= scales[0]  # class 0 has score 0, so its centered score is -means
    design = centered.reshape(component_count, scales[1:].size)
    weights = slice(None, component_count)
    offsets = slice(component_count, None)
    hessian[weights, weights] = design @ design.T + means @ means.T
    hessian[weights, offsets] = np.einsum("tkr,kr->tk", centered, scales[1:])
    hessian[offsets, weights] = hessian[weights, offsets].T
    weighted = (probabilities[1:] * row_weights).astype(np.float64)
    hessian[offsets, offsets] = np.diag(weighted.sum(axis=1)) - weighted @ probabilities[1:].T
    return hessian
