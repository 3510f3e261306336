"""Fitting a probability calibration to out-of-fold scores."""

import numpy as np
lazy from scipy.optimize import isotonic_regression

from tallybayes.kernels.jit import Array
from tallybayes.model.calibration import (
    CurveCalibration,
    TemperatureCalibration,
    compute_finite_log_odds,
    make_linear_curve,
)
from tallybayes.preprocessing.labels import EncodedLabels

CALIBRATION_METHODS = ("temperature", "sigmoid", "isotonic")

_MIN_LOG_PROBABILITY = -1e6
_MIN_SCALE = 1e-12
_MAX_SCORE_COUNT = 4_000_000  # the rows are subsampled above this
_WARM_START_ROWS_PER_CLASS = 400
_MAX_NEWTON_ITERATIONS = 100
_MAX_STEP_HALVINGS = 40
_SCALE_PENALTY = 1e-9
_OFFSET_PENALTY = 0.05


def fit_calibration(
    method: str, log_proba: Array, labels: EncodedLabels
) -> TemperatureCalibration | CurveCalibration:
    """Fit one of `CALIBRATION_METHODS` to `log_proba` of shape (row_count, class_count).

    With two classes, Platt's sigmoid is equivalent to temperature scaling with offsets.
    """
    classes = labels.classes.tolist()
    weights = np.ones(len(log_proba)) if labels.weights is None else labels.weights
    # The only row of a class is scored by a model without that class, unlike the final model.
    class_sizes = np.bincount(labels.codes, weights > 0)
    row_indices = np.flatnonzero((class_sizes[labels.codes] > 1) & (weights > 0))
    row_indices = row_indices[:: log_proba.size // _MAX_SCORE_COUNT + 1]
    if len(row_indices) == 0 or len(classes) < 2:
        return TemperatureCalibration(1.0, {})
    log_proba = log_proba.take(row_indices, axis=0)
    y_true = labels.codes[row_indices]
    weights = weights[row_indices]

    if method == "temperature" or (method == "sigmoid" and len(classes) == 2):
        scores = np.maximum(log_proba.T, _MIN_LOG_PROBABILITY, order="C")
        scale, offsets = _fit_temperature(scores, y_true, weights)
        return TemperatureCalibration(scale, dict(zip(classes, offsets.tolist(), strict=True)))
    fit_curve = _fit_sigmoid if method == "sigmoid" else _fit_isotonic
    log_odds = compute_finite_log_odds(log_proba)
    curves = [
        fit_curve(log_odds[:, class_index], y_true == class_index, weights)
        for class_index in range(len(classes))
    ]
    return CurveCalibration(classes, curves)


def _compute_label_smoothing(y_true: Array, weights: Array, class_count: int) -> Array:
    """Return Platt's label smoothing for each row: 1 / (n + 2) in a class of weight n."""
    label_smoothing: Array = 1 / (np.bincount(y_true, weights, class_count)[y_true] + 2)
    return label_smoothing


def _fit_temperature(scores: Array, y_true: Array, weights: Array) -> tuple[float, Array]:
    """Return the scale and offsets that minimize the log loss of softmax(scale * scores + offsets).

    `scores` has shape (class_count, row_count).
    """
    class_count, row_count = scores.shape
    row_indices = np.arange(row_count)
    # The smoothed mass goes to the runner-up. On distant classes it would dominate the scale.
    runner_up = 1 - y_true
    if class_count > 2:
        other_scores = scores.copy()
        other_scores[y_true, row_indices] = -np.inf
        runner_up = other_scores.argmax(axis=0)
    true_scores = scores[y_true, row_indices]
    margins = true_scores - scores[runner_up, row_indices]
    margin_scale = float(np.median(np.abs(margins))) or 1.0
    scores = (scores - true_scores) / margin_scale
    label_smoothing = _compute_label_smoothing(y_true, weights, class_count)

    def fit_subsample(stride: int, initial_params: Array) -> Array:
        rows = slice(None, None, stride)
        true_weights = stride * weights[rows] * (1 - label_smoothing[rows])
        runner_up_weights = stride * weights[rows] * label_smoothing[rows]
        class_totals = np.bincount(y_true[rows], true_weights, class_count)
        class_totals += np.bincount(runner_up[rows], runner_up_weights, class_count)
        score_total = -(runner_up_weights @ margins[rows]) / margin_scale
        return _minimize_log_loss(
            np.ascontiguousarray(scores[:, rows]),
            true_weights + runner_up_weights,
            np.append(score_total, class_totals),
            initial_params,
        )

    params = np.zeros(class_count + 1)
    # After a warm start on a subsample, all rows need few iterations.
    warm_start_stride = row_count // (_WARM_START_ROWS_PER_CLASS * class_count)
    if warm_start_stride > 3:
        params = fit_subsample(warm_start_stride, params)
    params = fit_subsample(1, params)
    return max(float(params[0]) / margin_scale, _MIN_SCALE), params[1:]


def _minimize_log_loss(scores: Array, weights: Array, targets: Array, params: Array) -> Array:
    """Minimize the L2-penalized log loss by Newton's method with backtracking.

    `params` is the initial scale, which stays non-negative, followed by the class offsets.
    `targets` are the sufficient statistics of the labels: the total score and the class totals.
    """
    penalties = np.append(_SCALE_PENALTY, np.full(len(scores), _OFFSET_PENALTY))

    def compute_loss(params: Array) -> tuple[float, Array]:
        logits = params[0] * scores
        logits += params[1:, None]
        max_logits = logits.max(axis=0)
        logits -= max_logits
        proba = np.exp(logits, out=logits)
        normalizers = proba.sum(axis=0)
        proba /= normalizers
        log_loss = weights @ (np.log(normalizers) + max_logits) - targets @ params
        return log_loss + penalties @ params**2 / 2, proba

    loss, proba = compute_loss(params)
    if params.any():
        origin = np.zeros(len(params))
        origin_loss, origin_proba = compute_loss(origin)
        if origin_loss < loss:
            params = origin
            loss = origin_loss
            proba = origin_proba

    for _ in range(_MAX_NEWTON_ITERATIONS):
        expected_statistics, hessian = _compute_moments(scores, weights, proba, penalties)
        gradient = expected_statistics - targets + penalties * params
        step = np.linalg.solve(hessian, gradient)
        if params[0] <= 0 < step[0]:
            # The scores are uninformative or inverted, so only the offsets are fitted.
            step = np.append(0, np.linalg.solve(hessian[1:, 1:], gradient[1:]))
        if gradient @ step < 2e-11 * weights.sum() and abs(step[0]) <= 1e-3 * params[0]:
            return np.asarray(params - step)
        for halving_count in range(_MAX_STEP_HALVINGS):
            new_params = params - step / 2**halving_count
            new_params[0] = max(new_params[0], 0)
            new_loss, new_proba = compute_loss(new_params)
            if new_loss <= loss:
                break
        if new_loss >= loss:
            break
        params = new_params
        loss = new_loss
        proba = new_proba
    return params


def _compute_moments(
    scores: Array, weights: Array, proba: Array, penalties: Array
) -> tuple[Array, Array]:
    """Return the expected sufficient statistics under `proba`, and the penalized Hessian."""
    weighted_proba = proba * weights
    mean_scores = np.einsum("ki,ki->i", proba, scores)
    class_totals = weighted_proba.sum(axis=1)
    centered_scores = scores - mean_scores
    weighted_scores = weighted_proba * centered_scores

    hessian = np.diag(penalties + np.append(0, class_totals))
    hessian[0, 0] += np.vdot(weighted_scores, centered_scores)
    hessian[1:, 1:] -= weighted_proba @ proba.T
    hessian[0, 1:] = hessian[1:, 0] = weighted_scores.sum(axis=1)
    return np.append(weights @ mean_scores, class_totals), hessian


def _fit_sigmoid(log_odds: Array, is_positive: Array, weights: Array) -> Array:
    """Return the one-vs-rest curve of Platt scaling."""
    scores = np.stack([np.zeros(len(log_odds)), log_odds])
    slope, offsets = _fit_temperature(scores, is_positive.astype(np.intp), weights)
    return make_linear_curve(slope, offsets[1] - offsets[0])


def _fit_isotonic(log_odds: Array, is_positive: Array, weights: Array) -> Array:
    """Return the knots of a one-vs-rest isotonic regression, as input and output log-odds."""
    label_smoothing = _compute_label_smoothing(is_positive.astype(np.intp), weights, 2)
    targets = np.where(is_positive, 1 - label_smoothing, label_smoothing)
    unique_log_odds, inverse = np.unique(log_odds, return_inverse=True)
    total_weights = np.bincount(inverse, weights)
    mean_targets = np.bincount(inverse, weights * targets) / total_weights
    proba = isotonic_regression(mean_targets, weights=total_weights).x

    is_step = np.abs(np.diff(proba)) > 1e-12
    is_knot = np.append(True, is_step) | np.append(is_step, True)
    knot_proba = proba[is_knot]
    return np.array([unique_log_odds[is_knot], np.log(knot_proba / (1 - knot_proba))])
