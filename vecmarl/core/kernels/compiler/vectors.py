"""`lanes` in compiled code: LLVM's portable vectors, which become AVX, SSE, NEON or registers."""

from dataclasses import replace
from typing import Any

import numpy as np
from llvmlite import ir

from vecmarl.core.kernels import lanes
from vecmarl.core.kernels.compiler import arrays, scalars, stores
from vecmarl.core.kernels.compiler.code import I32, I64, Code
from vecmarl.core.kernels.compiler.scalars import Handler
from vecmarl.core.kernels.compiler.values import (
    ADDRESS,
    FLAG,
    LANES,
    MACHINE,
    MASK,
    SINGLE,
    WHOLE,
    WIDTH,
    Mistake,
    Number,
    Value,
    View,
    described,
)

_NOTHING = ir.VoidType()


def _address(code: Code, array: Value, start: Value) -> Any:
    if not (isinstance(array, View) and array.is_contiguous is True):
        raise Mistake(f"this takes whole rows of a field, not {described(array)}")
    return code.builder.gep(arrays.address_of(code, array), [code.whole(start)])


def _broadcast(code: Code, number: Value) -> Number:
    return Number(LANES, code.machine(number, LANES))


def _of_each(name: str) -> Handler:
    return lambda code, value: scalars.function(code, name, _broadcast(code, value))


def _where(code: Code, flags: Value, chosen: Value, other: Value) -> Number:
    choices = code.machine(chosen, LANES), code.machine(other, LANES)
    return Number(LANES, code.builder.select(code.machine(flags, MASK), *choices))


def _bits_of(code: Code, flags: Value) -> Number:
    bits = code.builder.bitcast(code.machine(flags, MASK), ir.IntType(WIDTH))
    return Number(WHOLE, code.builder.zext(bits, I64))


def _lane_of(code: Code, vector: Value, lane: Value) -> Number:
    return Number(
        SINGLE, code.builder.extract_element(code.machine(vector, LANES), code.whole(lane))
    )


def _gather(code: Code, array: View, start: Value, offsets: Value) -> Number:
    """Lane by lane, since a processor's own gather is slower on many."""
    builder, first = code.builder, _address(code, array, start)
    indices = builder.fptosi(code.machine(offsets, LANES), ir.VectorType(I32, WIDTH))
    result = ir.VectorType(scalars.element_type(array.dtype), WIDTH)(ir.Undefined)
    for lane in map(I32, range(WIDTH)):
        index = builder.zext(builder.extract_element(indices, lane), I64)
        result = builder.insert_element(result, builder.load(builder.gep(first, [index])), lane)
    convert = {"f": builder.fptrunc, "i": builder.sitofp}.get(array.dtype[0], builder.uitofp)
    return Number(LANES, convert(result, MACHINE[LANES]))


def _store(code: Code, array: View, start: Value, count: Value, columns: tuple[Value, ...]) -> None:
    builder, target, count = code.builder, _address(code, array, start), code.whole(count)
    is_flags = array.dtype == "bool"
    rows = _interleaved(code, [code.machine(part, MASK if is_flags else LANES) for part in columns])
    size, alignment = rows.type.count, 1 if is_flags else 4
    rows = builder.zext(rows, ir.VectorType(ir.IntType(8), size)) if is_flags else rows
    if rows.type.element != scalars.element_type(array.dtype):
        raise Mistake(f"lanes are stored as float32 or flags, not in {described(array)}")
    target = builder.bitcast(target, rows.type.as_pointer())
    with builder.if_else(builder.icmp_signed("==", count, I64(WIDTH))) as (full, partial):
        with full:
            builder.store(rows, target, alignment)
        with partial:
            stop = code.spread(builder.trunc(builder.mul(count, I64(len(columns))), I32), size)
            used = builder.icmp_signed("<", ir.VectorType(I32, size)([*range(size)]), stop)
            name = f"llvm.masked.store.v{size}{'i8' if is_flags else 'f32'}.p0"
            code.outside(name, _NOTHING, rows, target, I32(alignment), used)
    stores.note_write(code, array)


def _interleaved(code: Code, columns: list[Any]) -> Any:
    if len(columns) == 1:
        return columns[0]
    even, odd = _interleaved(code, columns[0::2]), _interleaved(code, columns[1::2])
    size = even.type.count
    order = [half + place for place in range(size) for half in (0, size)]
    return code.builder.shuffle_vector(even, odd, ir.VectorType(I32, 2 * size)(order))


def _copy_values(code: Code, target: View, source: View, count: Value) -> None:
    ends = [code.builder.bitcast(_address(code, v, 0), MACHINE[ADDRESS]) for v in (target, source)]
    if target.dtype != source.dtype:
        raise Mistake(
            f"copy_values takes arrays of one type, not {target.dtype} and {source.dtype}"
        )
    size = code.whole(code.times(count, np.dtype(target.dtype).itemsize))
    move = code.module.declare_intrinsic("llvm.memmove", [end.type for end in ends] + [I64])
    code.builder.call(move, [*ends, size, MACHINE[FLAG](0)])
    stores.note_write(code, target)


def _prefetch(code: Code, array: View, index: Value) -> None:
    address = code.builder.bitcast(_address(code, array, index), MACHINE[ADDRESS])
    for_writing, keep_close, as_data = I32(1), I32(3), I32(1)
    code.outside("llvm.prefetch.p0", _NOTHING, address, for_writing, keep_close, as_data)


def _prefetch_range(code: Code, array: View, stop: Value) -> None:
    """Not unrolled, since a processor drops the requests that come too fast."""
    step, module = 64 // np.dtype(array.dtype).itemsize, code.module
    with code.loop(code.call(len, code.call(range, 0, stop, step))) as line:
        _prefetch(code, array, code.times(line, step))
        body = code.builder.block
    rolled = module.add_metadata(["llvm.loop.unroll.disable"])
    hint = ir.MDValue(module, [], str(len(module.metadata)))
    hint.operands = hint, rolled  # LLVM wants it to name itself
    body.terminator.set_metadata("llvm.loop", hint)
    _prefetch(code, array, code.add(stop, -1))


# By the code of the function that each replaces. A GPU keeps the width, and so each sum's order.
_ANYWHERE: dict[Any, Handler] = {
    lanes.broadcast: _broadcast,
    lanes.ramp: lambda code: Number(LANES, MACHINE[LANES]([*map(float, range(WIDTH))])),
    lanes.floor: _of_each("floor"),
    lanes.absolute: _of_each("fabs"),
    lanes.square_root: _of_each("sqrt"),
    lanes.where: _where,
    lanes.bits_of: _bits_of,
    lanes.lane_of: _lane_of,
    lanes.gather: _gather,
    lanes.store: _store,
    lanes.count_ones: lambda code, bits: Number(WHOLE, code.builder.ctpop(code.whole(bits))),
    lanes.trailing_zeros: lambda code, bits: Number(
        WHOLE, code.builder.cttz(code.whole(bits), MACHINE[FLAG](0))
    ),
}
HANDLERS = {function.__code__: handler for function, handler in _ANYWHERE.items()}
ON_HOST: dict[Any, Handler] = {
    lanes.copy_values.__code__: _copy_values,
    lanes.prefetch.__code__: _prefetch,
    lanes.prefetch_range.__code__: _prefetch_range,
    lanes.upcoming.__code__: lambda code, row, distance: replace(row, ahead=distance),
}
