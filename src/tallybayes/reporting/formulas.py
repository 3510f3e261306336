"""The formulas of a model: those of its likelihoods, and those that all families share.

Each formula has a sentence `report.formula.<key>` in the catalog, and each symbol has a definition
`report.symbol.<key>`.
"""

from dataclasses import dataclass
from typing import Self

from tallybayes.likelihoods.description import FormulaSpec
from tallybayes.model.calibration import TemperatureCalibration
from tallybayes.model.model import Model

POSTERIOR_FORMULA = FormulaSpec(
    "posterior",
    {"x": "x", "c": "c_k", "K": "K", "s": "s_k(x)"},
    (
        r"P(c_k \mid x) = \frac{\exp s_k(x)}{\sum_{l=1}^{K} \exp s_l(x)}",
        r"\hat{y} = \arg\max_k P(c_k \mid x)",
    ),
)
_NAIVE_SCORE = FormulaSpec(
    "naive", {"xj": "x_j", "pi": r"\pi_k"}, (r"s_k(x) = \ln \pi_k + \sum_j \ln p(x_j \mid c_k)",)
)
_SCORE_WITHOUT_PRIOR = FormulaSpec(
    "no_prior", {"xj": "x_j"}, (r"s_k(x) = \sum_j \ln p(x_j \mid c_k)",)
)
_EMPIRICAL_PRIOR = FormulaSpec("counted", {"N": "N, N_k"}, (r"\pi_k = \frac{N_k}{N}",))
_SMOOTHED_PRIOR = FormulaSpec(
    "smoothed", {"N": "N, N_k", "beta": r"\beta"}, (r"\pi_k = \frac{N_k + \beta}{N + K \beta}",)
)
_FIXED_PRIOR = FormulaSpec("given")
_TEMPERATURE_SCALING = FormulaSpec(
    "temperature", {"tau": r"\tau, o_k"}, (r"s_k^{\mathrm{cal}}(x) = \tau \, s_k(x) + o_k",)
)


@dataclass(frozen=True)
class ModelFormulas:
    """The formulas that define one fitted model.

    Attributes
    ----------
    score
        How the prior and the likelihoods combine into the score of a class.
    prior, uses_prior
        How the prior is estimated, and whether it is part of the score.
    families
        The distinct formulas of the likelihoods.
    calibration
        The calibration, if it has a closed form.
    """

    score: FormulaSpec
    prior: FormulaSpec
    uses_prior: bool
    families: list[FormulaSpec]
    calibration: FormulaSpec | None

    @classmethod
    def from_model(cls, model: Model) -> Self:
        """Collect the formulas of `model`."""
        families = {
            formula.key: formula
            for likelihood in model.likelihoods
            for formula in likelihood.get_formulas()
        }
        is_scaled = isinstance(model.calibration, TemperatureCalibration)
        return cls(
            score=_get_score_formula(model),
            prior=_get_prior_formula(model),
            uses_prior=model.smoothing.prior_in_score,
            families=list(families.values()),
            calibration=_TEMPERATURE_SCALING if is_scaled else None,
        )

    @property
    def has_naive_score(self) -> bool:
        """Whether the score assumes that all features are conditionally independent."""
        return self.score in (_NAIVE_SCORE, _SCORE_WITHOUT_PRIOR)

    def to_list(self) -> list[FormulaSpec]:
        """Return the formulas that apply, in the order in which the report presents them."""
        priors = [self.prior] if self.uses_prior else []
        calibrations = [self.calibration] if self.calibration else []
        return [POSTERIOR_FORMULA, self.score, *priors, *self.families, *calibrations]


def _get_score_formula(model: Model) -> FormulaSpec:
    for likelihood in model.likelihoods:
        if formula := likelihood.get_score_formula():
            return formula
    return _NAIVE_SCORE if model.smoothing.prior_in_score else _SCORE_WITHOUT_PRIOR


def _get_prior_formula(model: Model) -> FormulaSpec:
    smoothing = model.smoothing
    if smoothing.prior or not smoothing.fit_prior:
        return _FIXED_PRIOR
    return _SMOOTHED_PRIOR if smoothing.prior_alpha else _EMPIRICAL_PRIOR
