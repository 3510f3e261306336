"""The base class of `AutoNB`'s likelihoods, and the description of their components."""

from abc import abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

from tallybayes.likelihoods.auto.validation import are_equal
from tallybayes.likelihoods.base import Likelihood, SufficientStatistics
from tallybayes.likelihoods.description import FormulaSpec

type ComponentForm = Literal[
    "bins",
    "categories",
    "groups_of_categories",
    "trend",
    "joint_trend",
    "multinomial_alpha",
    "complement_alpha",
    "corrections",
]

_SCORE_FORMULA = FormulaSpec(
    "auto",
    {"pi": r"\pi_k", "b": "b_k", "w": "w_t", "e": "e_{tk}(x)"},
    (r"s_k(x) = \ln \pi_k + b_k + \sum_t w_t \, e_{tk}(x)",),
)
_SPLIT_FORMULA = FormulaSpec(
    "cells",
    {"q": "q_{tk}(x)", "qp": "p(t)", "Nt": "N_t(x), N_{tk}(x)", "m": "m"},
    (
        r"e_{tk}(x) = \ln \frac{q_{tk}(x)}{q_{p(t)k}(x)}",
        r"q_{tk}(x) = \frac{N_{tk}(x) + m \, q_{p(t)k}(x)}{N_t(x) + m}",
    ),
)
_TREND_FORMULA = FormulaSpec(
    "trend",
    {"z": "z", "mut": r"\mu_{tk}, \sigma_t^2"},
    (r"e_{tk}(x) = \frac{2 z \mu_{tk} - \mu_{tk}^2}{2 \sigma_t^2}",),
)
_DISCRIMINANT_FORMULA = FormulaSpec(
    "joint",
    {"zt": r"z_i, \nu_{ki}", "gamma": r"\gamma_{ki}"},
    (r"e_{tk}(x) = \sum_{i \in t} \gamma_{ki} (z_i - \frac{\nu_{ki}}{2})",),
)
_TEXT_FORMULA = FormulaSpec(
    "words",
    {"W": "W(x), n(x)", "a": "a_{tkj}", "T": "T_{kj}, T_k", "V": "V", "alpha": r"\alpha"},
    (
        r"e_{tk}(x) = \frac{1}{\sqrt{n(x)}} \sum_{j \in W(x)} a_{tkj}",
        r"a_{tkj} = \ln \frac{T_{kj} + \alpha}{T_k + \alpha V}",
    ),
)

# For each form: its value in `AutoNB.choices_`, which is data and not translated, and its formula.
_FORMS: dict[ComponentForm, tuple[str, FormulaSpec]] = {
    "bins": ("{} bins", _SPLIT_FORMULA),
    "categories": ("{} categories", _SPLIT_FORMULA),
    "groups_of_categories": ("{} groups of categories", _SPLIT_FORMULA),
    "trend": ("trend", _TREND_FORMULA),
    "joint_trend": ("joint trend", _DISCRIMINANT_FORMULA),
    "multinomial_alpha": ("multinomial, alpha={:g}", _TEXT_FORMULA),
    "complement_alpha": ("complement, alpha={:g}", _TEXT_FORMULA),
    "corrections": ("corrections", _TEXT_FORMULA),
}


@dataclass(frozen=True)
class AdditiveComponent:
    """One weighted summand of the additive model."""

    columns: Sequence[int]  # model column indices; a split's last column is the one that it adds
    form: ComponentForm
    number: float | None  # a split's branch count, or a Naive Bayes variant's alpha
    weight: float

    def format_form(self) -> str:
        """Return the form as `AutoNB.choices_` gives it, such as "12 bins"."""
        template, _ = _FORMS[self.form]
        return template.format(self.number)


@dataclass(frozen=True, eq=False)
class AdditiveLikelihood[S: SufficientStatistics](Likelihood[S]):
    """A likelihood whose score is a weighted sum of components, with weights fixed by `fit`."""

    uses_alpha = False

    @abstractmethod
    def get_components(self) -> list[AdditiveComponent]:
        """Return the components with positive weight."""

    def get_used_columns(self) -> Collection[int]:
        """Return the columns on which a component with positive weight depends."""
        return {column for component in self.get_components() for column in component.columns}

    def get_formulas(self) -> list[FormulaSpec]:
        """Return the distinct formulas of the components, in order of first use."""
        formulas = (_FORMS[component.form][1] for component in self.get_components())
        return list({formula.key: formula for formula in formulas}.values())

    def get_score_formula(self) -> FormulaSpec:
        """Return the formula of the weighted sum."""
        return _SCORE_FORMULA

    def merge_spec(self, other: Likelihood[Any]) -> Self | None:
        """Return `self` if all fields are equal, with arrays compared by value."""
        return self if are_equal(self, other) else None
