"""`TextNB`: its options against scikit-learn's pipeline, and edge-case texts."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import naive_bayes
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.feature_selection import chi2
from sklearn.metrics import mutual_info_score

import tallybayes as tb

RNG = np.random.default_rng(0)
Y = RNG.integers(0, 3, 300)
TEXTS = [
    " ".join(["all", *(f"w{rank}" for rank in RNG.zipf(1.4, 12) % 150 + label)]) for label in Y
]
parametrize_variants = pytest.mark.parametrize(
    "variant", ["multinomial", "complement", "bernoulli"]
)


@pytest.mark.parametrize(
    ("params", "vectorizer"),
    [
        ({}, CountVectorizer()),
        ({"variant": "complement"}, CountVectorizer()),
        ({"variant": "bernoulli"}, CountVectorizer()),
        ({"variant": "bernoulli", "min_df": 4}, CountVectorizer(min_df=4)),
        ({"ngram_range": (1, 3)}, CountVectorizer(ngram_range=(1, 3))),
        (
            {"ngram_range": (2, 2), "stop_words": ["w2", "w5"]},
            CountVectorizer(ngram_range=(2, 2), stop_words=["w2", "w5"]),
        ),
        (
            {"tokens": "char", "ngram_range": (2, 4)},
            CountVectorizer(analyzer="char", ngram_range=(2, 4)),
        ),
        ({"weighting": "presence"}, CountVectorizer(binary=True)),
        ({"weighting": "tfidf"}, TfidfVectorizer()),
        ({"weighting": "tfidf", "variant": "complement"}, TfidfVectorizer()),
        ({"weighting": "tfidf", "norm": None, "min_df": 3}, TfidfVectorizer(norm=None, min_df=3)),
        (
            {"sublinear_tf": True, "norm": "l1"},
            TfidfVectorizer(use_idf=False, sublinear_tf=True, norm="l1"),
        ),
        ({"min_df": 0.02, "max_df": 0.5}, CountVectorizer(min_df=0.02, max_df=0.5)),
        ({"max_df": 40}, CountVectorizer(max_df=40)),
        ({"max_features": 5}, CountVectorizer(max_features=5)),
    ],
    ids=str,
)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_options_match_scikit_learn_pipeline(params, vectorizer, is_weighted):
    repeat_counts = np.arange(200) % 3 if is_weighted else np.ones(200, int)
    model = tb.TextNB(alpha=0.3, **params).fit(
        TEXTS[:200], Y[:200], repeat_counts if is_weighted else None
    )
    reference = getattr(naive_bayes, f"{model.variant.title()}NB")(alpha=0.3)
    reference.fit(
        vectorizer.fit_transform(np.repeat(TEXTS[:200], repeat_counts)),
        Y[:200].repeat(repeat_counts),
    )
    assert model.vocabulary_ == vectorizer.vocabulary_
    assert_array_equal(model.get_feature_names_out(), vectorizer.get_feature_names_out())
    assert_allclose(model.feature_count_, reference.feature_count_)
    assert_allclose(model.feature_log_prob_, reference.feature_log_prob_)
    assert_allclose(getattr(model, "idf_", 0), getattr(vectorizer, "idf_", 0))
    counts = vectorizer.transform(TEXTS)
    has_terms = np.diff(counts.indptr) > 0
    assert_allclose(
        model.predict_proba(TEXTS)[has_terms], reference.predict_proba(counts[has_terms])
    )


@pytest.mark.parametrize("select", ["chi2", "mutual_info"])
def test_k_best_selects_highest_scoring_terms(select):
    counts = (vectorizer := CountVectorizer()).fit_transform(TEXTS).toarray()
    feature_scores = chi2(counts, Y)[0]
    if select == "mutual_info":
        feature_scores = np.array([mutual_info_score(Y, column > 0) for column in counts.T])
    ranked = sorted(zip(-feature_scores.round(9), vectorizer.get_feature_names_out(), strict=True))
    model = tb.TextNB(k_best=25, select=select).fit(TEXTS, Y)
    assert list(model.vocabulary_) == sorted(term for _, term in ranked[:25])


@pytest.mark.parametrize("limit_name", ["max_features", "k_best"])
@pytest.mark.parametrize("text", ["d c 好 b a", "a 好 b d c"])
def test_selection_ties_break_lexicographically(limit_name, text):
    assert list(tb.TextNB(**{limit_name: 2}).fit([text, ""], [0, 1]).vocabulary_) == ["a", "b"]


def test_update_keeps_capped_vocabulary_fixed():
    model = tb.TextNB(min_df=2).fit(["a b", "a c"], [0, 1]).partial_fit(["a b d"] * 3, [0] * 3)
    assert list(model.vocabulary_) == ["a"]
    assert model.feature_count_.tolist() == [[4], [1]]


def test_update_keeps_idf_of_known_terms():
    model = tb.TextNB(weighting="tfidf").fit(["a b", "a"], [0, 1]).partial_fit(["b c"], [0])
    assert_allclose(model.idf_, 1 + np.log([3 / 3, 3 / 2, 4 / 2]))
    assert_allclose(model.forget(["b c"], [0]).idf_, 1 + np.log([3 / 3, 3 / 2]))
    with pytest.raises(tb.InputError, match="cannot merge"):
        model.merge(tb.TextNB(weighting="tfidf").fit(["b", "b"], [0, 1]))


@pytest.mark.parametrize("tokens", ["auto", "word", "char"])
def test_single_character_words_are_terms(tokens):
    texts = ["服务 很 好", "服务 很 差", "服务 不 好"]
    assert tb.TextNB(tokens=tokens).fit(texts, [0, 1, 2]).predict(texts).tolist() == [0, 1, 2]


def test_user_words_are_saved_and_do_not_affect_other_models(tmp_path):
    texts = ["蓝瘦香菇真好吃", "别的"]
    tb.TextNB(tokens="word", user_words=["蓝瘦香菇"]).fit(texts, [0, 1]).save(tmp_path / "m.tb")
    loaded_model = tb.load(tmp_path / "m.tb")
    default_model = tb.TextNB(tokens="word").fit(texts, [0, 1])
    assert "蓝瘦香菇" not in default_model.vocabulary_
    loaded_model.partial_fit(["蓝瘦香菇"], [0])
    assert loaded_model.feature_count_[0, loaded_model.vocabulary_["蓝瘦香菇"]] == 2


@parametrize_variants
@pytest.mark.parametrize("new_term_count", [1, 3000])
def test_vocabulary_grows_on_update_and_shrinks_on_forget(variant, new_term_count):
    model = tb.TextNB(variant).fit(TEXTS, Y)
    message = " ".join(f"new{index}" for index in range(new_term_count)) + " w1"
    test_texts = [message, *TEXTS[:5]]
    vocabulary = dict(model.vocabulary_)
    original_log_proba = model.predict_log_proba(test_texts)
    retrained = tb.TextNB(variant).fit([*TEXTS, message], [*Y, 1])
    assert model.partial_fit([message], [1]).vocabulary_ == retrained.vocabulary_
    assert_allclose(
        model.predict_log_proba(test_texts), retrained.predict_log_proba(test_texts), 1e-9, 1e-9
    )
    assert model.forget([message], [1]).vocabulary_ == vocabulary
    assert_allclose(model.predict_log_proba(test_texts), original_log_proba, 1e-9)


@parametrize_variants
@pytest.mark.parametrize("alpha", [0, 1])
@pytest.mark.parametrize("texts", [["a b", "c", "c d", "d"], ["", None, "...", " "]])
def test_text_without_known_terms_gets_prior(variant, alpha, texts):
    model = tb.TextNB(variant, alpha=alpha).fit(texts, [0, 1, 1, 1])
    test_texts = ["", None, np.nan, pd.NA, "qzx", "?!", "\ud800", []]
    assert_allclose(model.predict_proba(test_texts), [[0.25, 0.75]] * len(test_texts))
    assert model.feature_log_prob_.shape == (2, len(model.vocabulary_))
    assert model.partial_fit(["qzx", "other"], [0, 1]).predict(["qzx"]).tolist() == [0]


@pytest.mark.parametrize("params", [{}, {"weighting": "tfidf"}, {"tokens": "word"}])
def test_megabyte_token_is_not_truncated(params, tmp_path):
    first = "x" * 2**20 + "a"
    second = "x" * 2**20 + "b"
    tb.TextNB(**params).fit([first, second], [0, 1]).save(tmp_path / "model.tb")
    assert tb.load(tmp_path / "model.tb").predict([second, first]).tolist() == [1, 0]
    assert list(tb.TextNB(**params).fit([second, first], [0, 1]).vocabulary_) == [first, second]


@pytest.mark.parametrize("tokens", ["auto", "word", "char"])
def test_lone_surrogate_round_trips(tokens, tmp_path):
    texts = ["好\ud83d ab\x00", "差 \udc00"]
    tb.TextNB(tokens=tokens).fit(texts, [0, 1]).save(tmp_path / "model.tb")
    model = tb.load(tmp_path / "model.tb")
    assert model.predict(texts).tolist() == [0, 1]
    assert ("\ud83d" in model.vocabulary_) == (tokens == "char")


@pytest.mark.parametrize(
    "convert",
    [
        tuple,
        iter,
        pd.Series,
        pl.Series,
        pa.array,
        lambda texts: pd.Series(texts, dtype="category"),
        lambda texts: np.array(texts, object),
        lambda texts: np.array(texts, object)[:, None],
        lambda texts: np.array([text or "" for text in texts]),
        lambda texts: pd.DataFrame({"text": texts}),
        lambda texts: pl.DataFrame({"text": texts}),
        lambda texts: pa.table({"text": texts}),
        lambda texts: [text and text.upper().split() for text in texts],
        lambda texts: pl.Series([text and text.split() for text in texts]),
    ],
)
def test_model_is_independent_of_text_container(convert):
    texts = [None, *TEXTS[1:]]
    expected = tb.TextNB(ngram_range=(1, 2)).fit(texts, Y)
    model = tb.TextNB(ngram_range=(1, 2)).fit(convert(texts), Y)
    assert model.vocabulary_ == expected.vocabulary_
    assert_allclose(model.predict_proba(convert(texts)), expected.predict_proba(texts))


@pytest.mark.parametrize(
    ("params", "X", "message"),
    [
        ({}, "ab", "Put it in a list"),
        ({}, ["a", b"b"], "row 1 .* not bytes"),
        ({}, np.eye(2), "one column of texts"),
        ({"min_df": 2}, ["a", "b"], "no terms remain"),
        ({"min_df": 2, "max_df": 1}, ["a", "a"], "max_df"),
        ({"variant": "bernoulli", "weighting": "tfidf"}, ["a", "b"], "takes no TF-IDF"),
        ({"weighting": "presence", "sublinear_tf": True}, ["a", "b"], "sublinear_tf"),
        ({"tokens": "char", "stop_words": "english"}, ["a", "b"], "need word tokens"),
    ],
)
def test_invalid_input_raises(params, X, message):
    with pytest.raises(tb.InputError, match=message):
        tb.TextNB(**params).fit(X, [0, 1])
