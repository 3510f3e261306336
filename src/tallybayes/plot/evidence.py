"""A nomogram: the contribution of each value of a column to the log-odds of two classes."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from tallybayes.i18n import Translator
from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.contributions import ColumnContributions
from tallybayes.model.model import Model
from tallybayes.plot._axes import build_feature_axis
from tallybayes.plot._canvas import (
    AxesLike,
    Canvas,
    NothingToDraw,
    choose_grid_columns,
    get_panel_limit,
)
from tallybayes.plot._captions import build_caption, create_translator, format_names
from tallybayes.plot._feature_ranking import (
    ColumnSelection,
    get_ranked_features,
    select_features_by_name,
)
from tallybayes.plot._features import ColumnFeature, DiscreteFeature, has_terms
from tallybayes.plot._style import LegendEntry, apply_axes_style, get_class_color
from tallybayes.plot._text import CHARACTERS_PER_INCH, format_label
from tallybayes.plot.data import PlotData

_MAX_PANEL_COUNT = 6
_MAX_BIN_COUNT = 20
# Relative to the largest standard deviation. A column below it would be drawn as a flat line.
_MIN_RELATIVE_STD = 0.04
# Larger log-odds are practically certain, and an infinite one would flatten every other curve.
_MAX_LOG_ODDS = 20.0


def draw_evidence(
    model: Any,
    X: Any,
    y: Any,
    *,
    columns: ColumnSelection | None = None,
    positive: Any = None,
    show_rows: bool = True,
    lang: str = "en",
    axes: AxesLike | None = None,
) -> list[Axes]:
    """Draw each column's contribution to the log-odds as a function of its value.

    The log-odds are those of the positive class, or between the two most confusable classes. A
    contribution that also depends on other columns is averaged over rows with similar values.

    Parameters
    ----------
    model : estimator
        A fitted tallybayes classifier.
    X, y : array-like
        The rows and their labels.
    columns : str, int or list, optional
        Column names, or indices of unnamed columns. By default, those whose contributions vary
        most.
    positive : label, optional
        The class that positive log-odds favor, for a binary model.
    show_rows : bool, default=True
        Whether to draw rare categories and values that may belong to a single row.
    lang : {"en", "zh"}, default="en"
        The language of the text.
    axes : list of Axes, optional
        One axes per column. By default, a new figure is created.

    Returns
    -------
    list of Axes
        The axes of each column.

    Examples
    --------
    >>> import tallybayes as tb
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> (ax,) = draw_evidence(tb.GaussianNB().fit(X, y), X, y, columns=[3])
    >>> ax.get_ylabel()
    'log-odds added'
    """
    data = PlotData.from_estimator(model, X, y, show_rows)
    translator = create_translator(lang)
    classes = data.model.classes
    candidates = [
        feature
        for feature in get_ranked_features(data)
        if isinstance(feature, ColumnFeature) and not feature.is_empty
    ]
    if len(classes) < 2 or not candidates:
        raise NothingToDraw("plot.errors.evidence_not_applicable")
    class_pair = data.select_class_pair(positive)
    contributions = compute_column_contributions(data.sample, class_pair)
    if columns is None:
        deviations = contributions[np.isin(data.sample.y_true, class_pair)].std(axis=0)
        features = _rank_by_deviation(candidates, deviations)
        features = features[: get_panel_limit(axes, _MAX_PANEL_COUNT)]
    else:
        features = select_features_by_name(candidates, columns)
    if not features:
        raise NothingToDraw("plot.errors.constant_evidence")

    column_count = choose_grid_columns(len(features))
    panel_size = (3.5, 2.7) if column_count > 1 else (6.0, 3.6)
    canvas = Canvas(axes, panel_size, len(features), column_count)
    log_odds_ranges = np.zeros((len(features), 2))
    for index, (feature, ax) in enumerate(zip(features, canvas.axes, strict=True)):
        axis, grid_values = build_feature_axis(feature, translator)
        apply_axes_style(ax)
        axis.apply_to(ax, "x", translator, (panel_size[0] - 0.9) * CHARACTERS_PER_INCH)
        grid_values = np.unique(grid_values)
        if feature.is_fitted:
            x, log_odds = _compute_fitted_curve(data.model, feature, grid_values, class_pair)
        else:
            row_log_odds = contributions[:, feature.column_index]
            x, log_odds = _compute_mean_curve(data, feature, grid_values, row_log_odds, class_pair)
        _draw_curve(ax, feature, x, log_odds, class_pair)
        log_odds_ranges[index] = log_odds.min(initial=0), log_odds.max(initial=0)

    padding = np.ptp(log_odds_ranges) / 15 or 1
    for index, ax in enumerate(canvas.axes):
        ax.set_ylim(log_odds_ranges.min() - padding, log_odds_ranges.max() + padding)
        if canvas.needs_y_label(index):
            ax.set_ylabel(translator.translate("plot.evidence.y_label"), fontsize=9)

    negative_name, positive_name = (format_label(classes[index], 24) for index in class_pair)
    legend = [
        LegendEntry(
            Patch(color=get_class_color(class_index)),
            translator.translate("plot.evidence.legend", name=name),
        )
        for class_index, name in [(class_pair[1], positive_name), (class_pair[0], negative_name)]
    ]
    title = translator.translate(
        "plot.evidence.title", positive=positive_name, negative=negative_name
    )
    if len(classes) > 2:
        title = translator.translate("plot.evidence.closest", title=title, class_count=len(classes))
    findings = _describe_curves(data.model, features, log_odds_ranges, translator)
    canvas.reserve_tick_label_height()
    canvas.finish(title, legend, build_caption(translator, title, *findings))
    return canvas.axes


def compute_column_contributions(data: PlotData, class_pair: tuple[int, int]) -> Array:
    """Return the clipped log-odds of `class_pair[1]` against `class_pair[0]` by row and column.

    A conditional contribution belongs to its first column, and any other multi-column
    contribution is split evenly. Texts and blocks of counts get 0.
    """
    model = data.model
    row_count = len(data.y_true)
    negative_indices = np.full(row_count, class_pair[0])
    positive_indices = np.full(row_count, class_pair[1])
    totals = np.zeros((row_count, model.column_count))
    for likelihood, predictor in zip(model.likelihoods, model.get_predictors(), strict=True):
        if has_terms(likelihood):
            continue
        table = data.table.subset_columns(likelihood.columns)
        for block in predictor.compute_contributions(table, positive_indices, negative_indices):
            if not isinstance(block, ColumnContributions):
                continue
            scaled = _scale_log_odds(model, block.log_odds)
            for subject, log_odds in zip(block.subjects, scaled.T, strict=True):
                if isinstance(subject, str):
                    continue
                local_indices = subject[:1] if likelihood.has_conditional_contributions else subject
                column_indices = [likelihood.columns[index] for index in local_indices]
                totals[:, column_indices] += log_odds[:, None] / len(column_indices)
    return totals


def _scale_log_odds(model: Model, log_odds: Array) -> Array:
    """Apply the model's temperature, and clip to the drawn range."""
    scaled = model.get_model_predictor().scale * log_odds
    return np.asarray(np.nan_to_num(np.clip(scaled, -_MAX_LOG_ODDS, _MAX_LOG_ODDS)))


