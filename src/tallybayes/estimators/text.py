"""Naive Bayes on raw text."""

from typing import Any, cast

import numpy as np
from sklearn.utils import Tags

from tallybayes.estimators.base import BaseClassifier
from tallybayes.i18n import Message
from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.text import TextPredictor
from tallybayes.preprocessing.inputs import to_text_table
from tallybayes.training.params import TextClassifierParams
from tallybayes.training.trainers import TextTrainer


class TextNB(TextClassifierParams, BaseClassifier):
    """Naive Bayes on raw text: `P(w | k) = (N_kw + alpha) / (N_k + alpha * n_terms)`.

    `X` is a list, array or series of strings or of token lists. A text without any known term gets
    the prior.

    Parameters
    ----------
    variant : {"multinomial", "complement", "bernoulli"}, default="multinomial"
        The event model, as in `MultinomialNB`, `ComplementNB` and `BernoulliNB`.
    tokens : {"auto", "word", "char"}, default="auto"
        "auto" gives words in scripts that use spaces, and characters in the others. "word" also
        segments Chinese into words. "char" gives every character, including spaces.
    ngram_range : (int, int), default=(1, 1)
        The minimum and maximum number of tokens in a term.
    alpha, fit_prior, class_prior
        As in `MultinomialNB`.
    lowercase, normalize : bool, default=True
        Whether to apply Unicode case folding, and NFKC normalization.
    stop_words : {"english", "chinese", "both"} or list of str, default=None
        Tokens to remove.
    user_words : list of str, default=None
        Words or phrases that are always one token.
    weighting : {"counts", "presence", "tfidf"}, default="counts"
        The value of a term in a text.
    sublinear_tf : bool, default=False
        Whether to replace a count with `1 + log(count)`.
    norm : {"auto", "l1", "l2"} or None, default="auto"
        Scales each text to unit norm. "auto" is "l2" with TF-IDF, and None otherwise.
    min_df, max_df : int or float, default=1 and 1.0
        The range of document frequencies to keep: an int is a count, and a float a fraction.
    max_features : int, default=None
        Of the remaining terms, keep this many of the most frequent. Ties go by code point order.
    k_best : int, default=None
        Of the remaining terms, keep this many with the highest `select` score.
    select : {"chi2", "mutual_info"}, default="chi2"
        The score for `k_best`.

    Attributes
    ----------
    vocabulary_ : dict of str to int
        The column index of each term in the arrays below. Terms are sorted.
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_terms)
        `N_kw` and `log P(w | k)`.
    idf_ : ndarray of shape (n_terms,)
        The inverse document frequencies, defined only with TF-IDF weighting.

    Examples
    --------
    >>> model = TextNB().fit(["免费领取 FREE", "明天开会"], ["spam", "ham"])
    >>> model.predict(["free 红包"]).tolist()
    ['spam']
    """

    _trainer_type = TextTrainer

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        tags.input_tags.sparse = False
        return tags

    def tokenize(self, texts: Any) -> list[list[str]]:
        """Split texts into terms under the current parameters. The model need not be fitted.

        Parameters
        ----------
        texts : list, array or series of str
            The texts.

        Returns
        -------
        list of lists of str
            The terms of each text.

        Examples
        --------
        >>> TextNB().tokenize(["Free 红包"])
        [['free', '红', '包']]
        """
        tokenizer = cast("TextTrainer", self._build_trainer()).build_tokenizer()
        return tokenizer.tokenize(to_text_table(texts).get_texts(0).values)

    def get_feature_names_out(self) -> Array:
        """Return the vocabulary.

        Returns
        -------
        ndarray of shape (n_terms,)
            The sorted terms.

        Examples
        --------
        >>> TextNB().fit(["free prize", "meeting"], [1, 0]).get_feature_names_out().tolist()
        ['free', 'meeting', 'prize']
        """
        return np.array(list(self.vocabulary_), object)

    @property
    def vocabulary_(self) -> dict[str, int]:
        """The column index of each term."""
        column_indices: dict[str, int] = self._model.statistics[0].keys.get_sorted_indices()
        return column_indices

    @property
    def feature_count_(self) -> Array:
        """The weighted count of each class and term."""
        return np.asarray(self._model.statistics[0].counts[:, self._argsort_terms()])

    @property
    def feature_log_prob_(self) -> Array:
        """The smoothed log parameter of each class and term."""
        return np.asarray(self._get_predictor().compute_log_parameters()[:, self._argsort_terms()])

    @property
    def idf_(self) -> Array:
        """The inverse document frequency of each term."""
        idf = self._get_predictor().idf
        if idf is None:
            raise AttributeError(str(Message("estimators.no_idf")))
        return np.asarray(idf[self._argsort_terms()])

    def _get_predictor(self) -> TextPredictor:
        return cast("TextPredictor", self._model.get_predictors()[0])

    def _argsort_terms(self) -> Array:
        return np.asarray(self._model.statistics[0].keys.argsort())
