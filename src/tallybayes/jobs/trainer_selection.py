"""Choosing the trainer for a model name, a mapping of parameters and a dataset."""

from collections.abc import Mapping
from typing import Any, cast

import polars as pl

from tallybayes.exceptions import InputError, suggest_name
from tallybayes.i18n import Parameter
from tallybayes.jobs.dataset import Dataset
from tallybayes.training import validation
from tallybayes.training.calibration import CALIBRATION_METHODS
from tallybayes.training.column_blocks import ORDINAL_KIND
from tallybayes.training.params import AutoParams, TextParams, TokenizerParams, get_param_names
from tallybayes.training.registry import get_trainer_type, parse_model_name
from tallybayes.training.trainers import TextTrainer, Trainer
from tallybayes.training.wrappers import BalancedTrainer, CalibratedTrainer, DecisionTrainer

_RULE_PARAM_NAMES = ("threshold", "costs", "precision", "recall", "confidence", "unsure_below")
_TEXT_PARAM_NAMES = frozenset(get_param_names(TextParams))
_AUTO_SETTING_NAMES = frozenset(
    {
        *get_param_names(AutoParams),
        *get_param_names(TokenizerParams),
        *_RULE_PARAM_NAMES,
        "calibrate",
        "balance",
    }
)
# AutoNB learns the shape of a numeric column, so any other kind implies MixedNB.
_AUTO_KINDS = frozenset({"gaussian", "categorical", "text", "counts"})
# These specify the estimates exactly, and calibration would override them.
_ESTIMATE_PARAM_NAMES = frozenset(
    {"alpha", "prior_alpha", "ddof", "class_prior", "priors", "fit_prior"}
)
_TEXT_VARIANT_MODELS = ("multinomial", "complement", "bernoulli")
_BALANCE_STRATEGIES = ("weights", "priors", "smote")


def resolve_model_name(
    dataset: Dataset, model: str | None, settings: Mapping[str, Any] | None
) -> str:
    """Validate `model`. None means "auto", or "mixed" if a setting or a column kind needs that."""
    if model is not None:
        return parse_model_name(model)
    supports_settings = _AUTO_SETTING_NAMES.issuperset(settings or ())
    supports_kinds = _AUTO_KINDS.issuperset(dataset.user_kinds.values())
    return "auto" if supports_settings and supports_kinds else "mixed"


def select_trainer(
    dataset: Dataset, model: str | None = None, settings: Mapping[str, Any] | None = None
) -> Trainer:
    r"""Return the trainer that `train` would use for a dataset.

    Parameters
    ----------
    dataset : Dataset
        The training data, which supplies the column kinds.
    model, settings
        As in `train`.

    Returns
    -------
    Trainer
        The model's trainer, inside any wrappers for balancing, calibration and decisions.

    Examples
    --------
    >>> from tallybayes.jobs import read_dataset
    >>> dataset = read_dataset(b"size,y\n1.5,a\n1.1,a\n8.5,b\n", "y")
    >>> trainer = select_trainer(dataset, "gaussian", {"calibrate": "sigmoid"})
    >>> trainer.estimator_name, trainer.unwrap().estimator_name
    ('Calibrated', 'GaussianNB')
    """
    model_name = resolve_model_name(dataset, model, settings)
    params = dict(settings or {})
    is_calibrated_by_default = model is None and _ESTIMATE_PARAM_NAMES.isdisjoint(params)
    calibration_method = params.pop(
        "calibrate", "temperature" if is_calibrated_by_default else None
    )
    raw_balance = params.pop("balance", None)
    rule = {name: params.pop(name) for name in _RULE_PARAM_NAMES if name in params}
    trainer = _build_base_trainer(dataset, model_name, params)

    balance = None
    if raw_balance is not None:
        balance = validation.check_choice("balance", raw_balance, _BALANCE_STRATEGIES)
    if calibration_method is not None:
        validation.check_choice("calibrate", calibration_method, CALIBRATION_METHODS)
    if balance == "priors" and (prior_names := {"class_prior", "priors"} & set(settings or ())):
        raise InputError("jobs.balance_with_prior", parameter=Parameter(min(prior_names)))
    if balance == "smote":
        trainer = BalancedTrainer(trainer, by="smote")
    is_already_calibrated = model_name == "auto" and calibration_method == "temperature"
    if calibration_method is not None and not is_already_calibrated:
        trainer = CalibratedTrainer(trainer, calibration_method)
    if balance == "weights":
        trainer = BalancedTrainer(trainer)
    if balance == "priors":
        rule["priors"] = "balanced"
    return build_decision_trainer(trainer, rule) if rule else trainer


