"""The column kinds, and the likelihood family that models each.

Importing this module also declares the families' records of the model file.
"""

from dataclasses import dataclass
from typing import Any, Literal

from tallybayes.exceptions import InputError, suggest_name
from tallybayes.likelihoods import auto, semi_naive  # noqa: F401 (they have no column kind)
from tallybayes.likelihoods.base import ColumnBlock, Likelihood
from tallybayes.likelihoods.categorical import CategoricalLikelihood
from tallybayes.likelihoods.counts import CountLikelihood
from tallybayes.likelihoods.gaussian import GaussianLikelihood
from tallybayes.likelihoods.kde import KernelDensityLikelihood
from tallybayes.likelihoods.text import TextLikelihood


@dataclass(frozen=True)
class ColumnKind:
    """A value of `MixedNB(columns=...)`.

    Attributes
    ----------
    likelihood_type
        The family. Its `from_block` builds the likelihoods of the columns of this kind.
    input_type
        How a file's cells are parsed.
    is_continuous
        Whether the values are real measurements, rather than counts, flags or categories.
    is_multivariate
        Whether several columns form one distribution, so that a single column is invalid.
    aliases
        Other accepted spellings of `name`.
    """

    name: str
    likelihood_type: type[Likelihood[Any]]
    input_type: Literal["number", "category", "text"] = "number"
    is_continuous: bool = False
    is_multivariate: bool = False
    aliases: tuple[str, ...] = ()


COLUMN_KINDS: dict[str, ColumnKind] = {
    kind.name: kind
    for kind in (
        ColumnKind("gaussian", GaussianLikelihood, is_continuous=True),
        ColumnKind("log", GaussianLikelihood, is_continuous=True, aliases=("lognormal",)),
        ColumnKind("box-cox", GaussianLikelihood, is_continuous=True, aliases=("boxcox",)),
        ColumnKind("yeo-johnson", GaussianLikelihood, is_continuous=True, aliases=("yeojohnson",)),
        ColumnKind("quantile", CategoricalLikelihood, is_continuous=True, aliases=("binned",)),
        ColumnKind("mdl", CategoricalLikelihood, is_continuous=True),
        ColumnKind("kde", KernelDensityLikelihood, is_continuous=True),
        ColumnKind("bernoulli", CountLikelihood),
        ColumnKind("poisson", CountLikelihood),
        ColumnKind("counts", CountLikelihood, is_multivariate=True, aliases=("multinomial",)),
        ColumnKind("categorical", CategoricalLikelihood, input_type="category"),
        ColumnKind("text", TextLikelihood, input_type="text"),
    )
}


def parse_kind(value: object) -> str:
    """Return the canonical name of the column kind that a user wrote as `value`.

    >>> parse_kind("Box_Cox"), parse_kind("lognormal")
    ('box-cox', 'log')
    """
    name = str(value).lower().replace("_", "-")
    if name in COLUMN_KINDS:
        return name
    for kind in COLUMN_KINDS.values():
        if name in kind.aliases:
            return kind.name
    suggestion = suggest_name(value, COLUMN_KINDS)
    raise InputError("likelihoods.unknown_kind", kind=value, suggestion=suggestion)


def get_column_kind(name: str) -> ColumnKind:
    """Return the registry entry of a canonical kind `name`."""
    return COLUMN_KINDS[name]


def build_likelihoods(block: ColumnBlock) -> list[Likelihood[Any]]:
    """Return the likelihoods of `block` in the family that is registered for its kind."""
    return list(COLUMN_KINDS[block.kind].likelihood_type.from_block(block))
