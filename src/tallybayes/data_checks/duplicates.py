"""Detecting rows with equal features: duplicates and conflicting labels."""

import numpy as np
import polars as pl

from tallybayes.diagnostics import Diagnostic

_MAX_KEY_CANDIDATES = 50
_KEY_COLUMN_COUNT = 2


def check_duplicates(
    features: pl.DataFrame, labels: pl.Series, sample: pl.DataFrame
) -> list[Diagnostic]:
    """Report duplicate rows and conflicting labels. `sample` has some rows of `features`."""
    # Only rows that are equal in the columns of highest cardinality need to be hashed in full.
    candidate_names = sample.columns[:_MAX_KEY_CANDIDATES]
    key_names = sorted(candidate_names, key=lambda name: -sample[name].n_unique())
    is_candidate = _get_duplicate_mask(features[key_names[:_KEY_COLUMN_COUNT]].hash_rows())
    if not is_candidate.any():
        return []
    candidates = pl.DataFrame(
        {"hash": features.filter(is_candidate).hash_rows(), "label": labels.filter(is_candidate)}
    )
    groups = candidates.group_by("hash").agg(size=pl.len(), label_count=pl.col("label").n_unique())
    diagnostics = []
    if count := int((groups["size"] - groups["label_count"]).sum()):
        diagnostics.append(Diagnostic("data_checks.repeated_rows", details={"count": count}))
    if count := int(groups.filter(pl.col("label_count") > 1)["size"].sum()):
        diagnostics.append(Diagnostic("data_checks.conflicting_labels", details={"count": count}))
    return diagnostics


def _get_duplicate_mask(hashes: pl.Series) -> pl.Series:
    """Return `hashes.is_duplicated()`, or an empty mask if all hashes are unique.

    Sorting is faster than that method when nearly all hashes are unique.
    """
    sorted_hashes = np.sort(hashes.to_numpy())
    duplicates = pl.Series(sorted_hashes[1:][sorted_hashes[1:] == sorted_hashes[:-1]])
    if duplicates.is_empty():
        return pl.Series(dtype=pl.Boolean)
    return hashes.is_in(duplicates.unique().implode())
