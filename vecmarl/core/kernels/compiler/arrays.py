"""Indexing, expressions of arrays, and stores. None of them takes memory."""

import functools
import math
import operator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from vecmarl.core.kernels import formulas, mistakes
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
    inside,
    is_constant,
    is_number,
    kind_of,
    mapped,
    parts_of,
)
from vecmarl.core.kernels.linker import Refused
from vecmarl.core.kernels.table import Holds, Slot

Shape = tuple[Value, ...]
_IN_SCRATCH = "store it in a Scratch field first, as in row.spare[:] = ..."


def laid_out(code: Code, address: Any, shape: Shape, dtype: str, *slots: Slot) -> View:
    """A whole field or constant."""
    strides: list[Value] = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = code.times(strides[axis], shape[axis])
    return View(shape, tuple(strides), Number(ADDRESS, address), 0, dtype, frozenset(slots))


def name_of(array: Array) -> str:
    names = sorted(slot.title for slot in array.slots) if isinstance(array, View) else []
    return " or ".join(names) or "the array"


def shape_of(value: Value) -> Shape:
    if isinstance(value, tuple):
        return (len(value), *shape_of(value[0])) if value else (0,)
    if not (isinstance(value, Array) or is_number(value)):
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
    if spare < 0:
        raise Mistake(f"too many indices for {name_of(view)}, {described(view)}")
    at = next((place for place, step in enumerate(steps) if step is ...), len(steps))
    steps[at : at + 1] = [Slice()] * spare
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


def _at(code: Code, view: View, places: Shape) -> View:
    """At these places of its first axes, which are in bounds."""
    offset = functools.reduce(code.add, map(code.times, places, view.strides), view.offset)
    shape, strides = view.shape[len(places) :], view.strides[len(places) :]
    return View(shape, strides, view.base, offset, view.dtype, view.slots, view.is_contiguous)


def address_of(code: Code, view: View) -> Any:
    return code.pointer(
        view.base.machine, scalars.element_type(view.dtype), code.whole(view.offset)
    )


def read(code: Code, view: View, keeps_float32: bool) -> Value:
    """The number, if it has no axes left."""
    if view.shape:
        return view
    element = code.builder.load(address_of(code, view))
    return scalars.unpacked(code, element, view.dtype, keeps_float32)


def item(code: Code, array: Array, place: Value) -> Value:
    """At a place of the first axis that is in bounds."""
    if isinstance(array, View):
        return read(code, _at(code, array, (place,)), code.keeps_float32)
    if isinstance(array, Flat) and isinstance(array.array, View):
        return read(code, _unravelled(code, array, place), code.keeps_float32)
    if len(array.shape) > 1:
        raise Mistake(f"the rows of an expression of arrays cannot be taken: {_IN_SCRATCH}")
    return _element(code, array, (place,), array.shape)


def get(code: Code, array: Array, index: Value) -> Value:
    if isinstance(array, View):
        return read(code, part(code, array, index), code.keeps_float32)
    steps = index if type(index) is tuple else (index,)
    if len(steps) != len(array.shape) or not all(map(is_number, steps)):
        raise Mistake(
            f"only single elements of an expression of arrays can be taken: {_IN_SCRATCH}"
        )
    places = tuple(position(code, *pair, "the array") for pair in zip(steps, array.shape))
    return (
        item(code, array, *places)
        if len(places) == 1
        else _element(code, array, places, array.shape)
    )


def flat(code: Code, value: Value) -> Value:
    shape = (size_of(code, value),)
    if isinstance(value, View) and value.is_contiguous is True:
        return replace(value, shape=shape, strides=(1,))
    return value if isinstance(value, Array) and len(value.shape) == 1 else Flat(shape, value)


