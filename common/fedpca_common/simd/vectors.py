"""Vectors, which exist only inside a kernel.

They are LLVM's own. It splits them into whatever registers the processor has, so the same kernel
is right with AVX-512, AVX2 or NEON. A plain array holds vectors of 16 lanes. One that went through
`kernels.as_vectors` has its number of lanes in its type, so one source compiles for each width.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import models, register_model

from fedpca_common.simd.kernels import LANES, operation


class Vector(types.Type):
    def __init__(self, element: Any) -> None:
        """`element` is that of the array which holds the vectors."""
        self.dtype, self.lanes = element, LANES
        if isinstance(element, types.Record):
            nested: Any = element.typeof("lanes")
            self.dtype, (self.lanes,) = nested.dtype, nested.shape
        super().__init__(f"Vector({self.dtype}, {self.lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array_type = signature.args[0]
    array = context.make_array(array_type)(context, builder, values[0])
    row = context.cast(builder, values[1], signature.args[1], types.intp)
    vector = context.get_value_type(Vector(array_type.dtype))
    return builder.gep(builder.bitcast(array.data, vector.as_pointer()), [row], source_etype=vector)


@operation
def load(_: Any, array: Any, row: Any) -> Any:
    """`load(array, row)`: one vector of a contiguous array. Nothing is checked."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, signature, values), align=1, typ=vector)

    return (Vector(array.dtype)(array, row), build) if array.layout == "C" else None


@operation
def store(_: Any, array: Any, row: Any, vector: Any) -> Any:
    """`store(array, row, vector)`: the reverse of `load`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, signature, values), align=1)
        return context.get_dummy_value()

    fits = array.layout == "C" and vector == Vector(array.dtype)
    return (types.none(array, row, vector), build) if fits else None


@operation
def zero_like(_: Any, array: Any) -> Any:
    """`zero_like(array)`: a vector of zeros, of the array's element type."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return ir.Constant(context.get_value_type(signature.return_type), None)

    return Vector(array.dtype)(array), build


@operation
def add(_: Any, first: Any, second: Any) -> Any:
    """`add(first, second)`, for vectors of floats."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fadd(*values)

    return first(first, first), build


def _multiply_add(builder: Any, total: Any, factor: Any, vector: Any) -> Any:
    lane = builder.insert_element(ir.Constant(total.type, None), factor, cgutils.int32_t(0))
    first = ir.Constant(ir.VectorType(cgutils.int32_t, total.type.count), None)
    product = builder.fmul(builder.shuffle_vector(lane, lane, first), vector, flags=["contract"])
    return builder.fadd(total, product, flags=["contract"])


@operation
def add_scaled(_: Any, total: Any, scalar: Any, vector: Any) -> Any:
    """`add_scaled(total, scalar, vector)`: total + scalar·vector, fused where that is possible."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        factor = context.cast(builder, values[1], signature.args[1], total.dtype)
        return _multiply_add(builder, values[0], factor, values[2])

    return total(total, scalar, total), build


@operation
def accumulate(_: Any, array: Any, row: Any, scalar: Any, vector: Any) -> Any:
    """`accumulate(array, row, scalar, vector)`: add scalar·vector to a row that may soon recur.

    It moves 256 bits at a time. A processor passes a wider store on to the next load so slowly
    that whole vectors can take twice as long.
    """

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        factor = context.cast(builder, values[2], signature.args[2], vector.dtype)
        count = min(256 // vector.dtype.bitwidth, vector.lanes)
        piece, places = (ir.VectorType(kind, count) for kind in (factor.type, cgutils.int32_t))
        start = builder.bitcast(_address(context, builder, signature, values), piece.as_pointer())
        for index in range(vector.lanes // count):
            at = builder.gep(start, [cgutils.int32_t(index)], source_etype=piece)
            lanes = ir.Constant(places, list(range(index * count, (index + 1) * count)))
            term = builder.shuffle_vector(values[3], values[3], lanes)
            total = _multiply_add(builder, builder.load(at, align=1, typ=piece), factor, term)
            builder.store(total, at, align=1)
        return context.get_dummy_value()

    fits = array.layout == "C" and vector == Vector(array.dtype)
    return (types.none(array, row, scalar, vector), build) if fits else None


@operation
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """`prefetch(array, index)`: start to fetch an element, counted flat. Any index is safe."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        # For reading, into the second-level cache, as data.
        builder.call(function, [address, *map(cgutils.int32_t, (0, 2, 1))])
        return context.get_dummy_value()

    return types.none(array, types.intp), build


@operation
def ones(_: Any, word: Any) -> Any:
    """`ones(word)`: how many of its 64 bits are set."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ctpop(values[0])

    return types.int64(word), build
