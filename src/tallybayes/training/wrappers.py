"""Trainers that wrap another trainer: calibration, decision rules and class balancing."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
lazy from imblearn.over_sampling import SMOTE

from tallybayes.exceptions import InputError, suggest_name
from tallybayes.i18n import Message, Parameter
from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.base import Likelihood
from tallybayes.likelihoods.smoothing import SmoothingParams
from tallybayes.model.calibration import compute_log_odds
from tallybayes.model.decision_rule import UNSURE_LABEL, DecisionRule
from tallybayes.model.metadata import WrapperRecord
from tallybayes.model.model import Model
from tallybayes.model.priors import compute_log_prior, parse_priors
from tallybayes.preprocessing.input_table import InputTable, SparseTable
from tallybayes.preprocessing.labels import EncodedLabels, encode_labels, find_class_indices
from tallybayes.training import params, validation
from tallybayes.training.calibration import CALIBRATION_METHODS, fit_calibration
from tallybayes.training.out_of_fold.predictions import predict_out_of_fold
from tallybayes.training.out_of_fold.splits import assign_folds
from tallybayes.training.thresholds import find_threshold
from tallybayes.training.trainers import Trainer

_EXCLUSIVE_RULE_PARAMS = ("threshold", "costs", "precision", "recall")
_MAX_SMOTE_NEIGHBOR_COUNT = 5


class WrapperTrainer(params.WrapperParams[Trainer], Trainer):
    """Fits the trainer `estimator`, and adjusts its input or its model."""

    def build_likelihoods(self, table: InputTable, labels: EncodedLabels) -> list[Likelihood[Any]]:
        """Return the likelihoods of the wrapped trainer."""
        return self.estimator.build_likelihoods(table, labels)

    def build_smoothing(self, classes: Array) -> SmoothingParams:
        """Return the smoothing of the wrapped trainer."""
        return self.estimator.build_smoothing(classes)

    def convert_input(self, X: Any) -> InputTable:
        """Convert `X` as the wrapped trainer does."""
        return self.estimator.convert_input(X)

    def unwrap(self) -> Trainer:
        """Return the innermost trainer."""
        return self.estimator.unwrap()

    def check_streaming_support(self) -> None:
        """Check the wrapped trainer."""
        self.estimator.check_streaming_support()

    def fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Model:
        """Return the adjusted model, with this wrapper recorded in its metadata."""
        table = self.convert_input(X)
        labels = encode_labels(y, table.row_count, sample_weight)
        return self._record_wrapper(self._fit_table(table, labels, classes))

    @abstractmethod
    def _fit_table(self, table: InputTable, labels: EncodedLabels, classes: Any) -> Model: ...

    def _fit_wrapped(self, table: InputTable, labels: EncodedLabels, classes: Any) -> Model:
        return self.estimator.fit(table, labels.classes[labels.codes], labels.weights, classes)

    def _get_stored_params(self) -> dict[str, Any]:
        stored_params = self.get_params()
        del stored_params["estimator"]
        return stored_params

    def _record_wrapper(self, model: Model) -> Model:
        stored_params = validation.to_builtin_types(self._get_stored_params())
        wrappers = (*model.metadata.wrappers, WrapperRecord(self.estimator_name, stored_params))
        return replace(model, metadata=replace(model.metadata, wrappers=wrappers))


class CalibratedTrainer(params.CalibratedParams[Trainer], WrapperTrainer):
    """Fits `Calibrated`."""

    estimator_name = "Calibrated"

    def _fit_table(self, table: InputTable, labels: EncodedLabels, classes: Any) -> Model:
        method = validation.check_choice("method", self.method, CALIBRATION_METHODS)
        model = self._fit_wrapped(table, labels, classes)
        if model.calibration or model.decision_rule:
            raise InputError("training.wrappers.calibration_order")
        log_proba = _predict_out_of_fold_log_proba(self, table, labels)
        calibration = fit_calibration(method, log_proba, labels)
        return _record_tuning_rows(replace(model, calibration=calibration))


class DecisionTrainer(params.DecisionParams[Trainer], WrapperTrainer):
    """Fits `Decision`."""

    estimator_name = "Decision"

    def apply_rule(self, model: Model) -> Model:
        """Return the fitted `model` with this decision rule. The two share their statistics."""
        if self._has_target():
            raise InputError("training.wrappers.target_without_rows")
        other_wrappers = tuple(
            wrapper
            for wrapper in model.metadata.wrappers
            if wrapper.estimator_name != self.estimator_name
        )
        metadata = replace(model.metadata, wrappers=other_wrappers)
        model = replace(model, decision_rule=self._build_rule(model), metadata=metadata)
        return self._record_wrapper(model)

    def _has_target(self) -> bool:
        return self.precision is not None or self.recall is not None

    def _fit_table(self, table: InputTable, labels: EncodedLabels, classes: Any) -> Model:
        model = self._fit_wrapped(table, labels, classes)
        if model.decision_rule is not None:
            raise InputError("training.wrappers.nested_decisions")
        rule = self._build_rule(model)
        if not self._has_target():
            return replace(model, decision_rule=rule)
        rule = self._fit_threshold(table, labels, model.classes)
        return _record_tuning_rows(replace(model, decision_rule=rule))

    def _build_rule(self, model: Model) -> DecisionRule:
        """Validate the parameters, and return the parts of the rule that need no rows."""
        rule_names = [name for name in _EXCLUSIVE_RULE_PARAMS if getattr(self, name) is not None]
        if len(rule_names) > 1:
            raise InputError(
                "training.wrappers.conflicting_rules",
                first=Parameter(rule_names[0]),
                second=Parameter(rule_names[1]),
            )
        rule = DecisionRule()
        if self.threshold is not None:
            label, probability = _parse_class_value("threshold", self.threshold, model.classes)
            min_log_odds = float(np.log(probability / (1 - probability)))
            rule = DecisionRule(label=label, min_log_odds=min_log_odds)
        if self.costs is not None:
            rule = DecisionRule(costs=_parse_costs(self.costs, model.classes))
        if self.unsure_below is not None:
            if find_class_indices(model.classes, [UNSURE_LABEL])[0] >= 0:
                raise InputError("training.wrappers.unsure_class", label=UNSURE_LABEL)
            unsure_below = validation.check_fraction("unsure_below", self.unsure_below)
            rule = replace(rule, unsure_below=unsure_below)
        if self.priors is not None:
            rule = replace(rule, priors=self._parse_priors(model))
        return rule

    def _parse_priors(self, model: Model) -> dict[Any, float]:
        classes = model.classes
        is_balanced = isinstance(self.priors, str) and self.priors == "balanced"
        raw_priors = [1] * len(classes) if is_balanced else self.priors
        priors = parse_priors(raw_priors, classes, sums_to_one=False)
        # This raises if a class has no prior.
        compute_log_prior(SmoothingParams(prior=priors), classes, model.class_totals)
        return {_find_label(name, classes): prior for name, prior in priors.items()}

    def _fit_threshold(
        self, table: InputTable, labels: EncodedLabels, classes: Array
    ) -> DecisionRule:
        metric = "recall" if self.precision is None else "precision"
        label, target = _parse_class_value(metric, getattr(self, metric), classes)
        if self.priors is not None or self.unsure_below is not None:
            raise InputError("training.wrappers.target_with_adjustment", metric=metric)
        weights = labels.weights
        if weights is not None and not np.array_equal(weights, weights.round()):
            raise InputError("training.wrappers.target_with_fractional_weights", metric=metric)
        confidence = validation.check_fraction("confidence", self.confidence)

        log_odds = compute_log_odds(_predict_out_of_fold_log_proba(self, table, labels))
        row_indices = labels.resample_by_weight()
        class_index = find_class_indices(labels.classes, [label])[0]
        min_log_odds = find_threshold(
            labels.codes[row_indices] == class_index,
            log_odds[row_indices, class_index],
            metric=metric,
            target=target,
            confidence=confidence,
            label=label,
        )
        return DecisionRule(label=label, min_log_odds=min_log_odds)


class BalancedTrainer(params.BalancedParams[Trainer], WrapperTrainer):
    """Fits `Balanced`."""

    estimator_name = "Balanced"

    def check_streaming_support(self) -> None:
        """Reject resampling, which needs all rows in memory."""
        if self.by != "weights":
            raise InputError("training.wrappers.sampler_needs_memory")
        super().check_streaming_support()

    def _get_stored_params(self) -> dict[str, Any]:
        # A model file stores no objects.
        strategy = self.by if isinstance(self.by, str) else repr(self.by)
        return super()._get_stored_params() | {"by": strategy}

    def _fit_table(self, table: InputTable, labels: EncodedLabels, classes: Any) -> Model:
        if not hasattr(self.by, "fit_resample"):
            strategy = validation.check_choice("by", self.by, ("weights", "smote"))
            if strategy == "weights":
                return self._fit_reweighted(table, labels, classes)
        return self._fit_resampled(table, labels, classes)

    def _fit_reweighted(self, table: InputTable, labels: EncodedLabels, classes: Any) -> Model:
        class_weights = labels.compute_class_totals()[0]
        factors = class_weights.sum() / len(class_weights) / class_weights
        weights = factors[labels.codes]
        if labels.weights is not None:
            weights *= labels.weights
        model = self._fit_wrapped(table, replace(labels, weights=weights), classes)
        factors_by_label = dict(zip(labels.classes.tolist(), factors.tolist(), strict=True))
        return replace(model, class_weight_factors=factors_by_label)

    def _fit_resampled(self, table: InputTable, labels: EncodedLabels, classes: Any) -> Model:
        if labels.weights is not None or not table.is_numeric():
            raise InputError("training.wrappers.sampler_input")
        sampler = self._create_smote(labels) if isinstance(self.by, str) else self.by
        X = (
            table.to_csr()
            if isinstance(table, SparseTable)
            else table.to_numpy().astype(np.float64)
        )
        try:
            X, y = sampler.fit_resample(X, labels.classes[labels.codes])
        except ValueError as error:
            reason = str(error).splitlines()[0]
            raise InputError("training.wrappers.sampler_failed", reason=reason) from error
        resampled_table = self.convert_input(X)
        resampled_table.column_names = table.column_names
        return self.estimator.fit(resampled_table, y, None, classes)

    def _create_smote(self, labels: EncodedLabels) -> params.Resampler:
        min_class_size = int(labels.compute_class_totals()[1].min())
        neighbor_count = max(1, min(_MAX_SMOTE_NEIGHBOR_COUNT, min_class_size - 1))
        try:
            sampler: params.Resampler = SMOTE(k_neighbors=neighbor_count, random_state=self.seed)
        except ImportError:
            raise InputError("training.wrappers.smote_not_installed") from None
        return sampler


def _predict_out_of_fold_log_proba(
    wrapper: params.OutOfFoldParams[Trainer], table: InputTable, labels: EncodedLabels
) -> Array:
    fold_count = validation.check_integer("cv", wrapper.cv, 2)
    fold_ids = assign_folds(labels.codes, fold_count, wrapper.seed)
    return predict_out_of_fold(wrapper.estimator, table, labels, fold_ids).compute_log_proba()


def _record_tuning_rows(model: Model) -> Model:
    """Record the class sizes, so that updates can detect a stale calibration or threshold."""
    model.metadata = replace(model.metadata, tuning_class_rows=model.get_class_row_counts())
    return model


def _find_label(name: object, classes: Array) -> Any:
    """Return the label in `classes` that `name` denotes."""
    class_index = find_class_indices(classes, [name])[0]
    if class_index < 0:
        suggestion = suggest_name(name, classes)
        raise InputError("training.wrappers.unknown_class", name=name, suggestion=suggestion)
    return classes.tolist()[class_index]


def _parse_class_value(name: str, value: params.ClassValue, classes: Array) -> tuple[Any, float]:
    """Return a label and its fraction. With two classes, a scalar refers to the second."""
    by_label: object = value
    if not isinstance(value, Mapping) and len(classes) == 2:
        by_label = {classes.tolist()[1]: value}
    if not isinstance(by_label, Mapping) or len(by_label) != 1:
        raise validation.make_parameter_error(name, Message("training.expected.class_value"), value)
    ((label, fraction),) = by_label.items()
    return _find_label(label, classes), validation.check_fraction(name, fraction)


def _parse_costs(costs: params.Costs, classes: Array) -> dict[Any, dict[Any, float]]:
    """Return any accepted form of `costs` as `{true_label: {predicted_label: cost}}`."""
    labels = classes.tolist()
    if not isinstance(costs, Mapping):
        matrix = np.asarray(costs)
        if matrix.shape != (len(labels), len(labels)):
            expected = Message("training.expected.costs")
            raise validation.make_parameter_error("costs", expected, costs)
        costs = {
            true_label: dict(zip(labels, row, strict=True))
            for true_label, row in zip(labels, matrix, strict=True)
        }
    parsed_costs: dict[Any, dict[Any, float]] = {}
    for key, value in costs.items():
        true_label = _find_label(key[0] if isinstance(key, tuple) else key, classes)
        row_costs: Mapping[Any, object]
        if isinstance(key, tuple):
            row_costs = {key[1]: value}
        elif isinstance(value, Mapping):
            row_costs = value
        else:
            row_costs = {label: value for label in labels if label != true_label}
        parsed_row = parsed_costs.setdefault(true_label, {})
        for name, cost in row_costs.items():
            parsed_row[_find_label(name, classes)] = validation.check_non_negative("costs", cost)
    return parsed_costs
