"""Bars of the terms, categories and ranges that most favor each class."""

import re
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from tallybayes.explanation import compute_top_features
from tallybayes.explanation.frames import get_column_types_by_name
from tallybayes.explanation.top_features import TopFeature, validate_count
from tallybayes.i18n import Translator
from tallybayes.model.model import Model
from tallybayes.plot._canvas import AxesLike, Canvas, NothingToDraw, get_panel_limit
from tallybayes.plot._captions import (
    add_class_limit,
    build_caption,
    create_translator,
    format_names,
)
from tallybayes.plot._feature_ranking import drop_private_features
from tallybayes.plot._style import apply_axes_style, get_class_color, select_largest
from tallybayes.plot._text import format_label, measure_width
from tallybayes.plot.data import PlotData, get_fitted_model

_MAX_PANEL_COUNT = 3
_TARGET_BAR_COUNT = 54  # over all classes
_INCHES_PER_BAR = 0.2
_MAX_DESCRIBED_CLASS_COUNT = 3
_BOUNDED_RANGE = re.compile(r"([-+.\de]+) to ([-+.\de]+)")
_SPECIAL_VALUE_KEYS = {
    "missing": "plot.top_features.missing",
    "present": "plot.top_features.present",
}

type _FeaturesByClass = dict[int, list[TopFeature]]


def draw_top_features(
    model: Any,
    count: int | None = None,
    *,
    show_rows: bool = True,
    lang: str = "en",
    axes: AxesLike | None = None,
) -> list[Axes]:
    """Draw the `top_features` of each class as bars.

    Parameters
    ----------
    model : estimator or PlotData
        A fitted tallybayes classifier. A `PlotData` supplies its ranking and its `show_rows`.
    count : int, optional
        The maximum number of bars per class. By default 12, or fewer for many classes.
    show_rows : bool, default=True
        Whether to draw terms of texts, and values with a z-score below 2.
    lang : {"en", "zh"}, default="en"
        The language of the text.
    axes : list of Axes, optional
        One to three axes to draw on. By default, a new figure is created.

    Returns
    -------
    list of Axes
        The axes that the classes are divided among.

    Examples
    --------
    >>> import tallybayes as tb
    >>> model = tb.TextNB().fit(["free free prize", "see you you"], ["spam", "ham"])
    >>> [ax.get_yticklabels()[0].get_text() for ax in draw_top_features(model, 1)]
    ['you', 'free']
    """
    translator = create_translator(lang)
    data = model if isinstance(model, PlotData) else None
    model = get_fitted_model(model) if data is None else data.model
    count = _choose_bar_count(model) if count is None else validate_count(count)
    top_features = compute_top_features(model, count) if data is None else data.top_features
    show_rows = show_rows if data is None else data.show_rows

    labels = model.classes.tolist()
    class_indices = select_largest(model.class_totals[0]).tolist()
    features_by_class: _FeaturesByClass = {}
    for class_index in class_indices:
        features = top_features[labels[class_index]]
        if not show_rows:
            features = drop_private_features(features, model)
        if features:
            features_by_class[class_index] = features[:count]
    if not features_by_class:
        raise NothingToDraw("plot.errors.no_top_features")

    canvas = _draw_panels(model, features_by_class, axes, translator)
    title = translator.translate("plot.top_features.title")
    title = add_class_limit(translator, title, len(class_indices), len(labels))
    findings = _describe_top_features(model, features_by_class, translator)
    canvas.finish(title, caption=build_caption(translator, *findings))
    return canvas.axes


