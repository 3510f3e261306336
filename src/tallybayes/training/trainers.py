"""`Trainer`, which turns parameters and rows into a `Model`, and the Naive Bayes trainers.

The estimators and the jobs both train through these classes.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, cast

import numpy as np

from tallybayes.exceptions import InputError
from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.base import Likelihood, SufficientStatistics
from tallybayes.likelihoods.categorical import CategoricalLikelihood
from tallybayes.likelihoods.counts import CountLikelihood
from tallybayes.likelihoods.gaussian import GaussianLikelihood
from tallybayes.likelihoods.smoothing import SmoothingParams
from tallybayes.model.metadata import ModelMetadata
from tallybayes.model.model import Model
from tallybayes.model.priors import parse_priors
from tallybayes.preprocessing.input_table import InputTable
from tallybayes.preprocessing.inputs import has_column_names, to_input_table, to_text_table
from tallybayes.preprocessing.labels import EncodedLabels, encode_labels, find_all_classes
from tallybayes.training import params, validation
from tallybayes.training.column_blocks import build_mixed_likelihoods
from tallybayes.training.text import TextLikelihoodBuilder

_MAX_BIN_COUNT = 10_000
_PRIOR_PARAM_NAMES = frozenset({"class_prior", "priors"})


class Trainer(ABC):
    """Chooses a model's likelihoods and smoothing, and fits it.

    A subclass also inherits a dataclass of `training.params`, whose fields are its only instance
    attributes.

    Attributes
    ----------
    estimator_name
        The name of the estimator class that has the same parameters.
    supports_subtraction
        Whether out-of-fold models may be derived by subtracting statistics. This requires that
        `build_likelihoods` is cheap and that the smoothing does not depend on the rows.
    assumes_independence
        Whether the model treats the columns as conditionally independent.
    smoothing_param_names
        The parameters that do not affect the statistics, and so may change after fitting.
    """

    estimator_name: ClassVar[str]
    supports_subtraction: ClassVar[bool] = False
    assumes_independence: ClassVar[bool] = True
    smoothing_param_names: ClassVar[frozenset[str]] = _PRIOR_PARAM_NAMES | {
        "alpha",
        "ddof",
        "fit_prior",
        "force_alpha",
        "min_categories",
        "prior_alpha",
        "var_smoothing",
    }

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({arguments})"

    @abstractmethod
    def build_likelihoods(self, table: InputTable, labels: EncodedLabels) -> list[Likelihood[Any]]:
        """Return likelihoods that cover each column of `table` once."""

    @abstractmethod
    def build_smoothing(self, classes: Array) -> SmoothingParams:
        """Return the validated smoothing and prior parameters for the sorted `classes`."""

    def convert_input(self, X: Any) -> InputTable:
        """Return `X` as a table."""
        return to_input_table(X)

    def get_params(self) -> dict[str, Any]:
        """Return the parameters by name."""
        return dict(vars(self))

    def get_metadata(self) -> ModelMetadata:
        """Return the metadata of a model that this trainer fits."""
        return ModelMetadata(self.estimator_name, validation.to_builtin_types(vars(self)))

    def unwrap(self) -> Trainer:
        """Return the innermost trainer, which is this one unless it is a wrapper."""
        return self

    def check_streaming_support(self) -> None:  # noqa: B027
        """Raise `InputError` if this trainer needs all rows in memory."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Model:
        """Return a model of the rows. With `classes`, it has exactly those classes."""
        table = self.convert_input(X)
        column_count = len(table.column_names)
        if not column_count:
            raise InputError("training.no_features", row_count=table.row_count)
        labels = encode_labels(y, table.row_count, sample_weight)
        has_fixed_classes = classes is not None
        initial_classes = parse_classes(classes) if has_fixed_classes else labels.classes[:0]
        smoothing = self.build_smoothing(initial_classes if has_fixed_classes else labels.classes)
        smoothing.validate(column_count)

        likelihoods, statistics, smoothing = self.compute_statistics(table, labels, smoothing)
        column_names = None
        if has_column_names(table):
            column_names = cast("tuple[str, ...]", tuple(table.column_names))
        model = Model(
            likelihoods,
            statistics=[],
            smoothing=smoothing,
            classes=initial_classes,
            class_totals=np.zeros((2, len(initial_classes))),
            column_names=column_names,
            has_fixed_classes=has_fixed_classes,
            metadata=self.get_metadata(),
        )
        class_totals = labels.compute_class_totals()
        model.add_statistics(likelihoods, statistics, labels.classes, class_totals, smoothing)
        return model

    def fit_all_classes(self, X: Any, y: Any, sample_weight: Any, classes: Any) -> Model:
        """Return the model of `fit`, in which a label of total weight 0 is a class without rows.

        scikit-learn's meta-estimators expect one column of probabilities per label of `y`.
        """
        if sample_weight is None or classes is not None:
            return self.fit(X, y, sample_weight, classes)
        table = self.convert_input(X)
        all_classes = find_all_classes(y, table.row_count, sample_weight)
        model = self.fit(table, y, sample_weight, all_classes)
        model.has_fixed_classes = False
        return model

    def compute_statistics(
        self, table: InputTable, labels: EncodedLabels, smoothing: SmoothingParams, /
    ) -> tuple[list[Likelihood[Any]], list[SufficientStatistics], SmoothingParams]:
        """Return the likelihoods, their statistics, and `smoothing` with any fitted values."""
        likelihoods = [
            likelihood.extend_vocabulary(table, labels, 0.0)
            for likelihood in self.build_likelihoods(table, labels)
        ]
        statistics = [likelihood.compute_statistics(table, labels) for likelihood in likelihoods]
        return likelihoods, statistics, smoothing

    def rebuild_smoothing(self, model: Model) -> SmoothingParams:
        """Return the smoothing of the fitted `model` under this trainer's parameters.

        Raises `InputError` if a parameter outside `smoothing_param_names` differs from the model's.
        """
        fitted_params = model.metadata.params
        changed_names = {
            name
            for name, value in self.get_metadata().params.items()
            if value != fitted_params.get(name, value)
        }
        if frozen_names := sorted(changed_names - self.smoothing_param_names):
            raise InputError("training.params_changed", names=frozen_names)
        classes = model.classes
        if model.smoothing.prior is not None and not changed_names & _PRIOR_PARAM_NAMES:
            # An unchanged prior also covers classes that currently have no rows.
            classes = np.array(list(model.smoothing.prior), object)
        smoothing = self.build_smoothing(classes)
        smoothing.validate(model.column_count)
        return smoothing


