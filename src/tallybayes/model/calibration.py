"""Fitted mappings from a model's scores to calibrated probabilities."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tallybayes.kernels.jit import Array
from tallybayes.kernels.log_odds import apply_log_sigmoid, compute_one_vs_rest_log_odds
from tallybayes.likelihoods.validation import require
from tallybayes.preprocessing.labels import find_class_indices
from tallybayes.utils.serialization import serializable

_MAX_LOG_ODDS = 1e6


def compute_log_odds(log_proba: Array) -> Array:
    """Return the one-vs-rest log-odds, which still rank rows whose probabilities round to 1.

    >>> compute_log_odds(np.array([[0.0, -800.0], [0.0, -900.0]])).tolist()
    [[800.0, -800.0], [900.0, -900.0]]
    """
    if log_proba.shape[1] == 2:
        log_odds = np.empty(log_proba.shape)
        np.subtract(log_proba[:, 0], log_proba[:, 1], out=log_odds[:, 0])
        np.negative(log_odds[:, 0], out=log_odds[:, 1])
        return log_odds
    workspace, log_odds = np.empty((2, *log_proba.shape))
    compute_one_vs_rest_log_odds(np.ascontiguousarray(log_proba), workspace, log_odds)
    return np.asarray(log_odds)


def compute_finite_log_odds(log_proba: Array) -> Array:
    """Return the one-vs-rest log-odds, clipped to the domain of the calibration curves."""
    return np.clip(compute_log_odds(log_proba), -_MAX_LOG_ODDS, _MAX_LOG_ODDS)


def make_linear_curve(slope: float, intercept: float) -> Array:
    """Return the points of a straight calibration curve over all finite log-odds."""
    endpoints = np.array([-_MAX_LOG_ODDS, _MAX_LOG_ODDS])
    return np.array([endpoints, slope * endpoints + intercept])


@serializable("temperature_calibration", "scale", "offsets")
@dataclass(frozen=True)
class TemperatureCalibration:
    """The scores times `scale`, plus `offsets` by label (default 0). The model stays additive."""

    scale: float
    offsets: dict[Any, float]

    def validate(self) -> None:
        """Raise `InconsistentStateError` unless `scale` is positive and all values are finite."""
        is_valid = 0 < self.scale < np.inf and np.isfinite(list(self.offsets.values())).all()
        require(is_valid, "model.state.invalid_calibration")


@serializable("curve_calibration", "labels", "points")
@dataclass(frozen=True)
class CurveCalibration:
    """For each of `labels`, a piecewise linear map from raw to calibrated one-vs-rest log-odds.

    Each array of `points` has shape (2, point_count): the inputs, and the outputs.
    """

    labels: list[Any]
    points: list[Array]

    def apply(self, log_proba: Array, classes: Array) -> Array:
        """Return unnormalized calibrated log-probabilities. Classes without a curve keep theirs."""
        scores = compute_finite_log_odds(log_proba)
        class_indices = find_class_indices(classes, self.labels)
        for class_index, (inputs, outputs) in zip(class_indices, self.points, strict=True):
            if class_index >= 0:
                scores[:, class_index] = np.interp(scores[:, class_index], inputs, outputs)
        apply_log_sigmoid(scores)
        return scores

    def validate(self) -> None:
        """Raise `InconsistentStateError` unless each label has a finite curve."""
        require(len(self.labels) == len(self.points), "model.state.no_calibration_curve")
        for points in self.points:
            has_valid_shape = points.ndim == 2 and len(points) == 2 and points.size
            require(
                has_valid_shape and np.isfinite(points).all(), "model.state.invalid_calibration"
            )
