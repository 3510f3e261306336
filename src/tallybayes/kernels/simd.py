"""SIMD intrinsics: a vector of eight float64 lanes as a Numba type, and unaligned byte access.

Rows of ten columns and models of three classes are too short for LLVM's auto-vectorizer. LLVM
lowers these operations to the vector instructions of the host CPU.

In a kernel, an intrinsic is called without its first parameter, `emitter`. An `offset` counts
elements from the start of a C-contiguous array, whatever its shape.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from tallybayes.kernels.jit import Array
from tallybayes.kernels.numba_compat import cgutils, has_fma

LANES = 8
# These types exist only inside Numba.
type Vector = Any
type _TargetContext = Any
type _Signature = Any

# Up to this size, reading an array's address takes longer than alignment saves.
_MAX_UNALIGNED_SIZE = 256

_INT32 = ir.IntType(32)
_INT64 = ir.IntType(64)
_DOUBLE = ir.DoubleType()
_DOUBLE_VECTOR = ir.VectorType(_DOUBLE, LANES)
_INT32_VECTOR = ir.VectorType(_INT32, LANES)
_INT64_VECTOR = ir.VectorType(_INT64, LANES)
_MANTISSA_BITS = 52


def pad_to_lanes(length: int) -> int:
    """Round `length` up to a multiple of `LANES`."""
    return -(-length // LANES) * LANES


def allocate_aligned_zeros(*shape: int) -> Array:
    """Return float64 zeros aligned to a cache line, so that no vector spans two lines."""
    size = math.prod(shape)
    if size <= _MAX_UNALIGNED_SIZE:
        return np.zeros(shape)
    buffer = np.zeros(size + LANES)
    start = -buffer.ctypes.data // 8 % LANES
    return buffer[start : start + size].reshape(shape)


class _VectorType(types.Type):  # type: ignore[misc]
    """The Numba type of a vector of eight float64 lanes."""

    def __init__(self) -> None:
        super().__init__(name="float64x8")


_VECTOR = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    """The LLVM representation of `_VectorType`."""

    def __init__(self, manager: object, numba_type: types.Type) -> None:
        super().__init__(manager, numba_type, _DOUBLE_VECTOR)


class _StridedRange(NamedTuple):
    """The elements of a matrix from one position to the end of its row or column."""

    pointer: ir.Value
    stride: ir.Value  # in bytes
    length: ir.Value


class _Emitter:
    """Emits the LLVM instructions that intrinsics share. An instance serves one call site."""

    def __init__(
        self, context: _TargetContext, builder: ir.IRBuilder, signature: _Signature
    ) -> None:
        self.context = context
        self.builder = builder
        self.array_type = signature.args[0]  # an intrinsic's array is always its first argument

    def call_function(
        self, name: str, result_type: ir.Type, *arguments: ir.Value, fastmath: tuple[str, ...] = ()
    ) -> ir.Value:
        """Call the LLVM function `name`."""
        function_type = ir.FunctionType(result_type, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, function_type, name)
        return self.builder.call(function, arguments, fastmath=fastmath)

    def broadcast_scalar(self, scalar: ir.Value) -> ir.Value:
        """Return a vector with `scalar` in all lanes."""
        zeros = ir.Constant(ir.VectorType(scalar.type, LANES), None)
        first_lane = self.builder.insert_element(zeros, scalar, _INT32(0))
        return self.builder.shuffle_vector(first_lane, zeros, _INT32_VECTOR(None))

    def build_lane_mask(self, count: ir.Value) -> ir.Value:
        """Return a mask of the first `count` lanes."""
        lane_indices = _INT64_VECTOR(list(range(LANES)))
        return self.builder.icmp_signed("<", lane_indices, self.broadcast_scalar(count))

    def select_minimum(self, left: ir.Value, right: ir.Value) -> ir.Value:
        """Return the smaller of two signed integers."""
        return self.builder.select(self.builder.icmp_signed("<", left, right), left, right)

    def get_array_fields(self, array: ir.Value) -> Any:
        """Return Numba's view of the array structure: `data`, `shape`, `strides` and `nitems`."""
        return self.context.make_array(self.array_type)(self.context, self.builder, array)

    def get_pointer(
        self, array: ir.Value, offset: ir.Value, count: ir.Value, pointee_type: ir.Type
    ) -> ir.Value:
        """Return a pointer to `count` elements from `offset`, bounds-checked if that is enabled."""
        if self.array_type.layout != "C":
            raise TypeError("SIMD access by offset requires a C-contiguous array.")
        builder = self.builder
        fields = self.get_array_fields(array)
        if self.context.enable_boundscheck:
            for index in offset, builder.add(offset, builder.sub(count, _INT64(1))):
                cgutils.do_boundscheck(self.context, builder, index, fields.nitems)
        return builder.bitcast(builder.gep(fields.data, [offset]), pointee_type.as_pointer())

    def load_masked(self, pointer: ir.Value, vector_type: ir.Type, count: ir.Value) -> ir.Value:
        """Load the first `count` lanes, and set the others to zero."""
        name = f"llvm.masked.load.v{LANES}{vector_type.element.intrinsic_name}.p0"
        mask = self.build_lane_mask(count)
        return self.call_function(name, vector_type, pointer, _INT32(1), mask, vector_type(None))

    def get_range(self, matrix: ir.Value, indices: list[ir.Value], axis: int) -> _StridedRange:
        """Return the elements from `matrix[indices]` to the end of `axis`."""
        context = self.context
        builder = self.builder
        fields = self.get_array_fields(matrix)
        pointer = cgutils.get_item_pointer(
            context,
            builder,
            self.array_type,
            fields,
            indices,
            boundscheck=context.enable_boundscheck,
        )
        length = builder.sub(builder.extract_value(fields.shape, axis), indices[axis])
        return _StridedRange(pointer, builder.extract_value(fields.strides, axis), length)

    def convert_to_doubles(self, vector: ir.Value) -> ir.Value:
        """Convert a vector of the array's dtype to float64."""
        builder = self.builder
        dtype = self.array_type.dtype
        if dtype == types.int64:
            return self._convert_int64(vector)
        if isinstance(dtype, types.Integer):
            return (builder.sitofp if dtype.signed else builder.uitofp)(vector, _DOUBLE_VECTOR)
        return vector if dtype == types.float64 else builder.fpext(vector, _DOUBLE_VECTOR)

    def _convert_int64(self, integers: ir.Value) -> ir.Value:
        """Convert without AVX-512's instruction, by placing each 32-bit half in a mantissa."""
        builder = self.builder
        shift = self.broadcast_scalar(_INT64(32))
        high_exponent = self.broadcast_scalar(_INT64(0x4530_0000_8000_0000))  # 2**84, and the sign
        low_mask = self.broadcast_scalar(_INT64(2**32 - 1))
        low_exponent = self.broadcast_scalar(_INT64(0x4330 << 48))  # 2**52
        high = builder.xor(builder.lshr(integers, shift), high_exponent)
        low = builder.or_(builder.and_(integers, low_mask), low_exponent)
        bias = self.broadcast_scalar(_DOUBLE(2.0**84 + 2.0**63 + 2.0**52))
        high = builder.fsub(builder.bitcast(high, _DOUBLE_VECTOR), bias)
        return builder.fadd(high, builder.bitcast(low, _DOUBLE_VECTOR))

    def get_lane_pointers(self, elements: _StridedRange) -> list[ir.Value]:
        """Return one pointer per lane. Lanes past the end point to the last element."""
        builder = self.builder
        last_index = builder.sub(elements.length, _INT64(1))
        pointers = []
        for lane in range(LANES):
            distance = builder.mul(self.select_minimum(_INT64(lane), last_index), elements.stride)
            pointers.append(cgutils.pointer_add(builder, elements.pointer, distance))
        return pointers

    def gather_elements(self, elements: _StridedRange) -> ir.Value:
        """Load the lanes one by one. Lanes past the end repeat the last element."""
        vector = self._get_vector_type()(None)
        for lane, pointer in enumerate(self.get_lane_pointers(elements)):
            element = self.builder.load(pointer, align=1)
            vector = self.builder.insert_element(vector, element, _INT32(lane))
        return vector

    def gather_padded(self, elements: _StridedRange) -> ir.Value:
        """Load the lanes one by one. Lanes past the end are zero."""
        vector = self.gather_elements(elements)
        return self.builder.select(self.build_lane_mask(elements.length), vector, vector.type(None))

    def load_contiguous(self, elements: _StridedRange) -> ir.Value:
        """Load adjacent elements. Lanes past the end are zero."""
        vector_type = self._get_vector_type()
        pointer = self.builder.bitcast(elements.pointer, vector_type.as_pointer())
        # A masked load is slower, and CPUs have none for small integers.
        return self.emit_conditional(
            self.builder.icmp_signed(">=", elements.length, _INT64(LANES)),
            lambda: self.builder.load(pointer, align=1),
            lambda: self.load_masked(pointer, vector_type, elements.length),
        )

    def emit_conditional(
        self,
        condition: ir.Value,
        emit_likely: Callable[[], ir.Value],
        emit_unlikely: Callable[[], ir.Value],
    ) -> ir.Value:
        """Branch on a `condition` that is usually true, and return the taken branch's value."""
        incoming = []
        with self.builder.if_else(condition, likely=True) as branches:
            for branch, emit_value in zip(branches, (emit_likely, emit_unlikely), strict=True):
                with branch:
                    incoming.append((emit_value(), self.builder.block))
        phi = self.builder.phi(incoming[0][0].type)
        for value, block in incoming:
            phi.add_incoming(value, block)
        return phi

    def _get_vector_type(self) -> ir.Type:
        return ir.VectorType(self.context.get_data_type(self.array_type.dtype), LANES)


