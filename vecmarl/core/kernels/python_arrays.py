"""Arrays for uncompiled rules. Their elements are Python's numbers, and stores are checked."""

import itertools
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from vecmarl.core.kernels import formulas, mistakes, reductions
from vecmarl.core.kernels.linker import keeps_float32
from vecmarl.core.kernels.numbers import Single, as_number, like
from vecmarl.core.kernels.table import Holds, Slot

_OF_FLAGS = (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert, np.where, np.array)
_MAY_WRAP: list[Any] = [np.add, np.subtract, np.multiply, np.floor_divide, np.remainder, np.power]
_MAY_WRAP += [np.negative, np.absolute, np.square, np.left_shift, np.where]
_clock = itertools.count()


def _callers_mode() -> bool:
    return keeps_float32(sys._getframe(2).f_globals)


class Array(np.ndarray):
    """`copies` has, by place in a field, when and in which call an array was last copied there."""

    slot: Slot | None
    copies: dict[Any, tuple[int, Any]]

    def __array_finalize__(self, parent: Any) -> None:
        self.slot, self.copies = getattr(parent, "slot", None), getattr(parent, "copies", {})
        self._taken = next(_clock)

    def read(self, index: Any, keeps_float32: bool) -> Any:
        return as_number(super().__getitem__(_as_index(index)), keeps_float32)

    def __getitem__(self, index: Any) -> Any:
        return self.read(index, _callers_mode())

    def __iter__(self) -> Iterator[Any]:
        return map(self.read, range(len(self)), itertools.repeat(_callers_mode()))

    def __setitem__(self, index: Any, value: Any) -> None:
        index = _as_index(index)
        if not self.flags.writeable:
            raise ValueError(f"{self.slot.title if self.slot else 'a constant'} can only be read")
        if isinstance(value, Array) and value.slot:
            self._note_copy(super().__getitem__(index), value)
        if isinstance(value, (np.ndarray, tuple, list)):
            numbers = np.array(value, object)
            value = np.reshape([self._fitted(number) for number in numbers.flat], numbers.shape)
        else:
            value = self._fitted(value)
        super().__setitem__(index, value)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
        (target,) = keywords.pop("out", [None])
        wide = _widened(ufunc, inputs)
        result = _wrapped(getattr(ufunc, method)(*wide, **keywords))
        if method == "__call__":
            _refuse_wrapping(ufunc, wide, result)
        if target is not None:
            target[...] = result
        return result if target is None else target

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __matmul__(self, other: Any) -> Any:
        return of_numpy(np.dot)(self, other)

    def fill(self, value: Any) -> None:
        self[...] = value

    @property
    def flat(self) -> Any:  # type: ignore[override]
        return self.reshape(-1) if self.flags.c_contiguous else _Flat(self)

    def _fitted(self, number: Any) -> Any:
        return fitted(number, self.dtype, self.slot)

    def _note_copy(self, target: Any, source: "Array") -> None:
        caller: Any = sys._getframe(2)
        if caller.f_globals["__name__"] == f"{__package__}.python":
            caller = caller.f_back
        when, copier = source.copies.get(_span(source), (-1, None))
        if when > source._taken and copier is caller:
            raise ValueError(mistakes.SWAPPED)
        if isinstance(target, Array) and _span(target) != _span(source):
            self.copies[_span(target)] = next(_clock), caller
            self._taken = next(_clock) if _span(target) == _span(self) else self._taken


class _Flat:
    def __init__(self, array: Array) -> None:
        self._array = array

    def __len__(self) -> int:
        return self._array.size

    def __getitem__(self, place: int) -> Any:
        return self._array.read(self._index(place), _callers_mode())

    def __setitem__(self, place: int, value: Any) -> None:
        self._array[self._index(place)] = value

    def _index(self, place: int) -> Any:
        return np.unravel_index(range(len(self))[place], self._array.shape)


def _span(array: np.ndarray) -> Any:
    return array.ctypes.data, array.shape, array.strides


def _as_index(index: Any) -> Any:
    """To NumPy, a flag would be a mask."""
    if type(index) is tuple:
        return tuple(int(part) if type(part) is bool else part for part in index)
    return int(index) if type(index) is bool else index


