"""The five estimators that replace those of `sklearn.naive_bayes`."""

from typing import cast

import numpy as np
from sklearn.utils import Tags

from tallybayes.estimators.base import BaseClassifier
from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.categorical import CategoricalPredictor
from tallybayes.likelihoods.counts import CountPredictor
from tallybayes.likelihoods.gaussian import GaussianPredictor
from tallybayes.training import params, trainers


class GaussianNB(params.GaussianParams, BaseClassifier):
    """Gaussian Naive Bayes: `P(x_j | k) = N(x_j; theta_kj, var_kj)`.

    Parameters
    ----------
    priors : array-like of shape (n_classes,) or dict by label, default=None
        The class priors, which must sum to 1. By default, the class frequencies.
    var_smoothing : "auto" or float, default="auto"
        "auto" keeps the maximum-likelihood variances, replaces a zero variance with the column's
        pooled within-class variance, and ignores constant columns. A float adds that fraction of
        the largest column variance to every variance, as in scikit-learn.

    Attributes
    ----------
    theta_, var_ : ndarray of shape (n_classes, n_features)
        The means and the variances.
    epsilon_ : float
        The amount that a numeric `var_smoothing` added to the variances, otherwise 0.

    Examples
    --------
    >>> model = GaussianNB().fit([[0.1, 1e6], [0.2, 3e6], [0.8, 1e6], [0.9, 3e6]], [0, 0, 1, 1])
    >>> model.predict_proba([[0.85, 2e6]]).round(3).tolist()
    [[0.0, 1.0]]
    """

    _trainer_type = trainers.GaussianTrainer

    @property
    def theta_(self) -> Array:
        """The mean of each class and column."""
        return np.array(self._get_predictor().means)

    @property
    def var_(self) -> Array:
        """The smoothed variance of each class and column."""
        return np.array(self._get_predictor().variances)

    @property
    def epsilon_(self) -> float:
        """The amount added to every variance."""
        return float(self._get_predictor().epsilon)

    def _get_predictor(self) -> GaussianPredictor:
        return cast("GaussianPredictor", self._model.get_predictors()[0])


class _BaseCountClassifier(BaseClassifier):
    """A classifier with one count per class and column."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        tags.input_tags.positive_only = True
        return tags

    @property
    def feature_count_(self) -> Array:
        """The weighted count of each class and column."""
        return np.array(self._model.statistics[0].sums)

    @property
    def feature_log_prob_(self) -> Array:
        """The smoothed log parameter of each class and column."""
        predictor = cast("CountPredictor", self._model.get_predictors()[0])
        return np.asarray(predictor.compute_log_parameters())


class MultinomialNB(params.DiscreteParams, _BaseCountClassifier):
    """Multinomial Naive Bayes: `P(j | k) = (N_kj + alpha) / (N_k + alpha * n_features)`.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,), default=1.0
        Additive smoothing. With 0, a feature that a class never had gives it probability 0.
    force_alpha : bool, default=True
        If False, `alpha` is clipped to at least 1e-10.
    fit_prior : bool, default=True
        If False, the prior is uniform.
    class_prior : array-like of shape (n_classes,) or dict by label, default=None
        Fixed class priors, which are normalized to sum to 1.

    Attributes
    ----------
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
        `N_kj` and `log P(j | k)`.

    Examples
    --------
    >>> model = MultinomialNB().fit([[3, 0], [0, 3]], ["ham", "spam"])
    >>> model.predict_proba([[0, 1]]).round(3).tolist()
    [[0.2, 0.8]]
    """

    _trainer_type = trainers.MultinomialTrainer


class ComplementNB(params.ComplementParams, _BaseCountClassifier):
    """Complement Naive Bayes (Rennie et al. 2003), which suits imbalanced classes.

    A class's score is the negative multinomial log-likelihood of the row under the pooled counts of
    all other classes.

    Parameters
    ----------
    alpha, force_alpha, fit_prior
        As in `MultinomialNB`.
    class_prior : array-like of shape (n_classes,) or dict by label, default=None
        Fixed class priors. The prior is part of the score only if this is set.
    norm : bool, default=False
        Whether to normalize each class's weights to sum to 1.

    Attributes
    ----------
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The counts and the complement weights.
    feature_all_ : ndarray of shape (n_features,)
        The counts, summed over the classes.

    Examples
    --------
    >>> ComplementNB().fit([[3, 0], [0, 3]], ["ham", "spam"]).predict([[0, 1]]).tolist()
    ['spam']
    """

    _trainer_type = trainers.ComplementTrainer

    @property
    def feature_all_(self) -> Array:
        """The count of each column over all classes."""
        return np.asarray(self.feature_count_.sum(axis=0))


class BernoulliNB(params.BernoulliParams, _BaseCountClassifier):
    """Bernoulli Naive Bayes: `P(x_j = 1 | k) = (N_kj + alpha) / (N_k + 2 * alpha)`.

    Parameters
    ----------
    alpha, force_alpha, fit_prior, class_prior
        As in `MultinomialNB`.
    binarize : float or None, default=0.0
        Values above this threshold count as 1. With None, values must be in [0, 1].

    Attributes
    ----------
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
        `N_kj` and `log P(x_j = 1 | k)`.

    Examples
    --------
    >>> BernoulliNB().fit([[1], [0]], ["a", "b"]).predict_proba([[5]]).round(3).tolist()
    [[0.667, 0.333]]
    """

    _trainer_type = trainers.BernoulliTrainer

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = False
        return tags


class CategoricalNB(params.CategoricalParams, BaseClassifier):
    """Categorical Naive Bayes: `P(x_j = v | k) = (N_kjv + alpha) / (N_kj + alpha * n_categories)`.

    Each distinct string or number is a category, and an unseen category is ignored. As in
    scikit-learn, a column of integers from 0 to 255 holds codes: every integer up to its maximum is
    a category.

    Parameters
    ----------
    alpha : float, default=1.0
        Additive smoothing.
    force_alpha, fit_prior, class_prior
        As in `MultinomialNB`.
    min_categories : int or array-like of shape (n_features,), default=None
        The minimum number of categories. If set, all integers below ten million are codes.

    Attributes
    ----------
    categories_ : list of lists of str
        The category names of each column.
    n_categories_ : ndarray of shape (n_features,)
        The number of categories of each column.
    category_count_, feature_log_prob_ : list of ndarrays of shape (n_classes, n_categories)
        `N_kjv` and `log P(x_j = v | k)` for each column.

    Examples
    --------
    >>> model = CategoricalNB().fit([["red"], ["blue"]], ["a", "b"])
    >>> model.predict_proba([["red"], ["green"]]).round(3).tolist()
    [[0.667, 0.333], [0.5, 0.5]]
    """

    _trainer_type = trainers.CategoricalTrainer

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        tags.input_tags.categorical = True
        return tags

    @property
    def categories_(self) -> list[list[str]]:
        """The category names of each column."""
        return [list(names) for names in self._get_predictor().categories]

    @property
    def n_categories_(self) -> Array:
        """The number of categories of each column."""
        return np.array(self._get_predictor().cardinalities)

    @property
    def category_count_(self) -> list[Array]:
        """For each column, the weighted count of each class and category."""
        return [counts.copy() for counts in self._get_predictor().counts]

    @property
    def feature_log_prob_(self) -> list[Array]:
        """For each column, the log probability of each category given each class."""
        return [log_probs.copy() for log_probs in self._get_predictor().log_probs]

    def _get_predictor(self) -> CategoricalPredictor:
        return cast("CategoricalPredictor", self._model.get_predictors()[0])
