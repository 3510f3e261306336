"""Parameter estimates of the multinomial, complement, Bernoulli and Poisson families.

`sums` has shape (class_count, column_count). `observed_weights` broadcasts to that shape, and
holds the weight of the rows in which each column was not missing.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.arithmetic import compute_remaining_weight
from tallybayes.likelihoods.description import FormulaSpec, SklearnReference
from tallybayes.likelihoods.linear import LinearModel
from tallybayes.likelihoods.smoothing import SmoothingParams

# Infinite complement weights cannot be normalized, so `norm=True` needs a positive alpha.
MIN_NORMALIZED_ALPHA = 1e-10


def sum_other_classes(sums: Array) -> Array:
    """Return, for each class along the first axis, the sum over all other classes.

    >>> sum_other_classes(np.array([1, 2, 4])).tolist()
    [6, 5, 3]
    """
    other_sums: Array = np.maximum(sums.sum(axis=0) - sums, 0)
    return other_sums


def compute_log_proportions(counts: Array) -> Array:
    """Return the log of each count divided by its row's total. A row of zeros is uniform."""
    counts = np.where(counts.any(axis=1, keepdims=True), counts, 1.0)
    with np.errstate(divide="ignore"):
        log_proportions: Array = np.log(counts) - np.log(counts.sum(axis=1, keepdims=True))
    return log_proportions


def _estimate_multinomial(
    sums: Array, observed_weights: Array, smoothing: SmoothingParams
) -> Array:
    """Return `log((N_kj + alpha) / (N_k + alpha * column_count))`."""
    return compute_log_proportions(sums + smoothing.alpha)


def _estimate_complement(sums: Array, observed_weights: Array, smoothing: SmoothingParams) -> Array:
    """Return minus each column's log-probability in all other classes (Rennie et al., 2003)."""
    other_sums = sum_other_classes(sums)
    if not smoothing.norm:
        return -compute_log_proportions(other_sums + smoothing.alpha)
    alpha = np.maximum(smoothing.alpha, MIN_NORMALIZED_ALPHA)
    log_probs = compute_log_proportions(other_sums + alpha)
    totals = log_probs.sum(axis=1, keepdims=True)
    weights: Array = log_probs / np.where(totals == 0, 1, totals)
    return weights


def _estimate_bernoulli(sums: Array, observed_weights: Array, smoothing: SmoothingParams) -> Array:
    """Return `log P(x_j = 1 | k) = log((N_kj + alpha) / (N_k + 2 * alpha))`."""
    totals = observed_weights + 2 * smoothing.alpha
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(np.where(totals > 0, (sums + smoothing.alpha) / totals, 0.5))


def _estimate_poisson(sums: Array, observed_weights: Array, smoothing: SmoothingParams) -> Array:
    """Return the log rate `log((N_kj + alpha) / (N_k + alpha))`."""
    totals = observed_weights + smoothing.alpha
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(np.where(totals > 0, (sums + smoothing.alpha) / totals, 1.0))


@dataclass(frozen=True)
class CountFamily:
    """The estimator and the formula of one distribution of counts."""

    compute_log_parameters: Callable[[Array, Array, SmoothingParams], Array]
    formula: FormulaSpec
    sklearn_name: str | None = None


FAMILIES_BY_NAME = {
    "multinomial": CountFamily(
        _estimate_multinomial,
        FormulaSpec(
            "multinomial",
            {"theta": r"\theta_{kj}", "T": "T_{kj}, T_k", "V": "V", "alpha": r"\alpha"},
            (
                r"\ln p(x_j \mid c_k) = x_j \ln \theta_{kj}",
                r"\theta_{kj} = \frac{T_{kj} + \alpha}{T_k + \alpha V}",
            ),
        ),
        "MultinomialNB",
    ),
    "complement": CountFamily(
        _estimate_complement,
        FormulaSpec(
            "complement",
            {"C": "C_{kj}, C_k", "V": "V", "alpha": r"\alpha"},
            (r"\ln p(x_j \mid c_k) = -x_j \ln \frac{C_{kj} + \alpha}{C_k + \alpha V}",),
        ),
        "ComplementNB",
    ),
    "bernoulli": CountFamily(
        _estimate_bernoulli,
        FormulaSpec(
            "bernoulli",
            {"theta": r"\theta_{kj}", "Nv": "N_{kj}, N_{kjv}", "alpha": r"\alpha"},
            (
                r"p(x_j \mid c_k) = \theta_{kj}^{x_j} {(1 - \theta_{kj})}^{1 - x_j}",
                r"\theta_{kj} = \frac{N_{kj1} + \alpha}{N_{kj} + 2 \alpha}",
            ),
        ),
        "BernoulliNB",
    ),
    "poisson": CountFamily(
        _estimate_poisson,
        FormulaSpec(
            "poisson",
            {"rate": r"\rho_{kj}", "T": "T_{kj}, T_k", "alpha": r"\alpha"},
            (
                r"p(x_j \mid c_k) = \frac{\rho_{kj}^{x_j} \exp (-\rho_{kj})}{x_j !}",
                r"\rho_{kj} = \frac{T_{kj} + \alpha}{N_{kj} + \alpha}",
            ),
        ),
    ),
}


