"""A lack of memory is reported as such, and never as a damaged file."""

import errno
import zlib
from unittest.mock import Mock

import pytest

import tallybayes as tb
from tallybayes.persistence import archive

ERRORS = [
    MemoryError(),
    ImportError("_multiarray.so: failed to map segment from shared object"),
    OSError(errno.ENOMEM, "Cannot allocate memory"),
    RuntimeError("can't start new thread"),
    zlib.error("Error -4 while decompressing data"),
]


@pytest.mark.parametrize("error", ERRORS, ids=lambda error: type(error).__name__)
def test_failed_allocation_is_not_damage(cli, monkeypatch, error):
    tb.TextNB().fit(["free prize", "team meeting"], ["spam", "ham"]).save("m.tb")
    wrapped_error = OSError("Could not load a shared object file")
    wrapped_error.__cause__ = error
    for side_effect in error, wrapped_error:
        monkeypatch.setattr(archive, "decode_value", Mock(side_effect=side_effect))
        with pytest.raises(MemoryError, match="not enough memory"):
            tb.load("m.tb")
        assert "not enough memory" in cli("predict", "m.tb", "--text", "free", code=2).err
