"""The single declaration of each model parameter: its type, default and command-line option.

A model's trainer and its estimator both inherit one of these dataclasses, and with it the fields
and `__init__`. The estimators' docstrings document the parameters. Values are validated in `fit`,
as scikit-learn requires.

`tallybayes --help` imports this module, so it must not load NumPy. `@dataclass` evaluates
annotations, so third-party types appear only in `type` aliases, which are evaluated lazily.
"""

# `_declare_option` returns a field, not a shared default.
# ruff: noqa: RUF009

from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any, Literal, Protocol

lazy from numpy.typing import ArrayLike

type ValueFormat = Literal[
    "int",
    "float",
    "str",
    "optional_str",  # "none" means None
    "flag",  # can only be enabled
    "switch",  # can be enabled and disabled
    "count_or_fraction",  # 5, 0.05 or 5%
    "ngram_range",  # MIN,MAX
    "stop_words",  # the name of a built-in list, or a word file
    "word_file",  # the path of a file with one word per line
    "class_value",  # CLASS=NUMBER, or NUMBER
    "class_values",  # CLASS=NUMBER, repeatable
    "costs",  # TRUE[:PREDICTED]=NUMBER, repeatable
]

type Alpha = float | ArrayLike
type ClassPrior = ArrayLike | Mapping[Any, float] | None
type ClassValue = float | Mapping[Any, float] | None
type ColumnKinds = str | Sequence[str] | Mapping[Any, str] | None
type Costs = ArrayLike | Mapping[Any, float | Mapping[Any, float]] | None
type MinCategories = int | ArrayLike | None


class Resampler(Protocol):
    """The interface of imbalanced-learn's samplers."""

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Return the resampled `X` and `y`."""


@dataclass(frozen=True)
class CommandOption:
    """How the command line accepts a parameter. `names` replace the field's name, if set."""

    value_format: ValueFormat
    metavar: str | None
    help: str
    names: tuple[str, ...] = ()


def _declare_option[T](
    default: T, value_format: ValueFormat, metavar: str | None, help_text: str, *names: str
) -> T:
    """Return a dataclass field that has a command-line option."""
    option = CommandOption(value_format, metavar, help_text, names)
    return field(default=default, metadata={"option": option})


# Each class sets eq=False and repr=False: estimators are hashable and use scikit-learn's repr.


@dataclass(eq=False, repr=False, kw_only=True)
class ClassPriorParams:
    """The fixed class prior of every model but `GaussianNB`, which calls it `priors`."""

    class_prior: ClassPrior = _declare_option(
        None, "class_values", "CLASS=P", "A class's prior probability; one per class.", "prior"
    )


@dataclass(eq=False, repr=False, kw_only=True)
class CountParams(ClassPriorParams):
    """Parameters of the models that smooth counts."""

    alpha: Alpha = _declare_option(1.0, "float", "NUMBER", "Additive smoothing. Default 1.")
    fit_prior: bool = True


@dataclass(eq=False, repr=False, kw_only=True)
class VarianceParams:
    """Parameters of the models that have Gaussian likelihoods."""

    var_smoothing: float | str = _declare_option(
        "auto", "float", "NUMBER", "Add this fraction of the largest variance to all variances."
    )


@dataclass(eq=False, repr=False, kw_only=True)
class GaussianParams(VarianceParams):
    """Parameters of `GaussianNB`."""

    priors: ClassPrior = None


@dataclass(eq=False, repr=False, kw_only=True)
class DiscreteParams(CountParams):
    """Parameters of `MultinomialNB`, which scikit-learn's other discrete models extend."""

    force_alpha: bool = True


@dataclass(eq=False, repr=False, kw_only=True)
class ComplementParams(DiscreteParams):
    """Parameters of `ComplementNB`."""

    norm: bool = False


@dataclass(eq=False, repr=False, kw_only=True)
class BernoulliParams(DiscreteParams):
    """Parameters of `BernoulliNB`."""

    binarize: float | None = 0.0


@dataclass(eq=False, repr=False, kw_only=True)
class CategoricalParams(DiscreteParams):
    """Parameters of `CategoricalNB`."""

    min_categories: MinCategories = None


@dataclass(eq=False, repr=False, kw_only=True)
class TokenizerParams:
    """Parameters that determine the terms of a text."""

    tokens: str = _declare_option(
        "auto", "str", "auto|word|char", "Text: the token unit; word also segments Chinese."
    )
    ngram_range: tuple[int, int] = _declare_option(
        (1, 1), "ngram_range", "MIN,MAX", "N-gram lengths, such as 1,2.", "ngram_range", "ngrams"
    )
    lowercase: bool = _declare_option(True, "switch", None, "Case folding. On by default.")
    normalize: bool = _declare_option(True, "switch", None, "Unicode NFKC. On by default.")
    stop_words: str | Collection[str] | None = _declare_option(
        None, "stop_words", "LIST", "english, chinese, both, or a file with one word per line."
    )
    user_words: Collection[str] | None = _declare_option(
        None, "word_file", "FILE", "Words to keep as single tokens, one per line."
    )


@dataclass(eq=False, repr=False)
class TextParams(TokenizerParams):
    """Parameters of one text likelihood: the keys of the `text` parameter of `MixedNB`."""

    variant: str = "multinomial"
    _: KW_ONLY
    weighting: str = _declare_option(
        "counts", "str", "KIND", "counts (the default), presence or tfidf."
    )
    sublinear_tf: bool = _declare_option(False, "flag", None, "Use 1 + log(count).")
    norm: str | None = _declare_option(
        "auto", "optional_str", "l1|l2|none", "Scale each text to unit norm."
    )
    min_df: float = _declare_option(
        1, "count_or_fraction", "N|FRACTION", "Minimum document frequency of a term."
    )
    max_df: float = _declare_option(
        1.0, "count_or_fraction", "N|FRACTION", "Maximum document frequency of a term."
    )
    max_features: int | None = _declare_option(None, "int", "N", "Keep the most frequent terms.")
    k_best: int | None = _declare_option(None, "int", "N", "Keep the most informative terms.")
    select: str = _declare_option(
        "chi2", "str", "TEST", "Ranks the most informative terms: chi2 or mutual_info."
    )


