"""Drop-in replacements for scikit-learn's text vectorizers, with compiled tokenization."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, partial
from itertools import chain, count, repeat
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from sklearn import get_config
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction import text as sklearn_text
lazy import narwhals.stable.v2 as nw

from tallybayes.exceptions import InputError
from tallybayes.i18n import Message
from tallybayes.kernels.jit import Array
from tallybayes.kernels.threading import map_in_threads
from tallybayes.preprocessing.input_table import ListTable
from tallybayes.preprocessing.text import term_matrix
from tallybayes.preprocessing.text.analyzers import analyze_texts, get_analyzer_table
from tallybayes.preprocessing.text.term_rows import (
    Splitter,
    TermRows,
    TermWeighting,
    compute_idf,
    encode_texts,
    find_term_ids,
    split_into_batches,
)
from tallybayes.preprocessing.text.tokenizer import MAX_NGRAM_LENGTH
from tallybayes.preprocessing.text.vocabulary import Vocabulary
from tallybayes.training.text import (
    compute_document_frequency_limits,
    make_empty_vocabulary_error,
    select_top_k,
)

type SparseMatrix = sparse.csr_matrix | sparse.csr_array
type BatchTransform = Callable[[TermRows], TermRows]

# The token patterns that have a compiled equivalent, and whether each drops 1-character words.
_DROPS_SINGLE_CHARACTERS = {
    r"(?u)\b\w\w+\b": True,
    r"(?u)\b\w+\b": False,
    r"\b\w+\b": False,
    r"\w+": False,
}
_ACCENT_STRIPPERS = {
    "ascii": sklearn_text.strip_accents_ascii,
    "unicode": sklearn_text.strip_accents_unicode,
}
_ANALYSIS_METHODS = ("build_analyzer", "build_tokenizer", "build_preprocessor", "decode")
# scikit-learn's parameter checks. They are private, so each is skipped if a release lacks it.
_VALIDATION_METHODS = (
    "_validate_params",
    "_validate_ngram_range",
    "_warn_for_unused_params",
    "_check_params",
)
_build_stop_word_vocabulary = lru_cache(8)(Vocabulary.from_terms)


class _FittedCorpus(NamedTuple):
    """The term counts of the training documents."""

    batches: list[TermRows]
    column_indices: Array | None  # each term id's column, or -1; None if the ids are the columns
    document_frequencies: Array  # by column; may be empty unless `use_idf`


class CountVectorizer(sklearn_text.CountVectorizer):  # type: ignore[misc]
    """Convert texts to a sparse matrix of term counts.

    The parameters, attributes and results are those of
    `sklearn.feature_extraction.text.CountVectorizer`, except that `max_features` breaks ties in
    favor of the terms that sort first. A callable `analyzer` or `tokenizer`, an unrecognized
    `token_pattern` or an overridden analysis method makes tokenization run in Python.

    Parameters
    ----------
    input, encoding, decode_error, strip_accents, lowercase, preprocessor
        How a document is read and normalized, as in scikit-learn.
    tokenizer, stop_words, token_pattern, ngram_range, analyzer
        How a document is split into terms, as in scikit-learn.
    max_df, min_df, max_features, vocabulary
        Which terms become columns, as in scikit-learn.
    binary, dtype
        Whether counts are clipped to 1, and the matrix's dtype.

    Examples
    --------
    >>> vectorizer = CountVectorizer()
    >>> vectorizer.fit_transform(["Spam, spam and eggs", "eggs"]).toarray().tolist()
    [[1, 1, 2], [0, 1, 0]]
    >>> vectorizer.get_feature_names_out().tolist()
    ['and', 'eggs', 'spam']
    """

    # The vocabulary has two representations, each built from the other on demand.
    _terms: Vocabulary | None = None
    _columns: dict[Any, int] | None = None
    _idf: Array | None = None

    def fit(self, raw_documents: Iterable[Any], y: object = None) -> Self:
        """Learn the vocabulary.

        Parameters
        ----------
        raw_documents : iterable
            Strings, bytes, files or paths, according to `input`.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        self._fit_corpus(raw_documents)
        return self

    def fit_transform(self, raw_documents: Iterable[Any], y: object = None) -> SparseMatrix:
        """Learn the vocabulary and return the document-term matrix, tokenizing only once.

        Parameters
        ----------
        raw_documents : iterable
            Strings, bytes, files or paths, according to `input`.
        y : None
            Ignored.

        Returns
        -------
        sparse matrix of shape (n_documents, n_terms)
        """
        corpus = self._fit_corpus(raw_documents)
        finalize_batch = self._build_batch_finalizer(corpus.column_indices)
        return self._build_matrix(map_in_threads(finalize_batch, corpus.batches))

    def transform(self, raw_documents: Iterable[Any]) -> SparseMatrix:
        """Return the document-term matrix. Terms outside the vocabulary are ignored.

        Parameters
        ----------
        raw_documents : iterable
            Strings, bytes, files or paths, according to `input`.

        Returns
        -------
        sparse matrix of shape (n_documents, n_terms)
        """
        self._check_fitted()
        documents = _to_document_list(raw_documents)
        finalize_batch = self._build_batch_finalizer(None)
        return self._build_matrix(self._count_known_terms(documents, finalize_batch))

    def get_feature_names_out(self, input_features: object = None) -> Array:
        """Return the term of each column, as an object array. `input_features` is ignored."""
        if self._terms is None:
            return np.asarray(super().get_feature_names_out())
        return np.array(self._terms.get_terms(), object)

    @property
    def vocabulary_(self) -> dict[Any, int]:
        """The column index of each term."""
        if self._columns is None:
            if self._terms is None:
                raise AttributeError("vocabulary_")
            self._columns = dict(zip(self._terms.get_terms(), count()))
        return self._columns

    @vocabulary_.setter
    def vocabulary_(self, vocabulary: Mapping[Any, int]) -> None:
        if sorted(vocabulary.values()) != list(range(len(vocabulary))):
            raise InputError("vectorizers.invalid_vocabulary", max_index=len(vocabulary) - 1)
        self._terms = None
        self._columns = dict(vocabulary)

    def __sklearn_is_fitted__(self) -> bool:
        return self._terms is not None or self._columns is not None

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            self._load_fixed_vocabulary()
            if not self.fixed_vocabulary_:
                raise NotFittedError(str(Message("vectorizers.not_fitted")))

    def _load_fixed_vocabulary(self) -> None:
        """Set `vocabulary_` from the `vocabulary` parameter, with scikit-learn's validation."""
        self.fixed_vocabulary_ = self.vocabulary is not None
        if self.fixed_vocabulary_:
            validator = sklearn_text.CountVectorizer(vocabulary=self.vocabulary, lowercase=False)
            self.vocabulary_ = validator.fit([]).vocabulary_

    def _get_term_count(self) -> int:
        return len(self.vocabulary_ if self._terms is None else self._terms)

    def _uses_idf(self) -> bool:
        return False

    def _get_weighting(self) -> TermWeighting:
        return TermWeighting(self.binary)

    def _get_output_dtype(self) -> DTypeLike:
        dtype: DTypeLike = self.dtype
        return dtype

    def _fit_corpus(self, raw_documents: Iterable[Any]) -> _FittedCorpus:
        """Validate the parameters, then fit the vocabulary and the IDF."""
        for name in _VALIDATION_METHODS:
            if validate := getattr(self, name, None):
                validate()
        self._load_fixed_vocabulary()
        self.build_analyzer()  # warns about stop words that can never match
        documents = _to_document_list(raw_documents)
        if self.fixed_vocabulary_:
            if self.lowercase and any(str(term) != str(term).lower() for term in self.vocabulary_):
                warnings.warn(str(Message("vectorizers.uppercase_vocabulary")), stacklevel=3)
            batches = self._count_known_terms(documents, lambda batch: batch)
            _, frequencies = term_matrix.count_frequencies(batches, self._get_term_count())
            corpus = _FittedCorpus(batches, None, frequencies)
        else:
            corpus = self._fit_vocabulary(documents)
        if self._uses_idf():
            with np.errstate(divide="ignore"):
                self._idf = compute_idf(
                    len(documents), corpus.document_frequencies, self.smooth_idf
                )
        return corpus

    def _fit_vocabulary(self, documents: list[Any]) -> _FittedCorpus:
        """Set the vocabulary to the sorted terms that pass the frequency limits."""
        min_df, max_df = compute_document_frequency_limits(self.min_df, self.max_df, len(documents))
        terms, batches = self._encode_all_terms(documents)
        term_count = len(terms)
        if not term_count:
            raise self._make_no_terms_error(documents)
        batches = map_in_threads(lambda batch: batch.sum_duplicates(term_count), batches)
        if isinstance(terms, Vocabulary):
            selected_ids = terms.argsort()
        else:
            selected_ids = np.array(sorted(range(term_count), key=terms.__getitem__))

        frequencies = np.zeros(0)
        if self._uses_idf() or self.max_features or (min_df, max_df) != (0, np.inf):
            total_counts, frequencies = term_matrix.count_frequencies(batches, term_count)
            is_within_limits = (frequencies >= min_df) & (frequencies <= max_df)
            selected_ids = selected_ids[is_within_limits[selected_ids]]
            if self.max_features:
                scores = frequencies if self.binary else total_counts
                selected_ids = select_top_k(selected_ids, scores[selected_ids], self.max_features)
            if not len(selected_ids):
                raise make_empty_vocabulary_error()
            frequencies = frequencies[selected_ids]

        if isinstance(terms, Vocabulary):
            self._terms = terms.take(selected_ids)
            self._columns = None
        else:
            self.vocabulary_ = dict(zip(map(terms.__getitem__, selected_ids.tolist()), count()))
        column_indices = np.full(term_count, -1, np.int32)
        column_indices[selected_ids] = np.arange(len(selected_ids))
        return _FittedCorpus(batches, column_indices, frequencies)

    def _make_no_terms_error(self, documents: list[Any]) -> InputError:
        """Return an error that names the step of the analysis that left no terms."""
        if self.analyzer != "word" or self.input == "file":  # a file can be read only once
            return InputError("vectorizers.no_terms")
        preprocess = self.build_preprocessor()
        texts = [preprocess(self.decode(document)) for document in documents]
        tokens = set(chain.from_iterable(map(self.build_tokenizer(), texts)))
        if not tokens:
            if self.tokenizer is None and any(map(str.strip, texts)):
                return InputError("vectorizers.no_tokens", pattern=self.token_pattern)
            return InputError("vectorizers.no_terms")
        if tokens <= set(self.get_stop_words() or ()):
            return InputError("vectorizers.empty_vocabulary")
        return InputError("vectorizers.no_ngrams", ngram_range=repr(self.ngram_range))

    def _encode_all_terms(
        self, documents: list[Any]
    ) -> tuple[Vocabulary | list[Any], list[TermRows]]:
        """Return the distinct terms, and batches of the documents as ids of those terms."""
        if documents and (splitter := self._build_compiled_analyzer()):
            vocabulary = Vocabulary()
            texts = self._decode_documents(documents)
            encoded = encode_texts(texts, splitter, vocabulary, add_new_terms=True)
            return vocabulary, [batch for _, batch in encoded]
        term_ids: dict[Any, int] = defaultdict(count().__next__)
        term_lists = map(self.build_analyzer(), documents)
        batches = term_matrix.build_term_batches(term_lists, partial(map, term_ids.__getitem__))
        return list(term_ids), batches

    def _count_known_terms(self, documents: list[Any], finalize: BatchTransform) -> list[TermRows]:
        """Return batches of term counts, with `finalize` applied in the same thread."""
        term_count = self._get_term_count()
        if documents and (splitter := self._build_compiled_analyzer()):
            if self._terms is None:
                self._terms = Vocabulary.from_terms(super().get_feature_names_out())
            vocabulary = self._terms
            texts = self._decode_documents(documents)

            def count_batch(row_range: tuple[int, int]) -> TermRows:
                batch = find_term_ids(texts.slice_rows(*row_range), splitter, vocabulary)
                return finalize(batch.sum_duplicates(term_count))

            return map_in_threads(count_batch, split_into_batches(texts))
        get_column = self.vocabulary_.get
        batches = term_matrix.build_term_batches(
            map(self.build_analyzer(), documents), lambda terms: map(get_column, terms, repeat(-1))
        )
        return map_in_threads(lambda batch: finalize(batch.sum_duplicates(term_count)), batches)

    def _build_compiled_analyzer(self) -> Splitter | None:
        """Return the compiled equivalent of `build_analyzer()`, or None if there is none."""
        is_word_analyzer = self.analyzer == "word"
        min_length, max_length = self.ngram_range
        is_overridden = any(
            getattr(type(self), name) is not getattr(CountVectorizer, name)
            for name in _ANALYSIS_METHODS
        )
        if is_overridden or callable(self.analyzer):
            return None
        if not 1 <= min_length <= max_length <= MAX_NGRAM_LENGTH:
            return None
        if is_word_analyzer and (
            self.tokenizer is not None or self.token_pattern not in _DROPS_SINGLE_CHARACTERS
        ):
            return None
        if self._has_custom_preprocessing():  # `_decode_documents` applies it
            character_table = get_analyzer_table(self.analyzer, False, None)
        else:
            strip_accents = _ACCENT_STRIPPERS.get(self.strip_accents)
            character_table = get_analyzer_table(self.analyzer, bool(self.lowercase), strip_accents)
        stop_words = self.get_stop_words() if is_word_analyzer else None
        drops_single_characters = is_word_analyzer and _DROPS_SINGLE_CHARACTERS[self.token_pattern]
        return partial(
            analyze_texts,
            analyzer=self.analyzer,
            character_table=character_table,
            ngram_range=(int(min_length), int(max_length)),
            stop_words=_build_stop_word_vocabulary(frozenset(stop_words)) if stop_words else None,
            drop_single_characters=drops_single_characters,
        )

    def _has_custom_preprocessing(self) -> bool:
        return self.preprocessor is not None or callable(self.strip_accents)

    def _decode_documents(self, documents: list[Any]) -> ListTable:
        """Return the documents as strings, after any custom preprocessing."""
        if self.input != "content" or set(map(type, documents)) != {str}:
            documents = list(map(self.decode, documents))
        if self._has_custom_preprocessing():
            documents = list(map(self.build_preprocessor(), documents))
        if set(map(type, documents)) != {str}:
            for index, document in enumerate(documents):
                if not isinstance(document, str):
                    raise InputError("vectorizers.not_a_string", index=index, value=repr(document))
        return ListTable(documents)

    def _build_batch_finalizer(self, column_indices: Array | None) -> BatchTransform:
        """Return a function that maps a batch's term ids to columns and weights its counts."""
        term_count = self._get_term_count()
        weighting = self._get_weighting()
        idf = self._idf if self._uses_idf() else None

        def finalize_batch(batch: TermRows) -> TermRows:
            return term_matrix.finalize_rows(batch, term_count, column_indices, weighting, idf)

        return finalize_batch

    def _build_matrix(self, batches: list[TermRows]) -> SparseMatrix:
        data, indices, indptr = term_matrix.stack_batches(batches, self._get_output_dtype())
        uses_arrays = get_config()["sparse_interface"] == "sparray"
        matrix_type = sparse.csr_array if uses_arrays else sparse.csr_matrix
        matrix = matrix_type(
            (data, indices, indptr), shape=(len(indptr) - 1, self._get_term_count())
        )
        matrix.has_canonical_format = True
        return matrix


