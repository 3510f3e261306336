"""Predicting the lines of a binary stream as they arrive."""

from collections.abc import Iterator, Mapping
from io import BufferedIOBase
from typing import Any, BinaryIO, NamedTuple, cast

import polars as pl

from tallybayes.diagnostics import Diagnostic
from tallybayes.exceptions import InputError
from tallybayes.jobs.drift import DriftMonitor
from tallybayes.jobs.models import ModelSource, is_text_model, resolve_model
from tallybayes.jobs.prediction import predict_frame, predict_input
from tallybayes.model.model import Model
from tallybayes.tables import DEFAULT_READ_OPTIONS, ReadOptions
from tallybayes.tables.limits import MAX_CELL_BYTES

_MAX_LINE_BYTES = 4 * MAX_CELL_BYTES
_READ_BYTES = 1 << 20


class LinePredictions(NamedTuple):
    """The predictions for the lines that arrived together.

    If `is_text_input`, each line was one text, and `table` has only the predicted columns.
    """

    table: pl.DataFrame
    diagnostics: list[Diagnostic]
    is_text_input: bool


def predict_lines(
    model: ModelSource,
    stream: BinaryIO,
    options: ReadOptions = DEFAULT_READ_OPTIONS,
    rule: Mapping[str, Any] | None = None,
    allow_drift: bool = False,
) -> Iterator[LinePredictions]:
    """Yield predictions for the complete lines of `stream`, without waiting for later lines.

    For a text model, each line is a text unless `options.header` is set. Otherwise the lines are
    CSV or JSON Lines. Each diagnostic is reported once. Drift is judged on all rows so far, before
    the latest ones are yielded.
    """
    model = resolve_model(model, rule)
    if is_text_model(model) and not options.header:
        predict_frame(model, [""])  # loads the kernels before the first line arrives
        for texts, diagnostics in iter_text_batches(stream, options):
            yield LinePredictions(predict_frame(model, texts), diagnostics, is_text_input=True)
        return

    monitor = DriftMonitor(model, allow_drift)
    reported_identities: set[object] = set()
    for line_offset, content in _iter_table_batches(stream, model, options):
        try:
            table, diagnostics = predict_input(model, content, options, monitor)
        except InputError as error:
            if line_offset <= 1 or error.message.key == "drift.stopped":
                raise
            raise InputError(
                "jobs.error_in_stream", reason=error.message, line=line_offset + 1
            ) from None
        new_diagnostics = [
            diagnostic
            for diagnostic in diagnostics
            if _get_identity(diagnostic) not in reported_identities
        ]
        reported_identities.update(map(_get_identity, new_diagnostics))
        yield LinePredictions(table, new_diagnostics, is_text_input=False)


def iter_text_batches(
    stream: BinaryIO, options: ReadOptions
) -> Iterator[tuple[list[str], list[Diagnostic]]]:
    """Yield the available lines as texts, with a diagnostic at the first undecodable one."""
    encoding = options.encoding or "utf-8"
    has_reported = False
    for lines in _iter_line_batches(stream, options):
        # One undecodable message must not stop a long-running filter.
        decoded_lines = (line.decode(encoding, "replace") for line in lines)
        texts = [line.removeprefix("\ufeff").removesuffix("\r") for line in decoded_lines]
        diagnostics = []
        if not has_reported and any("\ufffd" in text for text in texts):
            diagnostics.append(Diagnostic("jobs.encoding"))
            has_reported = True
        yield texts, diagnostics


def _get_identity(diagnostic: Diagnostic) -> object:
    # The counts in a drift diagnostic change with every line.
    is_cumulative = diagnostic.key.startswith("drift.")
    return (diagnostic.key, diagnostic.column) if is_cumulative else diagnostic.text


def _iter_line_batches(stream: BinaryIO, options: ReadOptions) -> Iterator[list[bytes]]:
    """Yield the complete lines that are available, without their line feeds."""
    if b"\n".decode(options.encoding or "utf-8", "replace") != "\n":
        raise InputError("jobs.line_encoding", encoding=options.encoding)
    partial_line = bytearray()
    # Unlike `read`, `read1` returns as soon as any bytes are available.
    while chunk := cast("BufferedIOBase", stream).read1(_READ_BYTES):
        complete_lines, line_feed, remainder = chunk.rpartition(b"\n")
        if line_feed:
            yield (bytes(partial_line) + complete_lines).split(b"\n")
            partial_line.clear()
        partial_line += remainder
        if len(partial_line) > _MAX_LINE_BYTES:
            raise InputError("jobs.line_too_long", limit=_MAX_LINE_BYTES >> 20)
    if partial_line:
        yield [bytes(partial_line)]


def _iter_table_batches(
    stream: BinaryIO, model: Model, options: ReadOptions
) -> Iterator[tuple[int, bytes]]:
    """Yield the number of preceding lines, and the available complete rows under the header."""
    has_header = options.header
    if has_header is None:
        has_header = model.metadata.input_schema.get("header", True)
    header: list[bytes] | None = None
    pending_lines: list[bytes] = []
    line_offset = 0
    quote_count = 0
    is_json = False
    for lines in _iter_line_batches(stream, options):
        if header is None:
            is_json = lines[0].lstrip(b"\xef\xbb\xbf \t").startswith(b"{")
            line_offset = 1 if has_header and not is_json else 0
            header = lines[:line_offset]
            del lines[:line_offset]
        pending_lines += lines
        if not is_json:
            quote_count += sum(line.count(b'"') for line in lines)
        is_inside_quotes = quote_count % 2 == 1
        if not is_inside_quotes and any(map(bytes.strip, pending_lines)):
            yield line_offset, b"\n".join([*header, *pending_lines, b""])
            line_offset += len(pending_lines)
            pending_lines = []
    if any(map(bytes.strip, pending_lines)):
        yield line_offset, b"\n".join([*(header or ()), *pending_lines, b""])
