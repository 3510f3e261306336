"""The components that `AutoNB` selects, and the quality of its predictions."""

import io
import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

import tallybayes as tb
from tallybayes.exceptions import InputError
from tallybayes.training.auto import fitting, trainer


def compute_log_loss(model, X, y):
    return log_loss(y, model.predict_proba(X))


@parametrize_with_checks([tb.AutoNB()])
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


def test_interaction_is_learned_and_listed_in_choices(make_dataset):
    X, y = make_dataset(3000)
    X_test, y_test = make_dataset(3000, seed=1)
    model = tb.AutoNB().fit(X, y)
    baseline_loss = compute_log_loss(tb.MixedNB().fit(X, y), X_test, y_test)
    assert compute_log_loss(model, X_test, y_test) < 0.6 * baseline_loss
    choices = json.loads(json.dumps(model.choices_))
    assert {"left", "right"} in [set(term["columns"]) for term in choices["terms"]]
    assert all(term["weight"] > 0 for term in choices["terms"])
    assert "constant" in choices["left_out"]
    assert "note" not in choices["left_out"]
    kinds = [model.kinds_[name] for name in ("size", "color", "note")]
    assert kinds == ["quantile", "categorical", "text"]


def test_fit_is_determined_by_the_seed(dataset):
    X, y = dataset
    expected = tb.AutoNB(seed=3).fit(X, y).predict_proba(X)
    assert_array_equal(tb.AutoNB(seed=3).fit(X, y).predict_proba(X), expected)
    assert not np.array_equal(tb.AutoNB(seed=4).fit(X, y).predict_proba(X), expected)


def test_integer_weights_equal_repeated_rows(dataset):
    X, y = dataset
    weights = np.random.default_rng(0).integers(3, size=600)
    row_indices = np.repeat(np.arange(600), weights)
    X_repeated = [X[index] for index in row_indices] if isinstance(X, list) else X[row_indices]
    expected = tb.AutoNB().fit(X_repeated, y[row_indices]).predict_proba(X)
    assert_allclose(tb.AutoNB().fit(X, y, weights).predict_proba(X), expected, atol=1e-4)


@pytest.mark.parametrize("weight", [0.001, 7, 1e6])
def test_fit_is_invariant_to_the_scale_of_weights(dataset, weight):
    X, y = dataset
    scaled = tb.AutoNB().fit(X, y, np.full(600, weight))
    assert_allclose(scaled.predict_proba(X), tb.AutoNB().fit(X, y).predict_proba(X), atol=1e-4)


@pytest.mark.parametrize(
    ("row_count", "column_count", "copy_count"), [(300, 10, 1), (300, 10, 5), (200, 2000, 1)]
)
def test_random_labels_are_not_overfitted(row_count, column_count, copy_count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count + 2000, column_count))
    y = rng.integers(2, size=row_count + 2000)
    X_train = np.tile(X[:row_count], (copy_count, 1))
    model = tb.AutoNB().fit(X_train, np.tile(y[:row_count], copy_count))
    assert compute_log_loss(model, X[row_count:], y[row_count:]) < np.log(2) + 0.1


def test_duplicated_columns_are_not_double_counted():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=6000)
    x = rng.normal(2 * y)[:, None]
    best_loss = compute_log_loss(LogisticRegression().fit(x[:2000], y[:2000]), x[2000:], y[2000:])
    X = np.tile(x, 50)
    model = tb.AutoNB().fit(X[:2000], y[:2000])
    assert compute_log_loss(model, X[2000:], y[2000:]) < best_loss + 0.01


@pytest.mark.parametrize("is_text", [False, True])
def test_chance_duplicates_count_as_separate_rows(is_text):
    rng = np.random.default_rng(0)
    codes = rng.integers(30, size=6000)
    probabilities = np.linspace(0.05, 0.95, 30)[rng.permutation(30)][codes]
    y = rng.random(6000) < probabilities
    categories = [f"category{code}" for code in codes]
    X = categories if is_text else np.array([categories] * 12).T
    model = tb.AutoNB().fit(X[:3000], y[:3000])
    bayes_loss = log_loss(y[3000:], probabilities[3000:])
    assert compute_log_loss(model, X[3000:], y[3000:]) < bayes_loss + 0.02


def test_majority_of_noise_columns_is_dropped():
    dropped_columns = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(2000, 8))
        y = X[:, :3] @ [1.5, 1, 0.7] + rng.logistic(size=2000) > 0
        dropped_columns += tb.AutoNB().fit(X, y).choices_["left_out"]
    assert min(dropped_columns) >= 3
    assert len(dropped_columns) > 25 / 2


