"""Views and expressions of arrays. Neither takes memory."""

import functools
import itertools
import operator
from dataclasses import replace
from typing import Any

import numpy as np

from vecmarl.core.kernels import formulas
from vecmarl.core.kernels.compiler import scalars
from vecmarl.core.kernels.compiler.code import I64, Code
from vecmarl.core.kernels.compiler.values import (
    ADDRESS,
    FLOATS,
    WHOLE,
    WORD,
    Array,
    Each,
    Flat,
    Listed,
    Mistake,
    Number,
    Slice,
    Value,
    View,
    described,
    is_constant,
    is_number,
    kind_of,
    parts_of,
    unmixed,
)
from vecmarl.core.kernels.table import Holds, Owner, Slot

Shape = tuple[Value, ...]
IN_SCRATCH = "store it in a Scratch field first, as in row.spare[:] = ..."


def laid_out(code: Code, address: Any, shape: Shape, slot: Slot) -> View:
    """A whole field or constant."""
    strides = _strides(code, shape)
    return View(shape, strides, Number(ADDRESS, address), 0, slot.dtype, frozenset([slot]))


def constant(code: Code, values: np.ndarray) -> Value:
    slot = Slot("", 0, Owner.EVERYONE, values.dtype.name, values.ndim, False, Holds.ANYTHING)
    return read(code, laid_out(code, code.table(values), values.shape, slot), code.keeps_float32)


def _strides(code: Code, shape: Shape) -> Shape:
    return tuple(itertools.accumulate(shape[:0:-1], code.times, initial=1))[::-1][: len(shape)]


def name_of(array: Array) -> str:
    names = sorted(slot.title for slot in array.slots) if isinstance(array, View) else []
    return " or ".join(names) or "the array"


def shape_of(value: Value) -> Shape:
    if isinstance(value, tuple):
        if any(isinstance(part, Array) for part in value):
            raise Mistake("a tuple of arrays is no array: take them one by one")
        return (len(value), *shape_of(value[0])) if value else (0,)
    if not (isinstance(value, Array) or is_number(value) or value is None):
        raise Mistake(f"a number or an array is needed here, not {described(value)}")
    return value.shape if isinstance(value, Array) else ()


def size_of(code: Code, value: Value) -> Value:
    return functools.reduce(code.times, shape_of(value), 1)


def position(code: Code, index: Value, size: Value, owner: str) -> Value:
    """A negative index counts from the end."""
    if not is_number(index):
        raise Mistake(f"an index is a whole number or a slice, not {described(index)}: use a loop")
    builder, place = code.builder, index
    if is_constant(index) and kind_of(index) not in FLOATS:
        place = code.add(size, index) if index < 0 else int(index)
    elif kind_of(index) is WORD:
        place = Number(WHOLE, index.machine)
    else:
        machine = code.whole(index)
        is_negative = builder.icmp_signed("<", machine, I64(0))
        wrapped = builder.add(machine, code.whole(size), flags=["nsw"])
        place = Number(WHOLE, builder.select(is_negative, wrapped, machine))
    if code.checks and not (is_constant(place) and is_constant(size) and 0 <= place < size):
        fits = builder.icmp_unsigned("<", code.whole(place), code.whole(size))
        text = f"index {{}} is out of bounds for {owner}, whose size on that axis is {{}}"
        code.require(fits, IndexError, text, index, size)
    return place


def _span(code: Code, bounds: Slice, size: Value) -> Value:
    """Most slices lie inside their array, and a foreseen branch costs less than clipping."""
    if bounds.step is not None:
        return code.call(formulas.span, *parts_of(bounds), size)
    first, last = bounds.start or 0, size if bounds.stop is None else bounds.stop
    pairs = [(code.whole(low), code.whole(high)) for low, high in ((first, last), (last, size))]
    is_inside = code.builder.and_(*[code.builder.icmp_unsigned("<=", *pair) for pair in pairs])
    usual, rare = code.fork(is_inside, weights=[99, 1])
    code.builder.position_at_end(usual)
    edges = [(usual, [first, code.add(last, code.times(first, -1)), 1])]
    code.builder.position_at_end(rare)
    clipped = code.call(formulas.span, *parts_of(bounds), size)
    return code.join([*edges, (code.builder.block, clipped)])


def part(code: Code, view: View, index: Value) -> View:
    """`view[index]`, with no axes if that is one element."""
    steps = list(index) if isinstance(index, tuple) and not isinstance(index, Listed) else [index]
    spare = len(view.shape) - sum(step is not None and step is not ... for step in steps)
    if spare < 0 or steps.count(...) > 1:
        raise Mistake(f"too many indices for {name_of(view)}, {described(view)}")
    dots = next((place for place, step in enumerate(steps) if step is ...), len(steps))
    steps[dots : dots + 1] = [Slice()] * spare
    axes, offset = zip(view.shape, view.strides), view.offset
    kept: list[tuple[Value, Value]] = []
    is_contiguous = view.is_contiguous
    for step in steps:
        size, stride = (1, 0) if step is None else next(axes)
        if step is None or (isinstance(step, Slice) and parts_of(step) == (None, None, None)):
            kept.append((size, stride))
            continue
        is_contiguous = False if kept else is_contiguous
        if isinstance(step, Slice):
            first, count, pace = _span(code, step, size)
            is_contiguous = is_contiguous if pace == 1 else False
            kept.append((count, code.times(stride, pace)))
        else:
            first = position(code, step, size, name_of(view))
        offset = code.add(offset, code.times(first, stride))
    shape, strides = zip(*kept) if kept else ((), ())
    return View(shape, strides, view.base, offset, view.dtype, view.slots, is_contiguous)


