"""Estimators that wrap another: calibration, decision rules and class balancing."""

from copy import deepcopy
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
from sklearn.base import clone
from sklearn.utils import Tags

from tallybayes.estimators.base import BaseClassifier
from tallybayes.exceptions import InputError
from tallybayes.model.model import Model
from tallybayes.training import params, wrappers
from tallybayes.training.trainers import Trainer


class _BaseWrapper(params.WrapperParams[BaseClassifier], BaseClassifier):
    """A wrapper. `partial_fit` and `forget` update the statistics, not what the wrapper fitted."""

    def __sklearn_tags__(self) -> Tags:
        return self.estimator.__sklearn_tags__()

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows to the model. Only the first call fits the wrapper.

        Parameters
        ----------
        X, y, classes, sample_weight
            As in the wrapped estimator.

        Returns
        -------
        self
            The updated estimator.

        Examples
        --------
        >>> from tallybayes import CategoricalNB
        >>> model = Decision(CategoricalNB(), unsure_below=0.6).partial_fit([["red"]], ["a"])
        >>> model.partial_fit([["blue"]], ["b"]).classes_.tolist()
        ['a', 'b']
        """
        # A `Decision` copies the model of a fitted estimator on first access.
        if getattr(self, "_model", None) is not None:
            # Changed parameters take effect only in `fit`.
            self._set_model(self._model)
        return super().partial_fit(X, y, classes, sample_weight)

    @property
    def estimator_(self) -> BaseClassifier:
        """A copy of the innermost estimator, with the current statistics."""
        estimator = self.estimator
        while isinstance(estimator, _BaseWrapper):
            estimator = estimator.estimator
        metadata = replace(self._model.metadata, wrappers=(), tuning_class_rows=None)
        base_model = replace(self._model, calibration=None, decision_rule=None, metadata=metadata)
        base_estimator: BaseClassifier = clone(estimator)
        return base_estimator._set_model(deepcopy(base_model))

    def _build_trainer(self) -> Trainer:
        if not isinstance(self.estimator, BaseClassifier):
            raise InputError(
                "estimators.wrapped_type",
                wrapper=type(self).__name__,
                estimator=repr(self.estimator),
            )
        param_names = params.get_param_names(self._trainer_type)
        trainer_params = {name: getattr(self, name) for name in param_names}
        trainer_params["estimator"] = self.estimator._build_trainer()
        return self._trainer_type(**trainer_params)


class Calibrated(params.CalibratedParams[BaseClassifier], _BaseWrapper):
    """A classifier whose probabilities are calibrated on its out-of-fold log scores.

    Parameters
    ----------
    estimator : classifier
        Any tallybayes classifier.
    method : {"temperature", "sigmoid", "isotonic"}, default="temperature"
        "temperature" gives `softmax(scale * scores + offsets)`, so explanations stay additive. The
        others map each class's one-vs-rest log-odds, by Platt scaling or by isotonic regression,
        and then normalize.
    cv : int, default=5
        The number of stratified folds.
    seed : int, default=0
        The seed of the fold assignment.

    Attributes
    ----------
    estimator_ : classifier
        A copy of the innermost estimator, with the current statistics.

    Examples
    --------
    >>> from tallybayes import GaussianNB
    >>> X = [[x] * 50 for x in (1, 2, 3, 4, 3, 4, 5, 6)]
    >>> y = [0] * 4 + [1] * 4
    >>> [round(float(model.fit(X, y).predict_proba([[4] * 50])[0, 1]), 1)
    ...  for model in (GaussianNB(), Calibrated(GaussianNB()))]
    [1.0, 0.5]
    """

    _trainer_type = wrappers.CalibratedTrainer


class Decision(params.DecisionParams[BaseClassifier], _BaseWrapper):
    """A classifier that predicts by a decision rule instead of the most probable class.

    If `estimator` is fitted and there is no precision or recall target, the wrapper needs no `fit`:
    it uses a copy of the fitted model.

    Parameters
    ----------
    estimator : classifier
        Any tallybayes classifier.
    threshold : {label: probability} or float, default=None
        Predict the class if and only if its probability reaches this. With two classes, a float
        refers to the second class, here and in `precision` and `recall`.
    costs : array-like of shape (n_classes, n_classes) or dict, default=None
        Predict the class of minimum expected cost. Rows are true classes. A dict has entries
        `(true, predicted): cost`, or `true: cost` for all errors on a class. Other errors cost 1.
    precision, recall : {label: fraction} or float, default=None
        Fit the threshold at which the out-of-fold predictions reach this target.
    confidence : float, default=0.95
        The confidence level at which the target must hold.
    unsure_below : float, default=None
        Predict "unsure" if no class has at least this probability.
    priors : array-like of shape (n_classes,), dict by label or "balanced", default=None
        The class priors of the data to be predicted. They also change the probabilities.
    cv, seed : int, default=5 and 0
        The number of folds and their seed, for a precision or recall target.

    Attributes
    ----------
    estimator_ : classifier
        A copy of the innermost estimator, with the current statistics.
    threshold_ : float or None
        The specified or fitted probability threshold.

    Examples
    --------
    >>> from tallybayes import CategoricalNB
    >>> model = CategoricalNB().fit([["red"], ["blue"]], ["a", "b"])
    >>> Decision(model, unsure_below=0.6).predict([["red"], ["green"]]).tolist()
    ['a', 'unsure']
    """

    _trainer_type = wrappers.DecisionTrainer

    def __getattr__(self, name: str) -> Any:
        if name == "_model" and self._can_use_wrapped_model():
            self._apply_rule(deepcopy(self.estimator._model))
            return self._model
        return super().__getattr__(name)

    def __sklearn_is_fitted__(self) -> bool:
        return super().__sklearn_is_fitted__() or self._can_use_wrapped_model()

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A new rule applies immediately, unless it has a target to fit.

        Parameters
        ----------
        **params
            The new values by name.

        Returns
        -------
        self
            The estimator.

        Examples
        --------
        >>> from tallybayes import CategoricalNB
        >>> model = Decision(CategoricalNB()).fit([["red"], ["blue"]], ["a", "b"])
        >>> model.set_params(threshold={"b": 0.2}).predict([["red"]]).tolist()
        ['b']
        """
        super().set_params(**params)
        if params and "_model" in vars(self):
            model = self.__dict__.pop("_model")
            if not self._has_target() and "estimator" not in params:
                self._apply_rule(model)
        return self

    @property
    def threshold_(self) -> float | None:
        """The probability at which the rule's class is predicted, or None without a threshold."""
        rule = self._model.decision_rule
        if rule is None or rule.label is None:
            return None
        return float(np.exp(-np.logaddexp(0, -rule.min_log_odds)))

    def _has_target(self) -> bool:
        return self.precision is not None or self.recall is not None

    def _can_use_wrapped_model(self) -> bool:
        # `estimator` is not set yet during unpickling.
        return not self._has_target() and hasattr(vars(self).get("estimator"), "_model")

    def _apply_rule(self, model: Model) -> None:
        trainer = cast("wrappers.DecisionTrainer", self._build_trainer())
        self._set_model(trainer.apply_rule(model))


class Balanced(params.BalancedParams[BaseClassifier], _BaseWrapper):
    """A classifier that is trained as if its classes were equally frequent.

    Parameters
    ----------
    estimator : classifier
        Any tallybayes classifier.
    by : {"weights", "smote"} or imbalanced-learn sampler, default="weights"
        "weights" gives a row of class k the weight `N / (n_classes * N_k)`, and later updates reuse
        these weights. A sampler sees only the rows passed to `fit`, so cross-validation resamples
        inside each fold.
    seed : int, default=0
        The seed of "smote".

    Attributes
    ----------
    estimator_ : classifier
        A copy of the innermost estimator, with the current statistics.

    Examples
    --------
    >>> from tallybayes import CategoricalNB
    >>> Balanced(CategoricalNB()).fit([["x"]] * 4, [0, 0, 0, 1]).class_prior_.round(3).tolist()
    [0.5, 0.5]
    """

    _trainer_type = wrappers.BalancedTrainer
