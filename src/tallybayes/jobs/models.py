"""The model argument of a job: loading it, overriding its decision rule, and passing it texts."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from tallybayes.exceptions import InputError
from tallybayes.jobs.trainer_selection import build_decision_trainer
from tallybayes.model.decision_rule import DecisionRule
from tallybayes.model.model import Model
from tallybayes.persistence.archive import load_model
from tallybayes.utils.files import FilePath

type ModelSource = Model | FilePath


def resolve_model(source: ModelSource, rule: Mapping[str, Any] | None = None) -> Model:
    """Return the model, with the `Decision` parameters in `rule` overriding its own."""
    model = source if isinstance(source, Model) else load_model(source)
    if not rule:
        return model
    overridden_model = build_decision_trainer(None, rule).apply_rule(model)
    new_rule = overridden_model.decision_rule or DecisionRule()
    merged_rule = model.decision_rule or DecisionRule()
    if "priors" in rule:
        merged_rule = replace(merged_rule, priors=new_rule.priors)
    if "unsure_below" in rule:
        merged_rule = replace(merged_rule, unsure_below=new_rule.unsure_below)
    if "threshold" in rule or "costs" in rule:
        merged_rule = replace(
            merged_rule,
            label=new_rule.label,
            min_log_odds=new_rule.min_log_odds,
            costs=new_rule.costs,
        )
    return replace(overridden_model, decision_rule=merged_rule)


def get_model_paths(source: ModelSource) -> list[FilePath]:
    """Return the model's file, if it has one, so that no output overwrites it."""
    return [] if isinstance(source, Model) else [source]


def is_text_model(model: Model) -> bool:
    """Return whether the model's only column is text."""
    return list(model.get_column_kinds().values()) == ["text"]


def build_text_frame(model: Model, texts: list[str]) -> pl.DataFrame:
    """Return `texts` as the only column of a text model."""
    if not is_text_model(model):
        raise InputError("jobs.model_needs_table", columns=list(model.get_column_kinds()))
    # Polars rejects the lone surrogates that undecodable command-line arguments contain.
    valid_texts = [text.encode(errors="replace").decode() for text in texts]
    name = model.column_names[0] if model.column_names else "text"
    return pl.Series(name, valid_texts, pl.String).to_frame()
