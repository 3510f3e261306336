"""`BatchSource`: an input as partitions of batches, whether in memory, in files or on a cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol, Self

import polars as pl

from tallybayes.diagnostics import Diagnostic
from tallybayes.exceptions import CellError, InputError
from tallybayes.i18n import Message
from tallybayes.training.executors import Executor
from tallybayes.utils.progress import ProgressTracker, track_progress

# Names that cannot collide with a feature's. Arrow would truncate a name at a NUL.
LABEL_COLUMN = "\x01label"
WEIGHT_COLUMN = "\x01weight"

# The index of a file or partition, and an offset in it. Keys sort in input order.
type BatchKey = tuple[int, int]
type KeyedBatches[B] = Iterator[tuple[BatchKey, B]]


class Batch(Protocol):
    """Rows that fit in memory."""

    @property
    def features(self) -> pl.DataFrame:
        """The feature columns."""

    @property
    def labels(self) -> pl.Series:
        """The label of each row."""

    @property
    def weights(self) -> pl.Series | None:
        """The sample weight of each row, if any."""

    @property
    def diagnostics(self) -> Sequence[Diagnostic]:
        """The findings from parsing these rows."""

    def add_error_location(self) -> AbstractContextManager[None]:
        """Convert a `CellError` in `features` to an error with its location in the input."""


@dataclass(frozen=True)
class FrameBatch:
    """A batch in one frame, with its labels and weights in `LABEL_COLUMN` and `WEIGHT_COLUMN`.

    Attributes
    ----------
    row_offset
        The number of earlier rows in the partition, or None for a sample, whose row indices do not
        correspond to the input's.
    partition_index
        The partition to name in errors, if the input has several.
    """

    frame: pl.DataFrame
    row_offset: int | None = None
    partition_index: int | None = None
    diagnostics: Sequence[Diagnostic] = ()

    @classmethod
    def from_batch(cls, batch: Batch) -> Self:
        """Combine the features, labels and weights of `batch`."""
        columns = [batch.labels.alias(LABEL_COLUMN)]
        if batch.weights is not None:
            columns.append(batch.weights.alias(WEIGHT_COLUMN))
        return cls(batch.features.with_columns(columns))

    @property
    def features(self) -> pl.DataFrame:
        """The columns other than the labels and the weights."""
        return self.frame.drop(LABEL_COLUMN, WEIGHT_COLUMN, strict=False)

    @property
    def labels(self) -> pl.Series:
        """The label of each row."""
        return self.frame[LABEL_COLUMN]

    @property
    def weights(self) -> pl.Series | None:
        """The sample weight of each row, if any."""
        return self.frame[WEIGHT_COLUMN] if WEIGHT_COLUMN in self.frame else None

    @contextmanager
    def add_error_location(self) -> Iterator[None]:
        """Count the row of a `CellError` from the start of the partition."""
        try:
            yield
        except CellError as error:
            if self.row_offset is None:
                raise InputError(
                    "training.error_in_column", column=error.column, reason=error.reason
                ) from None
            error.row += self.row_offset
            if self.partition_index is None:
                raise
            raise InputError(
                "training.error_in_partition", partition=self.partition_index, reason=error.message
            ) from None


@dataclass(frozen=True)
class BatchSource[B: Batch]:
    """An input that can be read repeatedly, one batch at a time.

    Attributes
    ----------
    partitions
        Picklable descriptions of the parts of the input that can be read independently.
    read_partition
        A picklable function that yields the batches of one partition, and reports its progress.
    executor
        Where partitions are processed.
    is_in_memory
        Whether the input is a single batch that is already loaded.
    shows_progress
        Whether each pass displays a progress bar on a terminal.
    """

    partitions: Sequence[Any]
    read_partition: Callable[[Any, ProgressTracker], KeyedBatches[B]]
    executor: Executor = field(default_factory=Executor)
    is_in_memory: bool = False
    shows_progress: bool = False

    @classmethod
    def from_batch(cls, batch: B) -> Self:
        """Return the source of a table that is already in memory."""
        return cls([batch], _read_single_batch, is_in_memory=True)

    def iter_batches(self, stage: Message) -> Iterator[B]:
        """Yield all batches in order, in this process. `stage` labels the progress bar."""
        with self._track_progress(stage) as progress:
            for partition in self.partitions:
                for _, batch in self.read_partition(partition, progress):
                    yield batch

    def map_partitions[R](
        self, stage: Message, function: Callable[[KeyedBatches[B]], R]
    ) -> list[R]:
        """Return `function` of each partition's batches."""
        with self._track_progress(stage) as progress:
            return self.executor.map(self._bind(function, progress), self.partitions, progress)

    def map_reduce[T, R](
        self,
        stage: Message,
        function: Callable[[KeyedBatches[B]], T],
        merge: Callable[[Iterable[T]], T],
        finalize: Callable[[T], R],
    ) -> R:
        """Apply `function` to each partition's batches, then `merge` and `finalize` the results."""
        with self._track_progress(stage) as progress:
            task = self._bind(function, progress)
            return self.executor.map_reduce(task, self.partitions, merge, finalize, progress)

    def _bind[R](
        self, function: Callable[[KeyedBatches[B]], R], progress: ProgressTracker
    ) -> Callable[[Any], R]:
        if self.executor.is_remote:
            progress = ProgressTracker()  # workers have no terminal
        return partial(_process_partition, function, self.read_partition, progress)

    @contextmanager
    def _track_progress(self, stage: Message) -> Iterator[ProgressTracker]:
        if not self.shows_progress:
            yield ProgressTracker()
            return
        with track_progress() as progress:
            progress.update(stage, fraction=0.0)
            yield progress


def _read_single_batch[B](batch: B, progress: ProgressTracker) -> KeyedBatches[B]:
    yield (0, 0), batch


def _process_partition[P, B, R](
    function: Callable[[KeyedBatches[B]], R],
    read_partition: Callable[[P, ProgressTracker], KeyedBatches[B]],
    progress: ProgressTracker,
    partition: P,
) -> R:
    return function(read_partition(partition, progress))
