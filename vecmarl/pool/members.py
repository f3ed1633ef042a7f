"""A module's variables and class attributes, in a form that two processes can compare."""

import dis
import enum
import hashlib
import pickle
import random
import re
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

MAX_BYTES = 1 << 30
# Where libraries keep environments by id. These are passed on entry by entry.
REGISTRIES = (
    ("gymnasium.envs.registration", "registry"),
    ("pettingzoo.env_registry.registration", "aec_registry"),
    ("pettingzoo.env_registry.registration", "parallel_registry"),
)
# A copy of a generator would make all workers draw the same numbers.
_OWN_TO_A_PROCESS = (ModuleType, np.random.Generator, np.random.RandomState, random.Random)
# torch.compile leaves numbered variables in the module of each function that it traces.
_LEFT_BY_COMPILING = re.compile(r"__\w+_\d|.*_\d{8,}_c\d")

CONSTANTS = (bool, int, float, str)

# The name of a variable, or of a class and its attribute. `DEFAULTS` may follow a function's.
Place = tuple[str, ...]
DEFAULTS = "<defaults>"


def members(module: ModuleType) -> Iterator[tuple[Place, Any]]:
    for place, value in _named(module):
        yield place, value
        # They were copied at the import, which may have come before the script's change or after.
        if type(value) is FunctionType and value.__globals__ is vars(module):
            given = [*enumerate(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).items()]
            if constants := {key: v for key, v in given if type(v) in CONSTANTS}:
                yield (*place, DEFAULTS), constants


def _named(module: ModuleType) -> Iterator[tuple[Place, Any]]:
    for name, value in list(vars(module).items()):
        if _counts(name, value):
            yield (name,), value
        is_own_class = issubclass(type(value), type) and value.__module__ == module.__name__
        if is_own_class and not issubclass(value, enum.Enum):
            yield from (((name, k), v) for k, v in list(vars(value).items()) if _counts(k, v))


def _counts(name: str, value: Any) -> bool:
    if _LEFT_BY_COMPILING.match(name):
        return False
    if name.startswith(("__", "_abc_")):
        return type(value) is FunctionType
    return not issubclass(type(value), _OWN_TO_A_PROCESS)


def assigned_by(function: Any) -> set[str]:
    """The variables and attributes that it sets. One may say that another is ready."""
    code = getattr(getattr(function, "__wrapped__", function), "__code__", None)
    steps = dis.get_instructions(code) if isinstance(code, CodeType) else ()
    return {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_ATTR")}


def digest(value: Any) -> bytes | None:
    """`None` for a value that is too large, or cannot be pickled."""
    sink = _Sink()
    try:
        _CodeByPlace(sink, 5).dump(value)
    except Exception:
        return None
    return sink.hash.digest()


class _Sink:
    def __init__(self) -> None:
        self.hash, self._size = hashlib.blake2b(digest_size=16), 0

    def write(self, content: Any) -> None:
        self._size += memoryview(content).nbytes
        if self._size > MAX_BYTES:
            raise OverflowError
        self.hash.update(content.raw() if isinstance(content, pickle.PickleBuffer) else content)


class _CodeByPlace(pickle.Pickler):
    """Code counts as the same if it was written at the same place. Nothing is ever loaded."""

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if value is str:
            return NotImplemented
        if kind is FunctionType:
            code = value.__code__
            cells = (value.__closure__ or ()) if "<locals>" in value.__qualname__ else ()
            place = value.__globals__.get("__name__"), code.co_name, code.co_firstlineno
            return str, (repr(place),), [cell.cell_contents for cell in cells]
        if issubclass(kind, (type, ModuleType)):
            return str, (repr(value),)
        if kind is property:
            return str, (), [value.fget, value.fset]
        if kind in (staticmethod, classmethod) or "__wrapped__" in getattr(value, "__dict__", ()):
            return str, (), [value.__wrapped__]
        return NotImplemented