def test_identifier_column_is_dropped(make_dataset):
    frame, y = make_dataset(600)
    model = tb.AutoNB().fit(frame.with_columns(id=pl.int_range(600).cast(pl.String)), y)
    assert "id" in model.choices_["left_out"]


@pytest.mark.parametrize(
    ("X_ham", "X_spam", "row_count"),
    [(["see you"], ["buy now"], 1), ({"c": ["a", "b"]}, {"c": ["c", "c"]}, 2)],
)
def test_first_batch_may_have_a_single_class(X_ham, X_spam, row_count):
    model = tb.AutoNB().partial_fit(X_ham, ["ham"] * row_count)
    model.partial_fit(X_spam, ["spam"] * row_count)
    assert set(model.predict(X_ham)) == {"ham"}
    assert set(model.predict(X_spam)) == {"spam"}


def test_discriminant_uses_a_suppressor_variable(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2300)
    drift = rng.normal(size=2300)
    X = np.column_stack([drift + rng.normal(y, 0.5) / 2, drift, rng.normal(size=2300)])
    X[::50, 2] = np.nan
    model = tb.AutoNB().fit(X[:300], y[:300])
    assert "joint trend" in {term["form"] for term in model.choices_["terms"]}
    reference = LogisticRegression(alpha=1e-6).fit(X[:300, :2], y[:300])
    reference_loss = compute_log_loss(reference, X[300:, :2], y[300:])
    assert compute_log_loss(model, X[300:], y[300:]) < reference_loss + 0.03
    model.empty().merge(model).partial_fit(X, y).forget(X, y).save(tmp_path / "model.tb")
    assert_allclose(tb.load(tmp_path / "model.tb").predict_proba(X), model.predict_proba(X))


def test_fit_is_invariant_to_affine_transforms(make_dataset):
    frame, y = make_dataset(500)
    X = frame.select("size", "left", "right").to_numpy()
    X_scaled = X * [1e9, 1e-9, 1] + [0, 0, 1e3]
    expected = tb.AutoNB().fit(X, y).predict_proba(X)
    assert_allclose(tb.AutoNB().fit(X_scaled, y).predict_proba(X_scaled), expected)


def test_missing_value_is_evidence_only_if_it_occurred_in_training():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=500)
    X_complete = {"number": rng.normal(2 * y), "name": np.where(rng.normal(2 * y) > 1, "a", "b")}
    model = tb.AutoNB().fit(X_complete, y)
    X_test = {"number": [None, None], "name": [None, "unseen"]}
    baseline = model.class_log_prior_ + list(model.choices_["offsets"].values())
    assert_allclose(model.predict_joint_log_proba(X_test), [baseline, baseline])
    X_missing = {"number": np.where(y, np.nan, rng.normal(size=500))}
    assert tb.AutoNB().fit(X_missing, y).predict_proba({"number": [None]})[0, 1] > 0.95


def test_prediction_without_evidence_is_the_prior(make_dataset):
    constant_model = tb.AutoNB().fit([[1.0]] * 4, [0, 1, 1, 1])
    assert_allclose(constant_model.predict_proba([[1.0]]), [[0.25, 0.75]], atol=1e-6)
    frame, y = make_dataset(300)
    text_model = tb.AutoNB().fit(frame["note"].to_list(), y)
    assert_allclose(text_model.predict_proba(["", "zzz", None]), [text_model.class_prior_] * 3)


@pytest.mark.parametrize(
    ("X", "X_test"),
    [
        ([[0.1], [0.2], [0.8], [0.9]], [[0.15], [0.85]]),
        ({"color": ["red", "red", "blue", "blue"]}, {"color": ["red", "blue"]}),
        (["win cash", "free prize", "lunch today", "see you"], ["free cash", "lunch"]),
        (["服务很好", "很好吃", "服务很差", "太差了"], ["好", "差"]),
    ],
)
def test_four_rows_give_a_usable_model(X, X_test):
    assert tb.AutoNB().fit(X, [0, 0, 1, 1]).predict(X_test).tolist() == [0, 1]


@pytest.mark.parametrize(
    "row", [[[1.0, 2.0]], ["one text"], [""], [[np.nan]], {"a": [None], "b": ["x"]}]
)
@pytest.mark.parametrize("y", [["a"], ["a", "b"], ["a", "b", "c"] * 20])
def test_identical_rows_give_uniform_probabilities(row, y):
    if isinstance(row, dict):
        X = {name: values * len(y) for name, values in row.items()}
    else:
        X = row * len(y)
    assert_allclose(tb.AutoNB().fit(X, y).predict_proba(X), 1 / len(set(y)), atol=0.01)


