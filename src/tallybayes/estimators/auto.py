"""`AutoNB`, the default model for tables, texts or both."""

from tallybayes.estimators.base import BaseTableClassifier
from tallybayes.training.auto import AdditiveModelSummary, AutoTrainer, summarize_additive_model
from tallybayes.training.params import AutoParams


class AutoNB(AutoParams, BaseTableClassifier):
    """An additive model of count-based components that needs no tuning.

    `log P(k | x) = log P(k) + offset(k) + sum of weight(t) * score(t, k, x) + constant`

    The components t are main effects of single columns, interactions of several columns, and the
    terms of texts. Their non-negative weights minimize the held-out log loss, which selects
    features, corrects for redundancy and calibrates the probabilities. `partial_fit`, `forget` and
    `merge` update the counts, and leave the bins and weights fixed.

    Parameters
    ----------
    columns : dict, list or str, default=None
        Column kinds, as in `MixedNB`. Any kind other than "categorical", "text" and "counts"
        marks a numeric column, whose effect is learned without a parametric form.
    text : dict, default=None
        Tokenizer parameters, as in `TextNB`: "tokens", "ngram_range", "lowercase", "normalize",
        "stop_words" and "user_words". Here "ngram_range" defaults to (1, 2).
    seed : int, default=0
        Seeds the subsamples, the folds and the candidate splits.
    class_prior : dict or array-like of shape (n_classes,), default=None
        Class probabilities, by label or in the order of `classes_`. By default, the class
        frequencies.

    Attributes
    ----------
    kinds_ : dict
        The kind of each column, by name or else by index.
    choices_ : dict
        "terms" lists the components, each with its "columns", "form" and "weight". "left_out"
        lists the unused columns, and "offsets" maps each class to its offset.

    Examples
    --------
    >>> table = {"a": ["x", "x", "y", "y"] * 20, "b": ["x", "y"] * 40, "constant": [1.5] * 80}
    >>> model = AutoNB().fit(table, ["equal", "unequal", "unequal", "equal"] * 20)
    >>> model.predict({"a": ["y", "y"], "b": ["x", "y"], "constant": [1.5, 1.5]}).tolist()
    ['unequal', 'equal']
    >>> model.choices_["left_out"]
    ['constant']
    """

    _trainer_type = AutoTrainer

    @property
    def choices_(self) -> AdditiveModelSummary:
        """The components with their weights, the unused columns and the class offsets."""
        return summarize_additive_model(self._model)
