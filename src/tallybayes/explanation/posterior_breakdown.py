"""The posterior of one row step by step: prior, likelihood factors, joint and posterior."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict

import numpy as np

from tallybayes.explanation.blocks import (
    ContributionBlock,
    compute_contribution_blocks,
    compute_log_likelihoods,
)
from tallybayes.explanation.display import (
    DisplayTable,
    JsonFloat,
    TableDisplayMixin,
    format_exp,
    replace_non_finite,
)
from tallybayes.explanation.frames import KIND_OTHER, convert_blocks_to_frame
from tallybayes.explanation.row import (
    Contribution,
    describe_skipped_values,
    has_multiple_columns,
    iter_contributions,
)
from tallybayes.i18n import Message
from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.base import Predictor
from tallybayes.likelihoods.contributions import NO_CLASS, ColumnContributions
from tallybayes.model.model import Model
from tallybayes.model.priors import align_to_classes
from tallybayes.preprocessing.input_table import InputTable

# Values of `BreakdownFactor.label` for factors that belong to no column.
COMMON_FACTOR_LABEL = "common to all classes"
CLASS_OFFSET_LABEL = "class offset"

_DEFAULT_DISPLAYED_FACTOR_COUNT = 40
_MAX_DISPLAYED_CLASS_COUNT = 10


class BreakdownFactorRecord(TypedDict):
    """The JSON form of a `BreakdownFactor`."""

    label: str
    likelihood: Sequence[JsonFloat]
    log_likelihood: Sequence[JsonFloat]


class PosteriorBreakdownRecord(TypedDict):
    """The JSON form of a `PosteriorBreakdown`."""

    classes: list[Any]
    log_prior: Sequence[JsonFloat]
    factors: list[BreakdownFactorRecord]
    log_joint: Sequence[JsonFloat]
    posterior: Sequence[JsonFloat]
    calibrated: Sequence[JsonFloat] | None
    notes: list[str]
    prior: Sequence[JsonFloat]
    joint: Sequence[JsonFloat]


class BreakdownFactor(NamedTuple):
    """A factor of the joint probability, such as `age = 31`, and its logarithm for each class."""

    label: str
    log_likelihoods: list[float]


@dataclass(repr=False)
class PosteriorBreakdown(TableDisplayMixin):
    """Each step from the prior to the posterior of one row, with one value per class.

    Attributes
    ----------
    classes : list
        The class labels.
    log_prior : list of float
        The logarithm of `prior`.
    factors : list of BreakdownFactor
        The label and the log-likelihoods of each factor.
    log_joint : list of float
        The sum of `log_prior` and the log-likelihoods of all factors.
    posterior : list of float
        The normalized joint probabilities.
    calibrated : list of float or None
        The model's final probabilities, if they differ from `posterior`.
    notes : list of str
        Sentences about skipped values and special cases.
    """

    classes: list[Any]
    log_prior: list[float]
    factors: list[BreakdownFactor]
    log_joint: list[float]
    posterior: list[float]
    calibrated: list[float] | None
    notes: list[str]

    @property
    def prior(self) -> Array:
        """The prior probability of each class."""
        return np.exp(self.log_prior)

    @property
    def joint(self) -> Array:
        """The joint probability of the row and each class. It may underflow to 0."""
        return np.exp(self.log_joint)

    def as_dict(self) -> PosteriorBreakdownRecord:
        """Return the calculation as JSON-compatible data.

        Returns
        -------
        dict
            The attributes, plus `prior` and `joint`. Infinities become "Infinity" and "-Infinity".

        Examples
        --------
        >>> import tallybayes as tb
        >>> model = tb.TextNB().fit(["free prize", "see you"], ["spam", "ham"])
        >>> model.explain(["free"]).worked().as_dict()["factors"][0]["label"]
        '"free"'
        """
        with np.errstate(over="ignore"):
            factors = [
                BreakdownFactorRecord(
                    label=factor.label,
                    likelihood=np.exp(factor.log_likelihoods).tolist(),
                    log_likelihood=factor.log_likelihoods,
                )
                for factor in self.factors
            ]
            record = PosteriorBreakdownRecord(
                classes=self.classes,
                log_prior=self.log_prior,
                factors=factors,
                log_joint=self.log_joint,
                posterior=self.posterior,
                calibrated=self.calibrated,
                notes=self.notes,
                prior=self.prior.tolist(),
                joint=self.joint.tolist(),
            )
        return replace_non_finite(record)

    def to_display_table(
        self, max_count: int = _DEFAULT_DISPLAYED_FACTOR_COUNT, title: str | None = None
    ) -> DisplayTable:
        """Return a table of the first `max_count` factors and the product of the others."""
        ranking = np.argsort(np.negative(self.log_joint), kind="stable")
        class_indices = np.sort(ranking[:_MAX_DISPLAYED_CLASS_COUNT])

        def format_log_row(label: Message | str, log_values: list[float]) -> list[str]:
            return [str(label), *(format_exp(log_values[index]) for index in class_indices)]

        def format_row(label: Message, probabilities: list[float]) -> list[str]:
            return [str(label), *(f"{probabilities[index]:.4g}" for index in class_indices)]

        rows = [
            ["", *(str(self.classes[index]) for index in class_indices)],
            format_log_row(Message("explanation.table.prior"), self.log_prior),
        ]
        for factor in _collapse_trailing_factors(self.factors, max_count):
            rows.append(format_log_row(f"× {factor.label}", factor.log_likelihoods))
        rows.append(format_log_row(Message("explanation.table.joint"), self.log_joint))
        rows.append(format_row(Message("explanation.table.posterior"), self.posterior))
        if self.calibrated:
            rows.append(format_row(Message("explanation.table.calibrated"), self.calibrated))

        footnotes = list(self.notes)
        if len(class_indices) < len(self.classes):
            notice = Message(
                "explanation.notes.omitted_classes",
                count=len(class_indices),
                class_count=len(self.classes),
            )
            footnotes.append(str(notice))
        return DisplayTable(title or "", rows, footnotes=footnotes)


def compute_posterior_breakdown(
    model: Model, table: InputTable, log_proba: Array
) -> PosteriorBreakdown:
    """Break down the posterior of the single row in `table`, whose prediction is `log_proba`."""
    labels = model.classes.tolist()
    class_count = len(labels)
    notes = []
    log_prior = model.compute_log_prior()
    if not model.smoothing.prior_in_score:
        log_prior = np.where(model.class_totals[1] > 0, 0.0, -np.inf)
        notes.append(Message("explanation.notes.complement_model"))

    entries: list[tuple[Contribution, list[float]]] = []
    log_joint = log_prior.copy()
    common_log_likelihood = 0.0
    for likelihood, predictor in zip(model.likelihoods, model.get_predictors(), strict=True):
        subtable = table.subset_columns(likelihood.columns)
        scores = compute_log_likelihoods(predictor, subtable, class_count)[0]
        shared_score = float(np.sum(predictor.compute_shared_log_likelihood(subtable)))
        log_joint += scores + shared_score
        reference_index = NO_CLASS
        if not predictor.has_log_likelihoods:
            # Only ratios are available, so the best class's score joins the common factor.
            reference_index = int(scores.argmax())
            shared_score += float(scores[reference_index])
            reference = labels[reference_index]
            notes.append(Message("explanation.notes.relative_likelihoods", label=reference))
        common_log_likelihood += shared_score
        entries += _compute_factors(
            predictor, likelihood.columns, table, class_count, reference_index
        )

    contributions = [contribution for contribution, _ in entries]
    include_column = has_multiple_columns(contributions)
    factors = [
        BreakdownFactor(contribution.format_label(include_column), log_likelihoods)
        for contribution, log_likelihoods in entries
        if contribution.is_used
    ]
    if common_log_likelihood:
        factors.append(BreakdownFactor(COMMON_FACTOR_LABEL, [common_log_likelihood] * class_count))
    if model.smoothing.offsets:
        offsets = align_to_classes(model.smoothing.offsets, model.classes, 0.0)
        factors.insert(0, BreakdownFactor(CLASS_OFFSET_LABEL, offsets.tolist()))
        log_joint += offsets

    log_scores = log_joint
    if np.isneginf(log_joint).all():
        log_scores = log_prior
        notes.append(Message("explanation.notes.all_classes_ruled_out"))
    posterior = np.exp(log_scores - np.logaddexp.reduce(log_scores))
    final_proba = np.exp(log_proba)
    is_calibrated = not np.allclose(posterior, final_proba, rtol=1e-6, atol=1e-9)
    notes += describe_skipped_values(contributions)
    return PosteriorBreakdown(
        classes=labels,
        log_prior=log_prior.tolist(),
        factors=factors,
        log_joint=log_joint.tolist(),
        posterior=posterior.tolist(),
        calibrated=final_proba.tolist() if is_calibrated else None,
        notes=list(dict.fromkeys(map(str, notes))),
    )


def _compute_factors(
    predictor: Predictor,
    columns: Sequence[int],
    table: InputTable,
    class_count: int,
    reference_index: int,
) -> list[tuple[Contribution, list[float]]]:
    """Return each contribution of one likelihood, with its log-likelihood under every class."""
    reference_indices = np.full(1, reference_index, np.intp)
    blocks_by_class = [
        compute_contribution_blocks(
            predictor, columns, table, np.full(1, class_index, np.intp), reference_indices
        )
        for class_index in range(class_count)
    ]
    # Labels are looked up once for all classes: during the conversion, each contribution's
    # `log_odds` holds its index in `log_likelihoods`. Index 0 is for those that the conversion
    # adds itself, such as unseen terms.
    log_likelihoods = [[0.0] * class_count]
    indexed_blocks = []
    for blocks in zip(*blocks_by_class, strict=True):
        start = len(log_likelihoods)
        matrix = np.column_stack([block.contributions.log_odds.ravel() for block in blocks])
        log_likelihoods += matrix.tolist()
        indices: Array = np.arange(start, len(log_likelihoods), dtype=np.float64)
        template = blocks[0].contributions
        if isinstance(template, ColumnContributions):
            indices = indices[np.newaxis]
        indexed_blocks.append(ContributionBlock(columns, template._replace(log_odds=indices)))

    factors = []
    for _, contribution in iter_contributions(convert_blocks_to_frame(indexed_blocks, table)):
        values = list(log_likelihoods[int(contribution.log_odds)])
        if contribution.kind != KIND_OTHER or any(values):
            factors.append((contribution._replace(log_odds=max(values, key=abs)), values))
    return factors


def _collapse_trailing_factors(
    factors: list[BreakdownFactor], max_count: int
) -> list[BreakdownFactor]:
    """Replace the factors after the first `max_count` with their product."""
    trailing = factors[max_count:]
    if len(trailing) <= 1:
        return factors
    label = str(Message("explanation.table.remainder", count=len(trailing)))
    log_product = np.sum([factor.log_likelihoods for factor in trailing], axis=0)
    return [*factors[:max_count], BreakdownFactor(label, log_product.tolist())]