def _define_intrinsic(
    result_type: types.Type, *parameter_types: types.Type | None
) -> Callable[[Callable[..., ir.Value]], Any]:
    """Turn a function that emits LLVM IR into an intrinsic. A type of None accepts any array."""

    def decorate(emit: Callable[..., ir.Value]) -> Any:
        def generate_code(
            context: _TargetContext,
            builder: ir.IRBuilder,
            signature: _Signature,
            arguments: Sequence[ir.Value],
        ) -> ir.Value:
            result = emit(_Emitter(context, builder, signature), *arguments)
            return context.get_dummy_value() if result_type is types.void else result

        def resolve_types(*argument_types: types.Type) -> tuple[_Signature, object]:
            pairs = zip(parameter_types, argument_types, strict=True)
            return result_type(*(declared or actual for declared, actual in pairs)), generate_code

        # Numba reads the arity from the Python signature, so `*arguments` cannot be used.
        resolvers_by_arity = (
            lambda _, a: resolve_types(a),
            lambda _, a, b: resolve_types(a, b),
            lambda _, a, b, c: resolve_types(a, b, c),
            lambda _, a, b, c, d: resolve_types(a, b, c, d),
        )
        return intrinsic(resolvers_by_arity[len(parameter_types) - 1])

    return decorate


