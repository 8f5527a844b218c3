"""Vector instructions for numba: a `Vector` of float32 lanes, and a register-blocked matrix product.

They are written as LLVM vectors, so the same source serves AVX-512, AVX2 and NEON, and no BLAS is involved.
Addresses are a flat float32 array and an offset. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, config
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FEATURES = config.CPU_FEATURES if config.CPU_FEATURES is not None else binding.get_host_cpu_features().flatten()
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
BLOCK_ROWS = 2 if LANES == 8 else 4  # AVX2 has 16 registers, and the others 32

_FLOAT, _INT32 = ir.FloatType(), ir.IntType(32)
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


@intrinsic
def tanh(typing: Any, x: Any) -> Any:
    """Lambert's continued fraction to the eleventh power, which is within 1e-6 everywhere once clamped."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def polynomial(square: Any, coefficients: tuple[int, ...]) -> Any:
            total = _constant(coefficients[0] / _TANH_DENOMINATOR[-1])
            for coefficient in coefficients[1:]:
                term = _constant(coefficient / _TANH_DENOMINATOR[-1])
                total = builder.fadd(builder.fmul(total, square, flags=_FUSE), term, flags=_FUSE)
            return total

        clamped = args[0]  # a NaN fails both comparisons and passes through, so divergence shows
        for comparison, limit in ((">", _constant(7.6)), ("<", _constant(-7.6))):
            clamped = builder.select(builder.fcmp_ordered(comparison, clamped, limit), limit, clamped)
        square = builder.fmul(clamped, clamped)
        numerator = builder.fmul(clamped, polynomial(square, _TANH_NUMERATOR))
        return builder.fdiv(numerator, polynomial(square, _TANH_DENOMINATOR))

    return Vector(Vector), generate


_TANH_NUMERATOR = (1, 2145, 675675, 64324260, 1964187225, 13749310575)
_TANH_DENOMINATOR = (66, 45045, 7567560, 413513100, 6547290750, 13749310575)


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
            count, a_array, a_at, a_row, a_step, b_array, b_at, b_step, c_array, c_at, c_row = args
            number = count.type

            def vector_at(pointer: Any, j: int) -> Any:
                return _as_vectors(builder, builder.gep(pointer, [number(j * LANES)]))

            def rows_of(kind: Any, array: Any, offset: Any, stride: Any) -> list[Any]:
                start = _start(context, builder, kind, array, offset)
                return [builder.gep(start, [builder.mul(stride, number(r))]) for r in range(rows)]

            a_rows, c_rows = rows_of(a, a_array, a_at, a_row), rows_of(c, c_array, c_at, c_row)
            b_start = _start(context, builder, b, b_array, b_at)
            targets = {(r, j): vector_at(c_rows[r], j) for r in range(rows) for j in range(vectors)}
            sums = {cell: cgutils.alloca_once_value(builder, _constant(0)) for cell in targets}
            with cgutils.for_range(builder, count) as loop:
                b_row = builder.gep(b_start, [builder.mul(loop.index, b_step)])
                right = [builder.load(vector_at(b_row, j), align=4) for j in range(vectors)]
                for r in range(rows):
                    left = _splat(builder, builder.load(builder.gep(a_rows[r], [builder.mul(loop.index, a_step)])))
                    for j in range(vectors):
                        term = builder.fmul(left, right[j], flags=_FUSE)
                        builder.store(builder.fadd(builder.load(sums[r, j]), term, flags=_FUSE), sums[r, j])
            for cell, target in targets.items():
                total = builder.load(sums[cell])
                builder.store(builder.fadd(total, builder.load(target, align=4)) if accumulate else total, target, 4)

        n = types.intp
        return types.none(n, a, n, n, n, b, n, n, c, n, n), generate

    return block
