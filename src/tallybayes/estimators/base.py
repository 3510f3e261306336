"""The base classes of all classifiers: scikit-learn's protocol on top of a `Model`."""

from copy import deepcopy
from dataclasses import replace
from operator import attrgetter, is_
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
lazy import polars as pl

from tallybayes.estimators.routing import WeightRoutingMixin
from tallybayes.estimators.updates import fix_classes, is_lazy_frame, update_model
from tallybayes.exceptions import CellError, InputError
from tallybayes.i18n import Message
from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.validation import NEGATIVE_COUNT_KEY
from tallybayes.model.model import Model
from tallybayes.model.prediction import (
    CLASS_INDEX,
    JOINT_LOG_LIKELIHOOD,
    LOG_PROBABILITY,
    PROBABILITY,
    OutputKind,
)
from tallybayes.training.params import get_param_names
from tallybayes.training.trainers import Trainer
from tallybayes.utils.files import FilePath
lazy from tallybayes.explanation import Explanation, TopFeatures, compute_top_features, explain_rows
lazy from tallybayes.model.drift import compute_drift_frame
lazy from tallybayes.persistence.archive import save_model
lazy from tallybayes.training.lazy_frames import (
    fit_lazy_frame,
    predict_lazy_frame,
)

type _ParamGetter = attrgetter[tuple[object, ...]]


