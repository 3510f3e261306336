"""The decision regions of a model, beside a heat map of its probability."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from scipy import ndimage

from tallybayes.i18n import Translator
from tallybayes.kernels.jit import Array
from tallybayes.plot._canvas import AxesLike, Canvas, NothingToDraw
from tallybayes.plot._captions import build_caption, create_translator, format_names
from tallybayes.plot._decision_grid import DecisionGrid, build_decision_grid
from tallybayes.plot._feature_ranking import ColumnSelection
from tallybayes.plot._style import (
    MUTED_COLOR,
    NEUTRAL_COLOR,
    LegendEntry,
    get_class_color,
    get_class_marker,
    make_class_legend_entry,
    select_largest,
)
from tallybayes.plot._text import apply_text_settings, format_label, measure_width
from tallybayes.plot.data import PlotData, find_positive_index

_CONTOUR_STYLES = {0.25: (":", 1.2), 0.5: ("-", 1.5), 0.75: ("--", 1.0)}  # line style and width
_MAX_UNLABELED_REGION_COUNT = 4
_REGION_SATURATION = 0.2
_HEAT_MAP_SATURATION = 0.75
_BORDER_GRAY_LEVEL = 0.45
# The size of a panel, in characters and in lines of a region label.
_PANEL_WIDTH = 44
_PANEL_HEIGHT = 18
_MIN_LABEL_DEPTH = 3  # grid cells between a label's center and the border of its region


def draw_boundary(
    model: Any,
    X: Any,
    y: Any,
    *,
    columns: ColumnSelection | None = None,
    positive: Any = None,
    show_rows: bool = True,
    lang: str = "en",
    axes: AxesLike | None = None,
) -> list[Axes]:
    """Draw the decision regions with probability contours, and a probability heat map.

    The view is the plane of one or two columns. The others are treated as missing, except that
    `AutoNB` is refitted without them. If text or counts are the most informative feature, the
    axes are each row's evidence for each of two classes. The title states which view is drawn.

    Parameters
    ----------
    model : estimator
        A fitted tallybayes classifier.
    X, y : array-like
        The rows and their labels.
    columns : str, int or list, optional
        One or two column names, or indices of unnamed columns. By default, the most informative.
    positive : label, optional
        The class whose probability is drawn, for a binary model.
    show_rows : bool, default=True
        Whether to draw individual rows and rare categories.
    lang : {"en", "zh"}, default="en"
        The language of the text.
    axes : list of Axes, optional
        Two axes to draw on. By default, a new figure is created.

    Returns
    -------
    list of Axes
        The axes of the regions and of the heat map.

    Examples
    --------
    >>> import tallybayes as tb
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> regions, heat_map = draw_boundary(tb.GaussianNB().fit(X, y), X, y, columns=[2, 3])
    >>> regions.get_xlabel()
    'column 2'
    """
    data = PlotData.from_estimator(model, X, y, show_rows)
    translator = create_translator(lang)
    classes = data.model.classes
    if len(classes) < 2:
        raise NothingToDraw("plot.errors.boundary_needs_two_classes")
    positive_index = find_positive_index(classes, data.class_weights, positive)
    grid = build_decision_grid(data, columns, positive, translator)

    canvas = Canvas(axes, (5.4, 4.7), panel_count=2, column_count=2)
    region_ax, heat_map_ax = canvas.axes
    for ax in canvas.axes:
        grid.x_axis.apply_to(ax, "x", translator, _PANEL_WIDTH)
        grid.y_axis.apply_to(ax, "y", translator)
    _draw_regions(region_ax, grid, classes)
    region_title = translator.translate("plot.boundary.regions")
    if data.show_rows:
        _draw_rows(region_ax, grid)
        region_title = translator.translate(
            "plot.boundary.regions_with_rows",
            count=int(grid.get_visible_mask().sum()),
            total=len(data.y_true),
        )
    region_ax.set_title(region_title, fontsize=10)
    proba = _draw_heat_map(heat_map_ax, grid, classes, positive_index, translator)

    legend_classes = grid.class_indices[select_largest(data.class_weights[grid.class_indices])]
    legend = [make_class_legend_entry(classes, class_index) for class_index in legend_classes]
    if (grid.predictions.predicted == len(classes)).any():
        handle = Patch(color=MUTED_COLOR, alpha=_REGION_SATURATION)
        legend.append(LegendEntry(handle, translator.translate("plot.boundary.unsure")))
    # With many classes, contours would hide the borders between the regions.
    has_few_regions = len(grid.class_indices) <= _MAX_UNLABELED_REGION_COUNT
    legend += _draw_contours(canvas.axes if has_few_regions else [heat_map_ax], grid, proba)
    findings = _describe_regions(grid, classes, translator)
    canvas.finish(
        grid.title, legend, build_caption(translator, *grid.title.splitlines(), *findings)
    )
    return canvas.axes


def _draw_heat_map(
    ax: Axes, grid: DecisionGrid, classes: Array, positive_index: int | None, translator: Translator
) -> Array:
    """Draw and return the probability of one of two classes, or else the highest probability."""
    proba = grid.predictions.confidence
    title = translator.translate("plot.boundary.highest_probability")
    colors = ["white", NEUTRAL_COLOR]
    if len(grid.class_indices) == 2:
        if positive_index is None:
            positive_index = int(grid.class_indices[1])
        negative_index = int(grid.class_indices.sum()) - positive_index
        proba = np.where(grid.predictions.most_probable == positive_index, proba, 1 - proba)
        title = translator.translate(
            "plot.boundary.pair_probability" if len(classes) > 2 else "plot.boundary.probability",
            name=format_label(classes[positive_index], 22),
        )
        positive_color = get_class_color(positive_index)
        negative_color = get_class_color(negative_index)
        if negative_color == positive_color:
            negative_color = NEUTRAL_COLOR
        colors = [negative_color, "white", positive_color]

    colormap = LinearSegmentedColormap.from_list(
        "probability", _blend_with_white(colors, _HEAT_MAP_SATURATION)
    )
    mesh = ax.pcolormesh(
        grid.x_axis.compute_cell_edges(),
        grid.y_axis.compute_cell_edges(),
        proba,
        cmap=colormap,
        vmin=0,
        vmax=1,
        rasterized=True,
    )
    ax.set_title(title, fontsize=10)
    apply_text_settings(ax.figure.colorbar(mesh, ax=ax, ticks=[0, *_CONTOUR_STYLES, 1]).ax)
    return proba


def _draw_regions(ax: Axes, grid: DecisionGrid, classes: Array) -> None:
    predicted = grid.predictions.predicted
    colors = [*map(get_class_color, range(len(classes))), MUTED_COLOR]  # the last is abstention
    image = _blend_with_white(colors, _REGION_SATURATION)[predicted]
    if len(grid.class_indices) > 2:
        is_border = np.diff(predicted, axis=0, prepend=predicted[:1]) != 0
        is_border |= np.diff(predicted, axis=1, prepend=predicted[:, :1]) != 0
        image[is_border, :3] = _BORDER_GRAY_LEVEL
    x_edges = grid.x_axis.compute_cell_edges()
    y_edges = grid.y_axis.compute_cell_edges()
    ax.pcolormesh(x_edges, y_edges, image, rasterized=True)
    if len(grid.class_indices) > _MAX_UNLABELED_REGION_COUNT:
        _label_regions(ax, grid, classes)


def _label_regions(ax: Axes, grid: DecisionGrid, classes: Array) -> None:
    """Label each region at its point farthest from the border, smallest region first."""
    predicted = grid.predictions.predicted
    grid_height, grid_width = predicted.shape
    x_centers = grid.x_axis.compute_cell_centers()
    y_centers = grid.y_axis.compute_cell_centers()
    class_indices, areas = np.unique(predicted[predicted < len(classes)], return_counts=True)
    is_free = np.ones(predicted.shape, np.bool_)
    for class_index in class_indices[np.argsort(areas)]:
        label = format_label(classes[class_index], 20)
        label_height = grid_height // _PANEL_HEIGHT + 1
        label_width = grid_width * (measure_width(label) + 2) // _PANEL_WIDTH + 1
        label_fits = ndimage.minimum_filter(is_free, (label_height, label_width), mode="constant")
        padded_region = np.pad(predicted == class_index, 1)
        depths = ndimage.distance_transform_cdt(padded_region)[1:-1, 1:-1] * label_fits
        if depths.max() < _MIN_LABEL_DEPTH:
            continue
        deepest_cells = np.argwhere(depths == depths.max())
        y_index, x_index = deepest_cells[len(deepest_cells) // 2]
        y_start = y_index - label_height // 2
        x_start = x_index - label_width // 2
        is_free[y_start : y_start + label_height, x_start : x_start + label_width] = False
        color = get_class_color(class_index)
        ax.text(
            x_centers[x_index],
            y_centers[y_index],
            label,
            fontsize=8,
            ha="center",
            va="center",
            bbox={"boxstyle": "round,pad=0.15", "fc": "white", "ec": color, "alpha": 0.9},
            zorder=5,
        )


def _draw_rows(ax: Axes, grid: DecisionGrid) -> None:
    is_visible = grid.get_visible_mask()
    class_indices, counts = np.unique(grid.y_true[is_visible], return_counts=True)
    marker_size = float(np.clip(110 / np.sqrt(is_visible.sum() + 1), 3, 6.5))
    for class_index in class_indices[np.argsort(-counts)]:  # rare classes are drawn on top
        row_mask = is_visible & (grid.y_true == class_index)
        ax.plot(
            grid.x_axis.coordinates[row_mask],
            grid.y_axis.coordinates[row_mask],
            linestyle="",
            marker=get_class_marker(class_index),
            markersize=marker_size,
            markeredgewidth=0,
            color=get_class_color(class_index),
            alpha=0.75,
        )


def _draw_contours(axes: list[Axes], grid: DecisionGrid, proba: Array) -> list[LegendEntry]:
    legend = []
    for level, (line_style, line_width) in _CONTOUR_STYLES.items():
        if not proba.min() < level < proba.max():
            continue
        for ax in axes:
            ax.contour(
                grid.x_axis.compute_cell_centers(),
                grid.y_axis.compute_cell_centers(),
                proba,
                [level],
                colors="black",
                linestyles=line_style,
                linewidths=line_width,
                zorder=3,
            )
        handle = Line2D([], [], color="black", ls=line_style, lw=line_width)
        legend.append(LegendEntry(handle, f"P = {level}"))
    return legend


def _describe_regions(grid: DecisionGrid, classes: Array, translator: Translator) -> list[str]:
    predicted = grid.predictions.predicted
    is_visible = grid.get_visible_mask()
    findings = []
    if is_visible.any():
        x_indices, y_indices = (
            np.searchsorted(axis.compute_cell_edges()[1:-1], axis.coordinates[is_visible])
            for axis in (grid.x_axis, grid.y_axis)
        )
        is_correct = predicted[y_indices, x_indices] == grid.y_true[is_visible]
        findings.append(
            translator.translate(
                "plot.boundary.accuracy", row_count=len(is_correct), accuracy=is_correct.mean()
            )
        )
    absent_classes = np.setdiff1d(grid.class_indices, predicted)
    if len(absent_classes):
        names = format_names(translator, classes[absent_classes])
        findings.append(translator.translate("plot.boundary.absent_classes", names=names))
    return findings


def _blend_with_white(colors: list[str], saturation: float) -> Array:
    """Return lighter RGBA `colors`, on which lines and markers stay visible."""
    return np.asarray(1 - saturation * (1 - to_rgba_array(colors)))
