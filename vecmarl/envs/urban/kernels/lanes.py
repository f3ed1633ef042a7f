"""`WIDTH` float32 values that a kernel treats as one number.

They are LLVM's portable vectors, which become AVX, SSE or NEON as the machine allows. Arithmetic,
comparisons, `&` and `|` work lane by lane, and a plain number stands for that value in every lane.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from vecmarl.core.kernels.compiler import inline

WIDTH = 8
Lanes = Any
Flags = Any
intrinsic: Any = extending.intrinsic  # callers leave out the first parameter, which is numba's

_INDEX = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INDICES = ir.VectorType(_INDEX, WIDTH)


class _LanesType(types.Type):
    machine_type = _FLOATS


class _FlagsType(types.Type):
    machine_type = ir.VectorType(ir.IntType(1), WIDTH)


@register_model(_LanesType)
@register_model(_FlagsType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, kind.machine_type)


_LANES, _FLAGS = _LanesType("vecmarl.lanes"), _FlagsType("vecmarl.flags")


def _lowered(emit: Callable[..., Any]) -> Callable[..., Any]:
    """`emit(builder, *vectors)` in numba's form, with plain numbers spread over the lanes."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def vector(value: Any, kind: Any) -> Any:
            if kind in (_LANES, _FLAGS):
                return value
            number = context.cast(builder, value, kind, types.float32)
            first = builder.insert_element(_FLOATS(ir.Undefined), number, _INDEX(0))
            return builder.shuffle_vector(first, first, _INDICES([0] * WIDTH))

        return emit(builder, *map(vector, values, signature.args))

    return lower


def _define(symbol: Any, operand: Any, result: Any, emit: Callable[..., Any]) -> None:
    def typer(left: Any, right: Any) -> Any:
        return result if operand in (left, right) else None

    type_callable(symbol)(lambda context: typer)
    kind = type(operand)
    for pair in ((kind, kind), (kind, types.Number), (types.Number, kind)):
        lower_builtin(symbol, *pair)(_lowered(emit))


def _compare(sign: str) -> Callable[..., Any]:
    return lambda builder, left, right: builder.fcmp_ordered(sign, left, right)


_define(operator.add, _LANES, _LANES, ir.IRBuilder.fadd)
_define(operator.sub, _LANES, _LANES, ir.IRBuilder.fsub)
_define(operator.mul, _LANES, _LANES, ir.IRBuilder.fmul)
_define(operator.truediv, _LANES, _LANES, ir.IRBuilder.fdiv)
_define(operator.lt, _LANES, _FLAGS, _compare("<"))
_define(operator.gt, _LANES, _FLAGS, _compare(">"))
_define(operator.ge, _LANES, _FLAGS, _compare(">="))
_define(operator.and_, _FLAGS, _FLAGS, ir.IRBuilder.and_)
_define(operator.or_, _FLAGS, _FLAGS, ir.IRBuilder.or_)


def _builtin(name: str) -> Callable[..., Any]:
    def emit(builder: Any, value: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS])
        function = cgutils.get_or_insert_function(builder.module, kind, f"{name}.v{WIDTH}f32")
        return builder.call(function, [value])

    return _lowered(emit)


@intrinsic
def floor(typing: Any, value: Lanes) -> Lanes:
    return _LANES(_LANES), _builtin("llvm.floor")


@intrinsic
def absolute(typing: Any, value: Lanes) -> Lanes:
    return _LANES(_LANES), _builtin("llvm.fabs")


@intrinsic
def square_root(typing: Any, value: Lanes) -> Lanes:
    return _LANES(_LANES), _builtin("llvm.sqrt")


@intrinsic
def broadcast(typing: Any, number: Any) -> Lanes:
    return _LANES(number), _lowered(lambda builder, vector: vector)


@intrinsic
def ramp(typing: Any) -> Lanes:
    """0, 1, 2 and so on."""
    return _LANES(), _lowered(lambda builder: _FLOATS([float(lane) for lane in range(WIDTH)]))


@intrinsic
def where(typing: Any, flags: Flags, chosen: Lanes, other: Lanes) -> Lanes:
    return _LANES(_FLAGS, chosen, other), _lowered(ir.IRBuilder.select)


@intrinsic
def minimum(typing: Any, left: Lanes, right: Lanes) -> Lanes:
    """`right` where either is NaN."""

    def emit(builder: Any, left: Any, right: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", left, right), left, right)

    return _LANES(left, right), _lowered(emit)


@intrinsic
def bits_of(typing: Any, flags: Flags) -> Any:
    """An integer with bit `k` set if lane `k` is true."""

    def emit(builder: Any, flags: Any) -> Any:
        return builder.zext(builder.bitcast(flags, ir.IntType(WIDTH)), ir.IntType(64))

    return types.int64(_FLAGS), _lowered(emit)


@intrinsic
def lane_of(typing: Any, vector: Lanes, lane: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(*values)

    return types.float32(_LANES, types.int64), lower


@inline
def total_of(vector: Lanes) -> Any:
    total = lane_of(vector, 0)
    for lane in range(1, WIDTH):
        total += lane_of(vector, lane)
    return total


@intrinsic
def gather(typing: Any, array: Any, start: Any, offsets: Lanes) -> Lanes:
    """`array.flat[start + offsets]` of contiguous float32 or bool. Nothing checks the bounds."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        first, indices = builder.gep(data, [values[1]]), builder.fptosi(values[2], _INDICES)
        result = ir.VectorType(context.get_data_type(array.dtype), WIDTH)(ir.Undefined)
        for lane in map(_INDEX, range(WIDTH)):
            index = builder.zext(builder.extract_element(indices, lane), ir.IntType(64))
            result = builder.insert_element(result, builder.load(builder.gep(first, [index])), lane)
        return result if array.dtype == types.float32 else builder.uitofp(result, _FLOATS)

    return _LANES(array, types.int64, _LANES), lower


@intrinsic
def store(typing: Any, array: Any, start: Any, count: Any, columns: Any) -> Any:
    """Writes `count` rows from `array.flat[start]` on. Nothing checks the bounds.

    `columns` is a tuple of one, two or four `Lanes` for float32, or of `Flags` for bool.
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        target, count = builder.gep(data, [values[1]]), values[2]
        rows = _interleaved(builder, cgutils.unpack_tuple(builder, values[3]))
        if array.dtype == types.boolean:
            rows = builder.zext(rows, ir.VectorType(ir.IntType(8), rows.type.count))
        with builder.if_else(builder.icmp_signed("==", count, count.type(WIDTH))) as (full, part):
            with full:
                builder.store(rows, builder.bitcast(target, rows.type.as_pointer()), align=1)
            with part:
                spilled = builder.bitcast(cgutils.alloca_once_value(builder, rows), target.type)
                row_bytes = len(columns) * context.get_abi_sizeof(rows.type.element)
                cgutils.raw_memcpy(builder, target, spilled, count, row_bytes)
        return context.get_dummy_value()

    return types.none(array, types.int64, types.int64, columns), lower


def _interleaved(builder: Any, columns: list[Any]) -> Any:
    if len(columns) == 1:
        return columns[0]
    even, odd = _interleaved(builder, columns[0::2]), _interleaved(builder, columns[1::2])
    size = even.type.count
    order = [half + place for place in range(size) for half in (0, size)]
    return builder.shuffle_vector(even, odd, ir.VectorType(_INDEX, 2 * size)(order))
