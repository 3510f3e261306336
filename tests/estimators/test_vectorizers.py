"""The vectorizers against scikit-learn's."""

import inspect
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction import text as sklearn_text
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import tallybayes as tb

VECTORIZER_NAMES = ["CountVectorizer", "TfidfVectorizer"]
EDGE_CASE_CHARACTERS = (
    "aAbB_1 \t\n\r\x1c\x85\xa0\u2003.'ΣσςİıßẞéE\u0301\u0327´¨ﬁ㈱한好Ａ👍\0\ud800ǅ²ª"
)
document_lists = st.lists(
    st.text(st.sampled_from(EDGE_CASE_CHARACTERS), max_size=25)
    | st.text(st.characters(), max_size=25),
    min_size=1,
    max_size=6,
)
vectorizer_params = st.fixed_dictionaries(
    {
        "analyzer": st.sampled_from(["word", "char", "char_wb"]),
        "ngram_range": st.sampled_from([(1, 1), (1, 2), (2, 2), (2, 4), (5, 6)]),
        "lowercase": st.booleans(),
        "strip_accents": st.sampled_from([None, "ascii", "unicode"]),
    },
    optional={
        "binary": st.booleans(),
        "stop_words": st.sampled_from(["english", ["aa", "ab", "a", "好"]]),
        "token_pattern": st.sampled_from([r"(?u)\b\w+\b", r"\w+", r"\S+", r"a(\w*)"]),
        "min_df": st.sampled_from([2, 0.3]),
        "max_df": st.sampled_from([2, 0.8]),
    },
)
tfidf_params = st.fixed_dictionaries(
    {
        "norm": st.sampled_from(["l1", "l2", None]),
        "use_idf": st.booleans(),
        "smooth_idf": st.booleans(),
        "sublinear_tf": st.booleans(),
    }
)


def assert_same_matrix(actual, expected):
    assert type(actual) is type(expected)
    assert actual.shape == expected.shape
    assert actual.dtype == expected.dtype
    expected = expected.copy()
    expected.has_sorted_indices = False
    expected.sort_indices()
    assert_array_equal(actual.indptr, expected.indptr)
    assert_array_equal(actual.indices, expected.indices)
    assert_allclose(actual.data, expected.data, rtol=1e-6 if actual.dtype == "f4" else 1e-12)


def assert_matches_scikit_learn(name, train_documents, test_documents, **params):
    vectorizer = getattr(tb, name)(**params)
    reference = getattr(sklearn_text, name)(**params)
    with warnings.catch_warnings(action="ignore"):
        try:
            expected = reference.fit_transform(train_documents)
        except ValueError:
            with pytest.raises(ValueError):
                vectorizer.fit_transform(train_documents)
            return
        assert_same_matrix(vectorizer.fit_transform(train_documents), expected)
        assert_same_matrix(
            vectorizer.transform(test_documents), reference.transform(test_documents)
        )
    assert vectorizer.get_feature_names_out().tolist() == reference.get_feature_names_out().tolist()
    assert vectorizer.vocabulary_ == reference.vocabulary_


@pytest.mark.slow
@settings(max_examples=1200)
@given(document_lists, document_lists, vectorizer_params)
def test_counts_match_on_arbitrary_text(train, test, params):
    assert_matches_scikit_learn("CountVectorizer", train, test + train, **params)


@settings(max_examples=200)
@given(document_lists, document_lists, vectorizer_params, tfidf_params)
@pytest.mark.slow
def test_tfidf_matches_on_arbitrary_text(train, test, params, weighting):
    assert_matches_scikit_learn("TfidfVectorizer", train, test + train, **params, **weighting)


@pytest.mark.parametrize(
    ("analyzer", "strip_accents"), [("word", None), ("char_wb", "unicode"), ("char", "ascii")]
)
@pytest.mark.slow
def test_all_code_points_of_the_first_two_planes(analyzer, strip_accents):
    documents = [f"a{chr(code_point)}b {chr(code_point)} " for code_point in range(0x20000)]
    assert_matches_scikit_learn(
        "CountVectorizer",
        documents,
        documents[::50],
        analyzer=analyzer,
        strip_accents=strip_accents,
    )


@pytest.fixture(scope="module")
def corpus():
    rng = np.random.default_rng(0)
    lengths = rng.integers(0, 120, 3000)
    return [" ".join(f"W{rank}" for rank in rng.zipf(1.2, length)) for length in lengths]


@pytest.mark.parametrize("name", VECTORIZER_NAMES)
@pytest.mark.parametrize(
    "params",
    [
        {"ngram_range": (1, 2)},
        {"min_df": 3, "max_df": 0.5, "dtype": np.float32},
        {"vocabulary": {"w2": 1, "w1 w1": 0, "absent": 2}, "ngram_range": (1, 2)},
        {"tokenizer": lambda text: text.split(" "), "token_pattern": None},
        {"analyzer": lambda text: [len(word) for word in text.split()]},
        {"preprocessor": lambda text: text.replace("1", "É")},
        {"strip_accents": lambda text: text.replace("w1", "")},
    ],
)
def test_large_corpus_and_custom_callables(corpus, name, params):
    assert_matches_scikit_learn(name, corpus[:2500], corpus[500:], **params)


