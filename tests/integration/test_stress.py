"""Concurrency, forking, long runs and unusual memory layouts give correct results or errors."""

import gc
import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import tallybayes as tb

CLASSIC_MODELS = [tb.GaussianNB(), tb.MultinomialNB(), tb.BernoulliNB(), tb.CategoricalNB()]


def test_concurrent_predictions_never_see_a_partial_update():
    texts = ["win cash", "see you"]
    labels = ["spam", "ham"]
    X_test = ["cash you w3 w50"]
    model = tb.TextNB().fit(texts, labels)
    reference = tb.TextNB().fit(texts, labels)
    batches = [([f"cash w{step}"], [labels[step % 3 == 0]]) for step in range(600)]
    valid_results = [reference.predict_proba(X_test)[0, 0]]
    for batch in batches:
        valid_results.append(reference.partial_fit(*batch).predict_proba(X_test)[0, 0])
    with ThreadPoolExecutor(9) as executor:
        training = executor.submit(lambda: [model.partial_fit(*batch) for batch in batches])
        results = list(executor.map(lambda _: model.predict_proba(X_test)[0, 0], range(4000)))
        training.result()
    assert np.abs(np.subtract.outer(results, valid_results)).min(axis=1).max() < 1e-12


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("start_method", multiprocessing.get_all_start_methods()[:2])
def test_worker_process_predicts_like_its_parent(start_method):
    X = np.random.default_rng(0).normal(size=(60_000, 10))
    model = tb.GaussianNB().fit(X, X[:, 0] > 0)
    expected = model.predict_proba(X)
    with multiprocessing.get_context(start_method).Pool(1) as pool:
        assert_array_equal(pool.apply_async(model.predict_proba, [X]).get(timeout=120), expected)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_fork_during_training_gives_the_child_a_consistent_model():
    X = np.random.default_rng(0).normal(size=(40_000, 10))
    y = np.arange(len(X)) % 2
    stop_event = threading.Event()
    models = [tb.GaussianNB().fit(X, y) for _ in range(2)]

    def train_until_stopped(model):
        while not stop_event.is_set():
            model.partial_fit(X, y).predict(X)

    def check_models():
        for model in models:
            assert_allclose(model.theta_, [X[::2].mean(axis=0), X[1::2].mean(axis=0)])
            assert len(model.predict(X)) == len(X)

    context = multiprocessing.get_context("fork")
    with ThreadPoolExecutor(2) as executor:
        futures = [executor.submit(train_until_stopped, model) for model in models]
        children = [context.Process(target=check_models) for _ in range(5)]
        for child in children:
            child.start()
        stop_event.set()
    for child in children:
        child.join(timeout=30)
        child.kill()
    assert [child.exitcode for child in children] == [0] * 5
    assert [future.result() for future in futures] == [None, None]


def test_single_row_predictions_do_not_leak_memory():
    text_model = tb.TextNB().fit(["a b", "c"], [0, 1])
    table_model = tb.GaussianNB().fit([[0], [1]], [0, 1])
    row = np.zeros((1, 1))

    def count_blocks_after(call_count):
        for _ in range(call_count):
            text_model.predict_proba(["a c"])
            table_model.predict(row)
        gc.collect()
        return sys.getallocatedblocks()

    initial_block_count = count_blocks_after(100)
    assert count_blocks_after(50_000) - initial_block_count < 500


@pytest.mark.slow
def test_autonb_does_not_depend_on_thread_counts():
    script = """
import numpy as np
import tallybayes as tb
X = np.random.default_rng(0).normal(size=(6000, 30))
y = (X[:, :3] > 0) @ [1, 2, 4]
print(tb.AutoNB().fit(X, y).predict_proba(X).tobytes().hex())
"""
    variables = ["TALLYBAYES_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"]
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | dict.fromkeys(variables, thread_count)
        )
        for thread_count in ("1", "2")
    }
    assert len(outputs) == 1


@given(
    st.sampled_from(CLASSIC_MODELS),
    st.sampled_from(["f8", "f4", "f2", ">f8", "i8", "u2", "u8", "?", "O"]),
    st.tuples(st.integers(2, 70), st.integers(1, 19)),
    st.tuples(*[st.sampled_from([1, -1, 3, -2])] * 2),
    st.sampled_from("CF"),
)
def test_any_dtype_shape_and_stride_equals_a_contiguous_copy(model, dtype, shape, steps, order):
    base = np.random.default_rng(0).integers(4, size=(3 * shape[0], 3 * shape[1]))
    X = base.astype(dtype, order)[:: steps[0], :: steps[1]][: shape[0], : shape[1]]
    X_contiguous = np.array(X, np.float64, order="C")
    y = np.arange(len(X)) % 3
    expected = clone(model).fit(X_contiguous, y).predict_proba(X_contiguous)
    assert_allclose(clone(model).fit(X, y).predict_proba(X), expected, atol=1e-9)


@given(
    st.sampled_from([*CLASSIC_MODELS, tb.ComplementNB(), tb.MixedNB(), tb.AutoNB(), tb.TAN()]),
    st.sampled_from([sparse.csr_array, sparse.csc_array]),
    st.sampled_from(["indices", "indptr"]),
    st.integers(0, 5),
    st.sampled_from([-1, -(2**31), 2**31 - 1, 1000]),
)
def test_malformed_sparse_matrix_is_rejected(model, matrix_type, attribute, index, value):
    X = matrix_type(np.random.default_rng(0).integers(3, size=(12, 5)))
    y = np.arange(12) % 2
    fitted = clone(model).fit(X, y)
    X_malformed = X.copy()
    getattr(X_malformed, attribute)[index] = value
    for call in (
        lambda: clone(model).fit(X_malformed, y),
        lambda: fitted.predict(X_malformed),
        lambda: fitted.explain(X_malformed),
        lambda: tb.cross_validate(model, X_malformed, y, "loo"),
    ):
        with pytest.raises(ValueError):
            call()
