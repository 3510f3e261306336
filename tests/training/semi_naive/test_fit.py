"""The semi-naive estimators' scikit-learn protocol, input handling and limits."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn.utils.estimator_checks import parametrize_with_checks

import tallybayes as tb
from tallybayes.training.semi_naive import KDBTrainer, get_dependency_edges


@parametrize_with_checks([tb.TAN(), tb.SPODE(), tb.AODE(), tb.KDB()])
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


def make_mixed_table(row_count=120):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=row_count)
    size = rng.normal(y)
    columns = {
        "note": [f"the {['good', 'poor'][k]} thing number {row}" for row, k in enumerate(y)],
        "size": size.tolist(),
        "large": (size > 0.5).tolist(),
        "颜色": rng.choice(["红", "蓝", None], row_count).tolist(),
        "stars": (y + rng.integers(3, size=row_count)).tolist(),
    }
    return columns, y


def test_frame_types_give_equal_models_and_columns_match_by_name(make_model):
    columns, y = make_mixed_table()
    model = make_model().fit(columns, y)
    assert list(model.kinds_.values()) == ["text", "quantile", "bernoulli"] + ["categorical"] * 2
    for frame in pl.DataFrame(columns), pd.DataFrame(columns):
        reversed_frame = frame[list(columns)[::-1]]
        actual = make_model().fit(frame, y).predict_proba(reversed_frame)
        assert_allclose(actual, model.predict_proba(columns))


@pytest.mark.parametrize("binning", ["quantile", "mdl"])
def test_kdb_without_parents_equals_naive_bayes(binning):
    columns, y = make_mixed_table()
    params = {
        "columns": {"size": binning},
        "alpha": 0.5,
        "bins": 4,
        "prior_alpha": 2,
        "text": {"ngram_range": (1, 2)},
    }
    actual = tb.KDB(k=0, **params).fit(columns, y).predict_joint_log_proba(columns)
    assert_allclose(actual, tb.MixedNB(**params).fit(columns, y).predict_joint_log_proba(columns))


def test_edges_use_column_names():
    columns, y = make_mixed_table()
    assert ("large", "size") in tb.TAN(root="large").fit(columns, y).edges_
    assert {parent for parent, _ in tb.SPODE(super_parent=3).fit(columns, y).edges_} == {"颜色"}
    model = KDBTrainer(columns={"size": "gaussian"}, prune=None).fit(columns, y)
    assert len(get_dependency_edges(model)) == 5
    assert get_dependency_edges(tb.AODE().fit(columns, y)._model) == []
    categories = model.likelihoods[0].get_categories(model.statistics[0])
    assert categories == {3: ("红", "蓝"), 4: ("0", "1", "2", "3")}


@pytest.mark.parametrize(("estimator_type", "leaf_count"), [(tb.TAN, 1), (tb.KDB, 0)])
def test_auto_pruning_does_not_make_high_cardinality_noise_a_parent(
    estimator_type, leaf_count, make_dataset
):
    X, y = make_dataset(0, row_count=900)
    noise = np.random.default_rng(0).integers(300, size=900).astype(str)
    X_noisy = np.column_stack([X, noise])
    edges = estimator_type("categorical", prune="auto").fit(X_noisy, y).edges_
    expected_edges = estimator_type().fit(X, y).edges_
    assert edges[: len(expected_edges)] == expected_edges
    assert [child for _, child in edges[len(expected_edges) :]] == [5] * leaf_count
    unpruned_edges = estimator_type("categorical").fit(X_noisy, y).edges_
    assert sum(5 in edge for edge in unpruned_edges) >= 4


def test_auto_pruning_keeps_the_standard_tree_if_cardinalities_are_equal(make_dataset):
    X, y = make_dataset(3, row_count=30, column_count=8)
    assert {len(set(column)) for column in X.T} == {3}
    expected = tb.TAN(root=0, prune=None).fit(X, y).edges_
    assert tb.TAN(root=0, prune="auto").fit(X, y).edges_ == expected


def test_prediction_without_evidence_is_the_prior(make_model, make_dataset):
    model = make_model(class_prior={0: 0.5, 1: 0.2, 2: 0.3}).fit(*make_dataset(0))
    assert_allclose(model.predict_proba([[None] * 5, ["new"] * 5]), [[0.5, 0.2, 0.3]] * 2)


def test_column_of_missing_values_has_no_effect(make_model, make_dataset):
    X, y = make_dataset(0, missing_rate=0.1)
    X_padded = np.column_stack([[None] * len(y), X])
    expected = make_model().fit(X, y).predict_proba(X)
    assert_allclose(make_model().fit(X_padded, y).predict_proba(X_padded), expected)
    model = tb.SPODE(super_parent=0).fit(X_padded, y)
    assert_allclose(model.predict_proba(X_padded), tb.MixedNB().fit(X, y).predict_proba(X))


def test_declared_class_without_rows_has_probability_zero(make_model, make_dataset):
    X, y = make_dataset(0, missing_rate=0.1)
    actual = make_model(alpha=0).partial_fit(X, y, classes=[0, 1, 2, 3]).predict_proba(X)
    expected = make_model(alpha=0).fit(X, y).predict_proba(X)
    assert_allclose(actual, np.pad(expected, ((0, 0), (0, 1))))


def test_marginalization_does_not_underflow_on_many_columns(make_dataset):
    X, y = make_dataset(0, row_count=40, column_count=900, cardinality=8)
    model = tb.SPODE(super_parent=0).fit(X, y)
    X_test = X[:1].repeat(9, axis=0)
    X_test[:, 0] = [None, *(f"v{code}" for code in range(8))]
    log_joint = model.predict_joint_log_proba(X_test)
    is_observed = np.isin(X_test[1:, 0], X[:, 0])
    assert log_joint.max() < -800
    assert_allclose(log_joint[0], np.logaddexp.reduce(log_joint[1:][is_observed]))


def test_predictions_do_not_depend_on_the_batch(make_model, make_dataset):
    X, y = make_dataset(0, row_count=52_000, column_count=4, missing_rate=0.05)
    model = make_model().fit(X, y)
    assert_allclose(model.predict_proba(X)[::997], model.predict_proba(X[::997]))


def test_memory_does_not_grow_with_cardinality(make_model):
    X = np.random.default_rng(0).integers(5000, size=(10_000, 4)).astype(float)
    y = X[:, 0].astype(int) % 3
    warm_up_model = make_model(columns="categorical").fit(X[:50], y[:50])
    warm_up_model.predict([[np.nan, 1, np.nan, 1]])  # compiles the kernels
    tracemalloc.start()
    try:
        model = make_model(columns="categorical").fit(X, y)
        assert model.score(X, y) > 0.9
        assert np.isfinite(model.predict_log_proba(np.where(np.eye(4), X[:4], np.nan))).all()
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 50e6  # a dense table of one pair would take 450 MB


def test_column_and_combination_counts_are_limited(make_model):
    with pytest.raises(tb.InputError, match=r"at most .* has 1,000,000"):
        make_model().fit(csr_array((4, 1_000_000)), [0, 0, 1, 1])
    X = np.arange(3000)[:, None].repeat(7, axis=1)
    with pytest.raises(tb.InputError, match="use fewer parents"):
        tb.KDB("categorical", k=6, prune=None).fit(X, X[:, 0] % 2)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (tb.TAN(prune="mdl"), "prune"),
        (tb.TAN(root="siez"), 'root.*Did you mean "size"'),
        (tb.TAN(root=1.0), "root"),
        (tb.TAN(bins=1), "bins"),
        (tb.TAN({"size": "kde"}), '"size" has the kind "kde"'),
        (tb.TAN({"stars": "bernoulli"}), 'column "stars", row .* neither 0 nor 1'),
        (tb.SPODE(super_parent="note"), "super_parent='note' is a text column"),
        (tb.SPODE(super_parent=5), "super_parent"),
        (tb.SPODE(alpha=-1), "alpha"),
        (tb.AODE(min_count=-1), "min_count"),
        (tb.AODE(weighted="yes"), "weighted"),
        (tb.KDB(prune=True), "prune"),
        (tb.KDB(k=9), "'k'"),
    ],
)
def test_error_names_the_invalid_parameter(model, message):
    with pytest.raises(tb.InputError, match=message):
        model.fit(*make_mixed_table())


def test_trainers_do_not_import_scikit_learn():
    script = "import sys, tallybayes.training.semi_naive; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_text_only_input_is_rejected():
    columns, y = make_mixed_table()
    with pytest.raises(tb.InputError, match="only text"):
        tb.TAN().fit(columns["note"], y)
