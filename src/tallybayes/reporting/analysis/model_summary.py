"""The description of the saved model: its parameters, structure, decision rule and explanations."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl
from scipy.special import expit

from tallybayes.i18n import Message
from tallybayes.jobs import Dataset
from tallybayes.model.calibration import TemperatureCalibration
from tallybayes.model.model import Model
from tallybayes.reporting.analysis.conditional_probabilities import ConditionalProbabilities
from tallybayes.reporting.analysis.model_explanation import (
    compute_column_importances,
    compute_example_breakdown,
    summarize_top_features,
)
from tallybayes.reporting.formulas import ModelFormulas
from tallybayes.reporting.summary import DecisionRuleSummary, ModelSummary, ParameterSummary
from tallybayes.tables import RowLocation
from tallybayes.training.auto.summary import get_additive_components, summarize_additive_model
from tallybayes.training.semi_naive import get_dependency_edges

_MIN_ANONYMOUS_ROW_COUNT = 5  # without `show_rows`, a rarer category is not disclosed
_MAX_PARAMETER_COUNT = 60
_MAX_IMPORTANCE_COUNT = 10


@dataclass(frozen=True)
class ModelDescription:
    """The summary of a model, and what the report needs beyond that JSON data.

    Attributes
    ----------
    term_forms
        The translatable `form` of each of `summary["terms"]`.
    example_location
        The row of `summary["worked"]`.
    probability_table
        The content of probabilities.csv, if the model has conditional probability tables.
    """

    summary: ModelSummary
    formulas: ModelFormulas
    term_forms: list[Message]
    example_location: RowLocation | None
    probability_table: pl.DataFrame | None


def describe_model(dataset: Dataset, model: Model, show_rows: bool) -> ModelDescription:
    """Describe `model`, which was trained on `dataset`. `show_rows` allows quoting the data."""
    min_row_count = 0 if show_rows else _MIN_ANONYMOUS_ROW_COUNT
    formulas = ModelFormulas.from_model(model)
    importances = compute_column_importances(dataset, model)
    ranked_columns = [importance["column"] for importance in importances]

    parameters = list(_iterate_parameters(model, min_row_count))
    if len(parameters) > _MAX_PARAMETER_COUNT:  # truncate the least important columns
        ranks = {name: rank for rank, name in enumerate(ranked_columns)}
        parameters.sort(key=lambda parameter: ranks.get(parameter["column"], len(ranks)))

    conditionals = ConditionalProbabilities.from_model(model, min_row_count)
    conditional_summary = None
    if conditionals:
        conditional_summary = conditionals.summarize_entries(ranked_columns[:_MAX_IMPORTANCE_COUNT])

    breakdown = None
    example_location = None
    if show_rows:
        breakdown, example_location = compute_example_breakdown(dataset, model)

    additive_model = summarize_additive_model(model)
    components = sorted(get_additive_components(model), key=lambda component: -component.weight)
    metadata = model.metadata
    calibration = model.calibration
    summary = ModelSummary(
        estimator=metadata.estimator_name,
        settings=metadata.params,
        wrappers={wrapper.estimator_name: wrapper.params for wrapper in metadata.wrappers},
        uses_priors=formulas.uses_prior,
        prior=formulas.prior.key,
        families=[formula.key for formula in formulas.families],
        parameters=parameters[:_MAX_PARAMETER_COUNT],
        parameter_count=len(parameters),
        conditionals=conditional_summary,
        terms=sorted(additive_model["terms"], key=lambda term: -term["weight"]),
        left_out=additive_model["left_out"],
        offsets=list(additive_model["offsets"].values()),
        edges=get_dependency_edges(model),
        temperature=calibration.scale if isinstance(calibration, TemperatureCalibration) else None,
        rule=_summarize_decision_rule(model),
        drivers=importances[:_MAX_IMPORTANCE_COUNT],
        telling=summarize_top_features(dataset, model) if show_rows else [],
        worked=breakdown,
    )
    return ModelDescription(
        summary,
        formulas,
        term_forms=[
            Message(f"report.form.{component.form}", number=component.number)
            for component in components
        ],
        example_location=example_location,
        probability_table=conditionals.to_frame() if conditionals else None,
    )


def _iterate_parameters(model: Model, min_row_count: int) -> Iterator[ParameterSummary]:
    column_names = list(model.get_column_kinds())
    for likelihood, predictor in zip(model.likelihoods, model.get_predictors(), strict=True):
        for parameter in predictor.get_parameters():
            if parameter.row_count is None or parameter.row_count >= min_row_count:
                yield ParameterSummary(
                    column=column_names[likelihood.columns[parameter.column_index]],
                    name=parameter.name,
                    level=parameter.category,
                    values=parameter.values.tolist(),
                )


def _summarize_decision_rule(model: Model) -> DecisionRuleSummary | None:
    rule = model.decision_rule
    if rule is None:
        return None
    return DecisionRuleSummary(
        label=rule.label,
        threshold=None if rule.label is None else float(expit(rule.min_log_odds)),
        costs=[
            (true_class, predicted_class, cost)
            for true_class, row in (rule.costs or {}).items()
            for predicted_class, cost in row.items()
        ],
        priors=list((rule.priors or {}).items()),
        unsure_below=rule.unsure_below,
    )
