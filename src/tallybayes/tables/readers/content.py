"""Reading, decompressing and decoding the bytes of a file."""

import gzip
import io
import mmap
import os
import re
import zlib
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE, getincrementaldecoder
from itertools import chain, filterfalse, islice
from pathlib import Path

lazy import chardet

from tallybayes.tables.limits import check_decompressed_size
from tallybayes.tables.locations import ReadError
from tallybayes.tables.schema import ReadRequest

type FileContent = bytes | mmap.mmap

GZIP_MAGIC = b"\x1f\x8b"
GZIP_ERRORS = (EOFError, gzip.BadGzipFile, zlib.error)

_LEGACY_ENCODINGS = ["gb18030", "cp1252"]
_DETECTED_ENCODINGS = ["utf-8", "utf-16", *_LEGACY_ENCODINGS]
_BYTE_ORDER_MARKS = (BOM_UTF8, BOM_UTF16_LE, BOM_UTF16_BE)
# The second byte of a GBK character can be ASCII.
_NON_ASCII_WORD = re.compile(rb"[A-Za-z]{0,20}+[\x80-\xff][\x40-\x7e\x80-\xff]*+")
_CONTROL_BYTES = bytes([*range(0x09), *range(0x0E, 0x1B)])
_MIN_MAPPED_BYTES = 2**24
_DECOMPRESSION_BLOCK_BYTES = 2**24
_ENCODING_SAMPLE_LINES = 1000
_ENCODING_SAMPLE_BYTES = 2**20
_BINARY_SAMPLE_BYTES = 4096


def read_file_content(path: Path) -> FileContent:
    """Return the bytes of a file. A large file is memory-mapped, as Polars reads it by path."""
    with path.open("rb", buffering=0) as stream:
        if os.fstat(stream.fileno()).st_size < _MIN_MAPPED_BYTES:
            return stream.read()
        return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)


def is_utf8_path(path: Path) -> bool:
    """Return whether the file system encodes `path` as UTF-8, which Polars assumes."""
    return os.fsencode(path) == str(path).encode(errors="replace")


def to_polars_source(content: FileContent, path: Path | None) -> Path | bytes:
    """Return the path of a memory-mapped file if Polars can open it, and otherwise the bytes."""
    is_mapped = not isinstance(content, bytes)
    return path if is_mapped and path and is_utf8_path(path) else bytes(content)


def decompress_gzip(content: FileContent) -> bytes:
    """Decompress in blocks, so that the size limit applies before memory is exhausted."""
    decompressed = io.BytesIO()
    try:
        with gzip.open(io.BytesIO(content)) as stream:
            while block := stream.read(_DECOMPRESSION_BLOCK_BYTES):
                check_decompressed_size(decompressed.tell() + len(block))
                decompressed.write(block)
    except GZIP_ERRORS as error:
        raise ReadError("tables.source.corrupt_gzip") from error
    return decompressed.getvalue()


def decode_text(data: bytes, encoding: str | None) -> tuple[str, str]:
    """Return the text without a byte-order mark, and its encoding, which is detected if None."""
    actual_encoding = encoding or _detect_encoding(data)
    try:
        return data.decode(actual_encoding).removeprefix("\ufeff"), actual_encoding
    except UnicodeError as error:
        if not encoding:
            raise ReadError("tables.source.unknown_encoding") from None
        reason = str(error)
        raise ReadError("tables.source.wrong_encoding", encoding=encoding, reason=reason) from None


def _detect_encoding(data: bytes) -> str:
    result = chardet.detect(
        _sample_non_ascii_words(data), include_encodings=_DETECTED_ENCODINGS, compat_names=False
    )
    return result["encoding"] or "utf-8"


def _sample_non_ascii_words(data: bytes) -> bytes:
    """Return the first non-ASCII words, which numbers and English words would outweigh."""
    if data[:2] in (BOM_UTF16_LE, BOM_UTF16_BE):
        return data
    lines = () if data.isascii() else filterfalse(bytes.isascii, io.BytesIO(data))
    sample = b"".join(islice(lines, _ENCODING_SAMPLE_LINES))
    return b" ".join(dict.fromkeys(_NON_ASCII_WORD.findall(sample)))


def select_encoding(content: FileContent, request: ReadRequest) -> str | None:
    """Return the encoding that the options or the training data determine, or None to detect it.

    A few words are too few for detection: the GBK bytes of 女 are also the UTF-8 bytes of Ů.
    The evidence is a known category, or else the encoding of a training file that is not Unicode.
    """
    if request.options.encoding:
        return request.options.encoding
    sample = content[:_ENCODING_SAMPLE_BYTES]
    if sample.isascii() or sample.startswith(_BYTE_ORDER_MARKS):
        return None
    saved_encoding = request.input_schema.get("encoding") or "utf-8"
    is_saved_unicode = saved_encoding.startswith(("utf", "ascii"))
    categories = set(
        filterfalse(
            str.isascii,
            chain.from_iterable(spec.categories for spec in request.column_specs.values()),
        )
    )
    if is_saved_unicode and not categories:
        return None
    words = _sample_non_ascii_words(sample).split()
    candidates = ["utf-8", *([] if is_saved_unicode else [saved_encoding]), *_LEGACY_ENCODINGS]
    match_counts = {
        encoding: sum(word.decode(encoding, "replace") in categories for word in words)
        for encoding in candidates
    }
    best_encoding = max(candidates, key=match_counts.__getitem__)
    if match_counts[best_encoding]:
        return None if best_encoding == "utf-8" else best_encoding
    utf8_text = b" ".join(words).decode(errors="replace")
    is_utf8 = "\ufffd" not in utf8_text[:-1]  # the sample can end inside a character
    # Chinese text in UTF-8 has characters of three bytes.
    is_misread_gbk = saved_encoding.startswith("gb") and max(utf8_text) < "\u0800"
    return None if is_saved_unicode or (is_utf8 and not is_misread_gbk) else saved_encoding


def check_not_binary(data: bytes) -> None:
    """Raise ReadError if `data` starts with many control bytes, and UnicodeError if not UTF-8."""
    sample = data[:_BINARY_SAMPLE_BYTES]
    character_count = len(getincrementaldecoder("utf-8")().decode(sample))
    control_count = len(sample) - len(sample.translate(None, _CONTROL_BYTES))
    if control_count > max(4, character_count // 12):
        raise ReadError("tables.source.binary")
