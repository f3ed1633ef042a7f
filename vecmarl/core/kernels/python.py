"""Running rules as they are, on NumPy's arrays, for a debugger."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from vecmarl.core.errors import unknown_name
from vecmarl.core.kernels.linker import link
from vecmarl.core.kernels.numbers import Single, as_number, like
from vecmarl.core.kernels.random import METHODS
from vecmarl.core.kernels.table import Owner, Slot, Table

RANDOM_HAS = "random has uniform(low, high), integers(low, high) and normal(mean, deviation)"


class Array(np.ndarray):
    """Its elements come out as `numbers`."""

    def __getitem__(self, index: Any) -> Any:
        return as_number(super().__getitem__(index))

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def launcher(rule: Any, table: Table, names: list[str]) -> Callable[[np.ndarray], None]:
    linked = link(rule, _same, _replaced)
    methods = {name: link(method, _same, _replaced) for name, method in METHODS.items()}
    place, arrays = dict.fromkeys(Owner, 0), dict[Slot, Any]()

    def attribute(slot: Slot) -> property:
        def index() -> Any:
            return place[slot.owner] if slot.owner >= Owner.ROW else ()

        def write(_: Any, value: Any) -> None:
            if not slot.is_writable or (slot.ndim and not isinstance(value, np.ndarray)):
                raise AttributeError(cannot_assign(slot))
            arrays[slot][index()] = value

        return property(lambda _: arrays[slot][index()], write)

    def refuse(holder: Any, name: str) -> None:
        raise AttributeError(RANDOM_HAS if holder is arguments[2] else no_such_field(name, names))

    def holder(name: str, is_shared: bool, **more: Any) -> Any:
        own = {s.name: attribute(s) for s in table.slots if (s.owner < Owner.ROW) == is_shared}
        return type(name, (), {"__slots__": (), "__getattr__": refuse, **own, **more})()

    arguments = holder("config", True), holder("row", False), holder("random", False, **methods)

    def launch(rows: np.ndarray) -> None:
        for slot in table.slots:
            arrays[slot] = np.asarray(table.values[slot.offset], slot.dtype).view(Array)
            arrays[slot].flags.writeable = slot.is_writable
        with np.errstate(all="ignore"):
            for env in rows.tolist():
                place[Owner.ROW] = env
                linked(*arguments)

    return launch


def no_such_field(name: str, names: list[str]) -> str:
    known = [name for name in names if not name.startswith("_")]
    if name in known:
        return f"{name!r} is not here: fields are in row, and options of make in config"
    advice = "Of config, rules see only numbers and arrays: turn text into a flag in a property"
    return f"{unknown_name('field', name, known)}. {advice}"


def cannot_assign(slot: Slot) -> str:
    if slot.is_writable:
        return f"{slot.name!r} takes an array like itself. To fill it, use row.{slot.name}[:] = 0"
    return f"{slot.name!r} can only be read"


def _same(function: Any, is_unchecked: bool) -> Any:
    return function


def _replaced(value: Any) -> Any:
    """Constants, casts and functions that would otherwise give numbers of another type."""
    if isinstance(value, np.ndarray):
        return value.view(Array)
    if isinstance(value, type) and issubclass(value, np.integer):
        return lambda number: as_number(np.uint64(int(number) % 2**64).astype(value))
    if value is np.float32 or value is np.float64:
        return Single if value is np.float32 else float
    is_math = callable(value) and value is getattr(math, getattr(value, "__name__", ""), None)
    if is_math or isinstance(value, np.ufunc) or value is min or value is max:
        return lambda *numbers: like(as_number(_widest(value, numbers)), *numbers)
    return as_number(value)


def _widest(function: Any, numbers: tuple[Any, ...]) -> Any:
    result = function(*numbers)
    picks = function is min or function is max
    return float(result) if picks and any(isinstance(n, float) for n in numbers) else result
