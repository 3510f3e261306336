"""Building a text likelihood from its parameters, including vocabulary selection."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral, Real

import numpy as np

from tallybayes.exceptions import InputError
from tallybayes.i18n import Message
from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.text import TEXT_VARIANTS, TextLikelihood
from tallybayes.preprocessing.input_table import InputTable
from tallybayes.preprocessing.labels import EncodedLabels
from tallybayes.preprocessing.text.stop_words import STOP_WORD_LISTS
from tallybayes.preprocessing.text.term_rows import NORM_ORDERS, TermWeighting, compute_idf
from tallybayes.preprocessing.text.tokenizer import TOKEN_UNITS, Tokenizer
from tallybayes.preprocessing.text.vocabulary import Vocabulary
from tallybayes.training import validation
from tallybayes.training.params import TextParams

_WEIGHTINGS = ("counts", "presence", "tfidf")
_SELECTION_SCORES = ("chi2", "mutual_info")


class TextLikelihoodBuilder(TextParams):
    """Builds the likelihood of a text column. `TextNB` documents the parameters."""

    def build_unfitted_likelihood(self, column: int) -> TextLikelihood:
        """Validate all parameters, and return the likelihood without vocabulary or IDF."""
        variant = validation.check_choice("variant", self.variant, TEXT_VARIANTS)
        _check_document_frequencies(self.min_df, self.max_df)
        if self.max_features is not None:
            validation.check_integer("max_features", self.max_features)
        if self.k_best is not None:
            validation.check_integer("k_best", self.k_best)
        validation.check_choice("select", self.select, _SELECTION_SCORES)
        if self.select != "chi2" and self.k_best is None:
            raise InputError("training.text.select_without_k_best", select=self.select)
        return TextLikelihood((column,), self.build_tokenizer(), variant, self._build_weighting())

    def build_text_likelihood(
        self, column: int, table: InputTable, labels: EncodedLabels
    ) -> TextLikelihood:
        """Return the likelihood of `column`, with its vocabulary selected if that is limited."""
        likelihood = self.build_unfitted_likelihood(column)
        if self._limits_vocabulary():
            return self._fit_vocabulary(likelihood, table, labels)
        if self.weighting == "tfidf":
            # Each term gets its IDF when it is first counted.
            return replace(likelihood, lexicon=Vocabulary(), idf=np.zeros(0))
        return likelihood

    def build_tokenizer(self) -> Tokenizer:
        """Validate the tokenizer's parameters, and return it."""
        unit = validation.check_choice("tokens", self.tokens, TOKEN_UNITS)
        stop_words = self.stop_words
        if isinstance(stop_words, str):
            stop_words = _get_builtin_stop_words(stop_words, unit)
        return Tokenizer(
            unit,
            _check_ngram_range(self.ngram_range),
            validation.check_boolean("lowercase", self.lowercase),
            validation.check_boolean("normalize", self.normalize),
            validation.check_word_list("stop_words", stop_words),
            validation.check_word_list("user_words", self.user_words),
        )

    def requires_fitted_vocabulary(self) -> bool:
        """Return whether the likelihood depends on the training texts."""
        return self.weighting == "tfidf" or self._limits_vocabulary()

    def select_terms(
        self,
        term_ids: Array,
        document_counts: Array,
        count_occurrences: Callable[[], Array],
        class_weights: Array,
    ) -> Array:
        """Return the `term_ids` that pass `min_df`, `max_df`, `max_features` and `k_best`.

        `term_ids` are in the sorted order of their terms, which breaks ties. `document_counts` and
        the result of `count_occurrences` have shape (class_count, term_count).
        """
        min_count, max_count = compute_document_frequency_limits(
            self.min_df, self.max_df, class_weights.sum()
        )
        frequencies = document_counts.sum(axis=0)[term_ids]
        term_ids = term_ids[(frequencies >= min_count) & (frequencies <= max_count)]

        counts = document_counts
        if not self._build_weighting().presence and (self.max_features or self.k_best):
            counts = count_occurrences()
        if self.max_features is not None:
            term_ids = select_top_k(term_ids, counts[:, term_ids].sum(axis=0), self.max_features)
        if self.k_best is not None:
            has_rows = class_weights > 0
            weights = class_weights[has_rows]
            if self.select == "chi2":
                scores = _compute_chi2(counts[:, term_ids][has_rows], weights)
            else:
                scores = _compute_mutual_info(document_counts[:, term_ids][has_rows], weights)
            # In float32, rounding errors cannot break ties between equivalent terms.
            term_ids = select_top_k(term_ids, scores.astype(np.float32), self.k_best)
        if not len(term_ids) and self._limits_vocabulary():
            raise make_empty_vocabulary_error()
        return term_ids

    def _limits_vocabulary(self) -> bool:
        return not (
            self.min_df == (1 if _is_integer(self.min_df) else 0)
            and _is_unlimited_max_df(self.max_df)
            and self.max_features is None
            and self.k_best is None
        )

    def _build_weighting(self) -> TermWeighting:
        weighting = validation.check_choice("weighting", self.weighting, _WEIGHTINGS)
        norm = validation.check_choice("norm", self.norm, ("auto", *NORM_ORDERS))
        if norm == "auto":
            norm = "l2" if weighting == "tfidf" else None
        sublinear_tf = validation.check_boolean("sublinear_tf", self.sublinear_tf)
        is_bernoulli = self.variant == "bernoulli"
        if is_bernoulli and (weighting == "tfidf" or norm or sublinear_tf):
            raise InputError("training.text.weighted_bernoulli")
        if weighting == "presence" and sublinear_tf:
            raise InputError("training.text.sublinear_presence")
        return TermWeighting(weighting == "presence" or is_bernoulli, sublinear_tf, norm)

    def _fit_vocabulary(
        self, likelihood: TextLikelihood, table: InputTable, labels: EncodedLabels
    ) -> TextLikelihood:
        document_statistics = likelihood.count_documents(table, labels)
        vocabulary = document_statistics.keys
        document_counts = document_statistics.get_counts()
        unweighted = TextLikelihood(likelihood.columns, likelihood.tokenizer)
        term_ids = self.select_terms(
            vocabulary.argsort(),
            document_counts,
            lambda: unweighted.compute_statistics(table, labels).get_counts(),
            labels.compute_class_totals()[0],
        )
        idf = None
        if self.weighting == "tfidf":
            idf = compute_idf(labels.get_total_weight(), document_counts.sum(axis=0)[term_ids])
        return replace(
            likelihood, lexicon=vocabulary.take(term_ids), idf=idf, has_fixed_vocabulary=True
        )


