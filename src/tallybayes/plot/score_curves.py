"""A held-out score as a function of the smoothing parameter or of the training set size."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from tallybayes.exceptions import InputError
from tallybayes.kernels.jit import Array
from tallybayes.plot._canvas import Canvas, NothingToDraw
from tallybayes.plot._captions import build_caption, create_translator
from tallybayes.plot._style import (
    GRID_COLOR,
    MUTED_COLOR,
    NEUTRAL_COLOR,
    LegendEntry,
    apply_axes_style,
)
from tallybayes.plot._text import format_label

_CURVE_STYLES = ((NEUTRAL_COLOR, "o-"), ("#8C6D46", "s--"), ("black", "^-."), (MUTED_COLOR, "D:"))
_MIN_SCORE_RANGE = 0.02  # of the y-axis, so that noise does not look like a trend
_MAX_TICK_COUNT = 8


def draw_alpha(
    scores: Mapping[float, float],
    *,
    alpha: float | None = None,
    measure: str | None = None,
    lang: str = "en",
    ax: Axes | None = None,
) -> Axes:
    """Draw a score against the smoothing parameter.

    Parameters
    ----------
    scores : dict
        The score for each value of alpha. Higher is better.
    alpha : float, optional
        The value in use, which is marked with a vertical line.
    measure : str, optional
        The name of the score. By default, accuracy.
    lang : {"en", "zh"}, default="en"
        The language of the text.
    ax : Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The axes of the curve.

    Examples
    --------
    >>> draw_alpha({0.1: 0.91, 1.0: 0.94, 10.0: 0.88}, alpha=1.0, measure="F1").get_ylabel()
    'F1'
    """
    translator = create_translator(lang)
    if len(scores) < 2:
        raise NothingToDraw("plot.errors.too_few_alphas", count=len(scores))
    alphas, values = np.array(sorted(scores.items()), float).T
    if not np.isfinite([alphas, values]).all() or alphas[0] < 0:
        raise InputError("plot.errors.invalid_alpha_scores", scores=dict(scores))
    metric_name = measure or translator.translate("plot.accuracy")

    canvas = Canvas(ax, (5.6, 3.8))
    ax = canvas.axes[0]
    apply_axes_style(ax)
    ax.plot(alphas, values, "o-", color=NEUTRAL_COLOR, ms=4)
    legend = []
    if alpha is not None and alphas[0] <= alpha <= alphas[-1]:
        line = ax.axvline(alpha, color="black", ls=":", lw=0.9)
        legend.append(LegendEntry(line, translator.translate("plot.alpha.in_use")))
    _configure_axes(ax, alphas, tick_format="g")
    ax.set(xlabel=translator.translate("plot.alpha.x_label"), ylabel=format_label(metric_name))

    finding = translator.translate(
        "plot.alpha.varying" if values.min() < values.max() else "plot.alpha.constant",
        metric=metric_name,
        min_alpha=alphas[0],
        max_alpha=alphas[-1],
        best_alpha=alphas[values.argmax()],
        lowest=values.min(),
        highest=values.max(),
    )
    title = translator.translate("plot.alpha.title")
    canvas.finish(title, legend, build_caption(translator, finding))
    return ax


def draw_learning_curves(
    curves: Mapping[str, Mapping[str, Any]],
    *,
    measure: str | None = None,
    lang: str = "en",
    ax: Axes | None = None,
) -> Axes:
    """Draw the mean held-out score, and its range over folds, against the training set size.

    Parameters
    ----------
    curves : dict
        The result of `tallybayes.learning_curve` for each model name.
    measure : str, optional
        The name of the score. By default, accuracy.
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
    >>> curve = {"rows": [10, 100], "test": [[0.5, 1.0], [1.0, 1.0]]}
    >>> draw_learning_curves({"Naive Bayes": curve}).lines[0].get_ydata().tolist()
    [0.75, 1.0]
    """
    translator = create_translator(lang)
    if not curves:
        raise NothingToDraw("plot.errors.no_learning_curves")
    if not all(isinstance(curve, Mapping) and "test" in curve for curve in curves.values()):
        raise InputError("plot.errors.invalid_learning_curves")
    metric_name = measure or translator.translate("plot.accuracy")

    canvas = Canvas(ax, (6, 4))
    ax = canvas.axes[0]
    apply_axes_style(ax)
    legend = []
    findings = []
    for (name, curve), (color, line_format) in zip(curves.items(), cycle(_CURVE_STYLES)):
        row_counts = np.asarray(curve["rows"])
        fold_scores = np.asarray(curve["test"], float)
        mean_scores = fold_scores.mean(axis=1)
        lowest = fold_scores.min(axis=1)
        highest = fold_scores.max(axis=1)
        ax.fill_between(row_counts, lowest, highest, color=color, alpha=0.13, lw=0)
        (line,) = ax.plot(row_counts, mean_scores, line_format, color=color, ms=4)
        legend.append(LegendEntry(line, format_label(name)))
        findings.append(
            translator.translate(
                "plot.learning_curves.finding",
                name=name,
                metric=metric_name,
                first_row_count=row_counts[0],
                first_score=mean_scores[0],
                last_row_count=row_counts[-1],
                last_score=mean_scores[-1],
            )
        )
    all_row_counts = np.unique(np.concatenate([curve["rows"] for curve in curves.values()]))
    _configure_axes(ax, all_row_counts, tick_format=",")
    ax.set_xlabel(translator.translate("plot.learning_curves.x_label"))
    ax.set_ylabel(format_label(metric_name))
    title = translator.translate("plot.learning_curves.title")
    canvas.finish(title, legend, build_caption(translator, title, *findings))
    return ax


def _configure_axes(ax: Axes, x_values: Array, tick_format: str) -> None:
    """Use a logarithmic x-axis, with ticks at those sorted `x_values` that are far enough apart."""
    min_positive = x_values[x_values > 0][0]
    if x_values[0] > 0:
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=min_positive, linscale=0.5)
        ax.set_xlim(-min_positive / 4, x_values[-1] * 1.5)
    log_values = np.log10(np.maximum(x_values, min_positive / 4))
    min_spacing = np.ptp(log_values) / (_MAX_TICK_COUNT + 1)
    tick_indices = [0]
    for index in range(1, len(x_values)):
        if log_values[index] - log_values[tick_indices[-1]] >= min_spacing:
            tick_indices.append(index)
    ticks = x_values[tick_indices]
    ax.set_xticks(ticks, [format(tick, tick_format) for tick in ticks.tolist()])
    ax.set_xticks([], minor=True)

    lower, upper = ax.get_ylim()
    padding = max(_MIN_SCORE_RANGE - (upper - lower), 0) / 2
    ax.set_ylim(lower - padding, upper + padding)
    ax.grid(color=GRID_COLOR)