def parse_classes(classes: Any) -> Array:
    """Return the sorted distinct labels of the parameter `classes`."""
    labels = classes if hasattr(classes, "dtype") else list(classes)
    return encode_labels(labels, len(labels)).classes


def parse_class_prior(class_prior: params.ClassPrior, classes: Array) -> dict[Any, float] | None:
    """Return the parameter `class_prior` by label, or None if the prior is to be fitted."""
    return None if class_prior is None else parse_priors(class_prior, classes, sums_to_one=False)


def _parse_var_smoothing(var_smoothing: float | str) -> float | None:
    if isinstance(var_smoothing, str) and var_smoothing == "auto":
        return None
    return validation.check_non_negative("var_smoothing", var_smoothing)


def _build_count_smoothing(
    count_params: params.CountParams,
    classes: Array,
    *,
    force_alpha: bool = True,
    allow_alpha_array: bool = False,
    **other_fields: Any,
) -> SmoothingParams:
    force_alpha = validation.check_boolean("force_alpha", force_alpha)
    return SmoothingParams(
        alpha=validation.check_alpha(
            count_params.alpha, force_alpha=force_alpha, allow_array=allow_alpha_array
        ),
        fit_prior=validation.check_boolean("fit_prior", count_params.fit_prior),
        prior=parse_class_prior(count_params.class_prior, classes),
        **other_fields,
    )


class GaussianTrainer(params.GaussianParams, Trainer):
    """Fits `GaussianNB`."""

    estimator_name = "GaussianNB"
    supports_subtraction = True

    def build_likelihoods(self, table: InputTable, labels: EncodedLabels) -> list[Likelihood[Any]]:
        """Return one Gaussian likelihood over all columns."""
        return [GaussianLikelihood(range(len(table.column_names)))]

    def build_smoothing(self, classes: Array) -> SmoothingParams:
        """Validate `var_smoothing`, and that `priors` sum to 1."""
        prior = None
        if self.priors is not None:
            prior = parse_priors(self.priors, classes, sums_to_one=True)
        return SmoothingParams(var_smoothing=_parse_var_smoothing(self.var_smoothing), prior=prior)


class MultinomialTrainer(params.DiscreteParams, Trainer):
    """Fits `MultinomialNB`."""

    estimator_name = "MultinomialNB"
    supports_subtraction = True

    def build_likelihoods(self, table: InputTable, labels: EncodedLabels) -> list[Likelihood[Any]]:
        """Return one multinomial likelihood over all columns."""
        return [CountLikelihood(range(len(table.column_names)))]

    def build_smoothing(self, classes: Array) -> SmoothingParams:
        """Accept a scalar `alpha` or one value per column."""
        return _build_count_smoothing(
            self, classes, force_alpha=self.force_alpha, allow_alpha_array=True
        )


