"""The contributions, top features and descriptions that `AutoNB`'s likelihoods provide."""

import numpy as np
from numpy.testing import assert_allclose

import tallybayes as tb
from tallybayes.likelihoods.contributions import ColumnContributions
from tallybayes.training.auto import get_additive_components, refit_on_columns


def test_contributions_sum_to_the_log_odds(dataset):
    X, y = dataset
    estimator = tb.AutoNB().fit(X[:500], y[:500])
    model = estimator._model
    table = model.prepare_table(X)
    first, second = np.random.default_rng(0).integers(3, size=(2, 600))
    log_prior = model.get_model_predictor().log_prior
    total = log_prior[first] - log_prior[second]
    for likelihood, predictor in zip(model.likelihoods, model.get_predictors(), strict=True):
        columns = table.subset_columns(likelihood.columns)
        for contributions in predictor.compute_contributions(columns, first, second):
            if isinstance(contributions, ColumnContributions):
                assert len(set(contributions.subjects)) == len(contributions.subjects)
                assert {len(subject) for subject in contributions.subjects} == {1, 2}
                total += contributions.log_odds.sum(axis=1)
            else:
                cumulative_sums = np.append(0, np.cumsum(contributions.log_odds))
                total += np.diff(cumulative_sums[contributions.indptr])
    log_proba = estimator.predict_log_proba(X)
    row_indices = np.arange(600)
    expected = log_proba[row_indices, first] - log_proba[row_indices, second]
    assert_allclose(total, expected, atol=1e-9)
    assert str(estimator.explain(X[:2]))
    assert str(estimator.top_features(2))


def test_top_features_include_the_generating_values(make_dataset):
    frame, y = make_dataset(2000)
    estimator = tb.AutoNB(text={"ngram_range": (1, 1)}).fit(frame.select("color", "note"), y)
    top_values = {
        (class_index, value)
        for predictor in estimator._model.get_predictors()
        for ranked in predictor.rank_features(5)
        for class_index, (_, value) in zip(ranked.class_indices, ranked.features, strict=True)
    }
    assert {(0, "sad"), (2, "glad"), (2, "red")} <= top_values


def test_likelihoods_describe_their_components(make_dataset):
    frame, y = make_dataset(600)
    estimator = tb.AutoNB().fit(frame, y)
    text, trees = estimator._model.likelihoods
    assert [formula.key for formula in text.get_formulas()] == ["words"]
    assert {"cells", "trend"} <= {formula.key for formula in trees.get_formulas()}
    assert text.get_score_formula().key == trees.get_score_formula().key == "auto"
    assert text.get_tokenizer().tokenize(["so glad!"])[0][:3] == ["so", "glad", "!"]
    assert frame.columns.index("constant") not in trees.get_used_columns()
    forms = [component.format_form() for component in get_additive_components(estimator._model)]
    assert forms == [term["form"] for term in estimator.choices_["terms"]]
    assert {"multinomial, alpha=0.1", "3 categories", "trend"} <= set(forms)


def test_a_model_of_another_family_has_no_components(make_dataset):
    assert get_additive_components(tb.MixedNB().fit(*make_dataset(100))._model) == []


def test_refit_on_columns_equals_a_fit_on_those_columns(make_dataset):
    frame, y = make_dataset(300)
    prior = {"high": 0.8, "low": 0.1, "middle": 0.1}
    model = tb.AutoNB(class_prior=prior).fit(frame, y)._model
    refitted = refit_on_columns(model, model.prepare_table(frame), y, [4, 0])
    subset = frame.select("color", "size")
    expected = tb.AutoNB(class_prior=prior).fit(subset, y)
    assert refitted.predict(subset.rows()).tolist() == expected.predict(subset).tolist()
    assert refitted.smoothing.prior == model.smoothing.prior
