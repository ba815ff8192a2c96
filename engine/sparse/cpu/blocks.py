"""Matrix-product microkernels, emitted as LLVM IR: a block of the result stays in vector registers.

Operands are 32-bit words: one float32, or two bfloat16 values that are adjacent along the summed axis.
"""

from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from engine.sparse.cpu.machine import BLOCK_HEIGHTS, LANES
from engine.sparse.cpu.vectors import FLOAT_VECTOR, I32, I64, BFloat16Type, broadcast, call_llvm_intrinsic

_WORDS_PER_CACHE_LINE = 16


class _Matrix:
    """The IR values of a C-contiguous 2D array, addressed in words."""

    def __init__(self, context: Any, builder: Any, array_type: Any, value: Any) -> None:
        array = context.make_array(array_type)(context, builder, value)
        self.builder = builder
        self.data = builder.bitcast(array.data, ir.FloatType().as_pointer())
        self.height, element_width = cgutils.unpack_tuple(builder, array.shape)
        self.width = builder.udiv(element_width, I64(32 // array_type.dtype.bitwidth))

    def get_pointer(self, row: Any, column: Any) -> Any:
        return self.builder.gep(self.data, [self.builder.add(self.builder.mul(row, self.width), column)])


def _get_vector_pointer(builder: Any, word_pointer: Any, vector_index: int) -> Any:
    return builder.bitcast(builder.gep(word_pointer, [I64(vector_index * LANES)]), FLOAT_VECTOR.as_pointer())


def _load_index(builder: Any, indices: Any, position: Any) -> Any:
    return builder.zext(builder.load(builder.gep(indices.data, [position])), I64)


def _emit_multiply_add(builder: Any, is_bfloat16: bool, a: Any, b: Any, accumulator: Any) -> Any:
    if not is_bfloat16:
        return call_llvm_intrinsic(builder, f"llvm.fmuladd.v{LANES}f32", FLOAT_VECTOR, a, b, accumulator)
    a, b = (builder.bitcast(words, ir.VectorType(BFloat16Type(), 2 * LANES)) for words in (a, b))
    return call_llvm_intrinsic(builder, "llvm.x86.avx512bf16.dpbf16ps.512", FLOAT_VECTOR, accumulator, a, b)


def _emit_block_product(
    builder: Any,
    is_bfloat16: bool,
    output_rows: list[Any],
    vector_count: int,
    step_count: Any,
    get_operands: Callable[[Any], Any],
) -> None:
    """Emit output_rows[r] += the sum over steps of scalars[r] * panel_row.

    `get_operands(step)` returns pointers to the scalars and to the panel row, which is `vector_count` vectors wide.
    """
    accumulators = [
        [cgutils.alloca_once_value(builder, FLOAT_VECTOR(None)) for _ in range(vector_count)] for _ in output_rows
    ]
    with cgutils.for_range(builder, step_count) as loop:
        scalars, panel_row = get_operands(loop.index)
        vectors = [builder.load(_get_vector_pointer(builder, panel_row, i), align=4) for i in range(vector_count)]
        for scalar, row_accumulators in zip(scalars, accumulators, strict=True):
            splat = broadcast(builder, builder.load(scalar))
            for vector, accumulator in zip(vectors, row_accumulators, strict=True):
                total = _emit_multiply_add(builder, is_bfloat16, splat, vector, builder.load(accumulator))
                builder.store(total, accumulator)
    for output_row, row_accumulators in zip(output_rows, accumulators, strict=True):
        for vector_index, accumulator in enumerate(row_accumulators):
            pointer = _get_vector_pointer(builder, output_row, vector_index)
            builder.store(builder.fadd(builder.load(pointer, align=4), builder.load(accumulator)), pointer, align=4)


def _emit_block_loops(builder: Any, vector_count: Any, row_count: Any) -> Iterator[tuple[int, list[Any]]]:
    """Emit loops over `row_count` rows for every block shape. Only those `vector_count` vectors wide will run.

    Inside each loop body, yield the block's width in vectors and its row indices. The last block may extend past
    `row_count`, so a short remainder gets a block of half the height.
    """
    for width, full_height in BLOCK_HEIGHTS.items():
        with builder.if_then(builder.icmp_signed("==", vector_count, I64(width))):
            half_height = full_height // 2
            full_block_count = builder.udiv(builder.add(row_count, I64(half_height - 1)), I64(full_height))
            boundary = builder.mul(full_block_count, I64(full_height))
            for start, stop, height in ((I64(0), boundary, full_height), (boundary, row_count, half_height)):
                with cgutils.for_range_slice(builder, start, stop, I64(height)) as (first_row, _):
                    yield width, [builder.add(first_row, I64(row)) for row in range(height)]


@intrinsic
def add_pair_products(
    _: Any, x: Any, panel: Any, sums: Any, sources: Any, targets: Any, pair_count: Any, column: Any
) -> Any:
    """sums[targets[i], column:] += x[sources[i]] @ panel for i < pair_count. The last row of `sums` is scratch."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        inputs, weights, outputs = (_Matrix(context, builder, signature.args[i], arguments[i]) for i in range(3))
        index_arrays = [context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (3, 4)]
        pair_count, column = arguments[5:]
        for vector_count, pairs in _emit_block_loops(builder, builder.udiv(weights.width, I64(LANES)), pair_count):
            input_rows = []
            output_rows = []
            for pair in pairs:
                # A block that extends past `pair_count` repeats its first pair into the scratch row.
                is_valid = builder.icmp_signed("<", pair, pair_count)
                position = builder.select(is_valid, pair, pairs[0])
                source, target = (_load_index(builder, indices, position) for indices in index_arrays)
                input_rows.append(inputs.get_pointer(source, I64(0)))
                scratch_row = builder.sub(outputs.height, I64(1))
                output_rows.append(outputs.get_pointer(builder.select(is_valid, target, scratch_row), column))

            def get_operands(step: Any, input_rows: list[Any] = input_rows, vector_count: int = vector_count) -> Any:
                panel_row = builder.gep(weights.data, [builder.mul(step, I64(vector_count * LANES))])
                return [builder.gep(row, [step]) for row in input_rows], panel_row

            is_bfloat16 = x.dtype != types.float32
            _emit_block_product(builder, is_bfloat16, output_rows, vector_count, inputs.width, get_operands)

    return types.void(x, panel, sums, sources, targets, types.int64, types.int64), emit


@intrinsic
def add_outer_products(
    _: Any, dtype_like: Any, left: Any, left_rows: Any, right: Any, right_rows: Any, sums: Any, vector_count: Any
) -> Any:
    """sums += left[left_rows].T @ right[right_rows], in panels that are `vector_count` vectors wide.

    The words of both operands hold the dtype of `dtype_like`. The width of `right` must be a multiple of LANES, and
    the width of `left` at least a block's height.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        a, b, outputs = (_Matrix(context, builder, signature.args[i], arguments[i]) for i in (1, 3, 5))
        index_arrays = [context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (2, 4)]
        vector_count = arguments[6]
        scratch = builder.bitcast(cgutils.alloca_once(builder, FLOAT_VECTOR, size=max(BLOCK_HEIGHTS)), a.data.type)
        panel_width = builder.mul(vector_count, I64(LANES))
        with cgutils.for_range_slice(builder, I64(0), outputs.width, panel_width) as (column, _):
            for width, block_rows in _emit_block_loops(builder, vector_count, outputs.height):
                # A block that would read past a row of `left` is shifted back, and the repeated rows go to scratch.
                start = block_rows[0]
                max_start = builder.sub(a.width, I64(len(block_rows)))
                first_channel = builder.select(builder.icmp_signed("<", start, max_start), start, max_start)
                output_rows = []
                for row in range(len(block_rows)):
                    channel = builder.add(first_channel, I64(row))
                    # One unsigned comparison tests start <= channel < outputs.height.
                    is_new = builder.icmp_unsigned("<", builder.sub(channel, start), builder.sub(outputs.height, start))
                    output_rows.append(builder.select(is_new, outputs.get_pointer(channel, column), scratch))

                def get_operands(step: Any, first_channel: Any = first_channel, height: int = len(block_rows)) -> Any:
                    a_row, b_row = (_load_index(builder, indices, step) for indices in index_arrays)
                    scalars = [builder.gep(a.get_pointer(a_row, first_channel), [I64(i)]) for i in range(height)]
                    return scalars, b.get_pointer(b_row, column)

                is_bfloat16 = dtype_like.dtype != types.float32
                _emit_block_product(builder, is_bfloat16, output_rows, width, index_arrays[0].nitems, get_operands)

    return types.void(dtype_like, left, left_rows, right, right_rows, sums, types.int64), emit


@intrinsic
def prefetch(_: Any, array: Any, start_row: Any, stop_row: Any) -> Any:
    """Start loading array[start_row:stop_row] into the L2 cache. Rows past the end of `array` are harmless."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        matrix = _Matrix(context, builder, signature.args[0], arguments[0])
        start_word, stop_word = (builder.mul(row, matrix.width) for row in arguments[1:])
        with cgutils.for_range_slice(builder, start_word, stop_word, I64(_WORDS_PER_CACHE_LINE)) as (word, _):
            read_access = I32(0)
            l2_locality = I32(2)
            data_cache = I32(1)
            address = builder.gep(matrix.data, [word])
            call_llvm_intrinsic(
                builder, "llvm.prefetch.p0", ir.VoidType(), address, read_access, l2_locality, data_cache
            )

    return types.void(array, types.int64, types.int64), emit
