"""Reading and writing the archive of a model file, and verifying its checksum."""

import hashlib
import io
import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np

from tallybayes._version import __version__
from tallybayes.exceptions import InputError, ModelFileError
from tallybayes.i18n import Message
from tallybayes.kernels.jit import Array
from tallybayes.model.model import Model
from tallybayes.persistence.memory import is_out_of_memory
from tallybayes.persistence.migrations import migrate_document
from tallybayes.persistence.schema import FORMAT_VERSION, decode_value, encode_value
from tallybayes.utils.files import FilePath, check_model_output, expand_user, write_atomically

_DOCUMENT_NAME = "model.json"
_CHECKSUM_LENGTH = 64
_NPY_VERSION = (1, 0)
# The magic string and the version take 8 bytes; the next 2 give the length of the header.
_NPY_PREFIX_LENGTH = 10


def save_model(model: Model, path: FilePath) -> None:
    """Write `model` to `path` atomically. Equal models give equal bytes."""
    check_model_output(path)
    buffer = io.BytesIO()
    arrays: list[Array] = []
    with model.lock, zipfile.ZipFile(buffer, "w") as archive:
        document = {
            "format": "tallybayes",
            "version": FORMAT_VERSION,
            "written_by": __version__,
            "model": encode_value(model, arrays),
        }
        _write_member(archive, _DOCUMENT_NAME, json.dumps(document).encode())
        for index, array in enumerate(arrays):
            array_buffer = io.BytesIO()
            np.lib.format.write_array(array_buffer, array, _NPY_VERSION, allow_pickle=False)
            _write_member(archive, f"{index}.npy", array_buffer.getvalue())
        # The comment ends the archive. It is a placeholder for the checksum of all other bytes.
        archive.comment = bytes(_CHECKSUM_LENGTH)
    body = buffer.getbuffer()[:-_CHECKSUM_LENGTH]
    with write_atomically(path) as stream:
        stream.write(body)
        stream.write(_compute_checksum(body))


def load_model(path: FilePath) -> Model:
    """Read and validate the model in `path`, or raise `ModelFileError`."""
    content = expand_user(path).read_bytes()
    if not content.startswith(b"PK") or _DOCUMENT_NAME.encode() not in content[:64]:
        raise ModelFileError("persistence.not_a_model", path=path)
    with _report_damage(path, Message("persistence.damage.unreadable")):
        archive = zipfile.ZipFile(io.BytesIO(content))
        document = json.loads(archive.read(_DOCUMENT_NAME))
        version = document["version"]
        is_newer = version > FORMAT_VERSION
    if is_newer:
        raise ModelFileError(
            "persistence.newer_version",
            path=path,
            version=version,
            release=__version__,
            max_version=FORMAT_VERSION,
        )
    with _report_damage(path, Message("persistence.damage.inconsistent")):
        if _compute_checksum(content[:-_CHECKSUM_LENGTH]) != content[-_CHECKSUM_LENGTH:]:
            raise InputError("persistence.damage.checksum")
        model: Model = decode_value(
            migrate_document(document["model"], version),
            lambda index: _parse_array(archive.read(f"{index}.npy")),
        )
        model.validate()
    return model


@contextmanager
def _report_damage(path: FilePath, default_reason: Message) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # corrupt input can raise almost any exception in a decoder
        if is_out_of_memory(error):
            raise MemoryError(str(Message("persistence.out_of_memory"))) from error
        if isinstance(error, ImportError | SystemError):  # a fault of the process, not of the file
            raise
        reason = error.message if isinstance(error, InputError) else default_reason
        raise ModelFileError("persistence.damaged", path=path, reason=reason) from error


def _write_member(archive: zipfile.ZipFile, name: str, content: bytes) -> None:
    # A bare `ZipInfo` has a fixed date, which keeps the file reproducible.
    archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)


def _compute_checksum(body: bytes | memoryview) -> bytes:
    return hashlib.sha256(body).hexdigest().encode()


def _parse_array(content: bytes) -> Array:
    """Parse an NPY member. Unlike `np.load`, this never allocates more than `content` holds."""
    data_offset = _NPY_PREFIX_LENGTH + int.from_bytes(content[8:_NPY_PREFIX_LENGTH], "little")
    shape, is_fortran_order, dtype = _parse_array_header(content[:data_offset])
    values = np.frombuffer(content, dtype, offset=data_offset)
    values = values.reshape(shape, order="F" if is_fortran_order else "C")
    return values.astype(dtype.newbyteorder("="), "C")


# `AutoNB` has hundreds of small arrays with few distinct headers, and NumPy parses them slowly.
@lru_cache(256)
def _parse_array_header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    stream = io.BytesIO(header)
    if np.lib.format.read_magic(stream) != _NPY_VERSION:
        raise InputError("persistence.damage.array_format")
    return np.lib.format.read_array_header_1_0(stream)
