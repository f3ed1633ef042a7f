"""Following what a plain function reads, so that rules need no decorator and no cache goes stale.

`survey` hashes every function and constant that can be reached. `link` makes a copy of each
function that sees those and nothing else, in the form that a target gives them.
"""

import builtins
import dis
import functools
import hashlib
import math
import operator
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple, TypeVar

import numpy as np

from vecmarl.core.kernels.mistakes import GENERATED, WHAT_WORKS
from vecmarl.core.trees import put_at

_PLAIN = (bool, int, float, str, bytes, type(None), type(...))
_DATA = (*_PLAIN, tuple, list, dict, set, np.ndarray, np.generic, Enum)
_LIBRARIES = {"numpy", "numba", "torch", *sys.stdlib_module_names}
_KNOWN_BY_NAME = (builtins, math, operator, np, np.linalg)
MISSING = object()
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Refused:
    """In place of a value that compiled code may not use."""

    why: str


class Survey(NamedTuple):
    """`values` has all that was read, but for the user's functions."""

    digest: str
    attributes: set[str]
    values: list[Any]


def unchecked(function: Function) -> Function:
    """Marks a function that is known to be right: it, and all that it calls, have no checks."""
    vars(function)["is_unchecked"] = True
    return function


def is_unchecked(function: FunctionType) -> bool:
    return "is_unchecked" in vars(function)


def keeps_float32(names: Mapping[str, Any]) -> bool:
    """Whether the functions of a module read float32 fields as `np.float32`, and not as `float`."""
    return bool(names.get("KEEPS_FLOAT32"))


def survey(*functions: Callable[..., Any]) -> Survey:
    digest, attributes, values = hashlib.sha256(), set[str](), []
    numbers: dict[Any, int] = {}

    def visit(value: Any) -> None:
        if (function := own_function(value)) is not None:
            is_new = function not in numbers
            digest.update(b"function %d" % numbers.setdefault(function, len(numbers)))
            if is_new:
                code = function.__code__
                modes = is_unchecked(function), keeps_float32(function.__globals__)
                attributes.update(name for inner in _codes(code) for name in inner.co_names)
                defaults = function.__defaults__, [*(function.__kwdefaults__ or {}).items()]
                visit((code, modes, defaults, [read for _, read in _reads(function)]))
        elif parts := _parts(value):
            digest.update(b"%b of %d" % (_describe(type(value)), len(parts)))
            for part in parts:
                visit(part)
        else:
            values.append(value)
            digest.update(hashlib.sha256(_describe(value)).digest())

    visit(functions)
    return Survey(digest.hexdigest(), attributes, values)


def names_in(*rules: Any) -> set[str]:
    """The attributes and globals that these functions name, or any that they call."""
    return survey(*rules).attributes


def link(root: Callable[..., Any], replace: Callable[[Any], Any]) -> Any:
    """Each value but the user's functions and tuples of them passes through `replace`."""
    linked: dict[FunctionType, FunctionType] = {}

    def convert(value: Any, name: str) -> Any:
        if (function := own_function(value)) is None:
            if isinstance(other := replace(value), Refused):
                return Refused(f"{name} {other.why}")
            if other is value and isinstance(value, (tuple, list)) and _parts(value):
                parts = [convert(part, f"a part of {name}") for part in value]
                if any(map(operator.is_not, parts, value)):
                    return getattr(value, "_make", type(value))(parts)
            return other
        if function not in linked:
            code, names = function.__code__, dict(function.__globals__)
            cells = {name: CellType() for name in code.co_freevars}
            linked[function] = copy = FunctionType(code, names, None, None, (*cells.values(),))
            if is_unchecked(function):
                unchecked(copy)
            title = f"a default of {function.__name__}"
            copy.__defaults__ = tuple(convert(v, title) for v in function.__defaults__ or ())
            copy.__kwdefaults__ = {
                n: convert(v, title) for n, v in (function.__kwdefaults__ or {}).items()
            }
            for own, part in _converted(function, convert).items():
                if own in cells:
                    cells[own].cell_contents = part
                else:
                    names[own] = part
        return linked[function]

    return convert(root, "the rule")


def hashed_form(value: Any) -> Any:
    """The value if `survey` hashes all of it, and else why compiled code may not see it."""
    if _parts(value) or _describe(value):
        return value
    if value is MISSING:
        return Refused("is not defined")
    if isinstance(value, ModuleType):
        return Refused("is a module, which a rule cannot hold in a variable: name its members")
    if type(getattr(value, "__self__", None)).__name__ in ("Random", "RandomState", "Generator"):
        return Refused("would not follow the seed: draw from the rule's own `random`")
    if type(value).__module__.startswith("numba"):
        return Refused("is compiled already: take its decorator off")
    if callable(value):
        return Refused(f"cannot be called in a rule. {WHAT_WORKS}")
    return Refused(
        f"is a {type(value).__name__}: a rule's constants are numbers, tuples and arrays"
    )


