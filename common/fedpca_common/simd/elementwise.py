"""More operations on the float32 vectors of `vectors.py`, for use inside kernels."""

import math
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from fedpca_common.simd.kernels import LANES, operation

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)
_MANTISSA_BITS = 23
_BITS_OF_ONE = 0x3F800000
_BITS_OF_ROOT_HALF = 0x3F3504F3


def padded(k: int) -> int:
    """The width of whole vectors that hold k columns."""
    return -(-k // LANES) * LANES


def _all(kind: Any, value: float) -> Any:
    return ir.Constant(kind, [value] * LANES)


def _llvm(builder: Any, name: str, result: Any, *values: Any, **flags: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, values, **flags)


def _polynomial(builder: Any, x: Any, coefficients: Sequence[float]) -> Any:
    value = _all(_FLOATS, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        value = _llvm(builder, "fmuladd", _FLOATS, value, x, _all(_FLOATS, coefficient))
    return value


@operation
def multiply(_: Any, first: Any, second: Any) -> Any:
    return first(first, first), lambda _c, builder, _s, values: builder.fmul(*values)


@operation
def divide(_: Any, first: Any, second: Any) -> Any:
    return first(first, first), lambda _c, builder, _s, values: builder.fdiv(*values)


@operation
def total(_: Any, vector: Any) -> Any:
    """`total(vector)`: the sum of its lanes."""

    def build(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        zero = ir.Constant(ir.FloatType(), -0.0)
        return _llvm(builder, "vector.reduce.fadd", zero.type, zero, *values, fastmath=["reassoc"])

    return types.float32(vector), build


@operation
def log(_: Any, vector: Any) -> Any:
    """`log(vector)`, to about 1e-7. Zero gives -88, so padding lanes stay finite."""

    def build(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        # x = 2^power · m with m near 1, and log m = 2·artanh((m − 1)/(m + 1)).
        bits, shift = builder.bitcast(values[0], _INTEGERS), _all(_INTEGERS, _MANTISSA_BITS)
        power = builder.ashr(builder.sub(bits, _all(_INTEGERS, _BITS_OF_ROOT_HALF)), shift)
        m = builder.bitcast(builder.sub(bits, builder.shl(power, shift)), _FLOATS)
        z = builder.fdiv(builder.fsub(m, _all(_FLOATS, 1)), builder.fadd(m, _all(_FLOATS, 1)))
        series = _polynomial(builder, builder.fmul(z, z), (2, 2 / 3, 2 / 5, 2 / 7))
        whole = builder.fmul(builder.sitofp(power, _FLOATS), _all(_FLOATS, math.log(2)))
        return _llvm(builder, "fmuladd", _FLOATS, z, series, whole)

    return vector(vector), build


@operation
def exp(_: Any, vector: Any) -> Any:
    """`exp(vector)`, to about 1e-6, with each lane clipped to ±30 first.

    That keeps products clear of overflow, and of subnormal numbers, which are slow.
    """

    def build(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        x = _llvm(builder, "maxnum", _FLOATS, values[0], _all(_FLOATS, -30))
        x = _llvm(builder, "minnum", _FLOATS, x, _all(_FLOATS, 30))
        power = _llvm(builder, "rint", _FLOATS, builder.fmul(x, _all(_FLOATS, 1 / math.log(2))))
        rest = _llvm(builder, "fmuladd", _FLOATS, power, _all(_FLOATS, -math.log(2)), x)
        series = _polynomial(builder, rest, [1 / math.factorial(n) for n in range(7)])
        bits = builder.shl(builder.fptosi(power, _INTEGERS), _all(_INTEGERS, _MANTISSA_BITS))
        scale = builder.bitcast(builder.add(bits, _all(_INTEGERS, _BITS_OF_ONE)), _FLOATS)
        return builder.fmul(series, scale)

    return vector(vector), build
