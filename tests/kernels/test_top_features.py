"""Heap-based selection of the top features, compared with a full sort."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tallybayes.likelihoods.top_features import rank_counts


def rank_by_sorting(counts, totals, max_count):
    """Return (class, feature, log-odds, z-score, shrunk log-odds) tuples, from the formula."""
    totals = np.broadcast_to(totals, counts.shape)
    ranking = []
    for k in range(len(counts)):
        candidates = []
        for j in range(counts.shape[1]):
            total = totals[k, j]
            other_total = totals[:, j].sum() - total
            if not (total and other_total):
                continue
            smoothing = 1 / min(total, other_total)
            rate = counts[k, j] / total + smoothing
            other_rate = np.delete(counts[:, j], k).sum() / other_total + smoothing
            log_odds = math.log(rate / other_rate)
            z = log_odds / math.sqrt(1 / (rate * total) + 1 / (other_rate * other_total))
            if log_odds > 1e-12:
                candidates.append((k, j, log_odds, z, log_odds * z**2 / (z**2 + 4)))
        ranking += sorted(candidates, key=lambda candidate: -candidate[-1])[:max_count]
    return ranking


@pytest.mark.parametrize("max_count", [1, 2, 7, 500])
@pytest.mark.parametrize("shape", [(1, 5), (2, 0), (2, 1), (3, 200), (9, 30)])
@pytest.mark.parametrize("has_feature_totals", [False, True])
def test_ranking_matches_stable_sort(max_count, shape, has_feature_totals):
    rng = np.random.default_rng(0)
    counts = np.asfortranarray(rng.poisson(rng.gamma(0.5, 3, shape)), float)
    counts[3:4] = 0  # a class without rows
    totals = counts.sum(axis=1, keepdims=True)
    if has_feature_totals:
        totals = totals * rng.integers(1, 3, shape)

    (ranking,) = rank_counts(counts, totals, max_count, lambda indices: indices.tolist())
    expected = rank_by_sorting(counts, totals, max_count)
    keys = list(zip(ranking.class_indices, ranking.features, strict=True))
    assert keys == [row[:2] for row in expected]
    metrics = np.transpose([ranking.log_odds, ranking.z_scores, ranking.ranking_scores])
    assert_allclose(metrics.ravel(), np.ravel([row[2:] for row in expected]))
