"""Bayes' rule for a user-supplied prior and likelihoods."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, TypedDict

from tallybayes.exceptions import InputError
from tallybayes.explanation.display import DisplayTable, JsonFloat, format_exp, replace_non_finite
from tallybayes.i18n import Message, Parameter

_IS_POSITIVE_BY_RESULT = {"positive": True, "+": True, "negative": False, "-": False}
_PRIOR_SUM_TOLERANCE = 1e-6

type _ByHypothesis = dict[Any, float]


class ObservationRecord(TypedDict):
    """The name of an observation, and its likelihood under each hypothesis."""

    name: str
    likelihood: Mapping[Any, float]


class PosteriorRecord(TypedDict):
    """The JSON form of a `Posterior`."""

    prior: Mapping[Any, float]
    likelihoods: list[ObservationRecord]
    joint: Mapping[Any, JsonFloat]
    log_joint: Mapping[Any, JsonFloat]
    evidence: JsonFloat
    log_evidence: JsonFloat
    posterior: Mapping[Any, float]


class Posterior(dict[Any, float]):
    """A mapping from each hypothesis to its posterior probability, with the intermediate steps.

    Attributes
    ----------
    prior, log_likelihood, joint, log_joint : dict
        The value for each hypothesis.
    likelihoods : list of (str, dict)
        The name of each observation, and its likelihood under each hypothesis.
    evidence, log_evidence : float
        The sum of the joint probabilities, and its logarithm.
    """

    def __init__(self, prior: _ByHypothesis, likelihoods: list[tuple[str, _ByHypothesis]]) -> None:
        self.prior = prior
        self.likelihoods = likelihoods
        self.log_likelihood: _ByHypothesis = {}
        self.log_joint: _ByHypothesis = {}
        self.joint: _ByHypothesis = {}
        for hypothesis, probability in prior.items():
            factors = [values[hypothesis] for _, values in likelihoods]
            log_likelihood = math.fsum(map(_compute_log, factors))
            self.log_likelihood[hypothesis] = log_likelihood
            self.log_joint[hypothesis] = _compute_log(probability) + log_likelihood
            self.joint[hypothesis] = math.prod([probability, *factors])

        max_log_joint = max(self.log_joint.values())
        if max_log_joint == -math.inf:
            raise InputError("explanation.bayes.impossible_evidence")
        weights = {
            hypothesis: math.exp(log_joint - max_log_joint)
            for hypothesis, log_joint in self.log_joint.items()
        }
        total = math.fsum(weights.values())
        super().__init__({hypothesis: weight / total for hypothesis, weight in weights.items()})
        self.evidence = sum(self.joint.values())
        self.log_evidence = max_log_joint + math.log(total)

    def as_dict(self) -> PosteriorRecord:
        """Return every step as JSON-compatible data.

        Returns
        -------
        dict
            `prior`, `likelihoods`, `joint`, `log_joint`, `evidence`, `log_evidence` and
            `posterior`. Infinities become "Infinity" and "-Infinity".

        Examples
        --------
        >>> posterior({"a": 0.5, "b": 0.5}, {"a": 1, "b": 0}).as_dict()["log_joint"]["b"]
        '-Infinity'
        """
        record = PosteriorRecord(
            prior=self.prior,
            likelihoods=[
                ObservationRecord(name=name, likelihood=values) for name, values in self.likelihoods
            ],
            joint=self.joint,
            log_joint=self.log_joint,
            evidence=self.evidence,
            log_evidence=self.log_evidence,
            posterior=self,
        )
        return replace_non_finite(record)

    def to_display_table(self) -> DisplayTable:
        """Return a table with one column per hypothesis and one row per step."""

        def format_row(label: Message | str, values: _ByHypothesis) -> list[str]:
            return [str(label), *(f"{values[hypothesis]:.4g}" for hypothesis in self)]

        rows = [
            ["", *map(str, self)],
            format_row(Message("explanation.table.prior"), self.prior),
            *(format_row(f"× {name}", values) for name, values in self.likelihoods),
            [str(Message("explanation.table.joint")), *map(format_exp, self.log_joint.values())],
            format_row(Message("explanation.table.posterior"), self),
        ]
        footnotes = [
            Message("explanation.bayes.evidence_formula", evidence=format_exp(self.log_evidence)),
            Message("explanation.bayes.posterior_formula"),
        ]
        return DisplayTable("", rows, footnotes=[str(footnote) for footnote in footnotes])

    def __str__(self) -> str:
        return self.to_display_table().to_text()

    def _repr_html_(self) -> str:
        return self.to_display_table().to_html()


def posterior(
    prior: Mapping[Any, float] | None = None,
    *evidence: Mapping[Any, float],
    names: Sequence[str] | None = None,
    densities: bool = False,
    prevalence: float | None = None,
    sensitivity: float | None = None,
    false_positive_rate: float | None = None,
    results: Sequence[str] | str | None = None,
) -> Posterior:
    """Apply Bayes' rule: `P(h | e1, e2, ...) ∝ P(h) * P(e1 | h) * P(e2 | h) * ...`.

    Pass either `prior` and `evidence`, or the three rates of a diagnostic test.

    Parameters
    ----------
    prior : dict, optional
        The probability of each hypothesis. The values must sum to 1.
    *evidence : dict
        The likelihood of one observation under each hypothesis. Observations are assumed to be
        conditionally independent.
    names : list of str, optional
        The name of each observation.
    densities : bool, default=False
        Whether the likelihoods are densities, which may exceed 1.
    prevalence, sensitivity, false_positive_rate : float, optional
        `P(ill)`, `P(positive | ill)` and `P(positive | well)` of a diagnostic test.
    results : str or list of str, default="positive"
        The test result, "positive" or "negative". A list gives the results of repeated tests.

    Returns
    -------
    Posterior
        A dict of posterior probabilities, with the intermediate steps as attributes.

    Examples
    --------
    >>> round(posterior({"ill": 0.01, "well": 0.99}, {"ill": 0.99, "well": 0.05})["ill"], 4)
    0.1667
    >>> round(posterior(prevalence=0.01, sensitivity=0.99, false_positive_rate=0.05).evidence, 4)
    0.0594
    """
    test_rates = (prevalence, sensitivity, false_positive_rate)
    if results is not None or any(rate is not None for rate in test_rates):
        if prior is not None or names is not None or densities or None in test_rates:
            raise InputError("explanation.bayes.invalid_test_parameters")
        return _compute_test_posterior(*test_rates, "positive" if results is None else results)
    if prior is None or not evidence:
        raise InputError("explanation.bayes.missing_parameters")

    prior_probabilities = _validate_mapping(prior, Parameter("prior"))
    total = math.fsum(prior_probabilities.values())
    if abs(total - 1) > _PRIOR_SUM_TOLERANCE:
        raise InputError("explanation.bayes.prior_not_normalized", total=total)
    if names is None:
        names = [f"evidence {number}" for number in range(1, len(evidence) + 1)]
    if isinstance(names, str) or len(names) != len(evidence):
        raise InputError("explanation.bayes.invalid_names", count=len(evidence), names=names)

    likelihoods = []
    for name, observation in zip(map(str, names), evidence, strict=True):
        location = Message("common.quoted_name", name=name)
        values = _validate_mapping(observation, location, is_density=densities)
        if values.keys() != prior_probabilities.keys():
            raise InputError(
                "explanation.bayes.hypothesis_mismatch",
                name=name,
                actual=list(values),
                expected=list(prior_probabilities),
            )
        likelihoods.append((name, values))
    return Posterior(prior_probabilities, likelihoods)


def _compute_test_posterior(
    prevalence: object, sensitivity: object, false_positive_rate: object, results: object
) -> Posterior:
    ill_probability = _validate_number(prevalence, Parameter("prevalence"))
    positive = {
        "ill": _validate_number(sensitivity, Parameter("sensitivity")),
        "well": _validate_number(false_positive_rate, Parameter("false_positive_rate")),
    }
    negative = {hypothesis: 1 - probability for hypothesis, probability in positive.items()}
    result_list = list(results) if isinstance(results, list | tuple) else [results]
    if not result_list or any(str(result) not in _IS_POSITIVE_BY_RESULT for result in result_list):
        raise InputError("explanation.bayes.invalid_results", results=results)
    likelihoods = [
        ("positive test", positive)
        if _IS_POSITIVE_BY_RESULT[str(result)]
        else ("negative test", negative)
        for result in result_list
    ]
    return Posterior({"ill": ill_probability, "well": 1 - ill_probability}, likelihoods)


def _validate_mapping(
    mapping: object, location: Parameter | Message, is_density: bool = False
) -> _ByHypothesis:
    if not hasattr(mapping, "items"):
        raise InputError("explanation.bayes.not_a_mapping", location=location, value=mapping)
    values = {}
    for hypothesis, value in mapping.items():
        entry = Message("explanation.bayes.entry", location=location, hypothesis=hypothesis)
        values[hypothesis] = _validate_number(value, entry, is_density)
    return values


def _validate_number(
    value: object, location: Parameter | Message, is_density: bool = False
) -> float:
    upper_bound = math.inf if is_density else 1
    if isinstance(value, Real) and math.isfinite(value) and 0 <= float(value) <= upper_bound:
        return float(value)
    if is_density:
        raise InputError("explanation.bayes.invalid_density", location=location, value=value)
    raise InputError("explanation.bayes.invalid_probability", location=location, value=value)


def _compute_log(value: float) -> float:
    return math.log(value) if value else -math.inf
