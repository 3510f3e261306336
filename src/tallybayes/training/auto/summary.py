"""A description of a fitted `AutoNB` as built-in types."""

from typing import Any, TypedDict

from tallybayes.likelihoods.auto.components import AdditiveComponent, AdditiveLikelihood
from tallybayes.model.model import Model


class ComponentSummary(TypedDict):
    """One component. A split's last column is the one it adds; it is conditional on the others."""

    columns: list[str | int]
    form: str
    weight: float


class AdditiveModelSummary(TypedDict):
    """The components with positive weight, the unused columns, and the offset of each class."""

    terms: list[ComponentSummary]
    left_out: list[str | int]
    offsets: dict[Any, float]


def get_additive_components(model: Model) -> list[AdditiveComponent]:
    """Return the components with positive weight. Models other than `AutoNB` have none."""
    return [
        component
        for likelihood in model.likelihoods
        if isinstance(likelihood, AdditiveLikelihood)
        for component in likelihood.get_components()
    ]


def summarize_additive_model(model: Model) -> AdditiveModelSummary:
    """Return the value of `AutoNB.choices_`. Columns are given by name, or else by index."""
    names: list[str | int] = list(model.column_names or range(model.column_count))
    terms = [
        ComponentSummary(
            columns=[names[index] for index in component.columns],
            form=component.format_form(),
            weight=component.weight,
        )
        for component in get_additive_components(model)
    ]
    used_indices = {
        index for likelihood in model.likelihoods for index in likelihood.get_used_columns()
    }
    return AdditiveModelSummary(
        terms=terms,
        left_out=[name for index, name in enumerate(names) if index not in used_indices],
        offsets=dict(model.smoothing.offsets or {}),
    )