def compute_document_frequency_limits(
    min_df: float, max_df: float, document_count: float
) -> tuple[float, float]:
    """Return `min_df` and `max_df` as document counts. A float is a fraction of the documents.

    The defaults impose no limit, even on weighted documents.

    >>> compute_document_frequency_limits(2, 0.5, 10), compute_document_frequency_limits(1, 1.0, 10)
    ((2, 5.0), (0, inf))
    """
    _check_document_frequencies(min_df, max_df)
    min_count = min_df if _is_integer(min_df) else min_df * document_count
    max_count = max_df if _is_integer(max_df) else max_df * document_count
    if _is_integer(min_df) and min_df == 1:
        min_count = 0
    if max_count < min_count:
        raise InputError("training.text.max_df_below_min_df")
    return min_count, np.inf if _is_unlimited_max_df(max_df) else max_count


def make_empty_vocabulary_error() -> InputError:
    """Return the error for limits that exclude every term."""
    return InputError("training.text.empty_vocabulary")


def select_top_k(candidates: Array, scores: Array, count: int) -> Array:
    """Return the `count` highest-scoring `candidates` in their original order, first of ties.

    >>> select_top_k(np.array([10, 11, 12]), np.array([1, 1, 5]), 2).tolist()
    [10, 12]
    """
    top_indices = np.argsort(-scores, kind="stable")[:count]
    selected: Array = candidates[np.sort(top_indices)]
    return selected


def _get_builtin_stop_words(list_name: str, unit: str) -> list[str]:
    words = STOP_WORD_LISTS[validation.check_choice("stop_words", list_name, STOP_WORD_LISTS)]
    if unit == "char" and list_name != "chinese":
        raise InputError("training.text.stop_words_with_characters")
    # Without segmentation, a longer Chinese word is indistinguishable from adjacent characters.
    return [word for word in words if unit == "word" or word.isascii() or len(word) == 1]


def _check_ngram_range(value: object) -> tuple[int, int]:
    if isinstance(value, tuple | list) and len(value) == 2 and all(map(_is_integer, value)):
        min_length, max_length = value
        if 1 <= min_length <= max_length:
            return int(min_length), int(max_length)
    expected = Message("training.expected.ngram_range")
    raise validation.make_parameter_error("ngram_range", expected, value)


def _check_document_frequencies(min_df: object, max_df: object) -> None:
    for name, value in ("min_df", min_df), ("max_df", max_df):
        number = float(value) if isinstance(value, (int, float, Real)) else -1
        is_valid = number >= 1 if _is_integer(value) else 0 <= number <= 1
        if not is_valid:
            expected = Message("training.expected.document_frequency")
            raise validation.make_parameter_error(name, expected, value)


def _is_integer(value: object) -> bool:
    # The first test avoids the slow check against the abstract class.
    return type(value) is not float and isinstance(value, (int, Integral))


def _is_unlimited_max_df(max_df: float) -> bool:
    return not _is_integer(max_df) and max_df == 1


def _compute_chi2(counts: Array, class_weights: Array) -> Array:
    """Return each term's chi-square statistic against counts proportional to `class_weights`."""
    expected = np.outer(class_weights / class_weights.sum(), counts.sum(axis=0))
    statistic: Array = ((counts - expected) ** 2 / expected).sum(axis=0)
    return statistic


def _compute_mutual_info(document_counts: Array, class_weights: Array) -> Array:
    """Return the mutual information of the class and each term's presence, in nats."""
    total_weight = class_weights.sum()
    absence_counts = np.maximum(class_weights[:, None] - document_counts, 0)
    information = np.zeros(document_counts.shape[1])
    for observed in document_counts, absence_counts:
        expected = np.outer(class_weights / total_weight, observed.sum(axis=0))
        ratios = np.divide(observed, expected, out=np.ones(observed.shape), where=observed > 0)
        information += (observed * np.log(ratios)).sum(axis=0) / total_weight
    return information
