"""The range, scale and ticks of one axis, and the coordinates of the sampled rows on it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from tallybayes.i18n import Translator
from tallybayes.kernels.jit import Array
from tallybayes.plot._features import ColumnFeature, DiscreteFeature, NumericFeature
from tallybayes.plot._text import format_label, set_x_tick_labels

_GRID_CELL_COUNT = 240
_MAX_UNJITTERED_ROW_COUNT = 200
_JITTER_HALF_WIDTH = 0.38


@dataclass(frozen=True)
class AxisSpec:
    """A linear, asinh or categorical axis from `lower` to `upper`."""

    label: str
    lower: float
    upper: float
    coordinates: Array  # of the sampled rows; NaN for a row that is not drawn
    linear_width: float | None = None  # of an asinh scale; None for a linear one
    tick_labels: tuple[str, ...] = ()  # of the categories at 0, 1, 2, ...

    def compute_cell_edges(self, cell_count: int = _GRID_CELL_COUNT) -> Array:
        """Return the edges of about `cell_count` cells of equal drawn width.

        On a categorical axis, no cell spans two categories.
        """
        if self.linear_width:
            start, stop = np.arcsinh(np.array([self.lower, self.upper]) / self.linear_width)
            return np.asarray(self.linear_width * np.sinh(np.linspace(start, stop, cell_count + 1)))
        if self.tick_labels:
            cell_count -= cell_count % len(self.tick_labels)
        return np.linspace(self.lower, self.upper, cell_count + 1)

    def compute_cell_centers(self) -> Array:
        """Return the centers of the default cells."""
        edges = self.compute_cell_edges()
        return np.asarray(edges[1:] / 2 + edges[:-1] / 2)

    def get_visible_mask(self) -> Array:
        """Return whether each sampled row is within the axis limits."""
        return (self.coordinates >= self.lower) & (self.coordinates <= self.upper)

    def apply_to(
        self, ax: Axes, direction: Literal["x", "y"], translator: Translator, length: float = 50
    ) -> None:
        """Configure the x- or y-axis of `ax`, which is `length` characters long."""
        axis = ax.xaxis if direction == "x" else ax.yaxis
        label = self.label
        if self.linear_width:
            set_scale = ax.set_xscale if direction == "x" else ax.set_yscale
            set_scale("asinh", linear_width=self.linear_width)
            self._set_asinh_ticks(axis, self.linear_width, length)
            scale_name = translator.translate("plot.axes.asinh_scale")
            label = translator.translate("plot.parenthesized", text=label, detail=scale_name)
        elif self.tick_labels and direction == "x":
            set_x_tick_labels(ax, self.tick_labels, length)
        elif self.tick_labels:
            ax.set_yticks(range(len(self.tick_labels)), self.tick_labels)
        else:
            locator = MaxNLocator(int(length // 8), steps=[1, 2, 5, 10], min_n_ticks=3)
            axis.set_major_locator(locator)
            if direction == "x" and self._has_offset_text():
                axis.labelpad = 14
        ax.set(**{f"{direction}lim": (self.lower, self.upper), f"{direction}label": label})
        ax.tick_params(labelsize=8 if len(self.tick_labels) > 12 else 9)

    def _set_asinh_ticks(self, axis: Axis, linear_width: float, length: float) -> None:
        """Put ticks at 0 and at as many powers of ten as fit."""
        magnitude = max(self.upper, -self.lower, linear_width)
        decade_count = int(np.log10(magnitude / linear_width)) + 1
        sign_count = 2 if self.lower < -linear_width else 1
        step = 1 + decade_count * sign_count // max(int(length // 7), 3)
        powers = linear_width * 10.0 ** np.arange(step - 1, decade_count, step)
        ticks = [tick for tick in (0, *powers, *-powers) if self.lower <= tick <= self.upper]
        axis.set_ticks(ticks, [f"{tick:g}" for tick in ticks])
        axis.set_ticks([], minor=True)

    def _has_offset_text(self) -> bool:
        """Return whether Matplotlib may write a factor or offset, such as "1e9", by the axis."""
        magnitude = max(-self.lower, self.upper)
        return not (1e-4 < magnitude < 1e6 and self.upper - self.lower > magnitude / 1000)


def compute_robust_limits(values: Array, margin: float) -> tuple[float, float]:
    """Return axis limits that exclude extreme outliers, padded by the fraction `margin`."""
    observed = values[~np.isnan(values)]
    lower, low_percentile, high_percentile, upper = np.quantile(
        observed if len(observed) else [0], [0, 0.01, 0.99, 1]
    )
    if half_range := (high_percentile - low_percentile) / 2:
        lower = max(lower, low_percentile - half_range)
        upper = min(upper, high_percentile + half_range)
    padding = margin * (upper - lower) or abs(upper) / 10 or 1
    return float(lower - padding), float(upper + padding)


def compute_feature_limits(feature: NumericFeature, margin: float) -> tuple[float, float]:
    """Return robust axis limits within the support of the feature's distribution."""
    lower, upper = compute_robust_limits(feature.values, margin)
    if feature.is_positive:
        lower = max(lower, float(np.nanmin(feature.values)) / 2)
    return lower, upper


