"""`partial_fit`, `forget` and `merge` give the model of a recount, and model files validate."""

import copy
import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tallybayes as tb
from tallybayes.likelihoods.semi_naive import contingency
from tallybayes.likelihoods.semi_naive.encoding import DiscreteEncoder
from tallybayes.likelihoods.semi_naive.structure import AveragedStructure, DependencyGraph


@pytest.fixture
def dataset(make_dataset):
    """Categorical, numeric and Boolean columns. The last rows add categories and a class."""
    X, y = make_dataset(3, row_count=240, missing_rate=0.1)
    X[-30::3, 1] = "a new category"
    X[-20::4, 2] = "z"
    y[-12:] = -1
    rng = np.random.default_rng(0)
    values = np.where(rng.random(len(y)) < 0.1, np.nan, rng.normal(y))
    return np.column_stack([X, values, (values > 1).astype(object)]), y


def assert_same_predictions(actual, expected, X):
    assert_array_equal(actual.classes_, expected.classes_)
    assert_allclose(
        actual.predict_joint_log_proba(X), expected.predict_joint_log_proba(X), atol=1e-9
    )


def get_statistics(estimator):
    return estimator._model.statistics[0]


@pytest.mark.parametrize("is_weighted", [False, True])
def test_any_update_sequence_equals_a_recount(make_model, dataset, is_weighted, tmp_path):
    X, y = dataset
    weights = np.random.default_rng(1).choice([0, 0.1, 0.7, 1, 2.5], len(y))
    batches = np.split(np.arange(len(y)), 8)

    def select_batches(*batch_indices):
        rows = np.concatenate([batches[index] for index in sorted(batch_indices)])
        return {"X": X[rows], "y": y[rows], "sample_weight": weights[rows] if is_weighted else None}

    learned_batches = {0, 1, 2}
    model = make_model().fit(**select_batches(*learned_batches))
    for step, batch_index in enumerate([7, 1, 5, 6, 7, 0, 1, 7, 2, 6]):
        batch = select_batches(batch_index)
        if batch_index in learned_batches:
            model.forget(**batch)
        elif step % 2:
            model.merge(model.empty().partial_fit(**batch))
        else:
            model.partial_fit(**batch)
        learned_batches ^= {batch_index}
        expected = model.empty().partial_fit(**select_batches(*learned_batches))
        assert_same_predictions(model, expected, X)
        assert len(get_statistics(model).category_ids) == len(get_statistics(expected).category_ids)
    model.save(tmp_path / "model.tb")
    loaded = tb.load(tmp_path / "model.tb")
    assert type(loaded) is type(model)
    assert loaded.get_params() == model.get_params()
    unpickled = pickle.loads(pickle.dumps(model))
    assert_same_predictions(loaded.partial_fit(X, y), unpickled.partial_fit(X, y), X)


def test_integer_weights_equal_repeated_rows_in_structure_learning(make_model, dataset):
    X, y = dataset
    weights = np.random.default_rng(2).integers(4, size=len(y))
    zero_weight_row = np.flatnonzero(weights == 0)[0]
    X[zero_weight_row, 0] = "only in a row of weight 0"
    X[zero_weight_row, 5] = np.inf
    expected = make_model().fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_same_predictions(make_model().fit(X, y, weights), expected, X[weights > 0])


def test_forget_restores_the_bytes_of_the_model_file(make_model, dataset, tmp_path):
    X, y = dataset
    model = make_model().fit(X[:200], y[:200])
    model.save(tmp_path / "before.tb")
    model.partial_fit(X[200:], y[200:]).forget(X[200:], y[200:]).save(tmp_path / "after.tb")
    assert (tmp_path / "before.tb").read_bytes() == (tmp_path / "after.tb").read_bytes()