@dataclass(eq=False, repr=False)
class TextClassifierParams(TextParams, CountParams):
    """Parameters of `TextNB`."""


@dataclass(eq=False, repr=False)
class ColumnParams:
    """Parameters of the models whose columns differ in kind."""

    columns: ColumnKinds = None
    _: KW_ONLY
    text: Mapping[str, Any] | None = None


@dataclass(eq=False, repr=False, kw_only=True)
class AutoParams(ClassPriorParams, ColumnParams):
    """Parameters of `AutoNB`."""

    seed: int = 0


@dataclass(eq=False, repr=False, kw_only=True)
class SemiNaiveParams(ColumnParams, CountParams):
    """Parameters that the semi-naive models share with each other and with `MixedNB`."""

    prior_alpha: float = _declare_option(0.0, "float", "NUMBER", "Additive smoothing of the prior.")
    bins: int = _declare_option(10, "int", "N", "Maximum bin count of a quantile column.")


@dataclass(eq=False, repr=False, kw_only=True)
class MixedParams(VarianceParams, SemiNaiveParams):
    """Parameters of `MixedNB`."""

    ddof: int = _declare_option(0, "int", "0|1", "Divide variances by n - ddof.")


@dataclass(eq=False, repr=False, kw_only=True)
class EdgePruningParams(SemiNaiveParams):
    """Parameters of the semi-naive models that can prune edges."""

    prune: str | None = _declare_option(
        None, "str", "auto|aic|bic", "TAN, k-DB: the criterion for pruning edges."
    )


@dataclass(eq=False, repr=False, kw_only=True)
class TANParams(EdgePruningParams):
    """Parameters of `TAN`."""

    root: str | int | None = None


@dataclass(eq=False, repr=False, kw_only=True)
class SPODEParams(SemiNaiveParams):
    """Parameters of `SPODE`."""

    super_parent: str | int | None = _declare_option(
        None, "str", "COLUMN", "SPODE: the parent of all other columns."
    )


@dataclass(eq=False, repr=False, kw_only=True)
class AODEParams(SemiNaiveParams):
    """Parameters of `AODE`."""

    min_count: float = _declare_option(
        1.0, "float", "N", "AODE: minimum row count of a parent value."
    )
    weighted: bool = _declare_option(False, "flag", None, "AODE: weight by mutual information.")


@dataclass(eq=False, repr=False, kw_only=True)
class KDBParams(EdgePruningParams):
    """Parameters of `KDB`."""

    k: int = _declare_option(2, "int", "N", "k-DB: maximum parent count of a column.")


@dataclass(eq=False, repr=False)
class WrapperParams[T]:
    """Parameters of every wrapper. An estimator wraps an estimator, and a trainer a trainer."""

    estimator: T
    _: KW_ONLY
    seed: int = 0


@dataclass(eq=False, repr=False, kw_only=True)
class OutOfFoldParams[T](WrapperParams[T]):
    """Parameters of the wrappers that are fitted to out-of-fold scores."""

    cv: int = 5


@dataclass(eq=False, repr=False)
class CalibratedParams[T](OutOfFoldParams[T]):
    """Parameters of `Calibrated`."""

    method: str = "temperature"


@dataclass(eq=False, repr=False, kw_only=True)
class DecisionParams[T](OutOfFoldParams[T]):
    """Parameters of `Decision`."""

    threshold: ClassValue = _declare_option(
        None, "class_value", "CLASS=P", "Predict the class if and only if it is this probable."
    )
    costs: Costs = _declare_option(
        None,
        "costs",
        "TRUE[:CHOSEN]=N",
        "A misclassification cost; the others are 1. Repeatable.",
        "cost",
    )
    precision: ClassValue = _declare_option(
        None, "class_value", "CLASS=FRACTION", "Fit the threshold that reaches this precision."
    )
    recall: ClassValue = _declare_option(
        None, "class_value", "CLASS=FRACTION", "Fit the threshold that reaches this recall."
    )
    confidence: float = _declare_option(
        0.95, "float", "P", "Confidence level of a precision or recall target. Default 0.95."
    )
    unsure_below: float | None = _declare_option(
        None,
        "float",
        "P",
        'Predict "unsure" if no class is this probable.',
        "unsure_below",
        "unsure",
    )
    priors: ClassPrior | str = _declare_option(
        None, "class_values", "CLASS=P", "A class's prior in the new data; one per class.", "prior"
    )


@dataclass(eq=False, repr=False)
class BalancedParams[T](WrapperParams[T]):
    """Parameters of `Balanced`."""

    by: str | Resampler = "weights"


def get_param_names(params_type: type[Any]) -> tuple[str, ...]:
    """Return the field names of a parameter dataclass, or of a class that inherits one.

    >>> get_param_names(GaussianParams)
    ('var_smoothing', 'priors')
    """
    return tuple(param.name for param in fields(params_type))


def _collect_options(*params_types: type[Any]) -> dict[str, CommandOption]:
    return {
        param.name: param.metadata["option"]
        for params_type in params_types
        for param in fields(params_type)
        if "option" in param.metadata
    }


MODEL_OPTIONS = _collect_options(
    MixedParams, TANParams, SPODEParams, AODEParams, KDBParams, TextParams
)
DECISION_OPTIONS = _collect_options(DecisionParams)
