"""The values that figures draw equal the model's own scores and scikit-learn's metrics."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from scipy.special import softmax
from scipy.stats import norm
from sklearn import metrics
from sklearn.calibration import calibration_curve

import tallybayes as tb
from tallybayes import plot
from tallybayes.evaluation.ranking import compute_class_threshold_counts, compute_mean_auc
from tallybayes.i18n import Translator
from tallybayes.plot._decision_grid import build_decision_grid
from tallybayes.plot._feature_ranking import build_features, rank_features, select_top_terms
from tallybayes.plot.data import PlotData
from tallybayes.plot.evidence import compute_column_contributions

ENGLISH = Translator("en")
RNG = np.random.default_rng(0)
Y = np.arange(240) % 3
COUNTS = RNG.poisson(2 + np.outer(Y, [2, 0, 1]))
NUMBERS = RNG.lognormal(np.outer(Y, [1, 0.5, 0]), 0.5)
TEXTS = [" ".join(f"w{term_id}" for term_id in RNG.poisson(3 + 2 * label, 6)) for label in Y]


def fit_plot_data(model, X, y=Y):
    return PlotData.from_estimator(model.fit(X, y), X, y)


def get_caption(draw, model, X, y):
    return plot.caption(draw(model.fit(X, y), X, y))


@pytest.mark.parametrize(
    ("kind", "X"),
    [(kind, NUMBERS) for kind in ("gaussian", "log", "box-cox", "yeo-johnson", "kde", "mdl")]
    + [(kind, COUNTS) for kind in ("quantile", "poisson", "counts", "categorical")]
    + [("bernoulli", COUNTS > 2)],
)
def test_feature_scores_sum_to_joint_log_likelihood(kind, X):
    X = np.where(np.arange(X.size).reshape(X.shape) % 7, X, np.nan)
    model = tb.MixedNB(columns=kind)
    total = sum(feature.score_rows() for feature in build_features(fit_plot_data(model, X)))
    assert_allclose(total + model.class_log_prior_, model.predict_joint_log_proba(X), atol=1e-8)


@pytest.mark.parametrize(
    "model",
    [
        tb.MixedNB(columns=["kde", "log", "gaussian"]),
        tb.Calibrated(tb.MixedNB(), method="temperature"),
        tb.Calibrated(tb.MixedNB(), method="isotonic"),
        tb.Decision(tb.MixedNB(), unsure_below=0.6),
    ],
)
def test_grid_equals_predictions_with_other_columns_missing(model):
    grid = build_decision_grid(fit_plot_data(model, NUMBERS), [1, 0], None, ENGLISH)
    x, y = np.meshgrid(grid.x_axis.compute_cell_centers(), grid.y_axis.compute_cell_centers())
    points = np.column_stack([y.ravel(), x.ravel(), np.full(x.size, np.nan)])
    expected_confidence = model.predict_proba(points).max(axis=1)
    assert_allclose(grid.predictions.confidence.ravel(), expected_confidence, atol=1e-9)
    labels = np.array([0, 1, 2, "unsure"], object)[grid.predictions.predicted.ravel()]
    assert labels.tolist() == list(model.predict(points))


@pytest.mark.parametrize(
    ("model", "column_count"), [(tb.TAN(), 3), (tb.AODE(), 3), (tb.KDB(), 3), (tb.AutoNB(), 2)]
)
def test_grid_cell_of_each_row_has_its_predicted_probability(model, column_count):
    X = np.minimum(COUNTS, 5)[:, :column_count].astype(float)
    grid = build_decision_grid(fit_plot_data(model, X), [0, 1], None, ENGLISH)
    y_indices, x_indices = (
        np.searchsorted(axis.compute_cell_edges(), axis.coordinates) - 1
        for axis in (grid.y_axis, grid.x_axis)
    )
    X[:, 2:] = np.nan
    expected = model.predict_proba(X).max(axis=1)
    assert_allclose(grid.predictions.confidence[y_indices, x_indices], expected, atol=1e-9)


@pytest.mark.parametrize(
    ("model", "X"),
    [(tb.TextNB(variant=name), TEXTS) for name in ("multinomial", "complement", "bernoulli")]
    + [(tb.MultinomialNB(), csr_array(COUNTS)), (tb.ComplementNB(), COUNTS), (tb.AutoNB(), TEXTS)],
)
def test_evidence_axes_differ_by_the_log_likelihood_ratio(model, X):
    data = fit_plot_data(model, X)
    grid = build_decision_grid(data, None, None, ENGLISH)
    class_indices = grid.class_indices
    prior_log_odds = np.diff(data.model.get_model_predictor().log_prior[class_indices])
    log_proba = model.predict_log_proba(X)[np.isin(Y, class_indices)][:, class_indices]
    x = grid.x_axis.coordinates
    y = grid.y_axis.coordinates
    assert_allclose(y - x + prior_log_odds, log_proba[:, 1] - log_proba[:, 0], atol=1e-9)
    assert min(x.min(), y.min()) >= -1e-9
    assert class_indices.tolist() != [0, 2]  # the best-separated pair


def test_identifier_noise_and_constant_rank_below_informative_columns():
    frame = pl.DataFrame(
        {"id": [f"n{row}" for row in range(240)], "noise": NUMBERS[:, 2], "weak": NUMBERS[:, 1]}
    ).with_columns(constant=0.5, strong=np.log(NUMBERS[:, 0]))
    data = fit_plot_data(tb.MixedNB(alpha=0.01), frame)
    names = [feature.name for feature in rank_features(build_features(data), data.y_true)]
    assert names[:2] == ["strong", "weak"]
    assert names[-1] == "constant"


def test_singleton_term_is_not_a_top_term():
    texts = ["the prize"] * 20 + ["the lunch"] * 20 + ["the zyzzyva"]
    data = fit_plot_data(tb.TextNB(), texts, [1] * 20 + [0] * 21)
    (feature,) = build_features(data)
    assert select_top_terms(feature, data, np.arange(2), 2) == ["lunch", "prize"]


def test_empirical_term_probabilities_are_document_frequencies():
    terms = ["w2", "w7"]
    has_term = np.array([[term in text.split() for term in terms] for text in TEXTS])
    expected = [has_term[label::3].mean(axis=0) for label in range(3)]
    (feature,) = build_features(fit_plot_data(tb.AutoNB(), TEXTS))
    assert_allclose(feature.get_probabilities(terms), expected)


def test_empirical_category_probabilities_include_missing_values():
    frame = pl.DataFrame({"boat": ["a", None, None, "a"] * 20})
    (feature,) = build_features(fit_plot_data(tb.AutoNB(), frame, [1, 0, 0, 0] * 20))
    assert feature.get_category_labels(ENGLISH) == ["a", "(missing)"]
    assert_allclose(np.exp(feature.log_probs), [[1 / 3, 2 / 3], [1, 0]])


@pytest.mark.parametrize("model", [tb.AutoNB(), tb.TAN(), tb.Calibrated(tb.MixedNB(alpha=2))])
def test_column_contributions_sum_to_log_odds(model):
    X = np.minimum(COUNTS, 5)
    data = fit_plot_data(model, X)
    log_proba = model.predict_log_proba(X)
    log_prior = data.model.get_model_predictor().log_prior
    total = compute_column_contributions(data, (0, 1)).sum(axis=1) + log_prior[1] - log_prior[0]
    assert_allclose(total, log_proba[:, 1] - log_proba[:, 0], atol=1e-8)


def test_evidence_curve_is_the_log_density_ratio():
    X = NUMBERS[Y < 2]
    y = Y[Y < 2]
    model = tb.GaussianNB().fit(X, y)
    (ax,) = plot.draw_evidence(model, X, y, columns=[1], positive=0)
    values, log_odds = ax.lines[-1].get_data()
    log_densities = norm.logpdf(values[:, None], model.theta_[:, 1], model.var_[:, 1] ** 0.5)
    expected = np.clip(log_densities[:, 0] - log_densities[:, 1], -20, 20)
    assert_allclose(log_odds, expected, atol=1e-8)


def test_binary_curves_match_scikit_learn():
    y_prob = np.random.default_rng(1).random(900)
    y_true = (np.random.default_rng(2).random(900) < y_prob**2).astype(int)
    scores = np.arange(2), y_true, np.log([1 - y_prob, y_prob]).T

    recall, precision = plot.draw_precision_recall(*scores).lines[0].get_data()
    expected_area = metrics.average_precision_score(y_true, y_prob)
    assert np.trapezoid(precision, recall) == pytest.approx(expected_area)

    predicted, observed = plot.draw_reliability(*scores).lines[0].get_data()
    assert_allclose(
        (observed, predicted), calibration_curve(y_true, y_prob, n_bins=10, strategy="uniform")
    )

    lines = plot.draw_threshold(*scores).lines[:3]
    for index, threshold in list(enumerate(lines[0].get_xdata()))[::40]:
        actual = [line.get_ydata()[index] for line in lines]
        by_class = metrics.precision_recall_fscore_support(
            y_true, y_prob >= threshold, average=None
        )
        assert actual == pytest.approx([values[1] for values in by_class[:3]])


def test_qq_plot_uses_transformed_values():
    raw_caption = get_caption(plot.draw_qq, tb.MixedNB(columns="gaussian"), NUMBERS**2, Y)
    assert "deviate from the line" in raw_caption
    log_caption = get_caption(plot.draw_qq, tb.MixedNB(columns="log"), NUMBERS**2, Y)
    assert "No column drawn deviates" in log_caption


def test_qq_caption_rarely_flags_normal_columns():
    y = np.arange(144) % 4
    samples = [np.random.default_rng(seed).normal(size=(144, 3)) for seed in range(5)]
    captions = [get_caption(plot.draw_qq, tb.GaussianNB(), X, y) for X in samples]
    assert sum("deviate from the line" in caption for caption in captions) <= 1


def test_correlations_need_two_observed_columns():
    X = NUMBERS[:, :2] * [1, np.nan]
    with pytest.raises(plot.NothingToDraw):
        plot.draw_correlations(tb.MixedNB(columns="gaussian").fit(X, Y), X, Y)


def test_correlation_is_computed_within_classes():
    X = np.random.default_rng(1).normal(size=(240, 2)) + 9 * Y[:, None]
    ax = plot.draw_correlations(tb.GaussianNB().fit(X, Y), X, Y)
    residuals = X - np.array([X[label::3].mean(axis=0) for label in range(3)])[Y]
    assert ax.images[0].get_array()[0, 1] == pytest.approx(np.corrcoef(residuals.T)[0, 1])


def test_sample_is_bounded_and_includes_rare_classes():
    y = np.append(np.zeros(50_000, int), [1, 1])
    X = np.arange(len(y), dtype=float)[:, None]
    sample = fit_plot_data(tb.GaussianNB(), X, y).sample_rows()
    assert len(sample.y_true) < 2100
    assert sample.table.to_numpy()[sample.y_true == 1, 0].tolist() == [50_000, 50_001]


def test_area_under_mean_roc_curve_equals_mean_auc():
    log_proba = np.log(softmax(COUNTS, axis=1))
    fold_ids = np.arange(240) % 5
    ax = plot.draw_roc_of_scores(np.arange(3), Y, log_proba, folds=fold_ids)
    areas = [np.trapezoid(line.get_ydata(), line.get_xdata()) for line in ax.lines[:3]]
    expected = [
        compute_mean_auc([counts.compute_roc_curve() for counts in fold_counts])
        for fold_counts in compute_class_threshold_counts(Y, log_proba, fold_ids)
    ]
    assert areas == pytest.approx(expected)


def test_chance_level_is_average_precision_of_random_ranking():
    log_proba = np.log(np.full((3, 2), 0.5))
    ax = plot.draw_precision_recall(np.arange(2), np.array([1, 0, 0]), log_proba, positive=1)
    assert f"A random ranking gives {(1 + 1 / 2 + 1 / 3) / 3:.3f}" in plot.caption(ax)


def test_multiclass_evidence_compares_overlapping_classes():
    y = np.repeat(np.arange(4), [200, 200, 40, 40])
    X = np.random.default_rng(0).normal(np.array([0, 20, 100, 101])[y])[:, None]
    assert "for 3 against 2" in get_caption(plot.draw_evidence, tb.GaussianNB(), X, y)
