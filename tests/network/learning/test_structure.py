"""Structure learning by hill climbing, K2 and PC-stable."""

import math
from functools import partial
from itertools import combinations, permutations

import numpy as np
import polars as pl
import pytest

import tallybayes as tb
from tallybayes.network.learning.constraints import EdgeConstraints
from tallybayes.network.learning.independence import IndependenceResult
from tallybayes.network.learning.pc import run_pc_stable

METHODS = ["hill-climbing", "k2", "pc"]


def get_skeleton(edges):
    return set(map(frozenset, edges))


def get_equivalence_class(edges):
    """Return the skeleton and the v-structures, which identify a Markov equivalence class."""
    skeleton = get_skeleton(edges)
    v_structures = {
        (frozenset([a, b]), child)
        for (a, child), (b, other_child) in combinations(edges, 2)
        if child == other_child and {a, b} not in skeleton
    }
    return skeleton, v_structures


def make_empty_constraints(node_count, max_parents):
    required = np.zeros((node_count, node_count), bool)
    return EdgeConstraints(required, np.eye(node_count, dtype=bool), max_parents)


def make_oracle_result(is_independent):
    return IndependenceResult(0, 0, float(is_independent), 0, 0)


def run_d_separation_oracle(network, columns):
    *observed, a, b = (network.nodes[column] for column in columns)
    return make_oracle_result(network.d_separated(a, b, observed))


def compute_bic(network, frame):
    arrays = map(network.array, network.nodes)
    parameter_count = sum(array.size - array.size // array.shape[-1] for array in arrays)
    return network.score_samples(frame).sum() - math.log(len(frame)) / 2 * parameter_count


@pytest.mark.parametrize("missing_fraction", [0, 0.15])
@pytest.mark.parametrize("params", [{}, {"score": "bdeu"}, {"method": "k2"}, {"method": "pc"}])
def test_equivalence_class_is_recovered(diamond, mask_values, params, missing_fraction):
    edges, frame = diamond
    network = tb.learn_network(mask_values(frame, missing_fraction), **params)
    assert get_equivalence_class(network.edges) == get_equivalence_class(edges)
    assert network.nodes == frame.columns


@pytest.mark.parametrize("method", METHODS)
def test_constraints_are_satisfied(diamond, method):
    _, frame = diamond
    forbidden = [("a", "b"), ("d", "e"), ("e", "d")]
    network = tb.learn_network(
        frame, method, required=[("a", "f")], forbidden=forbidden, max_parents=1
    )
    assert ("a", "f") in network.edges
    assert not set(forbidden) & set(network.edges)
    assert max(len(network.parents(node)) for node in network.nodes) == 1


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("data", [{"a": [1]}, {"a": [1, 1], "b": ["x", None]}, np.eye(3)])
def test_degenerate_tables_give_normalized_networks(method, data):
    marginals = tb.learn_network(data, method).marginals()
    assert all(sum(posterior.values()) == pytest.approx(1) for posterior in marginals.values())


def test_tabu_search_terminates_for_any_list_length(diamond):
    edges, frame = diamond
    network = tb.learn_network(frame, tabu=10**12)
    assert get_equivalence_class(network.edges) == get_equivalence_class(edges)


def test_tabu_search_escapes_local_optima(make_random_network):
    improvements = []
    for seed in range(5):
        source = make_random_network(
            seed, node_count=9, zero_fraction=0, min_cardinality=2, density=0.3
        )
        frame = source.sample(3000, seed=0)
        tabu_score = compute_bic(tb.learn_network(frame, alpha=0), frame)
        greedy_score = compute_bic(tb.learn_network(frame, tabu=0, alpha=0), frame)
        improvements.append(tabu_score - greedy_score)
    assert min(improvements) > -1e-6
    assert max(improvements) > 1


@pytest.mark.parametrize("score", ["bic", "bdeu", "k2"])
def test_score_neutral_edges_are_removed(asia, score):
    for seed in range(4):
        frame = asia.sample(300, seed=seed).with_columns(constant=pl.lit("x"), copy=pl.col("lung"))
        network = tb.learn_network(frame, score=score)
        assert network.markov_blanket("constant") == []
        if score != "bdeu":  # a duplicate parent changes the BDeu prior, and can improve the score
            assert not any({"lung", "copy"} <= set(network.parents(node)) for node in network.nodes)


def test_pc_with_oracle_finds_equivalence_class(make_random_network):
    for seed in range(60):
        network = make_random_network(seed, density=0.4)
        oracle = partial(run_d_separation_oracle, network)
        adjacency = run_pc_stable(oracle, make_empty_constraints(7, 7), 0.5, 7)
        nodes = network.nodes
        edges = [(nodes[parent], nodes[child]) for child, parent in np.argwhere(adjacency)]
        assert get_equivalence_class(edges) == get_equivalence_class(network.edges)


def test_pc_skeleton_is_independent_of_column_order(diamond):
    _, samples = diamond
    frame = samples.head(150)
    skeletons = [
        get_skeleton(tb.learn_network(frame.select(order), "pc").edges)
        for order in list(permutations(frame.columns))[::97]
    ]
    assert all(skeleton == skeletons[0] for skeleton in skeletons)


def test_pc_rejects_excessive_test_count():
    def run_star_oracle(columns):
        return make_oracle_result(0 not in columns[-2:])

    with pytest.raises(tb.InputError, match="Use max_given=1"):
        run_pc_stable(run_star_oracle, make_empty_constraints(300, 30), 0.5, 3)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"method": "hill"}, "not a method"),
        ({"score": "aic"}, "not a score"),
        ({"method": "pc", "score": "bic"}, "score does not apply"),
        ({"order": ["a", "b"]}, "order does not apply"),
        ({"method": "k2", "order": ["a"]}, "every column once"),
        ({"method": "k2", "required": [("b", "a")]}, "contradicts the order"),
        ({"required": [("a", "b"), ("b", "a")]}, "cycle"),
        ({"required": [("a", "b")], "forbidden": [("a", "b")]}, "both required and forbidden"),
        ({"required": [("a", "b")], "max_parents": 0}, "more than 0 parent"),
        ({"forbidden": [("a", "z")]}, '"z" is not a column'),
        ({"alpha": -1}, r"alpha must be in \[0, 1e\+12\], got -1"),
        ({"alpha": 1, "ess": 1}, "only one"),
        ({"data": {"x": np.linspace(0, 1, 50)}}, 'column "x".*into bins'),
        ({"data": {"x": [None, None]}}, "all values are missing"),
        ({"data": {"x": []}}, "needs rows"),
        ({"data": "rows.csv"}, "read_table"),
    ],
)
def test_invalid_arguments_raise_input_error(params, message):
    arguments = {"data": {"a": list("xxxy"), "b": [10, 10, 20, 20]}} | params
    with pytest.raises(tb.InputError, match=message):
        tb.learn_network(**arguments)
