"""The fitted model and the labeled rows that a figure describes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tallybayes.evaluation.metrics import resolve_positive_class
from tallybayes.exceptions import InputError
from tallybayes.explanation import TopFeatures, compute_top_features
from tallybayes.explanation.frames import format_column_name, get_column_names
from tallybayes.kernels.jit import Array
from tallybayes.model.model import Model
from tallybayes.model.prediction import LOG_PROBABILITY
from tallybayes.preprocessing.input_table import InputTable
from tallybayes.preprocessing.labels import encode_labels, find_class_indices

_SAMPLE_ROW_COUNT = 2000
_MIN_SAMPLED_ROWS_PER_CLASS = 10
# Per class: enough to include a text column's terms besides the values of other columns.
_TOP_FEATURE_COUNT = 60


def get_fitted_model(estimator: object) -> Model:
    """Return the `Model` of a fitted estimator. A `Model` is returned unchanged."""
    model = getattr(estimator, "_model", estimator)
    if not isinstance(model, Model):
        raise InputError("plot.errors.not_fitted", type_name=type(estimator).__name__)
    return model


def find_positive_index(classes: Array, class_counts: ArrayLike, positive: Any) -> int | None:
    """Return the index of the requested or default positive class, or None unless binary."""
    label = resolve_positive_class(classes, class_counts, positive)
    return None if label is None else classes.tolist().index(label)


def count_class_rows(y_true: Array, class_count: int) -> Array:
    """Return the number of rows of each class, ignoring the class index -1."""
    return np.bincount(y_true[y_true >= 0], minlength=class_count)


@dataclass(frozen=True, eq=False)
class PlotData:
    """A model with labeled rows.

    Drawing functions accept an instance as `X`. Figures drawn from the same instance reuse its
    sample and feature rankings.

    Attributes
    ----------
    y_true : ndarray of shape (row_count,)
        Each row's index in `model.classes`, or -1 for an unknown label.
    show_rows : bool
        If False, figures draw nothing that belongs to a single row.
    most_confused_pair : (int, int) or None
        The indices of the classes most confused on held-out rows, if known.
    """

    model: Model
    table: InputTable
    y_true: Array
    show_rows: bool = True
    most_confused_pair: tuple[int, int] | None = None

    @classmethod
    def from_estimator(cls, estimator: object, X: Any, y: Any, show_rows: bool = True) -> PlotData:
        """Validate and encode the arguments of a drawing function."""
        if isinstance(X, PlotData):
            return X
        model = get_fitted_model(estimator)
        table = model.prepare_table(X)
        labels = encode_labels(y, table.row_count)
        class_indices = find_class_indices(model.classes, labels.classes)
        if class_indices.max() < 0:
            raise InputError(
                "plot.errors.unknown_labels",
                labels=labels.classes.tolist(),
                classes=model.classes.tolist(),
            )
        return cls(model, table, class_indices[labels.codes], show_rows)

    @property
    def class_weights(self) -> Array:
        """The total training weight of each class."""
        return np.asarray(self.model.class_totals[0])

    @cached_property
    def top_features(self) -> TopFeatures:
        """The model's top features."""
        return compute_top_features(self.model, _TOP_FEATURE_COUNT)

    @cached_property
    def sample(self) -> PlotData:
        """The default sample of the rows."""
        return self.sample_rows()

    def predict_log_proba(self) -> Array:
        """Return the model's log-probabilities, of shape (row_count, class_count)."""
        return self.model.compute_scores(self.table, LOG_PROBABILITY)

    def get_column_name(self, column_index: int) -> str:
        """Return the display name of a model column."""
        return format_column_name(get_column_names(self.model), column_index)

    def select_class_pair(self, positive: Any) -> tuple[int, int]:
        """Return the indices of the negative and positive class, or of the most confusable two."""
        positive_index = find_positive_index(self.model.classes, self.class_weights, positive)
        if positive_index is not None:
            return 1 - positive_index, positive_index
        return self.most_confused_pair or self.sample._find_most_confusable_pair()

    def sample_rows(
        self, class_indices: ArrayLike | None = None, row_count: int = _SAMPLE_ROW_COUNT
    ) -> PlotData:
        """Return a seeded sample of about `row_count` rows that includes every rare class.

        It has only rows of `class_indices`, by default of all classes that the model knows.
        """
        is_eligible = self.y_true >= 0
        if class_indices is not None:
            is_eligible = np.isin(self.y_true, class_indices)
        shuffled_rows = np.random.default_rng(0).permutation(np.flatnonzero(is_eligible))
        shuffled_labels = self.y_true[shuffled_rows]
        guaranteed_rows = [
            shuffled_rows[shuffled_labels == class_index][:_MIN_SAMPLED_ROWS_PER_CLASS]
            for class_index in np.unique(shuffled_labels)
        ]
        row_indices = np.unique(np.concatenate([shuffled_rows[:row_count], *guaranteed_rows]))
        return replace(
            self, table=self.table.take_rows(row_indices), y_true=self.y_true[row_indices]
        )

    def _find_most_confusable_pair(self) -> tuple[int, int]:
        """Return the two classes that get most probability as each other's best wrong class."""
        log_proba = np.nan_to_num(self.predict_log_proba())
        log_proba[np.arange(len(log_proba)), self.y_true] = -np.inf
        pairs = np.sort(np.column_stack([self.y_true, log_proba.argmax(axis=1)]), axis=1)
        unique_pairs, inverse = np.unique(pairs, axis=0, return_inverse=True)
        # Weighting by probability keeps a frequent but well-separated pair from being chosen.
        wrong_log_proba = log_proba.max(axis=1)
        weights = np.exp(wrong_log_proba - wrong_log_proba.max())
        first, second = unique_pairs[np.bincount(inverse.ravel(), weights).argmax()].tolist()
        return first, second
