"""ROC and precision-recall curves."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from tallybayes.evaluation.metrics import resolve_positive_class, validate_scores
from tallybayes.evaluation.ranking import compute_class_threshold_counts, compute_mean_auc
from tallybayes.i18n import Translator
from tallybayes.kernels.jit import Array
from tallybayes.plot._canvas import Canvas, NothingToDraw
from tallybayes.plot._captions import (
    add_class_limit,
    build_caption,
    create_translator,
    format_names,
)
from tallybayes.plot._style import (
    GRID_COLOR,
    MUTED_COLOR,
    LegendEntry,
    get_class_color,
    get_class_line_style,
    select_largest,
)
from tallybayes.plot._text import format_label
from tallybayes.plot.data import PlotData, count_class_rows, find_positive_index
from tallybayes.training.threshold_counts import RocCurve, ThresholdCounts

_NEAR_CHANCE_AUC = 0.6


def draw_roc(
    model: Any, X: Any, y: Any, *, positive: Any = None, lang: str = "en", ax: Axes | None = None
) -> Axes:
    """Draw a model's ROC curve for the positive class, or one-vs-rest curves for all classes.

    Parameters
    ----------
    model : estimator
        A fitted tallybayes classifier.
    X, y : array-like
        The rows and their labels.
    positive : label, optional
        The positive class, for a binary model.
    lang : {"en", "zh"}, default="en"
        The language of the text.
    ax : Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The axes of the curves.

    Examples
    --------
    >>> import tallybayes as tb
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> draw_roc(tb.GaussianNB().fit(X, y), X, y).figure.get_suptitle()
    'ROC curve of each class against the rest'
    """
    data = PlotData.from_estimator(model, X, y)
    classes = data.model.classes
    positive = resolve_positive_class(classes, data.class_weights, positive)
    log_proba = data.predict_log_proba()
    return draw_roc_of_scores(classes, data.y_true, log_proba, positive=positive, lang=lang, ax=ax)


def draw_roc_of_scores(
    classes: Array,
    truth: Array,
    log_proba: Array,
    *,
    positive: Any = None,
    folds: Array | None = None,
    lang: str = "en",
    ax: Axes | None = None,
) -> Axes:
    """Draw the ROC curve of the positive class, or one-vs-rest curves, from predicted scores.

    Parameters
    ----------
    classes : ndarray of shape (class_count,)
        The sorted labels.
    truth : ndarray of shape (row_count,)
        Each row's index in `classes`.
    log_proba : ndarray of shape (row_count, class_count)
        The predicted log-probabilities.
    positive : label, optional
        The positive class, for two classes.
    folds : ndarray of shape (row_count,), optional
        Each row's cross-validation fold. A curve is then the vertical mean of the folds' curves.
    lang : {"en", "zh"}, default="en"
        The language of the text.
    ax : Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The axes of the curves.

    Examples
    --------
    >>> log_proba = np.log([[0.9, 0.1], [0.6, 0.4], [0.3, 0.7], [0.2, 0.8]])
    >>> ax = draw_roc_of_scores(np.array(["a", "b"]), [0, 1, 0, 1], log_proba, positive="b")
    >>> ax.figure.legends[0].texts[0].get_text()
    'b (AUC 0.7500)'
    """
    translator = create_translator(lang)
    chart = _CurveChart(classes, truth, log_proba, positive, folds, translator, ax)
    ax = chart.ax
    areas = chart.draw_curves(ThresholdCounts.compute_roc_curve, "AUC")
    if not areas:
        ax.text(0.05, 0.9, translator.translate("plot.curves.no_curves"), fontsize=9)
    (diagonal,) = ax.plot([0, 1], [0, 1], color=MUTED_COLOR, lw=0.8)
    chart.legend.append(LegendEntry(diagonal, translator.translate("plot.curves.chance")))
    ax.set_xlabel(translator.translate("plot.curves.false_positive_rate"))
    ax.set_ylabel(translator.translate("plot.curves.true_positive_rate"))

    findings = chart.describe_areas(translator.translate("plot.curves.auc"), areas)
    if weak_classes := [classes[index] for index, auc in areas.items() if auc < _NEAR_CHANCE_AUC]:
        names = format_names(translator, weak_classes)
        findings.append(translator.translate("plot.curves.near_chance", names=names))
    chart.finish(translator.translate("plot.curves.roc_title"), findings)
    return ax


def draw_precision_recall(
    classes: Array,
    truth: Array,
    log_proba: Array,
    *,
    positive: Any = None,
    folds: Array | None = None,
    lang: str = "en",
    ax: Axes | None = None,
) -> Axes:
    """Draw precision against recall, as steps whose area is the average precision.

    Parameters
    ----------
    classes : ndarray of shape (class_count,)
        The sorted labels.
    truth : ndarray of shape (row_count,)
        Each row's index in `classes`.
    log_proba : ndarray of shape (row_count, class_count)
        The predicted log-probabilities.
    positive : label, optional
        The positive class, for two classes. More classes get one-vs-rest curves.
    folds : ndarray of shape (row_count,), optional
        Each row's cross-validation fold. A curve is then the vertical mean of the folds' curves.
    lang : {"en", "zh"}, default="en"
        The language of the text.
    ax : Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The axes of the curves.

    Examples
    --------
    >>> log_proba = np.log([[0.9, 0.1], [0.6, 0.4], [0.3, 0.7], [0.2, 0.8]])
    >>> ax = draw_precision_recall(np.array(["a", "b"]), [0, 1, 0, 1], log_proba, positive="b")
    >>> ax.figure.legends[0].texts[0].get_text()
    'b (AP 0.8333)'
    """
    translator = create_translator(lang)
    chart = _CurveChart(classes, truth, log_proba, positive, folds, translator, ax)
    if not any(chart.fold_counts[class_index] for class_index in chart.class_indices):
        raise NothingToDraw("plot.errors.curve_not_applicable")
    ax = chart.ax
    areas = chart.draw_curves(_compute_precision_steps, "AP")
    ax.set_xlabel(translator.translate("plot.recall"))
    ax.set_ylabel(translator.translate("plot.precision"))

    findings = chart.describe_areas(translator.translate("plot.curves.average_precision"), areas)
    if len(chart.class_indices) == 1:
        fold_counts = chart.fold_counts[chart.class_indices[0]]
        chance_level = float(np.mean([_compute_chance_precision(counts) for counts in fold_counts]))
        chance_line = ax.axhline(chance_level, color=MUTED_COLOR, lw=0.8)
        chart.legend.append(LegendEntry(chance_line, translator.translate("plot.curves.chance")))
        findings.append(translator.translate("plot.curves.chance_level", value=chance_level))
    chart.finish(translator.translate("plot.curves.precision_recall_title"), findings)
    return ax


class _CurveChart:
    """A unit square with a curve for the positive class, or for each class against the rest."""

    def __init__(
        self,
        classes: Array,
        y_true: Array,
        log_proba: Array,
        positive: Any,
        fold_ids: Array | None,
        translator: Translator,
        ax: Axes | None,
    ) -> None:
        y_true, log_proba = validate_scores(classes, y_true, log_proba)
        class_sizes = count_class_rows(y_true, len(classes))
        positive_index = find_positive_index(classes, class_sizes, positive)
        self.class_indices: list[int] = (
            select_largest(class_sizes).tolist() if positive_index is None else [positive_index]
        )
        self.fold_counts = compute_class_threshold_counts(y_true, log_proba, fold_ids)
        self.legend: list[LegendEntry] = []
        self._classes = classes
        self._has_folds = fold_ids is not None
        self._translator = translator
        self._canvas = Canvas(ax, (5.6, 4.6) if len(self.class_indices) <= 8 else (9, 6.5))
        self.ax = self._canvas.axes[0]
        self.ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01))
        self.ax.grid(color=GRID_COLOR)

    def draw_curves(
        self, compute_curve: Callable[[ThresholdCounts], RocCurve], area_name: str
    ) -> dict[int, float]:
        """Draw each class's mean curve, and return the areas of those that are defined."""
        is_single_class = len(self.class_indices) == 1
        areas = {}
        for class_index in self.class_indices:
            name = format_label(self._classes[class_index], 24)
            curves = [compute_curve(counts) for counts in self.fold_counts[class_index]]
            area = compute_mean_auc(curves)
            if area is None:
                label = self._translator.translate("plot.curves.undefined", name=name)
                self.legend.append(LegendEntry(Line2D([], [], ls=""), label))
                continue
            color = get_class_color(class_index)
            if is_single_class and len(curves) > 1:
                for curve in curves:
                    self.ax.plot(*curve, color=color, lw=0.7, alpha=0.35)
            (line,) = self.ax.plot(
                *_average_curves(curves),
                color=color,
                linestyle="-" if is_single_class else get_class_line_style(class_index),
                linewidth=2.2 if is_single_class else 1.4,
            )
            self.legend.append(LegendEntry(line, f"{name} ({area_name} {area:.4f})"))
            areas[class_index] = area
        return areas

    def describe_areas(self, metric_name: str, areas: dict[int, float]) -> list[str]:
        """Return a statement on the lowest and highest of `areas`, if there are any."""
        if not areas:
            return []
        ranking = sorted(areas, key=areas.__getitem__)
        finding = self._translator.translate(
            "plot.curves.single_area" if len(areas) == 1 else "plot.curves.area_range",
            metric=metric_name,
            worst=format_names(self._translator, [self._classes[ranking[0]]]),
            lowest=areas[ranking[0]],
            best=format_names(self._translator, [self._classes[ranking[-1]]]),
            highest=areas[ranking[-1]],
        )
        return [finding]

    def finish(self, title: str, findings: list[str]) -> None:
        """Add the title, the legend and the caption."""
        translator = self._translator
        is_one_vs_rest = len(self.class_indices) > 1
        if is_one_vs_rest:
            title = translator.translate("plot.curves.one_vs_rest", title=title)
        if self._has_folds:
            title = translator.translate("plot.curves.fold_mean", title=title)
        if is_one_vs_rest:
            title = add_class_limit(translator, title, len(self.class_indices), len(self._classes))
        self._canvas.finish(
            title, self.legend, build_caption(translator, *title.splitlines(), *findings)
        )


