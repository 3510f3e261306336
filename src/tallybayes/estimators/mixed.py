"""Naive Bayes on a table whose columns differ in kind."""

from tallybayes.estimators.base import BaseTableClassifier
from tallybayes.training.params import MixedParams
from tallybayes.training.trainers import MixedTrainer


class MixedNB(MixedParams, BaseTableClassifier):
    """Naive Bayes with one distribution per column: `P(k | x) ∝ P(k) * product of P(x_j | k)`.

    Columns of a frame are matched by name. Missing values and unseen categories are ignored.

    Parameters
    ----------
    columns : dict, list of str or str, default=None
        Column kinds by name or index, one kind per column, or one kind for all. The kinds are
        "gaussian", "log", "box-cox", "yeo-johnson", "quantile", "mdl", "kde", "categorical",
        "bernoulli", "poisson", "counts" and "text". Kinds that are not specified are inferred.
        An integer key is an index, even if the frame's column labels are integers. A tuple key
        assigns one kind to several columns, and with "counts" makes them one multinomial block.
    alpha : float, default=1.0
        Additive smoothing of the counts of categories, bins and words.
    prior_alpha : float, default=0.0
        Additive smoothing of the prior: `(N_k + prior_alpha) / (N + prior_alpha * n_classes)`.
    fit_prior, class_prior
        As in `MultinomialNB`.
    var_smoothing
        As in `GaussianNB`.
    ddof : {0, 1}, default=0
        Variances are divided by `n - ddof`.
    bins : int, default=10
        The maximum number of bins of a "quantile" column.
    text : dict, default=None
        Parameters of `TextNB` for the text columns, such as `{"ngram_range": (1, 2)}`.

    Attributes
    ----------
    kinds_ : dict
        The kind of each column, by name or else by index.

    Examples
    --------
    >>> table = {"color": ["red", "red", "blue", "blue"], "size": [1.0, 2.0, 8.0, 9.0]}
    >>> model = MixedNB().fit(table, ["a", "a", "b", "b"])
    >>> model.kinds_
    {'color': 'categorical', 'size': 'gaussian'}
    >>> model.predict_proba({"size": [None], "color": ["red"]}).round(3).tolist()
    [[0.75, 0.25]]
    """

    _trainer_type = MixedTrainer
