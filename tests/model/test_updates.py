"""After any `partial_fit`, `forget` and `merge`, a model equals one of the remaining rows."""

import pickle
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import tallybayes as tb

FITTED_KINDS = ["log", "box-cox", "yeo-johnson", "quantile", "mdl", "kde"]
MIXED_KINDS = ["gaussian", "categorical", "bernoulli", "poisson", "counts", "counts", "text"]


def insert_missing(rng, values):
    return np.where(rng.random(values.shape) < 0.1, np.nan, values)


# In the generators, a later `step` has more terms and categories.
def make_positive_values(rng, row_count, step):
    X = rng.lognormal(size=(row_count, 6)) * [1, 1e-6, 1e3, 1, 1, 1]
    X[:, 4] = rng.choice([0.1, 0.3], row_count, p=[0.8, 0.2])  # often has zero variance
    return insert_missing(rng, X)


def make_signed_values(rng, row_count, step):
    return make_positive_values(rng, row_count, step) * [1, -1, 1, 1, 1, 0] - [1, 0, 0, 1e3, 0, 0]


def make_counts(rng, row_count, step):
    return insert_missing(rng, rng.poisson(1, (row_count, 5)) * [1, 1, 1, 0.1, 3.7])


def make_codes(rng, row_count, step):
    return insert_missing(rng, rng.integers(0, 2 + step, (row_count, 3)) * [1, 30, -0.5])


def make_texts(rng, row_count, step):
    words = [f"w{index}" if index % 3 else chr(0x4E00 + index) for index in range(4 + 2 * step)]
    texts = [" ".join(rng.choice(words, rng.integers(0, 6))) for _ in range(row_count)]
    return np.array([None if rng.random() < 0.1 else text for text in texts], object)


def make_mixed_table(rng, row_count, step):
    categories = np.array(
        [f"level {code}" for code in rng.integers(0, 2 + step, row_count)], object
    )
    flags = insert_missing(rng, rng.integers(0, 2, row_count))
    values = make_positive_values(rng, row_count, step)[:, 0]
    counts = make_counts(rng, row_count, step)[:, :3]
    return np.column_stack([values, categories, flags, counts, make_texts(rng, row_count, step)])


# The last item is whether the specification depends on the rows of the first fit.
CASES = [
    (tb.GaussianNB(), make_signed_values, False),
    (tb.GaussianNB(var_smoothing=1e-3), make_signed_values, False),
    (tb.MultinomialNB(), make_counts, False),
    (tb.MultinomialNB(alpha=0), make_counts, False),
    (tb.ComplementNB(norm=True), make_counts, False),
    (tb.ComplementNB(alpha=0), make_counts, False),
    (tb.BernoulliNB(), make_counts, False),
    (tb.BernoulliNB(alpha=0), make_counts, False),
    (tb.CategoricalNB(), make_codes, False),
    (tb.CategoricalNB(alpha=0, min_categories=4), make_codes, False),
    (tb.MixedNB(MIXED_KINDS, prior_alpha=1, ddof=1), make_mixed_table, False),
    (tb.MixedNB(FITTED_KINDS), make_positive_values, True),
    (tb.TextNB(), make_texts, False),
    (tb.TextNB(alpha=0), make_texts, False),
    (tb.TextNB(ngram_range=(1, 2), sublinear_tf=True, norm="l2"), make_texts, False),
    (tb.TextNB("complement"), make_texts, False),
    (tb.TextNB("bernoulli"), make_texts, False),
    (tb.TextNB("bernoulli", alpha=0), make_texts, False),
    (tb.TextNB(weighting="tfidf"), make_texts, True),
    (tb.TextNB(max_features=3), make_texts, True),
]
parametrize_cases = pytest.mark.parametrize(
    ("estimator", "make_features", "has_fitted_spec"),
    CASES,
    ids=[" ".join(repr(case[0]).split()) for case in CASES],
)


