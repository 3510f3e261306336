"""`tallybayes bayes`."""

import re
from pathlib import Path
from typing import Annotated

from tallybayes.cli import options
from tallybayes.cli.options import make_option
from tallybayes.cli.output import print_json, print_message
from tallybayes.cli.parsing import parse_named_numbers, parse_number
from tallybayes.exceptions import InputError
from tallybayes.i18n import Message
lazy from tallybayes.explanation.bayes_rule import posterior
lazy from tallybayes.plot.bayes import save_bayes

_NAMED_EVIDENCE = re.compile(r"([^=＝]*)[:：](.*)", re.DOTALL)


def bayes(
    prior: Annotated[
        list[str] | None, make_option("H=P,...", "Each hypothesis's prior: spam=0.3,ham=0.7.")
    ] = None,
    evidence: Annotated[
        list[str] | None,
        make_option(
            "[NAME:]H=P,...", "One observation's likelihoods: free:spam=0.8,ham=0.1. Repeatable."
        ),
    ] = None,
    densities: Annotated[
        bool, make_option(None, "Likelihoods are densities, and may exceed 1.", "--densities")
    ] = False,
    prevalence: Annotated[str | None, make_option("P", "Diagnostic test: P(ill).")] = None,
    sensitivity: Annotated[
        str | None, make_option("P", "Diagnostic test: P(positive | ill).")
    ] = None,
    false_positive_rate: Annotated[
        str | None, make_option("P", "Diagnostic test: P(positive | well).")
    ] = None,
    result: Annotated[
        list[str] | None, make_option("positive|negative", "A test result. Repeatable.")
    ] = None,
    out: Annotated[
        Path | None, make_option("FILE", "Draw a figure: .png, .svg or .pdf.", "--out", "-o")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Apply Bayes' rule to probabilities, written as 0.05 or 5%."""
    names = []
    likelihoods = []
    for number, raw_evidence in enumerate(evidence or (), start=1):
        match = _NAMED_EVIDENCE.fullmatch(raw_evidence)
        names.append(match[1].strip() if match else f"evidence {number}")
        raw_likelihoods = match[2] if match else raw_evidence
        likelihoods.append(_parse_probabilities("--evidence", [raw_likelihoods]))
    calculation = posterior(
        _parse_probabilities("--prior", prior) if prior else None,
        *likelihoods,
        names=names or None,
        densities=densities,
        prevalence=_parse_rate("--prevalence", prevalence),
        sensitivity=_parse_rate("--sensitivity", sensitivity),
        false_positive_rate=_parse_rate("--false-positive-rate", false_positive_rate),
        results=result or None,
    )
    if out is not None:
        save_bayes(calculation, out)
        print_message(Message("cli.wrote_file", path=out))
    if as_json:
        print_json(calculation.as_dict())
    else:
        print(calculation)


def _parse_rate(flag: str, raw_value: str | None) -> float | None:
    return None if raw_value is None else parse_number(flag, raw_value)


def _parse_probabilities(flag: str, raw_values: list[str]) -> dict[str, float]:
    raw_pairs = [pair for raw_value in raw_values for pair in re.split("[,，]", raw_value)]
    probabilities = parse_named_numbers(f"{flag} HYPOTHESIS=P", raw_pairs)
    if len(probabilities) < len(raw_pairs):
        raise InputError("cli.bayes.duplicate_hypothesis", flag=flag)
    return probabilities
