"""The dependency graph of a semi-naive model."""

from collections import Counter
from typing import Any

from matplotlib.axes import Axes

from tallybayes.explanation.frames import format_column_name
from tallybayes.i18n import Translator
from tallybayes.model.model import Model
from tallybayes.plot._canvas import NothingToDraw
from tallybayes.plot._captions import build_caption, create_translator, format_names
from tallybayes.plot.data import get_fitted_model
from tallybayes.plot.network import draw_graph

_MAX_COLUMN_COUNT = 40

type _NamedEdge = tuple[str, str]


def draw_structure(
    model: Any, *, target: str | None = None, lang: str = "en", ax: Axes | None = None
) -> Axes:
    """Draw the dependency graph of a TAN, SPODE or KDB model.

    Parameters
    ----------
    model : estimator
        A fitted `TAN`, `SPODE` or `KDB`.
    target : str, optional
        The label of the class node. By default, "class" in the figure's language.
    lang : {"en", "zh"}, default="en"
        The language of the text.
    ax : Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes
        The axes of the graph.

    Examples
    --------
    >>> import tallybayes as tb
    >>> model = tb.TAN().fit({"sky": list("aabb"), "wind": list("ccdd")}, [0, 1, 0, 1])
    >>> sorted(text.get_text() for text in draw_structure(model, target="play").texts)
    ['play', 'sky', 'wind']
    """
    translator = create_translator(lang)
    all_columns, edges = _get_dependency_graph(get_fitted_model(model))
    if edges:
        all_columns = _sort_breadth_first(edges)
    columns = all_columns[:_MAX_COLUMN_COUNT]

    class_node = target or translator.translate("plot.structure.class_node")
    while class_node in columns:
        class_node += "*"
    class_edges = [(class_node, column) for column in columns]
    drawn_edges = [edge for edge in edges if set(edge) <= set(columns)]
    title = translator.translate("plot.structure.title")
    if len(columns) < len(all_columns):
        title = translator.translate(
            "plot.structure.subset", title=title, count=len(columns), total=len(all_columns)
        )
    ax = draw_graph(
        ax,
        [class_node, *columns],
        class_edges + drawn_edges,
        title=title,
        marked=[class_node],
        faint=class_edges,
    )
    ax.set_label(build_caption(translator, *_describe_edges(edges, translator)))
    return ax


def _get_dependency_graph(model: Model) -> tuple[list[str], list[_NamedEdge]]:
    """Return the names of the columns that belong to a graph, and its (parent, child) edges."""

    def get_name(column_index: int) -> str:
        return format_column_name(model.column_names, column_index)

    columns: list[str] = []
    edges: list[_NamedEdge] = []
    for likelihood in model.likelihoods:
        index_pairs = likelihood.get_dependency_edges()
        if index_pairs is not None:
            columns += map(get_name, likelihood.columns)
            edges += [(get_name(parent), get_name(child)) for parent, child in index_pairs]
    if not columns:
        raise NothingToDraw("plot.errors.no_structure")
    return columns, edges


def _sort_breadth_first(edges: list[_NamedEdge]) -> list[str]:
    """Order the nodes from the roots, so that every prefix includes a parent of each non-root."""
    children = {child for _, child in edges}
    queue = list(dict.fromkeys(parent for parent, _ in edges if parent not in children))
    for node in queue:
        queue += [child for parent, child in edges if parent == node and child not in queue]
    return queue


def _describe_edges(edges: list[_NamedEdge], translator: Translator) -> list[str]:
    if not edges:
        return [translator.translate("plot.structure.no_edges")]
    ((parent, child_count),) = Counter(parent for parent, _ in edges).most_common(1)
    name = format_names(translator, [parent])
    return [
        translator.translate("plot.structure.edge_count", count=len(edges)),
        translator.translate("plot.structure.largest_parent", name=name, count=child_count),
    ]
