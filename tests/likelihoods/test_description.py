"""Each family's description agrees with its scores."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn import naive_bayes

import tallybayes as tb
from tallybayes.likelihoods.description import DiscreteDistribution, TermDistribution

RNG = np.random.default_rng(0)
Y = np.arange(90) % 3
POSITIVE = RNG.gamma(2 + Y[:, None], size=(90, 2))
COUNTS = RNG.poisson(1 + Y[:, None] * [1, 0])
TEXTS = [" ".join(["all", *(f"w{rank}" for rank in RNG.poisson(2 + label, 5))]) for label in Y]

COLUMN_CASES = {
    **dict.fromkeys(["gaussian", "log", "box-cox", "yeo-johnson", "quantile", "mdl"], POSITIVE),
    "kde": POSITIVE[:, :1],
    "categorical": COUNTS.astype(str),
    "bernoulli": COUNTS > 1,
    "poisson": COUNTS,
}


def fit_predictor(estimator, X):
    """Return the predictor of a single-likelihood `estimator`, and `X` as its input table."""
    model = estimator.fit(X, Y)._model
    (predictor,) = model.get_predictors()
    return predictor, model.prepare_table(X)


@pytest.mark.parametrize(("kind", "X"), COLUMN_CASES.items(), ids=COLUMN_CASES)
def test_column_distributions_sum_to_log_likelihood(kind, X):
    estimator = tb.MixedNB(kind)
    predictor, table = fit_predictor(estimator, X)
    actual = 0
    for distribution in predictor.get_distributions(table):
        assert distribution.family == kind
        if isinstance(distribution, DiscreteDistribution):
            assert len(distribution.categories) == distribution.log_probs.shape[1]
            actual += distribution.log_probs.T[distribution.codes.astype(int)]
        else:
            actual += distribution.log_density(X[:, distribution.column_index].astype(float))
    assert_allclose(actual, estimator.predict_joint_log_proba(X) - estimator.class_log_prior_)


@pytest.mark.parametrize("variant", ["multinomial", "complement", "bernoulli"])
def test_term_distribution_has_class_conditional_probabilities(variant):
    predictor, table = fit_predictor(tb.TextNB(variant), TEXTS)
    (distribution,) = predictor.get_distributions(table)
    # A complement model has no probabilities of its own, and reports the multinomial ones.
    reference = tb.TextNB(variant.replace("complement", "multinomial")).fit(TEXTS, Y)
    assert isinstance(distribution, TermDistribution)
    assert distribution.term_count == len(reference.vocabulary_)
    actual = distribution.get_probabilities(list(reference.get_feature_names_out()))
    assert_allclose(actual, np.exp(reference.feature_log_prob_))


@pytest.mark.parametrize(
    ("estimator", "X"),
    [
        (tb.GaussianNB(), POSITIVE),
        (tb.MixedNB("box-cox"), POSITIVE),
        (tb.MixedNB("quantile"), POSITIVE),
        (tb.CategoricalNB(), COUNTS),
        (tb.MultinomialNB(alpha=0.5), COUNTS),
        (tb.ComplementNB(norm=True), COUNTS),
        (tb.BernoulliNB(), COUNTS),
        (tb.TextNB(), TEXTS),
        (tb.TextNB("bernoulli"), TEXTS),
        (tb.TextNB("complement", weighting="tfidf"), TEXTS),
    ],
    ids=lambda value: repr(value) if hasattr(value, "fit") else "",
)
def test_sklearn_reference_gives_same_probabilities(estimator, X):
    predictor, table = fit_predictor(estimator, X)
    reference = predictor.get_sklearn_reference(table, Y)
    reference_estimator = getattr(naive_bayes, reference.estimator_name)(**reference.params)
    scores = reference_estimator.fit(reference.X, Y).predict_joint_log_proba(reference.X)
    assert_allclose(softmax(scores, axis=1), estimator.predict_proba(X))


@pytest.mark.parametrize(
    ("estimator", "X", "expected_keys"),
    [
        (tb.MixedNB("log"), POSITIVE, ["gaussian", "log"]),
        (tb.MixedNB("mdl"), POSITIVE, ["categorical", "mdl"]),
        (tb.MixedNB("kde"), POSITIVE, ["kde"]),
        (tb.ComplementNB(), COUNTS, ["complement"]),
        (tb.TextNB(weighting="tfidf"), TEXTS, ["multinomial", "text", "tfidf"]),
    ],
)
def test_formulas_cover_family_and_preprocessing(estimator, X, expected_keys):
    likelihood = estimator.fit(X, Y)._model.likelihoods[0]
    assert [formula.key for formula in likelihood.get_formulas()] == expected_keys


def test_parameters_match_fitted_attributes():
    gaussian = tb.GaussianNB()
    rows = fit_predictor(gaussian, POSITIVE)[0].get_parameters()
    assert_allclose([row.values for row in rows if row.name == "mean"], gaussian.theta_.T)
    assert_allclose([row.values for row in rows if row.name == "variance"], gaussian.var_.T)
    categorical = tb.CategoricalNB()
    rows = fit_predictor(categorical, COUNTS[:, :1])[0].get_parameters()
    assert [row.category for row in rows] == categorical.categories_[0]
    assert [row.row_count for row in rows] == np.bincount(COUNTS[:, 0]).tolist()
    assert_allclose([row.values for row in rows], np.exp(categorical.feature_log_prob_[0]).T)