def _rank_by_deviation(features: list[ColumnFeature], deviations: Array) -> list[ColumnFeature]:
    """Sort `features` by descending standard deviation, dropping the nearly constant ones."""
    largest = max(deviations[feature.column_index] for feature in features)
    threshold = max(_MIN_RELATIVE_STD * largest, 1e-9)
    varying = [feature for feature in features if deviations[feature.column_index] > threshold]
    return sorted(varying, key=lambda feature: -deviations[feature.column_index])


def _compute_fitted_curve(
    model: Model, feature: ColumnFeature, grid_values: Array, class_pair: tuple[int, int]
) -> tuple[Array, Array]:
    """Return x coordinates and the log-likelihood ratio there, within the observed range."""
    if isinstance(feature, DiscreteFeature):
        x = np.arange(len(grid_values))
    else:
        observed_range = np.nanmin(feature.values), np.nanmax(feature.values)
        grid_values = np.unique(np.clip(grid_values, *observed_range))
        x = grid_values
    log_likelihoods = feature.score_values(grid_values)
    log_odds = log_likelihoods[:, class_pair[1]] - log_likelihoods[:, class_pair[0]]
    return x, _scale_log_odds(model, log_odds)


def _compute_mean_curve(
    data: PlotData,
    feature: ColumnFeature,
    grid_values: Array,
    row_log_odds: Array,
    class_pair: tuple[int, int],
) -> tuple[Array, Array]:
    """Return x coordinates and the mean of `row_log_odds` there, over rows of `class_pair`."""
    is_discrete = isinstance(feature, DiscreteFeature)
    row_mask = np.isin(feature.values, grid_values) if is_discrete else ~np.isnan(feature.values)
    row_mask &= np.isin(data.sample.y_true, class_pair)
    values = feature.values[row_mask]
    if not len(values):
        return np.empty(0), np.empty(0)
    edges = grid_values if is_discrete else _choose_bin_edges(values, data.show_rows)
    occupied_bins, bin_indices = np.unique(np.searchsorted(edges, values), return_inverse=True)
    bin_sizes = np.bincount(bin_indices)
    mean_log_odds = np.bincount(bin_indices, row_log_odds[row_mask]) / bin_sizes
    if is_discrete:
        return occupied_bins, mean_log_odds
    bin_means = np.bincount(bin_indices, values) / bin_sizes
    # Interpolate onto the fine grid, because a line segment is curved on an asinh axis.
    x = np.unique(np.clip(grid_values, bin_means[0], bin_means[-1]))
    return x, np.interp(x, bin_means, mean_log_odds)


