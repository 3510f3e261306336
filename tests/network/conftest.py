"""Example networks and brute-force references for the network tests."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tallybayes as tb


@pytest.fixture
def asia():
    """Lauritzen and Spiegelhalter's chest clinic network."""
    # The parents of each variable, and the probability of its state "yes".
    definitions = {
        "asia": ([], 0.01),
        "tub": (["asia"], [0.05, 0.01]),
        "smoke": ([], 0.5),
        "lung": (["smoke"], [0.1, 0.01]),
        "bronc": (["smoke"], [0.6, 0.3]),
        "either": (["lung", "tub"], [[1, 1], [1, 0]]),
        "xray": (["either"], [0.98, 0.05]),
        "dysp": (["bronc", "either"], [[0.9, 0.8], [0.7, 0.1]]),
    }
    return tb.BayesianNetwork(
        [(parent, child) for child, (parents, _) in definitions.items() for parent in parents],
        {name: np.stack([p, 1 - np.array(p)], axis=-1) for name, (_, p) in definitions.items()},
        states={name: ["yes", "no"] for name in definitions},
        nodes=definitions,
    )


@pytest.fixture(scope="session")
def diamond():
    """The edges of a network with a v-structure and an isolated node, and 8,000 samples."""
    edges = [("a", "b"), ("a", "c"), ("b", "d"), ("c", "d"), ("d", "e")]
    noisy_copy = [[0.8, 0.2], [0.25, 0.75]]
    tables = {
        "a": [0.4, 0.6],
        "b": noisy_copy,
        "c": noisy_copy,
        "d": [[[0.9, 0.1], [0.5, 0.5]], [[0.4, 0.6], [0.1, 0.9]]],
        "e": noisy_copy,
        "f": [0.5, 0.5],
    }
    return edges, tb.BayesianNetwork(edges, tables).sample(8000, seed=1)


@pytest.fixture(
    params=[dict, pd.DataFrame, pl.DataFrame, pa.table], ids=["dict", "pandas", "polars", "arrow"]
)
def make_frame(request):
    """A function that converts a dict of columns to each supported table type."""
    return request.param


@pytest.fixture(scope="session")
def make_random_network():
    """A factory of networks with states 0, 1, ... whose nodes are not in topological order."""

    def make_network(seed, node_count=7, zero_fraction=0.2, min_cardinality=1, density=0.45):
        rng = np.random.default_rng(seed)
        names = [f"v{index}" for index in rng.permutation(node_count)]
        cardinalities = dict(zip(names, rng.integers(min_cardinality, 5, node_count), strict=True))
        edges = []
        tables = {}
        for index, child in enumerate(names):
            parents = [name for name in names[:index] if rng.random() < density][-4:]
            edges += [(parent, child) for parent in parents]
            shape = [cardinalities[name] for name in (*parents, child)]
            table = rng.gamma(0.7, size=shape) + 0.01
            is_row_maximum = table == table.max(axis=-1, keepdims=True)
            table *= (rng.random(shape) >= zero_fraction) | is_row_maximum
            tables[child] = table / table.sum(axis=-1, keepdims=True)
        return tb.BayesianNetwork(edges, tables, nodes=sorted(names))

    return make_network


@pytest.fixture(scope="session")
def compute_joint():
    """A function that returns the full joint distribution, with 0 where evidence disagrees."""

    def multiply_cpds(network, evidence=None):
        nodes = network.nodes
        operands = []
        for node in nodes:
            axes = [nodes.index(member) for member in (*network.parents(node), node)]
            operands += [network.array(node), axes]
        for node, observed_state in (evidence or {}).items():
            indicator = np.array([state == observed_state for state in network.states[node]])
            operands += [indicator, [nodes.index(node)]]
        return np.einsum(*operands, range(len(nodes)))

    return multiply_cpds


@pytest.fixture(scope="session")
def mask_values():
    """A function that converts a Polars frame to pandas, with a fraction of missing values."""

    def mask_frame(frame, fraction, seed=0):
        return frame.to_pandas().mask(np.random.default_rng(seed).random(frame.shape) < fraction)

    return mask_frame
