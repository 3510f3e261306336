"""Semi-naive classifiers, in which a column depends on other columns as well as on the class."""

from tallybayes.estimators.base import BaseTableClassifier
from tallybayes.training.params import AODEParams, KDBParams, SPODEParams, TANParams
from tallybayes.training.semi_naive import (
    AODETrainer,
    KDBTrainer,
    SPODETrainer,
    TANTrainer,
    get_dependency_edges,
)


class BaseGraphClassifier(BaseTableClassifier):
    """A semi-naive classifier with a single dependency graph."""

    @property
    def edges_(self) -> list[tuple[str | int, str | int]]:
        """The `(parent, child)` edges between columns. Edges from the class are implicit."""
        return get_dependency_edges(self._model)


class TAN(TANParams, BaseGraphClassifier):
    """Tree-augmented Naive Bayes.

    `P(k | x) ∝ P(k) * product of P(x_j | x_parent(j), k)`

    The tree maximizes the sum of `I(x_i; x_j | class)` over its edges (Friedman, Geiger and
    Goldszmidt, 1997). Missing values and unseen categories are marginalized exactly.

    Parameters
    ----------
    columns : dict, list or str, default=None
        Column kinds, as in `MixedNB`. Numeric columns get quantile bins, unless they are "mdl".
    prune : {"auto", "aic", "bic"} or None, default=None
        "aic" and "bic" retain only the edges that improve that criterion, which may leave a
        forest. "auto" returns a tree, but ranks last the edges that neither improve the AIC nor
        have 10 rows per parameter. None gives the standard tree, which favors high cardinality.
    root : str or int, default=None
        The name or index of the root column. By default, each tree is rooted at its column with
        the highest mutual information with the class.
    alpha : float, default=1.0
        The pseudo-count added to each cell of each conditional table.
    prior_alpha : float, default=0.0
        The pseudo-count added to each class in the prior.
    fit_prior : bool, default=True
        Whether to estimate the prior from the class frequencies. If False, it is uniform.
    class_prior : dict or array-like of shape (n_classes,), default=None
        Class probabilities, by label or in the order of `classes_`.
    bins : int, default=10
        The maximum number of quantile bins of a numeric column.
    text : dict, default=None
        `TextNB` parameters for the text columns, which depend only on the class.

    Attributes
    ----------
    edges_ : list of tuple
        The `(parent, child)` edges between columns. Edges from the class are implicit.
    kinds_ : dict
        The kind of each column, by name or else by index.

    Examples
    --------
    >>> table = {"a": ["x", "x", "y", "y"] * 3, "b": ["x", "y", "x", "y"] * 3}
    >>> model = TAN().fit(table, ["same", "other", "other", "same"] * 3)
    >>> model.edges_
    [('a', 'b')]
    >>> model.predict_proba({"a": ["x", None], "b": ["x", "x"]}).round(3).tolist()
    [[0.2, 0.8], [0.5, 0.5]]
    """

    _trainer_type = TANTrainer


class SPODE(SPODEParams, BaseGraphClassifier):
    """Super-parent one-dependence estimator: one column p is the parent of all others.

    `P(k | x) ∝ P(k) * P(x_p | k) * product of P(x_j | x_p, k)`

    Missing values and unseen categories are marginalized exactly.

    Parameters
    ----------
    columns : dict, list or str, default=None
        Column kinds, as in `MixedNB`. Numeric columns get quantile bins, unless they are "mdl".
    super_parent : str or int, default=None
        The name or index of the super-parent. By default, the column that gives the highest
        leave-one-out accuracy.
    alpha : float, default=1.0
        The pseudo-count added to each cell of each conditional table.
    prior_alpha : float, default=0.0
        The pseudo-count added to each class in the prior.
    fit_prior : bool, default=True
        Whether to estimate the prior from the class frequencies. If False, it is uniform.
    class_prior : dict or array-like of shape (n_classes,), default=None
        Class probabilities, by label or in the order of `classes_`.
    bins : int, default=10
        The maximum number of quantile bins of a numeric column.
    text : dict, default=None
        `TextNB` parameters for the text columns, which depend only on the class.

    Attributes
    ----------
    edges_ : list of tuple
        The `(parent, child)` edges between columns. Edges from the class are implicit.
    kinds_ : dict
        The kind of each column, by name or else by index.

    Examples
    --------
    >>> table = {"a": ["x", "x", "y", "y"], "b": ["x", "y", "x", "y"], "c": ["u", "u", "u", "v"]}
    >>> SPODE(super_parent="b").fit(table, [0, 1, 1, 0]).edges_
    [('b', 'a'), ('b', 'c')]
    """

    _trainer_type = SPODETrainer


