"""`config`, `row` and `random` in compiled code: attributes are found through the table's words."""

import zlib
from collections.abc import Iterable, Sequence
from typing import Any

from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.errors import TypingError
from numba.core.typing import Signature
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
# The table's words, and at the same offsets the address of each tensor's part for this row.
_VALUE = ir.LiteralStructType([_ADDRESS, _ADDRESS])


class Struct(types.Type):
    """With `is_fixed`, the words are known not to change while the code runs."""

    def __init__(self, label: str, slots: Iterable[Slot], is_fixed: bool) -> None:
        self.slots, self.is_fixed = {slot.name: slot for slot in slots}, is_fixed
        super().__init__(f"{label}_{is_fixed:d}_{zlib.crc32(repr(self.slots).encode()):x}")

    def kind_of(self, name: str) -> Any:
        slot = self.slots[name]
        element = from_dtype(dtype(slot.dtype))
        return types.Array(element, slot.ndim, "C", not slot.is_writable) if slot.ndim else element

    def opener(self) -> Any:
        """`open(words, addresses)` for compiled code."""

        def generate(
            context: BaseContext, builder: IRBuilder, _: Any, pointers: Sequence[Value]
        ) -> Any:
            return cgutils.make_anonymous_struct(builder, pointers)

        return intrinsic(lambda _, words, addresses: (self(words, addresses), generate))


class RandomStruct(Struct):
    """Has the methods of `random`."""


@register_model(Struct)
@register_model(RandomStruct)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: types.Type) -> None:
        super().__init__(manager, kind, _VALUE)


@infer_getattr
class _Attributes(AttributeTemplate):
    key = Struct

    def generic_resolve(self, struct: Struct, name: str) -> Any:
        return struct.kind_of(name) if name in struct.slots else None


def locator(slots: Sequence[Slot]) -> Any:
    """`locate(words, rows, start, place)` for compiled code: the two arguments of an opener."""

    def generate(context: BaseContext, builder: IRBuilder, _: Any, values: Sequence[Value]) -> Any:
        words, rows = (builder.inttoptr(value, _ADDRESS) for value in values[:2])
        start, place = values[2:]
        indices = {
            Owner.ROW: _load(builder, rows, place),
            Owner.THREAD: _load(builder, rows, start),
        }
        addresses = cgutils.alloca_once(builder, _ADDRESS, slots[-1].offset + 1)
        for slot in (slot for slot in slots if slot.owner != Owner.NUMBER):
            data = _load(builder, words, _WORD(slot.offset), _pointer_type(context, slot))
            if (index := indices.get(slot.owner)) is not None:
                size = _load(builder, words, _WORD(slot.offset + 1)) if slot.ndim else _WORD(1)
                data = builder.gep(data, [builder.mul(index, size)])
            entry = builder.gep(addresses, [_WORD(slot.offset)])
            builder.store(builder.bitcast(data, _ADDRESS), entry)
        return cgutils.pack_array(builder, [words, builder.bitcast(addresses, _ADDRESS)])

    signature = types.UniTuple(types.voidptr, 2)(*[types.int64] * 4)
    return intrinsic(lambda _, words, rows, start, place: (signature, generate))


def _load(
    builder: IRBuilder, words: Value, index: Value, kind: Any = _WORD, is_fixed: bool = True
) -> Any:
    word = builder.gep(builder.bitcast(words, _WORD.as_pointer()), [index])
    value = builder.load(builder.bitcast(word, kind.as_pointer()))
    if is_fixed:  # so that no store to a field makes the compiler read it again
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


def _pointer_type(context: BaseContext, slot: Slot) -> Any:
    return context.get_data_type(from_dtype(dtype(slot.dtype))).as_pointer()


def _locate(
    context: BaseContext, builder: IRBuilder, struct: Struct, name: str, value: Value
) -> tuple[Any, Any]:
    """A pointer to the row's first element, and the shape."""
    slot, (words, addresses) = struct.slots[name], cgutils.unpack_tuple(builder, value, 2)
    offsets = range(slot.offset + 2, slot.offset + 2 + slot.ndim)
    shape = [_load(builder, words, _WORD(offset), _WORD, struct.is_fixed) for offset in offsets]
    return _load(builder, addresses, _WORD(slot.offset), _pointer_type(context, slot), False), shape


@lower_getattr_generic(Struct)
def _read(context: BaseContext, builder: IRBuilder, struct: Struct, value: Value, name: str) -> Any:
    slot, kind = struct.slots[name], struct.kind_of(name)
    if slot.owner == Owner.NUMBER:
        words, model = builder.extract_value(value, 0), context.data_model_manager[kind]
        stored = _load(builder, words, _WORD(slot.offset), model.get_data_type(), struct.is_fixed)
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
def _write(
    context: BaseContext, builder: IRBuilder, signature: Signature, values: Any, name: str
) -> None:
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
    def generate(
        context: BaseContext, builder: IRBuilder, signature: Signature, values: Sequence[Value]
    ) -> Any:
        words, addresses = cgutils.unpack_tuple(builder, values[0], 2)
        slots = list(row.slots.values())
        later = cgutils.alloca_once(builder, _ADDRESS, slots[-1].offset + 1)
        for slot in slots:
            data = _load(
                builder, addresses, _WORD(slot.offset), _pointer_type(context, slot), False
            )
            size = _load(builder, words, _WORD(slot.offset + 1))
            data = builder.gep(data, [builder.mul(values[1], size)])
            builder.store(builder.bitcast(data, _ADDRESS), builder.gep(later, [_WORD(slot.offset)]))
        return builder.insert_value(values[0], builder.bitcast(later, _ADDRESS), 1)

    return row(row, types.int64), generate
