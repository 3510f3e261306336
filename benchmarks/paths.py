"""The classic estimators and `TextNB` on every input format.

`python -m benchmarks.paths [size ...]` prints the speed ratios to scikit-learn in ascending order,
and their geometric means.
"""

import sys
import warnings
from collections import defaultdict
from functools import partial
from itertools import product
from statistics import geometric_mean
from time import sleep
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from scipy import sparse
from sklearn import naive_bayes
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import tallybayes as tb
from benchmarks import data
from benchmarks.classic import ESTIMATOR_NAMES
from benchmarks.text import make_text_pipeline
from benchmarks.timing import format_duration, print_header, print_row, time_call

SHAPES = {"tiny": (60, 7), "medium": (5000, 23), "wide": (1500, 700), "large": (300_000, 41)}
WORDS_PER_TEXT = {"tiny": 7, "medium": 23, "wide": 700, "large": 12}
# OpenBLAS threads busy-wait for this long after the peer's call.
BLAS_SPIN_SECONDS = 0.15


class FormatResult(NamedTuple):
    """The times of one method of one estimator on one input."""

    ratio: float
    estimator_name: str
    method_name: str
    size: str
    input_format: str
    seconds: float
    peer_seconds: float


def split_columns(X):
    """Return the columns of `X` as a dict."""
    return {f"x{index}": column for index, column in enumerate(X.T)}


def mask_values(X):
    """Return `X` with 5% of its values replaced by NaN."""
    return np.where(np.random.default_rng(1).random(X.shape) < 0.05, np.nan, X)


# Each converter maps (X, y) to (X, y, sample_weight).
LABEL_CONVERTERS = {
    "weights": lambda X, y: (X, y, np.random.default_rng(0).random(len(y))),
    "string labels": lambda X, y: (X, np.char.add("class ", y.astype(str)), None),
    "2 classes": lambda X, y: (X, y % 2, None),
    "500 classes": lambda X, y: (X[:20_000], np.arange(min(len(y), 20_000)) % 500, None),
}
TABLE_CONVERTERS = {
    "array or list": lambda X, y: (X, y, None),
    "float32, column-major": lambda X, y: (np.asfortranarray(X, np.float32), y, None),
    "sparse": lambda X, y: (sparse.csr_array(X * (X > 2)), y, None),
    "pandas": lambda X, y: (pd.DataFrame(split_columns(X)), pd.Series(y), None),
    "Polars": lambda X, y: (pl.DataFrame(split_columns(X)), pl.Series(y), None),
    "Arrow": lambda X, y: (pa.table(split_columns(X)), y, None),
    "missing values": lambda X, y: (mask_values(X), y, None),
}
TEXT_CONVERTERS = {
    "array or list": lambda X, y: (X, y, None),
    "pandas": lambda X, y: (pd.Series(X), pd.Series(y), None),
    "Polars": lambda X, y: (pl.Series(X), pl.Series(y), None),
}


def measure_best_time(function):
    """Return the best of three samples, or a single sample of a slow `function`."""
    seconds = time_call(function)
    if seconds < 1:
        seconds = time_call(function)
    if seconds > 0.2:
        return seconds
    repeat_count = max(1, int(0.005 / seconds))
    return min(time_call(function, repeat_count) for _ in range(3))


def measure_methods(model, X, y, **fit_params):
    """Return the seconds of `fit` and `predict_proba`, by method name."""
    return {
        "fit": measure_best_time(partial(model.fit, X, y, **fit_params)),
        "predict_proba": measure_best_time(partial(model.predict_proba, X)),
    }


def compare_with_peer(estimator_name, size, input_format, peer, X, y, sample_weight):
    """Yield a `FormatResult` for `fit` and one for `predict_proba`."""
    model = getattr(tb, estimator_name)()
    model.fit(X, y, sample_weight).predict_proba(X)  # compiles the kernels
    sleep(BLAS_SPIN_SECONDS)
    times = measure_methods(model, X, y, sample_weight=sample_weight)
    prefix = f"{peer.steps[-1][0]}__" if hasattr(peer, "steps") else ""
    peer_times = measure_methods(peer, X, y, **{f"{prefix}sample_weight": sample_weight})
    for method_name, seconds in times.items():
        peer_seconds = peer_times[method_name]
        key = estimator_name, method_name, size, input_format
        yield FormatResult(peer_seconds / seconds, *key, seconds, peer_seconds)


def measure_size(size):
    """Yield the results of every estimator and input format at one `size`."""
    row_count, column_count = SHAPES[size]
    rng = np.random.default_rng(row_count)
    X = rng.poisson(1.5, (row_count, column_count)).astype(float)
    y = rng.integers(3, size=row_count)
    converters = TABLE_CONVERTERS | LABEL_CONVERTERS
    for estimator_name, (input_format, convert) in product(ESTIMATOR_NAMES, converters.items()):
        if input_format == "sparse" and estimator_name in ("GaussianNB", "CategoricalNB"):
            continue  # not supported by scikit-learn
        peer = getattr(naive_bayes, estimator_name)()
        if input_format == "missing values":  # scikit-learn needs an imputer: use the cheapest
            peer = make_pipeline(SimpleImputer(strategy="constant"), peer)
        yield from compare_with_peer(estimator_name, size, input_format, peer, *convert(X, y))
    texts = data.make_texts(row_count, WORDS_PER_TEXT[size])
    for input_format, convert in (TEXT_CONVERTERS | LABEL_CONVERTERS).items():
        peer = make_text_pipeline()
        yield from compare_with_peer("TextNB", size, input_format, peer, *convert(texts, y))


def print_summary(results):
    """Print the geometric mean and minimum ratio by estimator, method, size and input format."""
    print_header("Cases", "Count", "Geometric mean", "Minimum")
    groups = defaultdict(list, all=[result.ratio for result in results])
    for field in "estimator_name", "method_name", "size", "input_format":
        for result in results:
            groups[getattr(result, field)].append(result.ratio)
    for name, ratios in groups.items():
        print_row(name, len(ratios), f"{geometric_mean(ratios):.1f}×", f"{min(ratios):.1f}×")


def main():
    """Measure the sizes named on the command line, or all."""
    warnings.simplefilter("ignore")
    results = [result for size in sys.argv[1:] or SHAPES for result in measure_size(size)]
    print_header("Case", "tallybayes", "scikit-learn", "Ratio")
    for result in sorted(results):
        print_row(
            f"{result.estimator_name} {result.method_name}, {result.size}, {result.input_format}",
            format_duration(result.seconds),
            format_duration(result.peer_seconds),
            f"{result.ratio:.1f}×",
        )
    print()
    print_summary(results)


if __name__ == "__main__":
    main()
