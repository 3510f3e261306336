"""A uniform random sample of bounded size that can be drawn in parallel and merged."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from tallybayes.kernels.jit import Array
from tallybayes.training.batch_sources import BatchKey

MAX_SAMPLE_ROW_COUNT = 200_000
MAX_SAMPLE_BYTES = 32 << 20


class _SampledRows(NamedTuple):
    """The rows of one batch whose random keys are below `threshold`."""

    random_keys: Array
    frame: pl.DataFrame
    byte_count: float
    threshold: float = 1.0

    def apply_threshold(self, threshold: float) -> _SampledRows:
        """Return the rows whose random keys are below `threshold`."""
        if threshold == self.threshold:
            return self
        keep_mask = self.random_keys < threshold
        frame = self.frame[np.flatnonzero(keep_mask)]
        if pl.String in frame.dtypes:
            # Copy the strings, which would otherwise keep the buffers of the full batch alive.
            frame = frame.with_columns(pl.col(pl.String) + "")
        return _SampledRows(self.random_keys[keep_mask], frame, frame.estimated_size(), threshold)


@dataclass
class Reservoir:
    """The rows whose random keys are below a threshold, which halves until the sample fits.

    A row's key depends only on its batch key and its index, so the sample is independent of the
    order in which batches are added or merged. `row_count` includes the rows that were not kept.
    """

    row_count: int = 0
    _threshold: float = 1.0
    _batches: dict[BatchKey, _SampledRows] = field(default_factory=dict)

    def add_rows(self, frame: pl.DataFrame, batch_key: BatchKey) -> None:
        """Add the rows of one batch to the population."""
        self.row_count += frame.height
        random_keys = np.random.default_rng(batch_key).random(frame.height)
        self._batches[batch_key] = _SampledRows(random_keys, frame, frame.estimated_size())
        self._enforce_limits()

    def merge(self, other: Reservoir) -> None:
        """Add the population of `other`, which is not modified."""
        self.row_count += other.row_count
        self._threshold = min(self._threshold, other._threshold)
        self._batches |= other._batches
        self._enforce_limits()

    def to_frame(self) -> pl.DataFrame:
        """Return the sample in input order. It has all rows if they are within the limits."""
        frames = [self._batches[batch_key].frame for batch_key in sorted(self._batches)]
        return pl.concat(frames, how="diagonal_relaxed", rechunk=True) if frames else pl.DataFrame()

    def _enforce_limits(self) -> None:
        while True:
            self._batches = {
                batch_key: rows.apply_threshold(self._threshold)
                for batch_key, rows in self._batches.items()
            }
            row_count = sum(len(rows.random_keys) for rows in self._batches.values())
            byte_count = sum(rows.byte_count for rows in self._batches.values())
            if row_count <= MAX_SAMPLE_ROW_COUNT and byte_count <= MAX_SAMPLE_BYTES:
                return
            self._threshold /= 2
