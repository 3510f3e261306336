"""`explain` against `predict` on 100,000 rows. A ratio of 0.1 means ten times as long."""

from functools import partial
from itertools import cycle, islice

import tallybayes as tb
from benchmarks import data
from benchmarks.timing import Case

ROW_COUNT = 100_000


def make_explain_case(description, model, X, y):
    """Fit `model` and return its case."""
    model.fit(X, y)
    name = f"{type(model).__name__} explain against predict, {description}"
    return Case(name, 0.1, partial(model.explain, X), partial(model.predict, X))


def generate_explain_cases():
    """Yield numeric, categorical, mixed, text and sparse inputs."""
    for column_count, class_count in (10, 2), (50, 2), (50, 10):
        X, y = data.make_blobs(ROW_COUNT, column_count, class_count)
        description = f"{ROW_COUNT:,}×{column_count}, {class_count} classes"
        yield make_explain_case(description, tb.GaussianNB(), X, y)
    X, y = data.make_category_codes(ROW_COUNT, 30, 2)
    for model in tb.CategoricalNB(), tb.MultinomialNB():
        yield make_explain_case(f"{ROW_COUNT:,}×30, 2 classes", model, X, y)
    adult = data.load_table("adult").drop("split").sample(ROW_COUNT, with_replacement=True, seed=0)
    yield make_explain_case("adult, resampled", tb.MixedNB(), adult.drop("income"), adult["income"])
    texts, labels = (
        list(islice(cycle(values), ROW_COUNT)) for values in data.load_corpus("sms_spam")
    )
    yield make_explain_case("sms_spam, repeated", tb.TextNB(), texts, labels)
    counts = tb.CountVectorizer().fit_transform(texts)
    for model in tb.MultinomialNB(), tb.BernoulliNB():
        yield make_explain_case("sms_spam, repeated, sparse", model, counts, labels)


SUITES = {"explain": generate_explain_cases}
