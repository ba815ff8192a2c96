"""A SIMD register as a Numba type, so that kernels state explicitly what is vectorised.

Arrays hold float32, or bfloat16 as uint16. A vector is always LANES float32 values. At the end of a row, `load`
returns zeros for the missing lanes and `store` skips them, so rows may have any width.
"""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model

from engine.sparse.cpu.machine import LANES

I32 = ir.IntType(32)
I64 = ir.IntType(64)
FLOAT_VECTOR = ir.VectorType(ir.FloatType(), LANES)
I32_VECTOR = ir.VectorType(I32, LANES)
I16_VECTOR = ir.VectorType(ir.IntType(16), LANES)


class BFloat16Type(ir.Type):
    """LLVM's `bfloat`, which llvmlite does not define."""

    def _to_string(self) -> str:
        return "bfloat"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BFloat16Type)

    def __hash__(self) -> int:
        return hash(BFloat16Type)


class VectorType(types.Type):
    """The Numba type of a FLOAT_VECTOR. Kernels can apply + and * to its values."""


Vector = VectorType("Vector")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, FLOAT_VECTOR)


def call_llvm_intrinsic(builder: Any, name: str, return_type: Any, *arguments: Any) -> Any:
    """Emit a call of the LLVM intrinsic `name`, and return its result."""
    signature = ir.FunctionType(return_type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def broadcast(builder: Any, scalar: Any) -> Any:
    """Emit and return a vector with `scalar` in every lane."""
    vector = builder.insert_element(ir.VectorType(scalar.type, LANES)(None), scalar, I32(0))
    return builder.shuffle_vector(vector, vector, I32_VECTOR([0] * LANES))


def _round_to_bfloat16(builder: Any, floats: Any) -> Any:
    """Round to nearest even, and return the bits as an I16_VECTOR."""
    bfloat16_vector = ir.VectorType(BFloat16Type(), LANES)
    rounded = call_llvm_intrinsic(builder, "llvm.x86.avx512bf16.cvtneps2bf16.512", bfloat16_vector, floats)
    return builder.bitcast(rounded, I16_VECTOR)


def _shift_to_high_half(builder: Any, halves: Any) -> Any:
    """Return an I32_VECTOR with `halves` in its high bits. For bfloat16 values these are their float32 bits."""
    return builder.shl(builder.zext(halves, I32_VECTOR), I32_VECTOR([16] * LANES))


class _VectorAddress(NamedTuple):
    pointer: Any
    is_full: Any  # whether every lane is inside the row
    lane_mask: Any  # the lanes that are inside the row


def _get_storage_type(array_type: Any) -> Any:
    return FLOAT_VECTOR if array_type.dtype == types.float32 else I16_VECTOR


def _locate_vector(context: Any, builder: Any, signature: Any, arguments: Any) -> _VectorAddress:
    """`arguments` start with (array, row, column)."""
    row, column = (context.cast(builder, arguments[i], signature.args[i], types.int64) for i in (1, 2))
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    width = builder.extract_value(array.shape, 1)
    start = builder.gep(array.data, [builder.add(builder.mul(row, width), column)])
    remaining_count = builder.sub(width, column)
    lane_indices = I32_VECTOR(list(range(LANES)))
    lane_mask = builder.icmp_signed("<", lane_indices, broadcast(builder, builder.trunc(remaining_count, I32)))
    pointer = builder.bitcast(start, _get_storage_type(signature.args[0]).as_pointer())
    return _VectorAddress(pointer, builder.icmp_signed(">=", remaining_count, I64(LANES)), lane_mask)


def _format_masked_intrinsic(operation: str, storage_type: Any) -> str:
    return f"llvm.masked.{operation}.v{LANES}{'f32' if storage_type == FLOAT_VECTOR else 'i16'}.p0"


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """Return array[row, column : column + LANES] as a vector. `array` must be C-contiguous."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, is_full, lane_mask = _locate_vector(context, builder, signature, arguments)
        storage_type = _get_storage_type(array)
        result = cgutils.alloca_once(builder, storage_type)
        with builder.if_else(is_full, likely=True) as (full_branch, masked_branch):
            with full_branch:
                builder.store(builder.load(pointer, align=1), result)
            with masked_branch:
                name = _format_masked_intrinsic("load", storage_type)
                zeros = storage_type(None)
                masked_value = call_llvm_intrinsic(builder, name, storage_type, pointer, I32(1), lane_mask, zeros)
                builder.store(masked_value, result)
        value = builder.load(result)
        if storage_type == FLOAT_VECTOR:
            return value
        return builder.bitcast(_shift_to_high_half(builder, value), FLOAT_VECTOR)

    return (Vector(array, row, column), emit) if array.layout == "C" else None


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, vector: Any) -> Any:
    """Write `vector` to array[row, column : column + LANES]. `array` must be C-contiguous."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, is_full, lane_mask = _locate_vector(context, builder, signature, arguments)
        value = arguments[3] if array.dtype == types.float32 else _round_to_bfloat16(builder, arguments[3])
        with builder.if_else(is_full, likely=True) as (full_branch, masked_branch):
            with full_branch:
                builder.store(value, pointer, align=1)
            with masked_branch:
                name = _format_masked_intrinsic("store", value.type)
                call_llvm_intrinsic(builder, name, ir.VoidType(), value, pointer, I32(1), lane_mask)

    return (types.void(array, row, column, vector), emit) if array.layout == "C" else None


@intrinsic
def get_values_per_word(_: Any, array: Any) -> Any:
    """Return how many elements of `array` fit in 32 bits. Unlike `itemsize`, this is a compile-time constant."""
    return types.int64(array), lambda *_: I64(32 // array.dtype.bitwidth)


@intrinsic
def make_zeros(_: Any) -> Any:
    """Return a vector of zeros."""
    return Vector(), lambda *_: FLOAT_VECTOR(None)


def _define_binary_intrinsic(emit: Callable[[Any, Any, Any], Any]) -> Any:
    """Return a Numba intrinsic (Vector, Vector) -> Vector whose IR is generated by `emit(builder, a, b)`."""

    def resolve_types(_: Any, a: Any, b: Any) -> Any:
        return Vector(Vector, Vector), lambda context, builder, signature, operands: emit(builder, *operands)

    resolve_types.__name__ = emit.__name__
    return intrinsic(resolve_types)


@_define_binary_intrinsic
def select_where_positive(builder: Any, condition: Any, value: Any) -> Any:
    """Return `value`, with zeros where `condition` <= 0. A NaN passes, so that divergence stays visible."""
    return builder.select(builder.fcmp_unordered(">", condition, FLOAT_VECTOR(None)), value, FLOAT_VECTOR(None))


@_define_binary_intrinsic
def pack_bfloat16_pairs(builder: Any, even: Any, odd: Any) -> Any:
    """Return both vectors rounded to bfloat16 and paired lane by lane, as the dot-product instruction takes them."""
    low_halves = builder.zext(_round_to_bfloat16(builder, even), I32_VECTOR)
    high_halves = _shift_to_high_half(builder, _round_to_bfloat16(builder, odd))
    return builder.bitcast(builder.or_(low_halves, high_halves), FLOAT_VECTOR)


@_define_binary_intrinsic
def _add(builder: Any, a: Any, b: Any) -> Any:
    return builder.fadd(a, b, flags=["contract"])


@_define_binary_intrinsic
def _multiply(builder: Any, a: Any, b: Any) -> Any:
    return builder.fmul(a, b, flags=["contract"])


@overload(operator.add)
def _select_add(a, b):  # type: ignore[no-untyped-def]
    return (lambda a, b: _add(a, b)) if a == b == Vector else None


@overload(operator.mul)
def _select_multiply(a, b):  # type: ignore[no-untyped-def]
    return (lambda a, b: _multiply(a, b)) if a == b == Vector else None