def reshaped(code: Code, view: Value, *sizes: Value) -> View:
    if not (isinstance(view, View) and view.is_contiguous is True):
        raise Mistake(f"only whole rows of a field can take another shape: {_IN_SCRATCH}")
    sizes, size = sizes[0] if sizes and isinstance(sizes[0], tuple) else sizes, size_of(code, view)
    known = functools.reduce(code.times, [each for each in sizes if each != -1], 1)
    shape = tuple(
        code.call(operator.floordiv, size, known) if each == -1 else each for each in sizes
    )
    code.call(formulas.require_size, size, shape, sizes.count(-1))
    return replace(view, shape=shape, strides=laid_out(code, None, shape, view.dtype).strides)


def places_of(code: Code, place: Value, shape: Shape) -> Shape:
    """On each axis, of a place among all the elements."""
    places: list[Value] = []
    for size in shape[:0:-1]:
        operands = code.whole(place), code.whole(size)
        places.insert(0, Number(WHOLE, code.builder.urem(*operands)))
        place = Number(WHOLE, code.builder.udiv(*operands))
    return (place, *places)[: len(shape)]


def _unravelled(code: Code, array: Flat, place: Value) -> View:
    return _at(code, array.array, places_of(code, place, array.array.shape))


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


def _element(code: Code, value: Value, places: Shape, whole: Shape) -> Value:
    """At these places of the shape `whole`, to which it broadcasts."""
    shape = shape_of(value)
    places = tuple(
        place if size is total else code.pick(code.call(operator.eq, size, 1), (place, 0))
        for size, place, total in zip(shape[::-1], places[::-1], whole[::-1])
    )[::-1]
    if isinstance(value, View):
        return read(code, _at(code, value, places), keeps_float32=False)
    if isinstance(value, Each):
        return code.call(
            value.function, *[_element(code, v, places, shape) for v in value.operands]
        )
    if isinstance(value, Flat):
        inner = shape_of(value.array)
        return _element(code, value.array, places_of(code, places[0], inner), inner)
    if isinstance(value, tuple):
        chosen = code.pick(places[0], value or (0.0,))
        return _element(code, chosen, places[1:], shape_of(chosen))
    return value


def put(code: Code, array: Value, index: Value, value: Value) -> None:
    if isinstance(array, Flat) and isinstance(array.array, View):
        place = position(code, index, array.shape[0], name_of(array.array))
        return store(code, _unravelled(code, array, place), value)
    if not isinstance(array, View):
        raise Mistake(f"{described(array)} cannot be changed: use a Scratch field")
    return store(code, part(code, array, index), value, through=array)


def store(code: Code, target: Value, source: Value, through: Value = None) -> None:
    """`target[...] = source`. The target was taken from the view `through`."""
    if not isinstance(target, View):
        raise Mistake(f"an expression of arrays cannot be changed: {_IN_SCRATCH}")
    if not target.slots or not all(slot.is_writable for slot in target.slots):
        raise Mistake(f"{name_of(target) if target.slots else 'a constant'} can only be read")
    if len(shape := shape_of(source)) > len(target.shape):
        room = described(target) if target.shape else "one element"
        raise Mistake(f"{described(source)} does not fit in {room}")
    if isinstance(source, View) and source.is_overwritten is not False:
        is_intact = code.builder.not_(scalars.truth(code, source.is_overwritten))
        code.require(is_intact, ValueError, mistakes.SWAPPED)
    is_listed = isinstance(source, tuple) and len(source) > 1 and all(map(is_number, source))
    for size, room in zip(shape[::-1], target.shape[::-1]):
        if size is not room:
            code.call(formulas.require_fit, size, room)
    is_backwards = _direction(code, target, source)
    with ExitStack() as loops:
        places = []
        for size in target.shape[: len(target.shape) - is_listed]:
            index = loops.enter_context(code.loop(size))
            last = (
                index
                if is_backwards is False
                else code.add(size, code.add(code.times(index, -1), -1))
            )
            places.append(code.pick(is_backwards, (index, last)))
        for place, number in enumerate(source) if is_listed else ():
            _store_number(code, _at(code, target, (*places, place)), number)
        if not is_listed:
            number = _element(code, source, tuple(places), target.shape)
            _store_number(code, _at(code, target, tuple(places)), number)
    note_write(code, target)
    if isinstance(source, View):
        _note_copy(code, target, (source, through, target))


