"""Model configurations and synthetic data for the tests of the semi-naive models."""

from functools import partial

import numpy as np
import pytest

import tallybayes as tb

MODEL_FACTORIES = {
    "TAN": partial(tb.TAN, prune=None),
    "default TAN": tb.TAN,
    "forest": partial(tb.TAN, prune="aic"),
    "SPODE": tb.SPODE,
    "AODE": tb.AODE,
    "weighted AODE": partial(tb.AODE, min_count=3, weighted=True),
    "KDB": partial(tb.KDB, k=3, prune=None),
    "default KDB": tb.KDB,
}


@pytest.fixture(params=MODEL_FACTORIES)
def make_model(request):
    return MODEL_FACTORIES[request.param]


def generate_dataset(
    seed, row_count=150, column_count=5, cardinality=3, class_count=3, missing_rate=0.0
):
    """Return categorical `X` and `y`. Each column depends on the class and an earlier column."""
    rng = np.random.default_rng(seed)
    y = rng.integers(class_count, size=row_count)
    codes = rng.integers(cardinality, size=(row_count, column_count))
    for column in range(column_count):
        source = y + (codes[:, rng.integers(column)] if column else 0)
        is_dependent = rng.random(row_count) < rng.uniform(0.2, 0.7)
        codes[is_dependent, column] = source[is_dependent] % (cardinality - column % 2)
    X = np.char.add("v", codes.astype(str)).astype(object)
    X[rng.random(X.shape) < missing_rate] = None
    return X, y


@pytest.fixture(scope="session")
def make_dataset():
    return generate_dataset
