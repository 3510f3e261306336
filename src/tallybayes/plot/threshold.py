"""Precision, recall and F1 as functions of the decision threshold."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from scipy.special import logit

from tallybayes.evaluation.metrics import validate_scores
from tallybayes.exceptions import InputError
from tallybayes.i18n import Translator
from tallybayes.kernels.jit import Array
from tallybayes.model.calibration import compute_log_odds
from tallybayes.plot._canvas import Canvas, NothingToDraw
from tallybayes.plot._captions import build_caption, create_translator
from tallybayes.plot._style import MUTED_COLOR, NEUTRAL_COLOR, LegendEntry, apply_axes_style
from tallybayes.plot._text import format_label
from tallybayes.plot.data import count_class_rows, find_positive_index

_THRESHOLDS = np.linspace(0.005, 0.995, 199)


class _ThresholdCurves(NamedTuple):
    """Precision, recall and F1 at each threshold."""

    thresholds: Array
    precision: Array  # NaN where no row is predicted positive
    recall: Array
    f1: Array


def draw_threshold(
    classes: Array,
    truth: Array,
    log_proba: Array,
    *,
    positive: Any = None,
    threshold: float | None = 0.5,
    lang: str = "en",
    ax: Axes | None = None,
) -> Axes:
    """Draw precision, recall and F1 against the threshold on the positive class's probability.

    Parameters
    ----------
    classes : ndarray of shape (2,)
        The sorted labels.
    truth : ndarray of shape (row_count,)
        Each row's index in `classes`.
    log_proba : ndarray of shape (row_count, 2)
        The predicted log-probabilities.
    positive : label, optional
        The positive class.
    threshold : float or None, default=0.5
        The threshold in use, which is marked with a vertical line.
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
    >>> draw_threshold(np.array(["a", "b"]), [0, 0, 1, 1], log_proba, positive="b").get_xlabel()
    'threshold on the probability of b'
    """
    translator = create_translator(lang)
    y_true, log_proba = validate_scores(classes, truth, log_proba)
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError("plot.errors.invalid_threshold", value=threshold)
    positive_index = find_positive_index(classes, count_class_rows(y_true, len(classes)), positive)
    if positive_index is None or not 0 < np.sum(y_true == positive_index) < len(y_true):
        raise NothingToDraw("plot.errors.threshold_not_applicable")
    thresholds = np.union1d(_THRESHOLDS, [] if threshold is None else [threshold])
    log_odds = compute_log_odds(log_proba)[:, positive_index]
    curves = _compute_curves(y_true == positive_index, log_odds, thresholds)

    canvas = Canvas(ax, (5.6, 4.2))
    ax = canvas.axes[0]
    apply_axes_style(ax)
    (precision_line,) = ax.plot(thresholds, curves.precision, color=NEUTRAL_COLOR, ls="--")
    (recall_line,) = ax.plot(thresholds, curves.recall, color=MUTED_COLOR, ls="-.")
    (f1_line,) = ax.plot(thresholds, curves.f1, color="black")
    legend = [
        LegendEntry(precision_line, translator.translate("plot.precision")),
        LegendEntry(recall_line, translator.translate("plot.recall")),
        LegendEntry(f1_line, "F1"),
    ]
    findings = []
    if threshold is not None:
        threshold_line = ax.axvline(threshold, color="black", ls=":", lw=0.9)
        legend.append(LegendEntry(threshold_line, translator.translate("plot.threshold.in_use")))
        index = int(np.searchsorted(thresholds, threshold))
        findings.append(_describe_threshold("plot.threshold.current", curves, index, translator))

    # Among equal F1 scores, the threshold closest to the one in use is preferred.
    distances = np.abs(thresholds - (0.5 if threshold is None else threshold))
    best_index = int(np.lexsort((distances, -curves.f1))[0])
    ax.plot(thresholds[best_index], curves.f1[best_index], "o", color="black", ms=5)
    if thresholds[best_index] == threshold:
        findings.append(translator.translate("plot.threshold.current_is_best"))
    else:
        findings.append(_describe_threshold("plot.threshold.best", curves, best_index, translator))

    ax.set(xlim=(0, 1), ylim=(-0.02, 1.02))
    name = format_label(classes[positive_index], 24)
    ax.set_xlabel(translator.translate("plot.threshold.x_label", name=name))
    title = translator.translate("plot.threshold.title")
    canvas.finish(title, legend, build_caption(translator, *findings))
    return ax


def _compute_curves(is_positive: Array, log_odds: Array, thresholds: Array) -> _ThresholdCurves:
    def count_at_or_above(values: Array) -> Array:
        return np.asarray(len(values) - np.searchsorted(np.sort(values), logit(thresholds)))

    true_positives = count_at_or_above(log_odds[is_positive])
    predicted_positives = count_at_or_above(log_odds)
    positive_count = is_positive.sum()
    precision = true_positives / np.maximum(predicted_positives, 1)
    return _ThresholdCurves(
        thresholds=thresholds,
        precision=np.where(predicted_positives > 0, precision, np.nan),
        recall=true_positives / positive_count,
        f1=2 * true_positives / (predicted_positives + positive_count),
    )


def _describe_threshold(
    key: str, curves: _ThresholdCurves, index: int, translator: Translator
) -> str:
    precision = curves.precision[index]
    scores = translator.translate(
        "plot.threshold.scores",
        precision="–" if np.isnan(precision) else f"{precision:.3f}",
        recall=curves.recall[index],
        f1=curves.f1[index],
    )
    return translator.translate(key, threshold=curves.thresholds[index], scores=scores)
