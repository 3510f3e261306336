"""Parameter and structure learning of Bayesian networks, against pyAgrum and pgmpy."""

import logging
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import polars as pl
lazy import pyagrum
lazy from pgmpy.ci_tests import GSq

import tallybayes as tb
from benchmarks.data import THREAD_COUNT
from benchmarks.networks import load_networks
from benchmarks.timing import Case
from tallybayes.network import independence_test

MAX_SINGLE_THREAD_ROW_COUNT = 1000  # up to this size, pyAgrum is faster on one thread


class LearningInput(NamedTuple):
    """Rows sampled from a network, with the function by which each library loads them."""

    description: str
    load_frame: Callable[[], object]
    make_learner: Callable[..., object]
    read_file: Callable[[], object] | None  # CSV parsing alone


def make_inputs(name, row_count, directory, missing_fraction=0.0):
    """Return the same rows as a CSV input and as a pandas input."""
    network, _ = load_networks(name)
    frame = network.sample(row_count, seed=0)
    masks = np.random.default_rng(0).random((frame.width, row_count)) < missing_fraction
    columns = [column.set(pl.Series(mask), None) for column, mask in zip(frame, masks, strict=True)]
    path = Path(directory, f"{name}-{row_count}-{missing_fraction}.csv")
    pl.DataFrame(columns).write_csv(path, null_value="?")
    null_values = "?" if missing_fraction else None
    read_csv = partial(pl.read_csv, path, infer_schema=False, null_values=null_values)
    pandas_frame = read_csv().to_pandas()

    def make_learner(source, *template):
        learner = pyagrum.BNLearner(source, *template)
        learner.setNumberOfThreads(1 if row_count <= MAX_SINGLE_THREAD_ROW_COUNT else THREAD_COUNT)
        return learner

    size = f"{row_count:,} rows of {name}"
    csv_input = LearningInput(
        f"{size} in a CSV", read_csv, partial(make_learner, str(path)), read_csv
    )
    pandas_input = LearningInput(
        f"{size} in pandas", lambda: pandas_frame, partial(make_learner, pandas_frame), None
    )
    return csv_input, pandas_input


def learn_peer_network(learner):
    """Learn the structure and then the parameters, as `learn_network` does."""
    dag = learner.learnDAG()
    return learner.useSmoothingPrior(1).learnParameters(dag)


def run_peer_hill_climbing(learner):
    """Learn a network by greedy hill climbing on BIC."""
    return learn_peer_network(learner.useGreedyHillClimbing().useScoreBIC().useNoPrior())


def compute_bic(frame, edges):
    """Return the BIC of a structure from the formula, independently of both libraries."""
    total = 0.0
    for variable in frame.columns:
        parents = [parent for parent, child in edges if child == variable]
        for columns, sign in ([variable, *parents], 1), (parents, -1):
            counts = frame.group_by(columns).len()["len"].to_numpy() if columns else [len(frame)]
            total += sign * float(np.dot(counts, np.log(counts)))
        configuration_count = np.prod([frame[parent].n_unique() for parent in parents])
        parameter_count = configuration_count * (frame[variable].n_unique() - 1)
        total -= np.log(len(frame)) / 2 * parameter_count
    return total


def make_tabu_search_case(name, directory):
    """Return our default search against pyAgrum's, which stops at the first local optimum."""
    network, _ = load_networks(name)
    frame = network.sample(50_000, seed=0)
    path = Path(directory, f"{name}.csv")
    frame.write_csv(path)

    def learn_edges():
        return tb.learn_network(pl.read_csv(path, infer_schema=False)).edges

    def run_peer():
        peer = run_peer_hill_climbing(pyagrum.BNLearner(str(path)))
        return [tuple(peer.variable(node).name() for node in arc) for arc in peer.arcs()]

    difference = compute_bic(frame, learn_edges()) - compute_bic(frame, run_peer())
    title = f"Hill climbing, 50,000 rows of {name} (our BIC minus the peer's: {difference:+.0f})"
    return Case(title, 5, learn_edges, run_peer, repeat_peer=False)


def make_parameter_case(name, source, use_em=False):
    """Return the case of parameter learning. With `use_em`, both sides run five iterations."""
    network, peer = load_networks(name)
    edges = network.edges
    states = network.states
    dag = peer.dag()

    def fit_network():
        unfitted = tb.BayesianNetwork(edges, states=states)
        return unfitted.fit(source.load_frame(), max_iter=5, tol=1e-300)

    def run_peer():
        learner = source.make_learner(peer).useSmoothingPrior(1)
        if use_em:
            learner.useEM(1e-300).EMsetMaxIter(5)
        return learner.learnParameters(dag)

    title = f"{'EM' if use_em else 'Parameter learning'}, {source.description}"
    return Case(title, 2, fit_network, run_peer, source.read_file, repeat_peer=not use_em)


def make_structure_case(method, name, source):
    """Return the case of structure learning. Hill climbing has no tabu list on either side."""
    _, peer = load_networks(name)
    order = [peer.variable(node).name() for node in peer.topologicalOrder()]
    params = {"k2": {"order": order}, "hill-climbing": {"tabu": 0}, "pc": {}}[method]

    def run_search():
        return tb.learn_network(source.load_frame(), method, **params)

    def run_peer():
        learner = source.make_learner()
        if method == "hill-climbing":
            return run_peer_hill_climbing(learner)
        if method == "k2":
            learner.useK2(list(map(learner.idFromName, order))).useScoreK2().useNoPrior()
        else:
            learner.usePC().useG2Test().setPCAlpha(0.01).setPCStable(True).setPCMaxCondSetSize(3)
        return learn_peer_network(learner)

    title = f"Structure by {method}, {source.description}"
    return Case(title, 2, run_search, run_peer, source.read_file)


def make_independence_case(source):
    """Return the case of one G-test, against pgmpy: pyAgrum would first write a file."""
    frame = source.load_frame()
    first, second, *given = frame.columns[:4]

    def run_peer():
        return GSq(frame)(first, second, given)

    with warnings.catch_warnings(action="ignore"):  # importing pgmpy emits warnings
        run_peer()
    name = f"Conditional independence test, {source.description}, against pgmpy"
    return Case(name, 2, partial(independence_test, frame, first, second, given), run_peer)


def generate_learning_cases():
    """Yield parameter learning, EM, structure learning and an independence test."""
    logging.getLogger("tallybayes").setLevel(logging.ERROR)  # EM stops before it converges
    with TemporaryDirectory() as directory:
        csv_input, pandas_input = make_inputs("alarm", 20_000, directory)
        for source in csv_input, pandas_input:
            yield make_parameter_case("alarm", source)
            for method in "hill-climbing", "k2", "pc":
                yield make_structure_case(method, "alarm", source)
        incomplete_input, _ = make_inputs("alarm", 500, directory, missing_fraction=0.1)
        yield make_parameter_case("alarm", incomplete_input, use_em=True)
        yield make_independence_case(pandas_input)
        for name in "alarm", "hepar2":
            yield make_tabu_search_case(name, directory)


SUITES = {"network_learning": generate_learning_cases}
