"""`config`, `row` and `random` in compiled code: attributes are found through the table's words."""

import zlib
from collections.abc import Iterable
from typing import Any

from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import (
    intrinsic,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
)
from numba.np.arrayobj import populate_array
from numpy import dtype

from vecmarl.core.kernels.python import cannot_assign
from vecmarl.core.kernels.table import Owner, Slot

_WORD = ir.IntType(64)
_ADDRESS = ir.IntType(8).as_pointer()
# A value is the addresses of the words and of the rows, places among the rows, and what is located.
_WORDS, _ROWS, _START, _STOP, _PLACE, _LOCATED = range(6)
_VALUE = ir.LiteralStructType([*[_WORD] * _LOCATED, _ADDRESS.as_pointer()])


class Struct(types.Type):
    """With `is_located`, each field's address is worked out once for a row, and not at each use."""

    def __init__(self, label: str, slots: Iterable[Slot], is_located: bool = False) -> None:
        self.slots, self.is_located = {slot.name: slot for slot in slots}, is_located
        super().__init__(f"{label}_{is_located:d}_{zlib.crc32(repr(self.slots).encode()):x}")

    def kind_of(self, name: str) -> Any:
        slot = self.slots[name]
        element = from_dtype(dtype(slot.dtype))
        return types.Array(element, slot.ndim, "C", not slot.is_writable) if slot.ndim else element

    def opener(self) -> Any:
        """`open(words, rows, start, stop, place)` for compiled code."""

        def generate(context: Any, builder: Any, _: Any, words: Any) -> Any:
            located = cgutils.alloca_once(builder, _ADDRESS, len(self.slots))
            value = cgutils.make_anonymous_struct(builder, [*words, located])
            for number, slot in enumerate(self.slots.values() if self.is_located else ()):
                address = builder.bitcast(_work_out(context, builder, slot, value), _ADDRESS)
                builder.store(address, builder.gep(located, [_WORD(number)]))
            return value

        def typer(_: Any, words: Any, rows: Any, start: Any, stop: Any, place: Any) -> Any:
            return self(*[types.int64] * 5), generate

        return intrinsic(typer)


class RandomStruct(Struct):
    """Has the methods of `random`."""


@register_model(Struct)
@register_model(RandomStruct)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VALUE)


@infer_getattr
class _Attributes(AttributeTemplate):
    key = Struct

    def generic_resolve(self, struct: Struct, name: str) -> Any:
        return struct.kind_of(name) if name in struct.slots else None


def _load(builder: Any, address: Any, index: Any, kind: Any = _WORD) -> Any:
    """Marked as constant, so that no store to a field makes the compiler read it again."""
    word = builder.gep(builder.inttoptr(address, _WORD.as_pointer()), [index])
    value = builder.load(builder.bitcast(word, kind.as_pointer()))
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


def _pointer_type(context: Any, slot: Slot) -> Any:
    return context.get_data_type(from_dtype(dtype(slot.dtype))).as_pointer()


def _work_out(context: Any, builder: Any, slot: Slot, value: Any) -> Any:
    words = builder.extract_value(value, _WORDS)
    data = _load(builder, words, _WORD(slot.offset), _pointer_type(context, slot))
    if slot.owner == Owner.EVERYONE:
        return data
    index = builder.extract_value(value, _START if slot.owner == Owner.THREAD else _PLACE)
    if slot.owner != Owner.PLACE:
        index = _load(builder, builder.extract_value(value, _ROWS), index)
    if slot.ndim:
        index = builder.mul(index, _load(builder, words, _WORD(slot.offset + 1)))
    return builder.gep(data, [index])


def _locate(context: Any, builder: Any, struct: Struct, name: str, value: Any) -> tuple[Any, Any]:
    """A pointer to the row's first element, and the shape."""
    slot, words = struct.slots[name], builder.extract_value(value, _WORDS)
    shape = [_load(builder, words, _WORD(slot.offset + 2 + axis)) for axis in range(slot.ndim)]
    if not struct.is_located:
        return _work_out(context, builder, slot, value), shape
    number = _WORD(list(struct.slots).index(name))
    address = builder.load(builder.gep(builder.extract_value(value, _LOCATED), [number]))
    return builder.bitcast(address, _pointer_type(context, slot)), shape


@lower_getattr_generic(Struct)
def _read(context: Any, builder: Any, struct: Struct, value: Any, name: str) -> Any:
    slot, kind = struct.slots[name], struct.kind_of(name)
    if slot.owner == Owner.NUMBER:
        words, model = builder.extract_value(value, _WORDS), context.data_model_manager[kind]
        stored = _load(builder, words, _WORD(slot.offset), model.get_data_type())
        return model.from_data(builder, stored)
    data, shape = _locate(context, builder, struct, name, value)
    if not slot.ndim:
        return context.unpack_value(builder, kind, data)
    strides = [_WORD(dtype(slot.dtype).itemsize)]
    for size in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], size))
    array = context.make_array(kind)(context, builder)
    populate_array(array, data, shape, strides, strides[-1], meminfo=None)
    return array._getvalue()


@lower_setattr_generic(Struct)
def _write(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    struct, given = signature.args
    slot, kind = struct.slots[name], struct.kind_of(name)
    if not slot.is_writable or (slot.ndim and given not in (kind, kind.copy(readonly=True))):
        raise TypingError(cannot_assign(slot))
    data, shape = _locate(context, builder, struct, name, values[0])
    if not slot.ndim:
        context.pack_value(builder, kind, context.cast(builder, values[1], given, kind), data)
        return
    source = context.make_array(given)(context, builder, values[1])
    for sizes in zip(shape, cgutils.unpack_tuple(builder, source.shape)):
        with cgutils.if_unlikely(builder, builder.icmp_signed("!=", *sizes)):
            context.call_conv.return_user_exc(builder, ValueError, ("the shapes differ",))
    cgutils.raw_memmove(builder, data, source.data, source.nitems, source.itemsize)


@intrinsic
def upcoming(_: Any, row: Any, distance: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place = builder.add(builder.extract_value(values[0], _PLACE), values[1])
        last = builder.sub(builder.extract_value(values[0], _STOP), _WORD(1))
        place = builder.select(builder.icmp_signed("<", place, last), place, last)
        return builder.insert_value(values[0], place, _PLACE)

    return Struct("row", row.slots.values())(row, types.int64), generate
