"""Contributions match their formulas, and sum to the model's log-odds."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn import naive_bayes

import tallybayes as tb
from tallybayes.model.prediction import CLASS_INDEX, LOG_PROBABILITY

TEXT_VARIANTS = ["multinomial", "complement", "bernoulli"]
TABLE_MODELS = [
    tb.GaussianNB(),
    tb.ComplementNB(norm=True),
    *(
        model_class(alpha=alpha)
        for model_class in (tb.MultinomialNB, tb.ComplementNB, tb.BernoulliNB, tb.CategoricalNB)
        for alpha in (0, 1)
    ),
    *(
        tb.MixedNB({tuple(range(11)): kind}, alpha=0.5)
        for kind in ("poisson", "kde", "quantile", "yeo-johnson", "categorical")
    ),
]


def make_counts(row_count=120, column_count=11, class_count=3, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(row_count) % class_count
    rates = rng.gamma(0.7, size=(class_count, column_count))
    return rng.poisson(rates[y]).astype(float), y


def convert_to_texts(X):
    return [" ".join(f"w{index} " * int(count) for index, count in enumerate(row)) for row in X]


def get_log_odds_by_feature(row):
    return {line.feature: line.log_odds for line in row.lines}


def check_explanation(model, X, classes=None):
    """Assert that contributions and breakdowns reproduce the predictions, and return them."""
    explanation = model.explain(X, classes)
    frame = explanation.to_frame()
    log_proba = model.predict_log_proba(X)
    row_indices = np.arange(len(log_proba))
    first_indices = np.searchsorted(model.classes_, explanation.first)
    second_indices = np.searchsorted(model.classes_, explanation.second)
    with np.errstate(invalid="ignore"):
        expected = log_proba[row_indices, first_indices] - log_proba[row_indices, second_indices]
    assert_allclose(explanation.log_odds, expected)
    totals = np.bincount(frame["row"], frame["log_odds"])
    is_defined = ~np.isnan(expected)
    assert_allclose(totals[is_defined], expected[is_defined], rtol=1e-9, atol=1e-9)
    assert not frame["log_odds"].is_nan().any()
    if classes is None:
        assert (explanation.first == model.predict(X)).all()
        assert (first_indices != second_indices).all()
        assert_allclose(log_proba[row_indices, second_indices], np.sort(log_proba)[:, -2])

    log_joint = model.predict_joint_log_proba(X)
    for row_index in 0, 1, len(row_indices) - 1:
        breakdown = explanation.worked(row_index)
        log_factors = [factor.log_likelihoods for factor in breakdown.factors]
        log_product = np.sum([breakdown.log_prior, *log_factors], axis=0)
        assert_allclose(log_product, log_joint[row_index], rtol=1e-9, atol=1e-9)
        assert_allclose(breakdown.posterior, np.exp(log_proba[row_index]), rtol=1e-9, atol=1e-12)
        json.dumps([breakdown.as_dict(), explanation[row_index].as_dict()], allow_nan=False)
    assert "total" in repr(explanation)
    assert "total" in explanation._repr_html_()
    return explanation


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
@pytest.mark.parametrize("model", TABLE_MODELS, ids=lambda model: type(model).__name__)
def test_column_contributions_sum_to_log_odds(model, container):
    for class_count in 2, 4:
        X_train, y = make_counts(24, class_count=class_count)
        X_test, _ = make_counts(60, seed=1)
        X_test[np.random.default_rng(2).random(X_test.shape) < 0.1] = np.nan
        model.fit(container(X_train), y)
        check_explanation(model, container(X_test))
        frame = check_explanation(model, container(X_test), (1, 0)).to_frame()
        assert (frame["note"] == "missing").sum() == np.isnan(X_test).sum()
        assert all(0 < len(features) <= 2 for features in model.top_features(2).by_class.values())


@pytest.mark.parametrize("variant", TEXT_VARIANTS)
@pytest.mark.parametrize("params", [{}, {"alpha": 0}, {"ngram_range": (1, 2)}], ids=str)
def test_term_contributions_sum_to_log_odds(variant, params):
    X_train, y = make_counts(15)
    X_test, _ = make_counts(40, 14, seed=3)
    model = tb.TextNB(variant=variant, **params).fit(convert_to_texts(X_train), y)
    texts = ["", "zzz w1", *convert_to_texts(X_test), None]
    check_explanation(model, texts)
    check_explanation(model, texts, [2, 0])


def test_multiple_batches_and_fortran_order():
    X, y = make_counts(30_000, 9)
    for model in tb.GaussianNB(), tb.CategoricalNB():
        check_explanation(model.fit(X, y), np.asfortranarray(X))
    check_explanation(tb.BernoulliNB().fit(X, y), sparse.csr_array(X))


def test_tfidf_contributions_sum_to_log_odds():
    X, y = make_counts()
    texts = convert_to_texts(X)
    check_explanation(tb.TextNB(weighting="tfidf").fit(texts, y), texts)


def test_explanation_is_unaffected_by_later_partial_fit():
    X, y = make_counts()
    model = tb.TextNB().fit(convert_to_texts(X), y)
    explanation = model.explain(["w1 fresh"])
    model.partial_fit(["fresh w1"], [1])
    assert [line.note for line in explanation[0].lines if line.value == "fresh"] == ["unseen"]
    with pytest.raises(tb.InputError, match="explain again"):
        explanation.worked(0)
    check_explanation(model, ["w1 fresh", "fresh"])


def test_gaussian_contributions_are_log_density_ratios():
    X, y = make_counts()
    model = tb.GaussianNB().fit(X + np.sin(np.arange(120))[:, None], y)
    log_densities = stats.norm.logpdf(X[5], model.theta_, np.sqrt(model.var_))
    log_odds = get_log_odds_by_feature(model.explain(X, (2, 0))[5])
    actual = [log_odds[f"column {index}"] for index in range(11)]
    assert_allclose(actual, log_densities[2] - log_densities[0])


def test_bernoulli_absent_terms_form_one_contribution():
    X, y = make_counts()
    texts = convert_to_texts(X)
    log_present = naive_bayes.BernoulliNB().fit(X, y).feature_log_prob_
    log_absent = np.log1p(-np.exp(log_present))
    is_present = X[0] > 0
    row = tb.TextNB(variant="bernoulli").fit(texts, y).explain(texts, (0, 1))[0]
    log_odds_by_term = {line.value: line.log_odds for line in row.lines}
    actual = [log_odds_by_term[f"w{index}"] for index in np.flatnonzero(is_present)]
    assert_allclose(actual, (log_present[0] - log_present[1])[is_present])
    expected_absent = (log_absent[0] - log_absent[1])[~is_present].sum()
    assert get_log_odds_by_feature(row)["absent words"] == pytest.approx(expected_absent)


@pytest.mark.parametrize("container", [pl.DataFrame, pd.DataFrame, dict])
def test_notes_list_missing_and_unseen_values(container):
    X_train = container(
        {"city": list("aabb"), "age": [1.5, 2.5, 7.5, 9.5], "note": ["hi x", "hi", "yo", "yo z"]}
    )
    X_test = container({"city": ["c", None], "age": [None, 2.0], "note": ["hi hi new", "new"]})
    model = tb.MixedNB({"age": "gaussian", "note": "text"}).fit(X_train, [0, 0, 1, 1])
    first_row, second_row = check_explanation(model, X_test)
    expected_notes = ['Missing: "age".', 'Unseen in training: city = c, note: "new".']
    assert first_row.get_notes() == expected_notes
    assert 'note: "hi" ×2' in repr(first_row)
    assert "age = 2 " in repr(second_row)
    assert second_row.has_evidence
    assert 'no evidence in "note"' in repr(second_row)


def test_integer_between_known_categories_is_unseen():
    model = tb.MixedNB({0: "categorical"}).fit(np.array([[0], [3], [3]]), [0, 1, 1])
    notes = [row.lines[1].note for row in model.explain(np.array([[1], [-2], [3], [9]]))]
    assert notes == ["unseen", "unseen", None, "unseen"]


@pytest.mark.parametrize("variant", TEXT_VARIANTS)
@pytest.mark.parametrize("text", ["qqzz xx", "", "\ud800"], ids=ascii)
def test_text_without_known_terms_has_only_the_prior(variant, text):
    model = tb.TextNB(variant=variant).fit(["aa bb", "aa", "cc"], ["x", "x", "y"])
    row = model.explain([text])[0]
    assert not row.has_evidence
    assert "no evidence" in repr(row)
    assert get_log_odds_by_feature(row)["prior"] == pytest.approx(np.log(2)) == row.log_odds


def test_zero_likelihoods_give_infinite_log_odds_or_the_prior():
    model = tb.MixedNB(alpha=0).fit({"a": list("xxy"), "b": list("ppq")}, [0, 0, 1])
    certain_row, impossible_row = check_explanation(model, {"a": ["x", "x"], "b": ["p", "q"]})
    assert certain_row.log_odds == np.inf
    assert certain_row.as_dict()["log_odds"] == "Infinity"
    assert impossible_row.log_odds == pytest.approx(np.log(2))
    assert [line.note for line in impossible_row.lines[1:3]] == ["impossible"] * 2
    assert impossible_row.lines[-1].feature == "every class is ruled out"


@pytest.mark.parametrize("model", [tb.MultinomialNB(), tb.BernoulliNB()], ids=str)
def test_wide_sparse_input_is_not_densified(model):
    X = sparse.random_array((2000, 300_000), density=2e-5, format="csr", rng=0)
    model.fit(X, np.arange(2000) % 2).explain(X[:2])[0]  # loads the kernels before measuring
    tracemalloc.start()
    frame = model.explain(X).to_frame()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 20e6
    assert (frame["kind"] == "column").sum() == X.nnz


def test_nonadditive_calibration_adds_one_residual_contribution(monkeypatch):
    X, y = make_counts()
    estimator = tb.MultinomialNB().fit(X, y)
    uncalibrated = estimator.explain(X)
    outputs = {
        LOG_PROBABILITY: -np.log1p(-estimator.predict_log_proba(X)),
        CLASS_INDEX: np.full(len(X), 3),  # abstains on every row
    }
    model = estimator._model
    monkeypatch.setattr(model, "compute_scores", lambda X, output_kind: outputs[output_kind])
    monkeypatch.setattr(model.get_model_predictor(), "is_additive", False)
    for row, original in zip(estimator.explain(X), uncalibrated, strict=True):
        assert row.predicted is None
        assert (row.first, row.second) == (original.first, original.second)
        assert row.lines[:-1] == original.lines
        assert row.lines[-1].feature == "calibration"
        assert sum(line.log_odds for line in row.lines) == pytest.approx(row.log_odds)


def test_reasons_are_the_largest_positive_contributions():
    X, y = make_counts()
    explanation = tb.GaussianNB().fit(X, y).explain(X)
    for reasons, row in zip(explanation.reasons(2), explanation, strict=True):
        assert reasons == [line for line in row.lines[1:] if line.log_odds > 0][:2]


def test_empty_input_gives_an_empty_explanation():
    X, y = make_counts()
    explanation = tb.GaussianNB().fit(X, y).explain(X[:0])
    assert len(explanation) == 0
    assert explanation.to_frame().height == 0
    assert explanation.reasons() == []
    assert repr(explanation) == ""


def test_invalid_row_index_raises():
    explanation = tb.TextNB().fit(["a", "b"], ["ham", "spam"]).explain(["a"])
    with pytest.raises(IndexError, match="row=1 is out of range for 1 rows"):
        explanation[1]
    with pytest.raises(TypeError, match="row must be an integer, got 'a'"):
        explanation["a"]


@pytest.mark.parametrize(
    ("classes", "message"),
    [("spam", "two different"), (["ham", "ham"], "two different"), (["ham", "spm"], '"spam"')],
)
def test_invalid_class_pair_raises(classes, message):
    with pytest.raises(tb.InputError, match=message):
        tb.TextNB().fit(["a", "b"], ["ham", "spam"]).explain(["a"], classes)


def test_single_class_model_raises():
    with pytest.raises(tb.InputError, match="only the class"):
        tb.TextNB().fit(["a"], ["ham"]).explain(["a"])


def test_rare_terms_in_a_large_vocabulary():
    y = np.arange(1200) % 60
    texts = [
        " ".join([f"c{label}", *(f"w{row_index}x{index}" for index in range(60))])
        for row_index, label in enumerate(y)
    ]
    explanation = check_explanation(tb.TextNB().fit(texts, y), ["c3 w3x1 w4x2", "w7x0 zz"])
    assert [line.value for line in explanation.reasons()[0]] == ["c3", "w3x1"]


@pytest.mark.parametrize("model_class", [tb.TAN, tb.AODE])
def test_semi_naive_contributions_name_their_columns(model_class):
    model = model_class().fit({"a": list("xxyyxy"), "b": list("pqqqpp")}, [0, 0, 1, 1, 0, 1])
    complete_row, incomplete_row = check_explanation(model, {"a": ["x", "y"], "b": ["p", None]})
    assert "a = x" in repr(complete_row)
    assert "b = p" in repr(complete_row)
    assert incomplete_row.get_notes() == ['Missing: "b".']


def test_names_and_values_may_contain_the_part_separator():
    X = {"R & D": ["x & y", "z", "?", "z"] * 3, "b & c": ["p & q", "r", "r", "p & q"] * 3}
    model = tb.SPODE(super_parent="R & D").fit(X, [0, 1, 1, 0] * 3)
    explanation = model.explain({"R & D": ["x & y", "?"], "b & c": ["p & q", None]})
    expected_labels = {"R & D = x & y", "b & c = p & q, R & D = x & y"}
    assert {line.format_label() for line in explanation[0].lines[1:]} == expected_labels
    assert {line.format_label() for line in explanation.reasons()[0]} == expected_labels
    assert {factor.label for factor in explanation.worked().factors} == expected_labels
    assert explanation[1].get_notes() == ['Missing: "b & c".']
    assert (("b & c", None), ("R & D", "?")) in [line.parts for line in explanation[1].lines]
    assert explanation.to_frame(parts=True).drop("parts").equals(explanation.to_frame())


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_auto_count_contributions_show_their_values(container):
    X, y = make_counts()
    model = tb.AutoNB(columns=["counts"] * X.shape[1]).fit(container(X), y)
    labels = {line.format_label() for line in model.explain(container(X[:3]))[2].lines[1:]}
    assert labels == {f"column {index} = {count:g}" for index, count in enumerate(X[2]) if count}
    assert not model.explain(container(0 * X[:1]))[0].has_evidence
