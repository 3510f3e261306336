"""The five classic estimators, against those of scikit-learn."""

import numpy as np
from sklearn import naive_bayes
from sklearn.datasets import load_iris
from sklearn.feature_extraction.text import CountVectorizer

import tallybayes as tb
from benchmarks import data
from benchmarks.timing import make_method_case

ESTIMATOR_NAMES = "GaussianNB", "MultinomialNB", "ComplementNB", "BernoulliNB", "CategoricalNB"


def fit_models(estimator_name, X, y):
    """Return our estimator and scikit-learn's, both fitted."""
    return [getattr(library, estimator_name)().fit(X, y) for library in (tb, naive_bayes)]


def generate_estimator_cases(estimator_name, description, X, y, fit_target, predict_target, reader):
    """Yield the `fit` and `predict_proba` cases of one estimator."""
    models = fit_models(estimator_name, X, y)
    name = f"{estimator_name} fit, {description}"
    yield make_method_case(name, fit_target, models, "fit", X, y, read_input=reader)
    name = f"{estimator_name} predict_proba, {description}"
    yield make_method_case(name, predict_target, models, "predict_proba", X, read_input=reader)


def generate_gaussian_cases():
    """Yield `GaussianNB` on tall and wide dense matrices."""
    shapes = (1_000_000, 50, 10), (2_000_000, 10, 2), (20_000, 784, 10)
    for row_count, column_count, class_count in shapes:
        X, y = data.make_blobs(row_count, column_count, class_count)
        description = f"{row_count:,}×{column_count}, {class_count} classes"
        reader = data.make_array_reader(X)
        yield from generate_estimator_cases("GaussianNB", description, X, y, 15, 15, reader)


def generate_sparse_cases():
    """Yield the count estimators on sparse term counts."""
    for corpus_name, analyzer in ("20newsgroups", "word"), ("chinese_sms_spam", "char"):
        texts, labels = data.load_corpus(corpus_name)
        X = CountVectorizer(analyzer=analyzer).fit_transform(texts)
        classes, y = np.unique(labels, return_inverse=True)
        description = f"{corpus_name}, {len(classes)} classes"
        reader = data.make_array_reader(X.data, X.indices)
        for estimator_name in "MultinomialNB", "ComplementNB", "BernoulliNB":
            yield from generate_estimator_cases(estimator_name, description, X, y, 6, 4, reader)


def generate_categorical_cases():
    """Yield `CategoricalNB` on integer codes."""
    for class_count in 2, 10:
        X, y = data.make_category_codes(1_000_000, 30, class_count)
        description = f"1,000,000×30, {class_count} classes"
        reader = data.make_array_reader(X)
        yield from generate_estimator_cases("CategoricalNB", description, X, y, 50, 15, reader)


def generate_small_cases():
    """Yield the per-call overhead: a fit on iris, and a prediction for one row."""
    measurements, y = load_iris(return_X_y=True)
    for estimator_name in ESTIMATOR_NAMES:
        X = measurements.astype(int) if estimator_name == "CategoricalNB" else measurements
        models = fit_models(estimator_name, X, y)
        yield make_method_case(f"{estimator_name} fit, iris", 5, models, "fit", X, y)
        name = f"{estimator_name} predict_proba, one row"
        yield make_method_case(name, 20, models, "predict_proba", X[:1])


SUITES = {
    "gaussian": generate_gaussian_cases,
    "sparse": generate_sparse_cases,
    "categorical": generate_categorical_cases,
    "small": generate_small_cases,
}
