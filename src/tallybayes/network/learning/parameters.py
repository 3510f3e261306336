"""Parameter learning: counts plus a Dirichlet prior, and EM for missing values."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from tallybayes.exceptions import InputError
from tallybayes.i18n import Message, Parameter
from tallybayes.kernels.jit import Array
from tallybayes.kernels.joint_counts import compute_joint_counts
from tallybayes.network.cpds import CPDSet, check_cpd_sizes
from tallybayes.network.graph import ParentLists
from tallybayes.network.inference.batches import VariableSet, group_rows, run_groups
from tallybayes.network.inference.junction_tree import JunctionTree
from tallybayes.network.validation import (
    MAX_PARAMETER_VALUE,
    validate_integer,
    validate_positive,
    validate_seed,
)
from tallybayes.network.variables import Name, NameIndex
from tallybayes.preprocessing.encoding import factorize_combinations

type Alpha = float | Mapping[Name, ArrayLike] | None
type Pseudocounts = float | Array  # a scalar, or one value per entry of `CPDSet.values`

logger = logging.getLogger("tallybayes")


@dataclass(frozen=True)
class EstimationParams:
    """The arguments of `BayesianNetwork.fit` that control estimation."""

    alpha: Alpha
    ess: float | None
    max_iter: int
    tol: float
    seed: int | None

    @classmethod
    def from_arguments(
        cls, alpha: Alpha, ess: float | None, max_iter: int, tol: float, seed: int | None
    ) -> Self:
        """Validate the EM arguments. The prior is validated once the CPD shapes are known."""
        max_iter = validate_integer("max_iter", max_iter, 1)
        return cls(alpha, ess, max_iter, validate_positive("tol", tol), validate_seed(seed))


def learn_cpds(
    variables: NameIndex,
    parents: ParentLists,
    cardinalities: Sequence[int],
    codes: Array,
    weights: Array | None,
    params: EstimationParams,
) -> CPDSet:
    """Estimate the CPDs of a structure: in closed form, or by EM if `codes` has missing values."""
    check_cpd_sizes(variables, parents, cardinalities)
    counts = count_families(codes, parents, cardinalities, weights)
    prior = _build_prior(variables, counts, params.alpha, params.ess)
    if codes.min() >= 0:
        return estimate_cpds(counts, prior)
    weights = np.ones(len(codes)) if weights is None else weights
    return _run_em(_initialize_em(counts, params.seed), prior, codes, weights, params)


def count_families(
    codes: Array, parents: ParentLists, cardinalities: Sequence[int], weights: Array | None = None
) -> CPDSet:
    """Count the joint states of each family, over the rows that observe all of its members."""
    counts = []
    for child, child_parents in enumerate(parents):
        family = (*child_parents, child)
        shape = [cardinalities[member] for member in family]
        counts.append(compute_joint_counts(codes, family, shape, weights))
    return CPDSet(parents, cardinalities, np.concatenate(counts, axis=None))


def compute_bdeu_prior(counts: CPDSet, ess: float) -> Array:
    """Spread the equivalent sample size `ess` uniformly over the cells of each CPD."""
    cell_counts = np.diff(counts.offsets)
    prior: Array = (ess / cell_counts).repeat(cell_counts)
    return prior


def estimate_cpds(counts: CPDSet, prior: Pseudocounts) -> CPDSet:
    """Normalize each row of `counts + prior`. A row of zeros becomes uniform."""
    values = counts.values + prior
    sums, lengths = counts.sum_rows(values)
    if np.count_nonzero(sums) < len(sums):
        values += (sums == 0).repeat(lengths)
        sums = np.where(sums, sums, lengths)
    return CPDSet(counts.parents, counts.cardinalities, values / sums.repeat(lengths))


def _build_prior(
    variables: NameIndex, counts: CPDSet, alpha: Alpha, ess: float | None
) -> Pseudocounts:
    if ess is not None:
        if alpha is not None:
            raise InputError("network.learning.alpha_and_ess")
        return compute_bdeu_prior(counts, validate_positive("ess", ess))
    if alpha is None:
        return 1.0
    if isinstance(alpha, int | float) and 0 <= alpha <= MAX_PARAMETER_VALUE:
        return alpha
    prior = replace(counts, values=np.ones(len(counts.values)))
    alphas = alpha if isinstance(alpha, Mapping) else dict.fromkeys(variables, alpha)
    for name, value in alphas.items():
        variable = variables.get_index(name)
        array = prior.arrays[variable]
        try:
            array[:] = np.broadcast_to(np.asarray(value, np.float64), array.shape)
        except TypeError, ValueError:
            raise InputError(
                "network.learning.alpha_shape", variable=variables[variable], shape=array.shape
            ) from None
        if not 0 <= array.min() <= array.max() <= MAX_PARAMETER_VALUE:
            raise InputError(
                "network.learning.alpha_range", maximum=MAX_PARAMETER_VALUE, value=value
            )
    return prior.values


def _initialize_em(counts: CPDSet, seed: int | None) -> CPDSet:
    """Return positive CPDs, since EM never leaves 0. Noise breaks the symmetry of latent states."""
    rng = np.random.default_rng(seed)
    pseudocounts = [
        np.ones(array.size) if array.any() else rng.uniform(0.2, 1, array.size)
        for array in counts.arrays
    ]
    return estimate_cpds(counts, np.concatenate(pseudocounts))


def _run_em(
    cpds: CPDSet, prior: Pseudocounts, codes: Array, weights: Array, params: EstimationParams
) -> CPDSet:
    """Iterate from `cpds` until the log posterior per row improves by less than `params.tol`."""
    # Complete rows are counted once. The E-step covers only the distinct incomplete rows.
    is_complete = (codes >= 0).all(axis=1)
    complete_counts = count_families(codes, cpds.parents, cpds.cardinalities, weights * is_complete)
    incomplete_codes = codes[~is_complete]
    example_rows, row_ids = factorize_combinations(incomplete_codes.T)
    unique_codes = incomplete_codes[example_rows]
    unique_weights = np.bincount(row_ids, weights[~is_complete])
    fixed_counts = complete_counts.values + prior
    is_counted = fixed_counts > 0

    def build_tree(always: VariableSet, sometimes: VariableSet, run_count: int) -> JunctionTree:
        return JunctionTree(
            cpds,
            range(codes.shape[1]),
            always_observed=always,
            sometimes_observed=set(sometimes),
            marginal_kind="families",
            run_count=run_count,
        )

    groups = group_rows(unique_codes, build_tree)
    previous_objective = -np.inf
    for iteration in range(params.max_iter):
        result = run_groups(cpds, groups, unique_codes, unique_weights)
        objective = float(result.log_evidence @ unique_weights)
        objective += float(fixed_counts[is_counted] @ np.log(cpds.values[is_counted]))
        cpds = estimate_cpds(complete_counts, result.marginals + prior)
        if iteration and objective - previous_objective < params.tol * weights.sum():
            return cpds
        previous_objective = objective
    max_iter = Parameter("max_iter", params.max_iter)
    logger.warning(Message("network.learning.em_not_converged", max_iter=max_iter))
    return cpds