def fitted(number: Any, dtype: np.dtype[Any], slot: Slot | None = None) -> Any:
    """As an element of that type, if it fits."""
    number, owner = as_number(number), f"{slot.title}, which is {dtype}" if slot else f"np.{dtype}"
    if dtype.kind not in "iuf" or number is None:
        return bool(+number) if dtype.kind == "b" else +number
    if number != number or (dtype.kind == "f" and math.isinf(number)):
        least = Holds.ANYTHING if number != number else Holds.INFINITY
        if dtype.kind != "f":
            raise ValueError(f"nan does not fit in {owner}")
        if slot and slot.holds < least:
            raise ValueError(slot.cannot_hold.format(number))
        return number
    if dtype.kind == "f":
        fits = math.isfinite(dtype.type(number := float(number)))
    else:
        fits = math.isfinite(number) and np.iinfo(dtype).min <= int(number) <= np.iinfo(dtype).max
    if not fits:
        raise OverflowError(f"{number} does not fit in {owner}")
    return number if dtype.kind == "f" else int(number)


def _widened(function: Any, values: Any) -> list[Any]:
    """Arrays of 64 bits, in which flags count as whole numbers unless the result is a flag."""
    keeps_flags = function in _OF_FLAGS or function in formulas.KEEP_FLAGS
    if function is np.add and [np.asarray(value).dtype for value in values] == [bool, bool]:
        raise TypeError(mistakes.SUM_OF_FLAGS)

    def widen(value: Any) -> Any:
        if not isinstance(value, (np.ndarray, tuple, list, bool)):
            return float(value) if isinstance(value, Single) else value
        array = np.asarray(value)
        is_kept = array.dtype == np.uint64 or (array.dtype == bool and keeps_flags)
        kinds = {"f": np.float64, **dict.fromkeys("biu", np.int64)}
        return array if is_kept else array.astype(kinds.get(array.dtype.kind, array.dtype))

    return [*map(widen, values)]


def _refuse_wrapping(function: Any, values: list[Any], result: Any) -> None:
    """NumPy would let whole numbers wrap round, and make 0 of a division by zero."""
    if function in _MAY_WRAP and np.asarray(result).dtype == np.int64:
        first, *rest = (np.asarray(value, np.float64) for value in values)
        if function is np.left_shift:
            roughly = first * 2 ** rest[0].clip(max=99)
        else:
            roughly = function(first, *rest)
        if not (abs(roughly - np.asarray(result)) < 2.0**63).all():
            raise OverflowError(f"np.{function.__name__} gives no whole number of 64 bits here")


def _wrapped(result: Any) -> Any:
    if isinstance(result, tuple):
        return tuple(map(_wrapped, result))
    if isinstance(result, np.ndarray):
        return result.view(Array) if result.ndim else as_number(result[()])
    return as_number(result)


def of_numpy(function: Any) -> Callable[..., Any]:
    """One of NumPy's functions, as compiled code has it."""

    def call(*values: Any, **keywords: Any) -> Any:
        wide = _widened(function, values)
        if not values or keywords.get("out") is not None:
            return function(*wide, **keywords)
        if function in reductions.OF_NUMPY and len(values) == 1 and not keywords:
            return as_number(reductions.OF_NUMPY[function](np.ravel(wide[0]).tolist()))
        if function is np.linalg.norm and np.ndim(wide[0]) == 1 and keywords.keys() <= {"ord"}:
            order = [None, *values[1:], *keywords.values()][-1]
            return float(reductions.norm(wide[0].tolist(), order))
        if function is np.dot and all(np.ndim(each) == 1 for each in wide):
            return reductions.dot(*[each.tolist() for each in wide])
        result = _wrapped(function(*wide, **keywords))
        _refuse_wrapping(function, wide, result)
        return like(result, *values[function is np.where :])

    return call


FUNCTIONS = (*reductions.OF_NUMPY, np.linalg.norm, np.dot, np.array, np.array_equal)
FUNCTIONS += (np.where, np.clip, np.round, np.around, np.nan_to_num)
FUNCTIONS += (np.isclose, np.allclose, np.sinc)
for _name in reductions.METHODS:
    setattr(Array, _name, of_numpy(getattr(np, _name)))
