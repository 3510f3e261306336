"""The dependence between columns within classes."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from tallybayes.data_checks.assumptions import (
    MAX_CATEGORICAL_COLUMNS,
    MAX_NUMERIC_COLUMNS,
    STRONG_DEPENDENCE,
    compute_associations,
    compute_correlations,
    find_strongest_pairs,
)
from tallybayes.data_checks.sample import DataSample, sample_row_indices
from tallybayes.explanation.frames import to_string_series
from tallybayes.i18n import Translator
from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.registry import get_column_kind
from tallybayes.plot._canvas import Canvas, NothingToDraw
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
from tallybayes.preprocessing.columns import to_float_array
from tallybayes.preprocessing.encoding import factorize, get_category_name

_MAX_COLUMN_COUNT = 16
_MAX_ANNOTATED_COLUMN_COUNT = 8


def draw_correlations(
    model: Any, X: Any, y: Any, *, lang: str = "en", ax: Axes | None = None
) -> Axes:
    """Draw within-class dependence: Pearson's r for numbers, and Cramér's V for categories.

    A numeric and a categorical column are not compared. At most 16 columns are drawn, those with
    the strongest dependence.

    Parameters
    ----------
    model : estimator
        A fitted tallybayes classifier, which determines the kind of each column.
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
    >>> draw_correlations(tb.GaussianNB().fit(X, y), X, y).images[0].get_array().shape
    (4, 4)
    """
    data = PlotData.from_estimator(model, X, y)
    translator = create_translator(lang)
    sample = sample_columns(data)
    names, matrix = _compute_dependence_matrix(sample)
    # Rounding makes ties independent of floating-point error.
    strengths = np.nan_to_num(np.abs(matrix)).max(axis=0).round(9)
    drawn_indices = select_largest(strengths, _MAX_COLUMN_COUNT)
    labels = [format_label(names[index], 22) for index in drawn_indices]
    drawn_matrix = matrix[np.ix_(drawn_indices, drawn_indices)]

    matrix_inches = max(3.0, 0.3 * len(labels))
    label_inches = max(map(measure_width, labels)) / CHARACTERS_PER_INCH
    size = (matrix_inches + label_inches + 1.7, matrix_inches + 0.8 * label_inches + 0.4)
    canvas = Canvas(ax, size)
    ax = canvas.axes[0]
    image = ax.imshow(
        drawn_matrix, cmap="PuOr_r", vmin=-1, vmax=1, aspect="auto", interpolation="nearest"
    )
    ax.set_facecolor("#DDDDDD")
    if len(labels) <= _MAX_ANNOTATED_COLUMN_COUNT:
        for row_index, column_index in np.argwhere(~np.isnan(drawn_matrix)):
            value = drawn_matrix[row_index, column_index]
            is_dark = abs(value) > 0.65
            annotate_cell(
                ax, row_index, column_index, f"{value:z.2f}", is_dark=is_dark, font_size=8
            )
    set_x_tick_labels(ax, labels, matrix_inches * CHARACTERS_PER_INCH)
    ax.set_yticks(range(len(labels)), labels)
    ax.tick_params(labelsize=8)
    statistic_names = dict.fromkeys(_get_statistic_name(sample, name) for name in names)
    add_colorbar(ax, image, " / ".join(statistic_names), ticks=[-1, -0.5, 0, 0.5, 1])

    title = translator.translate("plot.correlations.title")
    if len(labels) < len(names):
        title = translator.translate(
            "plot.correlations.subset", title=title, count=len(labels), total=len(names)
        )
    introduction = translator.translate("plot.correlations.introduction", title=title)
    findings = _describe_dependence(sample, names, matrix, translator)
    canvas.finish(title, caption=build_caption(translator, introduction, *findings))
    return ax


def sample_columns(data: PlotData) -> DataSample:
    """Return the numeric and categorical columns, unbinned, in the rows that data checks use."""
    kinds = list(data.model.get_column_kinds().values())
    labeled_rows = np.flatnonzero(data.y_true >= 0)
    row_indices = labeled_rows[sample_row_indices(len(labeled_rows), len(kinds))]
    table = data.table.take_rows(row_indices)

    input_types = np.array([get_column_kind(kind).input_type for kind in kinds])
    categorical_indices = np.flatnonzero(input_types == "category")[:MAX_CATEGORICAL_COLUMNS]
    numeric_indices = np.flatnonzero(input_types == "number")[:MAX_NUMERIC_COLUMNS]
    columns = {}
    kinds_by_name = {}
    for column_index in np.union1d(categorical_indices, numeric_indices).tolist():
        name = data.get_column_name(column_index)
        column = table.get_column(column_index)
        if input_types[column_index] == "category":
            unique_values, codes = factorize(column)
            categories = [get_category_name(value) for value in unique_values]
            columns[name] = to_string_series(categories).gather(codes)
        else:
            columns[name] = pl.Series(np.asarray(to_float_array(column), float), nan_to_null=True)
        kinds_by_name[name] = kinds[column_index]
    return DataSample(pl.DataFrame(columns), pl.Series(data.y_true[row_indices]), kinds_by_name)


def _compute_dependence_matrix(sample: DataSample) -> tuple[list[str], Array]:
    """Return column names and a block-diagonal matrix that is NaN for pairs not compared."""
    blocks = [
        (block_names, block)
        for block_names, block in (compute_correlations(sample), compute_associations(sample))
        if np.triu(block, 1).any()
    ]
    if not blocks:
        raise NothingToDraw("plot.errors.correlations_not_applicable")
    names = [name for block_names, _ in blocks for name in block_names]
    matrix = np.full((len(names), len(names)), np.nan)
    start = 0
    for _, block in blocks:
        stop = start + len(block)
        matrix[start:stop, start:stop] = block
        start = stop
    np.fill_diagonal(matrix, np.nan)
    return names, matrix


def _get_statistic_name(sample: DataSample, column_name: str) -> str:
    is_categorical = get_column_kind(sample.kinds[column_name]).input_type == "category"
    return "Cramér's V" if is_categorical else "r"


def _describe_dependence(
    sample: DataSample, names: list[str], matrix: Array, translator: Translator
) -> list[str]:
    magnitudes = np.nan_to_num(np.abs(matrix))
    first, second = np.unravel_index(magnitudes.argmax(), magnitudes.shape)
    strong_count = len(find_strongest_pairs(names, magnitudes, STRONG_DEPENDENCE))
    findings = [
        translator.translate(
            "plot.correlations.strongest_pair",
            first=format_names(translator, [names[first]]),
            second=format_names(translator, [names[second]]),
            statistic=_get_statistic_name(sample, names[first]),
            value=matrix[first, second],
        ),
        translator.translate(
            "plot.correlations.strong" if strong_count else "plot.correlations.none_strong",
            threshold=STRONG_DEPENDENCE,
            count=strong_count,
        ),
    ]
    if omitted_names := [name for name in sample.kinds if name not in names]:
        omitted = format_names(translator, omitted_names)
        findings.append(translator.translate("plot.correlations.omitted", names=omitted))
    return findings
