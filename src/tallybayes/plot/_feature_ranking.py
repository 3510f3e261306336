"""Selecting the columns and terms that a figure shows."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import softmax

from tallybayes.exceptions import InputError, suggest_name
from tallybayes.explanation.frames import get_column_types_by_name
from tallybayes.explanation.top_features import TopFeature
from tallybayes.kernels.jit import Array
from tallybayes.model.model import Model
from tallybayes.plot._empirical_features import build_empirical_features
from tallybayes.plot._features import PlotFeature, TermFeature, build_fitted_features
from tallybayes.plot.data import PlotData

type ColumnSelection = str | int | Sequence[str | int]

_MIN_PRIVATE_Z_SCORE = 2.0  # applies with show_rows=False
_INVERSE_TEMPERATURES = (1, 0.25)

_ranking_cache: WeakKeyDictionary[PlotData, list[PlotFeature]] = WeakKeyDictionary()


def build_features(data: PlotData) -> list[PlotFeature]:
    """Return all features of the model, evaluated on every row of `data`."""
    features: list[PlotFeature] = []
    model = data.model
    for likelihood, predictor in zip(model.likelihoods, model.get_predictors(), strict=True):
        fitted_features = build_fitted_features(data, likelihood, predictor)
        if fitted_features is None:
            features += build_empirical_features(data, likelihood, predictor)
        else:
            features += fitted_features
    return features


def get_ranked_features(data: PlotData) -> list[PlotFeature]:
    """Return the features of `data.sample`, most informative first. The result is cached."""
    if data not in _ranking_cache:
        _ranking_cache[data] = rank_features(build_features(data.sample), data.sample.y_true)
    return _ranking_cache[data]


def rank_features[Feature: PlotFeature](
    features: Sequence[Feature], y_true: Array, baseline: PlotFeature | None = None
) -> list[Feature]:
    """Sort `features` by their class-balanced Brier score, alone or added to `baseline`.

    The best of several temperatures counts, because an informative feature may be overconfident.
    Empty and unused features rank last, as do those like identifiers, which overfit their rows.
    """
    baseline_scores = 0 if baseline is None else baseline.score_rows()
    row_weights = 1 / np.bincount(y_true)[y_true]

    def compute_brier_score(scores: Array) -> float:
        residuals = softmax(scores, axis=1)
        residuals[np.arange(len(residuals)), y_true] -= 1
        return float(row_weights @ np.square(residuals).sum(axis=1))

    def compute_sort_key(feature: PlotFeature) -> tuple[bool, bool, bool, float]:
        scores = baseline_scores + feature.score_rows()
        loss = min(compute_brier_score(scores * factor) for factor in _INVERSE_TEMPERATURES)
        return feature.is_empty, not feature.is_used, feature.drawable_fraction < 0.5, loss

    return sorted(features, key=compute_sort_key)


def select_features_by_name[Feature: PlotFeature](
    features: Sequence[Feature], columns: ColumnSelection
) -> list[Feature]:
    """Return the features for `columns`: names, or indices if the columns have no names."""
    features_by_name = {feature.name: feature for feature in features}
    keys = np.asarray(columns, dtype=object).ravel().tolist()
    names = [key if isinstance(key, str) else f"column {key}" for key in keys]
    if not names:
        raise InputError("plot.errors.empty_columns")
    for name in names:
        if name not in features_by_name:
            suggestion = suggest_name(name, features_by_name)
            raise InputError("plot.errors.unknown_column", name=name, suggestion=suggestion)
    return [features_by_name[name] for name in names]


def drop_private_features(top_features: list[TopFeature], model: Model) -> list[TopFeature]:
    """Drop the terms of texts, and values with so little support that they may identify a row."""
    kinds = get_column_types_by_name(model)
    return [
        top_feature
        for top_feature in top_features
        if top_feature.z >= _MIN_PRIVATE_Z_SCORE and kinds[top_feature.feature] != "text"
    ]


def select_top_terms(
    feature: TermFeature, data: PlotData, class_indices: Array, max_count: int
) -> list[str]:
    """Return up to `max_count` terms of `feature`, drawn equally from each class's top features."""
    column_names = set(feature.column_names)
    count_per_class = max(max_count // len(class_indices), 1)
    selected_terms: list[str] = []
    for label in data.model.classes[class_indices].tolist():
        top_features = data.top_features[label]
        if not data.show_rows:
            top_features = drop_private_features(top_features, data.model)
        terms = [
            top_feature.value if feature.is_text else top_feature.feature
            for top_feature in top_features
            if top_feature.feature in column_names
        ]
        selected_terms += [term for term in terms if term not in selected_terms][:count_per_class]
    return selected_terms[:max_count]
