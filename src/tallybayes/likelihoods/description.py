"""Descriptions of a fitted likelihood, which reports and figures use without knowing its family.

A `column_index` counts within the likelihood's own columns.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tallybayes.kernels.jit import Array


@dataclass(frozen=True)
class FormulaSpec:
    """The LaTeX equations of a family, and their symbols by catalog name.

    The report's catalog explains them in `formula.<key>` and `symbol.<name>`.
    """

    key: str
    symbols: Mapping[str, str] = field(default_factory=dict)
    equations: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class ParameterRow:
    """One parameter of one column, by class. The report's catalog names it `parameter.<name>`.

    The probability of a category also has its `category` and its training `row_count`.
    """

    column_index: int
    name: str
    values: Array
    category: str | None = None
    row_count: float | None = None


@dataclass(frozen=True, eq=False)
class SklearnReference:
    """The equivalent class of `sklearn.naive_bayes` with a uniform prior, and its input `X`."""

    estimator_name: str
    params: Mapping[str, object]
    X: Any  # an array or a SciPy matrix


@dataclass(frozen=True, eq=False)
class NumericDistribution:
    """The class-conditional density of a numeric column.

    Attributes
    ----------
    log_density
        Maps values of shape (n,), in the column's own units, to shape (n, class_count).
    is_used
        False if the model ignores the column.
    is_integer, is_positive
        Whether the support has only integers, or only positive values.
    to_normal_scale
        Maps values to the scale on which they are assumed to be normal, if there is one.
    """

    column_index: int
    family: str
    log_density: Callable[[Array], Array]
    is_used: bool = True
    is_integer: bool = False
    is_positive: bool = False
    to_normal_scale: Callable[[Array], Array] | None = None


@dataclass(frozen=True, eq=False)
class DiscreteDistribution:
    """The class-conditional probabilities of a categorical, binned or binary column.

    Attributes
    ----------
    log_probs
        Shape (class_count, category_count). An impossible category has `-inf`.
    codes
        The category index of each row of the described table, or NaN if missing or unseen.
    """

    column_index: int
    family: str
    categories: list[str]
    log_probs: Array
    codes: Array


@dataclass(frozen=True, eq=False)
class TermDistribution:
    """The class-conditional term probabilities of a text column or a block of counts.

    `get_probabilities` takes n terms if the likelihood has a tokenizer, and otherwise n column
    indices. It returns shape (class_count, n).
    """

    family: str
    term_count: int
    get_probabilities: Callable[[Sequence[Any]], Array]


type ClassConditional = NumericDistribution | DiscreteDistribution | TermDistribution


@dataclass(frozen=True, eq=False)
class ConditionalTable:
    """The probabilities of a column's categories, given its parents and the class.

    Each array has one row per observed combination of a column and its parents.

    Attributes
    ----------
    members, codes
        Column indices and category indices: the child first, then its parents, padded with -1.
    counts, totals, log_probs
        By class: the combination's weight, its parents' weight, and the smoothed estimate.
    categories
        The display labels of each column's categories.
    """

    members: Array
    codes: Array
    counts: Array
    totals: Array
    log_probs: Array
    categories: list[list[str]]
