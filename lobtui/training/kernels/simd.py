"""Vector instructions for numba: a `Vector` of float32 lanes, and register-blocked matrix products.

They are written as LLVM vectors, so the same source serves AVX-512, AVX2 and NEON, and no BLAS is involved.
Addresses are a flat float32 array and an offset. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, config
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FEATURES = config.CPU_FEATURES if config.CPU_FEATURES is not None else binding.get_host_cpu_features().flatten()
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
# A block of a product is so many rows of a panel. Its sums and operands fill AVX2's 16 registers; the others have 32.
BLOCK_ROWS, PANEL = 4, (3 if LANES == 8 else 4) * LANES

_FLOAT, _INT32, _INT64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)
_VECTOR = ir.VectorType(_FLOAT, LANES)
_FUSE = ("contract",)  # lets a product and a sum become one instruction


class VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"Vector{LANES}")


Vector = VectorType()


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _splat(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(_VECTOR(ir.Undefined), scalar, _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, LANES)(None))


def _start(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [offset])


def _as_vectors(builder: Any, pointer: Any) -> Any:
    return builder.bitcast(pointer, _VECTOR.as_pointer())


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_as_vectors(builder, _start(context, builder, array, *args)), align=4)

    return Vector(array, types.intp), generate


@intrinsic
def store(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _as_vectors(builder, _start(context, builder, array, *args[:2])), align=4)

    return types.none(array, types.intp, Vector), generate


@intrinsic
def copy(typing: Any, target: Any, to: Any, source: Any, at: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        ends = _start(context, builder, target, *args[:2]), _start(context, builder, source, *args[2:4])
        cgutils.raw_memcpy(builder, *ends, args[4], 4)

    return types.none(target, types.intp, source, types.intp, types.intp), generate


@intrinsic
def ones(typing: Any) -> Any:
    return Vector(), lambda context, builder, signature, args: _constant(1)


def _define(function: Callable[..., Any], instruction: str) -> None:
    """Give vectors an arithmetic operator, with a vector or a number on either side."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = [
            value if kind == Vector else _splat(builder, context.cast(builder, value, kind, types.float32))
            for kind, value in zip(signature.args, args, strict=True)
        ]
        return getattr(builder, instruction)(*operands, flags=_FUSE)

    type_callable(function)(lambda context: lambda left, right: Vector if Vector in (left, right) else None)
    for pair in ((VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)):
        lower_builtin(function, *pair)(generate)