def _choose_bin_edges(values: Array, show_rows: bool) -> Array:
    """Return quantile edges. A dominant mode, often 0, gets a bin of its own."""
    unique_values, counts = np.unique(values, return_counts=True)
    if len(unique_values) <= _MAX_BIN_COUNT and show_rows:
        return unique_values
    mode = unique_values[counts.argmax()]
    other_values = values[values != mode]
    edges = np.empty(0)
    if len(other_values):
        bin_count = int(np.clip(len(other_values) // 5, 1, _MAX_BIN_COUNT))
        edges = np.quantile(other_values, np.arange(1, bin_count) / bin_count)
    is_mode_dominant = counts.max() > len(values) / 5
    return np.union1d(edges, [np.nextafter(mode, -np.inf), mode] if is_mode_dominant else [])


def _draw_curve(
    ax: Axes, feature: ColumnFeature, x: Array, log_odds: Array, class_pair: tuple[int, int]
) -> None:
    ax.tick_params(labelsize=8)
    ax.xaxis.label.set_fontsize(9)
    ax.axhline(0, color="black", lw=0.6)
    negative_color, positive_color = map(get_class_color, class_pair)
    if isinstance(feature, DiscreteFeature):
        colors = [positive_color if value > 0 else negative_color for value in log_odds]
        ax.bar(x, log_odds, 0.7, color=colors, in_layout=False)
        return
    ax.plot(x, log_odds, color="black", lw=1.2)
    for color, mask in (negative_color, log_odds <= 0), (positive_color, log_odds >= 0):
        ax.fill_between(
            x, log_odds, where=mask.tolist(), interpolate=True, color=color, alpha=0.45, lw=0
        )


def _describe_curves(
    model: Model, features: list[ColumnFeature], log_odds_ranges: Array, translator: Translator
) -> list[str]:
    widest_index = int(np.ptp(log_odds_ranges, axis=1).argmax())
    # Word breaks lines after a hyphen, but not after the minus sign U+2212.
    lower, upper = (f"{limit:+.1f}".replace("-", "−") for limit in log_odds_ranges[widest_index])
    name = format_names(translator, [features[widest_index].name])
    findings = [translator.translate("plot.evidence.widest", name=name, lower=lower, upper=upper)]
    if np.abs(log_odds_ranges).max() >= _MAX_LOG_ODDS:
        findings.append(translator.translate("plot.evidence.clipped", limit=_MAX_LOG_ODDS))
    if not all(feature.is_fitted for feature in features):
        findings.append(translator.translate("plot.evidence.averaged"))
    if not model.get_model_predictor().is_additive:
        findings.append(translator.translate("plot.evidence.calibrated"))
    return findings
