"""Reading and writing network files: compression, text decoding and format detection."""

import gzip
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tallybayes.exceptions import InputError
from tallybayes.network.cpds import NetworkComponents
from tallybayes.network.formats import bif, hugin, xmlbif
from tallybayes.network.formats.builder import LineError, NetworkBuilder
from tallybayes.utils.files import FilePath, expand_user, write_atomically
lazy from tallybayes.tables import ReadOptions
lazy from tallybayes.tables.readers.content import decode_text

MAX_FILE_BYTES = 2**28
_READ_BLOCK_BYTES = 2**20
_GZIP_MAGIC = b"\x1f\x8b"
_FIRST_TOKEN = re.compile(r"(?:\s++|(?:%|//)[^\n]*+|/\*.*?\*/)*+(<|\w*)", re.DOTALL)


class NetworkFormat(NamedTuple):
    """How to recognize, parse and write one file format."""

    suffixes: tuple[str, ...]
    first_tokens: tuple[str, ...]
    parse: Callable[[str, bool], NetworkBuilder]  # takes the text and `use_fast_path`
    format_lines: Callable[[NetworkComponents], Iterator[str]]


FORMATS = (
    NetworkFormat((".bif",), bif.FIRST_TOKENS, bif.parse_bif, bif.format_bif),
    NetworkFormat(
        (".xml", ".xmlbif", ".bifxml"),
        xmlbif.FIRST_TOKENS,
        xmlbif.parse_xmlbif,
        xmlbif.format_xmlbif,
    ),
    NetworkFormat((".net",), hugin.FIRST_TOKENS, hugin.parse_net, hugin.format_net),
)


def read_network_file(path: FilePath, encoding: str | None) -> NetworkComponents:
    """Parse the file at `path`. Errors name the path and, where it is known, the line."""
    try:
        text = _decode_content(_read_content(expand_user(path)), encoding)
        return _parse_text(text.replace("\r\n", "\n").replace("\r", "\n"))
    except LineError as error:
        raise InputError(
            "network.file.at_line", path=str(path), line=error.line, reason=error.message
        ) from None
    except InputError as error:
        raise InputError("network.file.in_file", path=str(path), reason=error.message) from None


def get_output_format(path: FilePath) -> NetworkFormat:
    """Return the format that the suffix of `path` selects, ignoring a final .gz."""
    suffix = Path(Path(path).name.lower().removesuffix(".gz")).suffix
    for file_format in FORMATS:
        if suffix in file_format.suffixes:
            return file_format
    suffixes = [suffix for file_format in FORMATS for suffix in file_format.suffixes]
    raise InputError("network.file.unknown_suffix", path=str(path), suffixes=suffixes)


def write_network_file(path: FilePath, network: NetworkComponents) -> None:
    """Write `network` atomically, in the format that the suffix of `path` selects."""
    lines = get_output_format(path).format_lines(network)
    content = "\n".join([*lines, ""]).encode()
    if len(content) > MAX_FILE_BYTES:
        raise InputError(
            "network.file.output_too_large", path=str(path), mebibytes=MAX_FILE_BYTES >> 20
        )
    if Path(path).suffix.lower() == ".gz":
        content = gzip.compress(content, mtime=0)
    _check_existing_file(expand_user(path))
    with write_atomically(path) as stream:
        stream.write(content)


def _check_existing_file(path: Path) -> None:
    """Raise if `path` has content other than a network. Other programs use .xml and .net too."""
    if not path.is_file() or not path.stat().st_size:
        return
    with suppress(InputError):
        # Keywords are ASCII, so this suffices for UTF-8, UTF-16 and legacy encodings.
        text = _read_content(path).replace(b"\0", b"").decode("ascii", errors="ignore")
        match = _FIRST_TOKEN.match(text)
        assert match
        token = match[1].lower()
        is_known_token = any(token in file_format.first_tokens for file_format in FORMATS)
        if is_known_token and (token != "<" or "<bif" in text.lower()):
            return
    raise InputError("common.output_has_other_type", path=path)


def _read_content(path: Path) -> bytes:
    """Return the decompressed bytes. Reading in blocks bounds the memory of a gzip bomb."""
    content = bytearray()
    try:
        with path.open("rb") as file:
            is_compressed = file.peek(len(_GZIP_MAGIC)).startswith(_GZIP_MAGIC)
            stream = gzip.GzipFile(fileobj=file) if is_compressed else file
            while len(content) <= MAX_FILE_BYTES and (block := stream.read(_READ_BLOCK_BYTES)):
                content += block
    except EOFError, gzip.BadGzipFile, zlib.error:
        raise InputError("network.file.corrupt_gzip") from None
    except OSError as error:
        raise InputError("network.file.unreadable", reason=str(error.strerror or error)) from None
    if len(content) > MAX_FILE_BYTES:
        raise InputError("network.file.too_large", mebibytes=MAX_FILE_BYTES >> 20)
    return bytes(content)


def _decode_content(content: bytes, encoding: str | None) -> str:
    if encoding is None and content.isascii() and b"\0" not in content:  # NUL suggests UTF-16
        return content.decode()
    text, _ = decode_text(content, ReadOptions(encoding=encoding).encoding)
    return text


def _parse_text(text: str) -> NetworkComponents:
    match = _FIRST_TOKEN.match(text)
    assert match
    for file_format in FORMATS:
        if match[1].lower() in file_format.first_tokens:
            # The fast path tracks no line numbers, so a second pass locates any error.
            with suppress(ValueError):
                return file_format.parse(text, True).build()
            return file_format.parse(text, False).build()
    raise LineError(text.count("\n", 0, match.start(1)) + 1, "network.file.unknown_format")
