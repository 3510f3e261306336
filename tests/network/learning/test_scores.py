"""Score deltas, against the textbook formulas of BIC, BDeu and K2."""

import math
from collections import Counter

import numpy as np
import pytest

from tallybayes.network.learning.scores import FamilyScorer

ESS = 3
pytestmark = pytest.mark.parametrize("score", ["bic", "bdeu", "k2"])


def make_skewed_codes(row_count, cardinalities):
    uniform = np.random.default_rng(0).random((row_count, len(cardinalities)))
    return (uniform**3 * cardinalities).astype(np.int32, order="F")


def compute_reference_score(codes, cardinalities, child, parents, score):
    parents = list(parents)
    cell_counts = Counter((tuple(row[parents]), row[child]) for row in codes)
    row_counts = Counter(tuple(row[parents]) for row in codes)
    q = math.prod(cardinalities[parent] for parent in parents)
    r = cardinalities[child]
    if score == "bic":
        log_likelihood = sum(n * math.log(n / row_counts[j]) for (j, _), n in cell_counts.items())
        return log_likelihood - math.log(len(codes)) / 2 * q * (r - 1)
    alpha = ESS / (q * r) if score == "bdeu" else 1
    cell_terms = sum(math.lgamma(n + alpha) - math.lgamma(alpha) for n in cell_counts.values())
    row_terms = sum(
        math.lgamma(n + alpha * r) - math.lgamma(alpha * r) for n in row_counts.values()
    )
    return cell_terms - row_terms


def assert_deltas_match_reference(codes, cardinalities, child, parents, score):
    deltas = FamilyScorer(codes, cardinalities, score, ESS).get_deltas(child, frozenset(parents))
    before = compute_reference_score(codes, cardinalities, child, parents, score)
    for column in set(range(len(cardinalities))) - {child}:
        after = compute_reference_score(codes, cardinalities, child, parents ^ {column}, score)
        assert deltas[column] == pytest.approx(after - before)
    assert deltas[child] == -np.inf


def test_deltas_with_packed_and_unpacked_columns(score):
    cardinalities = [2, 30, 3, 2, 5]
    codes = make_skewed_codes(1500, cardinalities)
    for child, parents in (0, set()), (2, {0, 4}), (1, {3}), (3, {1}):
        assert_deltas_match_reference(codes, cardinalities, child, parents, score)


def test_deltas_without_packed_columns(score):
    cardinalities = [17, 18, 19, 20]
    codes = make_skewed_codes(900, cardinalities)
    assert_deltas_match_reference(codes, cardinalities, 1, {0, 3}, score)
