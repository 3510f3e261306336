"""The trainer of each model name. A trainer's module is imported only when it is requested."""

from pkgutil import resolve_name

lazy from tallybayes.exceptions import InputError, suggest_name
lazy from tallybayes.training.trainers import Trainer

_TRAINER_PATHS = {
    "auto": "tallybayes.training.auto:AutoTrainer",
    "mixed": "tallybayes.training.trainers:MixedTrainer",
    "gaussian": "tallybayes.training.trainers:GaussianTrainer",
    "multinomial": "tallybayes.training.trainers:MultinomialTrainer",
    "complement": "tallybayes.training.trainers:ComplementTrainer",
    "bernoulli": "tallybayes.training.trainers:BernoulliTrainer",
    "categorical": "tallybayes.training.trainers:CategoricalTrainer",
    "tan": "tallybayes.training.semi_naive:TANTrainer",
    "spode": "tallybayes.training.semi_naive:SPODETrainer",
    "aode": "tallybayes.training.semi_naive:AODETrainer",
    "kdb": "tallybayes.training.semi_naive:KDBTrainer",
}
MODEL_NAMES = tuple(_TRAINER_PATHS)


def parse_model_name(name: str) -> str:
    """Return the entry of `MODEL_NAMES` that equals `name`, ignoring case."""
    if name.lower() not in MODEL_NAMES:
        suggestion = suggest_name(name, MODEL_NAMES)
        raise InputError("training.unknown_model", name=name, suggestion=suggestion)
    return name.lower()


def get_trainer_type(name: str) -> type[Trainer]:
    """Return the trainer class of the model `name`.

    >>> get_trainer_type("TAN").estimator_name
    'TAN'
    """
    trainer_type: type[Trainer] = resolve_name(_TRAINER_PATHS[parse_model_name(name)])
    return trainer_type
