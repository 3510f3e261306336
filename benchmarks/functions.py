"""The other public estimators, methods and functions, against scikit-learn and pandas."""

import copy
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import joblib
import numpy as np
import pandas as pd
import polars as pl
from scipy.special import softmax
from sklearn import model_selection, naive_bayes
from sklearn.calibration import CalibratedClassifierCV
from sklearn.preprocessing import OrdinalEncoder
from sklearn.utils.class_weight import compute_sample_weight

import tallybayes as tb
from benchmarks import data
from benchmarks.classic import fit_models
from benchmarks.evaluation import tune_model
from benchmarks.text import make_text_pipeline
from benchmarks.timing import Case, make_method_case

SMALL_ROW_COUNT = 150
MEDIUM_ROW_COUNT = 8000
LARGE_ROW_COUNT = 300_000
ROW_COUNTS = SMALL_ROW_COUNT, MEDIUM_ROW_COUNT, LARGE_ROW_COUNT


class SklearnMixedNB:
    """Naive Bayes for numeric and categorical columns, composed of scikit-learn estimators."""

    def fit(self, frame, y):
        """Fit `GaussianNB` on the columns named `x*`, and `CategoricalNB` on the others."""
        self.numeric_columns = [name for name in frame.columns if name.startswith("x")]
        self.categorical_columns = [name for name in frame.columns if not name.startswith("x")]
        self.encoder = OrdinalEncoder()
        codes = self.encoder.fit_transform(frame[self.categorical_columns])
        self.categorical = naive_bayes.CategoricalNB().fit(codes, y)
        self.gaussian = naive_bayes.GaussianNB().fit(frame[self.numeric_columns], y)
        return self

    def predict_proba(self, frame):
        """Add both joint log-likelihoods, counting the prior once."""
        codes = self.encoder.transform(frame[self.categorical_columns])
        scores = self.categorical.predict_joint_log_proba(codes)
        scores += self.gaussian.predict_joint_log_proba(frame[self.numeric_columns])
        return softmax(scores - self.categorical.class_log_prior_, axis=1)


def generate_mixed_cases():
    """Yield `MixedNB` on pandas and Polars frames."""
    for row_count in ROW_COUNTS:
        frame, y = data.make_mixed_frame(row_count)
        for library, X in ("pandas", frame.to_pandas()), ("Polars", frame):
            models = tb.MixedNB().fit(X, y), SklearnMixedNB().fit(X, y)
            description = f"{row_count:,} rows, {library}"
            yield make_method_case(f"MixedNB fit, {description}", 2, models, "fit", X, y)
            name = f"MixedNB predict_proba, {description}"
            yield make_method_case(name, 2, models, "predict_proba", X)
            if row_count == SMALL_ROW_COUNT:
                name = f"MixedNB predict_proba, one row, {library}"
                yield make_method_case(name, 2, models, "predict_proba", X[:1])


def fit_balanced_peer(X, y):
    """Fit scikit-learn's `GaussianNB` with balanced class weights."""
    return naive_bayes.GaussianNB().fit(X, y, compute_sample_weight("balanced", y))


def generate_calibration_cases(row_count, class_count):
    """Yield `Calibrated` with each method."""
    X, y = data.make_blobs(row_count, 15, class_count)
    for method in "temperature", "sigmoid", "isotonic":
        peer = CalibratedClassifierCV(naive_bayes.GaussianNB(), method=method, ensemble=False)
        models = tb.Calibrated(tb.GaussianNB(), method).fit(X, y), peer.fit(X, y)
        description = f"{method}, {row_count:,}×15, {class_count} classes"
        yield make_method_case(f"Calibrated fit, {description}", 2, models, "fit", X, y)
        name = f"Calibrated predict_proba, {description}"
        yield make_method_case(name, 2, models, "predict_proba", X)


def generate_wrapper_cases():
    """Yield `Calibrated`, `Decision` and `Balanced`."""
    for row_count in ROW_COUNTS:
        for class_count in 2, 5:
            yield from generate_calibration_cases(row_count, class_count)
        X, y = data.make_blobs(row_count, 15, 2)
        shape = f"{row_count:,}×15"
        peer = model_selection.TunedThresholdClassifierCV(naive_bayes.GaussianNB())
        models = tb.Decision(tb.GaussianNB(), recall=0.8).fit(X, y), peer.fit(X, y)
        yield make_method_case(f"Decision fit to a target, {shape}", 2, models, "fit", X, y)
        yield make_method_case(f"Decision predict, {shape}", 2, models, "predict", X)
        yield Case(
            f"Balanced fit, {shape}",
            2,
            partial(tb.Balanced(tb.GaussianNB()).fit, X, y),
            partial(fit_balanced_peer, X, y),
        )


def generate_fitted_models(row_count):
    """Yield an estimator name, our model and the peer (both fitted), `X` and `y`."""
    codes, y = data.make_category_codes(row_count, 15, 3)
    blobs, _ = data.make_blobs(row_count, 15, 3)
    inputs = {"GaussianNB": blobs, "MultinomialNB": codes, "CategoricalNB": codes}
    for estimator_name, X in inputs.items():
        yield estimator_name, fit_models(estimator_name, X, y), X, y
    texts = data.make_texts(row_count, 12)
    yield "TextNB", [tb.TextNB().fit(texts, y), make_text_pipeline().fit(texts, y)], texts, y


# Each update is followed by a prediction, which recomputes the smoothed parameters.
def update_and_predict(model, X, y):
    """Call `partial_fit` and predict one row."""
    return model.partial_fit(X, y).predict(X[:1])


