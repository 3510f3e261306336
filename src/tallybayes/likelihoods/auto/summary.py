"""Summaries of the columns of `AutoNB`, from the counts of their finest splits."""

import numpy as np

from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.auto.codebook import FIRST_CODE, Codebook
from tallybayes.likelihoods.auto.splits import TreeSplit
from tallybayes.likelihoods.summary import CategorySummary, ColumnSummary, NumericSummary


def summarize_split(
    codebook: Codebook, split: TreeSplit, node_counts: Array, new_categories: dict[str, float]
) -> ColumnSummary:
    """Summarize the column of a root `split`. `new_categories` counts those added after `fit`."""
    branches = split.branches[FIRST_CODE:]
    if codebook.bin_edges is None:
        used_branches, group_indices = np.unique(branches, return_inverse=True)
        groups = dict(zip(codebook.categories, group_indices.tolist(), strict=True))
        groups |= {name: index for index, name in enumerate(new_categories, len(used_branches))}
        counts = np.append(node_counts[used_branches], list(new_categories.values()))
        categories = CategorySummary.from_groups(groups, counts)
        return categories.to_ordinal() if codebook.is_ordinal else categories
    cuts = np.flatnonzero(np.diff(branches))
    bin_branches = branches[[*cuts, -1]]
    bin_counts = node_counts[bin_branches] / np.bincount(bin_branches)[bin_branches]
    summary = NumericSummary.from_bins(codebook.bin_edges[cuts], bin_counts)
    if not summary.present_count:
        return summary
    # The codebook's outer bins are narrower than the split's, and share their rows evenly.
    outer_counts = bin_counts[[0, -1]] / np.bincount(branches)[bin_branches[[0, -1]]]
    outer_fraction = outer_counts.sum() / summary.present_count
    return summary.with_estimated_range(codebook.bin_edges, outer_fraction)