def _store_number(code: Code, element: View, number: Value) -> None:
    builder, name = code.builder, name_of(element)
    stored = scalars.packed(code, number, element.dtype, f"{name}, which is {element.dtype}")
    is_plain = is_constant(number) and abs(number) < np.finfo(np.float32).max.item()
    if code.checks and "float" in element.dtype and kind_of(number) in FLOATS and not is_plain:
        as_stored = scalars.unpacked(code, stored, element.dtype, keeps_float32=True)
        with code.rarely(builder.not_(scalars.is_finite(code, as_stored))):
            text = f"{{}} does not fit in {name}, which is {element.dtype}"
            code.require(builder.not_(scalars.is_finite(code, number)), OverflowError, text, number)
            strictest = min(element.slots, key=lambda slot: slot.holds)
            if strictest.holds < Holds.ANYTHING:
                is_fine = builder.not_(scalars.is_nan(code, number))
                is_fine = is_fine if strictest.holds else is_fine.type(0)
                code.require(is_fine, ValueError, strictest.cannot_hold, number)
    builder.store(stored, address_of(code, element))


def _start(code: Code, view: View) -> Value:
    """The address, in elements."""
    address = code.builder.ptrtoint(address_of(code, view), I64)
    return Number(
        WHOLE, code.builder.lshr(address, I64(int(math.log2(np.dtype(view.dtype).itemsize))))
    )


def _direction(code: Code, target: View, source: Value) -> Value:
    """Whether to store from the last element back, so that each is read before it is replaced."""
    views = [v for v in inside(source) if isinstance(v, View) and v.slots & target.slots]
    if not (
        views := [view for view in views if view is not target or view not in _aligned(source)]
    ):
        return False
    spans = [(_start(code, view), view.shape, view.strides) for view in (target, *views)]
    leads = [
        code.call(formulas.lead, spans[0], span, view in _aligned(source))
        for view, span in zip(views, spans[1:])
    ]
    return code.call(formulas.goes_backwards, tuple(leads))


def _aligned(value: Value) -> list[Value]:
    """The operands whose elements go to the same places of the result."""
    return (
        [v for each in value.operands for v in _aligned(each)]
        if isinstance(value, Each)
        else [value]
    )


def note_write(code: Code, target: View) -> None:
    """An expression that is still to be read would now give other numbers than Python's has."""

    def spoil(value: Value, _: bool) -> Value:
        for lazy in (part for part in inside(value) if isinstance(part, Each)):
            if any(isinstance(v, View) and v.slots & target.slots for v in inside(lazy)):
                why = f"this was computed from {name_of(target)}, which has been written since"
                return Refused(f"{why}, and a rule cannot keep an array: {_IN_SCRATCH}")
        return value

    if code.has_expressions:
        code.revise(spoil)


def _note_copy(code: Code, target: View, exempt: tuple[Value, ...]) -> None:
    def mark(view: Value, is_local: bool) -> Value:
        if not (isinstance(view, View) and view.slots & target.slots) or view in exempt:
            return view
        if len(view.shape) != len(target.shape):
            return view
        if not is_local:  # a flag that is computed here would not be known there
            return replace(view, is_overwritten=True)
        spans = [(_start(code, v), v.shape, v.strides) for v in (view, target)]
        is_same = code.call(operator.eq, *spans)
        return replace(view, is_overwritten=code.call(operator.or_, view.is_overwritten, is_same))

    if code.checks:
        code.revise(lambda value, is_local: mapped(lambda part: mark(part, is_local), value))
