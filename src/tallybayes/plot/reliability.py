"""The reliability diagram: predicted probability against observed frequency."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from tallybayes.evaluation.intervals import compute_wilson_interval
from tallybayes.evaluation.metrics import CALIBRATION_BIN_COUNT, validate_scores
from tallybayes.i18n import Translator
from tallybayes.kernels.jit import Array
from tallybayes.plot._canvas import Canvas, NothingToDraw
from tallybayes.plot._captions import build_caption, create_translator
from tallybayes.plot._style import MUTED_COLOR, NEUTRAL_COLOR, LegendEntry, apply_axes_style
from tallybayes.plot._text import format_label
from tallybayes.plot.data import count_class_rows, find_positive_index

# A smaller difference between mean confidence and accuracy is described as slight.
CALIBRATION_TOLERANCE = 0.05

_ROWS_PER_BIN = 10
_MIN_BIN_COUNT = 4


class _ReliabilitySeries(NamedTuple):
    """The predictions and the style of one reliability curve."""

    name: str
    y_true: Array
    log_proba: Array
    color: str
    line_format: str


def draw_reliability(
    classes: Array,
    truth: Array,
    log_proba: Array,
    *,
    before: tuple[Array, Array] | None = None,
    names: tuple[str, str] | None = None,
    positive: Any = None,
    lang: str = "en",
    ax: Axes | None = None,
) -> Axes:
    """Draw a reliability diagram with 95% Wilson intervals.

    It shows the probability of the positive class, or for more than two classes that of the most
    probable class.

    Parameters
    ----------
    classes : ndarray of shape (class_count,)
        The sorted labels.
    truth : ndarray of shape (row_count,)
        Each row's index in `classes`.
    log_proba : ndarray of shape (row_count, class_count)
        The predicted log-probabilities.
    before : (ndarray, ndarray), optional
        `truth` and `log_proba` of a second curve, such as the model before calibration.
    names : (str, str), optional
        The legend labels of the `before` curve and of the main curve.
    positive : label, optional
        The positive class, for two classes.
    lang : {"en", "zh"}, default="en"
        The language of the text.
    ax : Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The axes of the diagram.

    Examples
    --------
    >>> log_proba = np.log([[0.9, 0.1], [0.6, 0.4], [0.3, 0.7], [0.2, 0.8]])
    >>> draw_reliability(np.array(["a", "b"]), [0, 0, 1, 1], log_proba, positive="b").get_xlabel()
    'probability of b'
    """
    translator = create_translator(lang)
    y_true, log_proba = validate_scores(classes, truth, log_proba)
    if len(classes) < 2 or not len(y_true):
        raise NothingToDraw("plot.errors.reliability_not_applicable")
    positive_index = find_positive_index(classes, count_class_rows(y_true, len(classes)), positive)
    if names is None:
        main_key = "plot.reliability.after" if before else "plot.reliability.this_model"
        names = translator.translate("plot.reliability.before"), translator.translate(main_key)
    all_series = [_ReliabilitySeries(names[1], y_true, log_proba, NEUTRAL_COLOR, "o-")]
    if before:
        before_scores = validate_scores(classes, *before)
        all_series.insert(0, _ReliabilitySeries(names[0], *before_scores, MUTED_COLOR, "s--"))

    canvas = Canvas(ax, (5.6, 4.6))
    ax = canvas.axes[0]
    apply_axes_style(ax)
    legend = [_draw_series(ax, series, positive_index) for series in all_series]
    (diagonal,) = ax.plot([0, 1], [0, 1], ":", color="black", lw=0.8)
    legend.append(LegendEntry(diagonal, translator.translate("plot.reliability.ideal")))
    if positive_index is None:
        ax.set_xlabel(translator.translate("plot.reliability.confidence"))
        ax.set_ylabel(translator.translate("plot.reliability.accuracy"))
    else:
        name = format_label(classes[positive_index], 24)
        ax.set_xlabel(translator.translate("plot.reliability.probability", name=name))
        ax.set_ylabel(translator.translate("plot.reliability.frequency", name=name))
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))

    title = translator.translate("plot.reliability.title")
    findings = [_describe_calibration(series, translator) for series in reversed(all_series)]
    canvas.finish(title, legend, build_caption(translator, title, *findings))
    return ax


def _draw_series(ax: Axes, series: _ReliabilitySeries, positive_index: int | None) -> LegendEntry:
    row_count = len(series.y_true)
    if positive_index is None:
        class_indices = series.log_proba.argmax(axis=1)
    else:
        class_indices = np.full(row_count, positive_index)
    probabilities = np.exp(series.log_proba[np.arange(row_count), class_indices])
    bin_indices = _assign_bins(probabilities)
    bin_sizes = np.bincount(bin_indices)
    mean_probabilities = np.bincount(bin_indices, probabilities) / bin_sizes
    frequencies = np.bincount(bin_indices, class_indices == series.y_true) / bin_sizes
    intervals = list(
        map(compute_wilson_interval, frequencies.tolist(), bin_sizes.tolist(), strict=True)
    )
    lower, upper = np.array(intervals).T
    ax.vlines(mean_probabilities, lower, upper, color=series.color, lw=0.8, alpha=0.7)
    (line,) = ax.plot(mean_probabilities, frequencies, series.line_format, color=series.color, ms=5)
    return LegendEntry(line, format_label(series.name, 40))


def _assign_bins(probabilities: Array) -> Array:
    """Return indices of uniform bins, merging each bin with too few rows into the next."""
    row_count = len(probabilities)
    bin_count = int(np.clip(row_count // _ROWS_PER_BIN, _MIN_BIN_COUNT, CALIBRATION_BIN_COUNT))
    uniform_indices = np.minimum(probabilities * bin_count, bin_count - 1).astype(int)
    min_bin_size = max(min(_ROWS_PER_BIN, row_count // _MIN_BIN_COUNT), 1)
    merged_indices = []
    merged_index = 0
    merged_size = 0
    for bin_size in np.bincount(uniform_indices).tolist():
        merged_indices.append(merged_index)
        merged_size += bin_size
        if merged_size >= min_bin_size:
            merged_index += 1
            merged_size = 0
    return np.asarray(np.array(merged_indices)[uniform_indices])


def _describe_calibration(series: _ReliabilitySeries, translator: Translator) -> str:
    confidence = float(np.exp(series.log_proba.max(axis=1)).mean())
    accuracy = float(np.mean(series.log_proba.argmax(axis=1) == series.y_true))
    lower, upper = compute_wilson_interval(accuracy, len(series.y_true)) or (0, 1)
    is_slight = abs(confidence - accuracy) < CALIBRATION_TOLERANCE
    if confidence > upper:
        key = "plot.reliability.slightly_over" if is_slight else "plot.reliability.over"
    elif confidence < lower:
        key = "plot.reliability.slightly_under" if is_slight else "plot.reliability.under"
    else:
        key = "plot.reliability.within_error"
    return translator.translate(
        "plot.reliability.finding",
        name=series.name[:1].upper() + series.name[1:],
        confidence=confidence,
        accuracy=accuracy,
        conclusion=translator.translate(key),
    )
