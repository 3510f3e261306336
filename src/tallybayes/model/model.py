"""The model: likelihoods, their sufficient statistics, and the parameters that smooth them."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from tallybayes.exceptions import InputError
from tallybayes.kernels.categorical import count_classes
from tallybayes.kernels.jit import Array
from tallybayes.kernels.locks import create_fork_safe_lock
from tallybayes.likelihoods.arithmetic import reindex_rows, subtract_counts
from tallybayes.likelihoods.base import Likelihood, OnlineUpdater, Predictor, SufficientStatistics
from tallybayes.likelihoods.smoothing import SmoothingParams
from tallybayes.likelihoods.validation import InconsistentStateError, require, require_counts
from tallybayes.model.calibration import CurveCalibration, TemperatureCalibration
from tallybayes.model.decision_rule import DecisionRule, decode_predictions
from tallybayes.model.metadata import ModelMetadata
from tallybayes.model.prediction import CLASS_INDEX, AdjustedPredictor, ModelPredictor, OutputKind
from tallybayes.model.priors import align_to_classes, compute_log_prior
from tallybayes.preprocessing.input_table import InputTable, ListTable
from tallybayes.preprocessing.inputs import (
    has_column_names,
    select_by_name,
    to_input_table,
    to_text_table,
)
from tallybayes.preprocessing.labels import (
    EncodedLabels,
    encode_labels,
    find_class_indices,
    merge_classes,
)
from tallybayes.utils.serialization import serializable

_MAX_SMALL_BATCH_SIZE = 500


@serializable(
    "model",
    "likelihoods",
    "statistics",
    "smoothing",
    "classes",
    "class_totals",
    "column_names",
    "has_fixed_classes",
    "metadata",
    "calibration",
    "decision_rule",
    "class_weight_factors",
)
@dataclass(eq=False)
class Model:
    """A Bayesian classifier that can add, subtract and merge training rows.

    A call that raises leaves the model unchanged. Concurrent calls are serialized by `lock`, and
    each call uses all cores.

    Attributes
    ----------
    likelihoods, statistics
        The specification and the sufficient statistics of each block of columns.
    classes
        The sorted labels.
    class_totals
        Shape (2, class_count): each class's weight, and its support in integer rows.
    column_names
        None if the training columns had no names.
    has_fixed_classes
        Whether the user listed the classes, so that updates neither add nor remove any.
    class_weight_factors
        By label, a factor on the weight of each training row.
    """

    likelihoods: list[Likelihood[Any]]
    statistics: list[Any]  # each has the type that its likelihood declares
    smoothing: SmoothingParams
    classes: Array
    class_totals: Array
    column_names: tuple[str, ...] | None = None
    has_fixed_classes: bool = False
    metadata: ModelMetadata = field(default_factory=lambda: ModelMetadata("the model", {}))
    calibration: TemperatureCalibration | CurveCalibration | None = None
    decision_rule: DecisionRule | None = None
    class_weight_factors: dict[Any, float] | None = None

    def __post_init__(self) -> None:
        self.column_count = sum([len(likelihood.columns) for likelihood in self.likelihoods])
        self.lock = create_fork_safe_lock()
        self._predictor: ModelPredictor | None = None
        self._codes_by_label: dict[Any, Array] | None = None
        self._convert_input: Callable[[Any], InputTable] = to_input_table
        self._online_updater: OnlineUpdater[Any] | None = None
        if len(self.likelihoods) == 1:
            (likelihood,) = self.likelihoods
            # For `MixedNB`, an inner list is a row, even if its only column is text.
            if likelihood.accepts_token_lists and self.metadata.estimator_name != "MixedNB":
                self._convert_input = to_text_table
            if self.class_weight_factors is None:
                self._online_updater = likelihood.get_online_updater()

    def __reduce__(self) -> tuple[Callable[..., Model], tuple[object, ...]]:
        return _unpickle_model, tuple(getattr(self, item.name) for item in fields(self))

    def create_empty(self) -> Model:
        """Return a model with the same specification and no training rows."""
        classes = self.classes if self.has_fixed_classes else self.classes[:0]
        statistics = [likelihood.create_statistics(len(classes)) for likelihood in self.likelihoods]
        class_totals = np.zeros((2, len(classes)))
        return replace(self, statistics=statistics, classes=classes, class_totals=class_totals)

    def prepare_table(self, X: Any) -> InputTable:
        """Return `X` as a table of the model's columns, in the model's order."""
        table = self._convert_input(X)
        if self.column_names is not None and has_column_names(table):
            return select_by_name(table, self.column_names)
        if len(table.column_names) != self.column_count:
            raise InputError(
                "model.wrong_column_count",
                column_count=len(table.column_names),
                estimator=self.metadata.estimator_name,
                expected_count=self.column_count,
            )
        return table

    def get_column_kinds(self) -> dict[Any, str]:
        """Return each column's kind, by column name or else by index."""
        kinds = {
            column: likelihood.get_kind(column_index)
            for likelihood in self.likelihoods
            for column_index, column in enumerate(likelihood.columns)
        }
        names = self.column_names or range(self.column_count)
        return {name: kinds[column] for column, name in enumerate(names)}

    def get_class_row_counts(self) -> dict[Any, float]:
        """Return each class's support in integer rows, by label."""
        return dict(zip(self.classes.tolist(), self.class_totals[1].tolist(), strict=True))

    # Prediction

    def compute_scores(self, X: Any, output: OutputKind) -> Array:
        """Return the `output` of each row of `X`."""
        table = self.prepare_table(X)
        with self.lock:
            return (self._predictor or self._build_predictor())(table, output)

    def predict(self, X: Any) -> Array:
        """Return the predicted label of each row of `X`."""
        with self.lock:
            class_indices = self.compute_scores(X, CLASS_INDEX)
            if self.decision_rule:
                return decode_predictions(class_indices, self.classes)
            return self.classes.take(class_indices)

    def compute_log_prior(self) -> Array:
        """Return the log prior of each class."""
        return compute_log_prior(self.smoothing, self.classes, self.class_totals)

    def get_predictors(self) -> list[Predictor]:
        """Return the smoothed parameters of each likelihood."""
        return self.get_model_predictor().predictors

    def get_model_predictor(self) -> ModelPredictor:
        """Return the predictor, which is built at the first use after a change."""
        with self.lock:
            return self._predictor or self._build_predictor()

    def _build_predictor(self) -> ModelPredictor:
        if not self.class_totals.any():
            raise InputError("model.no_rows")
        predictors = [
            likelihood.build_predictor(statistics, self.class_totals[0], self.smoothing)
            for likelihood, statistics in zip(self.likelihoods, self.statistics, strict=True)
        ]
        arguments = self.likelihoods, predictors, self.smoothing, self.classes, self.class_totals
        if self.calibration or self.decision_rule:
            self._predictor = AdjustedPredictor(*arguments, self.calibration, self.decision_rule)
        else:
            self._predictor = ModelPredictor(*arguments)
        return self._predictor

    # Training

    def update(
        self, X: Any, y: Any, sample_weight: Any = None, smoothing: SmoothingParams | None = None
    ) -> None:
        """Add training rows, which may have new terms, categories and classes."""
        table = self.prepare_table(X)
        with self.lock:
            updater = self._online_updater if sample_weight is None and smoothing is None else None
            if updater and type(table) is ListTable and self._try_small_update(updater, table, y):
                return
            labels = self._encode_labels(y, table, sample_weight)
            if not (updater and self._try_large_update(updater, table, labels)):
                self.update_from_labels(table, labels, smoothing)

    def update_from_labels(
        self, table: InputTable, labels: EncodedLabels, smoothing: SmoothingParams | None = None
    ) -> None:
        """Add the rows of a prepared `table`. The caller holds `lock` if the model is shared."""
        previous_weight = self.class_totals[0].sum()
        likelihoods = [
            likelihood.extend_vocabulary(table, labels, previous_weight)
            for likelihood in self.likelihoods
        ]
        statistics = [likelihood.compute_statistics(table, labels) for likelihood in likelihoods]
        class_totals = labels.compute_class_totals()
        smoothing = smoothing or self.smoothing
        self.add_statistics(likelihoods, statistics, labels.classes, class_totals, smoothing)

    def _encode_labels(self, y: Any, table: InputTable, sample_weight: Any) -> EncodedLabels:
        labels = encode_labels(y, table.row_count, sample_weight)
        if self.class_weight_factors is not None:
            factors = align_to_classes(self.class_weight_factors, labels.classes, 1.0)[labels.codes]
            labels.weights = factors if labels.weights is None else factors * labels.weights
        return labels

    def _try_small_update(self, updater: OnlineUpdater[Any], texts: ListTable, y: Any) -> bool:
        """Add a few texts with a list of known labels, and keep the predictor if possible."""
        if type(y) is not list or not 0 < len(y) == texts.row_count <= _MAX_SMALL_BATCH_SIZE:
            return False
        codes_by_label = self._codes_by_label
        if codes_by_label is None:
            # Arrays of length 1 spare a single-row update any allocation for its label.
            all_codes = np.arange(len(self.classes), dtype=np.int32)[:, None]
            codes_by_label = dict(zip(self.classes.tolist(), all_codes, strict=True))
            self._codes_by_label = codes_by_label
        try:
            if texts.row_count == 1:
                codes = codes_by_label[y[0]]
            else:
                codes = np.concatenate([codes_by_label[label] for label in y])
        except KeyError, TypeError:
            return False
        model_predictor = self._predictor
        predictor = None if model_predictor is None else model_predictor.predictors[0]
        is_current = updater.add_small_batch(self.statistics[0], predictor, texts, codes)
        count_classes(codes, None, self.class_totals)
        if model_predictor is not None and is_current:
            model_predictor.refresh_prior(self.class_totals)
        else:
            self._predictor = None
        return True

    def _try_large_update(
        self, updater: OnlineUpdater[Any], table: InputTable, labels: EncodedLabels
    ) -> bool:
        """Add texts of known classes in place, if the model probably knows most of their terms."""
        classes, _, class_indices = merge_classes(self.classes, labels.classes)
        if len(classes) > len(self.classes) or 2 * self.class_totals[1].sum() < table.row_count:
            return False
        labels = EncodedLabels(classes, class_indices.take(labels.codes))
        updater.add_large_batch(self.statistics[0], table, labels)
        self.class_totals = self.class_totals + labels.compute_class_totals()
        self._predictor = None
        return True

    def merge(self, other: Model, smoothing: SmoothingParams | None = None) -> None:
        """Add the statistics of `other`, which must have a compatible specification."""
        with other.lock:
            other_likelihoods = other.likelihoods
            classes = other.classes
            class_totals = other.class_totals.copy()
            identity_indices = np.arange(len(classes))
            statistics = [item.reindex_classes(identity_indices) for item in other.statistics]
        with self.lock:
            likelihoods = [
                merged
                for first, second in zip(self.likelihoods, other_likelihoods, strict=False)
                if (merged := first.merge_spec(second)) is not None
            ]
            is_compatible = (
                self.column_count == other.column_count
                and self.column_names == other.column_names
                and len(likelihoods) == len(self.likelihoods) == len(other_likelihoods)
            )
            if not is_compatible:
                raise InputError("model.cannot_merge")
            smoothing = smoothing or self.smoothing
            self.add_statistics(likelihoods, statistics, classes, class_totals, smoothing)

    def add_statistics(
        self,
        likelihoods: list[Likelihood[Any]],
        statistics: list[SufficientStatistics],
        batch_classes: Array,
        class_totals: Array,
        smoothing: SmoothingParams,
    ) -> None:
        """Add `statistics` of `batch_classes`, taking ownership, and adopt the other arguments."""
        classes, model_indices, batch_indices = merge_classes(self.classes, batch_classes)
        if self.has_fixed_classes and len(classes) > len(self.classes):
            new_labels = np.delete(classes, model_indices).tolist()
            raise InputError("model.new_class", labels=new_labels, classes=self.classes.tolist())
        if classes is not batch_classes:
            statistics, class_totals = _expand_classes(
                statistics, class_totals, batch_indices, len(classes)
            )
        if smoothing.prior is not None:
            compute_log_prior(smoothing, classes, class_totals)  # raises if it lacks a class
        if len(self.classes) and self.class_totals.any():
            merged, previous_totals = _expand_classes(
                self.statistics, self.class_totals, model_indices, len(classes)
            )
            for total, batch_statistics in zip(merged, statistics, strict=True):
                total.add(batch_statistics)
            statistics = merged
            class_totals = previous_totals + class_totals
        self.smoothing = smoothing
        self._set_state(likelihoods, statistics, classes, class_totals)

    def forget(self, X: Any, y: Any, sample_weight: Any = None) -> None:
        """Subtract rows that were added with these labels and weights."""
        table = self.prepare_table(X)
        labels = self._encode_labels(y, table, sample_weight)
        with self.lock:
            try:
                likelihoods, statistics, class_totals = self._subtract_rows(table, labels)
            except InconsistentStateError as error:
                raise InputError("model.cannot_forget", reason=error.message) from None
            class_indices = np.flatnonzero(class_totals[1] + self.has_fixed_classes)
            if len(class_indices) < len(self.classes):
                statistics = [item.reindex_classes(class_indices) for item in statistics]
            class_totals = class_totals.take(class_indices, axis=1)
            self._set_state(likelihoods, statistics, self.classes[class_indices], class_totals)

    def _subtract_rows(
        self, table: InputTable, labels: EncodedLabels
    ) -> tuple[list[Likelihood[Any]], list[SufficientStatistics], Array]:
        """Return the likelihoods, statistics and class totals that remain without these rows."""
        class_indices = find_class_indices(self.classes, labels.classes)
        unknown_labels = labels.classes[class_indices < 0].tolist()
        require(not unknown_labels, "model.state.unknown_class", labels=unknown_labels)
        labels = EncodedLabels(self.classes, class_indices[labels.codes], labels.weights)
        class_totals = subtract_counts(self.class_totals, labels.compute_class_totals())
        has_weight, has_rows = class_totals > 0
        require((has_weight == has_rows).all(), "model.state.different_weights")
        likelihoods = []
        remaining_statistics = []
        for likelihood, statistics in zip(self.likelihoods, self.statistics, strict=True):
            # Terms outside the lexicon must be counted too, so that the subtraction rejects them.
            extended = likelihood.extend_vocabulary(table, labels, 0.0)
            remaining = statistics.subtract(extended.compute_statistics(table, labels))
            likelihood.validate(remaining, class_totals[0])
            likelihoods.append(likelihood.prune_vocabulary(statistics, remaining))
            remaining_statistics.append(remaining)
        return likelihoods, remaining_statistics, class_totals

    def _set_state(
        self,
        likelihoods: list[Likelihood[Any]],
        statistics: list[SufficientStatistics],
        classes: Array,
        class_totals: Array,
    ) -> None:
        self.likelihoods = likelihoods
        self.statistics = statistics
        self.classes = classes
        self.class_totals = class_totals
        self._predictor = None
        self._codes_by_label = None

    def discard_value_ranges(self) -> None:
        """Delete the stored ranges, after a change of rows that did not maintain them."""
        if self.metadata.value_ranges:
            self.metadata = replace(self.metadata, value_ranges={})

    def prune_vocabularies(self, max_key_count: int) -> bool:
        """Shrink each vocabulary that has over `max_key_count` keys. Return whether any did."""
        with self.lock:
            is_pruned = [statistics.prune(max_key_count) for statistics in self.statistics]
            if any(is_pruned):
                self._predictor = None
            return any(is_pruned)

    def validate(self) -> None:
        """Raise `InputError` unless the fields are consistent. Kernels do not check bounds."""
        blocks = [list(likelihood.columns) for likelihood in self.likelihoods]
        columns = sorted(column for block in blocks for column in block)
        require(
            blocks and columns == list(range(self.column_count)), "model.state.unmodeled_column"
        )
        require(all(block == sorted(block) for block in blocks), "model.state.unsorted_columns")
        if self.column_names is not None:
            require(len(set(self.column_names)) == self.column_count, "model.state.unnamed_column")
        require(
            np.array_equal(np.unique(self.classes), self.classes), "model.state.unsorted_classes"
        )
        require_counts(self.class_totals, (2, len(self.classes)))
        for likelihood, statistics in zip(self.likelihoods, self.statistics, strict=True):
            likelihood.validate(statistics, self.class_totals[0])
        self.smoothing.validate(self.column_count)
        if np.ndim(self.smoothing.alpha):
            is_supported = len(blocks) == 1 and self.likelihoods[0].supports_column_alpha
            require(is_supported, "model.state.unsupported_column_alpha")
        self.compute_log_prior()
        for column, (low, high) in self.metadata.value_ranges.items():
            require(column in range(self.column_count) and low <= high, "model.state.invalid_range")
        if self.calibration is not None:
            self.calibration.validate()
        if self.decision_rule is not None:
            self.decision_rule.validate()
        factors = (self.class_weight_factors or {}).values()
        require(all(0 < factor < np.inf for factor in factors), "model.state.invalid_class_weight")


def _unpickle_model(*field_values: Any) -> Model:
    """Return a model with writable arrays, because joblib gives workers read-only memory maps."""
    model = Model(*field_values)
    for owner in model, *model.statistics:
        for name, value in vars(owner).items():
            if isinstance(value, np.ndarray):
                setattr(owner, name, np.array(value, order="C"))
    return model


def _expand_classes(
    statistics: list[SufficientStatistics],
    class_totals: Array,
    target_indices: Array,
    class_count: int,
) -> tuple[list[SufficientStatistics], Array]:
    """Move class k of `statistics` and `class_totals` to `target_indices[k]` of `class_count`."""
    if len(target_indices) == class_count and (target_indices == np.arange(class_count)).all():
        return statistics, class_totals
    source_indices = np.full(class_count, -1)
    source_indices[target_indices] = np.arange(len(target_indices))
    expanded_totals = np.ascontiguousarray(reindex_rows(class_totals.T, source_indices).T)
    return [item.reindex_classes(source_indices) for item in statistics], expanded_totals
