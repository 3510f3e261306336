"""Kernel compilation and the disk cache."""

import errno
import logging
import multiprocessing
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core.caching import Cache

import tallybayes
from tallybayes.exceptions import InputError
from tallybayes.i18n import Message
from tallybayes.kernels import numba_compat
from tallybayes.kernels.jit import Array, kernel


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def create_kernel():
    """Return a new kernel object that shares only the disk cache with the earlier ones."""

    def scale_first(values: Array, factor: float, shift: int) -> float:
        return values[0] * factor + shift

    return kernel(scale_first)


def test_kernel_runs_when_cache_write_fails(monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    def double_value(value: int) -> int:
        return 2 * value

    monkeypatch.setattr(Cache, "_save_overload", raise_disk_full)
    assert kernel(double_value)(21) == 42


@pytest.mark.parametrize("factor", [1, np.float32(1)])
def test_first_call_does_not_narrow_scalar_types(cache_directory, factor):
    scale_first = create_kernel()
    assert scale_first(np.ones(1), factor, np.int32(1)) == 2
    assert scale_first(np.ones(1), 0.1, 0) == 0.1
    assert scale_first(np.ones(1), 0, 2**40) == 2**40


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("length", [0, 40])
def test_truncated_cache_file_is_rewritten(cache_directory, caplog, pattern, length):
    caplog.set_level(logging.INFO, "tallybayes")
    create_kernel()(np.ones(1), 2.0, 1)
    (path,) = cache_directory.rglob(pattern)
    os.truncate(path, length)
    assert [create_kernel()(np.ones(1), 2.0, 1) for _ in range(2)] == [3, 3]
    assert caplog.messages == [str(Message("kernels.compiling"))] * 2


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("relative_offset", [0, 0.05, 0.5, 0.9])
def test_corrupted_cache_file_is_rewritten(cache_directory, caplog, pattern, relative_offset):
    caplog.set_level(logging.INFO, "tallybayes")
    create_kernel()(np.ones(1), 2.0, 1)
    (path,) = cache_directory.rglob(pattern)
    with path.open("r+b") as file:
        file.seek(int(relative_offset * path.stat().st_size))
        file.write(bytes(512))
    assert [create_kernel()(np.ones(1), 2.0, 1) for _ in range(2)] == [3, 3]
    assert caplog.messages == [str(Message("kernels.compiling"))] * 2


def test_cache_file_of_another_signature_is_ignored(cache_directory):
    for dtype in np.float64, np.int32:
        create_kernel()(np.ones(1, dtype), 2.0, 1)
    first_path, second_path = sorted(cache_directory.rglob("*.nbc"))
    shutil.copy(second_path, first_path)
    assert create_kernel()(np.ones(1), 2.0, 1) == 3


@pytest.mark.slow
def test_changed_inline_function_invalidates_cache(tmp_path):
    package = tmp_path / "tallybayes"
    shutil.copytree(
        Path(tallybayes.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    imports = "from tallybayes.kernels.jit import inline, kernel\n"
    outer_source = "from .inner import inner\n@kernel\ndef outer() -> int: return inner()"
    (package / "kernels/outer.py").write_text(imports + outer_source)
    command = [sys.executable, "-Bc", "from tallybayes.kernels.outer import outer; print(outer())"]
    for expected in 1, 2:
        inner_source = f"@inline\ndef inner(): return {expected}"
        (package / "kernels/inner.py").write_text(imports + inner_source)
        assert int(subprocess.check_output(command, cwd=tmp_path)) == expected


def test_disabled_jit_raises(monkeypatch):
    monkeypatch.setattr(numba.config, "DISABLE_JIT", 1)
    with pytest.raises(InputError, match="Unset NUMBA_DISABLE_JIT"):
        create_kernel()(np.ones(1), 2.0, 1)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="requires fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_child_forked_during_compilation_runs_kernels(cache_directory, monkeypatch):
    compilation_started = threading.Event()
    add_signature = numba_compat.add_signature

    def signal_and_add_signature(*arguments):
        compilation_started.set()
        add_signature(*arguments)

    monkeypatch.setattr(numba_compat, "add_signature", signal_and_add_signature)
    thread = threading.Thread(target=create_kernel(), args=(np.ones(1), 2.0, 1))
    thread.start()
    compilation_started.wait()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(int(create_kernel()(np.ones(1), 2.0, 1))), daemon=True
    )
    child.start()
    child.join(timeout=60)
    thread.join()
    assert child.exitcode == 3
