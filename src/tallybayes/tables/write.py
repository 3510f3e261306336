"""Writing tables atomically, safely for spreadsheets, and never over an input."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

import polars as pl
from polars.io.plugins import register_io_source

from tallybayes.diagnostics import Diagnostic
from tallybayes.exceptions import InputError
from tallybayes.tables.column_names import deduplicate_names, make_unique_name
from tallybayes.tables.read import read_raw_table
from tallybayes.tables.schema import ReadRequest
from tallybayes.tables.sources import Chunk, Source, parse_sqlite_url
from tallybayes.tables.write_excel import MAX_SHEET_ROWS, serialize_workbook, to_scalar_column
from tallybayes.utils.files import (
    FilePath,
    check_output_is_not_input,
    expand_user,
    make_scratch_directory,
    write_atomically,
)
lazy from tallybayes.tables.chunks import FilePartition, iter_chunks
lazy from tallybayes.tables.large_files import scan_parquet_file

_OUTPUT_SUFFIXES = (".csv", ".xlsx", ".parquet", ".jsonl")
_PREDICTION_COLUMN = "predicted"
_FORMULA_PREFIX = r"^(\s*[=+\-@＝＋－＠]|[\t\r])"
_NUMBER_OR_DASHES = r"^\s*([-+]?[0-9.,]*([0-9][eE][-+]?[0-9]+)?%?|-+)\s*$"


def write_table(frame: pl.DataFrame, path: FilePath, *, inputs: Iterable[Source] = ()) -> None:
    """Write `frame` atomically, in the format of the suffix. `path` must not be in `inputs`."""
    suffix = check_output_suffix(path)
    check_not_input(path, inputs)
    with translate_write_errors(path), write_atomically(path) as stream:
        _check_replaced_table(path, frame.columns)
        if suffix == ".parquet":
            frame.write_parquet(stream)
        else:
            _write_frames(iter([frame]), path, stream)


def write_part(frame: pl.DataFrame, scratch_directory: Path, position: tuple[int, int]) -> None:
    """Store rows for `join_parts`.

    `position` is the file index and the chunk offset. It names the part, so a retried task
    overwrites its earlier output.
    """
    file_index, offset = position
    with (scratch_directory / f"{file_index:08}-{offset:020}.arrow").open("wb") as stream:
        frame.write_ipc(stream, compression="lz4")


def join_parts(scratch_directory: Path, path: FilePath) -> None:
    """Write the parts in `scratch_directory` as one table, with one part in memory at a time."""
    part_paths = sorted(scratch_directory.glob("*.arrow"))
    empty_frame = concat_frames([_read_empty_part(part_path) for part_path in part_paths])
    frames = (
        concat_frames([empty_frame, pl.read_ipc(part_path.read_bytes())])
        for part_path in part_paths
    )
    # With the temporary file in the scratch directory, a killed worker leaves no file behind.
    with write_atomically(path, scratch_directory) as stream:
        _check_replaced_table(path, empty_frame.columns)
        if check_output_suffix(path) == ".parquet":
            register_io_source(lambda *_: frames, schema=empty_frame.schema).sink_parquet(stream)
        else:
            _write_frames(frames, path, stream, scratch_directory)


def _check_replaced_table(path: FilePath, names: Sequence[str]) -> None:
    """Raise if predictions with the columns `names` would replace a table of other data."""
    target = expand_user(path)
    if _PREDICTION_COLUMN not in names or not target.is_file():
        return
    existing_names = _read_column_names(target)
    if len(existing_names) > 1 and _PREDICTION_COLUMN not in existing_names:
        raise InputError("common.output_is_other_table", path=path, column=_PREDICTION_COLUMN)


def _read_column_names(path: Path) -> list[str]:
    """Return the columns of a table, or an empty list if it is unreadable."""
    source: Source = path
    with suppress(InputError, pl.exceptions.PolarsError):
        match check_output_suffix(path):
            case ".parquet":
                return scan_parquet_file(str(path)).collect_schema().names()
            case ".csv" | ".jsonl":
                source = next(iter_chunks(FilePartition(str(path)), ReadRequest()), path)
        return read_raw_table(source, ReadRequest()).frame.columns
    return []


def _read_empty_part(part_path: Path) -> pl.DataFrame:
    with part_path.open("rb") as stream:
        return pl.DataFrame(schema=pl.read_ipc_schema(stream))


def _write_frames(
    frames: Iterator[pl.DataFrame],
    path: FilePath,
    stream: BinaryIO,
    scratch_directory: Path | None = None,
) -> None:
    match check_output_suffix(path):
        case ".xlsx":
            with (
                nullcontext(scratch_directory)
                if scratch_directory
                else make_scratch_directory(path)
            ) as directory:
                stream.write(serialize_workbook(_collect_sheet_rows(frames), directory))
        case ".csv":
            for index, frame in enumerate(frames):
                # Without a byte-order mark, Excel decodes the file in the system's encoding.
                is_first = index == 0
                escaped_frame = _escape_formulas(frame)
                escaped_frame.write_csv(stream, include_bom=is_first, include_header=is_first)
        case _:
            for frame in frames:
                to_json_compatible_frame(frame).write_ndjson(stream)


def _collect_sheet_rows(frames: Iterator[pl.DataFrame]) -> pl.DataFrame:
    """Concatenate `frames`, stopping as soon as they exceed the capacity of a sheet."""
    collected_frames = []
    row_count = 0
    for frame in frames:
        collected_frames.append(frame)
        row_count += frame.height
        if row_count > MAX_SHEET_ROWS:
            break
    return pl.concat(collected_frames)


def check_output_suffix(path: FilePath) -> str:
    """Return the lowercase suffix of `path`. Raise if it is not that of an output format."""
    suffix = Path(path).suffix.lower()
    if suffix not in _OUTPUT_SUFFIXES:
        raise InputError("tables.output.invalid_suffix", path=str(path), suffixes=_OUTPUT_SUFFIXES)
    return suffix


def check_not_input(path: FilePath, inputs: Iterable[Source]) -> None:
    """Raise if `path` is one of `inputs` under any name, or a file in an input directory."""
    for source in inputs:
        if not isinstance(source, bytes | Chunk) and (name := os.fspath(source)) != "-":
            check_output_is_not_input(path, parse_sqlite_url(name) or Path(name))


@contextmanager
def translate_write_errors(path: FilePath) -> Iterator[None]:
    """Convert OS errors, including those that Polars wraps, to an InputError about `path`."""
    try:
        yield
    except (OSError, pl.exceptions.ComputeError) as error:
        if wrapped_error := re.search(r"([^:]+) \(os error \d+\)", str(error)):
            reason = wrapped_error[1].strip()
        else:
            reason = getattr(error, "strerror", None) or str(error)
        if isinstance(error, PermissionError):  # on Windows, Excel locks the files it has open
            raise InputError("tables.output.denied", path=str(path), reason=reason) from error
        raise InputError("tables.output.failed", path=str(path), reason=reason) from error


def format_csv(frame: pl.DataFrame, header: bool = True) -> str:
    """Format `frame` as CSV, escaped against formula injection."""
    return _escape_formulas(frame).write_csv(include_header=header)


def to_json_compatible_frame(frame: pl.DataFrame) -> pl.DataFrame:
    """Convert columns that contain bytes to strings, because Polars' JSON writer panics on them."""
    return frame.with_columns(
        to_scalar_column(column) for column in frame if _contains_binary(column.dtype)
    )


