"""Layered (Sugiyama) layout of a directed acyclic graph. Lengths are in inches.

A vertex is either a node, or a dummy vertex where an edge crosses a layer. Dummy vertices are
numbered after the nodes.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
lazy from scipy.optimize import isotonic_regression

from tallybayes.exceptions import InputError
from tallybayes.kernels.jit import Array
from tallybayes.network.graph import get_children, sort_topologically

type Edge = tuple[Hashable, Hashable]

NODE_SPACING = 0.2

_DUMMY_WIDTH = 0.09
_MIN_LAYER_SPACING = 0.55
_ONE_SIDED_SWEEP_COUNT = 12
_TWO_SIDED_SWEEP_COUNT = 4


@dataclass(frozen=True)
class GraphLayout:
    """The center and size of each vertex. The top of the graph is at y = 0."""

    x: Array
    y: Array
    widths: Array
    heights: Array
    layer_half_heights: Array  # by vertex, half the height of its layer
    routes: list[list[int]]  # by edge, the vertices that it passes through
    total_height: float


def compute_layout(
    nodes: Sequence[Hashable],
    edges: list[Edge],
    straight_edges: set[Edge],
    node_sizes: Sequence[tuple[float, float]],
) -> GraphLayout:
    """Position `nodes`, of these widths and heights, so that each is below its parents."""
    layers, routes = _assign_layers(nodes, edges, straight_edges)
    vertex_count = sum(map(len, layers))
    sizes = np.zeros((vertex_count, 2))
    sizes[: len(nodes)] = np.reshape(node_sizes, (-1, 2))
    widths, heights = sizes.T
    x = _assign_x_coordinates(layers, routes, widths)

    # Wide graphs get more vertical space, or their edges would be nearly horizontal.
    layer_spacing = max(_MIN_LAYER_SPACING, 0.035 * float(np.ptp(x)) if vertex_count else 0)
    y = np.zeros(vertex_count)
    layer_half_heights = np.zeros(vertex_count)
    depth = 0.0
    for layer in layers:
        half_height = heights[layer].max() / 2
        layer_half_heights[layer] = half_height
        y[layer] = -depth - half_height
        depth = depth + 2 * half_height + layer_spacing
    total_height = max(depth - layer_spacing, 0)
    return GraphLayout(x, y, widths, heights, layer_half_heights, routes, total_height)


def _assign_layers(
    nodes: Sequence[Hashable], edges: list[Edge], straight_edges: set[Edge]
) -> tuple[list[list[int]], list[list[int]]]:
    """Return the vertices of each layer from the top, and the route of each edge."""
    node_indices = {node: index for index, node in enumerate(nodes)}
    if unknown_nodes := [node for edge in edges for node in edge if node not in node_indices]:
        raise InputError("plot.errors.unknown_nodes", names=list(dict.fromkeys(unknown_nodes)))
    parents: list[list[int]] = [[] for _ in nodes]
    for parent, child in edges:
        parents[node_indices[child]].append(node_indices[parent])
    depths = _compute_depths(parents, sort_topologically(parents, nodes))

    routes = []
    for edge in edges:
        source = node_indices[edge[0]]
        target = node_indices[edge[1]]
        crossed_depths = range(0)
        if edge not in straight_edges:
            crossed_depths = range(depths[source] + 1, depths[target])
        dummy_vertices = range(len(depths), len(depths) + len(crossed_depths))
        routes.append([source, *dummy_vertices, target])
        depths += crossed_depths
    layers: dict[int, list[int]] = {depth: [] for depth in sorted(set(depths))}
    for vertex, depth in enumerate(depths):
        layers[depth].append(vertex)
    return list(layers.values()), routes


def _compute_depths(parents: list[list[int]], topological_order: Sequence[int]) -> list[int]:
    """Return each node's layer: below its parents, in the first layer that is not full."""
    node_count = len(parents)
    max_layer_size = max(8, int(2 * node_count**0.5))
    depths = [0] * node_count
    layer_sizes = [0] * node_count
    for node in topological_order:
        if parents[node]:
            depth = 1 + max(depths[parent] for parent in parents[node])
            while layer_sizes[depth] >= max_layer_size:
                depth += 1
            depths[node] = depth
            layer_sizes[depth] += 1
    # Moving a node with more children than parents down shortens more edges than it lengthens.
    children = get_children(parents)
    for node in reversed(topological_order):
        if len(children[node]) > len(parents[node]):
            depths[node] = min(depths[child] for child in children[node]) - 1
    return depths


def _assign_x_coordinates(layers: list[list[int]], routes: list[list[int]], widths: Array) -> Array:
    """Apply the barycenter heuristic, which also reduces crossings, in alternating sweeps."""
    vertex_count = len(widths)
    segments = [segment for route in routes for segment in pairwise(route)]
    downward = np.array(segments, int).reshape(-1, 2)
    upward = downward[:, ::-1]
    slot_widths = np.where(widths > 0, widths + NODE_SPACING, _DUMMY_WIDTH)
    x = np.zeros(vertex_count)
    for sweep in range(_ONE_SIDED_SWEEP_COUNT + _TWO_SIDED_SWEEP_COUNT):
        is_bottom_up = sweep % 2 == 1
        if sweep >= _ONE_SIDED_SWEEP_COUNT:
            vertices, neighbors = np.vstack([downward, upward]).T
        else:
            vertices, neighbors = (downward if is_bottom_up else upward).T
        degrees = np.bincount(vertices, minlength=vertex_count)
        for layer in reversed(layers) if is_bottom_up else layers:
            neighbor_sums = np.bincount(vertices, x[neighbors], vertex_count)[layer]
            barycenters = neighbor_sums / np.maximum(degrees[layer], 1)
            targets = np.where(degrees[layer] > 0, barycenters, x[layer])
            order = np.lexsort((x[layer], targets))
            sorted_vertices = np.array(layer)[order]
            packed_x = np.cumsum(slot_widths[sorted_vertices]) - slot_widths[sorted_vertices] / 2
            # The least-squares positions that keep the order and do not overlap.
            x[sorted_vertices] = packed_x + isotonic_regression(targets[order] - packed_x).x
    return x - x.mean() if vertex_count else x
