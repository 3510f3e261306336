"""Structure learning: parameter validation, dispatch on the method, and missing values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tallybayes.exceptions import InputError, suggest_name
from tallybayes.i18n import Parameter
from tallybayes.kernels.jit import Array
from tallybayes.network.cpds import check_cpd_size
from tallybayes.network.inference.sampling import run_gibbs_sweep
from tallybayes.network.learning.constraints import EdgeConstraints, iter_edges, to_parent_lists
from tallybayes.network.learning.independence import compute_independence_test
from tallybayes.network.learning.parameters import (
    EstimationParams,
    compute_bdeu_prior,
    count_families,
    estimate_cpds,
)
from tallybayes.network.learning.pc import run_pc_stable
from tallybayes.network.learning.scores import SCORE_CODES, FamilyScorer
from tallybayes.network.learning.search import run_hill_climbing, run_k2
from tallybayes.network.validation import validate_integer, validate_positive
from tallybayes.network.variables import Name, NameIndex
from tallybayes.preprocessing.input_table import InputTable

MAX_COLUMN_COUNT = 1000
_PARAMETERS_BY_METHOD = {
    "hill-climbing": ("score", "tabu"),
    "k2": ("score", "order"),
    "pc": ("significance", "max_given"),
}
_DEFAULT_TABU_LENGTH = 16
_DEFAULT_SIGNIFICANCE = 0.01
_DEFAULT_MAX_GIVEN = 3
_IMPUTATION_COUNT = 5
_SWEEPS_PER_IMPUTATION = 4


@dataclass(frozen=True)
class StructureParams:
    """The method-specific arguments of `learn_network`. None selects the default."""

    method: str
    score: str | None
    tabu: int | None
    order: Sequence[Name] | None
    significance: float | None
    max_given: int | None

    def __post_init__(self) -> None:
        if self.method not in _PARAMETERS_BY_METHOD:
            suggestion = suggest_name(self.method, _PARAMETERS_BY_METHOD)
            raise InputError(
                "network.learning.unknown_method", method=self.method, suggestion=suggestion
            )
        applicable_names = "method", *_PARAMETERS_BY_METHOD[self.method]
        for name, value in vars(self).items():
            if value is not None and name not in applicable_names:
                raise InputError(
                    "network.learning.not_applicable",
                    parameter=Parameter(name),
                    method=Parameter("method", self.method),
                )
        if self.score not in (None, *SCORE_CODES):
            suggestion = suggest_name(self.score, SCORE_CODES)
            raise InputError(
                "network.learning.unknown_score", score=self.score, suggestion=suggestion
            )


def check_table_shape(table: InputTable) -> None:
    """Raise `InputError` if `table` is empty or has too many columns for structure learning."""
    column_count = len(table.column_names)
    if not table.row_count or not 0 < column_count <= MAX_COLUMN_COUNT:
        raise InputError(
            "network.learning.invalid_shape",
            limit=MAX_COLUMN_COUNT,
            row_count=table.row_count,
            column_count=column_count,
        )


def learn_structure(
    columns: NameIndex,
    codes: Array,
    cardinalities: Sequence[int],
    constraints: EdgeConstraints,
    params: StructureParams,
    estimation_params: EstimationParams,
) -> list[list[int]]:
    """Return the learned parents of each column of `codes`."""
    for child, parents in enumerate(to_parent_lists(constraints.required)):
        if parents:
            check_cpd_size(columns[child], [cardinalities[node] for node in (*parents, child)])
    if params.method == "pc":
        significance = _DEFAULT_SIGNIFICANCE if params.significance is None else params.significance
        max_given = _DEFAULT_MAX_GIVEN if params.max_given is None else params.max_given
        adjacency = run_pc_stable(
            partial(compute_independence_test, codes, cardinalities),
            constraints,
            validate_positive("significance", significance, maximum=1),
            validate_integer("max_given", max_given, 0),
        )
        return to_parent_lists(adjacency)

    is_k2 = params.method == "k2"
    if is_k2:
        order = _validate_order(columns, params.order, constraints)
        run_search = partial(run_k2, constraints=constraints, order=order)
    else:
        tabu = _DEFAULT_TABU_LENGTH if params.tabu is None else params.tabu
        tabu = validate_integer("tabu", tabu, 0)
        run_search = partial(run_hill_climbing, constraints=constraints, max_tabu_length=tabu)
    score = params.score or ("k2" if is_k2 else "bic")
    ess = 1.0 if estimation_params.ess is None else validate_positive("ess", estimation_params.ess)

    def search_complete_data(complete_codes: Array) -> Array:
        scorer = FamilyScorer(complete_codes, cardinalities, score, ess, score_removals=not is_k2)
        return run_search(scorer)

    if codes.min() >= 0:
        return to_parent_lists(search_complete_data(codes))
    return _search_with_imputation(
        search_complete_data, codes, cardinalities, estimation_params.seed
    )


def _validate_order(
    columns: NameIndex, order: Sequence[Name] | None, constraints: EdgeConstraints
) -> list[int]:
    all_indices = list(range(len(columns)))
    indices = all_indices if order is None else columns.get_indices(order)
    if sorted(indices) != all_indices:
        raise InputError("network.learning.invalid_order", columns=list(columns))
    for child, parent in iter_edges(constraints.required):
        if indices.index(child) < indices.index(parent):
            raise InputError(
                "network.learning.edge_against_order", parent=columns[parent], child=columns[child]
            )
    return indices


def _search_with_imputation(
    search: Callable[[Array], Array], codes: Array, cardinalities: Sequence[int], seed: int | None
) -> list[list[int]]:
    """Alternate Gibbs imputation from the current network with `search`.

    Scores are comparable only on the same rows, so incomplete rows cannot be skipped per family.
    """
    rng = np.random.default_rng(seed)
    missing_mask = codes < 0
    imputed_codes = np.maximum(codes, 0, order="F")
    training_codes = codes  # the first estimate uses the observed values only
    parents: list[list[int]] = [[] for _ in cardinalities]
    for _ in range(_IMPUTATION_COUNT):
        for _ in range(_SWEEPS_PER_IMPUTATION):
            counts = count_families(training_codes, parents, cardinalities)
            cpds = estimate_cpds(counts, compute_bdeu_prior(counts, 1.0))
            run_gibbs_sweep(cpds, imputed_codes, missing_mask, rng)
            training_codes = imputed_codes
        parents = to_parent_lists(search(imputed_codes))
    return parents