def test_max_features_breaks_ties_in_sort_order():
    vectorizer = tb.CountVectorizer(max_features=3).fit(["zz zz yy xx", "ww vv"])
    assert vectorizer.get_feature_names_out().tolist() == ["vv", "ww", "zz"]


@pytest.mark.parametrize("name", VECTORIZER_NAMES)
def test_input_containers(name, tmp_path):
    vectorizer_type = getattr(tb, name)
    documents = ["café au lait", "thé au lait"]
    expected = getattr(sklearn_text, name)().fit_transform(documents)
    encoded = [document.encode() for document in documents]
    for convert in iter, np.array, pd.Series, pl.Series, pa.array, lambda _: encoded:
        assert_same_matrix(vectorizer_type().fit_transform(convert(documents)), expected)
    for index, document in enumerate(documents):
        (tmp_path / str(index)).write_text(document, "latin-1")
    file_vectorizer = vectorizer_type(input="filename", encoding="latin-1")
    assert_same_matrix(file_vectorizer.fit_transform(sorted(tmp_path.iterdir())), expected)
    assert vectorizer_type().fit(documents).transform([]).shape == (0, 4)
    for invalid_input in "one string", ["a text", None], ["a text", np.nan], []:
        with pytest.raises(ValueError):
            vectorizer_type().fit(invalid_input)


@pytest.mark.parametrize("name", VECTORIZER_NAMES)
def test_estimator_protocol(name, corpus):
    vectorizer_type = getattr(tb, name)
    assert inspect.signature(vectorizer_type) == inspect.signature(getattr(sklearn_text, name))
    with pytest.raises(NotFittedError):
        vectorizer_type().transform(["text"])
    fitted = vectorizer_type(min_df=2).fit(corpus[:200])
    expected = fitted.transform(corpus[:20])
    assert_same_matrix(pickle.loads(pickle.dumps(fitted)).transform(corpus[:20]), expected)
    assert_same_matrix(clone(fitted).fit(corpus[:200]).transform(corpus[:20]), expected)
    assert set(fitted.inverse_transform(expected)[0]) <= set(corpus[0].lower().split())
    with config_context(sparse_interface="sparray"):
        assert type(fitted.transform(["w1"])).__name__ == "csr_array"
    grid = {f"{name.lower()}__ngram_range": [(1, 1), (1, 2)]}
    search = GridSearchCV(make_pipeline(vectorizer_type(), tb.MultinomialNB()), grid, cv=2)
    assert search.fit(["not good", "good not"] * 4, [0, 1] * 4).best_score_ == 1


def test_vocabulary_and_idf_can_be_assigned(corpus):
    reference = sklearn_text.TfidfVectorizer().fit(corpus[:50])
    vectorizer = tb.TfidfVectorizer()
    vectorizer.vocabulary_ = reference.vocabulary_
    vectorizer.idf_ = reference.idf_
    assert_same_matrix(vectorizer.transform(corpus[:99]), reference.transform(corpus[:99]))
    vectorizer.idf_ = reference.idf_[:-1]
    with pytest.raises(ValueError, match="idf length"):
        vectorizer.transform(corpus[:1])


def test_subclass_can_override_the_tokenizer():
    class StemmingVectorizer(tb.CountVectorizer):
        def build_tokenizer(self):
            return lambda text: [word.rstrip("s") for word in text.split()]

    assert StemmingVectorizer().fit(["eggs egg"]).vocabulary_ == {"egg": 0}


@pytest.mark.parametrize("name", VECTORIZER_NAMES)
@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_one_column_frame_is_read_by_row(name, make_frame):
    texts = ["free prize", "team meeting", "free lunch"]
    expected = getattr(sklearn_text, name)().fit_transform(texts).toarray()
    frame = make_frame({"message": texts})
    vectorizer = getattr(tb, name)()
    assert_allclose(vectorizer.fit_transform(frame).toarray(), expected)
    assert_allclose(vectorizer.transform(frame).toarray(), expected)
    with pytest.raises(ValueError, match=r"one column of documents.*subject"):
        vectorizer.transform(make_frame({"subject": texts, "message": texts}))


@pytest.mark.parametrize("make_table", [dict, pl.LazyFrame])
def test_column_names_are_never_documents(make_table):
    with pytest.raises(ValueError, match="Pass the texts as a list"):
        tb.CountVectorizer().fit(make_table({"message": ["free prize"]}))


@pytest.mark.parametrize(
    ("documents", "params", "cause"),
    [
        (["好", "差"], {}, "token_pattern"),
        (["好", "差"], {"stop_words": "english"}, "token_pattern"),
        (["the", "and"], {"stop_words": "english"}, "stop words"),
        (["good", "bad"], {"ngram_range": (2, 2)}, "ngram_range"),
        (["", " "], {}, "no terms"),
    ],
)
def test_empty_vocabulary_error_names_its_cause(documents, params, cause):
    with pytest.raises(ValueError, match=f"empty vocabulary.*{cause}"):
        tb.CountVectorizer(**params).fit(documents)


@pytest.mark.parametrize("params", [{"analyzer": "char"}, {"token_pattern": r"\w+"}])
def test_suggested_parameters_count_single_characters(params):
    assert tb.CountVectorizer(**params).fit(["好", "差"]).vocabulary_ == {"好": 0, "差": 1}