class Batch(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray

    def to_kwargs(self):
        """Pass a list of labels, and no unit weights, so that the online update is covered."""
        sample_weight = None if (self.weights == 1).all() else self.weights
        return {"X": self.X, "y": self.y.tolist(), "sample_weight": sample_weight}

    def select_rows(self, mask):
        return Batch(*(array[mask] for array in self))


def make_batch(rng, make_features, step, is_weighted=False, row_count=None):
    row_count = row_count or int(rng.integers(1, 7))
    y = rng.choice(list("mcxaq")[: 2 + step // 4], row_count)
    weights = rng.choice([0.1, 0.7, 1, 2.3], row_count) if is_weighted else np.ones(row_count)
    return Batch(make_features(rng, row_count, step), y, weights)


def concatenate_batches(*batches):
    return Batch(*map(np.concatenate, zip(*batches, strict=True)))


def assert_models_equal(model, expected, X):
    assert_array_equal(model.classes_, expected.classes_)
    assert_allclose(model.class_count_, expected.class_count_, rtol=1e-9)
    for method in "predict_joint_log_proba", "predict_proba":
        assert_allclose(getattr(model, method)(X), getattr(expected, method)(X), 1e-9, 1e-9)
    for attribute in "vocabulary_", "categories_":
        assert getattr(model, attribute, None) == getattr(expected, attribute, None)


@parametrize_cases
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_random_operation_sequence_equals_retraining(
    estimator, make_features, has_fitted_spec, is_weighted, seed, tmp_path
):
    rng = np.random.default_rng(seed)
    learned = make_batch(rng, make_features, 0, is_weighted, row_count=12)
    model = clone(estimator).fit(**learned.to_kwargs())
    X_test = make_features(rng, 15, 16)

    def create_empty_model():
        return model.empty() if has_fitted_spec else clone(estimator)

    for step in range(16):
        operation = rng.choice(["update", "merge", "forget", "forget", "reload"])
        row_count = len(learned.y)
        if operation == "reload":
            path = tmp_path / "model.tb"
            model.save(path)
            model = tb.load(path) if step % 2 else pickle.loads(pickle.dumps(model))
        elif operation == "forget" and row_count > 1:
            is_removed = rng.permutation(row_count) < rng.integers(1, row_count)
            assert model.forget(**learned.select_rows(is_removed).to_kwargs()) is model
            learned = learned.select_rows(~is_removed)
        else:
            batch = make_batch(rng, make_features, step, is_weighted)
            if operation == "merge":
                assert model.merge(create_empty_model().partial_fit(**batch.to_kwargs())) is model
            else:
                assert model.partial_fit(**batch.to_kwargs()) is model
            learned = concatenate_batches(learned, batch)
        assert_models_equal(model, create_empty_model().partial_fit(**learned.to_kwargs()), X_test)


@parametrize_cases
def test_model_is_reusable_after_forgetting_all_rows(estimator, make_features, has_fitted_spec):
    rng = np.random.default_rng(0)
    first = make_batch(rng, make_features, 8, row_count=20)
    second = make_batch(rng, make_features, 2, row_count=20)
    model = clone(estimator).fit(*first).forget(*first)
    assert not len(model.classes_)
    with pytest.raises(tb.InputError, match="holds no rows"):
        model.predict(first.X)
    expected = model.empty() if has_fitted_spec else clone(estimator)
    expected.partial_fit(**second.to_kwargs())
    assert_models_equal(model.partial_fit(**second.to_kwargs()), expected, first.X)


@parametrize_cases
def test_merge_copies_statistics(estimator, make_features, has_fitted_spec):
    batch = make_batch(np.random.default_rng(0), make_features, 8, row_count=20)
    other = clone(estimator).fit(*batch)
    model = other.empty().merge(other).merge(other.empty())
    model.merge(model).partial_fit(**batch.to_kwargs())
    assert_models_equal(other, clone(estimator).fit(*batch), batch.X)
    tripled = concatenate_batches(batch, batch, batch)
    assert_models_equal(model, other.empty().partial_fit(**tripled.to_kwargs()), batch.X)


@parametrize_cases
def test_failed_call_leaves_model_unchanged(estimator, make_features, has_fitted_spec, tmp_path):
    rng = np.random.default_rng(0)
    X, y, weights = make_batch(rng, make_features, 0, row_count=20)
    model = clone(estimator).fit(X, y)
    expected_proba = model.predict_proba(X)
    model.save(tmp_path / "before.tb")
    X_invalid = X.copy()
    X_new_invalid = make_features(rng, 20, 12)
    for array in X_invalid, X_new_invalid:
        array.flat[-1] = b"bytes" if X.dtype == object else np.inf
    incompatible_model = tb.GaussianNB().fit([[1.0], [2.0]], ["a", "b"])
    for invalid_call in [
        lambda: model.fit(X_new_invalid, y),
        lambda: model.partial_fit(X_new_invalid, y.tolist()),
        lambda: model.partial_fit(X_new_invalid, ["new"] * 20),
        lambda: model.partial_fit(X_new_invalid, y, classes=["c", "m", "z"]),
        lambda: model.partial_fit(X, [*y[:-1], None]),
        lambda: model.partial_fit(X, y[:-1].tolist()),
        lambda: model.partial_fit(X, y, sample_weight=[*weights[:-1], -1]),
        lambda: model.forget(X_invalid, y),
        lambda: model.forget(X, [*y[:-1], "unseen"]),
        lambda: model.forget(np.concatenate([X, X[:1]]), [*y, y[0]]),
        lambda: model.forget(X, y, weights / 2),
        lambda: model.merge(incompatible_model),
        lambda: model.merge("model.tb"),
    ]:
        with pytest.raises(tb.InputError):
            invalid_call()
        model.save(tmp_path / "after.tb")
        assert (tmp_path / "after.tb").read_bytes() == (tmp_path / "before.tb").read_bytes()
        assert_array_equal(model.predict_proba(X), expected_proba)


@pytest.mark.parametrize(
    ("estimator", "X", "X_unseen"),
    [
        (tb.GaussianNB(), [[1.0], [2.0], [3.0]], [[50.0]]),
        (tb.MultinomialNB(), [[1, 0], [2, 0], [3, 0]], [[0, 1]]),
        (tb.BernoulliNB(), [[1], [1], [1]], [[0]]),
        (tb.CategoricalNB(), [["a"], ["a"], ["b"]], [["c"]]),
        (tb.TextNB(), ["a", "a b", "c"], ["d"]),
        (tb.TextNB("bernoulli"), ["a", "a b", "a c"], ["b"]),
        (tb.TextNB(weighting="tfidf"), ["a", "a b", "c"], ["d"]),
    ],
)
def test_forget_rejects_unseen_rows(estimator, X, X_unseen):
    with pytest.raises(tb.InputError, match="cannot be forgotten"):
        clone(estimator).fit(X, [0, 0, 0]).forget(X_unseen, [0])


def test_update_accepts_new_smoothing_and_rejects_new_specification():
    X = ["a b", "b c"]
    y = [0, 1]
    model = tb.TextNB(stop_words=np.array(["x", "y"])).fit(X, y).set_params(alpha=0.1)
    expected = tb.TextNB(alpha=0.1).fit(X + X, y + y)
    assert_models_equal(model.empty().partial_fit(X + X, y + y), expected, X)
    assert_models_equal(model.partial_fit(X, y), expected, X)
    with pytest.raises(tb.InputError, match='"tokens" changed since fitting'):
        model.set_params(tokens="char").partial_fit(X, y)


@pytest.mark.parametrize("alpha", [1.0, 0.5])
def test_list_prior_stays_aligned_when_classes_are_absent(alpha):
    X = np.eye(3)
    y = ["a", "b", "c"]
    model = tb.MultinomialNB(class_prior=[0.2, 0.3, 0.5]).fit(X, y)
    worker_model = pickle.loads(pickle.dumps(model.empty())).set_params(alpha=alpha)
    assert_allclose(worker_model.partial_fit(X[1:], y[1:]).class_prior_, [0.375, 0.625])


@pytest.mark.parametrize(
    "params", [{}, {"variant": "complement", "ngram_range": (1, 2), "norm": "l2"}]
)
def test_large_text_batches_equal_single_fit(params):
    rng = np.random.default_rng(0)
    texts = [" ".join(map(str, row)) for row in rng.zipf(1.2, (9000, 40)).tolist()]
    labels = np.append(np.arange(6000) % 3, np.full(3000, 2))
    model = tb.TextNB(**params)
    for start in 0, 3000, 6000:
        model.partial_fit(texts[start : start + 3000], labels[start : start + 3000])
        model.predict(texts[:1])
    with pytest.raises(tb.InputError):
        model.partial_fit([*["new words"] * 2999, {}], labels[:3000])
    expected = tb.TextNB(**params).fit(texts, labels)
    assert model.vocabulary_ == expected.vocabulary_
    assert_allclose(model.predict_log_proba(texts), expected.predict_log_proba(texts), atol=1e-9)


def test_lazy_frame_update_uses_changed_smoothing():
    frame = pl.DataFrame({"a": [1, 0, 2], "b": [0, 3, 1], "y": [0, 1, 1]})
    model = tb.MultinomialNB().fit(frame.lazy(), "y")
    model.set_params(alpha=0.1).partial_fit(frame.lazy(), "y")
    expected = tb.MultinomialNB(alpha=0.1).fit(frame.drop("y"), frame["y"], sample_weight=2)
    assert_allclose(model.feature_log_prob_, expected.feature_log_prob_)


def test_prune_vocabularies_keeps_most_frequent_terms():
    estimator = tb.TextNB().fit(["a b c", "a b d", "a e"], [0, 1, 1])
    estimator.predict(["a"])
    assert not estimator._model.prune_vocabularies(5)
    assert estimator._model.prune_vocabularies(4)
    expected = tb.TextNB().fit(["a b", "a b", "a"], [0, 1, 1])
    assert_models_equal(estimator, expected, ["a b c d e"])
