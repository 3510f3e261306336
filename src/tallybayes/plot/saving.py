"""Writing a figure to a file."""

from pathlib import PurePath

from matplotlib.axes import Axes

from tallybayes.exceptions import InputError
from tallybayes.utils.files import FilePath, write_atomically

_IMAGE_SUFFIXES = (".png", ".pdf", ".svg")
_DOTS_PER_INCH = 130


def save_drawing(ax: Axes, path: FilePath) -> None:
    """Write the figure that contains `ax` atomically.

    Parameters
    ----------
    ax : Axes
        Any axes of the figure.
    path : str or path-like
        The output file. Its suffix selects the format: ".png", ".pdf" or ".svg".

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from tallybayes.plot import draw_graph
    >>> with TemporaryDirectory() as directory:
    ...     save_drawing(draw_graph(None, ["a", "b"], [("a", "b")]), Path(directory, "graph.svg"))
    """
    suffix = PurePath(path).suffix.lower()
    if suffix not in _IMAGE_SUFFIXES:
        raise InputError("plot.errors.unknown_suffix", path=path, suffixes=_IMAGE_SUFFIXES)
    figure = ax.get_figure(root=True)
    assert figure is not None
    with write_atomically(path) as stream:
        figure.savefig(stream, format=suffix.removeprefix("."), dpi=_DOTS_PER_INCH)
