"""Accuracy of `AutoNB` and its peers on the public data sets: `python -m benchmarks.accuracy -h`.

Classes with fewer than 8 rows are dropped, and 30% of each class is held out. A corpus with a
`split` column uses that split instead.
"""

import argparse
from functools import cache
from time import process_time

import numpy as np
import polars as pl
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

import tallybayes as tb
from benchmarks.data import DATA_DIRECTORY

TABLE_NAMES = (
    *("adult", "car", "german_credit", "house_votes_84", "kr_vs_kp", "letter", "mammography"),
    *("mushroom", "nursery", "pima", "satimage", "segment", "soybean_large", "spambase", "splice"),
)
CHINESE_CORPUS_NAMES = "waimai_10k", "chnsenticorp_hotel", "thucnews_titles", "chinese_sms_spam"
CORPUS_NAMES = "sms_spam", "rt_polarity", "subjectivity", "20newsgroups", *CHINESE_CORPUS_NAMES


@cache
def load_split(dataset_name, seed=0, max_row_count=None):
    """Return `X_train`, `y_train`, `X_test` and `y_test`. `max_row_count` limits training rows."""
    is_corpus = dataset_name in CORPUS_NAMES
    directory = DATA_DIRECTORY / ("text" if is_corpus else "tables")
    frame = pl.read_parquet(directory / f"{dataset_name}.parquet")
    target = next(name for name in ("label", "class", "Class", "income") if name in frame.columns)
    frame = frame.filter(pl.len().over(target) >= 8)
    _, y = np.unique(frame[target].to_numpy(), return_inverse=True)
    if is_corpus and "split" in frame.columns:
        train_indices = np.flatnonzero(frame["split"] == "train")
        test_indices = np.flatnonzero(frame["split"] == "test")
    else:
        train_indices, test_indices = train_test_split(
            np.arange(len(y)), test_size=0.3, stratify=y, random_state=seed
        )
    if max_row_count is not None:
        train_indices = np.random.default_rng(seed).permutation(train_indices)[:max_row_count]
    if is_corpus:
        X_train = frame["text"][train_indices].to_list()
        X_test = frame["text"][test_indices].to_list()
    else:
        features = frame.drop(target, "split", strict=False)
        string_columns = [name for name, dtype in features.schema.items() if dtype == pl.String]
        X = features.to_pandas().astype(dict.fromkeys(string_columns, "category"))
        X_train = X.iloc[train_indices]
        X_test = X.iloc[test_indices]
    return X_train, y[train_indices], X_test, y[test_indices]


def make_boosting(dataset_name):
    """Return histogram gradient boosting with default parameters."""
    return HistGradientBoostingClassifier(random_state=0)


def make_logistic(dataset_name):
    """Return logistic regression on one-hot encoded and standardized columns."""
    encoder = OneHotEncoder(handle_unknown="ignore")
    selector = make_column_selector(dtype_include="category")
    transformer = make_column_transformer((encoder, selector), remainder=StandardScaler())
    return make_pipeline(transformer, LogisticRegression(max_iter=1000))


def make_svm(dataset_name):
    """Return a linear SVM on TF-IDF of word (for Chinese, character) unigrams and bigrams."""
    analyzer = "char" if dataset_name in CHINESE_CORPUS_NAMES else "word"
    vectorizer = TfidfVectorizer(analyzer=analyzer, ngram_range=(1, 2), sublinear_tf=True)
    return make_pipeline(vectorizer, LinearSVC())


# Each factory takes the name of a data set.
TABLE_MODEL_FACTORIES = {
    "auto": lambda _: tb.AutoNB(),
    "mixed": lambda _: tb.MixedNB(),
    "logistic": make_logistic,
    "boosting": make_boosting,
}
TEXT_MODEL_FACTORIES = {
    "auto": lambda _: tb.AutoNB(),
    "text": lambda _: tb.TextNB(),
    "svm": make_svm,
}


def evaluate_model(make_model, dataset_name, seed=0, max_row_count=None):
    """Return the test error in percent, the test log loss, and the CPU seconds of `fit`."""
    X_train, y_train, X_test, y_test = load_split(dataset_name, seed, max_row_count)
    model = make_model(dataset_name)
    start_time = process_time()
    model.fit(X_train, y_train)
    fit_seconds = process_time() - start_time
    log_loss = np.nan
    if hasattr(model, "predict_proba"):
        # A class that is absent from a small sample costs every model the same: skip its rows.
        is_known = np.isin(y_test, model.classes_)
        class_indices = np.searchsorted(model.classes_, y_test[is_known])
        probabilities = model.predict_proba(X_test)[is_known, class_indices]
        log_loss = -np.log(np.maximum(probabilities, 1e-15)).mean()
    return 100 * np.mean(model.predict(X_test) != y_test), log_loss, fit_seconds


def print_scores(title, scores):
    """Print one line with the error, log loss and fit time of each model."""
    cells = (f"{error:7.2f}% {loss:6.3f} {seconds:6.3f}s" for error, loss, seconds in scores)
    print(f"{title:20}", *cells, flush=True)


def main():
    """Evaluate the requested models on all tables or on all corpora."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=["tables", "text"])
    all_model_names = list(TABLE_MODEL_FACTORIES | TEXT_MODEL_FACTORIES)
    parser.add_argument("models", nargs="*", help=f"any of {all_model_names}; default: auto")
    parser.add_argument("--splits", type=int, default=1, help="number of splits to average")
    parser.add_argument("--rows", type=int, help="maximum number of training rows")
    arguments = parser.parse_args()
    is_tabular = arguments.data == "tables"
    dataset_names = TABLE_NAMES if is_tabular else CORPUS_NAMES
    factories = TABLE_MODEL_FACTORIES if is_tabular else TEXT_MODEL_FACTORIES
    model_names = arguments.models or ["auto"]
    if unknown_names := sorted(set(model_names) - set(factories)):
        parser.error(f"models for {arguments.data} must be in {list(factories)}: {unknown_names}")

    print(f"{'error, log loss, fit':20}", *(f"{name:>23}" for name in model_names))
    for name in model_names:
        evaluate_model(factories[name], dataset_names[0], max_row_count=500)  # compiles the kernels
    scores = np.empty((len(dataset_names), len(model_names), 3))
    for dataset_index, dataset_name in enumerate(dataset_names):
        for model_index, name in enumerate(model_names):
            split_scores = [
                evaluate_model(factories[name], dataset_name, seed, arguments.rows)
                for seed in range(arguments.splits)
            ]
            scores[dataset_index, model_index] = np.mean(split_scores, axis=0)
        print_scores(dataset_name, scores[dataset_index])
    means = scores.mean(axis=0)
    means[:, 2] = np.exp(np.log(scores[..., 2]).mean(axis=0))  # geometric mean of the fit times
    print_scores("mean", means)


if __name__ == "__main__":
    main()
