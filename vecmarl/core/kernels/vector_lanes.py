"""`lanes` in compiled code: LLVM's portable vectors, which become AVX, SSE, NEON or registers."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from vecmarl.core.kernels import lanes, structs

Emit = Callable[..., Any]
_INDEX, _WORD, _FLOAT = ir.IntType(32), ir.IntType(64), ir.FloatType()


class _Vector(types.Type):
    element: Any

    def __init__(self, width: int) -> None:
        self.width, self.machine_type = width, ir.VectorType(self.element, width)
        super().__init__(f"vecmarl{type(self).__name__}{width}")


class _Lanes(_Vector):
    element = _FLOAT


class _Flags(_Vector):
    element = ir.IntType(1)


@register_model(_Lanes)
@register_model(_Flags)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, kind.machine_type)


def _spread(builder: Any, value: Any, width: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, width)(ir.Undefined), value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, width)([0] * width))


def _lowered(emit: Emit) -> Emit:
    """`emit(builder, *vectors)` in numba's form, with plain numbers spread over the lanes."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kinds = signature.return_type, *signature.args
        width = next(kind.width for kind in kinds if isinstance(kind, _Vector))

        def vector(value: Any, kind: Any) -> Any:
            if isinstance(kind, _Vector):
                return value
            return _spread(builder, context.cast(builder, value, kind, types.float32), width)

        return emit(builder, *map(vector, values, signature.args))

    return lower


def _operator(symbol: Any, operand: Any, result: Any, emit: Emit) -> None:
    def typer(a: Any, b: Any) -> Any:
        return next((result(kind.width) for kind in (a, b) if isinstance(kind, operand)), None)

    type_callable(symbol)(lambda _: typer)
    for pair in ((operand, operand), (operand, types.Number), (types.Number, operand)):
        lower_builtin(symbol, *pair)(_lowered(emit))


def _compare(sign: str) -> Emit:
    return lambda builder, left, right: builder.fcmp_ordered(sign, left, right)


_operator(operator.add, _Lanes, _Lanes, ir.IRBuilder.fadd)
_operator(operator.sub, _Lanes, _Lanes, ir.IRBuilder.fsub)
_operator(operator.mul, _Lanes, _Lanes, ir.IRBuilder.fmul)
_operator(operator.truediv, _Lanes, _Lanes, ir.IRBuilder.fdiv)
_operator(operator.lt, _Lanes, _Flags, _compare("<"))
_operator(operator.gt, _Lanes, _Flags, _compare(">"))
_operator(operator.ge, _Lanes, _Flags, _compare(">="))
_operator(operator.and_, _Flags, _Flags, ir.IRBuilder.and_)
_operator(operator.or_, _Flags, _Flags, ir.IRBuilder.or_)