def _compute_chance_precision(counts: ThresholdCounts) -> float:
    """Return the expected average precision of a random ranking.

    For few rows, it exceeds the fraction of positive rows.
    """
    positive_count = int(counts.true_positives[-1])
    negative_count = int(counts.false_positives[-1])
    row_count = positive_count + negative_count
    harmonic_number = float(np.sum(1 / np.arange(1, row_count + 1)))
    return (positive_count - 1 + negative_count * harmonic_number / row_count) / (row_count - 1)


def _compute_precision_steps(counts: ThresholdCounts) -> RocCurve:
    """Return the recall and precision coordinates of a step function."""
    recall_increases = np.diff(counts.true_positives, prepend=0) > 0
    recall = np.append(0, counts.true_positives[recall_increases] / counts.true_positives[-1])
    precision = counts.compute_precision()[recall_increases]
    return recall.repeat(2)[1:-1], precision.repeat(2)


def _average_curves(curves: list[RocCurve]) -> RocCurve:
    """Return the vertical mean of `curves`, whose area is the mean of their areas."""
    if len(curves) == 1:
        return curves[0]
    breakpoints = np.unique(np.concatenate([x for x, _ in curves]))
    # Evaluating on both sides of each breakpoint preserves vertical segments.
    x_grid = (breakpoints[:, None] + np.array([-1e-12, 1e-12])).ravel()
    return x_grid, np.mean([np.interp(x_grid, x, y) for x, y in curves], axis=0)
