"""Decomposable structure scores (BIC, BDeu and K2), in nats."""

import math
from collections.abc import Sequence

import numpy as np

from tallybayes.kernels.jit import Array
from tallybayes.kernels.joint_counts import BitPackedCodes, compute_joint_counts
from tallybayes.kernels.structure_search import BDEU, BIC, K2, compute_score_deltas

SCORE_CODES = {"bic": BIC, "bdeu": BDEU, "k2": K2}
MAX_FAMILY_CELL_COUNT = 2**18  # a search never creates a larger CPD
_MAX_CACHED_DELTA_COUNT = 2**24
_NO_COLUMNS = np.empty(0, np.int64)


class FamilyScorer:
    """Computes and caches the score changes of single-edge edits, on complete data.

    `score_removals=False` skips the deltas of removing a parent, which K2 does not need.
    """

    def __init__(
        self,
        codes: Array,
        cardinalities: Sequence[int],
        score: str,
        ess: float,
        score_removals: bool = True,
    ) -> None:
        self.codes = codes
        self.cardinalities = cardinalities
        self._score_removals = score_removals
        # BIC's penalty per free parameter, or BDeu's equivalent sample size.
        hyperparameter = math.log(len(codes)) / 2 if score == "bic" else float(ess)
        self._score_spec = SCORE_CODES[score], hyperparameter
        self._cardinality_array = np.array(cardinalities, np.int64)
        self._max_cardinality = max(cardinalities)
        self._cache: dict[tuple[int, frozenset[int]], Array] = {}
        self._packed = BitPackedCodes(codes, cardinalities)
        all_columns = range(len(cardinalities))
        self._unpacked_columns = sorted(set(all_columns).difference(self._packed.columns.tolist()))
        self._constant_columns = [column for column in all_columns if cardinalities[column] == 1]

    def get_deltas(self, child: int, parents: frozenset[int]) -> Array:
        """Return, for each column, the score change of adding it to or removing it from `parents`.

        A column that cannot become a parent gets -inf.
        """
        if (deltas := self._cache.get((child, parents))) is None:
            if len(self._cache) * len(self.cardinalities) > _MAX_CACHED_DELTA_COUNT:
                self._cache.clear()
            deltas = self._compute_deltas([*sorted(parents), child])
            self._cache[child, parents] = deltas
        return deltas

    def _compute_deltas(self, family: list[int]) -> Array:
        cardinalities = self.cardinalities
        packed = self._packed
        deltas = np.empty(len(cardinalities))
        cell_count = math.prod([cardinalities[member] for member in family])
        limit = MAX_FAMILY_CELL_COUNT // cell_count if cardinalities[family[-1]] > 1 else 0
        ineligible = {*self._constant_columns, *family}
        if limit < self._max_cardinality:
            ineligible.update(np.flatnonzero(self._cardinality_array > limit).tolist())
        removed_parents = np.array(family[:-1], np.int64) if self._score_removals else _NO_COLUMNS
        remaining_columns: Sequence[int] = self._unpacked_columns
        if (counts := packed.count_with_family(family)) is not None:
            compute_score_deltas(
                counts,
                packed.state_ranges,
                packed.columns,
                removed_parents,
                self._cardinality_array,
                self._score_spec,
                deltas,
            )
        else:
            remaining_columns = range(len(cardinalities))
            if len(removed_parents):
                self._score_unpacked(family, [], removed_parents, deltas)
        for column in remaining_columns:
            if column not in ineligible:
                self._score_unpacked(family, [column], _NO_COLUMNS, deltas)
        for column in ineligible.difference(removed_parents.tolist()):
            deltas[column] = -np.inf
        return deltas

    def _score_unpacked(
        self, family: list[int], added_parents: list[int], removed_parents: Array, deltas: Array
    ) -> None:
        """Write the `deltas` of `removed_parents` and of at most one of `added_parents`."""
        columns = family + added_parents
        shape = [self.cardinalities[column] for column in columns]
        added_state_count = shape[-1] if added_parents else 1
        counts = compute_joint_counts(self.codes, columns, shape)
        compute_score_deltas(
            counts.reshape(-1, self.cardinalities[family[-1]], added_state_count),
            np.array([[0, added_state_count]]),
            np.array(added_parents, np.int64),
            removed_parents,
            self._cardinality_array,
            self._score_spec,
            deltas,
        )
