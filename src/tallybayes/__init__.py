"""Bayesian classification of tables and text. Each name is imported when it is first used."""

from tallybayes._version import __version__ as __version__
lazy from tallybayes.estimators.auto import AutoNB
lazy from tallybayes.estimators.classic import (
    BernoulliNB,
    CategoricalNB,
    ComplementNB,
    GaussianNB,
    MultinomialNB,
)
lazy from tallybayes.estimators.loading import load
lazy from tallybayes.estimators.mixed import MixedNB
lazy from tallybayes.estimators.semi_naive import AODE, KDB, SPODE, TAN
lazy from tallybayes.estimators.text import TextNB
lazy from tallybayes.estimators.vectorizers import CountVectorizer, TfidfVectorizer
lazy from tallybayes.estimators.wrappers import Balanced, Calibrated, Decision
lazy from tallybayes.evaluation.cross_validation import cross_validate
lazy from tallybayes.evaluation.tuning import learning_curve, tune
lazy from tallybayes.exceptions import InputError, ModelFileError
lazy from tallybayes.explanation.bayes_rule import posterior
lazy from tallybayes.kernels.threading import limit_threads
lazy from tallybayes.network import BayesianNetwork, learn_network, read_network
lazy from tallybayes.reporting.builder import report
lazy from tallybayes.tables import read_table

__all__ = [
    "AODE",
    "KDB",
    "SPODE",
    "TAN",
    "AutoNB",
    "Balanced",
    "BayesianNetwork",
    "BernoulliNB",
    "Calibrated",
    "CategoricalNB",
    "ComplementNB",
    "CountVectorizer",
    "Decision",
    "GaussianNB",
    "InputError",
    "MixedNB",
    "ModelFileError",
    "MultinomialNB",
    "TextNB",
    "TfidfVectorizer",
    "cross_validate",
    "learn_network",
    "learning_curve",
    "limit_threads",
    "load",
    "posterior",
    "read_network",
    "read_table",
    "report",
    "tune",
]
