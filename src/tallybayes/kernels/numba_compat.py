"""Every use of Numba's private interfaces. Review this file before raising the bound on Numba."""

import gc
import hashlib
import logging
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding as llvm
from numba.core import cgutils as cgutils  # re-exported for the intrinsics in `simd`
from numba.core.caching import IndexDataCacheFile
from numba.core.codegen import CodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from tallybayes.exceptions import InputError
from tallybayes.i18n import Message
from tallybayes.kernels.locks import create_fork_safe_lock

type Dispatcher = Any  # Numba's stubs omit the private attributes that are used here
type Signature = tuple[numba.types.Type, ...]

# Kernels allocate nothing, so they run without reference counting (`_nrt`), which speeds up calls.
_JIT_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_CHECKSUM_SIZE = hashlib.sha256().digest_size
_FMA_PROBE = """
declare double @llvm.NAME.f64(double, double, double)
define double @probe(double %a, double %b, double %c) {
  %result = call double @llvm.NAME.f64(double %a, double %b, double %c)
  ret double %result
}
"""

compile_lock = create_fork_safe_lock()


class _ReducedPipeline(Compiler):  # type: ignore[misc]
    """Numba's pipeline with a single round of LLVM passes and no loop unrolling or vectorization.

    It compiles faster. Some scalar loops become slower, but explicit SIMD code does not.
    """

    def define_pipelines(self) -> object:
        """Replace the optimization steps of the function's code library."""
        state = self.state
        library = state.targetctx.codegen().create_library(state.func_id.func_qualname)
        library.enable_object_caching()
        library._optimize_functions = lambda module: None
        is_inline = state.flags.no_cpython_wrapper
        library._optimize_final_module = partial(_optimize_library, library, is_inline)
        state.library = library
        return super().define_pipelines()


def _optimize_library(library: CodeLibrary, is_inline: bool) -> None:
    # An inline function is optimized again inside each kernel that calls it.
    options = llvm.create_pipeline_tuning_options(speed_level=1 if is_inline else 3)
    options.loop_unrolling = False
    options.loop_vectorization = False
    options.loop_interleaving = False
    builder = llvm.create_pass_builder(library.codegen._tm, options)
    builder.getModulePassManager().run(library._final_module, builder)


class _ValidatedCacheFile(IndexDataCacheFile):  # type: ignore[misc]
    """A kernel's cache, in which a corrupted or mismatched file counts as a cache miss.

    Each file ends with a checksum, because corrupted machine code crashes the process. Numba also
    trusts its index, but two processes that compile concurrently may choose the same data file
    name for different signatures.
    """

    def save(self, key: object, data: object) -> None:
        """Store the source stamp and `key` along with `data`."""
        super().save(key, (self._source_stamp, key, data))

    def load(self, key: object) -> object:
        """Return the data for `key`, or None unless its stored stamp and key match."""
        record = super().load(key)
        return record[2] if record and record[:2] == (self._source_stamp, key) else None

    def _load_index(self) -> object:
        record = self._load_data(self._index_name)
        return record[1] if record and record[0] == self._source_stamp else {}

    def _save_index(self, overloads: object) -> None:
        self._save_data(self._index_name, (self._source_stamp, overloads))

    def _load_data(self, name: str) -> Any:
        """Return the object in the file `name`, or None if it is unreadable or corrupted."""
        try:
            content = Path(self._data_path(name)).read_bytes()
        except OSError:
            return None
        payload = content[:-_CHECKSUM_SIZE]
        is_valid = content[-_CHECKSUM_SIZE:] == _compute_checksum(payload)
        return pickle.loads(payload) if is_valid else None

    def _save_data(self, name: str, data: object) -> None:
        payload = self._dump(data)
        with self._open_for_write(self._data_path(name)) as file:
            file.write(payload + _compute_checksum(payload))


def _compute_checksum(payload: bytes) -> bytes:
    """Hash `payload` with Numba's version, so that another version's file is never unpickled."""
    return hashlib.sha256(numba.__version__.encode() + payload).digest()


@cache
def has_fma() -> bool:
    """Return whether the target CPU has a fused multiply-add instruction.

    LLVM compiles `fmuladd` like `fma` only on such a CPU. This test holds on every architecture,
    and for a `NUMBA_CPU_NAME` whose features are implicit.
    """
    target_machine = cpu_target.target_context.codegen()._tm
    fused, preferred = (
        target_machine.emit_assembly(llvm.parse_assembly(_FMA_PROBE.replace("NAME", name)))
        for name in ("fma", "fmuladd")
    )
    return bool(fused == preferred)


@cache
def get_inline_dispatcher(function: Callable[..., Any]) -> Dispatcher:
    """Return the dispatcher of a function that only kernels call."""
    options = _JIT_OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}
    return numba.njit(pipeline_class=_ReducedPipeline, **options)(function)


@cache
def get_dispatcher(function: Callable[..., Any], is_simd: bool) -> Dispatcher:
    """Return the dispatcher of a kernel, with a disk cache if a cache directory is writable."""
    if numba.config.DISABLE_JIT:
        raise InputError("kernels.jit_disabled")
    options = _JIT_OPTIONS | {"pipeline_class": _ReducedPipeline if is_simd else Compiler}
    try:
        dispatcher = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no cache directory is writable
        return numba.njit(**options)(function)
    disk_cache = dispatcher._cache
    stamp = (disk_cache._impl.locator.get_source_stamp(), _compute_package_digest())
    file_name = disk_cache._impl.filename_base
    disk_cache._cache_file = _ValidatedCacheFile(disk_cache.cache_path, file_name, stamp)
    return dispatcher


def add_signature(dispatcher: Dispatcher, signature: Signature) -> None:
    """Load or compile `signature`, and then disable implicit compilation of other signatures."""
    dispatcher.disable_compile(False)
    if not _load_from_cache(dispatcher, signature):
        logging.getLogger("tallybayes").info(Message("kernels.compiling"))
        with _pause_garbage_collection():
            _compile_signature(dispatcher, signature)
    dispatcher.disable_compile()


@cache
def _compute_package_digest() -> bytes:
    """Hash all kernel sources. Numba's own stamp misses an inline function in another file."""
    sources = map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))
    return hashlib.sha256(b"".join(sources)).digest()


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Disable the cyclic garbage collector, which otherwise takes 10% of compilation time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _compile_signature(dispatcher: Dispatcher, signature: Signature) -> None:
    try:
        dispatcher.compile(signature)
    except OSError:
        # A failure to write the cache, such as a full disk, leaves the compiled code usable.
        if signature not in dispatcher.signatures:
            raise


def _load_from_cache(dispatcher: Dispatcher, signature: Signature) -> bool:
    """Load cached machine code without initializing Numba's compiler, which takes 0.3 s.

    If this private interface fails, `dispatcher.compile` still finds the cached code.
    """
    try:
        with global_compiler_lock:
            compiled = dispatcher._cache._load_overload(signature, dispatcher.targetctx)
            if compiled is not None:
                dispatcher.add_overload(compiled)
            return compiled is not None
    except AttributeError, OSError, TypeError:
        return False
