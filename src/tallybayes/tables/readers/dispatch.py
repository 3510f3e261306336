"""Detecting the format of a source and calling its reader."""

import re
from codecs import BOM_UTF8
from dataclasses import replace
from os.path import splitext
from pathlib import Path
from typing import Literal

from tallybayes.diagnostics import Diagnostic
from tallybayes.exceptions import suggest_name
from tallybayes.i18n import Message
from tallybayes.tables.locations import EmptyTableError, ReadError
from tallybayes.tables.readers.arff import read_arff
from tallybayes.tables.readers.content import (
    GZIP_MAGIC,
    FileContent,
    check_not_binary,
    decode_text,
    decompress_gzip,
    read_file_content,
    select_encoding,
    to_polars_source,
)
from tallybayes.tables.readers.database import SQLITE_MAGIC, read_database_server, read_sqlite
from tallybayes.tables.readers.delimited import read_delimited
from tallybayes.tables.readers.directory import read_directory
from tallybayes.tables.readers.excel import is_workbook, read_workbook
from tallybayes.tables.readers.json_lines import read_json_array, read_json_lines
from tallybayes.tables.readers.libsvm import read_libsvm
from tallybayes.tables.readers.parquet import is_parquet, read_parquet, wrap_typed_frame
from tallybayes.tables.readers.statistical import detect_statistical_format, read_statistical_file
from tallybayes.tables.readers.text_lines import (
    accepts_text_lines,
    read_fasttext,
    try_read_text_lines,
)
from tallybayes.tables.results import RawTable
from tallybayes.tables.schema import ReadRequest
from tallybayes.tables.sources import BufferedSource, Chunk, is_url, parse_sqlite_url
from tallybayes.utils.files import expand_user

type TextFormat = Literal["csv", "jsonl", "json", "arff", "libsvm", "fasttext"]

FORMAT_SAMPLE_BYTES = 2**16

