"""Class priors: validating the user's, and computing a model's."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tallybayes.exceptions import InputError
from tallybayes.kernels.jit import Array
from tallybayes.kernels.posterior import fill_log_prior
from tallybayes.likelihoods.smoothing import SmoothingParams
from tallybayes.preprocessing.labels import find_class_indices


def parse_priors(priors: Any, classes: Array, sums_to_one: bool) -> dict[Any, float]:
    """Validate `priors`, given by label or in the order of `classes`, and return them by label.

    >>> parse_priors([0.25, 0.75], np.array(["ham", "spam"]), sums_to_one=True)
    {'ham': 0.25, 'spam': 0.75}
    """
    if hasattr(priors, "items") and not isinstance(priors, Mapping):
        # A pandas Series, such as `value_counts(normalize=True)`, may be indexed by label.
        is_labeled = (find_class_indices(classes, list(priors.keys())) >= 0).all()
        priors = dict(priors.items()) if is_labeled else list(priors)
    if isinstance(priors, Mapping):
        labels = list(priors)
        priors = list(priors.values())
    else:
        labels = classes.tolist()
    try:
        values = np.asarray(priors, np.float64)
    except TypeError, ValueError:
        raise InputError("model.prior.not_numeric", value=priors) from None
    if values.shape != (len(labels),):
        raise InputError("model.prior.wrong_length", size=values.size, labels=labels)
    if sums_to_one and not np.isclose(values.sum(), 1):
        raise InputError("model.prior.wrong_sum", total=float(values.sum()))
    if not (values.min(initial=0) >= 0 and 0 < values.sum() < np.inf):
        raise InputError("model.prior.out_of_range", values=values.tolist())
    labels = [label.item() if isinstance(label, np.generic) else label for label in labels]
    return dict(zip(labels, values.tolist(), strict=True))


def align_to_classes(values: Mapping[Any, float], classes: Array, default: float) -> Array:
    """Return the `values` by label as an array in the order of `classes`.

    >>> align_to_classes({"b": 2.0, "z": 9.0}, np.array(["a", "b"]), default=0.0).tolist()
    [0.0, 2.0]
    """
    aligned = np.full(len(classes), default)
    class_indices = find_class_indices(classes, list(values))
    is_known = class_indices >= 0
    aligned[class_indices[is_known]] = np.array(list(values.values()))[is_known]
    return aligned


def compute_log_prior(smoothing: SmoothingParams, classes: Array, class_totals: Array) -> Array:
    """Return each class's log prior. Raise `InputError` if an explicit prior lacks a class."""
    if smoothing.prior is not None:
        weights = align_to_classes(smoothing.prior, classes, -1.0)
        if (weights < 0).any():
            missing_labels = classes[weights < 0].tolist()
            raise InputError(
                "model.prior.missing_class", missing=missing_labels, labels=list(smoothing.prior)
            )
        if len(classes) and not weights.any():
            raise InputError("model.prior.all_zero", labels=classes.tolist())
    elif smoothing.fit_prior:
        weights = class_totals[0] + smoothing.prior_alpha
    else:
        weights = np.ones(len(classes))
    if not weights.any():  # declared classes without any rows
        weights = np.ones(len(classes))
    log_prior = np.empty(len(classes))
    fill_log_prior(weights[None], 0.0, log_prior)
    return log_prior


def compute_prior_scores(smoothing: SmoothingParams, classes: Array, class_totals: Array) -> Array:
    """Return each class's intercept: its score before any log-likelihood is added."""
    if not smoothing.prior_in_score:
        return np.where(class_totals[1] > 0, 0.0, -np.inf)
    log_prior = compute_log_prior(smoothing, classes, class_totals)
    if smoothing.offsets is None:
        return log_prior
    return np.asarray(log_prior + align_to_classes(smoothing.offsets, classes, 0.0))
