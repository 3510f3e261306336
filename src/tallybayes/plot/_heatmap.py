"""Annotating a matrix that is drawn as an image."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.image import AxesImage

from tallybayes.plot._text import apply_text_settings


def annotate_cell(
    ax: Axes, row_index: int, column_index: int, text: str, *, is_dark: bool, font_size: float
) -> None:
    """Write `text` in the center of a cell, in white if the cell `is_dark`."""
    ax.text(
        column_index,
        row_index,
        text,
        ha="center",
        va="center",
        color="white" if is_dark else "black",
        size=font_size,
        in_layout=False,
    )


def add_colorbar(
    ax: Axes, image: AxesImage, label: str, ticks: Sequence[float] | None = None
) -> None:
    """Add a colorbar for `image` beside `ax`."""
    colorbar = ax.figure.colorbar(image, ax=ax, label=label, aspect=30, ticks=ticks)
    apply_text_settings(colorbar.ax)