for _function, _instruction in ((operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul")):
    _define(_function, _instruction)


def _multiply_add(builder: Any, left: Any, right: Any, term: Any) -> Any:
    return builder.fadd(builder.fmul(left, right, flags=_FUSE), term, flags=_FUSE)


@intrinsic
def tanh(typing: Any, x: Any) -> Any:
    """x · P(x²) / Q(x²), which is within 5e-7 everywhere once clamped."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def polynomial(square: Any, coefficients: tuple[float, ...]) -> Any:
            total = _constant(coefficients[0])
            for coefficient in coefficients[1:]:
                total = _multiply_add(builder, total, square, _constant(coefficient))
            return total

        clamped = args[0]  # a NaN fails both comparisons and passes through, so divergence shows
        for comparison, limit in ((">", _constant(_TANH_LIMIT)), ("<", _constant(-_TANH_LIMIT))):
            clamped = builder.select(builder.fcmp_ordered(comparison, clamped, limit), limit, clamped)
        square = builder.fmul(clamped, clamped)
        numerator = builder.fmul(clamped, polynomial(square, _TANH_NUMERATOR))
        return builder.fdiv(numerator, polynomial(square, _TANH_DENOMINATOR))

    return Vector(Vector), generate


# Fitted for the least worst relative error up to the limit. The highest power is first.
_TANH_LIMIT = 7.8
_TANH_NUMERATOR = (1.16811452e-5, 2.97444820e-3, 0.129475453, 1.0)
_TANH_DENOMINATOR = (2.54007006e-7, 2.41975598e-4, 2.39115608e-2, 0.462808138, 1.0)


def _constant(value: float) -> Any:
    return _VECTOR([value] * LANES)


@intrinsic
def flushed(typing: Any, x: Any) -> Any:
    """Zero in place of values that are about to become denormal, which some processors handle very slowly."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        below, above = (
            builder.fcmp_ordered(sign, args[0], _constant(limit)) for sign, limit in (("<", 1e-24), (">", -1e-24))
        )
        return builder.select(builder.and_(below, above), _constant(0), args[0])

    return Vector(Vector), generate


def _block(
    builder: Any,
    rows: int,
    vectors: int,
    depth: Any,
    operands: Sequence[Any],
    accumulate: Any,
    each_step: Callable[[], None] = lambda: None,
) -> None:
    """Write the instructions for one block of a product. `operands` are as for `product`, with pointers for arrays."""
    a, a_row, a_step, b, b_step, c, c_row = operands

    def vector_at(pointer: Any, j: int) -> Any:
        return _as_vectors(builder, builder.gep(pointer, [_INT64(j * LANES)]))

    def moved(pointer: Any, count: Any, stride: Any) -> Any:
        return builder.gep(pointer, [builder.mul(count, stride)])

    a_rows = [moved(a, _INT64(r), a_row) for r in range(rows)]
    sums = {(r, j): cgutils.alloca_once_value(builder, _constant(0)) for r in range(rows) for j in range(vectors)}
    with cgutils.for_range(builder, depth) as loop:
        each_step()
        b_row = moved(b, loop.index, b_step)
        right = [builder.load(vector_at(b_row, j), align=4) for j in range(vectors)]
        for r in range(rows):
            left = _splat(builder, builder.load(moved(a_rows[r], loop.index, a_step)))
            for j in range(vectors):
                builder.store(_multiply_add(builder, left, right[j], builder.load(sums[r, j])), sums[r, j])
    c_rows = [moved(c, _INT64(r), c_row) for r in range(rows)]
    with builder.if_then(accumulate):
        for (r, j), total in sums.items():
            builder.store(builder.fadd(builder.load(total), builder.load(vector_at(c_rows[r], j), align=4)), total)
    for (r, j), total in sums.items():
        builder.store(builder.load(total), vector_at(c_rows[r], j), align=4)


def product(rows: int, vectors: int, accumulate: bool) -> Any:
    """An intrinsic for one block of a matrix product, held in registers.

    `c[r, j] = (or +=) Σ a[r, k] · b[k, j]`, for `rows` rows and `vectors` × LANES columns. Its arguments are
    `(depth, a, offset, row stride, depth stride, b, offset, depth stride, c, offset, row stride)`.
    """

    @intrinsic
    def block(
        typing: Any, depth: Any, a: Any, a0: Any, ar: Any, ak: Any, b: Any, b0: Any, bk: Any, c: Any, c0: Any, cr: Any
    ) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
            operands = _operands(context, builder, (a, b, c), (args[1:5], args[5:8], args[8:]))
            _block(builder, rows, vectors, args[0], operands, cgutils.true_bit if accumulate else cgutils.false_bit)

        n = types.intp
        return types.none(n, a, n, n, n, b, n, n, c, n, n), generate

    return block


def _operands(context: Any, builder: Any, kinds: Sequence[Any], matrices: Sequence[Sequence[Any]]) -> list[Any]:
    """Each matrix's array and offset as a pointer, followed by its strides."""
    operands = []
    for kind, (array, offset, *strides) in zip(kinds, matrices, strict=True):
        operands += [_start(context, builder, kind, array, offset), *strides]
    return operands


@intrinsic
def panel_product(typing: Any, shape: Any, a: Any, b: Any, c: Any, accumulate: Any, ahead: Any) -> Any:
    """`c = (or +=) a · b` for a `shape` of (rows, columns, depth), or for its first PANEL columns.

    Rows and columns are rounded up to whole blocks and vectors. `a` is (array, offset, row stride, depth stride), `b`
    is (array, offset, depth stride), and `c` is (array, offset, row stride). Unless it is None, `ahead` is (array,
    offset, stride): memory to bring into the cache meanwhile, a stride further at each step of each block.
    """
    matrices = [a, b, c] if ahead == types.none else [a, b, c, ahead]

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        sizes, *parts = (cgutils.unpack_tuple(builder, each) for each in [*args[:4], args[5]][: 1 + len(matrices)])
        values = [args[4], *sizes, *_operands(context, builder, [each[0] for each in matrices], parts)]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        function = cgutils.get_or_insert_function(builder.module, kind, f"panel_product{len(matrices)}")
        if function.is_declaration:
            _define_panel_product(function)
        builder.call(function, values)

    def widened(matrix: Any) -> Any:
        return matrix if matrix == types.none else types.Tuple([matrix[0], *[types.intp] * (len(matrix) - 1)])

    return types.none(types.UniTuple(types.intp, 3), *map(widened, (a, b, c)), types.boolean, widened(ahead)), generate


def _define_panel_product(function: Any) -> None:
    """It is a function of its own so that it is compiled once, and has every register to itself."""
    function.linkage = "internal"
    function.attributes.add("noinline")
    builder = ir.IRBuilder(function.append_basic_block())
    accumulate, rows, columns, depth, a, a_row, a_step, b, b_step, c, c_row, *ahead = function.args
    prefetch = _prefetcher(builder, *ahead) if ahead else lambda: None

    def blocks(start: Any, stop: Any, height: int, vectors: int) -> None:
        with cgutils.for_range_slice(builder, start, stop, _INT64(height)) as (row, _):
            a_at, c_at = builder.gep(a, [builder.mul(row, a_row)]), builder.gep(c, [builder.mul(row, c_row)])
            _block(builder, height, vectors, depth, (a_at, a_row, a_step, b, b_step, c_at, c_row), accumulate, prefetch)

    for vectors in range(PANEL // LANES, 1, -1):
        with builder.if_then(builder.icmp_signed(">", columns, _INT64((vectors - 1) * LANES))):
            blocks(_INT64(0), rows, BLOCK_ROWS, vectors)
            builder.ret_void()
    # It takes eight sums to keep the multipliers busy, so blocks of one vector go in pairs.
    paired = builder.and_(rows, _INT64(-2 * BLOCK_ROWS))
    blocks(_INT64(0), paired, 2 * BLOCK_ROWS, 1)
    blocks(paired, rows, BLOCK_ROWS, 1)
    builder.ret_void()


def _prefetcher(builder: Any, start: Any, stride: Any) -> Callable[[], None]:
    """A function that writes the instructions to ask for the next address."""
    place, kind = cgutils.alloca_once_value(builder, start), ir.FunctionType(ir.VoidType(), [start.type, *[_INT32] * 3])
    instruction = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")

    def prefetch() -> None:
        pointer = builder.load(place)
        builder.call(instruction, [pointer, _INT32(0), _INT32(2), _INT32(1)])  # to read, from level 2, as data
        builder.store(builder.gep(pointer, [stride]), place)

    return prefetch