def _choose_bar_count(model: Model) -> int:
    return int(np.clip(_TARGET_BAR_COUNT // len(model.classes), 3, 12))


def _draw_panels(
    model: Model, features_by_class: _FeaturesByClass, axes: AxesLike | None, translator: Translator
) -> Canvas:
    """Divide the classes among panels. Each class takes a header line and a line per bar."""
    labels = model.classes.tolist()
    kinds = get_column_types_by_name(model)
    class_count = len(features_by_class)
    panel_count = 2 if class_count == 4 else min(class_count, _MAX_PANEL_COUNT)
    panel_count = min(panel_count, get_panel_limit(axes, panel_count))
    classes_by_panel = np.array_split(list(features_by_class), panel_count)
    line_count = max(
        sum(len(features_by_class[class_index]) + 1 for class_index in panel_classes)
        for panel_classes in classes_by_panel
    )
    max_log_odds = max(
        feature.log_odds for features in features_by_class.values() for feature in features
    )
    width = 3.5 if panel_count == 3 else 4.8
    canvas = Canvas(axes, (width, 0.9 + _INCHES_PER_BAR * line_count), panel_count, panel_count)
    for ax, panel_classes in zip(canvas.axes, classes_by_panel, strict=True):
        header_y = 0
        ticks: list[int] = []
        tick_labels: list[str] = []
        for class_index in panel_classes:
            features = features_by_class[class_index]
            bar_y = range(header_y + 1, header_y + 1 + len(features))
            log_odds = [feature.log_odds for feature in features]
            ax.barh(bar_y, log_odds, 0.72, color=get_class_color(class_index), in_layout=False)
            header = format_label(labels[class_index], int(width * 6))
            ax.text(max_log_odds / 50, header_y + 0.1, header, va="center", fontsize=9)
            ticks += bar_y
            tick_labels += [
                _format_tick_label(*_split_label(feature, kinds, translator), int(width * 7.5))
                for feature in features
            ]
            header_y = bar_y.stop
        apply_axes_style(ax, font_size=8)
        ax.set_yticks(ticks, tick_labels)
        ax.tick_params(axis="y", length=0)
        ax.set(xlim=(0, 1.04 * max_log_odds), ylim=(line_count - 0.3, -0.6))
        ax.set_xlabel(translator.translate("plot.top_features.x_label"), fontsize=9)
    return canvas


def _split_label(
    feature: TopFeature, kinds: dict[str, str], translator: Translator
) -> tuple[str, str]:
    """Return a label as the column name and a suffix. A model's only text column is unnamed."""
    column_name = feature.feature
    value = feature.value
    kind = kinds[column_name]
    if kind == "text":
        return ("", value) if len(kinds) == 1 else (column_name, f": {value}")
    if kind == "categorical" and value != "missing":  # user data, never parsed or translated
        return column_name, f" = {value}"
    if bounds := _BOUNDED_RANGE.fullmatch(value):
        return column_name, f" ∈ ({bounds[1]}, {bounds[2]}]"
    if not value or value.startswith(("≤", ">")):
        return column_name, f" {value}".rstrip()
    if value in _SPECIAL_VALUE_KEYS:
        value = translator.translate(_SPECIAL_VALUE_KEYS[value])
    return column_name, f" = {value}"


def _format_tick_label(column_name: str, suffix: str, max_width: int) -> str:
    """Truncate the column name and the suffix separately, so that both stay recognizable."""
    if suffix:
        suffix_width = max(max_width - measure_width(column_name), max_width * 2 // 3)
        suffix = format_label(suffix, suffix_width)
    if column_name:
        column_name = format_label(column_name, max_width - measure_width(suffix))
    return column_name + suffix


def _describe_top_features(
    model: Model, features_by_class: _FeaturesByClass, translator: Translator
) -> list[str]:
    labels = model.classes.tolist()
    kinds = get_column_types_by_name(model)
    ranking = sorted(features_by_class, key=lambda index: -features_by_class[index][0].log_odds)
    findings = []
    for class_index in ranking[:_MAX_DESCRIBED_CLASS_COUNT]:
        best_feature = features_by_class[class_index][0]
        feature_label = "".join(_split_label(best_feature, kinds, translator))
        findings.append(
            translator.translate(
                "plot.top_features.best_feature",
                feature=format_names(translator, [feature_label]),
                name=format_names(translator, [labels[class_index]]),
                log_odds=best_feature.log_odds,
            )
        )
    return [*findings, translator.translate("plot.top_features.rare_values")]
