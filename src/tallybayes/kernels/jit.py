"""Decorators that compile functions with Numba, which is imported at the first kernel call."""

from collections.abc import Callable, Sequence
from functools import cache, update_wrapper, wraps
from typing import Annotated, Any, cast

from numpy.typing import NDArray
lazy import numba

lazy from tallybayes.kernels import numba_compat

Array = NDArray[Any]
# A Python or a NumPy integer: compiled code does not distinguish them.
type Index = Any
# A kernel's annotations determine its signature. An `Array` argument is read-only and contiguous.
Output = Annotated[Array, "written by the kernel"]
Strided = Annotated[Array, "a read-only matrix in any memory order"]


class InlineFunction:
    """A function that is compiled into each kernel that calls it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.function_without_fma = function
        update_wrapper(self, function)

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Make `function` callable from kernels, which inline it."""
    return cast(Function, InlineFunction(function))


def replace_without_fma[Function: Callable[..., Any]](
    original: Function,
) -> Callable[[Function], Function]:
    """Compile the decorated function instead of the `inline` `original` on a CPU without FMA."""

    def register_replacement(function: Function) -> Function:
        cast(InlineFunction, original).function_without_fma = function
        return function

    return register_replacement


def kernel[Function: Callable[..., Any]](function: Function, is_simd: bool = False) -> Function:
    """Compile `function` on first use, without the GIL, and cache the machine code on disk.

    By default Numba compiles once per memory order and writability flag. Here the first call
    compiles the most general signature for its dtypes, and later calls are converted to it.
    Arguments are positional.
    """
    implementation: Callable[..., Any]

    def compile_and_call(*arguments: Any) -> Any:
        nonlocal implementation
        signature = _infer_signature(function, arguments)
        with numba_compat.compile_lock:
            _register_inline_functions()
            dispatcher = numba_compat.get_dispatcher(function, is_simd)
            if signature not in dispatcher.signatures:
                # Until `add_signature` returns, other threads must wait for the lock, or the
                # dispatcher would compile their narrower signatures.
                implementation = compile_and_call
                numba_compat.add_signature(dispatcher, signature)
            implementation = dispatcher
        return dispatcher(*arguments)

    implementation = compile_and_call

    @wraps(function)
    def call_kernel(*arguments: Any) -> Any:
        try:
            return implementation(*arguments)
        except TypeError:  # no compiled signature accepts these types
            return compile_and_call(*arguments)

    return cast(Function, call_kernel)


def simd_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Declare a `kernel` written in explicit `simd` operations, which needs fewer LLVM passes."""
    return kernel(function, is_simd=True)


@cache
def _register_inline_functions() -> None:
    def get_numba_type(value: InlineFunction, context: object) -> numba.types.Type:
        function = value.function if numba_compat.has_fma() else value.function_without_fma
        return numba.typeof(numba_compat.get_inline_dispatcher(function))

    numba.extending.typeof_impl.register(InlineFunction, get_numba_type)


def _infer_signature(
    function: Callable[..., Any], arguments: Sequence[object]
) -> tuple[numba.types.Type, ...]:
    annotations = function.__annotations__.values()
    return tuple(map(_infer_argument_type, arguments, annotations, strict=False))


def _infer_argument_type(argument: object, annotation: object) -> numba.types.Type:
    """Return the most general Numba type of `argument` that `annotation` allows."""
    numba_type = numba.typeof(argument)
    # Scalars are widened, because later calls are converted to this type even if it loses digits.
    if annotation is int and isinstance(numba_type, numba.types.Integer):
        return numba.int64
    if annotation in (float, float | None) and argument is not None:
        return numba.float64
    if not isinstance(numba_type, numba.types.Array):
        return numba_type
    if annotation in (Output, Output | None):
        if not numba_type.mutable:  # SIMD stores bypass Numba's own check
            raise ValueError("An Output argument of a kernel must not be a read-only array.")
        return numba_type
    layout = "A" if annotation == Strided else numba_type.layout
    return numba_type.copy(readonly=True, layout=layout)