def build_linear_model(
    family: str, sums: Array, observed_weights: Array, smoothing: SmoothingParams
) -> LinearModel:
    """Return the log-likelihood of `family` as a linear function of the input values."""
    if family == "bernoulli":
        return _build_bernoulli_model(sums, observed_weights, smoothing)
    log_parameters = FAMILIES_BY_NAME[family].compute_log_parameters(
        sums, observed_weights, smoothing
    )
    constants = -np.exp(log_parameters) if family == "poisson" else None
    return build_model_from_logs(log_parameters, observed_weights, constants)


def build_model_from_logs(
    log_parameters: Array, observed_weights: Array, constants: Array | None = None
) -> LinearModel:
    """Return the linear model whose weights are `log_parameters`, which may be infinite."""
    weights, zero_mask = _split_zero_probabilities(log_parameters, observed_weights)
    return LinearModel(weights, constants, LinearModel(zero_mask) if zero_mask.any() else None)


def _build_bernoulli_model(
    sums: Array, observed_weights: Array, smoothing: SmoothingParams
) -> LinearModel:
    absent_sums = compute_remaining_weight(observed_weights, sums)
    present_logs, present_mask = _split_zero_probabilities(
        _estimate_bernoulli(sums, observed_weights, smoothing), observed_weights
    )
    absent_logs, absent_mask = _split_zero_probabilities(
        _estimate_bernoulli(absent_sums, observed_weights, smoothing), observed_weights
    )
    zero_probability_model = None
    if present_mask.any() or absent_mask.any():
        zero_probability_model = LinearModel(present_mask - absent_mask, absent_mask)
    return LinearModel(present_logs - absent_logs, absent_logs, zero_probability_model)


def _split_zero_probabilities(log_probs: Array, observed_weights: Array) -> tuple[Array, Array]:
    """Return the finite part of `log_probs[class, event]`, and 1.0 where an event excludes a class.

    An event that would exclude every class is ignored, like any other unseen event.
    """
    is_infinite = np.isinf(log_probs)
    if not is_infinite.any():
        return log_probs, np.zeros(log_probs.shape)
    # A complement weight is +inf if the event occurs in that class only.
    is_certain = log_probs == np.inf
    is_excluded = (log_probs == -np.inf) | (is_certain.any(axis=0) & ~is_certain)
    is_unseen = (is_excluded | (observed_weights == 0)).all(axis=0) & is_excluded.any(axis=0)
    finite_logs = np.where(is_infinite | is_unseen, 0.0, log_probs)
    return finite_logs, (is_excluded & ~is_unseen).astype(np.float64)


def compute_term_probabilities(
    family: str, sums: Array, observed_weights: Array, smoothing: SmoothingParams
) -> Array:
    """Return each term's probability by class. A complement model gets multinomial estimates."""
    estimate = _estimate_bernoulli if family == "bernoulli" else _estimate_multinomial
    return np.asarray(np.exp(estimate(sums, observed_weights, smoothing)))


def make_sklearn_reference(
    family: str, smoothing: SmoothingParams, X: object
) -> SklearnReference | None:
    """Return scikit-learn's estimator of `family` on `X`, or None if it has none."""
    estimator_name = FAMILIES_BY_NAME[family].sklearn_name
    if estimator_name is None:
        return None
    params: dict[str, object] = {"alpha": smoothing.alpha, "fit_prior": False}
    if family == "complement":
        params["norm"] = smoothing.norm
    return SklearnReference(estimator_name, params, X)
