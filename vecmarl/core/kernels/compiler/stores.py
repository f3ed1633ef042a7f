"""Writing to fields: what fits, and what a write would spoil for a later read."""

import functools
import operator
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from vecmarl.core.kernels import formulas, mistakes
from vecmarl.core.kernels.compiler import arrays, scalars
from vecmarl.core.kernels.compiler.arrays import IN_SCRATCH, name_of
from vecmarl.core.kernels.compiler.code import I64, Code
from vecmarl.core.kernels.compiler.values import (
    FLOATS,
    WHOLE,
    Each,
    Flat,
    Mistake,
    Number,
    Value,
    View,
    described,
    inside,
    is_constant,
    is_number,
    kind_of,
    mapped,
)
from vecmarl.core.kernels.linker import Refused
from vecmarl.core.kernels.table import Holds


def put(code: Code, array: Value, index: Value, value: Value) -> None:
    """`array[index] = value`."""
    if isinstance(array, Flat) and isinstance(array.array, View):
        place = arrays.position(code, index, array.shape[0], name_of(array.array))
        store(code, arrays.unravelled(code, array, place), value)
    elif isinstance(array, View):
        store(code, arrays.part(code, array, index), value, through=array)
    else:
        raise Mistake(f"{described(array)} cannot be changed: use a Scratch field")


def store(code: Code, target: Value, source: Value, through: Value = None) -> None:
    """`target[...] = source`. The target was taken from the view `through`."""
    _check(code, target, source)
    if is_number(source) and target.shape and target.is_contiguous is True:
        target = arrays.flat(code, target)  # one long loop is much faster
    # A tuple is stored number by number, as they may be of different kinds.
    is_listed = isinstance(source, tuple) and len(source) > 1 and all(map(is_number, source))
    is_backwards = _goes_backwards(code, target, source)
    with ExitStack() as loops:
        places: tuple[Value, ...] = ()
        for size in target.shape[: len(target.shape) - is_listed]:
            place: Value = loops.enter_context(code.loop(size))
            if is_backwards is not False:
                place = code.pick(is_backwards, (place, code.from_the_end(place, size)))
            places += (place,)
        if is_listed:
            for last, number in enumerate(source):
                _store_number(code, arrays.at(code, target, (*places, last)), number)
        else:
            number = arrays.element_of(code, source, places, target.shape)
            _store_number(code, arrays.at(code, target, places), number)
    note_write(code, target)
    if isinstance(source, View) and code.checks:
        _note_copy(code, target, exempt=(source, through, target))


def _check(code: Code, target: Value, source: Value) -> None:
    if not isinstance(target, View):
        raise Mistake(f"an expression of arrays cannot be changed: {IN_SCRATCH}")
    for slot in target.slots:
        if not slot.is_writable:
            raise Mistake(slot.cannot_assign)
    if len(shape := arrays.shape_of(source)) > len(target.shape):
        room = described(target) if target.shape else "one element"
        raise Mistake(f"{described(source)} does not fit in {room}")
    if isinstance(source, View) and source.is_overwritten is not False:
        is_intact = code.builder.not_(scalars.truth(code, source.is_overwritten))
        code.require(is_intact, ValueError, mistakes.SWAPPED)
    for sizes in zip(shape[::-1], target.shape[::-1]):
        if sizes[0] is not sizes[1]:
            code.call(formulas.require_fit, *sizes)


def _store_number(code: Code, element: View, number: Value) -> None:
    builder, owner = code.builder, f"{name_of(element)}, which is {element.dtype}"
    stored = scalars.packed(code, number, element.dtype, owner)
    is_plain = is_constant(number) and abs(number) < np.finfo(np.float32).max.item()
    if code.checks and "float" in element.dtype and kind_of(number) in FLOATS and not is_plain:
        as_stored = scalars.unpacked(code, stored, element.dtype, keeps_float32=True)
        with code.rarely(builder.not_(scalars.is_finite(code, as_stored))):
            was_so = builder.not_(scalars.is_finite(code, number))
            code.require(was_so, OverflowError, f"{{}} does not fit in {owner}", number)
            slot = min(element.slots, key=lambda slot: slot.holds)
            if slot.holds == Holds.FINITE:
                code.fail(ValueError, slot.cannot_hold, number)
            if slot.holds == Holds.INFINITY:
                is_infinite = builder.not_(scalars.is_nan(code, number))
                code.require(is_infinite, ValueError, slot.cannot_hold, number)
    builder.store(stored, arrays.address_of(code, element))


def _span(code: Code, view: View) -> formulas.Span:
    address = code.builder.ptrtoint(arrays.address_of(code, view), I64)
    start: Value = Number(WHOLE, code.builder.udiv(address, I64(np.dtype(view.dtype).itemsize)))
    return start, view.shape, view.strides


def _goes_backwards(code: Code, target: View, source: Value) -> Value:
    """Whether to store from the last element back, so that each is read before it is replaced."""
    aligned = _aligned(source)
    leads = [
        code.call(formulas.lead, _span(code, target), _span(code, view), view in aligned)
        for view in _views_of(source, target)
        if view is not target or view not in aligned
    ]
    return bool(leads) and code.call(formulas.goes_backwards, tuple(leads))


def _views_of(value: Value, target: View) -> list[View]:
    """Those in `value` that may be of the same field."""
    return [part for part in inside(value) if isinstance(part, View) and part.slots & target.slots]


def _aligned(value: Value) -> list[Value]:
    """The operands whose elements go to the same places of the result."""
    if not isinstance(value, Each):
        return [value]
    return [part for operand in value.operands for part in _aligned(operand)]


def note_write(code: Code, target: View | None) -> None:
    """An expression that is still to be read would now give other numbers than Python's has.

    With no target, any field may have been written.
    """

    def spoil(value: Value) -> Value:
        lazy = [part for part in inside(value) if isinstance(part, Each)]
        if not any(target is None or _views_of(part, target) for part in lazy):
            return value
        field = f"{name_of(target)}, which has" if target else "fields that may have"
        why = f"this was computed from {field} been written since"
        return Refused(f"{why}, and a rule cannot keep an array: {IN_SCRATCH}")

    if code.has_expressions:
        code.revise(spoil, everywhere=True)


def _note_copy(code: Code, target: View, exempt: tuple[Value, ...]) -> None:
    """Other views of the target no longer show what they were taken for, as in a swap."""

    def mark(view: Value) -> Value:
        is_alike = isinstance(view, View) and len(view.shape) == len(target.shape)
        if not (is_alike and view.slots & target.slots) or view in exempt:
            return view
        is_same = code.call(operator.eq, _span(code, view), _span(code, target))
        return replace(view, is_overwritten=code.call(operator.or_, view.is_overwritten, is_same))

    code.revise(functools.partial(mapped, mark), everywhere=False)