def is_integer_valued(values: Array) -> bool:
    """Return whether all `values` are integers or NaN."""
    return np.array_equal(values, np.rint(values), equal_nan=True)


def build_numeric_axis(feature: NumericFeature, margin: float = 0.06) -> AxisSpec:
    """Return a linear axis, or an asinh axis if most values would be compressed near 0."""
    label = format_label(feature.name)
    values = feature.values
    lower, upper = compute_feature_limits(feature, margin)
    magnitudes = np.abs(values[~np.isnan(values)])
    if not magnitudes.any() or np.quantile(magnitudes, 0.75) > (upper - lower) / 10:
        return AxisSpec(label, lower, upper, values)
    small_magnitude = max(np.quantile(magnitudes[magnitudes > 0], 0.25), (upper - lower) / 1e6)
    linear_width = float(10 ** np.floor(np.log10(small_magnitude)))
    lower = max(lower, np.nanmin(values) - linear_width / 2)
    upper = max(upper, np.nanmax(values) * 1.2)
    return AxisSpec(label, lower, upper, values, linear_width)


def build_categorical_axis(
    label: str, codes: Array, drawn_codes: Array, names: Sequence[object], seed: int
) -> AxisSpec:
    """Return an axis with one tick for each of the sorted `drawn_codes`, and jittered rows."""
    tick_indices = np.searchsorted(drawn_codes, codes)
    coordinates = _add_jitter(np.where(np.isin(codes, drawn_codes), tick_indices, np.nan), seed)
    tick_labels = tuple(format_label(name, 22) for name in names)
    return AxisSpec(label, -0.5, len(names) - 0.5, coordinates, tick_labels=tick_labels)


def build_feature_axis(
    feature: ColumnFeature, translator: Translator, *, seed: int = 0, show_rows: bool = False
) -> tuple[AxisSpec, Array]:
    """Return the axis of `feature`, and the feature's value at each cell center."""
    if isinstance(feature, NumericFeature):
        axis = build_numeric_axis(feature)
        if show_rows and _needs_jitter(axis):
            detail = translator.translate("plot.axes.jittered")
            label = translator.translate("plot.parenthesized", text=axis.label, detail=detail)
            axis = replace(axis, label=label, coordinates=_add_jitter(axis.coordinates, seed))
        return axis, axis.compute_cell_centers()

    assert isinstance(feature, DiscreteFeature)
    label = format_label(feature.name)
    if detail := feature.describe_category_limit(translator):
        label = translator.translate("plot.parenthesized", text=label, detail=detail)
    drawn_codes = feature.select_categories()
    names = feature.get_category_labels(translator)
    axis = build_categorical_axis(label, feature.values, drawn_codes, names, seed)
    return axis, drawn_codes[np.rint(axis.compute_cell_centers()).astype(np.intp)]


def _needs_jitter(axis: AxisSpec) -> bool:
    """Return whether many rows would be drawn on the same few integers."""
    return (
        len(axis.coordinates) > _MAX_UNJITTERED_ROW_COUNT
        and 6 < axis.upper - axis.lower < 40
        and not axis.linear_width
        and is_integer_valued(axis.coordinates)
    )


def _add_jitter(coordinates: Array, seed: int) -> Array:
    rng = np.random.default_rng(seed)
    return coordinates + rng.uniform(-_JITTER_HALF_WIDTH, _JITTER_HALF_WIDTH, len(coordinates))
