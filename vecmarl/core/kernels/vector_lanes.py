"""`lanes` in compiled code: LLVM's portable vectors, which become AVX, SSE, NEON or registers."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from vecmarl.core.kernels import lanes, structs

Emit = Callable[..., Any]
_WIDTH = 8
_INDEX, _WORD = ir.IntType(32), ir.IntType(64)
_FLOATS, _INDICES = ir.VectorType(ir.FloatType(), _WIDTH), ir.VectorType(_INDEX, _WIDTH)


class _LanesType(types.Type):
    machine_type = _FLOATS


class _FlagsType(types.Type):
    machine_type = ir.VectorType(ir.IntType(1), _WIDTH)


@register_model(_LanesType)
@register_model(_FlagsType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: types.Type) -> None:
        super().__init__(manager, kind, kind.machine_type)


_LANES, _FLAGS = _LanesType("vecmarl.lanes"), _FlagsType("vecmarl.flags")


def _spread(builder: IRBuilder, value: Value, width: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, width)(ir.Undefined), value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, width)([0] * width))


def _lowered(emit: Emit) -> Emit:
    """`emit(builder, *vectors)` in numba's form, with plain numbers spread over the lanes."""

    def lower(
        context: BaseContext, builder: IRBuilder, signature: Signature, values: Sequence[Value]
    ) -> Any:
        def vector(value: Value, kind: types.Type) -> Any:
            if kind in (_LANES, _FLAGS):
                return value
            return _spread(builder, context.cast(builder, value, kind, types.float32), _WIDTH)

        return emit(builder, *map(vector, values, signature.args))

    return lower


def _operator(symbol: Any, operand: types.Type, result: types.Type, emit: Emit) -> None:
    type_callable(symbol)(lambda _: lambda a, b: result if operand in (a, b) else None)
    kind = type(operand)
    for pair in ((kind, kind), (kind, types.Number), (types.Number, kind)):
        lower_builtin(symbol, *pair)(_lowered(emit))


def _compare(sign: str) -> Emit:
    return lambda builder, left, right: builder.fcmp_ordered(sign, left, right)


_operator(operator.add, _LANES, _LANES, ir.IRBuilder.fadd)
_operator(operator.sub, _LANES, _LANES, ir.IRBuilder.fsub)
_operator(operator.mul, _LANES, _LANES, ir.IRBuilder.fmul)
_operator(operator.truediv, _LANES, _LANES, ir.IRBuilder.fdiv)
_operator(operator.lt, _LANES, _FLAGS, _compare("<"))
_operator(operator.gt, _LANES, _FLAGS, _compare(">"))
_operator(operator.ge, _LANES, _FLAGS, _compare(">="))
_operator(operator.and_, _FLAGS, _FLAGS, ir.IRBuilder.and_)
_operator(operator.or_, _FLAGS, _FLAGS, ir.IRBuilder.or_)


def call_outside(builder: IRBuilder, name: str, result: types.Type, *values: Value) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _builtin(name: str) -> Emit:
    return lambda builder, value: call_outside(builder, f"llvm.{name}.v{_WIDTH}f32", _FLOATS, value)


def _function(result: types.Type, lower: Emit, *words: int) -> Any:
    """A function for compiled code, whose arguments at the places `words` become int64."""

    def typer(_: Any, *kinds: Any) -> Any:
        given = [types.int64 if i in words else types.unliteral(k) for i, k in enumerate(kinds)]

        def generate(
            context: BaseContext, builder: IRBuilder, _: Any, packed: Sequence[Value]
        ) -> Any:
            return lower(context, builder, result(*given), cgutils.unpack_tuple(builder, packed[0]))

        return result(types.StarArgTuple.from_types(given)), generate

    return intrinsic(typer)


def _on_array(result: types.Type, emit: Emit, *words: int) -> Any:
    """`emit(builder, dtype, data, *rest)`, where every array has become a pointer to its data."""

    def lower(
        context: BaseContext, builder: IRBuilder, signature: Signature, values: Sequence[Value]
    ) -> Any:
        def plain(kind: types.Type, value: Value) -> Any:
            is_array = isinstance(kind, types.Array)
            return context.make_array(kind)(context, builder, value).data if is_array else value

        return emit(builder, signature.args[0].dtype, *map(plain, signature.args, values))

    return _function(result, lower, *words)