def at(code: Code, view: View, places: Shape) -> View:
    """At these places of its first axes, which are in bounds."""
    offset = functools.reduce(code.add, map(code.times, places, view.strides), view.offset)
    shape, strides = view.shape[len(places) :], view.strides[len(places) :]
    return View(shape, strides, view.base, offset, view.dtype, view.slots, view.is_contiguous)


def address_of(code: Code, view: View) -> Any:
    element = scalars.element_type(view.dtype)
    return code.pointer(view.base.machine, element, code.whole(view.offset))


def read(code: Code, view: View, keeps_float32: bool) -> Value:
    """The number, if it has no axes left."""
    if view.shape:
        return view
    element = code.builder.load(address_of(code, view))
    return scalars.unpacked(code, element, view.dtype, keeps_float32)


def item(code: Code, array: Array, place: Value) -> Value:
    """At a place of the first axis that is in bounds."""
    if isinstance(array, View):
        return read(code, at(code, array, (place,)), code.keeps_float32)
    if isinstance(array, Flat) and isinstance(array.array, View):
        return read(code, unravelled(code, array, place), code.keeps_float32)
    if len(array.shape) > 1:
        raise Mistake(f"the rows of an expression of arrays cannot be taken: {IN_SCRATCH}")
    return element_of(code, array, (place,), array.shape)


def get(code: Code, array: Array, index: Value) -> Value:
    if isinstance(array, View):
        return read(code, part(code, array, index), code.keeps_float32)
    steps = index if type(index) is tuple else (index,)
    if len(steps) != len(array.shape) or not all(map(is_number, steps)):
        raise Mistake(f"an expression of arrays cannot be sliced: {IN_SCRATCH}")
    places = tuple(position(code, *pair, "the array") for pair in zip(steps, array.shape))
    if len(places) == 1:
        return item(code, array, *places)
    return element_of(code, array, places, array.shape)


def flat(code: Code, value: Value) -> Value:
    shape = (size_of(code, value),)
    if isinstance(value, View) and value.is_contiguous is True:
        return replace(value, shape=shape, strides=(1,))
    return value if isinstance(value, Array) and len(value.shape) == 1 else Flat(shape, value)


def reshaped(code: Code, view: Value, *sizes: Value) -> View:
    if not (isinstance(view, View) and view.is_contiguous is True):
        raise Mistake(f"only whole rows of a field can take another shape: {IN_SCRATCH}")
    sizes, size = sizes[0] if sizes and isinstance(sizes[0], tuple) else sizes, size_of(code, view)
    sizes = tuple(map(code.index, sizes))
    known = functools.reduce(code.times, [each for each in sizes if each != -1], 1)
    shape = tuple(
        code.call(operator.floordiv, size, known) if each == -1 else each for each in sizes
    )
    code.call(formulas.require_size, size, shape, sizes.count(-1))
    return replace(view, shape=shape, strides=_strides(code, shape))


def places_of(code: Code, place: Value, shape: Shape) -> Shape:
    """On each axis, of a place among all the elements."""
    places: list[Value] = []
    for size in shape[:0:-1]:
        operands = code.whole(place), code.whole(size)
        places.insert(0, Number(WHOLE, code.builder.urem(*operands)))
        place = Number(WHOLE, code.builder.udiv(*operands))
    return (place, *places)[: len(shape)]


def unravelled(code: Code, array: Flat, place: Value) -> View:
    return at(code, array.array, places_of(code, place, array.array.shape))


def each(code: Code, function: Value, *operands: Value) -> Each:
    """`function` of their elements, which broadcast as in NumPy."""
    shape: list[Value] = []
    for own in map(shape_of, operands):
        shape[:0] = own[: max(len(own) - len(shape), 0)]
        for axis in range(-len(own), 0):
            if own[axis] is not shape[axis]:
                shape[axis] = code.call(formulas.broadcast, shape[axis], own[axis])
    code.has_expressions = True
    return Each(tuple(shape), function, operands)


def element_of(code: Code, value: Value, places: Shape, whole: Shape) -> Value:
    """At these places of the shape `whole`, to which it broadcasts."""
    shape = shape_of(value)
    places = tuple(
        place if size is total else code.pick(code.call(operator.eq, size, 1), (place, 0))
        for size, place, total in zip(shape[::-1], places[::-1], whole[::-1])
    )[::-1]
    if isinstance(value, View):
        return read(code, at(code, value, places), keeps_float32=False)
    if isinstance(value, Each):
        operands = [element_of(code, operand, places, shape) for operand in value.operands]
        return code.call(value.function, *operands)
    if isinstance(value, Flat):
        inner = shape_of(value.array)
        return element_of(code, value.array, places_of(code, places[0], inner), inner)
    if isinstance(value, tuple):
        chosen = unmixed(code.pick(places[0], value or (0.0,)))
        return element_of(code, chosen, places[1:], shape_of(chosen))
    return value