def forget_and_predict(model, X, y):
    """Call `forget` on a copy of `model` and predict one row."""
    return copy.copy(model).forget(X, y).predict(X[:1])


def fit_and_predict(model, X, y):
    """Call `fit` and predict one row."""
    return model.fit(X, y).predict(X[:1])


def merge_and_predict(model, other, X):
    """Call `merge` and predict one row."""
    return model.merge(other).predict(X[:1])


def rank_peer_terms(pipeline):
    """Return the ten most indicative terms of each class of a scikit-learn pipeline."""
    log_probabilities = pipeline[-1].feature_log_prob_
    terms = pipeline[0].get_feature_names_out()
    return terms[np.argsort(log_probabilities.mean(axis=0) - log_probabilities)[:, :10]]


def generate_text_model_cases(description, model, peer):
    """Yield `top_features`, `save` and `load`."""
    run_peer = partial(rank_peer_terms, peer)
    yield Case(f"top_features, {description}", 2, model.top_features, run_peer)
    with TemporaryDirectory() as directory:
        model_path = Path(directory, "model.tb")
        peer_path = Path(directory, "model.pkl")
        model.save(model_path)
        joblib.dump(peer, peer_path)
        run_peer = partial(joblib.dump, peer, peer_path)
        yield Case(f"save, {description}", 2, partial(model.save, model_path), run_peer)
        run_peer = partial(joblib.load, peer_path)
        yield Case(f"load, {description}", 2, partial(tb.load, model_path), run_peer)


def generate_method_cases():
    """Yield the estimator methods. scikit-learn cannot forget or merge, so it refits."""
    for row_count in ROW_COUNTS:
        for estimator_name, models, X, y in generate_fitted_models(row_count):
            model, peer = models
            description = f"{estimator_name}, {row_count:,} rows"
            for method_name in "predict", "predict_log_proba":
                yield make_method_case(f"{method_name}, {description}", 2, models, method_name, X)
            refit_peer = partial(fit_and_predict, peer, X, y)
            batch = slice(row_count // 10)
            run = partial(forget_and_predict, model, X[batch], y[batch])
            yield Case(f"forget 10% and predict, {description}", 2, run, refit_peer)
            run = partial(merge_and_predict, copy.copy(model), model, X)
            yield Case(f"merge and predict, {description}", 2, run, refit_peer)
            if estimator_name != "TextNB":
                calls = (partial(update_and_predict, estimator, X, y) for estimator in models)
                yield Case(f"partial_fit and predict, {description}", 2, *calls)
            elif row_count > SMALL_ROW_COUNT:
                yield from generate_text_model_cases(description, model, peer)


def compute_cv_metrics(model, X, y):
    """Return the cross-validated metrics."""
    return tb.cross_validate(model, X, y).metrics


def generate_model_selection_cases():
    """Yield `cross_validate`, `learning_curve` and `tune`."""
    metrics = ["accuracy", "f1_macro", "roc_auc_ovr", "neg_log_loss"]
    sizes = [0.2, 0.5, 1.0]
    grids = {
        "GaussianNB": {"var_smoothing": [1e-9, 1e-6, 1e-3]},
        "MultinomialNB": {"alpha": [0.1, 1.0, 10.0]},
        "CategoricalNB": {"alpha": [0.1, 1.0, 10.0]},
    }
    for row_count in ROW_COUNTS:
        n_jobs = -1 if row_count == LARGE_ROW_COUNT else None  # the faster setting for the peer
        for estimator_name, (model, peer), X, y in generate_fitted_models(row_count):
            description = f"{estimator_name}, {row_count:,} rows"
            yield Case(
                f"cross_validate with metrics, {description}",
                2,
                partial(compute_cv_metrics, model, X, y),
                partial(model_selection.cross_validate, peer, X, y, scoring=metrics, n_jobs=n_jobs),
            )
            yield Case(
                f"learning_curve, {description}",
                2,
                partial(tb.learning_curve, model, X, y, sizes),
                partial(
                    model_selection.learning_curve, peer, X, y, train_sizes=sizes, n_jobs=n_jobs
                ),
            )
            if grid := grids.get(estimator_name):
                search = model_selection.GridSearchCV(peer, grid, n_jobs=n_jobs)
                run = partial(tune_model, model, grid, X, y)
                yield Case(f"tune, {description}", 2, run, partial(search.fit, X, y))


def generate_read_table_cases():
    """Yield `read_table` for each file format. Both sides parse the file, so the target is 1×."""
    file_formats = {
        "csv": (pl.DataFrame.write_csv, pd.read_csv),
        "parquet": (pl.DataFrame.write_parquet, pd.read_parquet),
        "jsonl": (pl.DataFrame.write_ndjson, partial(pd.read_json, lines=True)),
        "xlsx": (pl.DataFrame.write_excel, pd.read_excel),
    }
    with TemporaryDirectory() as directory:
        for row_count in MEDIUM_ROW_COUNT, LARGE_ROW_COUNT:
            frame, _ = data.make_mixed_frame(row_count)
            for suffix, (write, read_with_pandas) in file_formats.items():
                if suffix == "xlsx" and row_count == LARGE_ROW_COUNT:
                    continue
                path = Path(directory, f"rows.{suffix}")
                write(frame, path)
                name = f"read_table, {row_count:,} rows of {suffix}"
                yield Case(name, 1, partial(tb.read_table, path), partial(read_with_pandas, path))


SUITES = {
    "mixed": generate_mixed_cases,
    "wrappers": generate_wrapper_cases,
    "methods": generate_method_cases,
    "selection": generate_model_selection_cases,
    "reading": generate_read_table_cases,
}
