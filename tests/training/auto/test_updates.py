"""Incremental updates and serialization of a fitted `AutoNB`."""

import pickle
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import tallybayes as tb
from tallybayes.exceptions import InputError, ModelFileError


def assert_same_predictions(actual, expected, X):
    assert_allclose(actual.predict_log_proba(X), expected.predict_log_proba(X), atol=1e-9)


def test_partial_fit_and_merge_equal_a_single_fit(dataset):
    X, y = dataset
    expected = tb.AutoNB().fit(X, y)
    batched = expected.empty().partial_fit(X[:3], y[:3]).partial_fit(X[3:], y[3:])
    assert_same_predictions(batched, expected, X)
    first_part = expected.empty().partial_fit(X[:250], y[:250])
    second_part = expected.empty().partial_fit(X[250:], y[250:])
    assert_same_predictions(second_part.merge(first_part), expected, X)


def test_forget_inverts_partial_fit(dataset):
    X, y = dataset
    weights = np.random.default_rng(0).random(200)
    model = tb.AutoNB().fit(X[:400], y[:400])
    original = tb.AutoNB().fit(X[:400], y[:400])
    model.partial_fit(X[400:], y[400:], sample_weight=weights)
    assert not np.allclose(model.predict_proba(X), original.predict_proba(X))
    assert model.choices_ == original.choices_
    assert_same_predictions(model.forget(X[400:], y[400:], weights), original, X)
    remaining = original.empty().partial_fit(X[99:400], y[99:400])
    assert_same_predictions(model.forget(X[:99], y[:99]), remaining, X)


def test_merge_rejects_separately_fitted_models(dataset):
    X, y = dataset
    with pytest.raises(InputError, match="cannot merge"):
        tb.AutoNB().fit(X[:300], y[:300]).merge(tb.AutoNB().fit(X[300:], y[300:]))


def test_model_file_and_pickle_round_trip(dataset, tmp_path):
    X, y = dataset
    model = tb.AutoNB().fit(X, y)
    model.save(tmp_path / "model.tb")
    for restored in tb.load(tmp_path / "model.tb"), pickle.loads(pickle.dumps(model)):
        assert type(restored) is tb.AutoNB
        assert restored.choices_ == model.choices_
        assert_same_predictions(restored, model, X)
        assert restored.merge(model).class_count_.sum() == 1200


@pytest.mark.parametrize(
    "get_invalid_fields",
    [
        lambda split: {"parent": 10_000},
        lambda split: {"column": 99},
        lambda split: {"branches": split.branches + 1000},
        lambda split: {"branches": split.branches[:-1]},
        lambda split: {"children": split.children[:-1]},
        lambda split: {"children": split.children - 1},
        lambda split: {"normal_scores": np.zeros(1)},
        lambda split: {"shrinkage": 0.0},
    ],
)
def test_load_rejects_an_invalid_split(make_dataset, tmp_path, get_invalid_fields):
    frame, y = make_dataset(300)
    model = tb.AutoNB().fit(frame.drop("note"), y)
    (likelihood,) = model._model.likelihoods
    *splits, last_split = likelihood.splits
    invalid_split = replace(last_split, **get_invalid_fields(last_split))
    model._model.likelihoods = [replace(likelihood, splits=(*splits, invalid_split))]
    model.save(tmp_path / "model.tb")
    with pytest.raises(ModelFileError, match="damaged"):
        tb.load(tmp_path / "model.tb")


@pytest.mark.parametrize("columns", [["size", "color"], ["note"]])
def test_new_classes_categories_and_terms_are_learned_and_forgotten(
    make_dataset, tmp_path, columns
):
    frame, y = make_dataset(600)
    X = frame.select(columns)
    new_frame = frame[:60].with_columns(color=pl.lit("violet"), note=pl.lit("entirely new words"))
    X_new = new_frame.select(columns)
    y_new = ["extreme"] * 60
    model = tb.AutoNB().fit(X, y)
    model.partial_fit(X_new, y_new).save(tmp_path / "model.tb")
    assert set(tb.load(tmp_path / "model.tb").predict(X_new)) == {"extreme"}
    assert np.mean(model.predict(X) == "extreme") < 0.02
    original = tb.AutoNB().fit(X, y)
    assert_same_predictions(model.forget(X_new, y_new), original, pl.concat([X, X_new]))


def test_a_rejected_batch_leaves_the_model_unchanged(make_dataset):
    frame, y = make_dataset(300)
    model = tb.AutoNB().fit(frame, y)
    invalid_frame = frame.with_columns(constant=pl.Series([1.0] * 299 + [np.inf]))
    for method in model.partial_fit, model.forget, tb.AutoNB().fit, lambda X, y: model.predict(X):
        with pytest.raises(InputError, match=r"constant.*infinity"):
            method(invalid_frame, y)
    with pytest.raises(InputError, match="cannot be forgotten"):
        model.forget(*make_dataset(300, seed=1))
    assert_same_predictions(model, tb.AutoNB().fit(frame, y), frame)