def test_all_rows_are_counted_when_the_structure_is_fitted_on_a_sample(dataset, monkeypatch):
    monkeypatch.setattr(fitting, "_MAX_ROW_COUNT", 200)
    monkeypatch.setattr(fitting, "_MAX_TEXT_SCORE_COUNT", 600)
    X, y = dataset
    model = tb.AutoNB().fit(X, y)
    assert_allclose(model.predict_proba(X), model.empty().partial_fit(X, y).predict_proba(X))


def test_integer_categories_are_ordinal():
    rng = np.random.default_rng(0)
    x = rng.integers(5, 15, size=200)
    model = tb.AutoNB({"x": "categorical"}).fit({"x": x}, rng.normal(x, 2) > 9.5)
    assert max(model.choices_["terms"], key=lambda term: term["weight"])["form"] == "trend"


def test_sparse_matrix_is_a_table_if_narrow_and_counts_if_wide():
    X = np.random.default_rng(0).poisson(0.2, size=(300, 150))
    y = X[:, 0] > 0
    narrow = tb.AutoNB().fit(sparse.csr_array(X[:, :5]), y)
    assert set(narrow.kinds_.values()) == {"quantile"}
    assert narrow.score(X[:, :5], y) == 1
    wide = tb.AutoNB().fit(sparse.csr_array(X), y)
    assert set(wide.kinds_.values()) == {"counts"}
    assert wide.score(X, y) > 0.95
    assert_allclose(wide.predict_proba(X), wide.predict_proba(sparse.csc_array(X)))
    with pytest.raises(InputError, match="negative"):
        wide.predict(-X)


def test_class_prior_shifts_the_joint_log_probabilities(make_dataset):
    X, y = make_dataset(300)
    prior = {"high": 0.8, "low": 0.1, "middle": 0.1}
    default_model = tb.AutoNB().fit(X, y)
    prior_model = tb.AutoNB(class_prior=prior).fit(X, y)
    shift = prior_model.predict_joint_log_proba(X) - default_model.predict_joint_log_proba(X)
    assert_allclose(shift, [np.log(list(prior.values())) - default_model.class_log_prior_] * 300)


def test_text_parameters_configure_the_tokenizer():
    texts = ["Yes sir", "yes sir"] * 10
    y = [0, 1] * 10
    assert tb.AutoNB(text={"lowercase": False}).fit(texts, y).score(texts, y) == 1
    assert tb.AutoNB().fit(texts, y).score(texts, y) == 0.5


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"text": {"weighting": "tfidf"}}, 'does not accept the text parameter "weighting"'),
        ({"text": {"token": "char"}}, "not a text parameter.*tokens"),
        ({"text": {"ngram_range": 2}}, "ngram_range"),
        ({"text": "char"}, "a dict"),
        ({"seed": -1}, "seed"),
        ({"columns": {"absent": "text"}}, "no column"),
        ({"columns": {"name": "gaussian"}}, "name.*not a number"),
        ({"class_prior": [2, -1]}, "non-negative"),
    ],
)
def test_invalid_parameters_are_rejected(params, message):
    with pytest.raises(InputError, match=message):
        tb.AutoNB(**params).fit({"name": ["a", "b"]}, [0, 1])


def test_class_count_is_limited():
    with pytest.raises(InputError, match="up to 2,000"):
        tb.AutoNB().fit(np.zeros((2001, 1)), np.arange(2001))


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_is_shown_only_on_a_terminal(make_dataset, monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(trainer, "_PROGRESS_DELAY_SECONDS", 0)
    tb.AutoNB().fit(*make_dataset(100))
    erase_line = "\x1b[2K"
    assert ("AutoNB: tokenizing" in stream.getvalue()) == is_terminal
    assert stream.getvalue().endswith(erase_line) == is_terminal


def test_trainer_does_not_import_scikit_learn():
    script = """
import sys
from tallybayes.training.auto import AutoTrainer
table = {"x": [0.5, 1.5, 2.5] * 20, "c": ["a", "b"] * 30, "t": ["so good", "so bad"] * 30}
AutoTrainer(columns={"t": "text"}).fit(table, [0, 1, 2] * 20).predict(table)
assert not {"sklearn", "scipy.optimize", "scipy.sparse", "scipy.stats"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("name", "min_accuracy"),
    [("tables/car", 0.97), ("tables/kr_vs_kp", 0.98), ("text/sms_spam", 0.98)],
)
def test_accuracy_on_real_data(shared, name, min_accuracy):
    frame = pl.read_parquet(shared / "data" / f"{name}.parquet")
    frame = frame.sample(fraction=1, shuffle=True, seed=0)
    target = "label" if "label" in frame else "class"
    X = frame.drop(target)
    y = frame[target]
    train_size = len(frame) * 7 // 10
    model = tb.AutoNB().fit(X[:train_size], y[:train_size])
    assert model.score(X[train_size:], y[train_size:]) > min_accuracy
