"""The specification of the computation that one junction tree performs."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

type MarginalKind = Literal["variables", "families"]


@dataclass(slots=True)
class TreeSpec:
    """Sum the product of the CPDs of `families` over all variables but `targets`.

    Attributes
    ----------
    cardinalities, cpd_offsets
        Those of the `CPDSet`.
    families
        The family of each variable whose CPD is a factor.
    always_observed
        Variables that every row observes. They index into the factors and are in no clique.
    sometimes_observed
        Variables that a row may observe. Each gets an indicator factor.
    targets
        The variables of the joint posterior at the root.
    marginal_kind
        Which marginals a distribute pass accumulates, or None for no such pass.
    """

    cardinalities: Sequence[int]
    cpd_offsets: Sequence[int]
    families: dict[int, tuple[int, ...]]
    always_observed: frozenset[int]
    sometimes_observed: Collection[int]
    targets: tuple[int, ...]
    marginal_kind: MarginalKind | None

    def get_free_variables(self, scope: Iterable[int]) -> frozenset[int]:
        """Return the variables of `scope` that are neither constant nor always observed."""
        cardinalities = self.cardinalities
        return frozenset(node for node in scope if cardinalities[node] > 1) - self.always_observed
