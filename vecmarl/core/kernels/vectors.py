"""SIMD operations for kernels, on short rows that numba would handle a value at a time."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def vector_operation(width: int, compute: Callable[..., Any]) -> Any:
    """`operation(offset, target, *sources)` on `width` values of contiguous rows, from `offset`.

    `compute(builder, *vectors)` builds the result in LLVM's terms. A scalar source is broadcast.
    """

    @intrinsic
    def operation(typing_context: Any, *kinds: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> None:
            def pointer(kind: Any, row: Any) -> Any:
                vector = ir.VectorType(context.get_value_type(kind.dtype), width)
                data = context.make_array(kind)(context, builder, row).data
                return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())

            def load(kind: Any, value: Any) -> Any:
                if isinstance(kind, types.Array):
                    return builder.load(pointer(kind, value), align=1)
                vector = ir.Constant(ir.VectorType(value.type, width), None)
                for lane in range(width):
                    vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
                return vector

            offset, target, *sources = cgutils.unpack_tuple(builder, packed[0], len(kinds))
            result = compute(builder, *map(load, kinds[2:], sources))
            builder.store(result, pointer(kinds[1], target), align=1)

        return types.void(types.StarArgTuple.from_types(kinds)), generate

    return operation


def as_floats(builder: Any, vector: Any) -> Any:
    """float32 lanes of float32, int32 or uint8 ones."""
    floats = ir.VectorType(ir.FloatType(), vector.type.count)
    if vector.type == floats:
        return vector
    return (builder.uitofp if vector.type.element.width == 8 else builder.sitofp)(vector, floats)


def filled(like: Any, value: float) -> Any:
    return ir.Constant(like.type, [value] * like.type.count)
