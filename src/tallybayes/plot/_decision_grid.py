"""A two-dimensional view of a model: two axes, and the predictions on the grid between them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tallybayes.exceptions import InputError
from tallybayes.explanation.blocks import compute_contribution_blocks
from tallybayes.i18n import Translator
from tallybayes.kernels.jit import Array
from tallybayes.kernels.threading import split_range
from tallybayes.likelihoods.contributions import ColumnContributions
from tallybayes.model.model import Model
from tallybayes.model.prediction import LOG_PROBABILITY
from tallybayes.plot._axes import (
    AxisSpec,
    build_categorical_axis,
    build_feature_axis,
    compute_robust_limits,
)
from tallybayes.plot._feature_ranking import (
    ColumnSelection,
    get_ranked_features,
    rank_features,
    select_features_by_name,
)
from tallybayes.plot._features import ColumnFeature, DiscreteFeature, clip_log_values
from tallybayes.plot._style import select_largest
from tallybayes.plot._text import format_label
from tallybayes.plot.data import PlotData
from tallybayes.preprocessing.columns import to_list
from tallybayes.preprocessing.input_table import ColumnsTable
from tallybayes.preprocessing.labels import find_class_indices
from tallybayes.training.auto import refit_on_columns

# Above this, a linear scale would draw the three probability contours as one line.
_MAX_LINEAR_EVIDENCE = 40
_MAX_SCORES_PER_BATCH = 1 << 20
_REFIT_ROW_COUNT = 5000
_X_JITTER_SEED = 1
_Y_JITTER_SEED = 2

# Maps the x and y values of n points to log-probabilities of shape (n, class_count).
type _GridPredictor = Callable[[Array, Array], Array]


class GridPredictions(NamedTuple):
    """Arrays of shape (y cell count, x cell count)."""

    predicted: Array  # the class index under the decision rule; class_count if it abstains
    most_probable: Array  # the class index with the highest probability
    confidence: Array  # that probability


@dataclass(frozen=True)
class DecisionGrid:
    """The predictions of a model over two axes."""

    title: str  # states which view this is, and what it omits
    x_axis: AxisSpec
    y_axis: AxisSpec
    y_true: Array  # of the rows on the axes
    class_indices: Array  # the classes that are compared
    predictions: GridPredictions

    def get_visible_mask(self) -> Array:
        """Return whether each row is within the limits of both axes."""
        return np.asarray(self.x_axis.get_visible_mask() & self.y_axis.get_visible_mask())


def build_decision_grid(
    data: PlotData, columns: ColumnSelection | None, positive: Any, translator: Translator
) -> DecisionGrid:
    """Return the grid over one or two columns, or over the evidence if terms rank first."""
    features = get_ranked_features(data)
    candidates = [
        feature
        for feature in features
        if isinstance(feature, ColumnFeature) and not feature.is_empty
    ]
    if columns is not None:
        selected = select_features_by_name(candidates, columns)
        if len(selected) > 2 or selected[0] in selected[1:]:
            names = [feature.name for feature in selected]
            raise InputError("plot.errors.invalid_boundary_columns", names=names)
        return _build_column_grid(data, selected, translator, is_ranked=False)
    if not candidates or features[0] is not candidates[0]:
        return _build_evidence_grid(data, data.select_class_pair(positive), translator)

    best, *others = candidates
    selected = [best, *rank_features(others, data.sample.y_true, baseline=best)[:1]]
    if len(candidates) == 2:
        selected.sort(key=lambda feature: feature.column_index)
    return _build_column_grid(data, selected, translator, is_ranked=True)


def _build_column_grid(
    data: PlotData, features: list[ColumnFeature], translator: Translator, *, is_ranked: bool
) -> DecisionGrid:
    model = data.model
    y_true = data.sample.y_true
    x_axis, x_values = build_feature_axis(
        features[0], translator, seed=_X_JITTER_SEED, show_rows=data.show_rows
    )
    if len(features) == 2:
        y_axis, y_values = build_feature_axis(
            features[1], translator, seed=_Y_JITTER_SEED, show_rows=data.show_rows
        )
    else:
        drawn_classes = select_largest(data.class_weights)
        names = model.classes[drawn_classes].tolist()
        label = translator.translate("plot.true_class")
        y_axis = build_categorical_axis(label, y_true, drawn_classes, names, _Y_JITTER_SEED)
        y_values = np.zeros_like(y_axis.compute_cell_centers())

    # A column cannot be marginalized out where a missing value is itself evidence.
    needs_refit = model.column_count > len(features) and any(
        likelihood.missing_is_informative for likelihood in model.likelihoods
    )
    if all(feature.is_fitted for feature in features):
        predict = _make_additive_predictor(model, features)
    else:
        predict = _make_model_predictor(data, features, needs_refit)
    return DecisionGrid(
        title=_format_column_title(model, features, translator, is_ranked, needs_refit),
        x_axis=x_axis,
        y_axis=y_axis,
        y_true=y_true,
        class_indices=np.arange(len(model.classes)),
        predictions=_predict_grid(model, predict, x_values, y_values),
    )


def _format_column_title(
    model: Model,
    features: list[ColumnFeature],
    translator: Translator,
    is_ranked: bool,
    is_refitted: bool,
) -> str:
    names = [format_label(feature.name) for feature in features]
    if len(names) == 1:
        title = translator.translate("plot.boundary.one_column", name=names[0])
        ranked_key = "plot.boundary.best_column"
    else:
        title = translator.translate("plot.boundary.two_columns", first=names[0], second=names[1])
        ranked_key = "plot.boundary.best_pair"
    if model.column_count <= len(features):
        return title
    selection = translator.translate(
        ranked_key if is_ranked else "plot.boundary.requested_columns",
        count=len(features),
        total=model.column_count,
    )
    subtitle_key = "plot.boundary.refitted" if is_refitted else "plot.boundary.marginalized"
    return f"{title}\n{translator.translate(subtitle_key, selection=selection)}"


def _compute_log_posterior(model: Model, log_likelihoods: Array) -> Array:
    """Apply the model's prior and calibration."""
    scores = np.ascontiguousarray(log_likelihoods)
    return model.get_model_predictor().finalize_scores(scores, LOG_PROBABILITY)


