"""Products of float32 matrices, in register tiles sized for this CPU.

At the sizes of a minibatch, a BLAS call spends much of its time packing its operands and leaves the activation to
a second pass. Here each cell is one chain of multiply-adds, so a row's result does not depend on its neighbours.
Matrices are C-contiguous, and the number of columns computed is a multiple of `PAD`.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from playout.runtime.jit import inlined, kernel
from playout.runtime.numba_internals import cgutils, cpu_target
from playout.runtime.struct import WORD, view

PAD = 16
PLAIN, RELU, RELU_GRADIENT, SQUAREPLUS, SQUAREPLUS_GRADIENT = range(5)
"""What becomes of a product's cell: nothing; an activation; or a factor of its slope where it gave `activations`.

Squareplus (Barron 2021) is a smooth rectifier, `(x + sqrt(x * x + 1)) / 2`.
"""

_TRIPLE, _, _FEATURES = cpu_target.target_context.codegen().magic_tuple()
_LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
# A tile's width in vectors. AVX-512 and ARM have 32 registers, where the others have 16.
_WIDE = 4 if _LANES == 16 or _TRIPLE.startswith(("arm64", "aarch64")) else 2
_INT = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), _LANES)
_ZEROS = ir.Constant(_VECTOR, None)


@inlined
def padded(count: Any) -> Any:
    """`count`, rounded up to a multiple of `PAD`."""
    return -(-count // PAD) * PAD


@intrinsic
def block(typing: Any, flat: Any, start: Any, rows: Any, columns: Any) -> Any:
    """`flat[start:]` as a matrix, at no cost."""
    matrix = types.Array(flat.dtype, 2, "C")

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(flat)(context, builder, args[0]).data
        return view(context, builder, matrix, builder.gep(data, [args[1]]), list(args[2:]))

    return matrix(flat, types.int64, types.int64, types.int64), emit


@kernel
def multiply(
    out: np.ndarray,
    left: np.ndarray,
    transposed: bool,
    right: np.ndarray,
    shape: tuple[int, int, int],
    epilogue: int,
    activations: np.ndarray,
) -> None:
    """`out = left @ right`, or `left.T @ right` if `transposed`, within `shape = (rows, depth, columns)`."""
    rows, depth, columns = shape
    steps = (1, left.shape[1]) if transposed else (left.shape[1], 1)
    job = out, left, right, activations, steps, depth, epilogue
    column = 0
    while column + _WIDE * _LANES <= columns:
        _strip(job, rows, column, _WIDE)
        column += _WIDE * _LANES
    while column < columns:
        _strip(job, rows, column, 1)
        column += _LANES


@inlined
def multiply_sparse(
    out: np.ndarray, indices: np.ndarray, values: np.ndarray, count: int, right: np.ndarray
) -> None:
    """`out[0] = relu(left @ right)`, for a row `left` that is 0 but for `count` of `values`, at those `indices`."""
    job = out, right, indices, values
    columns = right.shape[1]
    column = 0
    while column + 8 * _LANES <= columns:
        _sparse_strip(job, count, column, 8)
        column += 8 * _LANES
    if column + 4 * _LANES <= columns:
        _sparse_strip(job, count, column, 4)
        column += 4 * _LANES
    while column < columns:
        _sparse_strip(job, count, column, 1)
        column += _LANES


@inlined
def transpose(out: np.ndarray, matrix: np.ndarray, rows: int, columns: int) -> None:
    """`out[:columns, :rows] = matrix[:rows, :columns].T`, with both counts rounded up to whole vectors."""
    for row in range(0, rows, _LANES):
        for column in range(0, columns, _LANES):
            _transpose_square(out, matrix, row, column)


class _Cells:
    """Emits loads and stores of vectors in one matrix."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        array = context.make_array(kind)(context, builder, value)
        self.builder = builder
        self.data = array.data
        self.stride = builder.extract_value(array.shape, 1)

    def _pointer(self, row: Any, column: Any, down: int, across: int) -> Any:
        builder = self.builder
        at = builder.add(builder.mul(builder.add(row, WORD(down)), self.stride), column)
        return builder.bitcast(builder.gep(self.data, [builder.add(at, WORD(across))]), _VECTOR.as_pointer())

    def load(self, row: Any, column: Any, down: int, across: int) -> Any:
        return self.builder.load(self._pointer(row, column, down, across), align=4)

    def store(self, value: Any, row: Any, column: Any, down: int, across: int) -> None:
        self.builder.store(value, self._pointer(row, column, down, across), align=4)


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, _LANES), lanes))


