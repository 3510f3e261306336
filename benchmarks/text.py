"""Classification of raw text, against scikit-learn pipelines and river."""

from functools import partial
from itertools import cycle, product

from sklearn.feature_extraction import text as sklearn_text
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
lazy import jieba
lazy from river.feature_extraction import BagOfWords
lazy from river.naive_bayes import MultinomialNB as RiverMultinomialNB

import tallybayes as tb
from benchmarks import data
from benchmarks.timing import Case, make_method_case

# scikit-learn's word analyzer does not segment Chinese, so it uses characters there, like `TextNB`.
ANALYZERS = {
    "20newsgroups": "word",
    "sms_spam": "word",
    "rt_polarity": "word",
    "waimai_10k": "char",
    "chinese_sms_spam": "char",
    "chnsenticorp_hotel": "char",
}


def make_text_pipeline(**vectorizer_params):
    """Return scikit-learn's equivalent of `TextNB`."""
    return make_pipeline(sklearn_text.CountVectorizer(**vectorizer_params), MultinomialNB())


def generate_text_cases():
    """Yield `TextNB.fit` and `predict` on each corpus."""
    for corpus_name, analyzer in ANALYZERS.items():
        texts, labels = data.load_corpus(corpus_name)
        models = tb.TextNB(), make_text_pipeline(analyzer=analyzer)
        for model in models:
            model.fit(texts, labels)
        reader = data.make_text_reader(texts)
        name = f"TextNB fit, {corpus_name}"
        yield make_method_case(name, 20, models, "fit", texts, labels, read_input=reader)
        name = f"TextNB predict, {corpus_name}"
        yield make_method_case(name, 20, models, "predict", texts, read_input=reader)


def generate_vectorizer_cases():
    """Yield both vectorizers, with and without bigrams."""
    for corpus_name in "20newsgroups", "sms_spam", "waimai_10k":
        texts, _ = data.load_corpus(corpus_name)
        analyzer = ANALYZERS[corpus_name]
        for class_name, max_n in product(("CountVectorizer", "TfidfVectorizer"), (1, 2)):
            vectorizers = [
                getattr(library, class_name)(analyzer=analyzer, ngram_range=(1, max_n))
                for library in (tb, sklearn_text)
            ]
            for method_name in "fit_transform", "transform":
                name = f"{class_name} {method_name}, {corpus_name}, {analyzer} 1-{max_n}"
                yield make_method_case(
                    name, 10, vectorizers, method_name, texts, repeat_peer=len(texts) < 15_000
                )


def fit_and_predict(model, texts, labels):
    """Fit `model` and predict its training texts."""
    return model.fit(texts, labels).predict(texts)


def generate_segmented_cases():
    """Yield classification with Chinese word segmentation, against jieba."""
    jieba.setLogLevel("ERROR")
    jieba.initialize()
    for corpus_name in "waimai_10k", "chnsenticorp_hotel", "thucnews_titles":
        texts, labels = data.load_corpus(corpus_name)
        peer = make_text_pipeline(tokenizer=jieba.lcut, token_pattern=None)
        yield Case(
            f"Segmented fit and predict, {corpus_name}",
            12,
            partial(fit_and_predict, tb.TextNB(tokens="word"), texts, labels),
            partial(fit_and_predict, peer, texts, labels),
            repeat_peer=False,
        )


def generate_one_message_cases():
    """Yield the latency of predicting, and of learning, one message at a time."""
    texts, labels = data.load_corpus("sms_spam")
    train_texts = texts[:5000]
    train_labels = labels[:5000]
    test_messages = list(zip(texts[5000:], labels[5000:], strict=True))
    model = tb.TextNB().fit(train_texts, train_labels)
    sklearn_model = make_text_pipeline().fit(train_texts, train_labels)
    river_model = BagOfWords() | RiverMultinomialNB()
    for text, label in zip(train_texts, train_labels, strict=True):
        river_model.learn_one(text, label)

    def cycle_messages(function):
        messages = cycle(test_messages)
        return lambda: function(*next(messages))

    def make_predict_call(estimator):
        return cycle_messages(lambda text, _: estimator.predict_proba([text]))

    def make_update_call(estimator):
        return cycle_messages(
            lambda text, label: estimator.partial_fit([text], [label]).predict_proba([text])
        )

    def update_river_model(text, label):
        river_model.learn_one(text, label)
        return river_model.predict_proba_one(text)

    run_peer = make_predict_call(sklearn_model)
    yield Case("One SMS, against scikit-learn", 40, make_predict_call(model), run_peer)
    run_peer = cycle_messages(lambda text, _: river_model.predict_proba_one(text))
    yield Case("One SMS, against river", 10, make_predict_call(model), run_peer)
    run_peer = cycle_messages(update_river_model)
    yield Case("Learn one and predict one, against river", 8, make_update_call(model), run_peer)
    large_model = tb.TextNB().fit(train_texts, train_labels)
    large_model.partial_fit([" ".join(f"w{index}" for index in range(1_000_000))], ["ham"])
    name = "Learn one and predict one with 1,000,000 terms, against TextNB with 10,000"
    yield Case(name, 0.9, make_update_call(large_model), make_update_call(model))


SUITES = {
    "text": generate_text_cases,
    "vectorizers": generate_vectorizer_cases,
    "segmented": generate_segmented_cases,
    "one_message": generate_one_message_cases,
}