class ComplementTrainer(params.ComplementParams, MultinomialTrainer):
    """Fits `ComplementNB`."""

    estimator_name = "ComplementNB"
    smoothing_param_names = Trainer.smoothing_param_names | {"norm"}

    def build_likelihoods(self, table: InputTable, labels: EncodedLabels) -> list[Likelihood[Any]]:
        """Return one complement likelihood over all columns."""
        return [CountLikelihood(range(len(table.column_names)), "complement")]

    def build_smoothing(self, classes: Array) -> SmoothingParams:
        """Include the prior in the score only if `class_prior` is set."""
        return _build_count_smoothing(
            self,
            classes,
            force_alpha=self.force_alpha,
            allow_alpha_array=True,
            norm=validation.check_boolean("norm", self.norm),
            prior_in_score=self.class_prior is not None,
        )


class BernoulliTrainer(params.BernoulliParams, MultinomialTrainer):
    """Fits `BernoulliNB`."""

    estimator_name = "BernoulliNB"

    def build_likelihoods(self, table: InputTable, labels: EncodedLabels) -> list[Likelihood[Any]]:
        """Return one Bernoulli likelihood over all columns, thresholded at `binarize`."""
        threshold = None
        if self.binarize is not None:
            threshold = validation.check_non_negative("binarize", self.binarize)
        return [CountLikelihood(range(len(table.column_names)), "bernoulli", threshold)]


class CategoricalTrainer(params.CategoricalParams, MultinomialTrainer):
    """Fits `CategoricalNB`."""

    estimator_name = "CategoricalNB"

    def build_likelihoods(self, table: InputTable, labels: EncodedLabels) -> list[Likelihood[Any]]:
        """Return one categorical likelihood that treats small integers as codes."""
        return [CategoricalLikelihood(range(len(table.column_names)), uses_codes=True)]

    def build_smoothing(self, classes: Array) -> SmoothingParams:
        """Require a scalar `alpha`, and include `min_categories`."""
        min_categories = None if self.min_categories is None else np.array(self.min_categories)
        return _build_count_smoothing(
            self, classes, force_alpha=self.force_alpha, min_categories=min_categories
        )


class TextTrainer(params.TextClassifierParams, TextLikelihoodBuilder, Trainer):
    """Fits `TextNB`."""

    estimator_name = "TextNB"
    supports_subtraction = True

    def convert_input(self, X: Any) -> InputTable:
        """Return `X` as one column of texts."""
        table = to_text_table(X)
        if len(table.column_names) > 1:
            raise InputError("training.several_text_columns", column_count=len(table.column_names))
        return table

    def build_likelihoods(self, table: InputTable, labels: EncodedLabels) -> list[Likelihood[Any]]:
        """Return the text likelihood of the only column."""
        return [self.build_text_likelihood(0, table, labels)]

    def build_smoothing(self, classes: Array) -> SmoothingParams:
        """Omit the prior from a complement score unless `class_prior` is set."""
        prior_in_score = self.variant != "complement" or self.class_prior is not None
        return _build_count_smoothing(self, classes, prior_in_score=prior_in_score)


class MixedTrainer(params.MixedParams, Trainer):
    """Fits `MixedNB`."""

    estimator_name = "MixedNB"
    supports_subtraction = True

    def build_likelihoods(self, table: InputTable, labels: EncodedLabels) -> list[Likelihood[Any]]:
        """Return the likelihoods of the declared or inferred column kinds."""
        text_params = validation.check_text_params(self.text, params.TextParams)
        bin_count = validation.check_integer("bins", self.bins, 2, _MAX_BIN_COUNT)
        text_builder = TextLikelihoodBuilder(**text_params)
        # This validates `text` even if no column holds text.
        text_builder.build_unfitted_likelihood(0)
        return build_mixed_likelihoods(table, labels, self.columns, bin_count, text_builder)

    def build_smoothing(self, classes: Array) -> SmoothingParams:
        """Combine the smoothing of counts, of variances and of the prior."""
        prior_alpha = validation.check_non_negative("prior_alpha", self.prior_alpha)
        if prior_alpha and self.class_prior is not None:
            raise InputError("training.prior_alpha_with_class_prior")
        return _build_count_smoothing(
            self,
            classes,
            prior_alpha=prior_alpha,
            var_smoothing=_parse_var_smoothing(self.var_smoothing),
            ddof=validation.check_integer("ddof", self.ddof, 0, 1),
        )
