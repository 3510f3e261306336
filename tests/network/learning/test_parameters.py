"""Parameter learning: priors, weights and EM."""

import numpy as np
import pytest

import tallybayes as tb


def test_default_prior_prevents_zero_probabilities():
    flags = [True, False, True, False, True]
    data = {"pollution": ["low", "low", "high", "low", "high"], "smoker": flags, "cancer": flags}
    network = tb.BayesianNetwork([("pollution", "cancer"), ("smoker", "cancer")])
    assert network.fit(data).query("cancer", {"smoker": True})[True] == pytest.approx(0.70238095238)
    assert network.fit(data, alpha=0).query("cancer", {"smoker": "True"})[True] == 1
    assert network.table("cancer")["high", False] == {False: 0.5, True: 0.5}


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({}, 3 / 5),
        ({"alpha": 0}, 2 / 3),
        ({"ess": 2}, 2.5 / 4),
        ({"alpha": {"b": [[3, 1], [1, 1]]}}, 5 / 7),
        ({"alpha": 0, "sample_weight": [1, 0.5, 3, 1]}, 1 / 3),
    ],
)
def test_priors_and_weights_match_formula(make_frame, params, expected):
    data = make_frame({"a": list("xxxy"), "b": [10, 10, 20, 20]})
    network = tb.BayesianNetwork([("a", "b")]).fit(data, **params)
    assert network.table("b")["x"] == pytest.approx({10: expected, 20: 1 - expected})


def test_em_converges_to_fixed_point_of_brute_force_update(
    make_random_network, compute_joint, mask_values
):
    source = make_random_network(1, node_count=4, zero_fraction=0, min_cardinality=2, density=0.7)
    nodes = source.nodes
    frame = mask_values(source.sample(80, seed=0), 0.3)
    weights = np.arange(80) % 3
    network = tb.BayesianNetwork(source.edges, states=source.states, nodes=nodes)
    network.fit(frame, sample_weight=weights, tol=1e-14)
    joints = [compute_joint(network, dict(row.dropna())) for _, row in frame.iterrows()]
    expected_counts = sum(
        weight * joint / joint.sum() for weight, joint in zip(weights, joints, strict=True)
    )
    for node in nodes:
        axes = [nodes.index(member) for member in (*network.parents(node), node)]
        counts = np.einsum(expected_counts, range(4), axes) + 1
        expected = counts / counts.sum(axis=-1, keepdims=True)
        np.testing.assert_allclose(network.array(node), expected, atol=1e-6)


def test_em_recovers_latent_variable_and_warns_without_convergence(caplog):
    edges = [("h", child) for child in "abcd"]
    tables = {"h": [0.3, 0.7]} | {child: [[0.9, 0.1], [0.2, 0.8]] for child in "abcd"}
    frame = tb.BayesianNetwork(edges, tables).sample(5000, seed=0).with_columns(h=None)
    network = tb.BayesianNetwork(edges, states={"h": [0, 1]}).fit(frame, alpha=0)
    assert sorted(network.array("h")) == pytest.approx([0.3, 0.7], abs=0.02)
    assert not caplog.text
    network.fit(frame, max_iter=2)
    assert "did not converge with max_iter=2. Increase max_iter" in caplog.text


def test_fit_rejects_oversized_cpd():
    network = tb.BayesianNetwork([(parent, "z") for parent in "abcd"])
    with pytest.raises(tb.InputError, match="exceeds the limit"):
        network.fit(dict.fromkeys("abcdz", range(100)))
