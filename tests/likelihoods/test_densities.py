"""The log-likelihood of each column kind equals its formula."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn import naive_bayes

import tallybayes as tb

RNG = np.random.default_rng(0)
CLASS_SIZE = 200
Y = np.arange(3 * CLASS_SIZE) % 3
SKEWED = RNG.gamma(2 + 2 * Y, 3.0)
COUNTS = RNG.poisson(np.array([[1, 2, 3, 1], [3, 2, 1, 1], [1, 4, 1, 2]])[Y])


def fit_log_likelihoods(model, X):
    return model.fit(X, Y).predict_joint_log_proba(X) - model.class_log_prior_


def stack_by_class(compute_column):
    """Call `compute_column` with the row mask of each class, and stack the results."""
    return np.column_stack([compute_column(label == Y) for label in range(3)])


def compute_normal_log_density(values, ddof=0):
    return stack_by_class(
        lambda mask: stats.norm.logpdf(values, values[mask].mean(), values[mask].std(ddof=ddof))
    )


def compute_categorical_log_probs(codes, alpha):
    cardinality = codes.max() + 1

    def compute_column(mask):
        counts = np.bincount(codes[mask], minlength=cardinality)
        return np.log((counts + alpha) / (CLASS_SIZE + alpha * cardinality))[codes]

    return stack_by_class(compute_column)


@pytest.mark.parametrize("ddof", [0, 1])
def test_gaussian_matches_normal_density(ddof):
    actual = fit_log_likelihoods(tb.MixedNB(ddof=ddof), SKEWED[:, None])
    assert_allclose(actual, compute_normal_log_density(SKEWED, ddof))


def test_log_matches_lognormal_density():
    logs = np.log(SKEWED)
    expected = stack_by_class(
        lambda mask: stats.lognorm.logpdf(SKEWED, logs[mask].std(), 0, np.exp(logs[mask].mean()))
    )
    assert_allclose(fit_log_likelihoods(tb.MixedNB("log"), SKEWED[:, None]), expected)


def test_box_cox_density_includes_jacobian():
    transformed, power = stats.boxcox(SKEWED)
    expected = compute_normal_log_density(transformed) + (power - 1) * np.log(SKEWED)[:, None]
    assert_allclose(fit_log_likelihoods(tb.MixedNB("box-cox"), SKEWED[:, None]), expected, 1e-5)


@pytest.mark.parametrize("values", [SKEWED - 5, -SKEWED, SKEWED * 1e4, -1e3 * SKEWED])
def test_yeo_johnson_density_includes_jacobian(values):
    transformed, power = stats.yeojohnson(values)
    log_jacobian = (power - 1) * np.sign(values) * np.log1p(np.abs(values))
    expected = compute_normal_log_density(transformed) + log_jacobian[:, None]
    assert_allclose(fit_log_likelihoods(tb.MixedNB("yeo-johnson"), values[:, None]), expected, 1e-5)


@pytest.mark.parametrize("bin_count", [2, 10, 300])
def test_quantile_uses_equal_frequency_bins(bin_count):
    actual = fit_log_likelihoods(tb.MixedNB("quantile", bins=bin_count, alpha=0.5), SKEWED[:, None])
    bin_indices = SKEWED.argsort().argsort() * bin_count // len(Y)
    assert_allclose(actual, compute_categorical_log_probs(bin_indices, alpha=0.5))


def test_mdl_splits_informative_column_and_not_noise():
    X = np.column_stack([Y + SKEWED / 1000, np.random.default_rng(1).random(len(Y))])
    actual = fit_log_likelihoods(tb.MixedNB("mdl"), X)
    assert_allclose(actual, compute_categorical_log_probs(Y, alpha=1))


def test_kde_matches_unbinned_estimate():
    def compute_exact_density(mask):
        values = SKEWED[mask]
        bandwidth = 0.9 * min(values.std(), stats.iqr(values) / 1.34) * len(values) ** -0.2
        return stats.gaussian_kde(values, bandwidth / values.std(ddof=1))(SKEWED)

    actual = np.exp(fit_log_likelihoods(tb.MixedNB("kde"), SKEWED[:, None]))
    assert_allclose(actual, stack_by_class(compute_exact_density), atol=1e-3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("values", [1e9 + np.array([1, 2, 8, 9]) * 1e-6, [-1e308, 0, 1e308, 1e308]])
def test_kde_handles_extreme_value_ranges(values):
    X = np.c_[values]
    assert tb.MixedNB("kde").fit(X, [0, 0, 1, 1]).predict(X).tolist() == [0, 0, 1, 1]


def test_categorical_matches_additive_smoothing():
    codes = np.minimum(COUNTS[:, 0], 3)
    X = np.array(["w", "x", "y", "z"])[codes, None]
    actual = fit_log_likelihoods(tb.MixedNB(alpha=2), X)
    assert_allclose(actual, compute_categorical_log_probs(codes, alpha=2))


def test_bernoulli_matches_two_categories():
    X = COUNTS[:, :1] > 1
    actual = fit_log_likelihoods(tb.MixedNB("bernoulli", alpha=2), X)
    assert_allclose(actual, compute_categorical_log_probs(X[:, 0].astype(int), alpha=2))


def test_bernoulli_rejects_non_binary_value():
    with pytest.raises(tb.InputError, match="0 or 1, not 2"):
        tb.MixedNB("bernoulli").fit([[1], [2]], [0, 1])


@pytest.mark.parametrize("alpha", [0, 1])
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_poisson_matches_probability_mass_function(alpha, container):
    def compute_column(mask):
        rates = (COUNTS[mask].sum(axis=0) + alpha) / (CLASS_SIZE + alpha)
        return stats.poisson.logpmf(COUNTS, rates).sum(axis=1)

    actual = fit_log_likelihoods(tb.MixedNB("poisson", alpha=alpha), container(COUNTS))
    assert_allclose(actual, stack_by_class(compute_column))


def test_column_tuples_form_separate_multinomials():
    actual = fit_log_likelihoods(tb.MixedNB({(0, 2): "counts", (3, 1): "counts"}), COUNTS)
    blocks = [COUNTS[:, 0::2], COUNTS[:, 1::2]]
    expected = sum(fit_log_likelihoods(naive_bayes.MultinomialNB(), block) for block in blocks)
    assert_allclose(actual, expected)


@pytest.mark.parametrize(
    "text_params",
    [{}, {"variant": "bernoulli"}, {"variant": "complement"}, {"weighting": "tfidf", "k_best": 5}],
)
def test_text_column_matches_standalone_text_model(text_params):
    texts = [f"first{row[0]} second{row[1]} third{row[2]}" for row in COUNTS]
    model = tb.MixedNB({"note": "text"}, text=text_params)
    actual = fit_log_likelihoods(model, {"x": SKEWED, "note": texts})
    text_scores = fit_log_likelihoods(tb.TextNB(class_prior=[1, 1, 1], **text_params), texts)
    assert_allclose(actual, compute_normal_log_density(SKEWED) + text_scores)