def _make_additive_predictor(model: Model, features: list[ColumnFeature]) -> _GridPredictor:
    """Predict by summing the fitted log-likelihoods of `features`."""

    def predict_log_proba(*axis_values: Array) -> Array:
        log_likelihoods = np.zeros((len(axis_values[0]), len(model.classes)))
        for feature, values in zip(features, axis_values, strict=False):
            unique_values, inverse = np.unique(values, return_inverse=True)
            log_likelihoods += feature.score_values(unique_values)[inverse]
        return _compute_log_posterior(model, log_likelihoods)

    return predict_log_proba


def _make_model_predictor(
    data: PlotData, features: list[ColumnFeature], needs_refit: bool
) -> _GridPredictor:
    """Predict by scoring rows in which every column but `features` is missing."""
    model = data.model
    column_indices = [feature.column_index for feature in features]
    if needs_refit:
        sample = data.sample_rows(row_count=_REFIT_ROW_COUNT)
        model = refit_on_columns(model, sample.table, model.classes[sample.y_true], column_indices)
        column_indices = list(range(len(features)))
    kinds = list(model.get_column_kinds().values())
    class_indices = find_class_indices(data.model.classes, model.classes)
    decoders = [_find_category_examples(data.sample, feature) for feature in features]

    def predict_log_proba(*axis_values: Array) -> Array:
        point_count = len(axis_values[0])
        missing_numbers = np.full(point_count, np.nan)
        columns: list[Any] = [
            [None] * point_count if kind == "text" else missing_numbers for kind in kinds
        ]
        for index, values, examples in zip(column_indices, axis_values, decoders, strict=False):
            columns[index] = values if examples is None else examples[values]
        table = ColumnsTable(columns, model.column_names or range(len(columns)))
        log_proba = np.full((point_count, len(data.model.classes)), -np.inf)
        log_proba[:, class_indices] = model.compute_scores(table, LOG_PROBABILITY)
        return log_proba

    return predict_log_proba


def _find_category_examples(sample: PlotData, feature: ColumnFeature) -> Array | None:
    """Return a raw input value for each category, or None for a numeric feature."""
    if not isinstance(feature, DiscreteFeature):
        return None
    raw_values = to_list(sample.table.get_column(feature.column_index))
    _, first_rows = np.unique(feature.values, return_index=True)  # NaN sorts last
    return np.array([raw_values[row] for row in first_rows[: len(feature.categories)]], object)


