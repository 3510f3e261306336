"""Forward sampling and likelihood weighting."""

import numpy as np
import pytest


@pytest.fixture
def network(make_random_network):
    return make_random_network(3, node_count=4, min_cardinality=2)


def test_forward_samples_follow_joint_distribution(network, compute_joint):
    joint = compute_joint(network)
    samples = network.sample(100_000, seed=1)
    frequencies = np.zeros_like(joint)
    np.add.at(frequencies, tuple(samples.to_numpy().T), 1e-5)
    np.testing.assert_allclose(frequencies, joint, atol=0.005)
    assert not frequencies[joint == 0].any()
    assert samples.equals(network.sample(100_000, seed=1))


def test_likelihood_weighting_converges_and_warns_of_few_samples(network, caplog):
    evidence = network.sample(100_000, seed=1)["v0", "v2"].row(0, named=True)
    estimates = network.approximate_marginals(evidence, seed=0)
    for node, expected in network.marginals(evidence).items():
        assert estimates[node] == pytest.approx(expected, abs=0.015)
    network.approximate_marginals(evidence, 50, seed=0)
    assert "effective sample size is only" in caplog.text