@_define_intrinsic(_VECTOR, types.float64)
def splat(emitter: _Emitter, scalar: ir.Value) -> ir.Value:
    """Return a vector with `scalar` in all lanes."""
    return emitter.broadcast_scalar(scalar)


@_define_intrinsic(_VECTOR, None, types.int64)
def load(emitter: _Emitter, array: ir.Value, offset: ir.Value) -> ir.Value:
    """Load eight float64 values from `offset`."""
    pointer = emitter.get_pointer(array, offset, _INT64(LANES), _DOUBLE_VECTOR)
    return emitter.builder.load(pointer, align=8)


@_define_intrinsic(types.void, None, types.int64, _VECTOR)
def store(emitter: _Emitter, array: ir.Value, offset: ir.Value, vector: ir.Value) -> None:
    """Store eight float64 values at `offset`."""
    pointer = emitter.get_pointer(array, offset, _INT64(LANES), _DOUBLE_VECTOR)
    emitter.builder.store(vector, pointer, align=8)


@_define_intrinsic(_VECTOR, None, types.int64, types.int64)
def load_partial(emitter: _Emitter, array: ir.Value, offset: ir.Value, count: ir.Value) -> ir.Value:
    """Load `min(count, LANES)` float64 values from `offset`. The other lanes are zero."""
    lane_count = emitter.select_minimum(count, _INT64(LANES))
    pointer = emitter.get_pointer(array, offset, lane_count, _DOUBLE_VECTOR)
    return emitter.load_masked(pointer, _DOUBLE_VECTOR, count)


