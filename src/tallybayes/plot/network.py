"""Drawings of a directed acyclic graph, and of a Bayesian network with its posteriors."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch, Rectangle
from matplotlib.path import Path

from tallybayes.exceptions import InputError
from tallybayes.i18n import Message
from tallybayes.network import BayesianNetwork
from tallybayes.plot._canvas import Canvas
from tallybayes.plot._graph_layout import NODE_SPACING, Edge, GraphLayout, compute_layout
from tallybayes.plot._style import get_class_color
from tallybayes.plot._text import format_label, measure_width
from tallybayes.plot.saving import save_drawing

__all__ = ["draw_graph", "draw_network", "save_drawing"]

_MAX_NODE_COUNT = 1000
_MAX_EDGE_COUNT = 3000
_MAX_BAR_COUNT = 8
_MAX_FIGURE_INCHES = 60.0
_MAX_SCALE = 1.3  # on the caller's axes

# Lengths are in inches at this font size.
_FONT_SIZE = 9.0
_CHARACTER_WIDTH = 0.078
_LINE_HEIGHT = 0.19
_ARROWHEAD_LENGTH = 0.08
_HEADER_LINE_COUNT = 1.3


def draw_network(
    network: BayesianNetwork,
    evidence: Mapping[Any, Any] | None = None,
    *,
    posteriors: bool | Mapping[Any, Mapping[Any, float]] = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw a Bayesian network with the posterior distribution of each variable.

    Parameters
    ----------
    network : BayesianNetwork
        The network to draw.
    evidence : dict, optional
        The observed state of some variables, which are highlighted.
    posteriors : bool or dict, default=True
        True computes exact marginals, and False draws only the graph. A dict gives the
        distribution of each variable, as `approximate_marginals` returns it.
    ax : Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The axes of the graph.

    Examples
    --------
    >>> import tallybayes as tb
    >>> table = {"rain": ["yes", "no"] * 20, "wet": ["yes", "no"] * 20}
    >>> ax = draw_network(tb.learn_network(table), posteriors=False)
    >>> sorted(text.get_text() for text in ax.texts)
    ['rain', 'wet']
    """
    marginals = network.marginals(evidence) if posteriors is True else posteriors or None
    observed = network.observed(evidence)
    return draw_graph(ax, network.nodes, network.edges, marked=observed, bars=marginals)


def draw_graph(
    ax: Axes | None,
    nodes: Sequence[Hashable],
    edges: Iterable[Edge],
    *,
    title: str = "",
    marked: Collection[Hashable] = (),
    faint: Collection[Edge] = (),
    bars: Mapping[Any, Mapping[Any, float]] | None = None,
) -> Axes:
    """Draw a directed acyclic graph with each node below its parents.

    Parameters
    ----------
    ax : Axes or None
        The axes to draw on. With None, a figure of the required size is created.
    nodes : sequence
        The node names, at most 1,000.
    edges : iterable of (parent, child)
        The edges, at most 3,000.
    title : str, default=""
        The title of the figure.
    marked : collection, optional
        Nodes to highlight.
    faint : collection of (parent, child), optional
        Those `edges` to draw light and straight, such as the edges from a class to every feature.
    bars : dict, optional
        For some nodes, the probability of each state.

    Returns
    -------
    Axes
        The axes of the graph.

    Examples
    --------
    >>> parent, child = draw_graph(None, ["rain", "wet"], [("rain", "wet")]).texts
    >>> bool(parent.get_position()[1] > child.get_position()[1])
    True
    """
    edges = list(edges)
    faint_edges = set(faint)
    if len(nodes) > _MAX_NODE_COUNT or len(edges) > _MAX_EDGE_COUNT:
        raise InputError(
            "plot.errors.graph_too_large",
            node_count=len(nodes),
            edge_count=len(edges),
            max_node_count=_MAX_NODE_COUNT,
            max_edge_count=_MAX_EDGE_COUNT,
        )
    marginals = bars or {}
    boxes = [_NodeBox.from_node(node, marginals.get(node, {}), node in marked) for node in nodes]
    layout = compute_layout(nodes, edges, faint_edges, [(box.width, box.height) for box in boxes])
    canvas, scale = _create_canvas(ax, layout)
    ax = canvas.axes[0]
    for edge, route in zip(edges, layout.routes, strict=True):
        is_faint = edge in faint_edges
        arrow = FancyArrowPatch(
            path=_build_edge_path(layout, route, is_straight=is_faint),
            arrowstyle="-|>",
            mutation_scale=9 * scale,
            shrinkA=0,
            shrinkB=0,
            linewidth=0.8 * scale,
            color="#CCCCCC" if is_faint else "#444444",
            zorder=1 if is_faint else 2,
        )
        ax.add_artist(arrow).set_in_layout(False)
    for index, box in enumerate(boxes):
        box.draw(ax, layout.x[index] - box.width / 2, layout.y[index] + box.height / 2, scale)
    canvas.finish(title)
    return ax