def build_decision_trainer(trainer: Trainer | None, rule: Mapping[str, Any]) -> DecisionTrainer:
    """Wrap `trainer` in a decision `rule`. Without a trainer, only `apply_rule` can be called."""
    known_names = [name for name in get_param_names(DecisionTrainer) if name != "estimator"]
    if unknown_names := rule.keys() - set(known_names):
        name = min(unknown_names)
        suggestion = suggest_name(name, known_names)
        raise InputError("jobs.unknown_rule_param", name=name, suggestion=suggestion)
    if "confidence" in rule and "precision" not in rule and "recall" not in rule:
        raise InputError("jobs.confidence_without_target")
    return DecisionTrainer(cast("Trainer", trainer), **rule)


def _build_base_trainer(dataset: Dataset, model_name: str, params: dict[str, Any]) -> Trainer:
    trainer_type = get_trainer_type(model_name)
    if "columns" in get_param_names(trainer_type):
        if "text" in dataset.kinds.values():
            text = {name: params.pop(name) for name in sorted(_TEXT_PARAM_NAMES & params.keys())}
            params.setdefault("text", text or None)
        params.setdefault("columns", _get_column_kinds(dataset))
    elif model_name in _TEXT_VARIANT_MODELS and _is_single_text_column(dataset):
        trainer_type = TextTrainer
        params["variant"] = model_name
    else:
        _check_uniform_kinds(dataset, model_name)

    param_names = get_param_names(trainer_type)
    if "class_prior" in params and "priors" in param_names:
        params["priors"] = params.pop("class_prior")
    if unknown_names := params.keys() - param_names:
        name = min(unknown_names)
        if name in _TEXT_PARAM_NAMES:
            raise InputError("jobs.text_param_without_text", parameter=Parameter(name))
        raise InputError("jobs.param_not_in_model", parameter=Parameter(name), model=model_name)
    return trainer_type(**params)


def _get_column_kinds(dataset: Dataset) -> dict[str, str]:
    """Return `dataset.kinds`, in which numbers that were inferred as categories are ordinal."""
    return dataset.kinds | {
        name: ORDINAL_KIND
        for name, kind in dataset.kinds.items()
        if kind == "categorical"
        and name not in dataset.user_kinds
        and dataset.features[name].dtype.is_numeric()
    }


def _is_single_text_column(dataset: Dataset) -> bool:
    column = dataset.features.to_series()
    if dataset.features.width > 1 or column.dtype.is_numeric():
        return False
    return dataset.user_kinds.get(column.name, "text") == "text"


def _has_non_numeric_strings(column: pl.Series) -> bool:
    is_string = column.dtype == pl.String
    return is_string and column.cast(pl.Float64, strict=False).count() < column.count()


def _check_uniform_kinds(dataset: Dataset, model_name: str) -> None:
    """Raise `InputError` unless the model's single family can represent every column."""
    source = dataset.source
    if model_name == "categorical":
        if names := [name for name, kind in dataset.kinds.items() if kind == "text"]:
            raise InputError(
                "jobs.model_needs_categories", source=source, model=model_name, columns=names
            )
    elif names := [column.name for column in dataset.features if _has_non_numeric_strings(column)]:
        raise InputError("jobs.model_needs_numbers", source=source, model=model_name, columns=names)
    for name, kind in dataset.user_kinds.items():
        if kind not in ("gaussian", "categorical", model_name):
            raise InputError("jobs.kind_needs_mixed", parameter=Parameter("kinds", {name: kind}))
