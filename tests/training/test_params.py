"""Estimators, trainers and command-line options all derive from one parameter declaration."""

import inspect
import subprocess
import sys

import pytest
from sklearn.base import clone

import tallybayes as tb
from tallybayes.training import params
from tallybayes.training.registry import MODEL_NAMES, get_trainer_type
from tallybayes.training.trainers import MixedTrainer, TextTrainer

POSITIONAL_PARAMS = {
    **dict.fromkeys(["GaussianNB", "MultinomialNB", "ComplementNB"], ()),
    **dict.fromkeys(["BernoulliNB", "CategoricalNB"], ()),
    **dict.fromkeys(["AutoNB", "MixedNB", "TAN", "SPODE", "AODE", "KDB"], ("columns",)),
    "TextNB": ("variant",),
    "Calibrated": ("estimator", "method"),
    "Decision": ("estimator",),
    "Balanced": ("estimator", "by"),
}


def create_estimator(name):
    is_wrapper = "estimator" in POSITIONAL_PARAMS[name]
    return getattr(tb, name)(tb.GaussianNB()) if is_wrapper else getattr(tb, name)()


@pytest.mark.parametrize("name", POSITIONAL_PARAMS)
def test_positional_parameters(name):
    parameters = inspect.signature(getattr(tb, name)).parameters.values()
    positional = [param.name for param in parameters if param.kind == param.POSITIONAL_OR_KEYWORD]
    assert tuple(positional) == POSITIONAL_PARAMS[name]


@pytest.mark.parametrize("name", POSITIONAL_PARAMS)
def test_estimator_and_trainer_share_constructor(name):
    estimator = create_estimator(name)
    trainer = estimator._build_trainer()
    assert trainer.estimator_name == name
    assert type(estimator).__init__ is type(trainer).__init__
    assert clone(estimator).get_params(deep=False).keys() == trainer.get_params().keys()
    assert estimator in {estimator}
    assert estimator != clone(estimator)


@pytest.mark.parametrize("name", POSITIONAL_PARAMS)
def test_docstring_lists_every_parameter(name):
    estimator = create_estimator(name)
    documented_names = {
        param_name.strip()
        for line in inspect.getdoc(estimator).splitlines()
        if not line.startswith(" ")
        for param_name in line.partition(" :")[0].split(",")
    }
    assert estimator.get_params(deep=False).keys() <= documented_names


def test_trainers_compare_by_type_and_parameters():
    assert MixedTrainer(alpha=2) == MixedTrainer(alpha=2)
    assert MixedTrainer(alpha=2) != MixedTrainer()
    assert MixedTrainer() != TextTrainer()


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_registered_trainer_matches_its_estimator(model_name):
    trainer_type = get_trainer_type(model_name)
    assert getattr(tb, trainer_type.estimator_name)._trainer_type is trainer_type


def test_unknown_model_name_suggests_closest():
    with pytest.raises(tb.InputError, match=r'not a model name\. Did you mean "gaussian"'):
        get_trainer_type("gausian")


def test_options_come_from_fields():
    assert params.MODEL_OPTIONS["sublinear_tf"].value_format == "flag"
    assert params.MODEL_OPTIONS["class_prior"].names == ("prior",)
    assert "fit_prior" not in params.MODEL_OPTIONS


def test_declarations_import_no_numerical_library():
    code = (
        "import sys, tallybayes.training.params, tallybayes.training.registry;"
        "print(*{'numpy', 'polars', 'numba', 'sklearn'} & set(sys.modules))"
    )
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert result.stdout.split() == []
