"""Semi-naive models, against pyAgrum, pgmpy and scikit-bayes. Each call fits and predicts."""

import warnings
from functools import partial
from importlib import import_module
from itertools import product

import numpy as np
from sklearn.model_selection import train_test_split
lazy import pyagrum
lazy from pgmpy.estimators import TreeSearch
lazy from pgmpy.models import DiscreteBayesianNetwork
lazy from pgmpy.parameter_estimator import DiscreteBayesianEstimator
lazy from pyagrum.skbn import createBNClassifier
lazy from skbn import AnDE

import tallybayes as tb
from benchmarks.data import load_table
from benchmarks.timing import Case


def load_split(name):
    """Return `X_train`, `y_train` and `X_test` in pandas. Every column is categorical."""
    frame = load_table(name).to_pandas()
    if "split" in frame:
        is_train = frame.pop("split") == "train"
        train = frame[is_train]
        test = frame[~is_train]
    else:
        train, test = train_test_split(frame, test_size=0.3, random_state=0)
    target = frame.columns[-1]
    X_train = train.drop(columns=target)
    X_test = test.drop(columns=target)
    # The peers cannot score unseen categories.
    is_known = np.all([X_test[column].isin(X_train[column]) for column in X_train], axis=0)
    return tuple(part.reset_index(drop=True) for part in (X_train, train[target], X_test[is_known]))


def run_tallybayes(estimator_class, X, y, X_test):
    """Fit and predict with one of our semi-naive estimators."""
    return estimator_class("categorical").fit(X, y).predict_proba(X_test)


def run_pyagrum_tan(X, y, X_test):
    """Fit and predict with pyAgrum's TAN."""
    model = createBNClassifier(learningMethod="TAN", prior="Smoothing", priorWeight=1)
    with warnings.catch_warnings(action="ignore"):
        model.fit(X, y)
    return model.predict_proba(X_test)


def run_pgmpy_tan(X, y, X_test):
    """Fit and predict with pgmpy's TAN."""
    with warnings.catch_warnings(action="ignore"):
        frame = X.assign(**{y.name: y})
        search = TreeSearch(frame, root_node=X.columns[0])
        graph = search.estimate("tan", class_node=y.name, show_progress=False)
        model = DiscreteBayesianNetwork(graph.edges())
        model.fit(frame, DiscreteBayesianEstimator(prior_type="K2"))
        return model.predict_probability(X_test)


def run_scikit_bayes_aode(X, y, X_test):
    """Fit and predict with scikit-bayes' AODE."""
    model = AnDE(n_dependence=1, categorical_features=list(range(X.shape[1])))
    return model.fit(X, y).predict_proba(X_test)


def run_pyagrum_with_edges(edges, X, y, X_test):
    """Fit only the parameters of our structure and predict: no peer learns SPODE or KDB."""
    arcs = [*edges, *((y.name, column) for column in X)]
    learner = pyagrum.BNLearner(X.assign(**{y.name: y})).useSmoothingPrior(1)
    graph = pyagrum.DAG()
    graph.addNodes(X.shape[1] + 1)
    for arc in arcs:
        graph.addArc(*map(learner.idFromName, arc))
    model = createBNClassifier()
    with warnings.catch_warnings(action="ignore"):
        model.fromTrainedModel(learner.learnParameters(graph), y.name)
    return model.predict_proba(X_test)


def import_peers(*module_names):
    """Import modules now, so that a peer that is timed once does not pay for its import."""
    with warnings.catch_warnings(action="ignore"):
        for module_name in module_names:
            import_module(module_name)


def generate_tan_cases():
    """Yield `TAN`."""
    import_peers("pgmpy.estimators", "pgmpy.models", "pyagrum.skbn")
    for dataset_name, peer_name, run_peer, target_ratio in (
        ("letter", "pyAgrum", run_pyagrum_tan, 10),
        ("splice", "pyAgrum", run_pyagrum_tan, 10),
        ("splice", "pgmpy", run_pgmpy_tan, 300),
    ):
        split = load_split(dataset_name)
        yield Case(
            f"TAN fit and predict, {dataset_name}, against {peer_name}",
            target_ratio,
            partial(run_tallybayes, tb.TAN, *split),
            partial(run_peer, *split),
            repeat_peer=False,
        )


def generate_aode_cases():
    """Yield `AODE`."""
    split = [part.to_numpy() for part in load_split("letter")]
    yield Case(
        "AODE fit and predict, letter, against scikit-bayes",
        8,
        partial(run_tallybayes, tb.AODE, *split),
        partial(run_scikit_bayes_aode, *split),
    )


def generate_spode_and_kdb_cases():
    """Yield `SPODE` and `KDB`."""
    import_peers("pyagrum.skbn")
    for dataset_name, estimator_class in product(("car", "letter"), (tb.SPODE, tb.KDB)):
        X, y, X_test = load_split(dataset_name)
        edges = estimator_class("categorical").fit(X, y).edges_
        description = f"{dataset_name}, against pyAgrum given the structure"
        yield Case(
            f"{estimator_class.__name__} fit and predict, {description}",
            2,
            partial(run_tallybayes, estimator_class, X, y, X_test),
            partial(run_pyagrum_with_edges, edges, X, y, X_test),
            repeat_peer=dataset_name == "car",
        )


SUITES = {
    "tan": generate_tan_cases,
    "aode": generate_aode_cases,
    "spode_and_kdb": generate_spode_and_kdb_cases,
}
