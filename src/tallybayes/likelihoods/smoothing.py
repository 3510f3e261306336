"""The hyperparameters that turn sufficient statistics into probabilities."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tallybayes.exceptions import InputError
from tallybayes.kernels.jit import Array
from tallybayes.utils.serialization import serializable

MAX_CATEGORY_COUNT = 10_000_000


@serializable(
    "smoothing_params",
    "alpha",
    "min_categories",
    "norm",
    "var_smoothing",
    "ddof",
    "prior",
    "fit_prior",
    "prior_alpha",
    "prior_in_score",
    "offsets",
)
@dataclass(frozen=True)
class SmoothingParams:
    """Smoothing and prior hyperparameters. Changing them needs no pass over the data.

    Attributes
    ----------
    alpha
        The pseudocount added to each count. An array has one per column.
    min_categories
        The minimum cardinality of all categorical columns, or of each.
    norm
        Whether each class's complement weights are normalized to sum to 1.
    var_smoothing
        The fraction of the largest column variance that is added to each variance. With None,
        only zero variances are replaced.
    ddof
        A variance is divided by the class's weight minus `ddof`.
    prior
        Class priors by label. They override `fit_prior` and `prior_alpha`.
    fit_prior
        Whether the prior is estimated from the class weights instead of being uniform.
    prior_alpha
        The pseudocount added to each class's weight.
    prior_in_score
        False for a complement model without an explicit prior.
    offsets
        Intercepts by label, which are added to the log prior. The default is 0.
    """

    alpha: float | Array = 1.0
    min_categories: Array | None = None
    norm: bool = False
    var_smoothing: float | None = None
    ddof: int = 0
    prior: dict[Any, float] | None = None
    fit_prior: bool = True
    prior_alpha: float = 0.0
    prior_in_score: bool = True
    offsets: dict[Any, float] | None = None

    def validate(self, column_count: int) -> None:
        """Raise `InputError` unless the values suit a model of `column_count` columns."""
        has_column_alpha = type(self.alpha) is not float and np.ndim(self.alpha)
        if has_column_alpha:
            _validate_column_alpha(np.asarray(self.alpha), column_count)
        if isinstance(self.alpha, np.ndarray) and self.alpha.dtype != np.float64:
            raise InputError("likelihoods.smoothing.alpha_dtype", dtype=self.alpha.dtype)
        if self.min_categories is not None:
            _validate_min_categories(self.min_categories, column_count)
        scalars = [
            ("alpha", 0.0 if has_column_alpha else float(self.alpha)),
            ("var_smoothing", self.var_smoothing or 0),
            ("ddof", self.ddof),
            ("prior_alpha", self.prior_alpha),
        ]
        if self.prior:
            scalars += [("class_prior", value) for value in self.prior.values()]
        for name, value in scalars:
            if not 0 <= value < np.inf:
                raise InputError("likelihoods.smoothing.out_of_range", name=name, value=value)


def _validate_column_alpha(alpha: Array, column_count: int) -> None:
    if alpha.shape != (column_count,):
        raise InputError(
            "likelihoods.smoothing.alpha_shape", size=alpha.size, column_count=column_count
        )
    if not 0 <= alpha.min() <= alpha.max() < np.inf:
        raise InputError("likelihoods.smoothing.alpha_values")


def _validate_min_categories(min_categories: Array, column_count: int) -> None:
    if min_categories.shape not in ((), (column_count,)):
        raise InputError(
            "likelihoods.smoothing.min_categories_shape",
            shape=min_categories.shape,
            column_count=column_count,
        )
    if min_categories.dtype.kind not in "iu" or min_categories.min() < 1:
        raise InputError("likelihoods.smoothing.min_categories_values", value=str(min_categories))
    if min_categories.max() > MAX_CATEGORY_COUNT:
        raise InputError(
            "likelihoods.smoothing.min_categories_too_large",
            value=int(min_categories.max()),
            limit=MAX_CATEGORY_COUNT,
        )
