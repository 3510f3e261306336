"""The contributions, top features and descriptions that the semi-naive likelihood provides."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tallybayes as tb
from tallybayes.likelihoods.contributions import MISSING, NO_CLASS, UNSEEN, USED


def compute_contributions(estimator, X, first, second):
    model = estimator._model
    return model.get_predictors()[0].compute_contributions(model.prepare_table(X), first, second)


def sum_contributions(estimator, X, first, second):
    contributions = compute_contributions(estimator, X, first, second)
    return sum(part.log_odds.sum(axis=1) for part in contributions)


@pytest.mark.parametrize("alpha", [1, 0])
def test_contributions_sum_to_the_log_odds(make_model, make_dataset, alpha):
    model = make_model(alpha=alpha).fit(*make_dataset(0, row_count=80))
    X_test, _ = make_dataset(1, missing_rate=0.2)
    log_likelihoods = model.predict_joint_log_proba(X_test) - model.class_log_prior_
    is_possible = np.isfinite(log_likelihoods).any(axis=1)
    X_test = X_test[is_possible]
    log_likelihoods = log_likelihoods[is_possible]
    row_indices = np.arange(len(X_test))
    first = log_likelihoods.argmax(axis=1)
    second = (first + 1) % 3
    first_scores = log_likelihoods[row_indices, first]
    expected = first_scores - log_likelihoods[row_indices, second]
    assert_allclose(sum_contributions(model, X_test, first, second), expected, atol=1e-9)
    no_class = np.full(len(X_test), NO_CLASS)
    assert_allclose(sum_contributions(model, X_test, first, no_class), first_scores, atol=1e-9)


def test_contributions_list_parents_and_cell_status(make_dataset):
    X, y = make_dataset(0, column_count=3)
    model = tb.SPODE(super_parent=1).fit(X, y)
    class_pair = (np.zeros(2, int), np.ones(2, int))
    (complete,) = compute_contributions(model, X[:2], *class_pair)
    assert complete.subjects == [(0, 1), (1,), (2, 1)]
    X_incomplete = [["v0", None, "v1"], ["new", "v0", "v1"]]
    columns, remainder = compute_contributions(model, X_incomplete, *class_pair)
    assert_array_equal(columns.cell_status, [[USED, MISSING, USED], [UNSEEN, USED, USED]])
    assert not columns.log_odds[columns.cell_status != USED].any()
    assert remainder.subjects == ["summed out"]
    assert (remainder.log_odds[:, 0] != 0).tolist() == [True, False]
    _, mixture = compute_contributions(tb.AODE().fit(X, y), X[:2], *class_pair)
    assert mixture.subjects == ["mixture"]


def test_explain_returns_the_predicted_log_odds(make_model, make_dataset):
    X, y = make_dataset(0, missing_rate=0.1)
    model = make_model().fit(X, y)
    sorted_log_proba = np.sort(model.predict_log_proba(X), axis=1)
    expected = sorted_log_proba[:, -1] - sorted_log_proba[:, -2]
    assert_allclose([row.log_odds for row in model.explain(X)], expected, atol=1e-9)


def test_top_features_format_categories_booleans_and_ranges(make_model):
    y = np.arange(40) // 20
    table = {"size": np.arange(40.0), "late": y == 1, "name": np.array(["a", "b"])[y]}
    records = make_model(bins=2).fit(table, y).top_features(3).to_records()
    assert {(record["class"], record["feature"], record["value"]) for record in records} == {
        *[(0, "size", "≤ 19.5"), (0, "late", "false"), (0, "name", "a")],
        *[(1, "size", "> 19.5"), (1, "late", "true"), (1, "name", "b")],
    }


def test_conditional_table_holds_counts_and_smoothed_probabilities():
    table = {"parent": ["a", "a", "a", "b"], "child": [True, True, False, True]}
    model = tb.SPODE(super_parent="parent").fit(table, [0, 0, 0, 1])._model
    conditional = model.get_predictors()[0].get_conditional_table()
    assert conditional.categories == [["a", "b"], ["false", "true"]]
    is_child = conditional.members[:, 0] == 1
    assert conditional.members[is_child].tolist() == [[1, 0]] * 3
    assert conditional.codes[is_child].tolist() == [[0, 0], [1, 0], [1, 1]]
    assert conditional.counts[is_child].tolist() == [[1, 0], [2, 0], [0, 1]]
    assert conditional.totals[is_child].tolist() == [[3, 0], [3, 0], [0, 1]]
    expected = (conditional.counts + 1) / (conditional.totals + 2)
    assert_allclose(np.exp(conditional.log_probs), expected)


@pytest.mark.parametrize(
    ("estimator", "score_key", "edges"),
    [(tb.TAN(root=0, bins=2), "graph", [(0, 1)]), (tb.AODE(bins=2), "aode", None)],
)
def test_likelihood_describes_its_formulas_bins_and_edges(estimator, score_key, edges):
    table = {"size": np.arange(40.0), "name": ["a", "b"] * 20}
    (likelihood,) = estimator.fit(table, np.arange(40) // 20)._model.likelihoods
    assert [formula.key for formula in likelihood.get_formulas()] == ["parents", "quantile"]
    assert likelihood.get_score_formula().key == score_key
    assert [likelihood.get_bin_edges(index) for index in range(2)] == [(19.5,), None]
    assert likelihood.get_dependency_edges() == edges