_FORMAT_BY_SUFFIX: dict[str, TextFormat] = {
    ".csv": "csv",
    ".tsv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".arff": "arff",
    ".libsvm": "libsvm",
    ".svm": "libsvm",
}
_TEXT_LINE_SUFFIXES = (".txt", ".text", "")
_FORMAT_SIGNATURES: dict[TextFormat, re.Pattern[bytes]] = {
    "jsonl": re.compile(rb'\s*\{\s*"'),
    "json": re.compile(rb'\s*\[\s*\{\s*"'),
    "arff": re.compile(rb"(?i)(?:\s|%[^\r\n]*+)*+@relation\s"),
    "libsvm": re.compile(rb"(?:#.*\n)*+[-+]?[\d.]+(?: +(?:qid|\d+):[-+\d.eE]+)+\s*(?:[\n#]|$)"),
    "fasttext": re.compile(rb"\s*+(?:[^\r\n]*[ \t])?__label__[^\s,;]+(?:\s|$)"),
}
_JSON_ARRAY_START = re.compile(rb"\s*\[")
# Formats that are only named in an error. Web applications export the first three as ".xls".
_UNSUPPORTED_SIGNATURES = {
    "HTML": re.compile(rb"(?i)\s*<(?:!doctype html|html|head|meta|body|style|table)\b"),
    "XML": re.compile(rb"\s*<\?xml\b"),
    "MHTML": re.compile(rb"MIME-Version:.*\s+X-Document-Type:"),
    "SQL dump": re.compile(
        rb"(?:--\s+)+(?:MySQL|MariaDB|PostgreSQL database) dump|PRAGMA foreign_keys=OFF;"
    ),
    "PDF": re.compile(rb"%PDF-\d"),
    "Arrow IPC (Feather)": re.compile(rb"ARROW1\0\0"),
    "R data": re.compile(rb"(?:RDX[23]\n)?X\n\0\0\0[\2\3]"),
    "SAS": re.compile(rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB"),
}
# The encodings that are detected statistically, and so can be wrong, with their display names.
_UNCERTAIN_ENCODINGS: dict[str | None, str] = {"gb18030": "GBK", "cp1252": "Windows-1252"}


def load_table(source: BufferedSource, request: ReadRequest) -> RawTable:
    """Load the table in a file, a directory, a chunk, standard input or a database."""
    if isinstance(source, bytes):
        return _load_content(source, Path(), request)
    if isinstance(source, Chunk):
        if isinstance(source.content, bytes):
            return _load_content(source.content, Path(source.name), request)
        return wrap_typed_frame(source.content)
    sqlite_path = parse_sqlite_url(source)
    if is_url(source) and not sqlite_path:
        return read_database_server(source, request.options.query)
    try:
        return _load_path(expand_user(sqlite_path or source), request)
    except OSError as error:
        raise ReadError("tables.source.unreadable", reason=error.strerror or str(error)) from error


def detect_text_format(sample: bytes, path: Path) -> TextFormat:
    """Detect the format of a text file from its suffix, or else from its first bytes."""
    sample = sample.removeprefix(BOM_UTF8)
    if suffix_format := _FORMAT_BY_SUFFIX.get(_get_suffix(path)):
        is_array = suffix_format == "jsonl" and _JSON_ARRAY_START.match(sample)
        return "json" if is_array else suffix_format
    for text_format, signature in _FORMAT_SIGNATURES.items():
        if signature.match(sample):
            return text_format
    return "csv"


def _get_suffix(path: Path) -> str:
    return splitext(path.name.lower().removesuffix(".gz"))[1]  # noqa: PTH122


def _check_supported_format(sample: bytes, path: Path, request: ReadRequest) -> None:
    """Raise for a recognized format that has no reader, unless it is declared to be delimited."""
    if request.options.separator or _get_suffix(path) in (".csv", ".tsv", ".txt"):
        return
    for format_name, signature in _UNSUPPORTED_SIGNATURES.items():
        if signature.match(sample.removeprefix(BOM_UTF8)):
            raise ReadError("formats.source.unsupported", format_name=format_name)


def _load_path(path: Path, request: ReadRequest) -> RawTable:
    if path.is_dir():
        return read_directory(path, request)
    if not path.exists():
        if sibling_names := [sibling.name for sibling in path.parent.glob("*")]:
            suggestion = suggest_name(path.name, sibling_names)
        else:
            suggestion = Message("tables.source.check_path")
        raise ReadError("tables.source.not_found", suggestion=suggestion)
    content = read_file_content(path)
    if content[: len(SQLITE_MAGIC)] == SQLITE_MAGIC:
        return read_sqlite(path, request.options.query)
    return _load_content(content, path, request)


def _load_content(content: FileContent, path: Path, request: ReadRequest) -> RawTable:
    options = request.options
    if options.query:
        raise ReadError("tables.option.query_without_database")
    if content[: len(GZIP_MAGIC)] == GZIP_MAGIC:
        content = decompress_gzip(content)
    if not content:
        raise EmptyTableError("tables.source.empty")
    if is_workbook(content):
        return read_workbook(bytes(content), request)
    sample = content[:FORMAT_SAMPLE_BYTES]
    _check_supported_format(sample, path, request)
    if options.sheet is not None:
        raise ReadError("tables.option.sheet_without_workbook")
    if is_parquet(content):
        return read_parquet(to_polars_source(content, path))
    if statistical_format := detect_statistical_format(sample, path):
        return read_statistical_file(bytes(content), statistical_format, request)
    if selected_encoding := select_encoding(content, request):
        request = replace(request, options=replace(options, encoding=selected_encoding))
    table = _load_text(content, path, request)
    encoding = table.description["encoding"]
    if not options.encoding and encoding in _UNCERTAIN_ENCODINGS:
        values = {"display_name": _UNCERTAIN_ENCODINGS[encoding]}
        details = {"encoding": encoding}
        table.diagnostics.append(Diagnostic("tables.encoding", details=details, values=values))
    return table


def _load_text(content: FileContent, path: Path, request: ReadRequest) -> RawTable:
    text_format = detect_text_format(content[:FORMAT_SAMPLE_BYTES], path)
    if text_format == "fasttext" and request.options.separator:
        text_format = "csv"
    may_be_lines = _get_suffix(path) in _TEXT_LINE_SUFFIXES and accepts_text_lines(request)
    if text_format == "csv" and not may_be_lines:
        return read_delimited(content, path, request)
    text, encoding = decode_text(bytes(content), request.options.encoding)
    match text_format:
        case "csv":
            check_not_binary(text[:FORMAT_SAMPLE_BYTES].encode(errors="replace"))
            lines = try_read_text_lines(text, request)
            if lines is None:
                return read_delimited(content, path, request)
            table = lines
        case "fasttext":
            table = read_fasttext(text)
        case "json":
            table = read_json_array(text)
        case "arff":
            table = read_arff(text, request)
        case "jsonl":
            table = read_json_lines(text)
        case "libsvm":
            table = read_libsvm(text, request)
    table.description["encoding"] = encoding
    return table
