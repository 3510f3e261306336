"""A job's input as a batch source: one table in memory, streamed files, or files on a cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path

from tallybayes.exceptions import InputError, NoRowsError
from tallybayes.i18n import Message
from tallybayes.jobs.dataset import Dataset
from tallybayes.jobs.prefetch import prefetch_items
from tallybayes.jobs.schema import DatasetSchema
from tallybayes.tables import Chunk, ReadRequest, Source
from tallybayes.tables.chunks import FilePartition, iter_chunks, partition_file
from tallybayes.tables.large_files import find_streamed_files
from tallybayes.training.batch_sources import BatchSource, KeyedBatches
from tallybayes.training.executors import Executor
from tallybayes.utils.files import expand_user
from tallybayes.utils.progress import ProgressTracker
lazy from tallybayes.training.cluster import connect_cluster

type InputData = Source | tuple[str, ...]  # a tuple holds several paths or globs
type _BatchReader = Callable[[Source], Dataset]


@dataclass(frozen=True)
class _InputPartition:
    """A part of one file. The file spans `start_fraction` to `end_fraction` of the input."""

    file_index: int
    file_partition: FilePartition
    start_fraction: float
    end_fraction: float


@dataclass
class JobInput:
    """The resolved input of a job. Unless `is_streamed`, `sources` has exactly one item."""

    sources: Sequence[Source]
    is_streamed: bool
    executor: Executor = field(default_factory=Executor)
    _partitions: list[_InputPartition] = field(default_factory=list, init=False)

    def create_batch_source(self, schema: DatasetSchema) -> BatchSource[Dataset]:
        """Return the batches of the input, parsed with `schema`."""
        if not self.is_streamed:
            return BatchSource.from_batch(schema.read_dataset(self.sources[0]))
        partitions = self._get_partitions(schema.request)
        read_partition = partial(_read_partition, schema)
        return BatchSource(partitions, read_partition, self.executor, shows_progress=True)

    def iter_datasets(self, schema: DatasetSchema, stage: Message) -> Iterator[Dataset]:
        """Yield the batches of the input in this process. Raises `InputError` if it has no rows."""
        has_rows = False
        for dataset in self.create_batch_source(schema).iter_batches(stage):
            has_rows = True
            yield dataset
        if not has_rows:
            raise self.make_no_rows_error()

    def process_first_batch[R](
        self, request: ReadRequest, read: _BatchReader, function: Callable[[Dataset], R]
    ) -> R:
        """Return `function` of the first streamed batch with rows, computed on the executor."""
        partitions = self._get_partitions(request)
        task = partial(_process_first_batch, partitions, request, read, function)
        result = self.executor.call(task)
        if result is None:
            raise self.make_no_rows_error()
        return result

    def make_no_rows_error(self) -> InputError:
        """Return the error for streamed files that are all empty."""
        return InputError("jobs.no_rows", source=self.sources[0])

    def _get_partitions(self, request: ReadRequest) -> list[_InputPartition]:
        """Return one partition per file, or several on a cluster. Later passes reuse them."""
        if self._partitions:
            return self._partitions
        paths = [str(source) for source in self.sources]
        if self.executor.is_remote:
            partitions_by_file = self.executor.map(partial(partition_file, request=request), paths)
        else:
            partitions_by_file = [[FilePartition(path)] for path in paths]
        offsets = list(accumulate(map(_get_progress_weight, paths), initial=0))
        fraction_ranges = list(pairwise(offset / offsets[-1] for offset in offsets))
        self._partitions = [
            _InputPartition(file_index, file_partition, *fraction_ranges[file_index])
            for file_index, file_partitions in enumerate(partitions_by_file)
            for file_partition in file_partitions
        ]
        return self._partitions


@contextmanager
def open_input(data: InputData, cluster: str | None = None) -> Iterator[JobInput]:
    """Resolve `data`. It is streamed if it is large, has several files, or `cluster` is set."""
    items = data if isinstance(data, tuple) else (data,)
    if cluster is None:
        paths = find_streamed_files(data)
        yield JobInput(items if paths is None else paths, is_streamed=paths is not None)
        return
    if not all(map(_is_file_path, items)):
        raise InputError("jobs.cluster_needs_files")
    patterns = tuple(str(expand_user(str(item)).absolute()) for item in items)
    with connect_cluster(cluster) as executor:
        paths = executor.call(partial(find_streamed_files, patterns))
        yield JobInput(paths or [], is_streamed=True, executor=executor)


def _is_file_path(source: Source) -> bool:
    return not (isinstance(source, bytes | Chunk) or source == "-" or "://" in str(source))


def _get_progress_weight(path: str) -> int:
    file = Path(path)
    return 1 + (file.stat().st_size if file.is_file() else 0)


def _parse_chunks(
    chunks: Iterable[Chunk | str], read: _BatchReader
) -> Iterator[tuple[Chunk | str, Dataset]]:
    """Yield each chunk that has rows, with its dataset. A path stands for an unsplittable file."""
    for chunk in chunks:
        try:
            dataset = read(chunk)
        except NoRowsError:
            continue
        yield chunk, dataset


def _read_partition(
    schema: DatasetSchema, partition: _InputPartition, progress: ProgressTracker
) -> KeyedBatches[Dataset]:
    # Reading, parsing and the caller's work overlap on three threads.
    chunks = prefetch_items(iter_chunks(partition.file_partition, schema.request))
    fraction_width = partition.end_fraction - partition.start_fraction
    for chunk, dataset in prefetch_items(_parse_chunks(chunks, schema.read_dataset)):
        offset = chunk.offset if isinstance(chunk, Chunk) else 0
        yield (partition.file_index, offset), dataset
        file_fraction = chunk.progress if isinstance(chunk, Chunk) else 1.0
        progress.update(
            row_count=dataset.read_result.frame.height,
            fraction=partition.start_fraction + file_fraction * fraction_width,
        )


def _process_first_batch[R](
    partitions: list[_InputPartition],
    request: ReadRequest,
    read: _BatchReader,
    function: Callable[[Dataset], R],
) -> R | None:
    for partition in partitions:
        for _, dataset in _parse_chunks(iter_chunks(partition.file_partition, request), read):
            return function(dataset)
    return None