class TfidfVectorizer(CountVectorizer, sklearn_text.TfidfVectorizer):  # type: ignore[misc]
    """Convert texts to a sparse matrix of TF-IDF features.

    By default, a term's value is `count * (1 + log((1 + n) / (1 + df)))`, and each row is scaled
    to unit Euclidean norm. The parameters, attributes and results are those of
    `sklearn.feature_extraction.text.TfidfVectorizer`, with ties broken as in `CountVectorizer`.
    It also takes all parameters of `CountVectorizer`.

    Parameters
    ----------
    norm : "l1", "l2" or None, default="l2"
        The norm to which each row is scaled.
    use_idf, smooth_idf : bool, default=True
        Whether to multiply by the IDF, and whether to add 1 to `n` and `df` in it.
    sublinear_tf : bool, default=False
        Whether to replace `count` with `1 + log(count)`.

    Examples
    --------
    >>> TfidfVectorizer().fit_transform(["spam eggs", "eggs"]).toarray().round(2).tolist()
    [[0.58, 0.81], [1.0, 0.0]]
    """

    @property
    def idf_(self) -> Array:
        """The inverse document frequency of each term. Requires `use_idf=True`."""
        if self._idf is None or not self.use_idf:
            raise NotFittedError(str(Message("vectorizers.idf_not_fitted")))
        return self._idf.astype(self._get_output_dtype(), copy=False)

    @idf_.setter
    def idf_(self, value: Array) -> None:
        if not self.use_idf:
            raise InputError("vectorizers.idf_disabled")
        self._idf = np.array(value, np.float64)
        if self.vocabulary is not None:
            self._check_fitted()

    def _check_fitted(self) -> None:
        super()._check_fitted()
        term_count = self._get_term_count()
        if self.use_idf and self.idf_.shape != (term_count,):
            raise InputError("vectorizers.idf_length", size=self.idf_.size, term_count=term_count)

    def _uses_idf(self) -> bool:
        return bool(self.use_idf)

    def _get_weighting(self) -> TermWeighting:
        return TermWeighting(self.binary, bool(self.sublinear_tf), self.norm)

    def _get_output_dtype(self) -> DTypeLike:
        return np.float32 if self.dtype == np.float32 else np.float64


def _to_document_list(raw_documents: Iterable[Any]) -> list[Any]:
    if isinstance(raw_documents, str):
        raise InputError("vectorizers.single_string")
    if type(raw_documents) is list:
        return raw_documents
    if hasattr(type(raw_documents), "columns"):  # iterating over a frame does not yield its rows
        frame = nw.from_native(raw_documents, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            if len(frame.columns) != 1:
                raise InputError("vectorizers.several_columns", names=frame.columns)
            return frame[:, 0].to_list()
        raise InputError("vectorizers.not_a_column", type_name=type(raw_documents).__name__)
    if isinstance(raw_documents, Mapping):  # iterating would yield its keys
        raise InputError("vectorizers.not_a_column", type_name=type(raw_documents).__name__)
    for method_name in "to_pylist", "to_list", "tolist":  # Arrow; pandas and Polars; NumPy
        if hasattr(raw_documents, method_name):
            return list(getattr(raw_documents, method_name)())
    return list(raw_documents)
