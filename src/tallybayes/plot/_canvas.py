"""The parts that all figures have: a grid of axes, a title, a legend and a caption."""

import math
from collections.abc import Sequence
from itertools import batched

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tallybayes.exceptions import InputError
from tallybayes.kernels.jit import Array
from tallybayes.plot._style import LegendEntry
from tallybayes.plot._text import CHARACTERS_PER_INCH, apply_text_settings, measure_width, wrap_text

type AxesLike = Axes | Sequence[Axes] | Array

_TITLE_CHARACTERS_PER_INCH = 11.5
_TITLE_LINE_INCHES = 0.25
_LEGEND_LINE_INCHES = 0.22
_LEGEND_HANDLE_WIDTH = 9  # in characters, including padding


class NothingToDraw(InputError):
    """The figure does not apply to this model or data.

    Examples
    --------
    >>> from tallybayes import plot
    >>> try:
    ...     plot.draw_alpha({1.0: 0.9})
    ... except plot.NothingToDraw as error:
    ...     print(error)
    scores must have at least two values of alpha, got 1.
    """


def caption(axes: AxesLike) -> str:
    """Return the findings of a figure as a few sentences.

    Parameters
    ----------
    axes : Axes or list of Axes
        The return value of a drawing function.

    Returns
    -------
    str
        The caption in the figure's language, or "" for a figure that has none.

    Examples
    --------
    >>> from tallybayes import plot
    >>> plot.caption(plot.draw_alpha({0.1: 0.9, 1.0: 0.9}))
    'For alpha from 0.1 to 1, accuracy stays at 0.900.'
    """
    return str(flatten_axes(axes)[0].get_label())


def flatten_axes(axes: AxesLike) -> list[Axes]:
    """Return one `Axes`, or a sequence or array of them, as a flat list."""
    return list(np.asarray(axes, dtype=object).flat)


def get_panel_limit(axes: AxesLike | None, default: int) -> int:
    """Return the number of `axes` that the caller provided, or `default` for a new figure."""
    return default if axes is None else len(flatten_axes(axes))


def choose_grid_columns(panel_count: int) -> int:
    """Return the number of panels in each row of the grid."""
    if panel_count < 4:
        return max(panel_count, 1)
    if panel_count == 4:
        return 2
    return 3 if panel_count <= 12 else 4


class Canvas:
    """The caller's axes, or those of a new figure that is not registered with pyplot.

    `panel_size` is the width and height of one new panel, in inches. `figure` is None if the axes
    are the caller's, whose figure is never modified.
    """

    def __init__(
        self,
        axes: AxesLike | None,
        panel_size: tuple[float, float],
        panel_count: int = 1,
        column_count: int = 1,
    ) -> None:
        self.column_count = column_count
        self.figure: Figure | None = None
        if axes is None:
            row_count = math.ceil(panel_count / column_count)
            width, height = panel_size
            self.figure = Figure((width * column_count, height * row_count), layout="constrained")
            grid = self.figure.add_gridspec(row_count, column_count)
            axes = [self.figure.add_subplot(grid[index]) for index in range(panel_count)]
        self.axes = flatten_axes(axes)[:panel_count]
        if len(self.axes) < panel_count:
            raise InputError(
                "plot.errors.too_few_axes", expected=panel_count, actual=len(self.axes)
            )

    def needs_y_label(self, panel_index: int) -> bool:
        """Return whether a panel starts its row. The caller's axes are all labeled."""
        return self.figure is None or panel_index % self.column_count == 0

    def needs_x_label(self, panel_index: int) -> bool:
        """Return whether no panel is below this one. The caller's axes are all labeled."""
        return self.figure is None or panel_index + self.column_count >= len(self.axes)

    def reserve_tick_label_height(self) -> None:
        """Enlarge a new figure by the height of the rotated tick labels in each row."""
        if self.figure is None:
            return
        for row in batched(self.axes, self.column_count, strict=False):
            label_widths = [
                measure_width(label.get_text())
                for ax in row
                if _has_rotated_ticks(ax)
                for label in ax.get_xticklabels()
            ]
            excess_inches = max(max(label_widths, default=0) - 6, 0) / CHARACTERS_PER_INCH
            self.figure.set_figheight(self.figure.get_figheight() + 0.8 * excess_inches)

    def finish(self, title: str, legend: Sequence[LegendEntry] = (), caption: str = "") -> None:
        """Add the title, the legend and the caption, and apply the text settings."""
        self.axes[0].set_label(caption)
        if self.figure is None:
            self._annotate_axes(title, legend)
        else:
            _annotate_figure(self.figure, title, legend)

    def _annotate_axes(self, title: str, legend: Sequence[LegendEntry]) -> None:
        first_ax = self.axes[0]
        first_ax.set_title(f"{title}\n{first_ax.get_title()}".strip(), fontsize="medium")
        if legend:
            handles, labels = zip(*legend, strict=True)
            first_ax.legend(handles, labels, fontsize="x-small", ncols=1 + len(legend) // 12)
        for ax in self.axes:
            apply_text_settings(ax)


def _annotate_figure(figure: Figure, title: str, legend: Sequence[LegendEntry]) -> None:
    width, height = figure.get_size_inches()
    title = wrap_text(title, int(width * _TITLE_CHARACTERS_PER_INCH))
    height += _TITLE_LINE_INCHES * len(title.splitlines())
    figure.suptitle(title, fontsize=11)
    if legend:
        handles, labels = zip(*legend, strict=True)
        entry_width = max(map(measure_width, labels)) + _LEGEND_HANDLE_WIDTH
        max_column_count = max(int(width * CHARACTERS_PER_INCH) // entry_width, 1)
        row_count = math.ceil(len(legend) / max_column_count)
        height += _LEGEND_LINE_INCHES * row_count
        figure.legend(
            handles,
            labels,
            loc="outside lower center",
            frameon=False,
            ncols=math.ceil(len(legend) / row_count),
            fontsize=9,
        )
    figure.set_size_inches(width, height)
    for ax in figure.axes:  # an explicit `y` skips the automatic title placement on every draw
        ax.set_title(ax.get_title(), y=1, fontsize=ax.title.get_fontsize())
    apply_text_settings(figure)


def _has_rotated_ticks(ax: Axes) -> bool:
    return any(tick.label1.get_rotation() for tick in ax.xaxis.get_major_ticks())