@functools.cache
def written(helpers: tuple[Callable[..., Any], ...], *lines: str) -> Any:
    """A rule of these lines. Compiled code cannot loop over fields, as their types differ."""
    names: dict[str, Any] = {"__name__": __name__, "inf": np.inf, "nan": np.nan}
    names.update({helper.__name__: helper for helper in helpers})
    text = "\n    ".join(["def for_each_field(config, row, random):", *lines, "pass"])
    exec(compile(text, GENERATED, "exec"), names)
    return unchecked(names["for_each_field"])


def _converted(function: FunctionType, convert: Callable[[Any, str], Any]) -> dict[str, Any]:
    """By name. A module, class or object that is only read from becomes a module of those parts."""
    tree: dict[str, Any] = {}
    for path, value in sorted(_reads(function), key=lambda read: -len(read[0])):
        if (other := convert(value, ".".join(path))) is not MISSING:
            put_at(tree, path, [other])

    def build(name: str, node: Any) -> Any:
        if isinstance(node, list):
            return node[0]
        module = ModuleType(name)
        vars(module).update({key: build(key, part) for key, part in node.items()})
        return module

    return {name: build(name, node) for name, node in tree.items()}


def own_function(value: Any) -> FunctionType | None:
    """Anything but a library's. One that numba has been given counts as the plain function."""
    function = getattr(value, "py_func", value) if callable(value) else None
    if not isinstance(function, FunctionType):
        return None
    home = str(function.__globals__.get("__name__")).partition(".")[0]
    return None if home in _LIBRARIES else function


def _reads(function: FunctionType) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each global or enclosed name, with the attributes that lead from it to a value."""
    code = function.__code__
    enclosed = dict(zip(code.co_freevars, function.__closure__ or ()))
    for (name, *attributes), is_global in _paths(code):
        if is_global:
            value = function.__globals__.get(name, getattr(builtins, name, MISSING))
        elif name in enclosed:
            value = enclosed[name].cell_contents
        else:
            continue
        path = [name]
        while attributes and value is not MISSING and not isinstance(value, _DATA):
            path.append(attributes.pop(0))
            value = getattr(value, path[-1], MISSING)
        yield tuple(path), value


@functools.lru_cache(4096)
def _paths(outer: CodeType) -> list[tuple[list[str], bool]]:
    """Each dotted name that the code loads, and whether it starts at a global."""
    paths: list[tuple[list[str], bool]] = []
    for code in _codes(outer):
        path = []
        for step in dis.get_instructions(code):
            if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
                path = [step.argval]
                paths.append((path, step.opname == "LOAD_GLOBAL"))
            elif step.opname in ("LOAD_ATTR", "LOAD_METHOD") and not step.is_jump_target:
                path.append(step.argval)
            elif step.opname != "EXTENDED_ARG":
                path = []
    return paths


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _parts(value: Any) -> tuple[Any, ...]:
    """The values inside a container."""
    if isinstance(value, CodeType):  # the lines are in the errors that compiled code raises
        counts = value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount
        names = value.co_names, value.co_varnames, value.co_freevars, value.co_cellvars
        lines = value.co_filename, [*value.co_lines()]
        return value.co_code, repr((counts, value.co_flags, names, lines)), value.co_consts
    if isinstance(value, (slice, range)):
        return value.start, value.stop, value.step
    if isinstance(value, frozenset):
        return tuple(value)
    if isinstance(value, Enum):
        return repr(type(value).__mro__), value.name, value.value
    if isinstance(value, type) and issubclass(value, Enum):
        return tuple(value.__members__.items())
    if isinstance(value, type) and hasattr(value, "_fields") and value.__base__ is tuple:
        return "record", value._fields, [*value._field_defaults.items()]  # type: ignore[attr-defined]
    if type(value) in (tuple, list) or (isinstance(value, tuple) and _parts(type(value))):
        return getattr(value, "_fields", None), *value
    return ()


def _describe(value: Any) -> bytes:
    """All that compiled code can tell of it, alike in every process. Empty if that is unknown."""
    if isinstance(value, (np.ndarray, np.generic)):
        if value.dtype.kind not in "biuf" or not value.dtype.isnative:
            return b""
        return f"{type(value)}{value.dtype}{value.shape}".encode() + value.tobytes()
    kind: Any = next((kind for kind in _PLAIN if isinstance(value, kind)), None)
    if kind:  # a subclass's own text may leave the value out
        return f"{type(value).__name__}:{kind.__repr__(value)}".encode()
    if isinstance(value, type) and issubclass(value, BaseException):
        return value.__qualname__.encode()
    name = getattr(value, "__name__", None) if callable(value) else None
    homes = [m.__name__ for m in _KNOWN_BY_NAME if name and vars(m).get(name) is value]
    return f"{homes[0]}.{name}".encode() if homes else b""
