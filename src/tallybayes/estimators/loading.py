"""Loading a model file as the estimator that saved it."""

from collections.abc import Callable

from tallybayes.estimators.auto import AutoNB
from tallybayes.estimators.base import BaseClassifier
from tallybayes.estimators.classic import (
    BernoulliNB,
    CategoricalNB,
    ComplementNB,
    GaussianNB,
    MultinomialNB,
)
from tallybayes.estimators.mixed import MixedNB
from tallybayes.estimators.semi_naive import AODE, KDB, SPODE, TAN
from tallybayes.estimators.text import TextNB
from tallybayes.estimators.wrappers import Balanced, Calibrated, Decision
from tallybayes.exceptions import ModelFileError
from tallybayes.persistence.archive import load_model
from tallybayes.utils.files import FilePath

_ESTIMATOR_TYPES: dict[str, Callable[..., BaseClassifier]] = {
    estimator_type.__name__: estimator_type
    for estimator_type in (
        *(AutoNB, MixedNB, TextNB),
        *(BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB),
        *(AODE, KDB, SPODE, TAN),
        *(Balanced, Calibrated, Decision),
    )
}


def load(path: FilePath) -> BaseClassifier:
    """Load a model that `save` or the command line wrote. Loading never executes stored code.

    Parameters
    ----------
    path : str or path-like
        The model file.

    Returns
    -------
    classifier
        The fitted estimator, with its parameters and wrappers.

    Raises
    ------
    ModelFileError
        If the file is not a model, is damaged, or needs a later release.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as directory:
    ...     MultinomialNB(alpha=0.5).fit([[3, 0], [0, 3]], [0, 1]).save(f"{directory}/model.tb")
    ...     load(f"{directory}/model.tb")
    MultinomialNB(alpha=0.5)
    """
    model = load_model(path)
    metadata = model.metadata
    try:
        estimator = _ESTIMATOR_TYPES[metadata.estimator_name](**metadata.params)
        for wrapper in metadata.wrappers:
            estimator = _ESTIMATOR_TYPES[wrapper.estimator_name](estimator, **wrapper.params)
    except KeyError, TypeError:
        raise ModelFileError("estimators.unknown_estimator", path=str(path)) from None
    return estimator._set_model(model)
