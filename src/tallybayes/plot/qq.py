"""Normal Q-Q plots of numeric columns within each class."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtri

from tallybayes.i18n import Translator
from tallybayes.kernels.jit import Array
from tallybayes.plot._canvas import (
    AxesLike,
    Canvas,
    NothingToDraw,
    choose_grid_columns,
    get_panel_limit,
)
from tallybayes.plot._captions import (
    add_class_limit,
    build_caption,
    create_translator,
    format_names,
)
from tallybayes.plot._feature_ranking import (
    ColumnSelection,
    get_ranked_features,
    select_features_by_name,
)
from tallybayes.plot._features import NumericFeature
from tallybayes.plot._style import (
    MUTED_COLOR,
    apply_axes_style,
    get_class_color,
    get_class_line_style,
    get_class_marker,
    make_class_legend_entry,
    select_largest,
)
from tallybayes.plot._text import format_label
from tallybayes.plot.data import PlotData

_MAX_PANEL_COUNT = 6
_MAX_CLASS_COUNT = 5
_MAX_POINT_COUNT = 60
_MIN_ROW_COUNT = 5
_MIN_NORMAL_CORRELATION = 0.97


class _QuantilePairs(NamedTuple):
    """The points of a normal Q-Q plot."""

    theoretical: Array
    observed: Array  # standardized


type _QuantilesByClass = dict[int, _QuantilePairs]


def draw_qq(
    model: Any,
    X: Any,
    y: Any,
    *,
    columns: ColumnSelection | None = None,
    show_rows: bool = True,
    lang: str = "en",
    axes: AxesLike | None = None,
) -> list[Axes]:
    """Draw normal Q-Q plots for the five largest classes, after the model's transform.

    Parameters
    ----------
    model : estimator
        A fitted tallybayes classifier.
    X, y : array-like
        The rows and their labels.
    columns : str, int or list, optional
        Names of continuous columns, or indices of unnamed ones. By default, the most informative.
    show_rows : bool, default=True
        If False, fewer quantiles are drawn, as lines instead of points.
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
    >>> (ax,) = draw_qq(tb.MixedNB(columns="log").fit(X, y), X, y, columns=[0])
    >>> ax.get_title()
    'column 0 (log)'
    """
    data = PlotData.from_estimator(model, X, y, show_rows)
    translator = create_translator(lang)
    classes = data.model.classes
    class_indices = select_largest(np.bincount(data.sample.y_true), _MAX_CLASS_COUNT).tolist()
    quantiles = {
        feature: _compute_quantiles(feature, data, class_indices)
        for feature in get_ranked_features(data)
        if isinstance(feature, NumericFeature) and not feature.is_integer and not feature.is_empty
    }
    candidates = [feature for feature in quantiles if quantiles[feature]]
    if not candidates:
        raise NothingToDraw("plot.errors.qq_not_applicable", row_count=_MIN_ROW_COUNT)
    if columns is None:
        features = candidates[: get_panel_limit(axes, _MAX_PANEL_COUNT)]
    else:
        features = select_features_by_name(candidates, columns)

    column_count = choose_grid_columns(len(features))
    canvas = Canvas(axes, (3.3, 2.6) if column_count > 1 else (5.6, 4), len(features), column_count)
    for index, (feature, ax) in enumerate(zip(features, canvas.axes, strict=True)):
        _draw_panel(ax, feature, quantiles[feature], data.show_rows)
        if canvas.needs_x_label(index):
            ax.set_xlabel(translator.translate("plot.qq.x_label"), fontsize=8)
        if canvas.needs_y_label(index):
            ax.set_ylabel(translator.translate("plot.qq.y_label"), fontsize=8)

    title = translator.translate("plot.qq.title")
    title = add_class_limit(translator, title, len(class_indices), len(classes))
    drawn_classes = sorted({index for feature in features for index in quantiles[feature]})
    legend = [
        make_class_legend_entry(classes, class_index, with_line=not data.show_rows)
        for class_index in drawn_classes
    ]
    findings = _describe_normality(features, quantiles, translator)
    canvas.finish(title, legend, build_caption(translator, *title.splitlines(), *findings))
    return canvas.axes


def _compute_quantiles(
    feature: NumericFeature, data: PlotData, class_indices: list[int]
) -> _QuantilesByClass:
    """Return the quantiles of each class that has enough rows and a nonzero variance."""
    values = feature.values if feature.normal_values is None else feature.normal_values
    quantiles_by_class = {}
    for class_index in class_indices:
        class_values = values[(data.sample.y_true == class_index) & np.isfinite(values)]
        row_count = len(class_values)
        if row_count < _MIN_ROW_COUNT:
            continue
        point_count = min(row_count if data.show_rows else max(row_count // 5, 3), _MAX_POINT_COUNT)
        probabilities = (np.arange(point_count) + 0.5) / point_count
        quantiles = np.quantile(class_values, probabilities, method="hazen")
        if np.ptp(quantiles) > 0:
            standardized = (quantiles - class_values.mean()) / class_values.std(ddof=1)
            quantiles_by_class[class_index] = _QuantilePairs(ndtri(probabilities), standardized)
    return quantiles_by_class


def _draw_panel(
    ax: Axes, feature: NumericFeature, quantiles: _QuantilesByClass, show_rows: bool
) -> None:
    for class_index, pairs in quantiles.items():
        (line,) = ax.plot(*pairs, color=get_class_color(class_index), alpha=0.8)
        if show_rows:
            marker = get_class_marker(class_index)
            line.set(linestyle="", marker=marker, markersize=4, markeredgewidth=0)
        else:
            line.set(linestyle=get_class_line_style(class_index))
    apply_axes_style(ax, font_size=8)
    ax.axline((0, 0), slope=1, color=MUTED_COLOR, lw=0.8, zorder=0)
    title = format_label(feature.name, 22)
    if feature.normal_values is not None and not np.array_equal(
        feature.normal_values, feature.values, equal_nan=True
    ):
        title = f"{title} ({feature.family})"
    ax.set_title(title, fontsize=10)


def _find_nonnormal_correlation(quantiles: _QuantilesByClass) -> float | None:
    """Return the lowest Q-Q correlation among non-normal classes, or None if there are none."""
    correlations = []
    for theoretical, observed in quantiles.values():
        correlation = float(np.corrcoef(theoretical, observed)[0, 1])
        # The correlation of few points is noisy, so their threshold is lower.
        if correlation < min(_MIN_NORMAL_CORRELATION, 1 - 2 / len(observed)):
            correlations.append(correlation)
    return min(correlations, default=None)


def _describe_normality(
    features: list[NumericFeature],
    quantiles: dict[NumericFeature, _QuantilesByClass],
    translator: Translator,
) -> list[str]:
    nonnormal = sorted(
        (correlation, feature.name)
        for feature in features
        if (correlation := _find_nonnormal_correlation(quantiles[feature])) is not None
    )
    if nonnormal:
        correlations, names = zip(*nonnormal, strict=True)
        finding = translator.translate(
            "plot.qq.nonnormal", names=format_names(translator, names), correlation=correlations[0]
        )
    else:
        finding = translator.translate("plot.qq.normal")
    if all(feature.normal_values is None for feature in features):
        return [finding, translator.translate("plot.qq.not_assumed")]
    return [finding]
