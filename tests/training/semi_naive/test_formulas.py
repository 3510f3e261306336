"""Each semi-naive model against the reference implementation."""

import math
from itertools import combinations, product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse.csgraph import minimum_spanning_tree

import tallybayes as tb
from tallybayes.likelihoods.semi_naive import factors
from tallybayes.likelihoods.semi_naive.contingency import ContingencyCounter
from tests.reference.semi_naive import CLASS_COLUMN, ReferenceSemiNaive, build_star


def get_parents(model):
    return [
        tuple(parent for parent, child in model.edges_ if child == column)
        for column in range(model.n_features_in_)
    ]


def assert_joint_equals(model, X, compute_joint):
    expected = [[compute_joint(row, label) for label in model.classes_] for row in X]
    assert_allclose(np.exp(model.predict_joint_log_proba(X)), expected, rtol=1e-9)


@pytest.fixture(params=["dense", "sparse"], autouse=True)
def table_layout(request, monkeypatch):
    """Run each test also on the code paths for high-cardinality columns."""
    if request.param == "sparse":
        monkeypatch.setattr(ContingencyCounter, "_count_dense", lambda *_: None)
        monkeypatch.setattr(ContingencyCounter, "_pack_codes", lambda _: None)
        monkeypatch.setattr(factors, "_BASE_LOOKUP_SIZE", 20)
        monkeypatch.setattr(factors, "_LOOKUP_SIZE_PER_KEY", 0)


@pytest.fixture(params=[(0, 1.0, 0.0, 3), (1, 0.3, 0.15, 2), (2, 0.0, 0.1, 11)])
def case(request, make_dataset):
    """Training data, test rows with missing and unseen values, and the reference."""
    seed, alpha, missing_rate, class_count = request.param
    X, y = make_dataset(seed, missing_rate=missing_rate, class_count=class_count)
    X_test, _ = make_dataset(seed + 50, row_count=30, missing_rate=0.3)
    X_test[:5, seed] = "unseen"
    X_test[5] = None
    return X, y, X_test, ReferenceSemiNaive(X, y, alpha)


@pytest.mark.parametrize("prune", [None, "auto", "aic", "bic"])
def test_tan_learns_the_maximum_spanning_forest_and_marginalizes(case, prune):
    X, y, X_test, reference = case
    model = tb.TAN(alpha=reference.alpha, prune=prune).fit(X, y)
    scores = np.zeros((reference.column_count, reference.column_count))
    for first, second in combinations(range(reference.column_count), 2):
        scores[first, second] = reference.score_edge(prune, first, second)
    expected_edges = np.transpose(minimum_spanning_tree(-scores).nonzero()).tolist()
    assert sorted(map(sorted, model.edges_)) == sorted(map(sorted, expected_edges))
    parents = get_parents(model)
    assert_joint_equals(
        model, X_test, lambda row, label: reference.compute_marginalized_joint(row, parents, label)
    )


def test_spode_marginalizes_its_super_parent(case):
    X, y, X_test, reference = case
    model = tb.SPODE(super_parent=2, alpha=reference.alpha).fit(X, y)
    parents = build_star(reference.column_count, 2)
    assert_joint_equals(
        model, X_test, lambda row, label: reference.compute_marginalized_joint(row, parents, label)
    )


@pytest.mark.parametrize("seed", range(4))
def test_spode_selection_matches_leave_one_out_refitting(make_dataset, seed):
    X, y = make_dataset(seed, row_count=60, column_count=4, missing_rate=0.08 * seed)
    correct_counts = np.zeros(4)
    brier_scores = np.zeros(4)
    for row, super_parent in product(range(60), range(4)):
        reference = ReferenceSemiNaive(np.delete(X, row, 0), np.delete(y, row))
        parents = build_star(4, super_parent)
        joint = [
            reference.compute_marginalized_joint(X[row], parents, k) for k in reference.classes
        ]
        posterior = np.divide(joint, np.sum(joint))
        correct_counts[super_parent] += posterior.round(11).argmax() == y[row]
        brier_scores[super_parent] += np.square(posterior - np.eye(3)[y[row]]).sum()
    expected = np.lexsort((brier_scores, -correct_counts))[0]
    assert get_parents(tb.SPODE().fit(X, y)) == build_star(4, expected)


@pytest.mark.parametrize(
    ("min_count", "weighted"), [(1, False), (45, False), (45, True), (999, True)]
)
def test_aode_averages_over_frequent_values(case, min_count, weighted):
    X, y, X_test, reference = case
    model = tb.AODE(alpha=reference.alpha, min_count=min_count, weighted=weighted).fit(X, y)
    assert_joint_equals(
        model,
        X_test,
        lambda row, label: reference.compute_averaged_joint(row, min_count, weighted, label),
    )


def test_aode_with_a_matching_prior_alpha_gives_the_published_laplace_estimates(make_dataset):
    X, y = make_dataset(0)
    reference = ReferenceSemiNaive(X, y)
    assert {len(categories) for categories in reference.categories} == {3}

    def compute_spode_joint(row, label, super_parent):
        count = reference.count_cells(super_parent, CLASS_COLUMN)[row[super_parent], label]
        conditionals = (
            reference.compute_conditional(row, column, (super_parent,), label)
            for column in range(5)
            if column != super_parent
        )
        return (count + 1) / (len(y) + 3 * 3) * math.prod(conditionals)

    def compute_joint(row, label):
        return np.mean([compute_spode_joint(row, label, column) for column in range(5)])

    assert_joint_equals(tb.AODE(prior_alpha=3).fit(X, y), X[:20], compute_joint)


@pytest.mark.parametrize("k", [0, 2, 3])
def test_kdb_follows_sahamis_algorithm(case, k):
    X, y, X_test, reference = case
    ranking = reference.rank_columns()
    parents = []
    for child in range(reference.column_count):
        gains = {
            parent: reference.compute_gain(child, parent, CLASS_COLUMN)
            for parent in ranking[: ranking.index(child)]
        }
        parents.append(tuple(sorted(gains, key=gains.get, reverse=True)[:k]))
    model = tb.KDB(k=k, prune=None, alpha=reference.alpha).fit(X, y)
    assert get_parents(model) == parents
    assert_joint_equals(
        model, X_test, lambda row, label: reference.compute_backoff_joint(row, parents, label)
    )


@pytest.mark.parametrize("prune", ["auto", "aic", "bic"])
def test_kdb_prunes_each_parent_given_the_stronger_ones(case, prune):
    X, y, _, reference = case
    ranking = reference.rank_columns()
    for child, actual in enumerate(get_parents(tb.KDB(k=3, prune=prune).fit(X, y))):
        scores = {
            parent: reference.score_edge(prune, child, parent)
            for parent in ranking[: ranking.index(child)]
        }
        expected = ()
        for parent in sorted(scores, key=scores.get, reverse=True)[:3]:
            if scores[parent] > 0 and reference.score_edge(prune, child, parent, *expected) > 0:
                expected += (parent,)
        assert actual == expected