@_define_intrinsic(types.void, None, types.int64, types.int64, _VECTOR)
def store_partial(
    emitter: _Emitter, array: ir.Value, offset: ir.Value, count: ir.Value, vector: ir.Value
) -> None:
    """Store the first `min(count, LANES)` lanes at `offset`."""
    builder = emitter.builder
    lane_count = emitter.select_minimum(count, _INT64(LANES))
    pointer = emitter.get_pointer(array, offset, lane_count, _DOUBLE_VECTOR)
    # Scalar stores, because a masked store takes tens of cycles on some CPUs.
    with builder.if_else(builder.icmp_signed(">=", count, _INT64(LANES))) as (if_full, if_partial):
        with if_full:
            builder.store(vector, pointer, align=8)
        with if_partial:
            scalar_pointer = builder.bitcast(pointer, _DOUBLE.as_pointer())
            for lane in range(LANES - 1):
                with builder.if_then(builder.icmp_signed(">", count, _INT64(lane))):
                    element = builder.extract_element(vector, _INT32(lane))
                    builder.store(element, builder.gep(scalar_pointer, [_INT64(lane)]))


@_define_intrinsic(_VECTOR, None, types.int64, types.int64)
def load_row(emitter: _Emitter, matrix: ir.Value, i: ir.Value, j: ir.Value) -> ir.Value:
    """Load `matrix[i, j : j + LANES]` of any dtype and memory order, padded with zeros."""
    elements = emitter.get_range(matrix, [i, j], 1)
    item_size = _INT64(emitter.array_type.dtype.bitwidth // 8)
    vector = emitter.emit_conditional(
        emitter.builder.icmp_signed("==", elements.stride, item_size),
        lambda: emitter.load_contiguous(elements),
        lambda: emitter.gather_padded(elements),
    )
    return emitter.convert_to_doubles(vector)


@_define_intrinsic(_VECTOR, None, types.int64, types.int64)
def load_contiguous_row(emitter: _Emitter, matrix: ir.Value, i: ir.Value, j: ir.Value) -> ir.Value:
    """Load as `load_row` does, from a matrix whose rows are known to be contiguous."""
    return emitter.convert_to_doubles(emitter.load_contiguous(emitter.get_range(matrix, [i, j], 1)))


@_define_intrinsic(_VECTOR, None, types.int64, types.int64)
def load_column(emitter: _Emitter, matrix: ir.Value, i: ir.Value, j: ir.Value) -> ir.Value:
    """Gather `matrix[i : i + LANES, j]`. Lanes past the last row repeat that row."""
    return emitter.convert_to_doubles(emitter.gather_elements(emitter.get_range(matrix, [i, j], 0)))


@_define_intrinsic(types.void, None, types.int64, types.int64, _VECTOR)
def store_column(
    emitter: _Emitter, matrix: ir.Value, i: ir.Value, j: ir.Value, vector: ir.Value
) -> None:
    """Scatter `vector` to `matrix[i : i + LANES, j]`, which must be float64."""
    pointers = emitter.get_lane_pointers(emitter.get_range(matrix, [i, j], 0))
    # Lanes past the last row also point to that row, so its own lane must be stored after them.
    for lane in reversed(range(LANES)):
        emitter.builder.store(emitter.builder.extract_element(vector, _INT32(lane)), pointers[lane])


@_define_intrinsic(_VECTOR, _VECTOR, _VECTOR, _VECTOR)
def fma(emitter: _Emitter, left: ir.Value, right: ir.Value, addend: ir.Value) -> ir.Value:
    """Return `left * right + addend`, with a single rounding only if the CPU has FMA."""
    if not has_fma():  # `llvm.fma` would call the C library's slow emulation for each lane
        return emitter.builder.fadd(emitter.builder.fmul(left, right), addend)
    return emitter.call_function(f"llvm.fma.v{LANES}f64", _DOUBLE_VECTOR, left, right, addend)


@_define_intrinsic(_VECTOR, _VECTOR)
def sqrt(emitter: _Emitter, vector: ir.Value) -> ir.Value:
    """Return the square root of each lane."""
    return emitter.call_function(f"llvm.sqrt.v{LANES}f64", _DOUBLE_VECTOR, vector)


@_define_intrinsic(types.float64, _VECTOR)
def reduce_sum(emitter: _Emitter, vector: ir.Value) -> ir.Value:
    """Return the sum of the lanes."""
    name = f"llvm.vector.reduce.fadd.v{LANES}f64"
    return emitter.call_function(name, _DOUBLE, _DOUBLE(-0.0), vector, fastmath=("reassoc",))


@_define_intrinsic(types.float64, _VECTOR)
def reduce_max(emitter: _Emitter, vector: ir.Value) -> ir.Value:
    """Return the maximum of the lanes, none of which may be NaN."""
    name = f"llvm.vector.reduce.fmax.v{LANES}f64"
    return emitter.call_function(name, _DOUBLE, vector, fastmath=("nnan",))


@_define_intrinsic(_VECTOR, _VECTOR, _VECTOR, _VECTOR, _VECTOR)
def select_greater(
    emitter: _Emitter, left: ir.Value, right: ir.Value, if_true: ir.Value, if_false: ir.Value
) -> ir.Value:
    """Return `where(left > right, if_true, if_false)`."""
    return emitter.builder.select(emitter.builder.fcmp_ordered(">", left, right), if_true, if_false)


@_define_intrinsic(_VECTOR, _VECTOR, _VECTOR, _VECTOR, _VECTOR)
def select_equal(
    emitter: _Emitter, left: ir.Value, right: ir.Value, if_true: ir.Value, if_false: ir.Value
) -> ir.Value:
    """Return `where(left == right, if_true, if_false)`."""
    is_equal = emitter.builder.fcmp_ordered("==", left, right)
    return emitter.builder.select(is_equal, if_true, if_false)


@_define_intrinsic(_VECTOR, _VECTOR, _VECTOR, _VECTOR)
def select_nan(
    emitter: _Emitter, vector: ir.Value, if_true: ir.Value, if_false: ir.Value
) -> ir.Value:
    """Return `where(isnan(vector), if_true, if_false)`."""
    is_nan = emitter.builder.fcmp_unordered("uno", vector, vector)
    return emitter.builder.select(is_nan, if_true, if_false)


@_define_intrinsic(types.boolean, _VECTOR, _VECTOR, _VECTOR)
def is_within(emitter: _Emitter, vector: ir.Value, lower: ir.Value, upper: ir.Value) -> ir.Value:
    """Return `all(lower <= vector <= upper)`, which is false if a lane is NaN."""
    compare = emitter.builder.fcmp_ordered
    mask = emitter.builder.and_(compare(">=", vector, lower), compare("<=", vector, upper))
    return emitter.call_function(f"llvm.vector.reduce.and.v{LANES}i1", ir.IntType(1), mask)


@_define_intrinsic(_VECTOR, _VECTOR)
def shift_into_exponent(emitter: _Emitter, vector: ir.Value) -> ir.Value:
    """Return the powers of two whose biased exponents are the lowest bits of `vector`."""
    builder = emitter.builder
    bits = builder.bitcast(vector, _INT64_VECTOR)
    shifted = builder.shl(bits, emitter.broadcast_scalar(_INT64(_MANTISSA_BITS)))
    return builder.bitcast(shifted, _DOUBLE_VECTOR)


@_define_intrinsic(_VECTOR, _VECTOR)
def get_biased_exponent(emitter: _Emitter, vector: ir.Value) -> ir.Value:
    """Return the exponent field of each positive lane, as a float."""
    builder = emitter.builder
    bits = builder.bitcast(vector, _INT64_VECTOR)
    exponents = builder.lshr(bits, emitter.broadcast_scalar(_INT64(_MANTISSA_BITS)))
    return builder.sitofp(builder.trunc(exponents, _INT32_VECTOR), _DOUBLE_VECTOR)


@_define_intrinsic(_VECTOR, _VECTOR)
def round_to_26_bits(emitter: _Emitter, vector: ir.Value) -> ir.Value:
    """Round each lane to 26 significant bits, so that the product of two results is exact."""
    builder = emitter.builder
    bits = builder.bitcast(vector, _INT64_VECTOR)
    bits = builder.add(bits, emitter.broadcast_scalar(_INT64(1 << 26)))
    bits = builder.and_(bits, emitter.broadcast_scalar(_INT64(-1 << 27)))
    return builder.bitcast(bits, _DOUBLE_VECTOR)


@_define_intrinsic(types.uint64, None, types.int64)
def load_uint64(emitter: _Emitter, array: ir.Value, offset: ir.Value) -> ir.Value:
    """Load eight unaligned bytes as a little-endian integer."""
    return emitter.builder.load(emitter.get_pointer(array, offset, _INT64(8), _INT64), align=1)


@_define_intrinsic(types.void, None, types.int64, types.uint64)
def store_uint64(emitter: _Emitter, array: ir.Value, offset: ir.Value, word: ir.Value) -> None:
    """Store `word` as eight unaligned little-endian bytes."""
    emitter.builder.store(word, emitter.get_pointer(array, offset, _INT64(8), _INT64), align=1)


@_define_intrinsic(types.void, None, types.int64, types.uint64)
def add_bits(emitter: _Emitter, counters: ir.Value, offset: ir.Value, word: ir.Value) -> None:
    """Add bit `b` of `word` to the uint8 `counters[offset + b]`, for all 64 bits."""
    builder = emitter.builder
    byte_vector = ir.VectorType(ir.IntType(8), 64)
    pointer = emitter.get_pointer(counters, offset, _INT64(64), byte_vector)
    bits = builder.zext(builder.bitcast(word, ir.VectorType(ir.IntType(1), 64)), byte_vector)
    builder.store(builder.add(builder.load(pointer, align=1), bits), pointer, align=1)


@_define_intrinsic(types.void, None, types.int64)
def prefetch(emitter: _Emitter, array: ir.Value, byte_offset: ir.Value) -> None:
    """Prefetch the cache line at `byte_offset`, which may be out of bounds."""
    data = emitter.get_array_fields(array).data
    pointer = cgutils.pointer_add(emitter.builder, data, byte_offset, ir.IntType(8).as_pointer())
    # The constants select a read, maximum locality and the data cache.
    emitter.call_function(
        "llvm.prefetch.p0", ir.VoidType(), pointer, _INT32(0), _INT32(3), _INT32(1)
    )


def _register_operator(function: Callable[..., object], instruction: str) -> None:
    def resolve_type(left: types.Type, right: types.Type) -> types.Type | None:
        return _VECTOR if left == right == _VECTOR else None

    def generate_code(
        context: _TargetContext,
        builder: ir.IRBuilder,
        signature: _Signature,
        arguments: Sequence[ir.Value],
    ) -> ir.Value:
        return getattr(builder, instruction)(*arguments)

    type_callable(function)(lambda context: resolve_type)
    lower_builtin(function, _VectorType, _VectorType)(generate_code)


_register_operator(operator.add, "fadd")
_register_operator(operator.sub, "fsub")
_register_operator(operator.mul, "fmul")
_register_operator(operator.truediv, "fdiv")
