"""Exact inference, against brute force on every code path."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import combinations, pairwise, permutations

import numpy as np
import pytest

import tallybayes as tb
from tallybayes.network.cpds import CPDSet
from tallybayes.network.inference import batches, engine, layout


def flatten_marginals(marginals):
    return np.array([p for posterior in marginals.values() for p in posterior.values()])


def marginalize_joint(joint, axes):
    marginal = np.einsum(joint, range(joint.ndim), axes)
    return marginal.ravel() / marginal.sum()


@pytest.fixture(params=["full tree", "elimination"])
def tree_strategy(request, monkeypatch):
    if request.param == "elimination":
        monkeypatch.setattr(engine, "_SMALL_TREE_CELL_COUNT", 0)


@pytest.fixture(params=["default", "small blocks", "log space", "pruned"])
def code_path(request, monkeypatch, tree_strategy):
    """Force small networks onto the code paths of large networks and of underflow."""
    if request.param == "small blocks":
        monkeypatch.setattr(layout, "_MIN_BLOCK_SIZE", 2)
        monkeypatch.setattr(layout, "_MAX_BLOCK_SIZE", 2)
    elif request.param == "log space":
        zeros = property(lambda self: np.zeros(len(self.arrays)))
        monkeypatch.setattr(CPDSet, "min_positive_values", zeros)
    elif request.param == "pruned":
        monkeypatch.setattr(engine, "_LARGE_TREE_CELL_COUNT", 0)
        monkeypatch.setattr(engine, "BUILD_COST_PER_VARIABLE", 0)
        monkeypatch.setattr(batches, "BUILD_COST_PER_VARIABLE", 0)


@pytest.fixture
def high_treewidth_network():
    """45 roots with one child per pair, and evidence on the children that couples all roots."""
    parents = {f"{a}&{b}": (a, b) for a, b in combinations(range(45), 2)}
    tables = {root: [0.5, 0.5] for root in range(45)}
    tables |= {child: [[[0.51, 0.49], [0.5, 0.5]], [[0.5, 0.5]] * 2] for child in parents}
    edges = [(root, child) for child, roots in parents.items() for root in roots]
    return tb.BayesianNetwork(edges, tables), dict.fromkeys(parents, 0)


def test_single_queries_match_brute_force(make_random_network, compute_joint, code_path):
    impossible_count = 0
    for seed in range(60):
        network = make_random_network(seed)
        nodes = network.nodes
        rng = np.random.default_rng(seed)
        evidence = {node: rng.choice(network.states[node]) for node in nodes if rng.random() < 0.3}
        joint = compute_joint(network, evidence)
        target_axes = rng.permutation(7)[: 1 + seed % 3].tolist()
        targets = [nodes[axis] for axis in target_axes]
        assert network.probability(evidence) == pytest.approx(joint.sum(), rel=1e-9)
        if not joint.any():
            impossible_count += 1
            for method in network.marginals, network.most_probable, partial(network.query, targets):
                with pytest.raises(tb.InputError, match="impossible"):
                    method(evidence)
            continue
        marginals = flatten_marginals(network.marginals(evidence))
        expected = np.concatenate([marginalize_joint(joint, [axis]) for axis in range(7)])
        np.testing.assert_allclose(marginals, expected, atol=1e-12)
        posterior = list(network.query(targets, evidence).values())
        np.testing.assert_allclose(posterior, marginalize_joint(joint, target_axes), atol=1e-12)
        states, probability = network.most_probable(evidence)
        assert states.keys() == set(nodes) - evidence.keys()
        assignment = states | evidence
        assert joint[tuple(assignment[node] for node in nodes)] == pytest.approx(joint.max())
        assert probability == pytest.approx(joint.max() / joint.sum())
    assert 0 < impossible_count < 30


def test_rows_with_missing_values_match_brute_force(
    make_random_network, compute_joint, mask_values, code_path
):
    for seed in range(6):
        network = make_random_network(seed)
        frame = mask_values(network.sample(25, seed=seed), [0, 0, *[0.4] * 5], seed)
        posteriors = network.predict_proba(frame, "v3")
        log_probabilities = network.score_samples(frame)
        for index, row in frame.iterrows():
            joint = compute_joint(network, dict(row.dropna()))
            assert math.exp(log_probabilities[index]) == pytest.approx(joint.sum())
            joint = compute_joint(network, dict(row.drop("v3").dropna()))
            np.testing.assert_allclose(posteriors[index], marginalize_joint(joint, [3]), atol=1e-12)
        assert network.predict(frame, "v3").tolist() == posteriors.argmax(axis=1).tolist()


def test_results_are_independent_of_cache_state_and_threads(asia, tree_strategy):
    rows = asia.sample(200, seed=0)["xray", "dysp", "smoke"].to_dicts()

    def run_queries(network, row):
        return network.query("lung", row), network.most_probable(row), network.marginals(row)

    with ThreadPoolExecutor(4) as executor:
        results = list(executor.map(partial(run_queries, asia), rows))
    for row, result in zip(rows[::10], results[::10], strict=True):
        assert result == run_queries(pickle.loads(pickle.dumps(asia)), row)


def test_unique_query_patterns_fall_back_to_full_tree(
    make_random_network, compute_joint, monkeypatch
):
    monkeypatch.setattr(engine, "_SMALL_TREE_CELL_COUNT", 0)
    network = make_random_network(0, zero_fraction=0)
    for target, *observed in list(permutations(range(7), 3))[::2]:
        evidence = {network.nodes[index]: 0 for index in observed}
        expected = marginalize_joint(compute_joint(network, evidence), [target])
        for _ in range(2 if target == 6 else 1):  # a repeated pattern gets a pruned tree
            posterior = list(network.query(network.nodes[target], evidence).values())
            np.testing.assert_allclose(posterior, expected)
    assert engine._TREE_CACHE_SIZE < network._engine._get_query_tree.cache_info().misses < 50


def test_parallel_batch_keeps_row_order(asia):
    frame = asia.sample(40_000, seed=0)["xray", "dysp", "smoke"]
    posteriors = asia.predict_proba(frame, "lung")
    for index in range(0, 40_000, 1999):
        expected = asia.query("lung", frame.row(index, named=True))["yes"]
        assert posteriors[index, 0] == pytest.approx(expected)


def test_impossible_evidence_error_names_minimal_conflict(asia, tree_strategy):
    evidence = {"smoke": "yes", "lung": "yes", "either": "no"}
    with pytest.raises(tb.InputError, match='evidence "lung=yes", "either=no" is impossible'):
        asia.query(["smoke"], evidence)
    with pytest.raises(tb.InputError, match="row 2: The evidence"):
        asia.predict([{"lung": "no"}, evidence], "asia")
    with pytest.raises(tb.InputError, match="impossible or very rare"):
        asia.approximate_marginals(evidence, 100)
    assert asia.probability(evidence) == 0


@pytest.mark.parametrize(
    ("likelihoods", "expected"),
    [
        ([(1e-6, 1e-6)] * 59 + [(1e-6, 3e-6)], 0.25),
        ([(1e-6, 0.5)] * 70 + [(0.5, 1e-6)] * 70 + [(0.2, 0.6)], 0.25),
        ([(1e-6, 0.5)] * 70 + [(0.5, 0)], 1),
    ],
)
def test_underflowing_evidence_gets_exact_posterior(likelihoods, expected, tree_strategy):
    tables = {child: [[a, 1 - a], [b, 1 - b]] for child, (a, b) in enumerate(likelihoods)}
    network = tb.BayesianNetwork([("c", child) for child in tables], {"c": [0.5, 0.5]} | tables)
    evidence = dict.fromkeys(tables, 0)
    assert network.marginals(evidence)["c"][0] == pytest.approx(expected, rel=1e-9)
    assert network.query("c", evidence)[0] == pytest.approx(expected, rel=1e-9)
    assert network.most_probable(evidence).probability == pytest.approx(max(expected, 1 - expected))
    estimates = network.approximate_marginals(evidence, seed=0)
    assert estimates["c"][0] == pytest.approx(expected, abs=0.01)
    log_joint = math.log(0.5) + sum(math.log(a) for a, _ in likelihoods)
    assert network.log_probability(evidence) == pytest.approx(log_joint - math.log(expected))


def test_chain_longer_than_recursion_limit():
    tables = {0: [0.5, 0.5]} | {node: [[0.9, 0.1], [0.1, 0.9]] for node in range(1, 3000)}
    network = tb.BayesianNetwork(pairwise(range(3000)), tables)
    assert network.marginals({2999: 0})[2997][0] == pytest.approx(0.82)


def test_intractable_query_raises_and_can_be_approximated(high_treewidth_network):
    network, evidence = high_treewidth_network
    query_root = partial(network.query, 0)
    for method in network.marginals, network.most_probable, network.probability, query_root:
        with pytest.raises(tb.InputError, match=r"treewidth is too high.*likelihood weighting"):
            method(evidence)
    assert 0.55 < network.approximate_marginals(evidence, 4000, seed=0)[0][0] < 0.7


def test_pruning_makes_local_queries_tractable(high_treewidth_network):
    network, child_evidence = high_treewidth_network
    assert network.marginals({"0&1": 0})[0][0] == pytest.approx(1.01 / 2.01)
    evidence = child_evidence | dict.fromkeys(range(1, 45), 0)
    assert network.query(0, evidence)[0] == pytest.approx(1 / (1 + (0.5 / 0.51) ** 44))
    rows = [evidence | {root: None} for root in range(1, 45)]
    records = [{str(name): state for name, state in row.items()} for row in rows]
    assert network.predict_proba(records, 0)[:, 0] == pytest.approx(network.query(0, rows[0])[0])
