"""The colors, markers and line styles of classes, and the default style of axes."""

from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from tallybayes.kernels.jit import Array
from tallybayes.plot._text import format_label

# Colors of elements that belong to no class.
NEUTRAL_COLOR = "#46607A"
MUTED_COLOR = "#999999"
GRID_COLOR = "#EEEEEE"

# The Okabe-Ito palette, then colors from Paul Tol's. No longer list is colorblind-safe, so
# classes also differ in marker and line style, or are labeled directly.
_CLASS_COLORS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#444444"),
    *("#882255", "#999933", "#332288", "#44AA99", "#AA4499", "#117733"),
)
_CLASS_MARKERS = "o^sDvPX"
_CLASS_LINE_STYLES = ("-", "--", "-.", ":")
_MAX_LABELED_CLASS_COUNT = 30


class LegendEntry(NamedTuple):
    """An artist and its label in a legend."""

    handle: Artist
    label: str


def get_class_color(class_index: int) -> str:
    """Return the color that a class has in every figure."""
    return _CLASS_COLORS[class_index % len(_CLASS_COLORS)]


def get_class_marker(class_index: int) -> str:
    """Return the marker that a class has in every figure."""
    return _CLASS_MARKERS[class_index % len(_CLASS_MARKERS)]


def get_class_line_style(class_index: int) -> str:
    """Return the line style that a class has in every figure."""
    return _CLASS_LINE_STYLES[class_index % len(_CLASS_LINE_STYLES)]


def make_class_legend_entry(
    classes: Array, class_index: int, with_line: bool = False
) -> LegendEntry:
    """Return a legend entry with the marker of a class, and optionally its line style."""
    handle = Line2D(
        [], [], color=get_class_color(class_index), marker=get_class_marker(class_index)
    )
    handle.set(linestyle=get_class_line_style(class_index) if with_line else "")
    return LegendEntry(handle, format_label(classes[class_index]))


def select_largest(sizes: ArrayLike, max_count: int = _MAX_LABELED_CLASS_COUNT) -> Array:
    """Return the indices of the `max_count` largest `sizes`, in ascending index order.

    >>> select_largest([5, 1, 9], max_count=2).tolist()
    [0, 2]
    """
    return np.sort(np.argsort(-np.asarray(sizes), kind="stable")[:max_count])


def apply_axes_style(ax: Axes, font_size: float = 9) -> None:
    """Remove the top and right spines, and limit the ticks, which dominate drawing time."""
    ax.tick_params(labelsize=font_size)
    ax.locator_params(nbins=6 if font_size > 8 else 4, steps=[1, 2, 5, 10], min_n_ticks=3)
    ax.spines[["top", "right"]].set_visible(False)