def _gather(
    builder: IRBuilder, dtype: types.Type, data: Value, start: Value, offsets: Value
) -> Any:
    """Lane by lane, since a processor's own gather is slower on many."""
    first, indices = builder.gep(data, [start]), builder.fptosi(offsets, _INDICES)
    result = ir.VectorType(data.type.pointee, _WIDTH)(ir.Undefined)
    for lane in map(_INDEX, range(_WIDTH)):
        index = builder.zext(builder.extract_element(indices, lane), _WORD)
        result = builder.insert_element(result, builder.load(builder.gep(first, [index])), lane)
    if dtype == types.float32:
        return result
    return (builder.sitofp if getattr(dtype, "signed", False) else builder.uitofp)(result, _FLOATS)


def _store(
    builder: IRBuilder, dtype: types.Type, data: Value, start: Value, count: Value, columns: Value
) -> None:
    target, parts = builder.gep(data, [start]), cgutils.unpack_tuple(builder, columns)
    rows = _interleaved(builder, parts)
    if dtype == types.boolean:
        rows = builder.zext(rows, ir.VectorType(ir.IntType(8), rows.type.count))
    target = builder.bitcast(target, rows.type.as_pointer())
    with builder.if_else(builder.icmp_signed("==", count, _WORD(_WIDTH))) as (full, partial):
        with full:
            builder.store(rows, target, _bytes(dtype))
        with partial:
            size = rows.type.count
            stop = builder.trunc(builder.mul(count, _WORD(len(parts))), _INDEX)
            places = ir.VectorType(_INDEX, size)([*range(size)])
            used = builder.icmp_signed("<", places, _spread(builder, stop, size))
            name = f"llvm.masked.store.v{size}{'i8' if dtype == types.boolean else 'f32'}.p0"
            call_outside(builder, name, ir.VoidType(), rows, target, _INDEX(_bytes(dtype)), used)


def _interleaved(builder: IRBuilder, columns: list[Any]) -> Any:
    if len(columns) == 1:
        return columns[0]
    even, odd = _interleaved(builder, columns[0::2]), _interleaved(builder, columns[1::2])
    size = even.type.count
    order = [half + place for place in range(size) for half in (0, size)]
    return builder.shuffle_vector(even, odd, ir.VectorType(_INDEX, 2 * size)(order))


def _bytes(dtype: types.Type) -> int:
    return 1 if dtype == types.boolean else dtype.bitwidth // 8


def _copy(
    builder: IRBuilder, dtype: types.Type, target: Value, source: Value, count: Value
) -> None:
    cgutils.raw_memmove(builder, target, source, count, _bytes(dtype))


def _prefetch(builder: IRBuilder, dtype: types.Type, data: Value, index: Value) -> None:
    address = builder.bitcast(builder.gep(data, [index]), cgutils.voidptr_t)
    for_writing, keep_close, as_data = _INDEX(1), _INDEX(3), _INDEX(1)
    call_outside(
        builder, "llvm.prefetch.p0", ir.VoidType(), address, for_writing, keep_close, as_data
    )


def _bits(builder: IRBuilder, flags: Value) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(_WIDTH)), _WORD)


_FORMS = {
    "WIDTH": _WIDTH,
    "broadcast": _function(_LANES, _lowered(lambda _, vector: vector)),
    "ramp": _function(_LANES, lambda *_: _FLOATS([float(lane) for lane in range(_WIDTH)])),
    "floor": _function(_LANES, _lowered(_builtin("floor"))),
    "absolute": _function(_LANES, _lowered(_builtin("fabs"))),
    "square_root": _function(_LANES, _lowered(_builtin("sqrt"))),
    "where": _function(_LANES, _lowered(ir.IRBuilder.select)),
    "bits_of": _function(types.int64, _lowered(_bits)),
    "lane_of": _function(types.float32, lambda _, builder, __, v: builder.extract_element(*v), 1),
    "gather": _on_array(_LANES, _gather, 1),
    "store": _on_array(types.none, _store, 1, 2),
    "copy_values": _on_array(types.none, _copy, 2),
    "prefetch": _on_array(types.none, _prefetch, 1),
    "upcoming": structs.upcoming,
    "count_ones": _function(types.int64, lambda _, builder, __, v: builder.ctpop(*v), 0),
    "trailing_zeros": trailing_zeros,
}
FOR_CPU = {id(getattr(lanes, name)): form for name, form in _FORMS.items()}
# A GPU keeps the width, and with it the order of every sum.
_SCALAR_ON_CUDA = [id(f) for f in (lanes.copy_values, lanes.prefetch, lanes.upcoming)]
FOR_CUDA = {key: form for key, form in FOR_CPU.items() if key not in _SCALAR_ON_CUDA}
