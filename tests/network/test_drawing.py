"""Drawings of networks and other directed graphs."""

import io
from itertools import combinations

import pytest
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch

import tallybayes as tb
from tallybayes.plot import draw_graph, draw_network, draw_structure


def test_parents_are_above_children_and_labels_do_not_overlap(asia):
    ax = draw_network(asia, {"smoke": "yes"})
    heights = {text.get_text(): text.get_position()[1] for text in ax.texts}
    assert {"10.0%", "100%", *asia.nodes} <= heights.keys()
    assert all(heights[parent] > heights[child] for parent, child in asia.edges)
    assert sum(isinstance(patch, FancyArrowPatch) for patch in ax.patches) == len(asia.edges)
    ax.figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in ax.texts]
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))


@pytest.mark.filterwarnings("error")
def test_node_names_are_not_parsed_as_mathtext():
    ax = Figure().add_subplot()
    bars = {"天气": dict.fromkeys(range(20), 0.05)}
    assert draw_graph(ax, ["天气", r"$\oops$"], [("天气", r"$\oops$")], bars=bars) is ax
    ax.figure.savefig(io.BytesIO())
    assert {r"$\oops$", "(13 more)", "65.0%"} <= {text.get_text() for text in ax.texts}


def test_cyclic_graph_is_rejected():
    with pytest.raises(tb.InputError, match="cycle"):
        draw_graph(None, "ab", [("a", "b"), ("b", "a")])


def test_structure_without_edges_shows_its_columns():
    model = tb.KDB(k=0).fit({"wind": list("abab"), "sky": list("ccdd")}, [0, 1, 0, 1])
    ax = draw_structure(model)
    assert {"wind", "sky", "class"} <= {text.get_text() for text in ax.texts}
    assert "no edge" in ax.get_label()
