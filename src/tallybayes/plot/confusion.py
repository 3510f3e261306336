"""The confusion matrix."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from tallybayes.evaluation.metrics import compute_metrics
from tallybayes.i18n import Translator
from tallybayes.kernels.jit import Array
from tallybayes.plot._canvas import Canvas
from tallybayes.plot._captions import build_caption, create_translator, format_names
from tallybayes.plot._heatmap import add_colorbar, annotate_cell
from tallybayes.plot._style import select_largest
from tallybayes.plot._text import (
    CHARACTERS_PER_INCH,
    format_label,
    measure_width,
    set_x_tick_labels,
)
from tallybayes.plot.data import PlotData

_MAX_SMALL_MATRIX_SIZE = 6  # a small matrix gets a larger font, and its zeros are written


def draw_confusion(model: Any, X: Any, y: Any, *, lang: str = "en", ax: Axes | None = None) -> Axes:
    """Draw the confusion matrix of a model's predictions.

    Parameters
    ----------
    model : estimator
        A fitted tallybayes classifier.
    X, y : array-like
        The rows and their labels.
    lang : {"en", "zh"}, default="en"
        The language of the text.
    ax : Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The axes of the matrix.

    Examples
    --------
    >>> import tallybayes as tb
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> ax = draw_confusion(tb.GaussianNB().fit(X, y), X, y)
    >>> [text.get_text() for text in ax.texts]
    ['50', '0', '0', '0', '47', '3', '0', '3', '47']
    """
    data = PlotData.from_estimator(model, X, y)
    classes = data.model.classes
    decision_rule = data.model.decision_rule
    log_proba = data.predict_log_proba()
    y_pred = decision_rule.choose_classes(log_proba, classes) if decision_rule else None
    metrics = compute_metrics(classes, data.y_true, log_proba, y_pred=y_pred)
    return draw_confusion_of_metrics(metrics, lang=lang, ax=ax)


def draw_confusion_of_metrics(
    metrics: Mapping[str, Any], *, lang: str = "en", ax: Axes | None = None
) -> Axes:
    """Draw the confusion matrix of computed metrics.

    Cells are shaded by their fraction of the true class, so that small classes stay visible.

    Parameters
    ----------
    metrics : mapping
        Classification metrics with the keys `classes`, `confusion`, `unseen`, `unsure` and `rows`.
    lang : {"en", "zh"}, default="en"
        The language of the text.
    ax : Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The axes of the matrix.

    Examples
    --------
    >>> metrics = {"classes": ["a", "b"], "confusion": [[4, 1], [0, 5]], "rows": 10}
    >>> ax = draw_confusion_of_metrics(metrics | {"unseen": [0, 0], "unsure": [0, 0]})
    >>> ax.figure.get_suptitle()
    'Confusion matrix: 9 of 10 rows correct'
    """
    translator = create_translator(lang)
    counts, true_labels, predicted_labels = _build_matrix(metrics, translator)
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)

    cell_inches = max(0.3, 0.08 * (len(str(counts.max())) + 1))
    matrix_inches = max(3.4, max(counts.shape) * cell_inches)
    label_inches = max(map(measure_width, true_labels)) / CHARACTERS_PER_INCH
    size = (matrix_inches + label_inches + 1.7, matrix_inches + 0.7 * label_inches + 0.7)
    canvas = Canvas(ax, size)
    ax = canvas.axes[0]
    image = ax.imshow(
        fractions, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest"
    )
    is_small = len(true_labels) <= _MAX_SMALL_MATRIX_SIZE
    for row_index, column_index in np.argwhere((counts > 0) | is_small):
        annotate_cell(
            ax,
            row_index,
            column_index,
            str(counts[row_index, column_index]),
            is_dark=fractions[row_index, column_index] > 0.6,
            font_size=12 if is_small else 8,
        )
    set_x_tick_labels(ax, predicted_labels, matrix_inches * CHARACTERS_PER_INCH)
    ax.set_yticks(range(len(true_labels)), true_labels)
    ax.tick_params(labelsize=9)
    ax.set_xlabel(translator.translate("plot.confusion.x_label"))
    ax.set_ylabel(translator.translate("plot.true_class"))
    add_colorbar(ax, image, translator.translate("plot.confusion.colorbar"))

    title = translator.translate(
        "plot.confusion.title",
        correct_count=np.trace(metrics["confusion"]),
        row_count=metrics["rows"],
    )
    findings = _describe_errors(metrics, translator)
    canvas.finish(title, caption=build_caption(translator, title, *findings))
    return ax


def _build_matrix(
    metrics: Mapping[str, Any], translator: Translator
) -> tuple[Array, list[str], list[str]]:
    """Return the drawn counts, and the labels of their rows and columns.

    Unknown labels get a last row and abstentions a last column, where there are any. The
    smallest of many classes are merged.
    """
    counts = np.array([*metrics["confusion"], metrics["unseen"]])
    abstention_counts = np.array(metrics["unsure"])
    # The metrics do not list the abstentions on rows with an unknown label.
    unknown_abstention_count = metrics["rows"] - counts.sum() - abstention_counts.sum()
    counts = np.column_stack([counts, [*abstention_counts, unknown_abstention_count]])

    class_indices = select_largest(counts[:-1].sum(axis=1))
    drawn_count = len(class_indices)
    labels = [format_label(metrics["classes"][index], 24) for index in class_indices]
    if merged_count := len(metrics["classes"]) - drawn_count:
        target_indices = np.full(len(counts), drawn_count)
        target_indices[class_indices] = np.arange(drawn_count)
        target_indices[-1] = drawn_count + 1
        merged = np.zeros((drawn_count + 2, drawn_count + 2), np.int64)
        np.add.at(merged, (target_indices[:, None], target_indices), counts)
        counts = merged
        labels.append(translator.translate("plot.confusion.other_classes", count=merged_count))

    true_labels = list(labels)
    if counts[-1].any():
        true_labels.append(translator.translate("plot.confusion.unknown_label"))
    predicted_labels = list(labels)
    if counts[:, -1].any():
        predicted_labels.append(translator.translate("plot.confusion.unsure"))
    return counts[: len(true_labels), : len(predicted_labels)], true_labels, predicted_labels


def _describe_errors(metrics: Mapping[str, Any], translator: Translator) -> list[str]:
    classes = metrics["classes"]
    counts = np.array(metrics["confusion"])
    error_counts = counts - np.diag(counts.diagonal())
    class_sizes = counts.sum(axis=1) + metrics["unsure"]
    findings = []
    if error_counts.any():
        true_index, predicted_index = np.unravel_index(error_counts.argmax(), error_counts.shape)
        findings.append(
            translator.translate(
                "plot.confusion.most_frequent_error",
                true=format_names(translator, [classes[true_index]]),
                predicted=format_names(translator, [classes[predicted_index]]),
                count=error_counts.max(),
                fraction=error_counts.max() / class_sizes[true_index],
                class_size=class_sizes[true_index],
            )
        )
    is_never_predicted = (counts.sum(axis=0) + metrics["unseen"] == 0) & (class_sizes > 0)
    if is_never_predicted.any():
        names = format_names(translator, [classes[i] for i in np.flatnonzero(is_never_predicted)])
        findings.append(translator.translate("plot.confusion.never_predicted", names=names))
    if abstention_count := sum(metrics["unsure"]):
        findings.append(translator.translate("plot.confusion.abstentions", count=abstention_count))
    return findings