def _predict_grid(
    model: Model,
    predict_log_proba: _GridPredictor,
    x_values: Array,
    y_values: Array,
    use_decision_rule: bool = True,
) -> GridPredictions:
    """Predict each distinct point once, in batches that bound the memory use."""
    unique_x, x_inverse = np.unique(x_values, return_inverse=True)
    unique_y, y_inverse = np.unique(y_values, return_inverse=True)
    x_points, y_points = (grid.ravel() for grid in np.meshgrid(unique_x, unique_y))
    point_count = len(x_points)
    score_count = point_count * max(len(model.classes), model.column_count)
    decision_rule = model.decision_rule if use_decision_rule else None

    predicted = np.empty(point_count, np.intp)
    most_probable = np.empty(point_count, np.intp)
    confidence = np.empty(point_count)
    for start, stop in split_range(point_count, score_count // _MAX_SCORES_PER_BATCH):
        batch = slice(start, stop)
        log_proba = predict_log_proba(x_points[batch], y_points[batch])
        most_probable[batch] = log_proba.argmax(axis=1)
        confidence[batch] = np.exp(log_proba.max(axis=1))
        if decision_rule:
            predicted[batch] = decision_rule.choose_classes(log_proba, model.classes)
        else:
            predicted[batch] = most_probable[batch]
    point_indices = y_inverse[:, None] * len(unique_x) + x_inverse
    return GridPredictions(
        predicted[point_indices], most_probable[point_indices], confidence[point_indices]
    )


def _build_evidence_grid(
    data: PlotData, class_pair: tuple[int, int], translator: Translator
) -> DecisionGrid:
    """Return a grid where y - x, plus the prior log-odds, is the log-odds of `class_pair`."""
    model = data.model
    class_count = len(model.classes)
    class_indices = np.array(class_pair)
    sample = data.sample_rows(class_indices)
    evidence = _sum_evidence(sample, class_pair)
    evidence[np.isinf(evidence)] = np.nan  # a zero likelihood has no coordinate

    # Both axes have the same scale, so that equal evidence lies on the diagonal.
    axis = AxisSpec("", *compute_robust_limits(evidence.ravel(), margin=0.04), evidence)
    if axis.upper > _MAX_LINEAR_EVIDENCE:
        axis = AxisSpec("", -0.3, 1.2 * np.nanmax(evidence), evidence, linear_width=1.0)
    names = [format_label(model.classes[class_index]) for class_index in class_pair]
    labels = [translator.translate("plot.boundary.evidence_axis", name=name) for name in names]

    def predict_log_proba(x_evidence: Array, y_evidence: Array) -> Array:
        scores = np.full((len(x_evidence), class_count), -np.inf)
        scores[:, class_indices] = np.column_stack([x_evidence, y_evidence])
        pair_scores = clip_log_values(_compute_log_posterior(model, scores)[:, class_indices])
        log_normalizer = np.logaddexp(pair_scores[:, :1], pair_scores[:, 1:])
        log_proba = np.full_like(scores, -np.inf)
        log_proba[:, class_indices] = pair_scores - log_normalizer
        return log_proba

    title = translator.translate("plot.boundary.evidence_title")
    if class_count > 2:
        subtitle = translator.translate(
            "plot.boundary.closest_pair", first=names[0], second=names[1], class_count=class_count
        )
        title = f"{title}\n{subtitle}"
    centers = axis.compute_cell_centers()
    return DecisionGrid(
        title=title,
        x_axis=replace(axis, label=labels[0], coordinates=evidence[0]),
        y_axis=replace(axis, label=labels[1], coordinates=evidence[1]),
        y_true=sample.y_true,
        class_indices=class_indices,
        predictions=_predict_grid(
            model, predict_log_proba, centers, centers, use_decision_rule=class_count == 2
        ),
    )


def _sum_evidence(data: PlotData, class_pair: tuple[int, int]) -> Array:
    """Sum each row's contributions by the class that they favor, in shape (2, row_count)."""
    model = data.model
    row_count = len(data.y_true)
    negative_indices = np.full(row_count, class_pair[0])
    positive_indices = np.full(row_count, class_pair[1])
    evidence = np.zeros((2, row_count))
    for likelihood, predictor in zip(model.likelihoods, model.get_predictors(), strict=True):
        for _, contributions in compute_contribution_blocks(
            predictor, likelihood.columns, data.table, positive_indices, negative_indices
        ):
            if isinstance(contributions, ColumnContributions):
                row_indices = np.arange(row_count).repeat(len(contributions.subjects))
            else:
                row_indices = np.arange(row_count).repeat(np.diff(contributions.indptr))
            log_odds = contributions.log_odds.ravel()
            evidence[0] += np.bincount(row_indices, np.fmax(-log_odds, 0), row_count)
            evidence[1] += np.bincount(row_indices, np.fmax(log_odds, 0), row_count)
    return evidence
