"""Bayes' rule: bars of the prior and the posterior, beside a table of the calculation."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

from tallybayes.exceptions import InputError
from tallybayes.explanation.bayes_rule import Posterior
from tallybayes.explanation.display import format_exp
from tallybayes.i18n import Translator
from tallybayes.plot._canvas import AxesLike, Canvas
from tallybayes.plot._style import LegendEntry, get_class_color, select_largest
from tallybayes.plot._text import format_label
from tallybayes.plot.saving import save_drawing
from tallybayes.utils.files import FilePath

_MAX_LISTED_OBSERVATION_COUNT = 4


def draw_bayes(result: Posterior, *, axes: AxesLike | None = None) -> list[Axes]:
    """Draw the prior against the posterior, and a table of the joint probabilities.

    Parameters
    ----------
    result : Posterior
        The return value of `tallybayes.posterior`.
    axes : list of Axes, optional
        Two axes to draw on. By default, a new figure is created.

    Returns
    -------
    list of Axes
        The axes of the bars and of the table.

    Examples
    --------
    >>> import tallybayes as tb
    >>> bars, table = draw_bayes(tb.posterior({"a": 0.5, "b": 0.5}, {"a": 0.3, "b": 0.1}))
    >>> [round(float(bar.get_width()), 2) for bar in bars.patches]
    [0.5, 0.5, 0.75, 0.25]
    """
    if not isinstance(result, Posterior):
        raise InputError("plot.errors.not_a_posterior", type_name=type(result).__name__)
    translator = Translator("en")
    all_hypotheses = list(result)
    hypotheses = [all_hypotheses[index] for index in select_largest(list(result.values()))]
    canvas = Canvas(axes, (4.8, 1.2 + 0.5 * len(hypotheses)), panel_count=2, column_count=2)
    legend = _draw_bars(canvas.axes[0], result, hypotheses, translator)
    _draw_table(canvas.axes[1], result, hypotheses, translator)
    canvas.finish(_format_title(result, len(hypotheses), translator), legend)
    return canvas.axes


def save_bayes(result: Posterior, path: FilePath) -> None:
    """Write the figure of `draw_bayes` in the format that the suffix of `path` selects."""
    save_drawing(draw_bayes(result)[0], path)


def _draw_bars(
    ax: Axes, result: Posterior, hypotheses: list[Any], translator: Translator
) -> list[LegendEntry]:
    y = np.arange(len(hypotheses))
    series = [
        ("plot.bayes.prior", result.prior, -0.2, "#BBBBBB"),
        ("plot.bayes.posterior", result, 0.2, get_class_color(0)),
    ]
    legend = []
    for label_key, distribution, offset, color in series:
        probabilities = [distribution[hypothesis] for hypothesis in hypotheses]
        bars = ax.barh(y + offset, probabilities, 0.38, color=color)
        ax.bar_label(bars, [f"{value:.4g}" for value in probabilities], padding=3, size=9)
        legend.append(LegendEntry(bars[0], translator.translate(label_key)))
    ax.set_yticks(y, [format_label(hypothesis, 20) for hypothesis in hypotheses])
    ax.set(xlim=(0, 1.18), xticks=np.linspace(0, 1, 6))
    ax.set_xlabel(translator.translate("plot.probability"))
    ax.set_ylim(len(hypotheses) - 0.5, -0.5)
    ax.spines[["top", "right"]].set_visible(False)
    return legend


def _draw_table(ax: Axes, result: Posterior, hypotheses: list[Any], translator: Translator) -> None:
    header_keys = [
        "plot.bayes.prior",
        "plot.bayes.likelihood",
        "plot.bayes.joint",
        "plot.bayes.posterior",
    ]
    rows = [["", *map(translator.translate, header_keys)]]
    rows += [
        [
            format_label(hypothesis, 12),
            f"{result.prior[hypothesis]:.4g}",
            format_exp(result.log_likelihood[hypothesis]),
            format_exp(result.log_joint[hypothesis]),
            f"{result[hypothesis]:.4g}",
        ]
        for hypothesis in hypotheses
    ]
    evidence_label = translator.translate("plot.bayes.evidence")
    rows.append([evidence_label, "", "", format_exp(result.log_evidence), ""])
    ax.set_axis_off()
    table = ax.table(rows, bbox=Bbox.unit(), cellLoc="right", edges="open")
    table.auto_set_font_size(False)
    for (row_index, _), cell in table.get_celld().items():
        cell.set_fontsize(9)
        cell.visible_edges = "B" if row_index in (0, len(hypotheses)) else ""


def _format_title(result: Posterior, drawn_count: int, translator: Translator) -> str:
    names = [format_label(name, 20) for name, _ in result.likelihoods]
    if len(names) > _MAX_LISTED_OBSERVATION_COUNT:
        observations = translator.join_items(names, _MAX_LISTED_OBSERVATION_COUNT)
    else:
        observations = translator.translate("common.list_separator").join(names)
    title = translator.translate("plot.bayes.title", observations=observations)
    if drawn_count == len(result):
        return title
    return translator.translate(
        "plot.bayes.subset", title=title, count=drawn_count, total=len(result)
    )
