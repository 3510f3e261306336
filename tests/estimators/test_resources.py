"""Thread limits, determinism across thread counts, and peak memory."""

import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from threadpoolctl import threadpool_limits

import tallybayes as tb
from tallybayes.kernels.threading import get_thread_count, map_in_threads

MODELS = [tb.GaussianNB(), tb.MultinomialNB(), tb.BernoulliNB(), tb.CategoricalNB(), tb.MixedNB()]


def collect_thread_ids():
    """Return the ids of the threads that run a nested parallel map."""

    def get_thread_id(_):
        time.sleep(0.002)
        return threading.get_ident()

    id_lists = map_in_threads(lambda _: map_in_threads(get_thread_id, range(8)), range(8))
    return {thread_id for thread_ids in id_lists for thread_id in thread_ids}


@pytest.mark.parametrize("limit_threads", [tb.limit_threads, threadpool_limits])
def test_thread_limit_applies_within_its_context(limit_threads):
    initial_count = get_thread_count()
    with limit_threads(1):
        assert collect_thread_ids() == {threading.get_ident()}
        with threadpool_limits(1, "blas"), limit_threads(3):
            assert get_thread_count() == 3
            assert len(collect_thread_ids()) <= 3
        assert get_thread_count() == 1
    assert get_thread_count() == initial_count


def test_n_jobs_sets_the_thread_count_during_fit():
    thread_counts = set()

    class RecordingClassifier(DummyClassifier):
        def fit(self, X, y):
            thread_counts.add(get_thread_count())
            return super().fit(X, y)

    X = np.zeros((40, 1))
    y = np.arange(40) % 2
    tb.cross_validate(RecordingClassifier(), X, y, n_jobs=7)
    tb.learning_curve(RecordingClassifier(), X, y, n_jobs=7)
    search = tb.tune(RecordingClassifier(), {"strategy": ["prior"]}, X, y, n_jobs=7)
    assert search.best_estimator_.n_classes_
    assert thread_counts == {7}
    with pytest.raises(tb.InputError, match="n_jobs"):
        tb.cross_validate(RecordingClassifier(), X, y, n_jobs=0)


def test_joblib_workers_respect_inner_max_num_threads():
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        assert joblib.Parallel(2)([joblib.delayed(get_thread_count)()]) == [1]


@pytest.mark.parametrize(
    "model", [*MODELS, tb.TextNB(ngram_range=(1, 2)), tb.TextNB(weighting="tfidf")], ids=repr
)
def test_results_are_bitwise_equal_for_any_thread_count(model, tmp_path):
    rng = np.random.default_rng(0)
    if isinstance(model, tb.TextNB):
        X = [" ".join(map(str, row)) for row in rng.zipf(1.5, (6000, 30)).tolist()]
    else:
        X = rng.poisson(2, (40_000, 12)) * np.r_[np.ones(6), rng.random(6)]
    y = rng.integers(0, 3, len(X))
    weights = rng.random(len(X))
    path = tmp_path / "model.tb"
    results = set()
    for thread_count in 1, 2, 5:
        with tb.limit_threads(thread_count):
            fitted = clone(model).fit(X, y, weights)
            fitted.save(path)
            results.add((path.read_bytes(), fitted.predict_proba(X).tobytes()))
    assert len(results) == 1


def test_concurrent_partial_fit_loses_no_update():
    texts = [f"common word{index} word{index // 2}" for index in range(400)]
    model = tb.TextNB().fit(texts[:2], [0, 1])

    def update_and_predict(index):
        return model.partial_fit([texts[index]], [index % 2]).predict_proba([texts[index]]).sum()

    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(update_and_predict, range(2, 400))) == pytest.approx([1] * 398)
    expected = tb.TextNB().fit(texts, np.arange(400) % 2)
    assert_array_equal(model.feature_count_, expected.feature_count_)


def to_named_columns(X):
    return {f"c{index}": column.copy() for index, column in enumerate(X.T)}


CONVERTERS = {
    "C order": np.ascontiguousarray,
    "F order": np.asfortranarray,
    "pandas": lambda X: pd.DataFrame(to_named_columns(X)),
    "pandas unconsolidated": lambda X: pd.DataFrame(to_named_columns(X), copy=False),
    "polars": lambda X: pl.DataFrame(to_named_columns(X)),
    "arrow": lambda X: pa.table(to_named_columns(X)),
}


@pytest.mark.parametrize("container", CONVERTERS)
@pytest.mark.parametrize(("dtype", "column_count"), [("f8", 10), ("f4", 10), ("f4", 30)])
def test_fit_does_not_copy_float_input(container, dtype, column_count):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 20, (400_000, column_count), np.uint8).astype(dtype)
    y = rng.integers(0, 3, len(X))
    convert = CONVERTERS[container]
    X_converted = convert(X)
    peak_fractions = {}
    with tb.limit_threads(2):
        for model in MODELS:
            clone(model).fit(convert(X[:50]), y[:50])  # excludes compilation and imports
            tracemalloc.start()
            try:
                clone(model).fit(X_converted, y)
                peak_fractions[repr(model)] = tracemalloc.get_traced_memory()[1] / X.nbytes
            finally:
                tracemalloc.stop()
    assert max(peak_fractions.values()) < 0.25, peak_fractions
