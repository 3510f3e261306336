"""One panel of the likelihood figure: a feature's distribution in each class."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from tallybayes.i18n import Translator
from tallybayes.kernels.jit import Array
from tallybayes.plot._axes import build_numeric_axis, compute_feature_limits, is_integer_valued
from tallybayes.plot._feature_ranking import select_top_terms
from tallybayes.plot._features import DiscreteFeature, NumericFeature, PlotFeature, TermFeature
from tallybayes.plot._style import (
    apply_axes_style,
    get_class_color,
    get_class_line_style,
    get_class_marker,
)
from tallybayes.plot._text import format_label, set_x_tick_labels, wrap_text
from tallybayes.plot.data import PlotData

MAX_OVERLAID_CLASS_COUNT = 5  # more classes are stacked, as in a ridgeline plot
MAX_HISTOGRAM_BIN_COUNT = 24

_CURVE_POINT_COUNT = 400
_MAX_PEAK_RATIO = 12  # to the median peak, so that one narrow class does not flatten the others
_TINY = 1e-300


def draw_placeholder(ax: Axes, message: str) -> None:
    """Write `message` in the center of axes that have no data."""
    ax.text(0.5, 0.5, message, ha="center", va="center", transform=ax.transAxes, fontsize=9)
    ax.set(xticks=[], yticks=[])


class LikelihoodPanel:
    """Draws one feature for the classes `class_indices` on axes `width` characters wide."""

    def __init__(
        self, ax: Axes, data: PlotData, class_indices: Array, width: float, translator: Translator
    ) -> None:
        self._ax = ax
        self._data = data
        self._class_indices = class_indices
        self._width = width
        self._translator = translator
        self._is_stacked = len(class_indices) > MAX_OVERLAID_CLASS_COUNT
        self._footnotes: list[str] = []
        apply_axes_style(ax, font_size=8)

    def draw_feature(self, feature: PlotFeature, label_classes: bool) -> None:
        """Draw `feature`. `label_classes` selects whether stacked classes get tick labels."""
        ax = self._ax
        translator = self._translator
        if feature.is_fitted:
            self._footnotes.append(self._get_family_name(feature.family))
        elif not feature.is_used:
            self._add_footnote("plot.likelihoods.unused")
        self._set_up_y_axis(feature, label_classes)

        if feature.is_empty:
            draw_placeholder(ax, translator.translate("plot.likelihoods.no_variation"))
        elif isinstance(feature, NumericFeature):
            self._draw_numeric(feature)
        elif isinstance(feature, DiscreteFeature):
            self._draw_categories(feature)
        elif isinstance(feature, TermFeature):
            self._draw_terms(feature)

        ax.set_title(format_label(feature.name, int(self._width * 0.8)), fontsize=10)
        separator = translator.translate("plot.likelihoods.footnote_separator")
        footnote = separator.join(filter(None, self._footnotes))
        ax.set_xlabel(wrap_text(footnote, int(self._width * 1.2)), fontsize=8, color="#555555")

    def _get_family_name(self, family: str) -> str:
        key = f"plot.families.{family}"
        return self._translator.translate(key) if self._translator.has_key(key) else family

    def _add_footnote(self, key: str, **values: object) -> None:
        self._footnotes.append(self._translator.translate(key, **values))

    def _set_up_y_axis(self, feature: PlotFeature, label_classes: bool) -> None:
        if not self._is_stacked:
            key = "plot.probability" if feature.is_fitted else "plot.likelihoods.frequency"
            self._ax.set_ylabel(self._translator.translate(key), fontsize=8)
            return
        classes = self._data.model.classes[self._class_indices]
        labels = [format_label(label, 24) for label in classes] if label_classes else []
        self._ax.set_yticks(0.3 - np.arange(len(labels)), labels)
        self._ax.set_ylim(0.9 - len(self._class_indices), 1)

    def _draw_numeric(self, feature: NumericFeature) -> None:
        if feature.is_fitted:
            self._draw_densities(feature)
        else:
            self._draw_histograms(feature)
        if (missing_fraction := np.isnan(feature.values).mean()) > 0.1:
            self._add_footnote("plot.likelihoods.missing", fraction=missing_fraction)
        if (zero_fraction := np.mean(feature.values == 0)) > 0.3:
            self._add_footnote("plot.likelihoods.zeros", fraction=zero_fraction)

    def _draw_histograms(self, feature: NumericFeature) -> None:
        ax = self._ax
        axis = build_numeric_axis(feature, margin=0.03)
        axis.apply_to(ax, "x", self._translator, self._width)
        ax.tick_params(labelsize=8)
        if axis.linear_width:
            edges = axis.compute_cell_edges(_choose_bin_count(feature.values))
            self._add_footnote("plot.axes.asinh_scale")
        else:
            edges = _compute_bin_edges(feature.values, axis.lower, axis.upper)
            ax.set_xlim(edges[0], edges[-1])
        frequencies = self._compute_histograms(feature.values, edges)
        x = edges.repeat(2)
        outlines = np.pad(frequencies.repeat(2, axis=1), ((0, 0), (1, 1)))
        if self._is_stacked:
            self._draw_ridgelines(x, outlines / outlines.max(axis=1, keepdims=True, initial=_TINY))
            return
        for class_index, outline in zip(self._class_indices, outlines, strict=True):
            color = get_class_color(class_index)
            ax.plot(x, outline, color=color, ls=get_class_line_style(class_index), lw=1.2)
            ax.fill_between(x, outline, color=color, alpha=0.16, lw=0)
        ax.set_ylim(bottom=0)

    def _draw_densities(self, feature: NumericFeature) -> None:
        ax = self._ax
        lower, upper = compute_feature_limits(feature, margin=0.15)
        x = _choose_curve_points(feature, lower, upper)
        densities = np.exp(feature.score_values(x)).T[self._class_indices]
        peaks = np.maximum(densities.max(axis=1), np.finfo(float).tiny)
        ax.set_xlim(-0.6 if feature.is_integer and lower < 0 else lower, upper)
        ax.xaxis.set_major_locator(MaxNLocator(4, integer=feature.is_integer))
        if self._is_stacked:
            self._draw_ridgelines(x, densities / peaks[:, None])
            return

        has_markers = feature.is_integer and len(x) < 40
        for class_index, density in zip(self._class_indices, densities, strict=True):
            ax.plot(
                x,
                density,
                color=get_class_color(class_index),
                linestyle=get_class_line_style(class_index),
                marker=get_class_marker(class_index) if has_markers else "",
                markersize=4,
            )
        edges = _compute_bin_edges(feature.values, lower, upper)
        histograms = self._compute_histograms(feature.values, edges) / np.diff(edges)
        for class_index, histogram in zip(self._class_indices, histograms, strict=True):
            color = get_class_color(class_index)
            ax.stairs(histogram, edges, fill=True, color=color, alpha=0.16, lw=0)

        median_peak = np.sort(peaks)[(len(peaks) - 1) // 2]
        y_limit = 1.3 * min(peaks.max(), _MAX_PEAK_RATIO * median_peak)
        ax.set_ylim(0, y_limit)
        if not feature.is_integer:
            ax.set_ylabel(self._translator.translate("plot.likelihoods.density"), fontsize=8)
        ax.yaxis.set_major_formatter("{x:.3g}")
        if peaks.max() > y_limit:
            self._add_footnote("plot.likelihoods.peak_clipped")

    def _compute_histograms(self, values: Array, edges: Array) -> Array:
        """Return the fraction of each class's observed values in each bin."""
        y_true = self._data.sample.y_true
        histograms = []
        for class_index in self._class_indices:
            class_values = values[~np.isnan(values) & (y_true == class_index)]
            counts, _ = np.histogram(class_values, edges)
            histograms.append(counts / max(len(class_values), 1))
        return np.array(histograms)

    def _draw_categories(self, feature: DiscreteFeature) -> None:
        log_probs = feature.log_probs[np.ix_(self._class_indices, feature.select_categories())]
        probabilities = np.exp(log_probs)
        self._set_category_ticks(feature.get_category_labels(self._translator))
        if self._is_stacked:
            self._draw_stacked_bars(probabilities / probabilities.max(initial=_TINY))
        else:
            bar_width = 0.8 / len(self._class_indices)
            for index, class_index in enumerate(self._class_indices):
                x, heights = _outline_bars(probabilities[index], index * bar_width - 0.4, bar_width)
                self._ax.fill_between(x, heights, color=get_class_color(class_index), lw=0)
            self._ax.set_ylim(bottom=0)
        self._footnotes.append(feature.describe_category_limit(self._translator))

    def _draw_terms(self, feature: TermFeature) -> None:
        ax = self._ax
        max_count = max(self._width // 4.1, min(2 * len(self._class_indices), self._width // 2))
        terms = select_top_terms(feature, self._data, self._class_indices, int(max_count))
        if not terms:
            draw_placeholder(ax, self._translator.translate("plot.likelihoods.no_terms"))
            return
        probabilities = feature.get_probabilities(terms)[self._class_indices]
        self._set_category_ticks(terms)
        if feature.term_count:
            key = "plot.likelihoods.term_subset"
            self._add_footnote(key, count=len(terms), total=feature.term_count)
        else:
            self._add_footnote("plot.likelihoods.term_count", count=len(terms))
        if self._is_stacked:
            self._draw_stacked_bars(probabilities / probabilities.max(axis=0, initial=_TINY))
            self._add_footnote("plot.likelihoods.terms_normalized")
            return

        x = np.arange(len(terms))
        ax.vlines(x, probabilities.min(axis=0), probabilities.max(axis=0), color="#BBBBBB", lw=1)
        for class_index, heights in zip(self._class_indices, probabilities, strict=True):
            color = get_class_color(class_index)
            ax.plot(x, heights, ls="", color=color, marker=get_class_marker(class_index), ms=5)
        if 0 < 100 * probabilities.min() < probabilities.max():
            ax.set_yscale("log")
            ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            ax.yaxis.set_minor_formatter(NullFormatter())

    def _set_category_ticks(self, names: list[str]) -> None:
        set_x_tick_labels(self._ax, [format_label(name, 22) for name in names], self._width)
        self._ax.set_xlim(-0.6, len(names) - 0.4)

    def _draw_stacked_bars(self, heights: Array) -> None:
        self._draw_ridgelines(*_outline_bars(heights, offset=-0.4, width=0.8))

    def _draw_ridgelines(self, x: Array, heights: Array) -> None:
        """Draw each row of `heights`, which are at most 1, on its own baseline."""
        for index, class_index in enumerate(self._class_indices):
            color = get_class_color(class_index)
            self._ax.fill_between(x, -index, 0.85 * heights[index] - index, color=color, lw=0.4)


def _choose_curve_points(feature: NumericFeature, lower: float, upper: float) -> Array:
    # Including observed values keeps a narrow peak from falling between two points.
    observed_values = feature.values[:: len(feature.values) // 200 + 1]
    points = np.union1d(np.linspace(lower, upper, _CURVE_POINT_COUNT), observed_values)
    points = points[(points >= lower) & (points <= upper)]
    return np.unique(np.rint(points[points >= -0.5])) if feature.is_integer else points


def _choose_bin_count(values: Array) -> int:
    observed_count = np.count_nonzero(~np.isnan(values))
    return int(min(MAX_HISTOGRAM_BIN_COUNT, 3 + 1.3 * np.sqrt(observed_count)))


def _compute_bin_edges(values: Array, lower: float, upper: float) -> Array:
    bin_width = (upper - lower) / _choose_bin_count(values)
    if is_integer_valued(values):  # every bin must cover the same number of integers
        bin_width = np.ceil(bin_width)
        lower = np.ceil(lower) - 0.5
    return np.asarray(lower + bin_width * np.arange(np.ceil((upper - lower) / bin_width) + 1))


def _outline_bars(heights: Array, offset: float, width: float) -> tuple[Array, Array]:
    """Return bars along the last axis as one polygon, which draws much faster than patches."""
    x = np.arange(heights.shape[-1])[:, None] + offset + np.array([0, 0, width, width])
    y = heights[..., None] * np.array([0, 1, 1, 0])
    return x.ravel(), y.reshape(*heights.shape[:-1], -1)
