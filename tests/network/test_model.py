"""Construction of `BayesianNetwork`, its graph queries and its input validation."""

import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import tallybayes as tb


def test_d_separation_equals_conditional_independence(make_random_network, compute_joint):
    for seed in range(5):
        network = make_random_network(seed, node_count=5, zero_fraction=0, min_cardinality=2)
        joint = compute_joint(network)
        nodes = network.nodes
        for a, b in combinations(range(5), 2):
            others = sorted(set(range(5)) - {a, b})
            for observed in (subset for size in range(4) for subset in combinations(others, size)):
                pair = np.einsum(joint, range(5), [*observed, a, b])
                pair = pair / pair.sum(axis=(-1, -2), keepdims=True)
                factorized = pair.sum(-1, keepdims=True) * pair.sum(-2, keepdims=True)
                is_separated = network.d_separated(nodes[a], nodes[b], [nodes[i] for i in observed])
                assert is_separated == np.allclose(pair, factorized, atol=1e-12, rtol=0)


def test_markov_blanket_has_parents_children_and_co_parents(asia):
    assert asia.markov_blanket("lung") == ["tub", "smoke", "either"]


def test_table_round_trips_through_constructor(asia):
    assert asia.table("dysp")["no", "yes"]["yes"] == 0.7
    rebuilt = tb.BayesianNetwork(asia.edges, {node: asia.table(node) for node in asia.nodes})
    expected = asia.query("lung", {"dysp": "yes"})
    assert rebuilt.query("lung", {"dysp": "yes"}) == pytest.approx(expected)


def test_network_with_cached_trees_pickles(asia):
    expected = asia.query("lung", {"dysp": "yes"})
    assert pickle.loads(pickle.dumps(asia)).query("lung", {"dysp": "yes"}) == expected


def test_states_omitted_from_a_row_have_probability_zero():
    network = tb.BayesianNetwork([("a", "b")], {"a": [0.2, 0.8], "b": {0: {"x": 1}, 1: {"y": 1}}})
    assert network.query("b") == pytest.approx({"x": 0.2, "y": 0.8})


def test_predict_proba_accepts_zero_rows(asia):
    assert asia.predict_proba(asia.sample(0), "lung").shape == (0, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda net: net.marginals({"smok": "yes"}), 'not a variable. Did you mean "smoke"'),
        (lambda net: net.marginals({"smoke": 0}), '"0" is not a state of "smoke"'),
        (lambda net: net.marginals({"smoke": ["yes"]}), "not a state"),
        (lambda net: net.marginals(["smoke"]), "evidence must be a mapping"),
        (lambda net: net.query(["lung", "lung"]), "no duplicates"),
        (lambda net: net.sample(-1), "n must be an integer of at least 0, got -1"),
        (lambda net: net.sample(10**12), "Sample in batches"),
        (lambda net: net.d_separated("lung", "tub", "tub"), "and in the conditioning set"),
        (lambda net: net.predict({"xray": ["no", "odd"]}, "lung"), 'column "xray", row 2: "odd"'),
        (lambda net: net.predict(pd.DataFrame({"x": [1]}), "lung"), "No column"),
        (
            lambda net: tb.BayesianNetwork(net.edges).marginals(),
            "no conditional probability tables",
        ),
        (lambda net: tb.BayesianNetwork([*net.edges, ("dysp", "asia")]), "cycle"),
        (lambda _: tb.BayesianNetwork(("ab", "cd")), "An edge must be a pair"),
        (lambda _: tb.BayesianNetwork([], {"a": [0.5, 0.6]}), "sums to 1.1"),
        (lambda _: tb.BayesianNetwork([], {"a": [np.nan, 1]}), r"outside \[0, 1\]"),
        (lambda _: tb.BayesianNetwork([("a", "b")], {"a": [1]}), 'no table for "b"'),
        (lambda _: tb.BayesianNetwork([(0, 1)], {0: [0, 1], 1: [0, 1]}), "has the shape"),
        (lambda _: tb.BayesianNetwork([(0, 1)], {0: [0, 1], 1: {0: [1]}}), 'lacks the row for "1"'),
    ],
)
def test_invalid_arguments_raise_input_error(asia, call, message):
    with pytest.raises(tb.InputError, match=message):
        call(asia)
