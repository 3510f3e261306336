"""`AutoNB`'s closed forms and solvers, against direct evaluations of their formulas."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import log_softmax

import tallybayes as tb
from tallybayes.kernels.auto_text import run_svm_epoch
from tallybayes.kernels.auto_trees import compute_split_gains
from tallybayes.likelihoods.auto import discriminant
from tallybayes.likelihoods.auto.codebook import FIRST_CODE, MISSING_CODE, Codebook
from tallybayes.training.auto.candidates import CandidateSet
from tallybayes.training.auto.discriminant import compute_loo_scores
from tallybayes.training.auto.solver import AdditiveModel, Penalty, WeightedLabels, fit_weights


def make_labels(y, weights):
    weights = weights.astype(np.float32)
    prior = np.bincount(y, weights) / weights.sum()
    return WeightedLabels(y.astype(np.int32), weights, weights, prior)


@pytest.mark.parametrize("edge_count", [0, 1, 2, 5, 64, 127])
def test_bin_codes_match_searchsorted(edge_count):
    rng = np.random.default_rng(edge_count)
    edges = np.sort(rng.normal(size=edge_count))
    values = np.concatenate([edges, rng.normal(size=200) * 2])
    expected = [*np.searchsorted(edges, values) + FIRST_CODE, MISSING_CODE]
    assert_array_equal(Codebook(edges).encode_numbers(np.append(values, np.nan)), expected)


def test_leave_one_out_split_scores_match_recounting():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=40)
    weights = rng.random(40) + 0.5
    codes = rng.integers(2, 5, (2, 40), np.int32)
    branches = np.arange(5, dtype=np.int32)
    shrinkage = 3.0
    candidates = CandidateSet(make_labels(y, weights), capacity=2, rng=rng)
    level = candidates.root
    for column in range(2):
        level = candidates.split_nodes(
            level, column, codes[column], branches, shrinkage, Penalty(1)
        )
    for row in range(40):
        in_node = np.arange(40) != row
        parent_probabilities = candidates.root.probabilities[:, 0]
        for depth in range(2):
            in_node &= codes[depth] == codes[depth, row]
            counts = np.bincount(y[in_node], weights[in_node], 3)
            probabilities = (counts + shrinkage * parent_probabilities) / (counts.sum() + shrinkage)
            log_ratios = np.log(probabilities / parent_probabilities)
            expected = log_ratios[1:] - log_ratios[0]
            assert_allclose(candidates.scores[depth, :, row], expected, atol=1e-5)
            parent_probabilities = probabilities


def test_leave_one_out_discriminant_scores_match_refitting(monkeypatch):
    monkeypatch.setattr(discriminant, "_RELATIVE_RIDGE", 0)
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=30)
    X = rng.normal(size=(4, 30))
    labels = make_labels(y, rng.random(30) + 0.5)

    def fit_discriminant(weights):
        memberships = np.eye(3)[y].T * weights
        return discriminant.LinearDiscriminant.from_statistics(
            memberships @ X.T, X * weights @ X.T, memberships.sum(axis=1), unit_weight=1
        )

    full_fit = fit_discriminant(labels.weights)
    actual = compute_loo_scores(full_fit, X, labels) / full_fit.total_weight
    for row in range(30):
        refit = fit_discriminant(labels.weights * (np.arange(30) != row))
        expected = X[:, row] @ refit.compute_coefficients() + refit.compute_intercepts().sum(axis=0)
        expected /= refit.total_weight
        assert_allclose(actual[:, row] - actual[0, row], expected - expected[0], atol=1e-7)


def test_split_score_is_the_weighted_log_ratio_of_shrunk_probabilities():
    model = tb.AutoNB().fit({"c": list("aaaabbbb")}, [0, 0, 0, 1, 1, 1, 1, 1])._model
    (split,) = model.likelihoods[0].splits
    prior = np.array([3.5, 5.5]) / 9
    probabilities = ([3, 1] + split.shrinkage * prior) / (4 + split.shrinkage)
    scores = np.zeros((1, 2))
    model.get_predictors()[0].add_scores(model.prepare_table({"c": ["a"]}), scores)
    assert split.weight > 0
    assert_allclose(scores, [split.weight * np.log(probabilities / prior)])


def test_text_score_is_the_presence_score_over_the_square_root_of_the_term_count():
    texts = ["a b b", "a c", "c d", "d d e"]
    y = [0, 0, 1, 1]
    model = tb.AutoNB(text={"ngram_range": (1, 1)}).fit(texts, y)._model
    multinomial_only = replace(
        model.likelihoods[0], variant_weights=(0, 1, 0, 0), svm_weight=0, intercepts=np.zeros(2)
    )
    predictor = multinomial_only.build_predictor(
        model.statistics[0], model.class_totals[0], model.smoothing
    )
    X_test = ["a a e unknown"]
    scores = np.zeros((1, 2))
    predictor.add_scores(model.prepare_table(X_test), scores)
    reference = tb.TextNB(weighting="presence").fit(texts, y)
    assert_allclose(scores * np.sqrt(2), reference.predict_joint_log_proba(X_test) - np.log(0.5))


@pytest.mark.parametrize("class_count", [2, 4])
def test_fit_weights_minimizes_the_penalized_loss(class_count):
    rng = np.random.default_rng(0)
    y = rng.integers(class_count, size=300)
    labels = make_labels(y, rng.random(300) + 0.5)
    signals = np.multiply.outer([1, 0.5, 0, -1], np.eye(class_count)[:, y])
    components = rng.normal(size=(4, class_count, 300)) + signals

    def compute_objective(params):
        weights, offsets = np.split(params, [4])
        scores = np.tensordot(weights, components, 1).T + np.log(labels.prior) + [0, *offsets]
        loss = -log_softmax(scores, axis=1)[np.arange(300), y] @ labels.weights
        return loss + (weights**2 + weights / 2).sum() + offsets @ offsets / 2

    bounds = [(0, None)] * 4 + [(None, None)] * (class_count - 1)
    expected = minimize(compute_objective, np.zeros(len(bounds)), bounds=bounds).x
    log_odds = (components[:, 1:] - components[:, :1]).astype(np.float32)
    penalties = [Penalty(l2=2, l1=0.5)] * 4
    model = fit_weights(log_odds, AdditiveModel.from_prior(labels), penalties, 20, rng)
    assert_allclose([*model.weights, *model.offsets], expected, atol=0.01)
    assert model.weights[3] == 0


def test_split_gain_is_the_leave_one_out_newton_gain():
    rng = np.random.default_rng(0)
    parents, codes = rng.integers(4, size=(2, 50), dtype=np.int32)
    derivatives = rng.random((50, 2), np.float32)
    histogram = np.zeros((16, 1, 2), np.float32)
    layout = np.array([(0, 4, 0)])
    branches = np.arange(4, dtype=np.int32)
    class_pairs = np.zeros((1, 50), np.int32)
    workspace = np.empty(50, np.int32)
    gains = np.empty(1)
    compute_split_gains(
        parents,
        codes[None],
        layout,
        branches,
        class_pairs,
        derivatives,
        histogram,
        workspace,
        gains,
    )
    is_same_node = (parents[:, None] == parents) & (codes[:, None] == codes)
    gradients, hessians = derivatives.T
    expected = gradients * (is_same_node @ gradients - gradients) / (is_same_node @ hessians + 1)
    assert gains[0] == pytest.approx(expected.sum(), rel=1e-5)
    assert not histogram.any()


def test_svm_epochs_minimize_the_squared_hinge_loss():
    rng = np.random.default_rng(0)
    is_present = rng.random((30, 8)) < 0.5
    signs = rng.choice([-1.0, 1.0], 30)
    variances = np.append(rng.random(8) + 0.5, 0.1)
    weights = rng.random(30, np.float32) + 0.5
    X = np.column_stack([is_present / np.sqrt(is_present.sum(axis=1, keepdims=True)), np.ones(30)])

    def compute_objective(coefficients):
        slacks = np.maximum(1 - signs * (X @ coefficients), 0)
        return (coefficients**2 / variances).sum() / 2 + weights @ slacks**2

    indptr = np.append(0, np.cumsum(is_present.sum(axis=1)))
    term_ids = np.nonzero(is_present)[1].astype(np.int32)
    params = np.column_stack([np.zeros(9), variances]).astype(np.float32)
    duals = np.zeros(30, np.float32)
    for _ in range(100):
        run_svm_epoch(indptr, term_ids, rng.permutation(30), signs, weights, 0.1, params, duals)
    assert_allclose(params[:, 0], minimize(compute_objective, np.zeros(9)).x, atol=1e-3)