class AODE(AODEParams, BaseTableClassifier):
    """Averaged one-dependence estimators (Webb, Boughton and Wang, 2005).

    `P(k | x) ∝ P(k) * mean over i of P(x_i | k) * product of P(x_j | x_i, k)`

    A missing value or unseen category is neither a super-parent nor a child. Naive Bayes scores a
    row in which no value qualifies as a super-parent.

    Parameters
    ----------
    columns : dict, list or str, default=None
        Column kinds, as in `MixedNB`. Numeric columns get quantile bins, unless they are "mdl".
    min_count : float, default=1.0
        The minimum total weight of the training rows with a value for it to be a super-parent.
    weighted : bool, default=False
        Whether to weight each super-parent by its mutual information with the class.
    alpha : float, default=1.0
        The pseudo-count added to each cell of each conditional table.
    prior_alpha : float, default=0.0
        The pseudo-count added to each class in the prior.
    fit_prior : bool, default=True
        Whether to estimate the prior from the class frequencies. If False, it is uniform.
    class_prior : dict or array-like of shape (n_classes,), default=None
        Class probabilities, by label or in the order of `classes_`.
    bins : int, default=10
        The maximum number of quantile bins of a numeric column.
    text : dict, default=None
        `TextNB` parameters for the text columns, which depend only on the class.

    Attributes
    ----------
    kinds_ : dict
        The kind of each column, by name or else by index.

    Examples
    --------
    >>> table = {"a": ["x", "x", "y", "y"] * 3, "b": ["x", "y", "x", "y"] * 3}
    >>> AODE().fit(table, [0, 1, 1, 0] * 3).predict_proba({"a": "x", "b": "y"}).round(3).tolist()
    [[0.2, 0.8]]
    """

    _trainer_type = AODETrainer


class KDB(KDBParams, BaseGraphClassifier):
    """k-dependence Bayesian classifier (Sahami, 1996).

    `P(c | x) ∝ P(c) * product of P(x_j | parents(j), c)`

    Columns are ranked by mutual information with the class. Each takes as parents the `k`
    higher-ranked columns with the highest `I(x_i; x_j | class)`. If a parent is missing or unseen,
    the child backs off to its stronger parents. If no column has two parents, the value is
    marginalized as in `TAN`.

    Parameters
    ----------
    columns : dict, list or str, default=None
        Column kinds, as in `MixedNB`. Numeric columns get quantile bins, unless they are "mdl".
    k : int, default=2
        The maximum number of parents of a column, from 0 (Naive Bayes) to 8.
    prune : {"auto", "aic", "bic"} or None, default=None
        "aic" and "bic" retain only the parents that improve that criterion. "auto" applies the
        AIC only where there are fewer than 10 rows per parameter. None gives Sahami's graph.
    alpha : float, default=1.0
        The pseudo-count added to each cell of each conditional table.
    prior_alpha : float, default=0.0
        The pseudo-count added to each class in the prior.
    fit_prior : bool, default=True
        Whether to estimate the prior from the class frequencies. If False, it is uniform.
    class_prior : dict or array-like of shape (n_classes,), default=None
        Class probabilities, by label or in the order of `classes_`.
    bins : int, default=10
        The maximum number of quantile bins of a numeric column.
    text : dict, default=None
        `TextNB` parameters for the text columns, which depend only on the class.

    Attributes
    ----------
    edges_ : list of tuple
        The `(parent, child)` edges between columns. Edges from the class are implicit.
    kinds_ : dict
        The kind of each column, by name or else by index.

    Examples
    --------
    >>> rows = [[a, b, c] for a in "01" for b in "01" for c in "01"]
    >>> parity = [row.count("1") % 2 for row in rows]
    >>> KDB(k=2).fit(rows, parity).score(rows, parity)
    1.0
    """

    _trainer_type = KDBTrainer
