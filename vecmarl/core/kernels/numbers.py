"""Numbers that round in Python as they do in compiled code.

There, integers have 64 bits, and float32 stays float32 only beside float32, a flag or an integer
of up to 16 bits. NumPy's scalars follow other rules.
"""

import ctypes
import operator
from collections.abc import Callable
from typing import Any

import numpy as np


class Short(int):
    """As it was read from an array of at most 16 bits."""


class Single(float):
    """A float32."""

    def __new__(cls, value: Any) -> "Single":
        return super().__new__(cls, ctypes.c_float(value).value)

    def __neg__(self) -> "Single":
        return type(self)(-float(self))

    def __abs__(self) -> "Single":
        return type(self)(abs(float(self)))

    def _combine(self, symbol: Callable[..., Any], left: Any, right: Any) -> Any:
        return like(symbol(float(left), float(right)), left, right)


class Lane(Single):
    """Makes a float32 of any number that it meets, and divides by zero without raising."""

    def _combine(self, symbol: Callable[..., Any], left: Any, right: Any) -> Any:
        return Lane(symbol(np.float32(left), np.float32(right)))


def _define(kind: type, name: str) -> None:
    symbol = getattr(operator, name)
    setattr(kind, f"__{name}__", lambda self, other: self._combine(symbol, self, other))
    setattr(kind, f"__r{name}__", lambda self, other: self._combine(symbol, other, self))


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod"):
    _define(Single, _name)
    _define(Lane, _name)  # only a subclass's own method goes first from the right
# A whole exponent keeps the type.
Single.__pow__ = lambda a, b: like(float(a) ** b, a, isinstance(b, int) or b)  # type: ignore[misc,assignment,method-assign]


def like(result: Any, *operands: Any) -> Any:
    """A result, in the type that compiled code gives it for these operands."""
    if isinstance(result, float) and any(isinstance(part, Single) for part in operands):
        is_single = all(isinstance(part, (Single, Short, bool)) for part in operands)
        return Single(result) if is_single else float(result)
    return result


def as_number(value: Any) -> Any:
    """For a NumPy scalar. Anything else stays."""
    kind = _KINDS.get(type(value))
    return value if kind is None else kind(value)


_KINDS: dict[type, type] = {np.bool_: bool, np.float32: Single, np.float64: float}
_KINDS.update(dict.fromkeys((np.int8, np.uint8, np.int16, np.uint16), Short))
_KINDS.update(dict.fromkeys((np.int32, np.uint32, np.int64), int))
