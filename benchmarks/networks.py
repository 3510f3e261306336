"""Inference, sampling and file formats of Bayesian networks, against pyAgrum."""

import os
from functools import cache, partial
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
lazy import pyagrum

import tallybayes as tb
from benchmarks.data import DATA_DIRECTORY, THREAD_COUNT
from benchmarks.timing import Case

NETWORK_NAMES = (
    *("asia", "child", "insurance", "alarm", "hailfinder", "hepar2", "win95pts"),
    *("andes", "pigs", "water", "barley"),
)


@cache
def load_networks(name):
    """Return a public network twice: as a `BayesianNetwork` and as a pyAgrum `BayesNet`."""
    pyagrum.setNumberOfThreads(THREAD_COUNT)
    network_directory = (DATA_DIRECTORY / "networks").resolve(strict=True)
    network = tb.read_network(network_directory / f"{name}.bif.gz")
    with TemporaryDirectory() as directory:
        path = Path(directory, "network.bifxml")
        network.save(path)
        return network, pyagrum.loadBN(str(path))


def get_leaves(network):
    """Return the nodes without children."""
    parents = {parent for parent, _ in network.edges}
    return [node for node in network.nodes if node not in parents]


def cycle_evidence(network):
    """Return an infinite iterator of evidence on five leaves."""
    return cycle(network.sample(20, seed=0)[get_leaves(network)[:5]].to_dicts())


def make_marginals_case(name):
    """Return the case of all marginals, with different evidence in each call."""
    network, peer = load_networks(name)
    evidence = cycle_evidence(network)
    peer_evidence = cycle_evidence(network)
    engine = pyagrum.LazyPropagation(peer)

    def run_peer():
        engine.setEvidence(next(peer_evidence))
        engine.makeInference()
        return [engine.posterior(node) for node in peer.nodes()]

    return Case(f"All marginals, {name}", 5, lambda: network.marginals(next(evidence)), run_peer)


def make_batch_prediction_case(target="HYPOVOLEMIA"):
    """Return the case of one posterior for each row of a table."""
    network, peer = load_networks("alarm")
    frame = network.sample(10_000, seed=0)[get_leaves(network)]
    rows = frame.to_dicts()
    engine = pyagrum.LazyPropagation(peer)
    engine.setTargets({target})

    def run_peer():
        posteriors = []
        for row in rows:
            engine.updateEvidence(row)
            engine.makeInference()
            posteriors.append(engine.posterior(target).toarray())
        return posteriors

    name = "One posterior for 10,000 rows on alarm's 11 leaves"
    run = partial(network.predict_proba, frame, target)
    return Case(name, 50, run, run_peer, repeat_peer=False)


def generate_inference_cases():
    """Yield all marginals of each network, and batch prediction."""
    yield from map(make_marginals_case, NETWORK_NAMES)
    yield make_batch_prediction_case()


def make_query_case(name, vary_variables):
    """Return the case of 100 queries. With `vary_variables`, each one misses the tree cache."""
    network, peer = load_networks(name)
    rng = np.random.default_rng(0)
    orders = [rng.permutation(network.nodes).tolist() for _ in range(100 if vary_variables else 1)]
    rows = network.sample(100, seed=0).to_dicts()
    queries = [
        (order[0], {node: row[node] for node in order[1:5]})
        for order, row in zip(cycle(orders), rows)
    ]
    compiled_engine = pyagrum.LazyPropagation(peer)
    compiled_engine.setTargets({queries[0][0]})

    def run_queries():
        return [network.query(target, evidence) for target, evidence in queries]

    def run_peer():
        for target, evidence in queries:
            engine = pyagrum.VariableElimination(peer) if vary_variables else compiled_engine
            engine.updateEvidence(evidence)
            engine.posterior(target)

    description = "different variables" if vary_variables else "different states"
    return Case(f"100 queries with {description}, {name}", 2, run_queries, run_peer)


def make_most_probable_case(name):
    """Return the case of the most probable explanation."""
    network, peer = load_networks(name)
    evidence = cycle_evidence(network)
    peer_evidence = cycle_evidence(network)

    def find_explanation():
        return network.most_probable(next(evidence))

    def run_peer():
        engine = pyagrum.LazyPropagation(peer)
        engine.setEvidence(next(peer_evidence))
        return engine.mpe()

    return Case(f"Most probable explanation, {name}", 2, find_explanation, run_peer)


def make_sampling_case(name, row_count):
    """Return the case of forward sampling. The peer skips its slow conversion to a frame."""
    network, peer = load_networks(name)

    def run_peer():
        return pyagrum.BNDatabaseGenerator(peer).drawSamples(row_count)

    run = partial(network.sample, row_count)
    return Case(f"Sampling {row_count:,} rows of {name}", 2, run, run_peer)


def make_likelihood_weighting_case(name, sample_count):
    """Return the case of approximate marginals from exactly `sample_count` samples."""
    network, peer = load_networks(name)
    evidence = next(cycle_evidence(network))

    def run_peer():
        engine = pyagrum.WeightedSampling(peer)
        engine.setEvidence(evidence)
        engine.setEpsilon(0)
        engine.setMinEpsilonRate(0)
        engine.setMaxIter(sample_count)
        engine.makeInference()
        return [engine.posterior(node) for node in peer.nodes()]

    run = partial(network.approximate_marginals, evidence, sample_count)
    return Case(f"Likelihood weighting, {sample_count:,} samples of {name}", 2, run, run_peer)


def generate_query_cases():
    """Yield single queries, the most probable explanation and sampling."""
    for name in "asia", "alarm", "andes":
        for vary_variables in False, True:
            yield make_query_case(name, vary_variables)
    yield from map(make_most_probable_case, ("asia", "insurance"))  # pyAgrum fails on larger ones
    yield make_sampling_case("alarm", 20_000)
    yield make_likelihood_weighting_case("alarm", 20_000)


def save_peer_atomically(peer, path):
    """Save with the guarantees of `BayesianNetwork.save`: temporary file, fsync and rename."""
    temporary_path = Path(path).with_stem("temporary")
    pyagrum.saveBN(peer, str(temporary_path))
    with temporary_path.open("r+b") as stream:
        os.fsync(stream.fileno())
    temporary_path.replace(path)


def generate_file_cases():
    """Yield writing and reading a network of 441 variables in each format."""
    network, peer = load_networks("pigs")
    peer_writers = {"with fsync": save_peer_atomically, "without fsync": pyagrum.saveBN}
    with TemporaryDirectory() as directory:
        for file_name in "pigs.bif", "pigs.bifxml", "pigs.net":
            path = str(Path(directory, file_name))
            for description, save_peer in peer_writers.items():
                name = f"Writing {file_name}, the peer {description}"
                yield Case(name, 2, partial(network.save, path), partial(save_peer, peer, path))
            pyagrum.saveBN(peer, path)
            run = partial(tb.read_network, path)
            yield Case(f"Reading {file_name}", 2, run, partial(pyagrum.loadBN, path))


SUITES = {
    "networks": generate_inference_cases,
    "network_questions": generate_query_cases,
    "network_files": generate_file_cases,
}
