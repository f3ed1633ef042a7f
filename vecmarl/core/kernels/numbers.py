"""Numbers that round in Python as they do in compiled code.

There, a `np.float32` stays one only beside another or a flag. NumPy's scalars follow other rules.
"""

import ctypes
import operator
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np


class Single(float):
    """A float32."""

    def __new__(cls, value: Any) -> "Single":
        return super().__new__(cls, ctypes.c_float(value).value)

    def __neg__(self) -> "Single":
        return type(self)(-float(self))

    def __pos__(self) -> "Single":
        return self

    def __abs__(self) -> "Single":
        return type(self)(abs(float(self)))

    def _combine(self, symbol: Callable[..., Any], left: Any, right: Any) -> Any:
        plain = [float(part) if isinstance(part, Single) else part for part in (left, right)]
        return like(symbol(*plain), left, right)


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
        is_single = all(isinstance(part, (Single, bool)) for part in operands)
        return Single(result) if is_single else float(result)
    return result


def limits_of(function: Any, kind: Any) -> ModuleType:
    """What `np.iinfo` or `np.finfo` says, in Python's numbers."""
    limits, known = ModuleType(function.__name__), function(np.dtype(kind))
    for name in {"min", "max", "eps", "tiny"}.intersection(dir(known)):
        setattr(limits, name, as_number(getattr(known, name), keeps_float32=False))
    return limits


def as_number(value: Any, keeps_float32: bool = True) -> Any:
    """Python's own for a NumPy scalar, but for `np.uint64`, which wraps. Anything else stays."""
    if not isinstance(value, np.generic) or isinstance(value, np.uint64):
        return value
    return Single(value) if keeps_float32 and isinstance(value, np.float32) else value.item()
