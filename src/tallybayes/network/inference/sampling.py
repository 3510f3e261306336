"""Forward sampling, likelihood weighting and Gibbs sampling."""

import logging

import numpy as np
lazy import polars as pl
lazy from numpy.random import Generator

from tallybayes.exceptions import InputError
from tallybayes.i18n import Message
from tallybayes.kernels.jit import Array
from tallybayes.network.cpds import CPDSet, NetworkComponents
from tallybayes.network.graph import get_children
from tallybayes.network.variables import MISSING_CODE

MAX_SAMPLED_VALUE_COUNT = 2**28
_VALUES_PER_BATCH = 2**22
_MIN_BATCH_SIZE = 1000
_MIN_EFFECTIVE_SAMPLE_SIZE = 100

logger = logging.getLogger("tallybayes")


def sample_frame(network: NetworkComponents, row_count: int, seed: int | None) -> pl.DataFrame:
    """Draw `row_count` rows from the joint distribution, as state names."""
    variables, states, cpds = network
    max_row_count = MAX_SAMPLED_VALUE_COUNT // len(variables)
    if row_count > max_row_count:
        raise InputError("network.sampling.too_many_rows", count=row_count, limit=max_row_count)
    no_evidence = np.full(len(variables), MISSING_CODE)
    codes, _ = _sample_forward(cpds, no_evidence, row_count, np.random.default_rng(seed))
    flat_codes = pl.Series(codes.ravel("F").view(np.uint32))
    columns = []
    for index, (name, names) in enumerate(zip(variables, states, strict=True)):
        labels = pl.Series(str(name), list(names if names.is_numeric else map(str, names)))
        columns.append(labels[flat_codes.slice(index * row_count, row_count)])
    return pl.DataFrame(columns)


def estimate_marginals(cpds: CPDSet, evidence: Array, sample_count: int, seed: int | None) -> Array:
    """Estimate the concatenated posteriors of all variables by likelihood weighting."""
    rng = np.random.default_rng(seed)
    # The sums are relative to the largest weight so far, which prevents underflow.
    max_log_weight = -np.inf
    weighted_counts = np.zeros(sum(cpds.cardinalities))
    weight_sum = 0.0
    squared_weight_sum = 0.0
    batch_size = max(_VALUES_PER_BATCH // len(evidence), _MIN_BATCH_SIZE)
    for start in range(0, sample_count, batch_size):
        row_count = min(batch_size, sample_count - start)
        codes, log_weights = _sample_forward(cpds, evidence, row_count, rng)
        new_max_log_weight = max(max_log_weight, log_weights.max())
        if new_max_log_weight == -np.inf:
            continue
        scale = np.exp(max_log_weight - new_max_log_weight)
        max_log_weight = new_max_log_weight
        weights = np.exp(log_weights - max_log_weight)
        batch_counts = [
            np.bincount(codes[:, variable], weights, cardinality)
            for variable, cardinality in enumerate(cpds.cardinalities)
        ]
        weighted_counts = weighted_counts * scale + np.concatenate(batch_counts)
        weight_sum = weight_sum * scale + weights.sum()
        squared_weight_sum = squared_weight_sum * scale**2 + weights @ weights
    if not weight_sum:
        raise InputError("network.sampling.zero_weights", count=sample_count)
    effective_size = float(weight_sum**2 / squared_weight_sum)
    if effective_size < _MIN_EFFECTIVE_SAMPLE_SIZE:
        logger.warning(
            Message("network.sampling.low_effective_size", count=sample_count, size=effective_size)
        )
    cardinalities = np.array(cpds.cardinalities)
    totals = np.add.reduceat(weighted_counts, cardinalities.cumsum() - cardinalities)
    marginals: Array = weighted_counts / totals.repeat(cardinalities)
    return marginals


def run_gibbs_sweep(cpds: CPDSet, codes: Array, missing_mask: Array, rng: Generator) -> None:
    """Resample the entries of `codes` under `missing_mask` in place. `cpds` must be positive."""
    for variable, children in enumerate(get_children(cpds.parents)):
        row_indices = np.flatnonzero(missing_mask[:, variable])
        if not len(row_indices):
            continue
        states = np.arange(cpds.cardinalities[variable])
        log_probabilities = np.zeros((len(row_indices), len(states)))
        for child in (variable, *children):
            cell_indices = tuple(
                states if member == variable else codes[row_indices, member, None]
                for member in cpds.get_family(child)
            )
            log_probabilities += np.log(cpds.arrays[child][cell_indices])
        weights = np.exp(log_probabilities - log_probabilities.max(axis=1, keepdims=True))
        codes[row_indices, variable] = _sample_states(weights, np.arange(len(row_indices)), rng)


def _sample_forward(
    cpds: CPDSet, evidence: Array, row_count: int, rng: Generator
) -> tuple[Array, Array]:
    """Return samples with the evidence clamped, and the log-likelihood of the evidence in each."""
    codes = np.empty((row_count, len(evidence)), np.int32, order="F")
    log_weights = np.zeros(row_count)
    for variable in cpds.topological_order:
        cpd_rows = cpds.arrays[variable].reshape(-1, cpds.cardinalities[variable])
        row_indices = np.zeros(row_count, np.intp)
        for parent in cpds.parents[variable]:
            row_indices *= cpds.cardinalities[parent]
            row_indices += codes[:, parent]
        if evidence[variable] < 0:
            codes[:, variable] = _sample_states(cpd_rows, row_indices, rng)
        else:
            codes[:, variable] = evidence[variable]
            with np.errstate(divide="ignore"):
                log_weights += np.log(cpd_rows[:, evidence[variable]])[row_indices]
    return codes, log_weights


def _sample_states(weights: Array, row_indices: Array, rng: Generator) -> Array:
    """Draw one state from each of `weights[row_indices]`, by binary search of the inverse CDF.

    A state of weight 0 is never drawn.
    """
    state_count = weights.shape[1]
    cumulative = weights.cumsum(axis=1)
    thresholds = rng.random(len(row_indices))
    thresholds *= cumulative[:, -1].take(row_indices)
    step = state_count // 2
    states: Array = (thresholds >= cumulative[:, step - 1].take(row_indices)) * np.int32(step)
    remaining_count = state_count - step
    while remaining_count > 1:
        step = remaining_count // 2
        midpoints = cumulative.ravel()[step - 1 :].take(row_indices * state_count + states)
        states += (thresholds >= midpoints) * np.int32(step)
        remaining_count -= step
    return states