def call_outside(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _builtin(name: str) -> Emit:
    return _lowered(
        lambda builder, v: call_outside(builder, f"llvm.{name}.v{v.type.count}f32", v.type, v)
    )


def _function(result: Any, lower: Emit, *words: int) -> Any:
    """A function for compiled code, whose arguments at the places `words` become int64."""

    def typer(_: Any, *kinds: Any) -> Any:
        given = [types.int64 if i in words else types.unliteral(k) for i, k in enumerate(kinds)]

        def generate(context: Any, builder: Any, _: Any, packed: Any) -> Any:
            return lower(context, builder, result(*given), cgutils.unpack_tuple(builder, packed[0]))

        return result(types.StarArgTuple.from_types(given)), generate

    return intrinsic(typer)


def _on_array(result: Any, emit: Emit, *words: int) -> Any:
    """`emit(builder, dtype, data, *rest)`, where every array has become a pointer to its data."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def plain(kind: Any, value: Any) -> Any:
            is_array = isinstance(kind, types.Array)
            return context.make_array(kind)(context, builder, value).data if is_array else value

        return emit(builder, signature.args[0].dtype, *map(plain, signature.args, values))

    return _function(result, lower, *words)


def _gather(builder: Any, dtype: Any, data: Any, start: Any, offsets: Any) -> Any:
    """Lane by lane, since a processor's own gather is slower on many."""
    first, width = builder.gep(data, [start]), offsets.type.count
    indices = builder.fptosi(offsets, ir.VectorType(_INDEX, width))
    result = ir.VectorType(data.type.pointee, width)(ir.Undefined)
    for lane in map(_INDEX, range(width)):
        index = builder.zext(builder.extract_element(indices, lane), _WORD)
        result = builder.insert_element(result, builder.load(builder.gep(first, [index])), lane)
    if dtype == types.float32:
        return result
    convert = builder.sitofp if getattr(dtype, "signed", False) else builder.uitofp
    return convert(result, offsets.type)


def _store(builder: Any, dtype: Any, data: Any, start: Any, count: Any, columns: Any) -> None:
    target, parts = builder.gep(data, [start]), cgutils.unpack_tuple(builder, columns)
    rows = _interleaved(builder, parts)
    if dtype == types.boolean:
        rows = builder.zext(rows, ir.VectorType(ir.IntType(8), rows.type.count))
    target = builder.bitcast(target, rows.type.as_pointer())
    is_full = builder.icmp_signed("==", count, _WORD(parts[0].type.count))
    with builder.if_else(is_full) as (full, partial):
        with full:
            builder.store(rows, target, _bytes(dtype))
        with partial:
            size = rows.type.count
            stop = builder.trunc(builder.mul(count, _WORD(len(parts))), _INDEX)
            places = ir.VectorType(_INDEX, size)([*range(size)])
            used = builder.icmp_signed("<", places, _spread(builder, stop, size))
            name = f"llvm.masked.store.v{size}{'i8' if dtype == types.boolean else 'f32'}.p0"
            call_outside(builder, name, ir.VoidType(), rows, target, _INDEX(_bytes(dtype)), used)


def _interleaved(builder: Any, columns: list[Any]) -> Any:
    if len(columns) == 1:
        return columns[0]
    even, odd = _interleaved(builder, columns[0::2]), _interleaved(builder, columns[1::2])
    size = even.type.count
    order = [half + place for place in range(size) for half in (0, size)]
    return builder.shuffle_vector(even, odd, ir.VectorType(_INDEX, 2 * size)(order))


def _bytes(dtype: Any) -> int:
    return 1 if dtype == types.boolean else dtype.bitwidth // 8


def _copy(builder: Any, dtype: Any, target: Any, source: Any, count: Any) -> None:
    cgutils.raw_memmove(builder, target, source, count, _bytes(dtype))


def _prefetch(builder: Any, dtype: Any, data: Any, index: Any) -> None:
    address = builder.bitcast(builder.gep(data, [index]), cgutils.voidptr_t)
    for_writing, keep_close, as_data = _INDEX(1), _INDEX(3), _INDEX(1)
    call_outside(
        builder, "llvm.prefetch.p0", ir.VoidType(), address, for_writing, keep_close, as_data
    )


def _bits(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), _WORD)


def _forms(width: int, **more: Any) -> dict[int, Any]:
    """By the `id` of what each replaces."""
    vector = _Lanes(width)
    forms = {
        "WIDTH": width,
        "broadcast": _function(vector, _lowered(lambda _, spread: spread)),
        "ramp": _function(vector, lambda *_: vector.machine_type([*map(float, range(width))])),
        "floor": _function(vector, _builtin("floor")),
        "absolute": _function(vector, _builtin("fabs")),
        "square_root": _function(vector, _builtin("sqrt")),
        "where": _function(vector, _lowered(ir.IRBuilder.select)),
        "bits_of": _function(types.int64, _lowered(_bits)),
        "lane_of": _function(types.float32, lambda _, b, __, v: b.extract_element(*v), 1),
        "gather": _on_array(vector, _gather, 1),
        "store": _on_array(types.none, _store, 1, 2),
        "count_ones": _function(types.int64, lambda _, builder, __, v: builder.ctpop(*v), 0),
        "trailing_zeros": trailing_zeros,
    }
    return {id(getattr(lanes, name)): form for name, form in {**forms, **more}.items()}


FOR_CPU = _forms(
    8,
    copy_values=_on_array(types.none, _copy, 2),
    prefetch=_on_array(types.none, _prefetch, 1),
    upcoming=structs.upcoming,
)
FOR_CUDA = _forms(1)