def test_a_rejected_call_leaves_the_model_unchanged(make_model, dataset, monkeypatch):
    X, y = dataset
    model = make_model().fit(X[:200], y[:200])
    original = copy.deepcopy(model)
    X_invalid = X[200:].copy()
    X_invalid[-1, 5] = np.inf
    with pytest.raises(tb.InputError, match=r"column 5, row 39.*infinity"):
        model.partial_fit(X_invalid, y[200:])
    with pytest.raises(tb.InputError, match=r"column 5, row 39.*infinity"):
        model.predict(X_invalid)
    with pytest.raises(tb.InputError, match="cannot be forgotten"):
        model.forget(X[190:220], y[190:220])
    with pytest.raises(tb.InputError, match="cannot merge"):
        model.merge(make_model(bins=3).fit(X, y))
    monkeypatch.setattr(contingency, "MAX_STORED_COUNTS", get_statistics(model).counts.size)
    with pytest.raises(tb.InputError, match="would store more than"):
        model.partial_fit(X[210:211], y[210:211])
    assert_same_predictions(model, original, X)


def test_forget_rejects_an_unobserved_combination():
    model = tb.TAN().fit([["a", "a"], ["b", "b"]] * 2, [0, 0, 1, 1])
    with pytest.raises(tb.InputError, match="never learned together"):
        model.forget([["a", "b"]], [0])


def test_partial_fit_accepts_a_new_alpha_but_not_a_new_structure(make_dataset):
    X, y = make_dataset(0)
    model = tb.SPODE(super_parent=1).fit(X[:99], y[:99]).set_params(alpha=0.2)
    expected = tb.SPODE(super_parent=1, alpha=0.2).fit(X, y)
    assert_same_predictions(model.partial_fit(X[99:], y[99:]), expected, X)
    with pytest.raises(tb.InputError, match="super_parent"):
        model.set_params(super_parent=0).partial_fit(X, y)


def test_empty_model_can_be_saved_and_updated(make_model, dataset, tmp_path):
    X, y = dataset
    model = make_model().fit(X, y)
    model.empty().save(tmp_path / "empty.tb")
    assert_same_predictions(tb.load(tmp_path / "empty.tb").partial_fit(X, y), model, X)


@pytest.mark.parametrize(
    ("field", "corrupt_value"),
    [
        ("structure", lambda _: DependencyGraph(((1,), (0,), ()))),
        ("structure", lambda _: DependencyGraph(((), (7,), (0,)))),
        ("structure", lambda _: DependencyGraph(((), (-1,), (0,)))),
        ("structure", lambda _: DependencyGraph(((2,), (2,), ()))),
        ("structure", lambda _: DependencyGraph(((),))),
        ("structure", lambda _: AveragedStructure(10**9)),
        ("encoder", lambda _: DiscreteEncoder(("categorical",), ((),))),
        ("encoder", lambda encoder: replace(encoder, column_types=("kde",) * 3)),
        ("encoder", lambda encoder: replace(encoder, column_types=("quantile",) * 3)),
        ("family_ids", lambda ids: ids + 3),
        ("family_ids", lambda ids: ids[::-1].copy()),
        ("category_ids", lambda ids: ids + 1000),
        ("category_ids", lambda ids: ids[:, :1]),
        ("category_ids", lambda ids: ids.astype(float)),
        ("category_ids", lambda ids: np.vstack([ids[:-1], ids[-2]])),
        ("counts", lambda counts: -counts),
        ("counts", lambda counts: counts * 2),
        ("counts", lambda counts: counts[:, :2]),
        ("row_counts", lambda counts: counts[1:]),
    ],
)
def test_load_rejects_an_inconsistent_field(make_dataset, field, corrupt_value, tmp_path):
    estimator = tb.SPODE(super_parent=0).fit(*make_dataset(0, column_count=3))
    model = estimator._model
    records = model.likelihoods if hasattr(model.likelihoods[0], field) else model.statistics
    records[0] = replace(records[0], **{field: corrupt_value(getattr(records[0], field))})
    estimator.save(tmp_path / "model.tb")
    with pytest.raises(tb.ModelFileError, match="damaged"):
        tb.load(tmp_path / "model.tb")