@intrinsic(prefer_literal=True)
def _strip(typing: Any, job: Any, rows: Any, column: Any, vectors: Any) -> Any:
    """All rows of a product in a few vectors of columns: tiles of six rows, then smaller ones for the rest."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values = cgutils.unpack_tuple(builder, args[0])
        matrices = [_Cells(context, builder, kind, value) for kind, value in zip(job[:4], values)]
        row = WORD(0)
        for height in 6, 4, 2, 1:
            end = builder.sub(args[1], builder.srem(builder.sub(args[1], row), WORD(height)))
            with cgutils.for_range_slice(builder, row, end, WORD(height)) as (top, _):
                _tile(builder, matrices, values[4:], (top, args[2]), height, vectors.literal_value)
            row = end

    return types.none(job, types.int64, types.int64, vectors), emit


def _tile(builder: Any, matrices: list[_Cells], job: Any, corner: Any, height: int, vectors: int) -> None:
    """Emit the loop that keeps `height` by `vectors` sums in registers."""
    out, left, right, activations = matrices
    steps, depth, epilogue = job
    row, column = corner
    down, along = cgutils.unpack_tuple(builder, steps)
    fused = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(_VECTOR, [_VECTOR] * 3), f"llvm.fmuladd.v{_LANES}f32"
    )
    places = [(i, j * _LANES) for i in range(height) for j in range(vectors)]
    sums = {place: cgutils.alloca_once_value(builder, _ZEROS) for place in places}
    with cgutils.for_range(builder, depth) as loop:
        across = {j: right.load(loop.index, column, 0, j) for i, j in places if i == 0}
        for i in range(height):
            at = builder.add(builder.mul(builder.add(row, WORD(i)), down), builder.mul(loop.index, along))
            factor = builder.insert_element(_ZEROS, builder.load(builder.gep(left.data, [at])), _INT(0))
            factor = _shuffle(builder, factor, _ZEROS, [0] * _LANES)
            for j, vector in across.items():
                builder.store(builder.call(fused, [factor, vector, builder.load(sums[i, j])]), sums[i, j])
    for mode in RELU, RELU_GRADIENT, SQUAREPLUS, SQUAREPLUS_GRADIENT:
        with builder.if_then(builder.icmp_signed("==", epilogue, WORD(mode))):
            for place, total in sums.items():
                is_gradient = mode in (RELU_GRADIENT, SQUAREPLUS_GRADIENT)
                activation = activations.load(row, column, *place) if is_gradient else None
                builder.store(_epilogue(builder, mode, builder.load(total), activation), total)
    for place, total in sums.items():
        out.store(builder.load(total), row, column, *place)


def _epilogue(builder: Any, mode: int, value: Any, activation: Any) -> Any:
    """Emit what this `mode` makes of a vector of a product's cells."""
    if mode == RELU:
        return builder.select(builder.fcmp_ordered("<", value, _ZEROS), _ZEROS, value)
    if mode == RELU_GRADIENT:
        return builder.select(builder.fcmp_ordered("<=", activation, _ZEROS), _ZEROS, value)
    one, half, quarter = (ir.Constant(_VECTOR, [number] * _LANES) for number in (1.0, 0.5, 0.25))
    if mode == SQUAREPLUS:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        sqrt = cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{_LANES}f32")
        root = builder.call(sqrt, [builder.fadd(builder.fmul(value, value), one)])
        return builder.fmul(builder.fadd(value, root), half)
    square = builder.fmul(activation, activation)
    return builder.fmul(value, builder.fdiv(square, builder.fadd(square, quarter)))


@intrinsic(prefer_literal=True)
def _sparse_strip(typing: Any, job: Any, count: Any, column: Any, vectors: Any) -> Any:
    """A few vectors of the columns of `multiply_sparse`, whose sums stay in registers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        arrays = list(zip(job, cgutils.unpack_tuple(builder, args[0])))
        out, right = (_Cells(context, builder, *array) for array in arrays[:2])
        indices, values = (
            context.make_array(kind)(context, builder, value).data for kind, value in arrays[2:]
        )
        fused = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(_VECTOR, [_VECTOR] * 3), f"llvm.fmuladd.v{_LANES}f32"
        )
        sums = {j * _LANES: cgutils.alloca_once_value(builder, _ZEROS) for j in range(vectors.literal_value)}
        with cgutils.for_range(builder, args[1]) as loop:
            row = builder.load(builder.gep(indices, [loop.index]))
            factor = builder.insert_element(_ZEROS, builder.load(builder.gep(values, [loop.index])), _INT(0))
            factor = _shuffle(builder, factor, _ZEROS, [0] * _LANES)
            for j, total in sums.items():
                builder.store(
                    builder.call(fused, [factor, right.load(row, args[2], 0, j), builder.load(total)]), total
                )
        for j, total in sums.items():
            out.store(_epilogue(builder, RELU, builder.load(total), None), WORD(0), args[2], 0, j)

    return types.none(job, types.int64, types.int64, vectors), emit


@intrinsic
def dot(typing: Any, matrix: Any, row: Any, other: Any) -> Any:
    """`matrix[row] @ other[0]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left = _Cells(context, builder, matrix, args[0])
        right = _Cells(context, builder, other, args[2])
        total = cgutils.alloca_once_value(builder, _ZEROS)
        with cgutils.for_range_slice(builder, WORD(0), left.stride, WORD(_LANES)) as (column, _):
            product = builder.fmul(left.load(args[1], column, 0, 0), right.load(WORD(0), column, 0, 0))
            builder.store(builder.fadd(builder.load(total), product), total)
        sums = builder.load(total)
        for shift in range(
            1, _LANES.bit_length()
        ):  # Each lane is added to the one half as far away as before.
            swapped = _shuffle(builder, sums, sums, [lane ^ _LANES >> shift for lane in range(_LANES)])
            sums = builder.fadd(sums, swapped)
        return builder.extract_element(sums, _INT(0))

    return types.float32(matrix, types.int64, other), emit


@intrinsic
def _transpose_square(typing: Any, out: Any, matrix: Any, row: Any, column: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target = _Cells(context, builder, out, args[0])
        source = _Cells(context, builder, matrix, args[1])
        lines = [source.load(args[2], args[3], i, 0) for i in range(_LANES)]
        half = _LANES // 2
        zips = [[start + i // 2 + i % 2 * _LANES for i in range(_LANES)] for start in (0, half)]
        for _ in range(half.bit_length()):  # Each perfect shuffle moves one bit of the row to the column.
            lines = [
                _shuffle(builder, lines[i], lines[i + half], lanes) for i in range(half) for lanes in zips
            ]
        for i, line in enumerate(lines):
            target.store(line, args[3], args[2], i, 0)

    return types.none(out, matrix, types.int64, types.int64), emit
