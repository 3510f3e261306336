"""The class-conditional distributions of a model, one panel per feature."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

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
    select_top_terms,
)
from tallybayes.plot._features import ColumnFeature, NumericFeature, PlotFeature, TermFeature
from tallybayes.plot._likelihood_panel import (
    MAX_HISTOGRAM_BIN_COUNT,
    MAX_OVERLAID_CLASS_COUNT,
    LikelihoodPanel,
    draw_placeholder,
)
from tallybayes.plot._style import make_class_legend_entry, select_largest
from tallybayes.plot._text import CHARACTERS_PER_INCH
from tallybayes.plot.data import PlotData

_MAX_PANEL_COUNT = 9
_MAX_STACKED_PANEL_COUNT = 6
_HIGH_OVERLAP = 0.75


def draw_likelihoods(
    model: Any,
    X: Any,
    y: Any,
    *,
    columns: ColumnSelection | None = None,
    show_rows: bool = True,
    lang: str = "en",
    axes: AxesLike | None = None,
) -> list[Axes]:
    """Draw `P(value | class)` for each column.

    Numbers are drawn as curves, categories and bins as bars, and a text or a block of counts as
    its top terms. If the model fits no distribution per column, the empirical one is drawn.

    Parameters
    ----------
    model : estimator
        A fitted tallybayes classifier.
    X, y : array-like
        The rows and their labels. They determine the ranking, the ranges and the histograms.
    columns : str, int or list, optional
        Column names, or indices of unnamed columns. By default, the most informative.
    show_rows : bool, default=True
        Whether to draw terms of texts and rare categories.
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
    >>> axes = draw_likelihoods(tb.GaussianNB().fit(X, y), X, y, columns=[0, 3])
    >>> [ax.get_title() for ax in axes]
    ['column 0', 'column 3']
    """
    data = PlotData.from_estimator(model, X, y, show_rows)
    translator = create_translator(lang)
    classes = data.model.classes
    class_indices = select_largest(data.class_weights)
    is_stacked = len(class_indices) > MAX_OVERLAID_CLASS_COUNT
    candidates = _get_drawable_features(data, class_indices)
    if columns is None:
        default_limit = _MAX_STACKED_PANEL_COUNT if is_stacked else _MAX_PANEL_COUNT
        features = candidates[: get_panel_limit(axes, default_limit)]
    else:
        features = select_features_by_name(candidates, columns)

    column_count = choose_grid_columns(len(features))
    panel_width = max(10.5 / column_count, 3.4)
    panel_height = 4.2 if column_count == 1 else 2.7
    if is_stacked:
        panel_height = max(panel_height, 1.6 + 0.15 * len(class_indices))
    canvas = Canvas(axes, (panel_width, panel_height), max(len(features), 1), column_count)
    axis_width = (panel_width - 0.9) * CHARACTERS_PER_INCH
    for index, feature in enumerate(features):
        panel = LikelihoodPanel(canvas.axes[index], data, class_indices, axis_width, translator)
        panel.draw_feature(feature, label_classes=canvas.needs_y_label(index))
    if not features:
        draw_placeholder(canvas.axes[0], translator.translate("plot.likelihoods.no_values"))

    is_fitted = all(feature.is_fitted for feature in features)
    has_curves = any(isinstance(feature, NumericFeature) for feature in features)
    title = translator.translate(
        "plot.likelihoods.fitted_title" if is_fitted else "plot.likelihoods.empirical_title"
    )
    if columns is None and len(features) < len(candidates):
        title = translator.translate(
            "plot.likelihoods.subset", title=title, count=len(features), total=len(candidates)
        )
    elif columns is None and len(features) > 1:
        title = translator.translate("plot.likelihoods.ranked", title=title)
    title = add_class_limit(translator, title, len(class_indices), len(classes))
    if not is_fitted:
        title += "\n" + translator.translate("plot.likelihoods.empirical_subtitle")
    elif has_curves and not is_stacked:
        title += "\n" + translator.translate("plot.likelihoods.curve_subtitle")

    legend_classes = [] if is_stacked else class_indices.tolist()
    legend = [make_class_legend_entry(classes, index, has_curves) for index in legend_classes]
    findings = _describe_features(features, data, class_indices, translator)
    canvas.reserve_tick_label_height()
    canvas.finish(title, legend, build_caption(translator, *title.splitlines(), *findings))
    return canvas.axes


def _get_drawable_features(data: PlotData, class_indices: Array) -> list[PlotFeature]:
    """Return the ranked features, without those whose terms `show_rows=False` hides."""
    features = get_ranked_features(data)
    if data.show_rows or not features:
        return features
    features = [
        feature
        for feature in features
        if not isinstance(feature, TermFeature) or select_top_terms(feature, data, class_indices, 1)
    ]
    if not features:
        raise NothingToDraw("plot.errors.only_hidden_terms")
    return features


def _compute_overlap(feature: ColumnFeature, y_true: Array) -> float:
    """Return the overlap coefficient of two classes' histograms, averaged over all pairs."""
    is_observed = ~np.isnan(feature.values)
    codes = feature.values[is_observed]
    _, class_indices = np.unique(y_true[is_observed], return_inverse=True)
    if isinstance(feature, NumericFeature):
        bin_count = min(int(np.sqrt(len(codes))) + 1, MAX_HISTOGRAM_BIN_COUNT)
        codes = np.searchsorted(np.quantile(codes, np.arange(1, bin_count) / bin_count), codes)
    histograms = np.zeros((class_indices.max() + 1, int(codes.max()) + 1))
    if len(histograms) == 1:
        return 1.0
    row_weights = 1 / np.bincount(class_indices)[class_indices]
    np.add.at(histograms, (class_indices, codes.astype(np.intp)), row_weights)
    pair_overlaps = [
        np.minimum(histogram, histograms[:index]).sum(axis=1)
        for index, histogram in enumerate(histograms)
    ]
    return float(np.concatenate(pair_overlaps).mean())


def _describe_features(
    features: list[PlotFeature], data: PlotData, class_indices: Array, translator: Translator
) -> list[str]:
    findings = []
    overlaps = {}
    for feature in features:
        if feature.is_empty:
            continue
        if isinstance(feature, ColumnFeature):
            overlaps[feature.name] = _compute_overlap(feature, data.sample.y_true)
        elif isinstance(feature, TermFeature) and (
            terms := select_top_terms(feature, data, class_indices, max_count=4)
        ):
            findings.append(
                translator.translate(
                    "plot.likelihoods.top_terms",
                    name=format_names(translator, [feature.name]),
                    terms=format_names(translator, terms),
                )
            )
    if overlaps:
        best_name = min(overlaps, key=overlaps.__getitem__)
        findings.append(
            translator.translate(
                "plot.likelihoods.lowest_overlap",
                name=format_names(translator, [best_name]),
                overlap=overlaps.pop(best_name),
            )
        )
    if weak_names := [name for name, overlap in overlaps.items() if overlap > _HIGH_OVERLAP]:
        findings.append(
            translator.translate(
                "plot.likelihoods.high_overlap",
                names=format_names(translator, weak_names),
                threshold=_HIGH_OVERLAP,
            )
        )
    return findings