class BaseClassifier(WeightRoutingMixin, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The methods and fitted attributes of every classifier.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels. Columns of probabilities follow this order.
    class_count_ : ndarray of shape (n_classes,)
        The total sample weight of each class.
    class_prior_, class_log_prior_ : ndarray of shape (n_classes,)
        The prior probability of each class, and its logarithm.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names, defined only if the training data had names.
    """

    # A subclass sets this, and inherits the same parameter dataclass as the trainer.
    _trainer_type: ClassVar[type[Trainer]]
    _param_names: ClassVar[tuple[str, ...]]
    _param_getter: ClassVar[_ParamGetter]
    _model: Model
    _fitted_param_values: tuple[object, ...]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if trainer_type := vars(cls).get("_trainer_type"):
            cls._param_names = get_param_names(trainer_type)
            cls._param_getter = attrgetter(*cls._param_names)

    def __getattr__(self, name: str) -> Any:
        # Python calls this only after a failed lookup, so fitted estimators pay for no check.
        needs_model = name == "_model" or (name.endswith("_") and hasattr(type(self), name))
        if needs_model and "_model" not in vars(self):
            message = Message("estimators.not_fitted", estimator=type(self).__name__)
            raise NotFittedError(str(message))
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __copy__(self) -> Self:
        # Updates modify the model in place, so copies must not share it.
        copied = type(self).__new__(type(self))
        copied.__dict__ = dict(vars(self))
        if "_model" in vars(self):
            copied._model = deepcopy(self._model)
        return copied

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model to these rows, discarding any earlier fit.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame, dict of columns or list of texts
            The features. A Polars LazyFrame or a Dask frame is read in batches.
        y : array-like of shape (n_samples,), or str
            The labels. With a lazy frame, this may be the name of a column of `X`.
        sample_weight : array-like of shape (n_samples,), or str, default=None
            Frequency weights: 2 counts a row twice, and 0 omits it.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> from tallybayes import MultinomialNB
        >>> MultinomialNB().fit([[3, 0], [0, 3]], ["ham", "spam"], [2, 1]).class_count_.tolist()
        [2.0, 1.0]
        """
        return self._fit(X, y, sample_weight, None)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows to the model. The first call fits it.

        Smoothing and prior parameters may change between calls. Other parameters may not.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.
        classes : array-like, default=None
            All labels that can occur. Without it, a new label adds a class.

        Returns
        -------
        self
            The updated estimator. If the call raises, the model is unchanged.

        Examples
        --------
        >>> from tallybayes import MultinomialNB
        >>> model = MultinomialNB().partial_fit([[3, 0]], ["ham"])
        >>> model.partial_fit([[0, 3]], ["spam"]).classes_.tolist()
        ['ham', 'spam']
        """
        if "_model" not in self.__dict__:
            return self._fit(X, y, sample_weight, classes)
        model = self._model if classes is None else fix_classes(self._model, classes)
        # Comparing identities keeps one-row updates fast.
        if all(map(is_, self._param_getter(self), self._fitted_param_values)):  # noqa: B912
            update_model(model, X, y, sample_weight)
            self._model = model
            return self
        trainer = self._build_trainer()
        update_model(model, X, y, sample_weight, trainer.rebuild_smoothing(model))
        model.metadata = replace(model.metadata, params=trainer.get_metadata().params)
        return self._set_model(model)

    def forget(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Subtract rows that the model has learned.

        Parameters
        ----------
        X, y, sample_weight
            The rows in memory, with the labels and weights that they were learned with.

        Returns
        -------
        self
            The updated estimator. If the call raises, the model is unchanged.

        Examples
        --------
        >>> from tallybayes import MultinomialNB
        >>> model = MultinomialNB().fit([[3, 0], [1, 1], [0, 3]], ["ham", "ham", "spam"])
        >>> model.forget([[1, 1]], ["ham"]).feature_count_.tolist()
        [[3.0, 0.0], [0.0, 3.0]]
        """
        self._model.forget(X, y, sample_weight)
        self._model.discard_value_ranges()
        return self

    def merge(self, other: BaseClassifier) -> Self:
        """Add the statistics of another model.

        Parameters
        ----------
        other : classifier
            A model with the same columns, bins, tokenizer and structure, such as one that was
            trained from `empty()`. It is not modified.

        Returns
        -------
        self
            The updated estimator.

        Examples
        --------
        >>> from tallybayes import MultinomialNB
        >>> model = MultinomialNB().fit([[3, 0]], ["ham"])
        >>> model.merge(MultinomialNB().fit([[0, 3]], ["spam"])).classes_.tolist()
        ['ham', 'spam']
        """
        if not isinstance(other, BaseClassifier):
            raise InputError("estimators.merge_type", type_name=type(other).__name__)
        self._model.merge(other._model)
        self._model.discard_value_ranges()
        return self

    def empty(self) -> Self:
        """Return a model with the same parameters, bins, tokenizer and structure, but no rows.

        Returns
        -------
        classifier
            A new estimator, which can be trained with `partial_fit` and merged with this one.

        Examples
        --------
        >>> from tallybayes import MultinomialNB
        >>> model = MultinomialNB().fit([[3, 0], [0, 3]], ["ham", "spam"])
        >>> model.empty().partial_fit([[1, 1]], ["ham"]).class_count_.tolist()
        [1.0]
        """
        estimator: Self = clone(self)
        estimator._model = self._model.create_empty()
        estimator._model.discard_value_ranges()
        estimator._fitted_param_values = self._fitted_param_values
        return estimator

    def predict(self, X: Any) -> Array:
        """Predict the class of each row: the most probable one, unless a `Decision` overrides it.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame, dict of columns or list of texts
            The features. Named columns are matched by name.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels. For a Dask frame, a lazy series.

        Examples
        --------
        >>> from tallybayes import MultinomialNB
        >>> MultinomialNB().fit([[3, 0], [0, 3]], ["ham", "spam"]).predict([[0, 1]]).tolist()
        ['spam']
        """
        if is_lazy_frame(X):
            return predict_lazy_frame(self._model, X, CLASS_INDEX)  # type: ignore[no-any-return]
        return self._model.predict(X)

    def predict_proba(self, X: Any) -> Array:
        """Return the posterior probabilities `P(class | row)`.

        Parameters
        ----------
        X
            As in `predict`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Columns follow `classes_`. For a Dask frame, a lazy frame with columns `p_<class>`.

        Examples
        --------
        >>> from tallybayes import MultinomialNB
        >>> model = MultinomialNB().fit([[3, 0], [0, 3]], ["ham", "spam"])
        >>> model.predict_proba([[0, 1]]).round(3).tolist()
        [[0.2, 0.8]]
        """
        return self._compute_scores(X, PROBABILITY)

    def predict_log_proba(self, X: Any) -> Array:
        """Return `log P(class | row)`, which stays accurate where a probability underflows.

        Parameters
        ----------
        X
            As in `predict`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Natural logarithms. Columns follow `classes_`.

        Examples
        --------
        >>> from tallybayes import MultinomialNB
        >>> model = MultinomialNB().fit([[3, 0], [0, 3]], ["ham", "spam"])
        >>> float(model.predict_log_proba([[0, 1000]])[0, 0].round())
        -1386.0
        """
        return self._compute_scores(X, LOG_PROBABILITY)

    def predict_joint_log_proba(self, X: Any) -> Array:
        """Return the joint log-likelihood `log P(class) + log P(row | class)`.

        Parameters
        ----------
        X
            As in `predict`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Unnormalized log scores. Columns follow `classes_`.

        Examples
        --------
        >>> from tallybayes import MultinomialNB
        >>> model = MultinomialNB().fit([[3, 0], [0, 3]], ["ham", "spam"])
        >>> np.exp(model.predict_joint_log_proba([[0, 1]])).round(3).tolist()
        [[0.1, 0.4]]
        """
        return self._compute_scores(X, JOINT_LOG_LIKELIHOOD)

    def explain(self, X: Any, classes: Any = None) -> Explanation:
        """Decompose each row's log-odds into the prior and one contribution per column or word.

        Parameters
        ----------
        X
            As in `predict`, in memory.
        classes : pair of labels, default=None
            The classes to compare. By default, each row's two most probable classes.

        Returns
        -------
        Explanation
            A sequence with one explanation per row.

        Examples
        --------
        >>> from tallybayes import TextNB
        >>> model = TextNB().fit(["free prize", "team meeting"], ["spam", "ham"])
        >>> model.explain(["free"]).log_odds.round(3).tolist()
        [0.693]
        """
        return explain_rows(self._model, X, classes)

    def top_features(self, count: int = 10) -> TopFeatures:
        """Rank the words or values that most favor each class.

        Parameters
        ----------
        count : int, default=10
            The maximum number of features per class.

        Returns
        -------
        TopFeatures
            The ranked features of each class.

        Examples
        --------
        >>> from tallybayes import TextNB
        >>> model = TextNB().fit(["free prize", "team meeting"], ["spam", "ham"])
        >>> model.top_features(count=1).to_frame().height
        2
        """
        return compute_top_features(self._model, count)

    def check_drift(self, X: Any) -> pl.DataFrame:
        """Compare each column of `X` with the training rows.

        Parameters
        ----------
        X
            As in `predict`, in memory.

        Returns
        -------
        polars.DataFrame
            One row per `column`: `psi`, the population stability index, and the fractions of rows
            that are `unseen`, `missing` and `out_of_range`. Null where the model has no summary.

        Examples
        --------
        >>> from tallybayes import CategoricalNB
        >>> model = CategoricalNB().fit({"color": ["red", "blue"]}, ["a", "b"])
        >>> model.check_drift({"color": ["red", "green"]})["unseen"].to_list()
        [0.5]
        """
        return compute_drift_frame(self._model, X)

    def save(self, path: FilePath) -> None:
        """Write a model file that `tallybayes.load` and the command line can open.

        Parameters
        ----------
        path : str or path-like
            The destination. An existing file is replaced atomically.

        Examples
        --------
        >>> from tempfile import TemporaryDirectory
        >>> import tallybayes as tb
        >>> with TemporaryDirectory() as directory:
        ...     tb.MultinomialNB().fit([[3, 0], [0, 3]], [0, 1]).save(f"{directory}/model.tb")
        ...     tb.load(f"{directory}/model.tb")
        MultinomialNB()
        """
        save_model(self._model, path)

    @property
    def classes_(self) -> Array:
        """The sorted labels."""
        return self._model.classes

    @property
    def class_count_(self) -> Array:
        """The total sample weight of each class."""
        return np.array(self._model.class_totals[0])

    @property
    def class_log_prior_(self) -> Array:
        """The log prior of each class."""
        return self._model.compute_log_prior()

    @property
    def class_prior_(self) -> Array:
        """The prior probability of each class."""
        return np.exp(self._model.compute_log_prior())

    @property
    def n_features_in_(self) -> int:
        """The number of columns."""
        return self._model.column_count

    @property
    def feature_names_in_(self) -> Array:
        """The column names, if the training data had any."""
        if self._model.column_names is None:
            raise AttributeError(str(Message("estimators.no_feature_names")))
        return np.array(self._model.column_names, object)

    def _build_trainer(self) -> Trainer:
        params = dict(zip(self._param_names, self._param_getter(self), strict=True))
        return self._trainer_type(**params)

    def _set_model(self, model: Model) -> Self:
        self._model = model
        self._fitted_param_values = self._param_getter(self)
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any, classes: Any) -> Self:
        trainer = self._build_trainer()
        if is_lazy_frame(X):
            return self._set_model(fit_lazy_frame(trainer, X, y, sample_weight, classes))
        try:
            return self._set_model(trainer.fit_all_classes(X, y, sample_weight, classes))
        except CellError as error:
            if not isinstance(error.reason, Message) or error.reason.key != NEGATIVE_COUNT_KEY:
                raise
            # scikit-learn's estimator checks expect its own wording.
            raise InputError(
                "estimators.negative_values", estimator=type(self).__name__, reason=error.message
            ) from None

    def _compute_scores(self, X: Any, output_kind: OutputKind) -> Array:
        if is_lazy_frame(X):
            return predict_lazy_frame(self._model, X, output_kind)  # type: ignore[no-any-return]
        return self._model.compute_scores(X, output_kind)


class BaseTableClassifier(BaseClassifier):
    """A classifier whose columns may differ in kind."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags

    @property
    def kinds_(self) -> dict[Any, str]:
        """The kind of each column, by name or else by index."""
        return self._model.get_column_kinds()
