"""Cross-validation and tuning."""

from functools import partial
from itertools import product

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_predict

import tallybayes as tb
from benchmarks import data
from benchmarks.text import ANALYZERS, make_text_pipeline
from benchmarks.timing import Case


def predict_out_of_fold(model, X, y, cv, sample_weight=None):
    """Return the out-of-fold probabilities."""
    return tb.cross_validate(model, X, y, cv, sample_weight=sample_weight).proba


def tune_model(model, grid, X, y):
    """Return the best estimator of `grid`, refitted on all rows."""
    return tb.tune(model, grid, X, y).best_estimator_


def fit_and_predict(model, X, y, sample_weight):
    """Fit `model` and predict its training rows."""
    return model.fit(X, y, sample_weight).predict_proba(X)


def generate_k_fold_cases():
    """Yield k-fold cross-validation and a grid search of `TextNB`."""
    alphas = np.geomspace(0.001, 10, 20).tolist()
    for corpus_name in "sms_spam", "waimai_10k":
        texts, labels = data.load_corpus(corpus_name)
        peer = make_text_pipeline(analyzer=ANALYZERS[corpus_name])
        cv = StratifiedKFold(10, shuffle=True, random_state=0)
        yield Case(
            f"10 folds, {corpus_name}",
            60,
            partial(predict_out_of_fold, tb.TextNB(), texts, labels, 10),
            partial(cross_val_predict, peer, texts, labels, cv=cv, method="predict_proba"),
        )
        search = GridSearchCV(peer, {"multinomialnb__alpha": alphas}, cv=5, n_jobs=-1)
        yield Case(
            f"20 alphas × 5 folds, {corpus_name}",
            100,
            partial(tune_model, tb.TextNB(), {"alpha": alphas}, texts, labels),
            partial(search.fit, texts, labels),
        )


def generate_leave_one_out_cases():
    """Yield leave-one-out, against one fit and one prediction of the same estimator."""
    sms = data.load_corpus("sms_spam")
    news_texts, news_labels = data.load_corpus("20newsgroups")
    news_counts = CountVectorizer().fit_transform(news_texts), news_labels
    codes = data.make_category_codes(200_000, 30, 3)
    blobs = data.make_blobs(200_000, 20, 3)
    count_models = tb.MultinomialNB(), tb.ComplementNB(), tb.BernoulliNB()
    for data_name, (X, y), models in (
        ("sms_spam", sms, [tb.TextNB(), tb.TextNB("complement"), tb.TextNB("bernoulli")]),
        ("sms_spam", sms, [tb.TextNB(alpha=0)]),
        ("20newsgroups", (news_texts, news_labels), [tb.TextNB()]),
        ("sparse 20newsgroups", news_counts, [*count_models, tb.ComplementNB(norm=True)]),
        ("200,000×30", codes, [*count_models, tb.CategoricalNB(), tb.MixedNB("poisson")]),
        ("200,000×20", blobs, [tb.GaussianNB(), tb.GaussianNB(var_smoothing=1e-9)]),
    ):
        random_weights = np.random.default_rng(0).random(len(y))
        for model, sample_weight in product(models, (None, random_weights)):
            description = data_name if sample_weight is None else f"{data_name}, weighted"
            yield Case(
                f"Leave-one-out against fit and predict, {model}, {description}",
                0.2,
                partial(predict_out_of_fold, model, X, y, "loo", sample_weight),
                partial(fit_and_predict, model, X, y, sample_weight),
            )


SUITES = {"folds": generate_k_fold_cases, "leave_one_out": generate_leave_one_out_cases}