def _create_canvas(ax: Axes | None, layout: GraphLayout) -> tuple[Canvas, float]:
    """Return a canvas that fits `layout`, and the factor for font sizes and line widths."""
    left = (layout.x - layout.widths / 2).min(initial=0)
    right = (layout.x + layout.widths / 2).max(initial=0)
    width = max(right - left + NODE_SPACING, 2.5)
    height = layout.total_height + NODE_SPACING
    scale = min(1.0, _MAX_FIGURE_INCHES / max(width, height))
    canvas = Canvas(ax, (width * scale + 0.1, height * scale + 0.1))
    ax = canvas.axes[0]
    if canvas.figure is None:
        extent = ax.get_window_extent()
        scale = min(_MAX_SCALE, min(extent.width / width, extent.height / height) / ax.figure.dpi)
    ax.set(xlim=((left + right - width) / 2, (left + right + width) / 2), aspect="equal")
    ax.set_ylim(NODE_SPACING / 2 - height, NODE_SPACING / 2)
    ax.set_axis_off()
    return canvas, scale


@dataclass
class _NodeBox:
    """A node's label, above a bar for the probability of each state."""

    label: str
    bars: list[tuple[str, float]]
    is_highlighted: bool

    @classmethod
    def from_node(
        cls, node: Hashable, probabilities: Mapping[Any, float], is_highlighted: bool
    ) -> _NodeBox:
        """Create the box of `node`, merging its least probable states if it has too many."""
        bars = list(probabilities.items())
        if len(bars) > _MAX_BAR_COUNT:
            ranking = sorted(probabilities, key=lambda state: -probabilities[state])
            merged_states = set(ranking[_MAX_BAR_COUNT - 1 :])
            merged_probability = sum(value for state, value in bars if state in merged_states)
            bars = [(state, value) for state, value in bars if state not in merged_states]
            merged_label = Message("plot.network.other_states", count=len(merged_states))
            bars.append((merged_label, merged_probability))
        labeled_bars = [(format_label(state, 16), probability) for state, probability in bars]
        return cls(format_label(node, 24), labeled_bars, is_highlighted)

    @property
    def width(self) -> float:
        """The width in inches, including a percentage beside each state."""
        bar_widths = [measure_width(state) + 6 for state, _ in self.bars]
        character_count = max([measure_width(self.label), *bar_widths])
        uppercase_count = sum(map(str.isupper, self.label))
        return _CHARACTER_WIDTH * (character_count + 0.15 * uppercase_count + 2)

    @property
    def height(self) -> float:
        """The height in inches."""
        return _LINE_HEIGHT * (len(self.bars) + _HEADER_LINE_COUNT)

    def draw(self, ax: Axes, left: float, top: float, scale: float) -> None:
        """Draw the box with its top-left corner at (`left`, `top`)."""
        color = get_class_color(int(self.is_highlighted))
        box_width = self.width

        def add_rectangle(line: float, width: float, height: float, **style: Any) -> None:
            corner = (left, top - line * _LINE_HEIGHT)
            rectangle = Rectangle(corner, width, -height, zorder=3, **style)
            ax.add_artist(rectangle).set_in_layout(False)

        def add_text(line: float, offset: float, text: str, alignment: str, size: float) -> None:
            position = (left + offset, top - line * _LINE_HEIGHT)
            ax.text(
                *position, text, ha=alignment, va="center", size=size, zorder=4, in_layout=False
            )

        border_width = 2 * scale if self.is_highlighted else scale
        add_rectangle(0, box_width, self.height, fc="white", ec=color, lw=border_width)
        add_rectangle(0, box_width, _HEADER_LINE_COUNT * _LINE_HEIGHT, fc=color, alpha=0.12, lw=0)
        add_text(0.68, box_width / 2, self.label, "center", _FONT_SIZE * scale)
        state_font_size = (_FONT_SIZE - 1) * scale
        padding = _CHARACTER_WIDTH / 2
        for index, (state, probability) in enumerate(self.bars):
            bar_width = box_width * probability
            add_rectangle(index + 1.38, bar_width, 0.84 * _LINE_HEIGHT, fc=color, alpha=0.35, lw=0)
            add_text(index + 1.82, padding, state, "left", state_font_size)
            percentage = _format_percentage(probability)
            add_text(index + 1.82, box_width - padding, percentage, "right", state_font_size)


def _format_percentage(probability: float) -> str:
    """Format `probability` without rounding it to 0% or 100%."""
    if probability in (0, 1):
        return f"{probability:.0%}"
    if probability < 0.001:
        return "<0.1%"
    return ">99.9%" if probability > 0.999 else f"{probability:.1%}"


def _build_edge_path(layout: GraphLayout, route: list[int], is_straight: bool) -> Path:
    """Return a path that is vertical within layers, with Bézier curves between them."""
    x = layout.x[route]
    y = layout.y[route]
    half_heights = layout.layer_half_heights[route]
    # Shift each end toward the side of its box that the edge comes from.
    for end, neighbor in (0, 1), (-1, -2):
        x[end] += 0.42 * layout.widths[route[end]] * np.tanh((x[neighbor] - x[end]) / 2)
    start_point = (x[0], y[0] - layout.heights[route[0]] / 2)
    end_point = (x[-1], y[-1] + layout.heights[route[-1]] / 2)
    if is_straight:
        return Path([start_point, end_point])

    points = [start_point]
    codes = [Path.MOVETO]
    for upper, lower in pairwise(range(len(route))):
        exit_y = y[upper] - half_heights[upper]
        entry_y = y[lower] + half_heights[lower] + _ARROWHEAD_LENGTH
        middle_y = (exit_y + entry_y) / 2
        points += [
            (x[upper], exit_y),
            (x[upper], middle_y),
            (x[lower], middle_y),
            (x[lower], entry_y),
        ]
        codes += [Path.LINETO, Path.CURVE4, Path.CURVE4, Path.CURVE4]
    return Path([*points, end_point], [*codes, Path.LINETO])
