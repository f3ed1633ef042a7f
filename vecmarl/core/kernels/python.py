"""Running rules as they are, for a debugger."""

import functools
import operator
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from vecmarl.core.kernels import mistakes
from vecmarl.core.kernels.linker import keeps_float32, link
from vecmarl.core.kernels.numbers import Single, as_number, limits_of
from vecmarl.core.kernels.python_arrays import FUNCTIONS, Array, fitted, of_numpy
from vecmarl.core.kernels.random import METHODS
from vecmarl.core.kernels.table import Owner, Slot, Table


def launcher(rule: Any, table: Table, names: list[str]) -> Callable[[np.ndarray], None]:
    linked = link(rule, _replaced)
    methods = {name: link(method, _replaced) for name, method in METHODS.items()}
    place, arrays = dict.fromkeys(Owner, 0), dict[Slot, Array]()

    def attribute(slot: Slot) -> property:
        def index() -> Any:
            return place[slot.owner] if slot.owner >= Owner.ROW else ()

        def write(_: Any, value: Any) -> None:
            if not slot.is_writable or np.shape(value) != arrays[slot].shape[1:]:
                raise AttributeError(slot.cannot_assign)
            arrays[slot][index()] = value

        def read(_: Any) -> Any:
            return arrays[slot].read(index(), keeps_float32(sys._getframe(1).f_globals))

        return property(read, write)

    def refuse(holder: Any, name: str, *_: Any) -> None:
        is_random = holder is arguments[2]
        raise AttributeError(
            mistakes.RANDOM_HAS if is_random else mistakes.no_such_field(name, names)
        )

    def holder(name: str, is_shared: bool, **more: Any) -> Any:
        own = {s.name: attribute(s) for s in table.slots if (s.owner < Owner.ROW) == is_shared}
        return type(name, (), {"__slots__": (), "__getattr__": refuse, **own, **more})()

    arguments = holder("config", True), holder("row", False), holder("random", False, **methods)

    def launch(rows: np.ndarray) -> None:
        for slot in table.slots:
            arrays[slot] = array = np.asarray(table.values[slot.offset], slot.dtype).view(Array)
            array.slot, array.flags.writeable = slot, slot.is_writable
        with np.errstate(all="ignore"):
            for place[Owner.ROW] in rows.tolist():
                try:
                    linked(*arguments)
                except Exception as error:
                    mistakes.in_row(error, place[Owner.ROW])
                    raise

    return launch


def _replaced(value: Any) -> Any:
    """Constants, casts and functions that would otherwise give numbers of another type."""
    if isinstance(value, np.ndarray):
        (array := value.copy().view(Array)).flags.writeable = False
        return array
    if isinstance(value, type) and issubclass(
        value, (np.integer, np.bool_, np.float32, np.float64)
    ):
        return _Cast(np.dtype(value))
    if value is np.iinfo or value is np.finfo:
        return functools.partial(limits_of, value)
    if isinstance(value, np.ufunc) or any(value is function for function in FUNCTIONS):
        return of_numpy(value)
    if value is sum:  # from Python 3.12 on, its own makes up for rounding
        return lambda values, start=0: functools.reduce(operator.add, values, start)
    if value is min or value is max:
        return functools.partial(_extreme, value)
    return as_number(value)


@dataclass(frozen=True)
class _Cast:
    """`np.int16` or the like. NumPy takes it for its `dtype`."""

    dtype: np.dtype[Any]

    def __call__(self, number: Any) -> Any:
        dtype = self.dtype
        if dtype.kind == "f":
            return Single(number) if dtype == np.float32 else float(number)
        if dtype.itemsize == 8 and isinstance(number, int if dtype.kind == "u" else np.uint64):
            return as_number(np.uint64(int(number) % 2**64).astype(dtype))
        return as_number(dtype.type(fitted(number, dtype)))


def _extreme(function: Any, *values: Any, **keywords: Any) -> Any:
    """A float32 that is chosen from among wider numbers is no longer one."""
    result = function(*values, **keywords)
    is_mixed = len(values) > 1 and not all(isinstance(value, (Single, bool)) for value in values)
    return float(result) if is_mixed and isinstance(result, Single) else result