def _contains_binary(dtype: object) -> bool:
    if isinstance(dtype, pl.Struct):
        return any(_contains_binary(field.dtype) for field in dtype.fields)
    if isinstance(dtype, pl.List | pl.Array):
        return _contains_binary(dtype.inner)
    return dtype == pl.Binary


def concat_frames(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Concatenate the rows of `frames`, with the union of their columns."""
    try:
        return pl.concat(frames, how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        reason = str(error).splitlines()[0]
        raise InputError("tables.output.incompatible_columns", reason=reason) from error


def add_columns(
    frame: pl.DataFrame, new_columns: pl.DataFrame
) -> tuple[pl.DataFrame, list[Diagnostic]]:
    """Append `new_columns`. Each one whose name is in `frame` is renamed, with a diagnostic."""
    used_names = {*frame.columns, *new_columns.columns}
    new_names = {}
    diagnostics = []
    for name in new_columns.columns:
        if name in frame:
            new_names[name] = make_unique_name(name, used_names)
            used_names.add(new_names[name])
            diagnostics.append(Diagnostic("tables.taken", name, {"name": new_names[name]}))
    return frame.hstack(new_columns.rename(new_names)), diagnostics


def _escape_formulas(frame: pl.DataFrame) -> pl.DataFrame:
    """Prefix an apostrophe to the names and the strings that a spreadsheet would evaluate."""
    names = _escape_column(pl.Series(frame.columns, dtype=pl.String)).to_list()
    if len(set(names)) < len(names):
        names = deduplicate_names(names)
    columns = [
        _escape_column(to_scalar_column(column)).alias(name)
        for column, name in zip(frame, names, strict=True)
    ]
    return pl.DataFrame(columns)


def _escape_column(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column
    is_formula = column.str.contains(_FORMULA_PREFIX)
    if not is_formula.any():
        return column
    is_formula &= ~column.str.contains(_NUMBER_OR_DASHES)
    return ("'" + column).zip_with(is_formula.fill_null(False), column).alias(column.name)
