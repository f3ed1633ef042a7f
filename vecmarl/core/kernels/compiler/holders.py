"""`config`, `row` and `random`, whose attributes are found through the table's words."""

from dataclasses import replace
from typing import Any

from vecmarl.core.kernels import formulas, mistakes
from vecmarl.core.kernels.compiler import arrays, scalars, stores
from vecmarl.core.kernels.compiler.code import I64, Code
from vecmarl.core.kernels.compiler.values import (
    ADDRESS,
    MACHINE,
    WHOLE,
    Array,
    Holder,
    Method,
    Mistake,
    Number,
    Value,
    View,
    described,
)
from vecmarl.core.kernels.random import METHODS
from vecmarl.core.kernels.table import Owner, Slot

ARGUMENTS = Holder("config"), Holder("row"), Holder("random")


def word(code: Code, offset: int, kind: Any = I64) -> Any:
    builder = code.builder
    if (known := code.plan.known.get(offset)) is not None:
        return kind(known)
    address = code.pointer(builder.function.args[0], I64, I64(offset))
    loaded = builder.load(builder.bitcast(address, kind.as_pointer()))
    if code.plan.for_host:  # so that no store to a field makes the optimiser read it again
        loaded.set_metadata("invariant.load", code.module.add_metadata([]))
    return loaded


def _slot(code: Code, holder: Holder, name: str) -> Slot:
    slot = code.slots.get(f"{'config' if holder.label == 'config' else 'row'}.{name}")
    if holder.label == "random" and (slot is None or not (name[0] == "_" or name == "clock")):
        raise Mistake(mistakes.RANDOM_HAS)
    if slot is None:
        raise Mistake(mistakes.no_such_field(name, code.plan.names))
    return slot


def _view(code: Code, holder: Holder, slot: Slot) -> View:
    """A row's numbers and vectors are found once, where the function begins.

    The optimiser would not lift that out of an `if`. Doing so for all would crowd the registers.
    """
    if holder.ahead != 0 or slot.ndim > 1 or slot.owner < Owner.ROW:
        return _located(code, holder, slot)
    if (key := (code.builder.function, slot)) not in code.views:
        with code.builder.goto_entry_block():
            code.views[key] = _located(code, holder, slot)
    return replace(code.views[key])


def _located(code: Code, holder: Holder, slot: Slot) -> View:
    builder, start = code.builder, slot.offset
    shape = tuple(Number(WHOLE, word(code, start + 2 + axis)) for axis in range(slot.ndim))
    address = word(code, start, MACHINE[ADDRESS])
    if slot.owner >= Owner.ROW:
        row = Number(WHOLE, builder.function.args[1 if slot.owner == Owner.ROW else 2])
        size = Number(WHOLE, word(code, start + 1)) if slot.ndim else 1
        offset = code.whole(code.times(code.add(row, holder.ahead), size))
        address = code.pointer(address, scalars.element_type(slot.dtype), offset)
    return arrays.laid_out(code, builder.bitcast(address, MACHINE[ADDRESS]), shape, slot)


def get(code: Code, holder: Holder, name: str) -> Value:
    if holder.label == "random" and name in METHODS:
        return Method(METHODS[name], holder)
    if holder.label == "config" and name in code.plan.empty:
        return ()
    slot = _slot(code, holder, name)
    if slot.owner == Owner.NUMBER:
        element = word(code, slot.offset, scalars.element_type(slot.dtype))
        return scalars.unpacked(code, element, slot.dtype, code.keeps_float32)
    return arrays.read(code, _view(code, holder, slot), code.keeps_float32)


def put(code: Code, holder: Value, name: str, value: Value) -> None:
    if not isinstance(holder, Holder):
        raise Mistake(f"a rule can change only row, not {described(holder)}")
    slot = _slot(code, holder, name)
    if not slot.is_writable or len(shape := arrays.shape_of(value)) != slot.ndim:
        raise Mistake(slot.cannot_assign)
    view = _view(code, holder, slot)
    if isinstance(value, (tuple, Array)):
        code.call(formulas.require_shape, shape, view.shape)
    stores.store(code, view, value)
